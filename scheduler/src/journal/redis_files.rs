//! The files stored in Redis. They share its memory with the journals, which must never be crowded out.

use std::sync::{LazyLock, Mutex};

use redis::{Commands, Script};
use tunefleet_common::ids::FileHash;
use uuid::Uuid;

use super::{FileStore, JournalError, RedisServer};

/// An upload expires after this long unless a campaign names it.
const UPLOAD_SECONDS: u64 = 2 * 3600;
/// Uploads may fill this part of `maxmemory`. The rest is for results, since no work starts once Redis is full.
const MAX_MEMORY_FRACTION: f64 = 0.9;
/// Redis serves one command at a time, so a large file travels in pieces, between which the leader renews its lease.
const PIECE_BYTES: usize = 2 << 20;
/// An upload that was given up halfway expires after this long.
const PARTIAL_SECONDS: u64 = 600;

static KEEP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("keep.lua")));
static RENAME: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rename.lua")));

impl RedisServer {
    fn file(&self, hash: FileHash) -> String {
        self.key(&format!("file:{hash}"))
    }

    fn files(&self, hashes: &[FileHash]) -> Vec<String> {
        hashes.iter().map(|&hash| self.file(hash)).collect()
    }

    /// Writes a file under a key of its own, so that nobody reads a part of it.
    fn put_in_pieces(&self, partial: &str, hash: FileHash, content: &[u8]) -> Result<(), JournalError> {
        // The last piece goes first, so that Redis allocates the whole length once.
        let mut pieces: Vec<(usize, &[u8])> = content.chunks(PIECE_BYTES).enumerate().collect();
        pieces.rotate_right(1);
        let mut last_length = 0;
        for (number, piece) in pieces {
            let mut steps = redis::pipe();
            steps.strlen(partial).cmd("SETRANGE").arg(partial).arg(number * PIECE_BYTES).arg(piece).ignore();
            steps.cmd("EXPIRE").arg(partial).arg(PARTIAL_SECONDS).ignore();
            let (length,): (usize,) = self.call(|connection| steps.query(connection))?;
            if length != last_length {
                return Err(JournalError::Unreachable("Redis lost a part of the upload; send it again".to_owned()));
            }
            last_length = content.len();
        }
        self.call(|connection| RENAME.key(partial).key(self.file(hash)).arg(UPLOAD_SECONDS).invoke(connection))
    }
}

impl FileStore for RedisServer {
    fn check_room(&self, bytes: usize) -> Result<(), JournalError> {
        match self.memory() {
            Some((used, limit)) if used + bytes as f64 > MAX_MEMORY_FRACTION * limit => {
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

    fn put(&self, hash: FileHash, content: &[u8]) -> Result<(), JournalError> {
        if content.len() > PIECE_BYTES {
            // One at a time, or two could each find room for itself and together fill Redis.
            static WRITING: Mutex<()> = Mutex::new(());
            let _turn = crate::lock(&WRITING);
            self.check_room(content.len())?;
            let partial = self.key(&format!("upload:{}", Uuid::new_v4()));
            let remove = |_: &JournalError| drop(self.call(|connection| connection.unlink::<_, ()>(&partial)));
            return self.put_in_pieces(&partial, hash, content).inspect_err(remove);
        }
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
        let mut content = Vec::new();
        loop {
            let from = offset.saturating_add(content.len() as u64);
            let wanted = (limit - content.len() as u64).min(PIECE_BYTES as u64);
            if wanted == 0 {
                return Ok(content);
            }
            let (first, last) = (position(from), position(from.saturating_add(wanted - 1)));
            let piece: Vec<u8> =
                self.call_with_retry(|connection| connection.getrange(self.file(hash), first, last))?;
            content.extend_from_slice(&piece);
            if (piece.len() as u64) < wanted {
                return Ok(content);
            }
        }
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
