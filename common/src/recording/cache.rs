//! A least-recently-used cache of parsed recordings, so that a process parses each file once however many tasks and
//! measurers use it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Entry, Recording, RecordingError};
use crate::ids::FileHash;

static CACHE: RecordingCache = RecordingCache::new(512 << 20);

impl Recording {
    /// Parses `bytes`, whose hash is `hash`, unless this process has done so lately.
    pub fn cached(hash: FileHash, bytes: &[u8]) -> Result<Arc<Self>, RecordingError> {
        CACHE.get_or_parse(hash, bytes)
    }

    /// A recording that [`cached`](Self::cached) has parsed and still holds.
    pub fn lookup_cached(hash: FileHash) -> Option<Arc<Self>> {
        CACHE.get(hash)
    }

    fn size_bytes(&self) -> usize {
        let config_bytes = size_of::<Box<[u32]>>() + size_of::<u32>() * self.space.parameters.len();
        let entry_bytes = |entry: &Entry| config_bytes + size_of::<Entry>() + size_of_val(&entry.samples_ms[..]);
        self.entries.iter().map(entry_bytes).sum::<usize>() + size_of_val(&self.file_order[..])
    }
}

struct CacheSlot {
    hash: FileHash,
    /// Filled outside the list's lock, so that only callers who want the same file wait for each other.
    parsed: Arc<OnceLock<Result<Arc<Recording>, RecordingError>>>,
    size_bytes: usize,
}

pub(super) struct RecordingCache {
    limit_bytes: usize,
    /// The most recently used comes last.
    slots: Mutex<VecDeque<CacheSlot>>,
}

impl RecordingCache {
    pub(super) const fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, slots: Mutex::new(VecDeque::new()) }
    }

    fn slots(&self) -> MutexGuard<'_, VecDeque<CacheSlot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, hash: FileHash) -> Option<Arc<Recording>> {
        let mut slots = self.slots();
        let slot = take(&mut slots, hash)?;
        let recording = slot.parsed.get().and_then(|parsed| parsed.clone().ok());
        slots.push_back(slot);
        recording
    }

    pub(super) fn get_or_parse(&self, hash: FileHash, bytes: &[u8]) -> Result<Arc<Recording>, RecordingError> {
        let mut slots = self.slots();
        let slot = take(&mut slots, hash).unwrap_or_else(|| CacheSlot { hash, parsed: Arc::default(), size_bytes: 0 });
        let parsed = Arc::clone(&slot.parsed);
        slots.push_back(slot);
        drop(slots);

        let result = parsed.get_or_init(|| Recording::parse(bytes).map(Arc::new)).clone();
        let mut slots = self.slots();
        take(&mut slots, hash);
        let size_bytes = result.as_ref().map_err(Clone::clone)?.size_bytes();
        slots.push_back(CacheSlot { hash, parsed, size_bytes });
        while slots.len() > 1 && slots.iter().map(|slot| slot.size_bytes).sum::<usize>() > self.limit_bytes {
            slots.pop_front();
        }
        result
    }
}

fn take(slots: &mut VecDeque<CacheSlot>, hash: FileHash) -> Option<CacheSlot> {
    slots.remove(slots.iter().rposition(|slot| slot.hash == hash)?)
}
