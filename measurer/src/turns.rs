//! One thread at a time for each key, so that a thing that several threads want is made once.

use std::collections::HashSet;
use std::sync::{Condvar, Mutex, PoisonError};

use tunefleet_common::ids::FileHash;

use crate::halt::Halt;
use crate::lock;
use crate::stop::{STOP_POLL, Stop};

#[derive(Default)]
pub(crate) struct Turns {
    taken: Mutex<HashSet<FileHash>>,
    ended: Condvar,
}

/// The right to work on one key. Others that want it wait until this is dropped.
pub(crate) struct Turn<'a>(&'a Turns, FileHash);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.taken).remove(&self.1);
        self.0.ended.notify_all();
    }
}

impl Turns {
    pub(crate) fn is_taken(&self, key: FileHash) -> bool {
        lock(&self.taken).contains(&key)
    }

    pub(crate) fn take(&self, key: FileHash, stop: &Stop) -> Result<Turn<'_>, Halt> {
        let mut taken = lock(&self.taken);
        while !taken.insert(key) {
            stop.check()?;
            taken = self.ended.wait_timeout(taken, STOP_POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(Turn(self, key))
    }
}
