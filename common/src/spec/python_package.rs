//! Keeps the ids of Python timing functions the same from one release of the Python package to the next.
//!
//! Such a task ships the package, so that its own file can `import tunefleet`. Of those modules only `resident.py` runs
//! while it is timed. The id therefore takes the others as they were when ids were first promised.

use std::borrow::Cow;

use super::{CommandJob, FileSet};

/// The word of a command by which `python/tunefleet/timed.py` serves a function.
const SERVE_FUNCTION: &str = "import sys, tunefleet.resident as r; r.serve_function(*sys.argv[1:])";
const FOLDER: &str = "tunefleet/";
const TIMING_MODULE: &str = "resident.py";
const PINNED_MODULES: [(&str, &str); 10] = [
    ("__init__.py", "85d1536f95faa47a6be09876989a9b6aeed852b72c1645eaafcc2401caf2ef93"),
    ("binary.py", "fae7f2ff035b8c635fdf294a49f7e012316506780c56fab4c52c3c4d8f1eb3de"),
    ("campaign.py", "95705edce28283f9d500ca427ca81c40cc4460dee7b4bfab27d61c842809668c"),
    ("client.py", "928d624bc03258a9114d2a307ba5d2d66ee73182b1a1b4ff6556be64d43ba9d7"),
    ("embedded.py", "ebcfb72271169f2b1839ce3d79b9cf287acf0d5bc768223ae0e088edde69dafb"),
    ("errors.py", "eae6e1a699dfe31df41cc5cfd42aa0de7489a2e8c46fcee93a7f2d2765a7a3b2"),
    ("search.py", "41dc20968556f47eea9cb3cfdd8f3317c4b0339ade9b923b4ccbede95d7142ea"),
    ("timed.py", "395bd805fcb1d944910d00c89f6459e6a555a4484c324aee9e47375dc77fda9b"),
    ("transport.py", "65c7c81489dc5772b292beb61ff123862c363d0d4a49440edaf4f2e7a5666588"),
    ("views.py", "1403e7381065fa68f4fd521c2ffd38491c381bb6efc9d30b3ddf53ea4e4aa2da"),
];

impl CommandJob {
    pub(super) fn files_in_id(&self) -> Cow<'_, FileSet> {
        if !self.command.iter().any(|word| word == SERVE_FUNCTION) {
            return Cow::Borrowed(&self.files);
        }
        let is_pinned = |name: &str| name.ends_with(".py") && !name.contains('/') && name != TIMING_MODULE;
        let mut files = self.files.clone();
        files.retain(|path, _| !path.strip_prefix(FOLDER).is_some_and(is_pinned));
        files.extend(
            PINNED_MODULES.iter().filter_map(|(name, hash)| Some((format!("{FOLDER}{name}"), hash.parse().ok()?))),
        );
        Cow::Owned(files)
    }
}
