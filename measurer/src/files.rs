//! A task's files, and the scratch folder into which they are copied.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tunefleet_common::ids::FileHash;
use tunefleet_common::spec::{FileSet, Kernel, is_safe_path};

use crate::cache::Cache;
use crate::halt::Halt;

const CACHED_FILES: usize = 4096;
const CACHED_BYTES: u64 = 256 << 20;
/// With less room than this, a compiler or a script may fail through no fault of its own.
const MIN_FREE_BYTES: u64 = 4 << 20;

/// Where stored files come from.
pub trait FileSource: Send + Sync {
    fn fetch(&self, hash: FileHash) -> io::Result<Vec<u8>>;
}

pub(crate) struct Scratch {
    root: PathBuf,
    source: Arc<dyn FileSource>,
    cache: Cache<FileHash, Arc<Vec<u8>>>,
}

impl Scratch {
    /// `root` is absolute, because children run elsewhere.
    pub(crate) fn new(root: PathBuf, source: Arc<dyn FileSource>) -> Self {
        Self { root, source, cache: Cache::new(CACHED_FILES, CACHED_BYTES) }
    }

    /// Fetches a file without keeping it.
    pub(crate) fn fetch(&self, hash: FileHash, name: &str) -> Result<Vec<u8>, Halt> {
        let bytes = self.source.fetch(hash).map_err(|error| Halt::Unfit(format!("cannot fetch {name}: {error}")))?;
        if FileHash::of(&bytes) != hash {
            return Err(Halt::Unfit(format!("{name} arrived damaged: its content does not have the hash {hash}")));
        }
        Ok(bytes)
    }

    fn cached(&self, hash: FileHash, name: &str) -> Result<Arc<Vec<u8>>, Halt> {
        if let Some(bytes) = self.cache.get(&hash) {
            return Ok(bytes);
        }
        let bytes = Arc::new(self.fetch(hash, name)?);
        self.cache.insert(hash, Arc::clone(&bytes), bytes.len() as u64);
        Ok(bytes)
    }

    /// An empty folder that is deleted when it is dropped.
    pub(crate) fn folder(&self) -> Result<TempDir, Halt> {
        // A cleaner of temporary files may have removed the root during a long run.
        let folder = fs::create_dir_all(&self.root).and_then(|()| TempDir::new_in(&self.root));
        folder.map_err(|error| Halt::Sick(format!("cannot write to {}: {error}", self.root.display())))
    }

    /// A folder that holds `files`.
    pub(crate) fn folder_with(&self, files: &FileSet) -> Result<TempDir, Halt> {
        self.folder_of(files, |hash, path| self.cached(hash, path))
    }

    /// The same for files that are written only once, and so are not kept in memory.
    pub(crate) fn folder_with_uncached(&self, files: &FileSet) -> Result<TempDir, Halt> {
        self.folder_of(files, |hash, path| self.fetch(hash, path).map(Arc::new))
    }

    fn folder_of(
        &self,
        files: &FileSet,
        content: impl Fn(FileHash, &str) -> Result<Arc<Vec<u8>>, Halt>,
    ) -> Result<TempDir, Halt> {
        if let Some(path) = files.keys().find(|path| !is_safe_path(path)) {
            return Err(Halt::Unfit(format!("the path {path:?} does not stay inside the task's folder")));
        }
        let folder = self.folder()?;
        for (path, &hash) in files {
            write(&folder.path().join(path), &content(hash, path)?)?;
        }
        Ok(folder)
    }

    /// A folder that holds a kernel's files.
    pub(crate) fn sources_of(&self, kernel: &Kernel) -> Result<TempDir, Halt> {
        let mut sources = kernel.reference.iter().map(|reference| &reference.source).chain([&kernel.source]);
        if let Some(source) = sources.find(|source| !kernel.files.contains_key(*source)) {
            return Err(Halt::Unfit(format!("the source {source:?} is not one of the task's files")));
        }
        self.folder_with(&kernel.files)
    }

    /// Fails when the disk is full or the folder cannot be written.
    pub(crate) fn check_room(&self) -> Result<(), Halt> {
        let folder = self.folder()?;
        // Writing is the only test that quotas and reserved blocks cannot fool.
        write(&folder.path().join("room"), &vec![1; MIN_FREE_BYTES as usize])
    }
}

/// Stored files have no modes, so each is made executable, in case it is a script.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Halt> {
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::OpenOptions::new().write(true).create_new(true).mode(0o700).open(path)?.write_all(bytes));
    written.map_err(unwritable(path))
}

/// All but the folders. Links are not followed, and what vanishes meanwhile is left out.
pub(crate) fn files_under(root: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    let (mut files, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => pending.push(entry.path()),
                metadata => files.extend(metadata.map(|metadata| (entry.path(), metadata))),
            }
        }
    }
    files
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Halt + '_ {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, NotADirectory};
    move |error| {
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            // One task's clashing or overlong names must not take the measurer away from the others.
            AlreadyExists | InvalidFilename | InvalidInput | NotADirectory => Halt::Unfit(message),
            _ => Halt::Sick(message),
        }
    }
}
