//! The journal in a state folder: one file for each campaign, and a lock that is the fence.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tunefleet_core::fact::Fact;
use tunefleet_core::state::Campaigns;
use tunefleet_core::{Change, Commit};

use super::folder::remove_if_present;
use super::lines::{self, ValidEnd};
use super::{Journal, JournalError, StateFolder};

/// How often writes are synced to disk. A commit reaches the operating system before it returns, so it survives even
/// `kill -9`. Syncing each would make a replay ten times slower, so a power cut may lose this much.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);

struct Writer {
    path: PathBuf,
    end: ValidEnd,
    /// The open file, while it has writes that are not synced.
    file: Option<File>,
}

pub struct FileJournal {
    folder: StateFolder,
    lock: Option<File>,
    writers: HashMap<String, Writer>,
    synced_at: Instant,
}

impl FileJournal {
    pub fn new(folder: StateFolder) -> Self {
        Self { folder, lock: None, writers: HashMap::new(), synced_at: Instant::now() }
    }

    /// Reads without the lock, so it works during a run.
    pub fn read(folder: &StateFolder) -> Result<Campaigns, JournalError> {
        let mut campaigns = Campaigns::default();
        folder.journals()?.iter().try_for_each(|path| lines::read(path, &mut campaigns).map(drop))?;
        Ok(campaigns)
    }

    /// Whether a process holds the folder's lock.
    pub fn has_writer(folder: &StateFolder) -> bool {
        File::open(folder.lock()).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn take_lock(&mut self) -> Result<bool, JournalError> {
        self.folder.create()?;
        let path = self.folder.lock();
        let failed = |error| JournalError::io("lock", &path, &error);
        let file = OpenOptions::new().create(true).write(true).truncate(false).open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => self.lock = Some(file),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(failed(error)),
        }
        Ok(self.lock.is_some())
    }

    fn append(&mut self, campaign: &str, facts: &[Fact]) -> Result<(), JournalError> {
        let new = || Writer { path: self.folder.journal(campaign), end: ValidEnd::default(), file: None };
        let writer = self.writers.entry(campaign.to_owned()).or_insert_with(new);
        let is_new = writer.end.bytes == 0;
        writer.append(campaign, facts).map_err(|error| JournalError::io("write", &writer.path, &error))?;
        if is_new { self.sync_folder() } else { Ok(()) }
    }

    fn sync_folder(&self) -> Result<(), JournalError> {
        let path = self.folder.campaigns();
        File::open(&path).and_then(|folder| folder.sync_all()).map_err(|error| JournalError::io("sync", &path, &error))
    }

    fn sync(&mut self) -> Result<(), JournalError> {
        for writer in self.writers.values_mut() {
            if let Some(file) = writer.file.take() {
                file.sync_data().map_err(|error| JournalError::io("sync", &writer.path, &error))?;
            }
        }
        self.synced_at = Instant::now();
        Ok(())
    }
}

impl Writer {
    fn append(&mut self, campaign: &str, facts: &[Fact]) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let file = OpenOptions::new().create(true).read(true).write(true).truncate(false).open(&self.path)?;
                if self.end.bytes > 0 {
                    lines::upgrade_header(&file)?;
                }
                if file.metadata()?.len() > self.end.bytes {
                    tracing::warn!("dropped the unfinished last record of {}", self.path.display());
                    file.set_len(self.end.bytes)?;
                }
                file
            }
        };
        let (bytes, end) = self.end.append(campaign, facts);
        file.write_all_at(&bytes, self.end.bytes)?;
        (self.end, self.file) = (end, Some(file));
        Ok(())
    }
}

impl Journal for FileJournal {
    fn lead(&mut self) -> Result<Option<Campaigns>, JournalError> {
        if self.lock.is_none() && !self.take_lock()? {
            return Ok(None);
        }
        self.writers.clear();
        let mut campaigns = Campaigns::default();
        for path in self.folder.journals()? {
            if let Some((campaign, end)) = lines::read(&path, &mut campaigns)? {
                self.writers.insert(campaign, Writer { path, end, file: None });
            }
        }
        Ok(Some(campaigns))
    }

    fn commit(&mut self, commit: &Commit) -> Result<(), JournalError> {
        if self.lock.is_none() {
            return Err(JournalError::Deposed);
        }
        for change in &commit.0 {
            match change {
                Change::Append { campaign, facts } => self.append(campaign, facts)?,
                Change::Delete { campaign } => {
                    self.writers.remove(campaign).map_or(Ok(()), |writer| remove_if_present(&writer.path))?;
                }
            }
        }
        self.maintain()
    }

    fn maintain(&mut self) -> Result<(), JournalError> {
        if self.synced_at.elapsed() >= SYNC_INTERVAL { self.sync() } else { Ok(()) }
    }

    fn resign(&mut self) -> Result<(), JournalError> {
        let synced = self.sync();
        // A child that is between fork and exec shares the lock, so closing the file is not enough.
        drop(self.lock.take().map(|lock| lock.unlock()));
        synced
    }
}
