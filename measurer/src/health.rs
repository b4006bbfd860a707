//! Tells a bad configuration from a broken task or a broken machine, by running something that is known to work.

use std::sync::Arc;
use std::time::Duration;

use tunefleet_common::ids::TaskId;
use tunefleet_common::round::Round;
use tunefleet_common::spec::Job;
use tunefleet_common::value::Values;

use crate::backend::{Backend, Build, Compiled, Subject};
use crate::cache::Cache;
use crate::halt::Halt;
use crate::stop::Stop;

/// A flaky program gets this many tries before its failure says anything about the machine.
const TRIES: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const WITNESSES: usize = 3;

/// A configuration that has run well.
struct Witness {
    task: TaskId,
    job: Arc<Job>,
    sizes: Values,
    baseline: Option<Values>,
    values: Values,
}

/// A backend, and what has been seen to work on it.
pub(crate) struct Health {
    pub(crate) backend: Box<dyn Backend>,
    witnesses: Cache<TaskId, Arc<Witness>>,
}

impl Health {
    pub(crate) fn new(backend: impl Backend + 'static) -> Self {
        Self { backend: Box::new(backend), witnesses: Cache::new(WITNESSES, 0) }
    }

    pub(crate) fn remember(&self, round: &Round, values: &Values) {
        let witness = Witness {
            task: round.task,
            job: Arc::clone(&round.job),
            sizes: round.sizes.clone(),
            baseline: round.baseline.clone(),
            values: values.clone(),
        };
        self.witnesses.insert(round.task, Arc::new(witness), 0);
    }

    /// `Ok` if the failures in `round` can be believed. `good` is one of its task's configurations that ran well.
    pub(crate) fn clear(&self, round: &Round, good: Option<&Values>, build: Build, stop: &Stop) -> Result<(), Halt> {
        let Some(good) = good else {
            // With nothing to compare against, the task's own failures are all that we know.
            return self.ask_witnesses(Some(round.task), stop).unwrap_or(Ok(()));
        };
        let error = match self.passes(|| self.backend.compile(Subject::of(round, good), build, stop), stop) {
            Err(failure @ Halt::Failed(_)) => format!("a configuration that ran well now fails with {failure}"),
            other => return other,
        };
        match self.ask_witnesses(Some(round.task), stop) {
            Some(Ok(())) => {
                self.witnesses.remove(&round.task);
                Err(Halt::Unfit(error))
            }
            Some(Err(Halt::Stopped)) => Err(Halt::Stopped),
            _ => {
                // It is what `recheck` will wait for.
                self.remember(round, good);
                Err(Halt::Sick(error))
            }
        }
    }

    /// Whether anything that worked before works now.
    pub(crate) fn recheck(&self) -> Result<(), Halt> {
        self.ask_witnesses(None, &Stop::default()).unwrap_or(Ok(()))
    }

    /// Runs the self-test, or else other tasks' good configurations until one passes. `None` if there are none.
    fn ask_witnesses(&self, except: Option<TaskId>, stop: &Stop) -> Option<Result<(), Halt>> {
        let sick = |who: &str, halt: Halt| match halt {
            Halt::Stopped => halt,
            _ => Halt::Sick(format!("{who} fails with {halt}")),
        };
        if let Some(Compiled { program, .. }) = self.backend.self_test(stop) {
            let passed = self.passes(|| Compiled { program: program.clone(), seconds: 0.0 }, stop);
            return Some(passed.map_err(|halt| sick("the self-test", halt)));
        }
        let mut answer = None;
        for witness in self.witnesses.values().iter().filter(|witness| Some(witness.task) != except) {
            let Witness { job, sizes, baseline, values, .. } = &**witness;
            let subject = Subject { job, sizes, baseline: baseline.as_ref(), values };
            match self.passes(|| self.backend.compile(subject, Build::Cached, stop), stop) {
                Ok(()) => return Some(Ok(())),
                Err(halt) => answer = Some(Err(sick("a configuration that ran well", halt))),
            }
        }
        answer
    }

    fn passes(&self, compile: impl Fn() -> Compiled, stop: &Stop) -> Result<(), Halt> {
        let run = || {
            let program = compile().program?;
            let _device = self.backend.device().lock.for_timing(stop)?;
            program.start(stop)?.sample(stop).map(drop)
        };
        for _ in 1..TRIES {
            match run() {
                Err(Halt::Failed(_)) => stop.sleep(RETRY_PAUSE)?,
                other => return other,
            }
        }
        run()
    }
}
