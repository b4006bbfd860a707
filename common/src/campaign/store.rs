//! Reads the files that a campaign names, each once.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use encoding_rs::UTF_8;

use super::document::Item;
use super::error::{Problem, Read};
use crate::ids::FileHash;
use crate::{limits, suggest, text};

fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    text::read_at_most(path, limits::FILE_BYTES)
}

/// Advice for a missing file: the file in the same folder whose name is closest.
pub(super) fn similar_file(path: &Path) -> Option<String> {
    const MAX_ENTRIES_SCANNED: usize = 10_000;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = fs::read_dir(folder).ok().filter(|_| !path.exists())?.flatten().take(MAX_ENTRIES_SCANNED);
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    let likely = suggest::closest(path.file_name()?.to_str()?, names.iter().map(String::as_str))?;
    Some(format!("did you mean `{likely}`?"))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Text for a compiler. It is stored as UTF-8 with no byte order mark, because compilers read no UTF-16.
    /// Malformed bytes, such as Latin-1 in a comment, become U+FFFD.
    Source,
    /// Stored byte for byte.
    Data,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) hash: FileHash,
    pub(super) bytes: Arc<[u8]>,
    /// Whether it is a source in which malformed bytes were replaced.
    pub(super) has_replacements: bool,
}

#[derive(Default)]
struct Contents {
    by_path: HashMap<(PathBuf, Kind), Stored>,
    by_hash: BTreeMap<FileHash, Arc<[u8]>>,
    total_bytes: u64,
}

pub(super) struct Store {
    /// The campaign file's folder, as an absolute path.
    pub(super) folder: PathBuf,
    contents: Mutex<Contents>,
}

impl Store {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, contents: Mutex::default() }
    }

    pub(super) fn into_files(self) -> BTreeMap<FileHash, Arc<[u8]>> {
        std::mem::take(&mut self.contents().by_hash)
    }

    pub(super) fn content(&self, hash: FileHash) -> Option<Arc<[u8]>> {
        self.contents().by_hash.get(&hash).cloned()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `cause` is the line of the campaign that led to the file.
    pub(super) fn get(&self, path: &Path, kind: Kind, cause: Item<'_>) -> Read<Stored> {
        self.read(path, kind).map_err(|error| self.unreadable(path, &error, cause))
    }

    /// Reads a file that does not travel with the campaign.
    pub(super) fn peek(&self, path: &Path, cause: Item<'_>) -> Read<Vec<u8>> {
        read_regular(path).map_err(|error| self.unreadable(path, &error, cause))
    }

    pub(super) fn unreadable(&self, path: &Path, error: &io::Error, cause: Item<'_>) -> Problem {
        let shown = path.strip_prefix(&self.folder).ok().filter(|path| !path.as_os_str().is_empty()).unwrap_or(path);
        let help = if shown.to_string_lossy().contains('\\') {
            "write paths with `/`".to_owned()
        } else {
            format!("paths are relative to the campaign file's folder, {}", self.folder.display())
        };
        let help = (error.kind() == io::ErrorKind::NotFound).then(|| similar_file(path).unwrap_or(help));
        cause.problem(format!("cannot read `{}`: {error}", shown.display())).with_advice(help)
    }

    fn read(&self, path: &Path, kind: Kind) -> io::Result<Stored> {
        let key = (path.to_owned(), kind);
        if let Some(stored) = self.contents().by_path.get(&key) {
            return Ok(stored.clone());
        }
        let raw = read_regular(path)?;
        let source;
        let (bytes, has_replacements) = match kind {
            Kind::Source => {
                let is_malformed;
                (source, _, is_malformed) = UTF_8.decode(&raw);
                (source.as_bytes(), is_malformed)
            }
            Kind::Data => (raw.as_slice(), false),
        };
        let hash = FileHash::of(bytes);

        let mut contents = self.contents();
        if !contents.by_hash.contains_key(&hash) {
            contents.total_bytes += bytes.len() as u64;
        }
        if contents.total_bytes > limits::TOTAL_FILE_BYTES {
            return Err(too_large_together());
        }
        let bytes = contents.by_hash.entry(hash).or_insert_with(|| bytes.into()).clone();
        let stored = Stored { hash, bytes, has_replacements };
        contents.by_path.insert(key, stored.clone());
        Ok(stored)
    }

    /// The file that `item` names as `written`, or those under its folder, as paths that start as that does.
    pub(super) fn expand(&self, written: &str, item: Item<'_>) -> Read<Vec<PathBuf>> {
        let (mut pending, mut files) = (vec![PathBuf::from(written)], Vec::new());
        let mut seen_count = 0;
        while let Some(path) = pending.pop() {
            let real = self.folder.join(&path);
            if !real.is_dir() {
                files.push(path);
                continue;
            }
            for entry in fs::read_dir(&real).map_err(|error| self.unreadable(&real, &error, item))? {
                let name = entry.map_err(|error| self.unreadable(&real, &error, item))?.file_name();
                // These change from run to run, and would make a new task each time.
                if !name.as_encoded_bytes().starts_with(b".") && name != "__pycache__" {
                    pending.push(path.join(name));
                    seen_count += 1;
                }
                if seen_count > limits::FILES_PER_TASK {
                    return Err(too_many_files(item));
                }
            }
        }
        Ok(files)
    }
}

pub(super) fn too_large_together() -> io::Error {
    io::Error::other(format!("it takes the campaign's files past the limit of {} GiB", limits::TOTAL_FILE_BYTES >> 30))
}

pub(super) fn too_many_files(cause: Item<'_>) -> Problem {
    cause.problem(format!("this leads to more files than the limit of {} for one task", limits::FILES_PER_TASK))
}

/// The path as text, which is how a task stores it and a measurer's scratch folder gets it.
pub(super) fn portable(path: &Path, cause: Item<'_>) -> Read<String> {
    let text =
        path.to_str().ok_or_else(|| cause.problem(format!("the name of {path:?} is not UTF-8; rename the file")))?;
    Ok(text.to_owned())
}
