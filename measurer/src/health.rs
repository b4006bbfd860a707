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

/// A known-good program may be flaky, so it must fail this many times in a row before the machine is suspected.
const TRIES: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_KNOWN_GOOD: usize = 3;

/// A configuration that has run well.
struct KnownGood {
    task: TaskId,
    job: Arc<Job>,
    sizes: Values,
    baseline: Option<Values>,
    values: Values,
}

/// A backend, and what has been seen to work on it.
pub(crate) struct HealthChecks {
    pub(crate) backend: Box<dyn Backend>,
    known_good: Cache<TaskId, Arc<KnownGood>>,
}

impl HealthChecks {
    pub(crate) fn new(backend: impl Backend + 'static) -> Self {
        Self { backend: Box::new(backend), known_good: Cache::new(MAX_KNOWN_GOOD, 0) }
    }

    pub(crate) fn remember(&self, round: &Round, values: &Values) {
        let known_good = KnownGood {
            task: round.task,
            job: Arc::clone(&round.job),
            sizes: round.sizes.clone(),
            baseline: round.baseline.clone(),
            values: values.clone(),
        };
        self.known_good.insert(round.task, Arc::new(known_good), 0);
    }

    /// `Ok` if the failures in `round` can be believed. `good` is one of its task's configurations that ran well.
    pub(crate) fn check_machine(
        &self,
        round: &Round,
        good: Option<&Values>,
        build: Build,
        stop: &Stop,
    ) -> Result<(), Halt> {
        let Some(good) = good else {
            // With nothing to compare against, the task's own failures are all that we know.
            return self.run_known_good(Some(round.task), stop).unwrap_or(Ok(()));
        };
        let error = match self.passes(|| self.backend.compile(Subject::of(round, good), build, stop), stop) {
            Err(failure @ Halt::Failed(_)) => format!("a configuration that ran well now fails with {failure}"),
            other => return other,
        };
        match self.run_known_good(Some(round.task), stop) {
            Some(Ok(())) => {
                self.known_good.remove(&round.task);
                Err(Halt::Unfit(error))
            }
            Some(Err(Halt::Stopped)) => Err(Halt::Stopped),
            _ => {
                // `recheck` calls the device well again once this configuration passes.
                self.remember(round, good);
                Err(Halt::Sick(error))
            }
        }
    }

    /// Whether anything that worked before works now.
    pub(crate) fn recheck(&self) -> Result<(), Halt> {
        self.run_known_good(None, &Stop::default()).unwrap_or(Ok(()))
    }

    /// Runs the self-test, or else other tasks' good configurations until one passes. `None` if there are none.
    fn run_known_good(&self, except: Option<TaskId>, stop: &Stop) -> Option<Result<(), Halt>> {
        let sick = |who: &str, halt: Halt| match halt {
            Halt::Stopped => halt,
            _ => Halt::Sick(format!("{who} fails with {halt}")),
        };
        if let Some(Compiled { program, .. }) = self.backend.self_test(stop) {
            let passed = self.passes(|| Compiled { program: program.clone(), seconds: 0.0 }, stop);
            return Some(passed.map_err(|halt| sick("the self-test", halt)));
        }
        let mut answer = None;
        for known_good in self.known_good.values().iter().filter(|known_good| Some(known_good.task) != except) {
            let KnownGood { job, sizes, baseline, values, .. } = &**known_good;
            let subject = Subject { baseline: baseline.as_ref(), ..Subject::new(job, sizes, values) };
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
            program.start_process(stop)?;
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
