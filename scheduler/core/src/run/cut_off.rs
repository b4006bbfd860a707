//! Gives rounds their compile limit, and measures cut-off configurations again. `policy::cut_off` has the rules.

use tunefleet_common::round::Purpose;
use tunefleet_common::spec::Patience;
use tunefleet_common::value::Config;

use super::Run;
use crate::fact::{Fact, RetireReason, TaskState, VoidScope};
use crate::policy::{cut_off, patience};
use crate::state::{TaskIndex, TrialIndex};

impl Run {
    /// Only the search's own proposals are ever cut off.
    pub(super) fn compile_limit(&self, index: TaskIndex, purpose: Purpose, configs: &[Config]) -> Option<f64> {
        let task = &self.campaign.tasks[index];
        if purpose != Purpose::Trials || configs.iter().any(|config| task.is_owed(config)) {
            return None;
        }
        cut_off::limit_seconds(&self.campaign, task)
    }

    /// Voids the cut-offs that should now get the whole timeout, which puts them in the task's next rounds.
    pub(super) fn retry_cut_offs(&mut self, index: TaskIndex) {
        let task = &self.campaign.tasks[index];
        if task.cut_offs.is_empty() || (task.best.is_none() && patience::default_failed(task)) {
            return;
        }
        let is_patience_fixed = matches!(self.campaign.spec.stop.task_patience, Patience::Trials(_));
        let is_out_of_patience = self.is_out_of_patience(index);
        let may_go_on = task.state.reason() != Some(RetireReason::Operator)
            && task.state != TaskState::Retired(RetireReason::NoValidConfig)
            && !self.objective.on_target[index]
            && !(is_patience_fixed && is_out_of_patience);
        let has_settled_down = is_out_of_patience || task.trials_since_gain() >= cut_off::TRIALS_BEFORE_RETRIES;
        let trials = if !may_go_on {
            Vec::new()
        } else if self.is_used_up(index) {
            task.cut_offs.iter().copied().collect()
        } else if has_settled_down
            && task.state == TaskState::Active
            && self.stopping.or(self.campaign.reopened_from).is_none()
        {
            cut_off::worth_retrying(&self.campaign, task)
        } else {
            Vec::new()
        };
        if !trials.is_empty() {
            let retry: Vec<usize> = trials.into_iter().map(TrialIndex::get).collect();
            self.record(Fact::Voided { task: task.spec.id, scope: VoidScope::CutOff(retry.clone()), retry });
        }
    }
}
