//! A process's scratch folder. Those that killed processes left behind are swept when the next is made.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

const PREFIX: &str = "tunefleet-scratch-";
const MARK: &str = "in-use";
/// A folder younger than this is never swept, since the process that made it may not have locked it yet.
const MIN_AGE: Duration = Duration::from_secs(60);

pub(crate) struct ProcessScratch {
    folder: TempDir,
    /// Locked for as long as this process lives.
    _mark: File,
}

impl ProcessScratch {
    pub(crate) fn create() -> io::Result<Self> {
        sweep(&std::env::temp_dir(), MIN_AGE);
        Self::create_in(&std::env::temp_dir())
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let mark = File::create(folder.path().join(MARK))?;
        mark.lock()?;
        Ok(Self { folder, _mark: mark })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn sweep(parent: &Path, min_age: Duration) {
    let is_abandoned = |folder: &Path| -> io::Result<bool> {
        let mark = File::open(folder.join(MARK))?;
        Ok(mark.metadata()?.modified()?.elapsed().unwrap_or_default() >= min_age && mark.try_lock().is_ok())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_abandoned(&entry.path()).unwrap_or(false) {
            drop(fs::remove_dir_all(entry.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_process_loses_its_folder() {
        let parent = tempfile::tempdir().unwrap();
        let live = ProcessScratch::create_in(parent.path()).unwrap();
        let dead = ProcessScratch::create_in(parent.path()).unwrap().folder.keep();
        sweep(parent.path(), Duration::ZERO);
        assert!(live.path().exists() && !dead.exists());
    }
}
