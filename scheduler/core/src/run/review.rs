//! Moves tasks between active, draining and retired, and ends the campaign.

use std::collections::BTreeMap;
use std::mem;

use tunefleet_common::round::Lane;
use tunefleet_common::spec::Patience;

use super::Run;
use super::record::Stale;
use crate::fact::{Fact, Phase, RetireReason, TaskState};
use crate::fleet::LaneCapacity;
use crate::policy::{finals, patience, reuse, stop};
use crate::state::TaskIndex;

impl Run {
    pub(crate) fn is_due_for_review(&self) -> bool {
        self.needs_review && self.is_running()
    }

    /// Applies the patience and stop rules, if a review is due. Results make one due only when their round closes, so
    /// how a measurer batches its reports changes no decision.
    pub(crate) fn review(&mut self, capacity: &BTreeMap<Lane, LaneCapacity>) {
        if self.is_due_for_review() {
            self.review_tasks();
        }
        // This is asked without a review too, since a cross-check stops being due when its last peer leaves.
        if let Some(reason) = self.stopping.filter(|_| self.campaign.rounds.is_empty())
            && !self.campaign.current_tasks().any(|task| finals::are_due(task) || task.awaits_dispatch_checks())
            && !capacity.iter().any(|(lane, capacity)| self.due_cross_check(lane, capacity).is_some())
        {
            self.enter(Phase::Finished(reason));
        }
    }

    fn review_tasks(&mut self) {
        self.needs_review = false;
        if self.review_shortlist() {
            return;
        }
        for index in self.campaign.current_indices().collect::<Vec<_>>() {
            self.review_task(index);
        }
        let stopping = self
            .campaign
            .reopened_from
            .or_else(|| stop::due(&self.campaign, &self.objective, self.campaign_patience()));
        if mem::replace(&mut self.stopping, stopping) != stopping {
            self.refresh(Stale::SHORTLIST);
        }
        if self.stopping.is_some() {
            self.withdraw_all_grants();
        }
    }

    /// Reviews only the shortlisted tasks, and says whether that was enough. A full review is needed once for each new
    /// shortlist, and whenever the campaign may be about to end.
    fn review_shortlist(&mut self) -> bool {
        let Some(list) =
            self.shortlist.as_mut().filter(|_| self.stopping.is_none() && self.campaign.reopened_from.is_none())
        else {
            return false;
        };
        if !mem::replace(&mut list.is_reviewed, true) {
            return false;
        }
        list.tasks().collect::<Vec<_>>().into_iter().for_each(|index| self.review_task(index));
        let fixed_patience = match self.campaign.spec.stop.campaign_patience {
            Patience::Trials(trials) => Some(trials),
            Patience::Auto | Patience::Off => None,
        };
        self.shortlist.is_some() && stop::due(&self.campaign, &self.objective, fixed_patience).is_none()
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.store_running_time();
        self.record(Fact::Phase(phase));
        self.withdraw_all_grants();
        self.stopping = None;
        if matches!(phase, Phase::Finished(_) | Phase::Cancelled) {
            self.runtimes.values_mut().for_each(|runtime| runtime.close_search());
            self.close_family_searches();
        }
    }

    pub(crate) fn campaign_patience(&self) -> Option<u64> {
        let active =
            self.campaign.current_indices().filter(|&index| self.campaign.tasks[index].state == TaskState::Active);
        // A trial that is owed is worth making, whatever is expected of it.
        let gain = |index| {
            if self.trials_beyond_patience(index) > 0 { f64::INFINITY } else { self.expected_objective_gain(index) }
        };
        stop::patience(&self.campaign, active.map(gain).fold(0.0, f64::max))
    }

    pub(super) fn review_task(&mut self, index: TaskIndex) {
        self.retry_cut_offs(index);
        let task = &self.campaign.tasks[index];
        let state = match self.reason_to_retire(index) {
            None => TaskState::Active,
            // A cross-check of one of its results does not bring a retired task back.
            Some(reason) if task.state == TaskState::Retired(reason) && !finals::are_due(task) => task.state,
            Some(reason) if task.open_rounds > 0 || finals::are_due(task) => TaskState::Draining(reason),
            Some(reason) => TaskState::Retired(reason),
        };
        if state != task.state {
            self.set_task_state(index, state);
        }
    }

    pub(super) fn set_task_state(&mut self, index: TaskIndex, state: TaskState) {
        self.record(Fact::Task { task: self.campaign.tasks[index].spec.id, state });
        if state != TaskState::Active {
            self.withdraw_grants(index);
        }
        if matches!(state, TaskState::Retired(_)) {
            self.runtimes[index].close_search();
        }
    }

    /// Why the task should get no more trials, if so. Retired tasks are asked too, and become active again when their
    /// reason no longer holds: after an amendment or, under `auto` patience, when their share has grown.
    fn reason_to_retire(&self, index: TaskIndex) -> Option<RetireReason> {
        let task = &self.campaign.tasks[index];
        let is_out_of_patience = || self.is_out_of_patience(index);
        let is_used_up = || self.is_used_up(index) && task.cut_offs.is_empty();
        match task.state {
            TaskState::Retired(
                reason @ (RetireReason::Operator | RetireReason::Exhausted | RetireReason::NoValidConfig),
            )
            | TaskState::Draining(reason @ RetireReason::Operator) => Some(reason),
            _ if reuse::awaits_check(task) => None,
            _ if task.best.is_none() => (patience::default_failed(task) || is_used_up() || is_out_of_patience())
                .then_some(RetireReason::NoValidConfig),
            _ if self.objective.on_target[index] && !task.awaits_listed() => Some(RetireReason::Target),
            _ if is_used_up() => Some(RetireReason::Exhausted),
            _ => is_out_of_patience().then_some(RetireReason::Stalled),
        }
    }

    pub(super) fn is_out_of_patience(&self, index: TaskIndex) -> bool {
        let since_gain = self.campaign.tasks[index].trials_since_gain();
        let may_change = self.campaign.spec.stop.task_patience == Patience::Auto
            && self.campaign.tasks[index].state == TaskState::Active
            && self.awaits_forecast(index);
        self.trials_beyond_patience(index) == 0
            && !may_change
            && self.task_patience(index).is_some_and(|patience| since_gain >= patience)
    }

    /// Whether every configuration has a result, if only a cut-off.
    pub(super) fn is_used_up(&self, index: TaskIndex) -> bool {
        let task = &self.campaign.tasks[index];
        task.open.is_empty() && self.runtimes[index].has_no_candidates_left(task)
    }
}
