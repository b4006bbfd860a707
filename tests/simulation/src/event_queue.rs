//! The discrete-event queue, which holds the virtual time.

use std::collections::BTreeMap;
use std::time::Duration;

/// Events by their time, then in the order added.
pub(crate) struct EventQueue<E> {
    pub(crate) now: Duration,
    added: u64,
    pending: BTreeMap<(Duration, u64), E>,
}

impl<E> EventQueue<E> {
    pub(crate) fn new() -> Self {
        Self { now: Duration::ZERO, added: 0, pending: BTreeMap::new() }
    }

    pub(crate) fn at(&mut self, time: Duration, event: E) {
        self.added += 1;
        self.pending.insert((time.max(self.now), self.added), event);
    }

    pub(crate) fn after(&mut self, seconds: f64, event: E) {
        self.at(self.later(seconds), event);
    }

    pub(crate) fn later(&self, seconds: f64) -> Duration {
        self.now + Duration::from_secs_f64(seconds)
    }

    /// Moves to the next event, or to `limit` if that comes first.
    pub(crate) fn next(&mut self, limit: Duration) -> Option<E> {
        let entry = self.pending.first_entry().filter(|entry| entry.key().0 <= limit);
        self.now = entry.as_ref().map_or(limit, |entry| entry.key().0);
        Some(entry?.remove())
    }
}
