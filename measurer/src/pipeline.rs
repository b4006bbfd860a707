//! Compiles a round's candidates on several threads, ahead of the device.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use tunefleet_common::round::{Candidate, Round};

use crate::backend::{Backend, Build, Compiled, Subject};
use crate::halt::Halt;
use crate::stop::Stop;

/// The compiled candidates, as they become ready.
pub(crate) struct Pipeline<'a> {
    round: &'a Round,
    compiled: mpsc::Receiver<(usize, Compiled)>,
    compiling: Stop,
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        self.compiling.request();
    }
}

impl<'a> Pipeline<'a> {
    /// Runs `consume` beside the compilers. Those still at work when it returns are killed.
    pub(crate) fn run(
        backend: &dyn Backend,
        round: &'a Round,
        stop: &Stop,
        consume: impl FnOnce(&Self) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let compiling = stop.inner();
        let next = AtomicUsize::new(0);
        let compile_some = |finished: mpsc::Sender<_>| {
            while !compiling.requested() {
                let position = next.fetch_add(1, Ordering::Relaxed);
                let Some(candidate) = round.candidates.get(position) else { break };
                let subject = Subject {
                    compile_limit_seconds: round.compile_limit_seconds,
                    ..Subject::of(round, &candidate.values)
                };
                let compiled = backend.compile(subject, Build::Cached, &compiling);
                let _ = finished.send((position, compiled));
            }
        };
        let threads = if round.job.compiles_on_device() { 1 } else { backend.parallelism() };
        std::thread::scope(|scope| {
            let (finished, compiled) = mpsc::channel();
            let pipeline = Self { round, compiled, compiling: compiling.clone() };
            for finished in vec![finished; threads.min(round.candidates.len())] {
                let thread = std::thread::Builder::new().spawn_scoped(scope, move || compile_some(finished));
                thread.map_err(Halt::cannot("start a thread"))?;
            }
            consume(&pipeline)
        })
    }

    /// Waits for `count` candidates, or as many as remain, and adds any others that are ready. One that will end the
    /// round ends the wait, since the others would only fail in the same way.
    pub(crate) fn take(&self, count: usize) -> Vec<(&'a Candidate, Compiled)> {
        let mut batch = Vec::new();
        for (position, compiled) in self.compiled.iter().take(count) {
            let ends_round = matches!(compiled.program, Err(Halt::Unfit(_) | Halt::Sick(_)));
            batch.push((position, compiled));
            if ends_round {
                break;
            }
        }
        batch.extend(self.compiled.try_iter());
        batch.sort_by_key(|&(position, _)| position);
        batch.into_iter().map(|(position, compiled)| (&self.round.candidates[position], compiled)).collect()
    }
}
