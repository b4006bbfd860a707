//! Measures the configurations chosen for a family's dispatch file on each of its tasks, beside that task's winner.

use std::collections::BTreeSet;

use tunefleet_common::outcome::{Measurement, Verdict};
use tunefleet_common::spec::{ClientCandidate, FileSet};
use tunefleet_common::value::{Config, Values};
use tunefleet_common::wire::Report;

use super::Run;
use crate::command::{CommandError, CommandOutcome};
use crate::fact::{Fact, Phase, TaskState};
use crate::policy::{finals, reuse};
use crate::state::{OpenRound, Task, TaskIndex};

/// The most configurations in one request, which bounds the time that it holds the scheduler's loop. A dispatch file has
/// a few. A judgement.
const MAX_REQUESTED: usize = 256;
/// The most configurations beside the winner in one round. Each holds its buffers for the whole round, so this is about
/// as many as finals have. A judgement.
const MAX_BESIDE_WINNER: usize = 7;
/// After this many lost rounds in a row the configurations go one at a time, so that one that kills its measurer takes
/// no other with it. The same as for trials.
const LOSSES_BEFORE_ISOLATION: u32 = 2;
/// After this many, the check is given up. The same as for trials.
const MAX_LOST_ROUNDS: u32 = 5;

impl Run {
    pub(crate) fn request_dispatch_checks(
        &mut self,
        family: &str,
        configs: Vec<Values>,
    ) -> Result<CommandOutcome, CommandError> {
        let members = || self.campaign.current_tasks().filter(|task| task.spec.families().contains(&family));
        if members().next().is_none() {
            let known: BTreeSet<&str> = self.campaign.current_tasks().flat_map(|task| task.spec.families()).collect();
            return Err(CommandError::unknown("family", family, known.into_iter()));
        }
        if self.campaign.phase == Phase::Cancelled {
            return Err(self.refuse("is cancelled, so it measures nothing; resume it first"));
        }
        if configs.len() > MAX_REQUESTED {
            return Err(CommandError::Refused(format!(
                "at most {MAX_REQUESTED} configurations can be measured at once"
            )));
        }
        let candidates: Vec<_> =
            configs.into_iter().map(|config| ClientCandidate { config, files: FileSet::new() }).collect();
        for (number, candidate) in (1..).zip(&candidates) {
            if members().all(|task| task.spec.locate(candidate).is_err()) {
                let why = members().find_map(|task| task.spec.locate(candidate).err()).unwrap_or_default();
                return Err(CommandError::Refused(format!(
                    "configuration {number} suits no shape of `{family}`: {why}"
                )));
            }
        }
        let request = |task: &Task| {
            let located = candidates.iter().filter_map(|candidate| task.spec.locate(candidate).ok());
            let configs: Vec<Config> = located.filter(|config| needs_check(task, config)).collect();
            (!configs.is_empty()).then_some(Fact::DispatchRequested { task: task.spec.id, configs })
        };
        let mut facts: Vec<Fact> = members().filter_map(request).collect();
        if facts.is_empty() {
            return Ok(CommandOutcome::Unchanged);
        }
        if let Phase::Finished(reason) = self.campaign.phase {
            facts.push(Fact::Reopened(reason));
        }
        self.record_all(facts);
        Ok(CommandOutcome::Changed)
    }

    /// A task that gets no more trials holds its finals first, since they may name another winner.
    pub(super) fn wants_dispatch_check(&self, index: TaskIndex) -> bool {
        let task = &self.campaign.tasks[index];
        let is_tuning = self.stopping.is_none() && task.state == TaskState::Active;
        task.awaits_dispatch_checks()
            && !task.due_checks.has_open_round
            && !reuse::awaits_check(task)
            && (is_tuning || (task.open_rounds == 0 && !finals::are_due(task)))
    }

    /// The winner, then the configurations to measure beside it.
    pub(crate) fn dispatch_check_round(&self, index: TaskIndex) -> Vec<Config> {
        let task = &self.campaign.tasks[index];
        let winner = task.best.map(|best| &task.history[best.trial_index()].config);
        let count = if task.due_checks.lost_rounds < LOSSES_BEFORE_ISOLATION { MAX_BESIDE_WINNER } else { 1 };
        let others = task.due_checks.configs.iter().filter(|config| Some(*config) != winner).take(count);
        winner.into_iter().chain(others).cloned().collect()
    }

    /// Records what a finished round found, and withdraws the trials that failed in it. False when it cannot be used.
    pub(super) fn note_dispatch_checks(&mut self, round: &OpenRound, report: &Report) -> bool {
        let index = round.task_index();
        let task = &self.campaign.tasks[index];
        let result_of = |config: &Config| {
            report.finals.iter().find(|measured| measured.config == *config && measured.measurement.is_sound())
        };
        let Some(measured) = round.configs.iter().map(result_of).collect::<Option<Vec<_>>>() else { return false };
        let Some(winner) = round.configs.first().and_then(|config| task.trial_of(config)) else { return false };
        let results: Vec<(Config, Measurement)> =
            measured.iter().map(|measured| (measured.config.clone(), measured.measurement.clone())).collect();
        let id = task.spec.id;
        let stating = measured.iter().find(|measured| measured.stated_toolchain.is_some());
        self.note_origin(index, report, stating.unwrap_or(&measured[0]));
        self.record(Fact::DispatchChecked { task: id, winner: winner.get(), results: results.clone() });
        for (config, again) in &results {
            let task = &self.campaign.tasks[index];
            if let (Verdict::Failed(failure), Some(trial)) = (&again.verdict, task.trial_of(config)) {
                self.withdraw(index, trial, failure, task.best.is_some_and(|best| best.trial_index() == trial));
            }
        }
        true
    }

    /// After a lost round: stops waiting for checks that never come in.
    pub(super) fn drop_hopeless_dispatch_checks(&mut self, index: TaskIndex) {
        let task = &self.campaign.tasks[index];
        if task.due_checks.lost_rounds < MAX_LOST_ROUNDS {
            return;
        }
        // A measurer refuses a task as a whole, but vanishes over one configuration.
        let configs = if self.runtimes[index].refusals > 0 {
            task.due_checks.configs.iter().cloned().collect()
        } else {
            self.dispatch_check_round(index).pop().into_iter().collect()
        };
        self.record(Fact::DispatchDropped { task: task.spec.id, configs });
    }
}

/// False if the configuration is known to fail on the task, is already due, or has been checked beside today's winner.
fn needs_check(task: &Task, config: &Config) -> bool {
    let Some(best) = task.best.filter(|_| !task.spec.is_open_ended()) else { return false };
    let has_failed =
        task.trial_of(config).is_some_and(|trial| task.history[trial].result.is_err() && !task.is_cut_off(trial));
    let is_checked =
        task.dispatch_checks.get(config).is_some_and(|check| check.ratio.is_err() || check.winner == best.trial);
    !has_failed && !is_checked && !task.due_checks.configs.contains(config)
}
