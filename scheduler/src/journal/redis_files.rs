//! The files stored in Redis. They share its memory with the journals, which must never be crowded out.

use std::sync::LazyLock;

use redis::{Commands, Script};
use tunefleet_common::ids::FileHash;

use super::{FileStore, JournalError, RedisServer};

/// An upload expires after this long unless a campaign names it.
const UPLOAD_SECONDS: u64 = 2 * 3600;
/// Uploads may fill this part of `maxmemory`. With no room left for a commit, nobody could lead, or delete anything.
const MAX_MEMORY_FRACTION: f64 = 0.9;

static KEEP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("keep.lua")));

impl RedisServer {
    fn file(&self, hash: FileHash) -> String {
        self.key(&format!("file:{hash}"))
    }

    fn files(&self, hashes: &[FileHash]) -> Vec<String> {
        hashes.iter().map(|&hash| self.file(hash)).collect()
    }

    fn check_room(&self, bytes: usize) -> Result<(), JournalError> {
        let memory =
            self.info("memory").and_then(|info| info.get::<f64>("used_memory").zip(info.get::<f64>("maxmemory")));
        match memory {
            Some((used, limit)) if limit > 0.0 && used + bytes as f64 > MAX_MEMORY_FRACTION * limit => {
                let mib = |bytes: f64| bytes / f64::from(1 << 20);
                Err(JournalError::Broken(format!(
                    "Redis has no room for a file of {:.1} MiB: it uses {:.0} of {:.0} MiB, and the last tenth is for \
                     results. Delete finished campaigns, or raise its `maxmemory`",
                    mib(bytes as f64),
                    mib(used),
                    mib(limit),
                )))
            }
            _ => Ok(()),
        }
    }
}

impl FileStore for RedisServer {
    fn put(&self, hash: FileHash, content: &[u8]) -> Result<(), JournalError> {
        self.check_room(content.len())?;
        let (key, mut steps) = (self.file(hash), redis::pipe());
        // Only a new key gets an expiry, so uploading a file again cannot make a campaign's copy expire.
        steps.atomic().cmd("SET").arg(&key).arg("").arg("NX").arg("EX").arg(UPLOAD_SECONDS);
        steps.cmd("SET").arg(&key).arg(content).arg("KEEPTTL");
        self.call_with_retry(|connection| steps.exec(connection))
    }

    fn length(&self, hash: FileHash) -> Result<Option<u64>, JournalError> {
        let key = self.file(hash);
        let (exists, length): (bool, u64) =
            self.call_with_retry(|connection| redis::pipe().exists(&key).strlen(&key).query(connection))?;
        Ok(exists.then_some(length))
    }

    fn read(&self, hash: FileHash, offset: u64, limit: u64) -> Result<Vec<u8>, JournalError> {
        let position = |byte: u64| isize::try_from(byte).unwrap_or(isize::MAX);
        let Some(last) = offset.saturating_add(limit).checked_sub(1) else { return Ok(Vec::new()) };
        self.call_with_retry(|connection| connection.getrange(self.file(hash), position(offset), position(last)))
    }

    fn remove(&self, hashes: &[FileHash]) -> Result<(), JournalError> {
        if hashes.is_empty() {
            return Ok(());
        }
        self.call_with_retry(|connection| connection.unlink(self.files(hashes)))
    }

    fn keep(&self, hashes: &[FileHash]) -> Result<Vec<FileHash>, JournalError> {
        if hashes.is_empty() {
            return Ok(Vec::new());
        }
        let missing: Vec<usize> = self.call_with_retry(|connection| KEEP.key(self.files(hashes)).invoke(connection))?;
        Ok(missing.into_iter().filter_map(|position| hashes.get(position).copied()).collect())
    }
}
