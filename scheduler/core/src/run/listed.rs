//! Keeps a campaign's budgets for its listed configurations. `policy::listed` has the rules.

use super::Run;
use crate::fleet::LaneCapacity;
use crate::policy::cost::Cost;
use crate::policy::{listed, round_size, stop};
use crate::state::{Task, TaskIndex};

/// What the untried listed configurations of all tasks will take.
#[derive(Clone, Copy, Default)]
pub(super) struct ListedNeeds {
    /// Those that hold no budget yet, less each task's first trial, which is kept for it anyway.
    pub(super) trials: u64,
    /// The times include open rounds, whose cost may so far be a guess.
    pub(super) gpu_seconds: f64,
    pub(super) wall_seconds: f64,
    /// Whether the times rest on any trial.
    pub(super) is_measured: bool,
}

impl Run {
    /// How many of the task's listed configurations have neither a result, a round nor a grant.
    pub(super) fn ungranted_listed(&self, index: TaskIndex) -> u64 {
        let unissued = self.campaign.tasks[index].unissued_listed().count() as u64;
        unissued.saturating_sub(self.runtimes[index].granted_trials())
    }

    /// The same, over the tasks that may still get trials.
    pub(super) fn all_ungranted_listed(&self) -> u64 {
        self.waiting_for_listed().map(|index| self.ungranted_listed(index)).sum()
    }

    fn waiting_for_listed(&self) -> impl Iterator<Item = TaskIndex> {
        self.with_configs.iter().copied().filter(|&index| listed::is_waiting(&self.campaign.tasks[index]))
    }

    pub(super) fn listed_needs(&self, capacity: &LaneCapacity) -> ListedNeeds {
        let tasks = &self.campaign.tasks;
        let mut waiting = self.waiting_for_listed().peekable();
        if waiting.peek().is_none() {
            return ListedNeeds::default();
        }
        let mean_cost = Cost::mean_of(self.with_configs.iter().map(|&index| &tasks[index]));
        let cost_of = |task: &Task| mean_cost.filter(|_| task.trials() == 0).unwrap_or_else(|| Cost::of(task));
        let mut needs = ListedNeeds { is_measured: mean_cost.is_some(), ..ListedNeeds::default() };
        for index in waiting {
            let task = &tasks[index];
            let (untried, cost) = (task.untried_listed_count() as f64, cost_of(task));
            let round_seconds = cost.round_seconds(capacity.parallelism) * round_size::pace(&task.spec.job);
            needs.trials += self.ungranted_listed(index).saturating_sub(self.is_first_round(index).into());
            needs.gpu_seconds += untried * cost.device_seconds;
            needs.wall_seconds += untried * round_seconds / capacity.measurers.max(1) as f64;
        }
        needs
    }

    /// How many of the `left` trials the task's next round may take, when they are too few for all that is listed. Until
    /// every task has a result, the shares do not show which tasks are heavy.
    pub(super) fn part_of_short_budget(&self, index: TaskIndex, left: u64) -> u64 {
        if !stop::all_tasks_tried(&self.campaign) {
            return left.min(1);
        }
        let part = self.objective.shares[index].max(1.0 / self.with_configs.len() as f64);
        ((left as f64 * part).ceil() as u64).min(left)
    }
}
