//! Reads tasks on every core, because parsing a recording or listing a space takes a while.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The results in order, or the error that reading in order would have met first.
pub(super) fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    read: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    /// Each thread may hold an unpacked recording.
    const MAX_THREADS: usize = 8;
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let results = indices.map_while(|index| Some((index, read(items.get(index)?))));
        let stop_at_error = |(_, result): &(usize, Result<R, E>)| {
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        };
        results.inspect(stop_at_error).collect::<Vec<_>>()
    };
    let thread_count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(items.len());
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..thread_count).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
