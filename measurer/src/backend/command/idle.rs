//! The processes of a pool that wait for a request. One that waits too long is ended.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::lock;

pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// Dropping a `T` ends its process. That can take seconds, so it is never done under the lock.
pub(super) struct Idle<T> {
    /// Each with when it began to wait, the most recently used first.
    entries: Arc<Mutex<Vec<(T, Instant)>>>,
    limit: Duration,
    reaper: OnceLock<()>,
}

impl<T: Send + 'static> Idle<T> {
    pub(super) fn new(limit: Duration) -> Self {
        Self { entries: Arc::default(), limit, reaper: OnceLock::new() }
    }

    pub(super) fn has(&self, is_wanted: impl Fn(&T) -> bool) -> bool {
        lock(&self.entries).iter().any(|(entry, _)| is_wanted(entry))
    }

    /// The most recently used, so that the processes that a pool does not need stay idle and are ended.
    pub(super) fn take(&self, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        let mut entries = lock(&self.entries);
        let position = entries.iter().position(|(entry, _)| is_wanted(entry))?;
        Some(entries.remove(position).0)
    }

    pub(super) fn put(&self, entry: T) {
        lock(&self.entries).insert(0, (entry, Instant::now()));
        self.reaper.get_or_init(|| {
            let (entries, limit) = (Arc::downgrade(&self.entries), self.limit);
            let end_idle =
                move |entries: Arc<_>| end_if(&entries, |(_, since): &(T, Instant)| since.elapsed() >= limit);
            // Without this thread, idle processes merely stay until they are displaced.
            drop(thread::Builder::new().spawn(move || {
                while entries.upgrade().map(end_idle).is_some() {
                    thread::sleep(limit / 20);
                }
            }));
        });
    }

    /// Ends the others. `stays` sees the most recently used first.
    pub(super) fn retain(&self, mut stays: impl FnMut(&T) -> bool) {
        end_if(&self.entries, |(entry, _)| !stays(entry));
    }
}

fn end_if<E>(entries: &Mutex<Vec<E>>, mut must_end: impl FnMut(&E) -> bool) {
    let ended: Vec<E> = lock(entries).extract_if(.., |entry| must_end(entry)).collect();
    drop(ended);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn what_waits_past_the_limit_is_dropped() {
        let (idle, (entry, watcher)) = (Idle::new(Duration::from_millis(20)), mpsc::channel::<()>());
        idle.put(entry);
        assert_eq!(watcher.recv_timeout(Duration::from_secs(60)), Err(mpsc::RecvTimeoutError::Disconnected));
        assert!(!idle.has(|_| true));
    }
}
