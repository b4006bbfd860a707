//! When a campaign ends: its targets are met, a budget is spent, every task has retired, or its patience runs out.
//!
//! The campaign's patience counts trials, of any task, since the objective's last real gain. Under `auto` it is
//! `max(200, 50 · active tasks)`, and does not run out while any task's `shareᵢ · gᵢ(0)` is at least `θ`.
//!
//! Only a budget ends a campaign that has [listed configurations](listed) to try.

use tunefleet_common::spec::Patience;

use super::constants::{MIN_CAMPAIGN_PATIENCE, TRIALS_PER_ACTIVE_TASK};
use super::objective::{ModelLatency, ObjectiveSummary};
use super::{budget, listed, patience};
use crate::fact::{RetireReason, StopReason, TaskState};
use crate::state::{Campaign, Task};

/// How many trials since the objective's last real gain end the campaign; `None` when no number does.
/// `best_expected_gain` is the greatest cut in the objective that any task's next trial is expected to make.
pub(crate) fn patience(campaign: &Campaign, best_expected_gain: f64) -> Option<u64> {
    let rules = &campaign.spec.stop;
    match rules.campaign_patience {
        Patience::Off => None,
        Patience::Trials(trials) => Some(trials),
        Patience::Auto => {
            let active = campaign.current_tasks().filter(|task| task.state == TaskState::Active).count() as u64;
            let minimum = MIN_CAMPAIGN_PATIENCE.max(TRIALS_PER_ACTIVE_TASK * active);
            let is_worth_a_trial = best_expected_gain >= patience::min_useful_gain(&campaign.spec);
            Some(if is_worth_a_trial { minimum.max(campaign.trials_since_gain() + 1) } else { minimum })
        }
    }
}

/// Whether every active task has had a trial. Until then the objective leaves tasks out, so it cannot have stalled.
pub(crate) fn all_tasks_tried(campaign: &Campaign) -> bool {
    !campaign.current_tasks().any(is_untried)
}

pub(crate) fn is_untried(task: &Task) -> bool {
    task.state == TaskState::Active && task.results() == 0
}

/// Why the campaign should issue no more trials, if it should not.
pub(crate) fn due(campaign: &Campaign, objective: &ObjectiveSummary, patience: Option<u64>) -> Option<StopReason> {
    let all =
        |wanted: fn(Option<RetireReason>) -> bool| campaign.current_tasks().all(|task| wanted(task.state.reason()));
    let may_stop_early = || !campaign.current_tasks().any(listed::is_waiting);
    let is_on_target =
        objective.models.values().all(ModelLatency::target_met) || all(|reason| reason == Some(RetireReason::Target));
    let has_stalled = patience.is_some_and(|patience| campaign.trials_since_gain() >= patience);
    if is_on_target && may_stop_early() {
        Some(StopReason::Target)
    } else if budget::reached(campaign).is_some() {
        Some(StopReason::Budget)
    } else if all(|reason| reason.is_some()) {
        Some(StopReason::AllRetired)
    } else if has_stalled && all_tasks_tried(campaign) && may_stop_early() {
        Some(StopReason::Stalled)
    } else {
        None
    }
}
