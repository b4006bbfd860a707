//! Gathers a kernel's sources and local headers, and moves them under the nearest folder that holds them all.
//! So neither the place of the campaign nor the user's home is part of a task's id.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::document::{Item, Table};
use super::error::{Problem, Read};
use super::includes::{self, Flag, Include};
use super::store::{self, Kind, Store};
use crate::ids::FileHash;
use crate::limits;
use crate::spec::FileSet;

const SOURCE_EXTENSIONS: [&str; 12] = ["c", "cc", "cpp", "cxx", "cu", "h", "hh", "hpp", "hxx", "cuh", "inc", "inl"];

pub(super) fn is_source(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// A source file or an include folder.
#[derive(Clone)]
struct SourcePath {
    /// The path to read it by. A `..` in it follows symbolic links.
    real: PathBuf,
    /// The absolute path with each `..` resolved by name: where it would be in a copy that has no links.
    normalised: PathBuf,
    /// The highest folder that a `..` in the path reached. `#include "../project/a.h"` compiles only in a copy that has
    /// the folder above `project` too.
    highest_ancestor: Option<PathBuf>,
}

impl SourcePath {
    fn join(&self, path: impl AsRef<Path>) -> Self {
        let (mut normalised, mut highest_ancestor) = (self.normalised.clone(), None::<PathBuf>);
        for component in path.as_ref().components().filter(|component| *component != Component::CurDir) {
            if component != Component::ParentDir {
                normalised.push(component);
            } else if normalised.pop()
                && highest_ancestor.as_ref().is_none_or(|highest_ancestor| highest_ancestor.starts_with(&normalised))
            {
                highest_ancestor = Some(normalised.clone());
            }
        }
        Self { real: self.real.join(path), normalised, highest_ancestor }
    }

    fn folder(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        Self { real: parent(&self.real), normalised: parent(&self.normalised), highest_ancestor: None }
    }
}

#[derive(Clone)]
pub(super) struct Sources {
    pub(super) files: FileSet,
    pub(super) flags: Vec<String>,
    /// The paths of the sources that were asked for, in their order.
    pub(super) paths: Vec<String>,
}

struct Gatherer<'a> {
    store: &'a Store,
    /// The folders of the include flags, each with whether it serves `#include <...>`.
    search: Vec<(SourcePath, bool)>,
    hashes: BTreeMap<PathBuf, FileHash>,
    /// The nearest folder that holds everything so far.
    root: PathBuf,
    /// The name of a source with an `#include MACRO`, whose header cannot be found by reading it.
    computed_include: Option<PathBuf>,
    /// The name of a source in which bytes that are not UTF-8 were replaced.
    malformed: Option<PathBuf>,
}

pub(super) fn gather(
    task: Table<'_>,
    sources: &[Item<'_>],
    store: &Store,
    warnings: &mut Vec<Problem>,
) -> Read<Sources> {
    let home = SourcePath { real: store.folder.clone(), normalised: store.folder.clone(), highest_ancestor: None };
    let flags = includes::in_flags(&task.list("flags")?.into_iter().map(Item::text).collect::<Read<Vec<_>>>()?);
    let flags_item = task.get("flags").unwrap_or(task.item);
    let places = sources.iter().map(|source| Ok(home.join(source.text()?))).collect::<Read<Vec<_>>>()?;
    let root = places.first().map_or(home.normalised.clone(), |first| first.folder().normalised);
    let mut gatherer =
        Gatherer { store, search: Vec::new(), hashes: BTreeMap::new(), root, computed_include: None, malformed: None };

    for flag in &flags {
        if let Flag::Folder { option, path } = flag {
            if !home.join(path).real.is_dir() {
                warnings.push(flags_item.problem(format!("the include folder `{path}` does not exist")));
            }
            gatherer.search.push((home.join(path), *option != "-iquote"));
        }
    }
    for (place, source) in places.iter().zip(sources) {
        gatherer.add(place.clone(), Kind::Source, *source)?;
    }
    for flag in &flags {
        if let Flag::Header(path) = flag
            && let Some(header) = gatherer.find(&home, &Include::Quoted(path))
        {
            gatherer.add(header, Kind::Source, flags_item)?;
        }
    }
    for item in task.list("files")? {
        gatherer.widen_root(&home.normalised);
        for path in store.expand(item.text()?, item)? {
            gatherer.add(home.join(&path), if is_source(&path) { Kind::Source } else { Kind::Data }, item)?;
        }
    }
    if let Some(computed_include) = gatherer.computed_include.as_ref().filter(|_| task.get("files").is_none()) {
        let problem = task.item.problem(format!("{} names a header through a macro", computed_include.display()));
        warnings.push(problem.with_help("if it is one of yours, list it in `files`"));
    }
    if let Some(name) = &gatherer.malformed {
        let problem = task.item.problem(format!("{} has bytes that are not UTF-8, which are replaced", name.display()));
        warnings
            .push(problem.with_help("that is harmless in a comment, but changes a literal; save the file as UTF-8"));
    }

    let moved = |path: &Path| store::portable(path.strip_prefix(&gatherer.root).unwrap_or(path), task.item);
    Ok(Sources {
        files: gatherer.hashes.iter().map(|(path, hash)| Ok((moved(path)?, *hash))).collect::<Read<_>>()?,
        flags: flags.iter().flat_map(|flag| gatherer.rewrite(flag, &home)).collect(),
        paths: places.iter().map(|place| moved(&place.normalised)).collect::<Read<_>>()?,
    })
}

impl Gatherer<'_> {
    /// Moves the root up until it holds `folder`.
    fn widen_root(&mut self, folder: &Path) {
        while !folder.starts_with(&self.root) && self.root.pop() {}
    }

    /// Adds a file and whatever it includes.
    fn add(&mut self, first: SourcePath, kind: Kind, cause: Item<'_>) -> Read<()> {
        let mut pending = vec![first];
        while let Some(place) = pending.pop() {
            if self.hashes.contains_key(&place.normalised) {
                continue;
            }
            if self.hashes.len() == limits::FILES_PER_TASK {
                return Err(store::too_many_files(cause));
            }
            let (stored, folder) = (self.store.get(&place.real, kind, cause)?, place.folder());
            self.widen_root(&folder.normalised);
            self.hashes.insert(place.normalised, stored.hash);
            if stored.has_replacements {
                self.malformed = place.real.file_name().map(PathBuf::from);
            }
            let text = String::from_utf8_lossy(if kind == Kind::Source { &stored.bytes } else { &[] });
            for include in includes::in_source(&text) {
                if include == Include::Computed {
                    self.computed_include = place.real.file_name().map(PathBuf::from);
                }
                pending.extend(self.find(&folder, &include));
            }
        }
        Ok(())
    }

    /// Looks where the compiler would. A header that is not found is the system's, or the compiler's to complain of.
    fn find(&mut self, beside: &SourcePath, include: &Include<'_>) -> Option<SourcePath> {
        let (name, is_quoted) = match include {
            Include::Quoted(name) | Include::Angled(name) if name.starts_with('/') => return None,
            Include::Quoted(name) => (name, true),
            Include::Angled(name) => (name, false),
            Include::Computed => return None,
        };
        let searched = self.search.iter().filter(|(_, serves_angled)| is_quoted || *serves_angled);
        let mut folders = is_quoted.then_some(beside).into_iter().chain(searched.map(|(folder, _)| folder));
        let folder = folders.find(|folder| folder.real.join(name).is_file())?.clone();
        let header = folder.join(name);
        self.widen_root(&folder.normalised);
        header.highest_ancestor.iter().for_each(|highest_ancestor| self.widen_root(highest_ancestor));
        Some(header)
    }

    /// The words of a flag for a compiler that runs in the root. A folder outside it gave no header, and is dropped.
    fn rewrite(&self, flag: &Flag<'_>, home: &SourcePath) -> Vec<String> {
        let moved = |path: &str| {
            let moved = home.join(path).normalised.strip_prefix(&self.root).ok()?.to_str()?.to_owned();
            Some(if moved.is_empty() { ".".to_owned() } else { moved })
        };
        let moved_file = |path: &str| {
            let is_ours = self.hashes.contains_key(&home.join(path).normalised);
            moved(path).filter(|_| is_ours).unwrap_or_else(|| path.to_owned())
        };
        match flag {
            Flag::Folder { option, path } => moved(path).map(|path| format!("{option}{path}")).into_iter().collect(),
            Flag::Header(path) => vec!["-include".to_owned(), moved_file(path)],
            Flag::Other(word) => vec![moved_file(word)],
        }
    }
}
