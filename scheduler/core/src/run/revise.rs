//! Withdraws, corrects and voids results, and reopens the tasks that rested on them.

use tunefleet_common::ids::MeasurerId;
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Verdict};
use tunefleet_common::round::Lane;

use super::Run;
use crate::fact::{Fact, RetireReason, TaskState, VoidScope};
use crate::state::{Task, TaskIndex, TrialIndex};

/// How many of the fastest void results are measured again at once. The search decides about the rest.
const MAX_RETRIED_TIMES: usize = 8;

impl Run {
    /// Withdraws a timed trial whose remeasurement was wrong or crashed. Outside the finals, a timeout or a compiler's
    /// error is likelier to be the machine's passing trouble.
    pub(super) fn withdraw_if_wrong(&mut self, index: TaskIndex, trial: TrialIndex, again: &Measurement) {
        if let Verdict::Failed(failure) = &again.verdict
            && matches!(failure.outcome, Outcome::WrongResult | Outcome::Crash)
        {
            let was_leader = self.campaign.tasks[index].best.is_some_and(|best| best.trial_index() == trial);
            self.withdraw(index, trial, failure, was_leader);
        }
    }

    pub(super) fn withdraw(&mut self, index: TaskIndex, trial: TrialIndex, failure: &Failure, was_leader: bool) {
        let task = &self.campaign.tasks[index];
        if task.history[trial].timing().is_none() {
            return;
        }
        self.record(Fact::Withdrawn { task: task.spec.id, trial: trial.get(), failure: failure.clone() });
        // The task's patience ran out against a time that no right configuration may reach.
        if was_leader {
            self.restart_patience(index, false);
        }
    }

    pub(super) fn correct(&mut self, lane: &Lane, measurer: MeasurerId, from: u32, factor: f64) {
        self.record(Fact::Corrected { lane: lane.clone(), measurer, from, factor });
        for index in self.lanes.get(lane).cloned().unwrap_or_default() {
            if self.campaign.tasks[index].history.iter().any(|trial| trial.origin.measurer_id() == Some(measurer)) {
                self.restart_patience(index, false);
            }
        }
        self.record(Fact::Anchored { objective: self.objective.value });
    }

    /// False if the task has nothing in this scope.
    pub(super) fn void(&mut self, index: TaskIndex, scope: VoidScope) -> bool {
        let task = &self.campaign.tasks[index];
        if !task.rests_on(&scope) {
            return false;
        }
        let retry = to_retry(task, &scope).into_iter().map(TrialIndex::get).collect();
        self.record(Fact::Voided { task: task.spec.id, scope, retry });
        self.restart_patience(index, true);
        true
    }

    /// Voids what a machine has measured. False if the campaign has nothing from it.
    pub(crate) fn void_host(&mut self, host: &str) -> bool {
        let indices = self.campaign.all_indices();
        indices.filter(|&index| self.void(index, VoidScope::Host(host.to_owned()))).count() > 0
    }

    /// The machines that the campaign's results came from, void or not, with repeats.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &str> {
        let origins = |task| Task::origins(task).filter_map(|origin| origin.host());
        self.campaign.tasks.iter().flat_map(origins)
    }

    /// Gives the task its whole patience, and lets it and its campaign go on. An operator's `retire` still holds.
    fn restart_patience(&mut self, index: TaskIndex, has_new_candidates: bool) {
        // Finals and dispatch checks that are under way were chosen from results that have changed.
        self.close_rounds(|_, round| round.task_index() == index && round.purpose.is_side_by_side());
        let task = &self.campaign.tasks[index];
        let (is_current, reason) = (task.current, task.state.reason());
        self.record(Fact::Revived { task: task.spec.id });
        match reason {
            None | Some(RetireReason::Operator) => {}
            Some(RetireReason::Exhausted) if !has_new_candidates => {}
            Some(_) => self.set_task_state(index, TaskState::Active),
        }
        if is_current {
            self.record(Fact::Anchored { objective: self.objective.value });
            self.reopen();
        }
    }
}

/// The void results whose configurations go into the task's next rounds, ahead of its search.
fn to_retry(task: &Task, scope: &VoidScope) -> Vec<TrialIndex> {
    let mut voided: Vec<TrialIndex> = task.trials_in(scope).collect();
    // A client cannot propose a point of the space twice, so those are all retried, as a measurer's lone failures are.
    let retries_all = matches!(scope, VoidScope::FailuresOf(_) | VoidScope::Failure(_))
        || (task.spec.client_search && !task.spec.is_open_ended());
    if !retries_all {
        let time_ms = |trial: &TrialIndex| task.history[*trial].timing().map_or(f64::INFINITY, |timing| timing.time_ms);
        voided.retain(|&trial| task.history[trial].timing().is_some());
        voided.sort_by(|a, b| time_ms(a).total_cmp(&time_ms(b)));
        voided.truncate(MAX_RETRIED_TIMES);
    }
    voided
}
