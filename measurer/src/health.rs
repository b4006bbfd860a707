//! Tells a bad configuration from a broken task or a broken machine, by running something that is known to work.
//!
//! Only a backend's self-test may find the machine sick. A user's program can break for reasons of its own, such as a
//! moved file, and must not take the measurer away from other campaigns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tunefleet_common::ids::TaskId;
use tunefleet_common::round::Round;
use tunefleet_common::value::Values;

use crate::backend::{Backend, Build, Compiled, Subject};
use crate::cache::Cache;
use crate::files::Scratch;
use crate::halt::Halt;
use crate::stop::Stop;

/// A known-good program may be flaky, so it must fail this many times in a row before anything is suspected.
const TRIES: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Long enough for the rounds that were queued before a task's first success.
const SUCCESS_MEMORY: Duration = Duration::from_secs(60);
const MAX_SUCCESSES: usize = 16;

/// A backend, and the ways to test it.
pub(crate) struct HealthChecks {
    pub(crate) backend: Arc<dyn Backend>,
    scratch: Arc<Scratch>,
    /// The `command` backend of the same device, whose idle processes and caches may be in a self-test's way.
    commands: Arc<dyn Backend>,
    /// The latest configuration that ran well here, for each campaign's task that had none when its round was issued.
    successes: Cache<(String, TaskId), (Values, Instant)>,
}

impl HealthChecks {
    pub(crate) fn new(backend: Arc<dyn Backend>, scratch: Arc<Scratch>, commands: Arc<dyn Backend>) -> Self {
        Self { backend, scratch, commands, successes: Cache::new(MAX_SUCCESSES, 0) }
    }

    pub(crate) fn remember(&self, round: &Round, values: &Values) {
        if round.best_ms.is_none() {
            self.successes.insert((round.campaign.clone(), round.task), (values.clone(), Instant::now()), 0);
        }
    }

    /// `Ok` if the failures in `round` can be believed. `good` is one of its task's configurations that ran well.
    pub(crate) fn check_machine(
        &self,
        round: &Round,
        good: Option<&Values>,
        build: Build,
        stop: &Stop,
    ) -> Result<(), Halt> {
        let success = self.successes.get(&(round.campaign.clone(), round.task));
        let success = success.filter(|(_, at)| round.best_ms.is_none() && at.elapsed() < SUCCESS_MEMORY);
        let Some(good) = good.or(success.as_ref().map(|(values, _)| values)) else { return self.self_test(stop) };
        match self.passes(|| self.backend.compile(Subject::of(round, good), build, stop), stop) {
            Err(failure @ Halt::Failed(_)) => {
                Err(Halt::Sick(format!("a configuration that ran well now fails with {failure}")))
            }
            other => other,
        }
    }

    /// Decides whose fault a [`Halt::Sick`] is: the machine's if the self-test fails too, and otherwise the task's.
    /// The round must have ended, so that what its children held is free again.
    pub(crate) fn confirm(&self, halt: Halt, stop: &Stop) -> Halt {
        let Halt::Sick(error) = halt else { return halt };
        match self.self_test(stop) {
            Ok(()) => Halt::Unfit(error),
            Err(Halt::Sick(finding)) if finding != error => Halt::Sick(format!("{error}; {finding}")),
            Err(other) => other,
        }
    }

    /// Runs the measurer's own program, which needs nothing of any user's. It fails with `Sick` or `Stopped`.
    pub(crate) fn self_test(&self, stop: &Stop) -> Result<(), Halt> {
        let run = || {
            self.scratch.check_room()?;
            let Compiled { program, .. } = self.backend.self_test(stop);
            self.passes(|| Compiled { program: program.clone(), seconds: 0.0 }, stop)
        };
        let passed = run().or_else(|_| {
            stop.check()?;
            self.commands.release_idle();
            run()
        });
        passed.map_err(|halt| match halt {
            Halt::Stopped => halt,
            _ => Halt::Sick(format!("the self-test fails with {halt}")),
        })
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
