//! The threads on which models are fitted, so that the scheduler's loop never waits for one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use tunefleet_core::SearchJob;

use super::LoopEvent;
use crate::lock;

const MAX_THREADS: usize = 16;

/// The threads end when this is dropped.
pub(super) struct SearchPool(Sender<(u64, SearchJob)>);

impl SearchPool {
    pub(super) fn start(events: &Sender<LoopEvent>) -> Self {
        let (sender, jobs) = mpsc::channel::<(u64, SearchJob)>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
            let (jobs, events) = (Arc::clone(&jobs), events.clone());
            thread::spawn(move || {
                loop {
                    let Ok((term, job)) = lock(&jobs).recv() else { return };
                    let (campaign, fallback) = (job.campaign().to_owned(), job.result_of_panic());
                    let result = panic::catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or_else(|_| {
                        tracing::error!(campaign, "a search panicked, and a simpler one takes over; this is a bug");
                        fallback
                    });
                    drop(events.send(LoopEvent::Search { term, result }));
                }
            });
        }
        Self(sender)
    }

    pub(super) fn run(&self, term: u64, job: SearchJob) {
        drop(self.0.send((term, job)));
    }
}
