//! The journal in a state folder: one file for each campaign, and a lock that is the fence.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tunefleet_core::state::{Campaign, Campaigns};
use tunefleet_core::{Commit, DamagedCampaign};

use super::file_damage::{self, Survey};
use super::folder::remove_if_present;
use super::lines::{self, Contents, ValidEnd};
use super::{Journal, JournalError, StateFolder, record};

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
    damaged: BTreeMap<String, (PathBuf, DamagedCampaign)>,
    synced_at: Instant,
}

impl FileJournal {
    pub fn new(folder: StateFolder) -> Self {
        Self { folder, lock: None, writers: HashMap::new(), damaged: BTreeMap::new(), synced_at: Instant::now() }
    }

    /// Reads without the lock, so it works during a run. A damaged journal is an error.
    pub fn read(folder: &StateFolder) -> Result<Campaigns, JournalError> {
        let (campaigns, damaged) = Self::read_sound(folder)?;
        damaged.first().map_or(Ok(campaigns), |damaged| Err(JournalError::Broken(damaged.advice())))
    }

    /// As [`Self::read`], but gives the damaged campaigns beside the others.
    pub(crate) fn read_sound(folder: &StateFolder) -> Result<(Campaigns, Vec<DamagedCampaign>), JournalError> {
        let Survey { sound, damaged } = Survey::of(folder)?;
        let campaigns = sound.into_iter().filter_map(|(name, (_, contents))| Some((name, contents.replay.campaign?)));
        Ok((Campaigns(campaigns.collect()), damaged.into_values().map(|(_, damaged)| damaged).collect()))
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

    /// Makes a sound journal ready to be appended to.
    fn adopt(&mut self, name: &str, path: PathBuf, contents: Contents) -> Option<Campaign> {
        self.writers.insert(name.to_owned(), Writer { path, end: contents.end(), file: None });
        contents.replay.campaign
    }

    fn delete(&mut self, campaign: &str) -> Result<(), JournalError> {
        let sound = self.writers.remove(campaign).map(|writer| writer.path);
        let path = sound.or_else(|| Some(self.damaged.remove(campaign)?.0));
        path.map_or(Ok(()), |path| remove_if_present(&path))
    }

    fn append(&mut self, campaign: &str, array: &str) -> Result<(), JournalError> {
        if !self.writers.contains_key(campaign) {
            // A file that is too damaged to tell its campaign's name must not be written over by a new one of that name.
            let wanted = self.folder.journal(campaign);
            for (path, _) in self.damaged.values_mut().filter(|(path, _)| *path == wanted) {
                *path = file_damage::move_away(path).map_err(|error| JournalError::io("move", path, &error))?;
            }
        }
        let new = || Writer { path: self.folder.journal(campaign), end: ValidEnd::default(), file: None };
        let writer = self.writers.entry(campaign.to_owned()).or_insert_with(new);
        let is_new = writer.end.bytes == 0;
        writer.append(campaign, array).map_err(|error| JournalError::io("write", &writer.path, &error))?;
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
    fn append(&mut self, campaign: &str, array: &str) -> io::Result<()> {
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
        let (bytes, end) = self.end.append(campaign, array);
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
        let Survey { sound, damaged } = Survey::of(&self.folder)?;
        self.damaged = damaged;
        let adopt = |(name, (path, contents)): (String, _)| self.adopt(&name, path, contents).map(|read| (name, read));
        Ok(Some(Campaigns(sound.into_iter().filter_map(adopt).collect())))
    }

    fn damaged(&self) -> Vec<DamagedCampaign> {
        self.damaged.values().map(|(_, damaged)| damaged.clone()).collect()
    }

    fn repair(&mut self, campaign: &str) -> Result<Option<Campaign>, JournalError> {
        if self.lock.is_none() {
            return Err(JournalError::Deposed);
        }
        let sound = self.writers.get(campaign).map(|writer| &writer.path);
        let Some(path) = sound.or_else(|| Some(&self.damaged.get(campaign)?.0)).cloned() else { return Ok(None) };
        // It may have been restored from a back-up since it was set aside.
        let mut contents = lines::read(&path)?;
        if let Some(name) = contents.replay.name().filter(|&name| name != campaign && self.folder.journal(name) == path)
        {
            return Err(JournalError::Broken(format!(
                "{} now holds campaign `{name}`, and was left as it is; restart the scheduler to take it in",
                path.display()
            )));
        }
        if contents.damage.is_some() || contents.replay.name().is_some_and(|name| name != campaign) {
            let saved = file_damage::cut_off(&path, campaign, &contents)
                .map_err(|error| JournalError::io("repair", &path, &error))?;
            self.sync_folder()?;
            tracing::warn!(campaign, "the damaged journal is saved as {}", saved.display());
            contents = lines::read(&path)?;
        }
        if let Some(damage) = contents.damage {
            return Err(JournalError::Broken(damage));
        }
        self.damaged.remove(campaign);
        Ok(contents.replay.campaign.is_some().then(|| self.adopt(campaign, path, contents)).flatten())
    }

    fn commit(&mut self, commit: &Commit) -> Result<(), JournalError> {
        if self.lock.is_none() {
            return Err(JournalError::Deposed);
        }
        for (campaign, array) in record::encode(commit)? {
            match array {
                Some(array) => self.append(campaign, &array)?,
                None => self.delete(campaign)?,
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
