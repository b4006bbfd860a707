//! How the facts about remeasurements, and those that revise earlier results, change a campaign.

use std::sync::Arc;

use tunefleet_common::ids::{MeasurerId, TaskId};
use tunefleet_common::outcome::{Failure, Measurement};
use tunefleet_common::round::{Lane, Purpose};

use super::measurers::Correction;
use super::revision::{Remeasurement, Withdrawal};
use super::{
    BadFact, Best, Campaign, LaneMeasurers, LogEntry, MeasurerRecord, Origin, TaskIndex, TimedTrial, TrialIndex,
};
use crate::fact::VoidScope;

impl Campaign {
    /// The origin of the task's next result, and what its time is divided by.
    pub(super) fn next_origin(&mut self, index: TaskIndex) -> (Origin, f64) {
        let task = &self.tasks[index];
        let mut origin = Origin { toolchain: (task.toolchains.len() as u32).checked_sub(1), ..Origin::default() };
        let (Some(lane), Some(name)) = (&task.lane, &task.latest_measurer) else { return (origin, 1.0) };
        let record = self.measurers.entry(lane.clone()).or_default().record_of(name);
        (origin.measurer, origin.serial) = (Some(Arc::clone(&record.name)), Some(record.results));
        record.results += 1;
        (origin, record.factor())
    }

    pub(super) fn record_mut(&mut self, lane: &Lane, measurer: MeasurerId) -> Result<&mut MeasurerRecord, BadFact> {
        let record = self.measurers.get_mut(lane).and_then(|measurers| measurers.records.get_mut(&measurer));
        record.ok_or(BadFact("it names an unknown measurer"))
    }

    pub(super) fn require_trial(&self, task: TaskId, trial: usize) -> Result<LogEntry, BadFact> {
        let task = self.require_task(task)?;
        match self.tasks[task].history.get(trial) {
            Some(result) if !result.is_void => Ok(LogEntry { task, trial: TrialIndex(trial) }),
            _ => Err(BadFact("it remeasures a trial that does not exist")),
        }
    }

    /// Charges a remeasurement. Gives it with its origin.
    pub(super) fn remeasure(&mut self, index: TaskIndex, measurement: &Measurement) -> Remeasurement {
        let task = &mut self.tasks[index];
        task.remeasurements += 1;
        task.device_seconds += measurement.device_seconds;
        task.note_warnings(measurement);
        self.gpu_seconds += measurement.device_seconds;
        let (origin, factor) = self.next_origin(index);
        let (timing, was_machine_busy) = (measurement.verdict.timing(), measurement.was_machine_busy);
        Remeasurement { timing, origin, factor, was_machine_busy }
    }

    pub(super) fn spot_check(&mut self, task: TaskId, trial: usize, measurement: &Measurement) -> Result<(), BadFact> {
        let LogEntry { task, trial } = self.require_trial(task, trial)?;
        let result = self.remeasure(task, measurement);
        self.tasks[task].note_drift(trial, &result);
        Ok(())
    }

    pub(super) fn cross_check(&mut self, task: TaskId, trial: usize, measurement: &Measurement) -> Result<(), BadFact> {
        let entry = self.require_trial(task, trial)?;
        let second = self.remeasure(entry.task, measurement);
        let task = &mut self.tasks[entry.task];
        let first = &task.history[entry.trial];
        if let Some(measurers) = task.lane.as_ref().and_then(|lane| self.measurers.get_mut(lane)) {
            let first_ms = first.measured.as_ref().ok().map(|timing| timing.time_ms);
            measurers.compare(entry, (&first.origin, first_ms), (&second.origin, second.timing.map(|t| t.time_ms)));
        }
        task.cross_checks.insert(entry.trial, second);
        Ok(())
    }

    pub(super) fn confirm(
        &mut self,
        id: TaskId,
        results: Vec<(usize, Measurement)>,
        winner: Option<usize>,
    ) -> Result<(), BadFact> {
        let index = self.require_task(id)?;
        let mut named = results.iter().map(|(trial, _)| *trial).chain(winner);
        named.try_for_each(|trial| self.require_trial(id, trial).map(drop))?;
        self.tasks[index].was_winner_measured = results.iter().any(|(trial, _)| Some(*trial) == winner);
        self.tasks[index].last_finalists = results.iter().map(|(trial, _)| TrialIndex(*trial)).collect();
        for (trial, measurement) in results {
            let result = self.remeasure(index, &measurement);
            let task = &mut self.tasks[index];
            task.remeasured.insert(trial, result.corrected_timing());
            task.finals.insert(TrialIndex(trial), result);
        }
        let task = &mut self.tasks[index];
        let best = match winner.map(TrialIndex) {
            Some(trial) => task.latest_timing_of(trial).map(|timing| TimedTrial { trial, timing }),
            None => task.ranked_trials().first().copied(),
        };
        task.best =
            best.map(|TimedTrial { trial, timing }| Best { trial: trial.0, timing, after_finals: winner.is_some() });
        task.anchor = task.best.map(|best| best.timing);
        task.last_winner = winner;
        task.lost_finals = 0;
        task.length_at_finals = task.history.len();
        Ok(())
    }

    pub(super) fn withdraw(&mut self, task: TaskId, trial: usize, failure: Failure) -> Result<(), BadFact> {
        let LogEntry { task: index, trial } = self.require_trial(task, trial)?;
        let task = &mut self.tasks[index];
        let origin = Origin { measurer: task.latest_measurer.clone(), ..Origin::default() };
        task.withdrawals.insert(trial, Withdrawal { failure, origin });
        self.derive_again(index);
        Ok(())
    }

    pub(super) fn correct(&mut self, lane: &Lane, measurer: MeasurerId, from: u32, factor: f64) -> Result<(), BadFact> {
        if !(factor.is_normal() && factor > 0.0) {
            return Err(BadFact("it corrects by a factor that is not positive"));
        }
        self.record_mut(lane, measurer)?.correct(Correction { from, factor });
        for index in self.all_indices() {
            if self.tasks[index].lane.as_ref() == Some(lane) {
                self.derive_again(index);
            }
        }
        Ok(())
    }

    pub(super) fn void(&mut self, task: TaskId, scope: VoidScope, retry: &[usize]) -> Result<(), BadFact> {
        let index = self.require_task(task)?;
        let task = &mut self.tasks[index];
        if let (VoidScope::Host(host), Some(lane)) = (&scope, &task.lane) {
            self.measurers.get_mut(lane).into_iter().for_each(|measurers| measurers.forget_host(host));
        }
        let trials = task.void(scope, retry)?;
        // A round that is still open must not give up a configuration that a later round may now hold.
        for round in self.rounds.values_mut().filter(|round| round.task == index.0 && round.purpose == Purpose::Trials)
        {
            round.configs.retain(|config| task.open.contains_key(config));
        }
        self.trials -= if task.current { trials } else { 0 };
        self.derive_again(index);
        Ok(())
    }

    fn derive_again(&mut self, index: TaskIndex) {
        let (task, none) = (&mut self.tasks[index], LaneMeasurers::default());
        task.derive_again(task.lane.as_ref().and_then(|lane| self.measurers.get(lane)).unwrap_or(&none));
    }
}
