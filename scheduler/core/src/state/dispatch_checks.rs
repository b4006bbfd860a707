//! Dispatch checks: configurations that a dispatch file may give for a task's shape, measured beside the task's winner.

use std::collections::BTreeSet;

use tunefleet_common::ids::TaskId;
use tunefleet_common::outcome::{Failure, Measurement, Timing, Verdict};
use tunefleet_common::value::Config;

use super::{BadFact, Campaign, Origin, Task, TrialIndex};
use crate::fact::VoidScope;

/// What one configuration's latest dispatch check found.
#[derive(Clone, Debug)]
pub struct DispatchCheck {
    /// Its time over the winner's in the same round, which drift and a measurer's bias cancel out of; or its failure.
    pub ratio: Result<f64, Failure>,
    /// The place in the task's history of the winner that it ran beside.
    pub winner: usize,
    /// Its own timing, corrected as its measurer's times were then.
    pub(crate) timing: Option<Timing>,
    pub(crate) origin: Origin,
}

/// A task's dispatch checks that are still to come.
#[derive(Clone, Debug, Default)]
pub(crate) struct DueChecks {
    pub(crate) configs: BTreeSet<Config>,
    pub(crate) has_open_round: bool,
    /// How many rounds in a row gave no usable result.
    pub(crate) lost_rounds: u32,
}

impl Task {
    /// A configuration's time by its dispatch check, on the scale of [`Self::best_ms`]: its ratio times the time of the
    /// winner that it ran beside. `None` if it had no check, or failed it.
    pub fn dispatch_check_ms(&self, config: &Config) -> Option<f64> {
        let check = self.dispatch_checks.get(config)?;
        let ratio = check.ratio.as_ref().ok()?;
        let scaled = self.latest_timing_of(TrialIndex(check.winner)).map(|winner| ratio * winner.time_ms);
        scaled.or(check.timing.map(|timing| timing.time_ms))
    }

    /// Whether some requested dispatch checks are not in yet. A task that has lost its winner waits for none.
    pub fn awaits_dispatch_checks(&self) -> bool {
        !self.due_checks.configs.is_empty() && self.best.is_some()
    }

    /// Drops the checks that `scope` covers. They were asked for, so they are due again.
    pub(super) fn void_dispatch_checks(&mut self, scope: &VoidScope) {
        let voided = self.dispatch_checks.extract_if(.., |_, check| check.is_in(scope));
        self.due_checks.configs.extend(voided.map(|(config, _)| config));
    }
}

impl DispatchCheck {
    pub(super) fn is_in(&self, scope: &VoidScope) -> bool {
        scope.covers_remeasurement(&self.origin, self.ratio.is_err())
    }
}

impl Campaign {
    pub(super) fn request_dispatch_checks(&mut self, task: TaskId, configs: Vec<Config>) -> Result<(), BadFact> {
        let task = self.task_mut(task)?;
        if !configs.iter().all(|config| task.has_config(config)) {
            return Err(BadFact("it asks for a configuration that is not the task's"));
        }
        task.due_checks.configs.extend(configs);
        Ok(())
    }

    pub(super) fn drop_dispatch_checks(&mut self, task: TaskId, configs: &[Config]) -> Result<(), BadFact> {
        let due = &mut self.task_mut(task)?.due_checks;
        configs.iter().for_each(|config| _ = due.configs.remove(config));
        due.lost_rounds = 0;
        Ok(())
    }

    pub(super) fn note_dispatch_checks(
        &mut self,
        task: TaskId,
        winner: usize,
        results: Vec<(Config, Measurement)>,
    ) -> Result<(), BadFact> {
        let entry = self.require_trial(task, winner)?;
        let winning = &self.tasks[entry.task].history[entry.trial].config;
        let winners_result = results.first().filter(|(config, _)| config == winning);
        let winner_timing = winners_result.ok_or(BadFact("it has no result for the winner"))?.1.verdict.timing();
        for (config, measurement) in results {
            let again = self.remeasure(entry.task, &measurement);
            let ratio = match (measurement.verdict, winner_timing) {
                (Verdict::Failed(failure), _) => Err(failure),
                (Verdict::Timed(own), Some(winner)) => Ok(own.time_ms / winner.time_ms),
                (Verdict::Timed(_), None) => continue,
            };
            let task = &mut self.tasks[entry.task];
            task.due_checks.configs.remove(&config);
            let check = DispatchCheck { ratio, winner, timing: again.corrected_timing(), origin: again.origin };
            task.dispatch_checks.insert(config, check);
        }
        self.tasks[entry.task].due_checks.lost_rounds = 0;
        Ok(())
    }
}
