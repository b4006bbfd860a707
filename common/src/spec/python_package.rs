//! Keeps the ids of Python tasks the same from one release of the Python package to the next.
//!
//! Such a task ships modules of the package, so that measurers need not install it. The id takes those modules as they
//! were when ids were promised, whatever they hold now.

use std::borrow::Cow;

use super::{CommandJob, FileSet};

/// The word of a command by which `python/tunefleet/timed.py` serves a function.
const SERVE_FUNCTION: &str = "import sys, tunefleet.resident as r; r.serve_function(*sys.argv[1:])";
const TRITON_RUNNER: &str = "tunefleet.triton.runner";
const TVM_RUNNER: &str = "runner.py";
const FOLDER: &str = "tunefleet/";
/// Earlier packages do not ship this file. The modules that time their tasks are in their ids, and stay there.
const MARKER: &str = "tunefleet/pinned-ids.txt";

/// A path, and the hash that stands for its content.
type Pin = (&'static str, &'static str);

const RESIDENT: Pin = ("tunefleet/resident.py", "34933ed1746e4baa26dd49eaff6aa8fb58b23840a04834d844af44a05bfc60ec");
const CLIENT_MODULES: [Pin; 10] = [
    ("tunefleet/__init__.py", "85d1536f95faa47a6be09876989a9b6aeed852b72c1645eaafcc2401caf2ef93"),
    ("tunefleet/binary.py", "fae7f2ff035b8c635fdf294a49f7e012316506780c56fab4c52c3c4d8f1eb3de"),
    ("tunefleet/campaign.py", "95705edce28283f9d500ca427ca81c40cc4460dee7b4bfab27d61c842809668c"),
    ("tunefleet/client.py", "928d624bc03258a9114d2a307ba5d2d66ee73182b1a1b4ff6556be64d43ba9d7"),
    ("tunefleet/embedded.py", "ebcfb72271169f2b1839ce3d79b9cf287acf0d5bc768223ae0e088edde69dafb"),
    ("tunefleet/errors.py", "eae6e1a699dfe31df41cc5cfd42aa0de7489a2e8c46fcee93a7f2d2765a7a3b2"),
    ("tunefleet/search.py", "41dc20968556f47eea9cb3cfdd8f3317c4b0339ade9b923b4ccbede95d7142ea"),
    ("tunefleet/timed.py", "395bd805fcb1d944910d00c89f6459e6a555a4484c324aee9e47375dc77fda9b"),
    ("tunefleet/transport.py", "65c7c81489dc5772b292beb61ff123862c363d0d4a49440edaf4f2e7a5666588"),
    ("tunefleet/views.py", "1403e7381065fa68f4fd521c2ffd38491c381bb6efc9d30b3ddf53ea4e4aa2da"),
];
const EMPTY: &str = "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262";
const TVM_MODULES: [Pin; 6] = [
    (TVM_RUNNER, "775e180726691ba265874933027a852c59b78171df2f4920c095edb7fb937b9f"),
    RESIDENT,
    ("tunefleet/__init__.py", EMPTY),
    ("tunefleet/tvm/__init__.py", EMPTY),
    ("tunefleet/tvm/comparison.py", "4d66229808ed7b8129f0a6f5a78d28ec98e81d3972500a3a89106a85d24a6c0f"),
    ("tunefleet/tvm/reference.py", "576b8f933880a754f96d4a6fae871bd6fd40685d21a88cf9e1caf291a73b9607"),
];

impl CommandJob {
    pub(super) fn files_in_id(&self) -> Cow<'_, FileSet> {
        let has_word = |wanted: &str| self.command.iter().any(|word| word == wanted);
        let has_marker = self.files.contains_key(MARKER);
        let in_package = |path: &str| path.starts_with(FOLDER);
        let is_module = |path: &str| path.strip_prefix(FOLDER).is_some_and(|n| n.ends_with(".py") && !n.contains('/'));
        Cow::Owned(if has_word(TRITON_RUNNER) {
            self.files_with(in_package, [])
        } else if has_word(SERVE_FUNCTION) && has_marker {
            self.files_with(in_package, CLIENT_MODULES.into_iter().chain([RESIDENT]))
        } else if has_word(SERVE_FUNCTION) {
            self.files_with(|path| path != RESIDENT.0 && is_module(path), CLIENT_MODULES)
        } else if has_word(TVM_RUNNER) && has_marker {
            self.files_with(in_package, TVM_MODULES)
        } else {
            return Cow::Borrowed(&self.files);
        })
    }

    fn files_with(&self, is_left_out: impl Fn(&str) -> bool, pins: impl IntoIterator<Item = Pin>) -> FileSet {
        let mut files = self.files.clone();
        files.retain(|path, _| !is_left_out(path));
        files.extend(pins.into_iter().filter_map(|(path, hash)| Some((path.to_owned(), hash.parse().ok()?))));
        files
    }
}
