//! When a task retires: its *patience* is the number of trials without a real gain that it is allowed.
//!
//! A number in the campaign file is used as it is. `auto` is a threshold rule: a task goes on while its next trial is
//! expected to cut the objective by more than `θ`. For a campaign of `T` tasks:
//!
//! ```text
//! θ        = ε / (250 · T)
//! patience = trials since the last real gain + the least k for which shareᵢ · gᵢ(k) ≤ θ
//! ```
//!
//! Shares shrink as `1 / T`, so dividing `θ` by `T` tunes a kernel as deeply in a large model as in a small one. With
//! `ε` = 0.01, a task of average share retires when a trial is expected to gain it less than 0.004%.
//!
//! The task retires when that `k` is 0, which is when `shareᵢ · gᵢ(0) ≤ θ`. Two limits apply: it gets at least 4 trials
//! after a revival and, unless a joint search forecasts for it, after a real gain; and a dead end
//! ([`is_dead_end`]) gets at most 32.
//!
//! Patience is computed afresh at each review. So a stalled task becomes active again if its share grows until
//! `shareᵢ · gᵢ(0)` exceeds `1.5 · θ`, as it may when the other tasks get faster.

use tunefleet_common::spec::{CampaignSpec, Patience};

use super::constants::{
    DEAD_END_GAINS, DEAD_END_PATIENCE, MIN_GAIN_FLOOR, MIN_TASK_PATIENCE, PAYBACK_TRIALS, REACTIVATION_FACTOR,
    ROUNDS_FOR_A_VALID_RESULT, TRIES_FOR_A_VALID_RESULT, TRIES_WITH_PATIENCE_OFF,
};
use super::gain::{self, GainEstimate};
use crate::fact::RetireReason;
use crate::state::Task;

/// `θ`: the cut in the objective, as a fraction of it, that a trial must be expected to make to be worth its cost.
pub(crate) fn min_useful_gain(spec: &CampaignSpec) -> f64 {
    spec.stop.min_gain.max(MIN_GAIN_FLOOR) / (PAYBACK_TRIALS * spec.tasks.len() as f64)
}

/// How many trials since its last real gain retire the task; `None` when no number does. A task with no valid result
/// always has a limit.
pub(crate) fn of_task(task: &Task, share: f64, estimate: GainEstimate, spec: &CampaignSpec) -> Option<u64> {
    let tries = |minimum: u64| minimum.max(ROUNDS_FOR_A_VALID_RESULT * spec.policy.round_size.map_or(0, u64::from));
    match (spec.stop.task_patience, task.best) {
        (Patience::Trials(trials), _) => Some(trials),
        (Patience::Auto, None) => Some(tries(TRIES_FOR_A_VALID_RESULT)),
        (Patience::Off, None) => Some(tries(TRIES_WITH_PATIENCE_OFF)),
        (Patience::Off, Some(_)) => None,
        (Patience::Auto, Some(_)) => {
            let has_stalled = task.state.reason() == Some(RetireReason::Stalled);
            let threshold = min_useful_gain(spec) * if has_stalled { REACTIVATION_FACTOR } else { 1.0 };
            let worth_making = estimate.trials_until(threshold / share);
            let since_anchor = (task.history.len() - task.anchored_at) as u64;
            let cap = if is_dead_end(task, spec) { DEAD_END_PATIENCE.saturating_sub(since_anchor) } else { u64::MAX };
            let assured_from = if estimate.is_joint { task.revived_at } else { Some(task.anchored_at) };
            let least =
                assured_from.map_or(0, |from| MIN_TASK_PATIENCE.saturating_sub((task.history.len() - from) as u64));
            // However light a shape is, its family's best guess is worth one trial beside the default.
            let least = least.max(u64::from(task.results() == 1 && task.default_trial.is_some()));
            let left = worth_making.min(cap).max(least);
            Some(task.trials_since_gain().saturating_add(left))
        }
    }
}

/// Whether the task's configurations all take nearly the same time: by default, a geometric mean within 5% of the best.
pub(crate) fn is_dead_end(task: &Task, spec: &CampaignSpec) -> bool {
    gain::mean_log_gap(task).is_some_and(|gap| gap < DEAD_END_GAINS * spec.stop.min_gain)
}

/// Whether the task's default failed although it has no `reference`. Other configurations are checked against the
/// default's output, so none can then be checked.
pub(crate) fn default_failed(task: &Task) -> bool {
    task.spec.job.needs_baseline() && task.default_index().is_some_and(|trial| task.history[trial].result.is_err())
}
