//! The rules that differ for the members of a joint search.
//!
//! Any other task gets its first trial at once. A family's members get theirs gradually, because a first trial is the
//! family's best guess, and that is worth little until a few members have been explored.

use super::constants::{
    FAILING_SHAPES_DIVISOR, FAMILY_WARM_UP_TRIALS, OPENED_BY_FRACTION, OWN_SEARCH_RESULTS, TRIALS_PER_FIRST_SHAPE,
    TRIALS_PER_LATER_SHAPE, TRIES_FOR_A_VALID_RESULT,
};
use super::cost::Cost;
use crate::state::Task;

/// A forecast is stored again once it has moved by this fraction. Below [`NEGLIGIBLE_GAIN`], by that fraction of it.
const STORED_PRECISION: f64 = 0.1;
const NEGLIGIBLE_GAIN: f64 = 1e-6;

/// Where a member stands before its first valid result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NewShape {
    /// Whether its family should try another member now.
    pub(crate) is_due: bool,
    /// Orders the members: what its joint search expects tuning it to save.
    pub(crate) worth: f64,
    /// The result of [`tries_ahead`].
    pub(crate) tries_ahead: u64,
}

/// Whether a family of `members`, of which `opened` have had `tries` trials between them, should try another. `spent` is
/// the fraction of the campaign's budget that is gone.
pub(crate) fn is_due_to_open(opened: usize, members: usize, tries: u64, spent: f64) -> bool {
    let warm_up = tries.min(FAMILY_WARM_UP_TRIALS);
    let due_by_trials = warm_up / TRIALS_PER_FIRST_SHAPE + (tries - warm_up) / TRIALS_PER_LATER_SHAPE;
    opened as u64 <= due_by_trials || (opened as f64) < members as f64 * spent / OPENED_BY_FRACTION
}

/// For how many failures each of `failing` members goes ahead of the tasks that have a valid result. A family's shapes get
/// few trials on average, which would be too few for one on which little runs.
pub(crate) fn tries_ahead(failing: u64, campaign_trials: u64) -> u64 {
    (campaign_trials / FAILING_SHAPES_DIVISOR / failing.max(1)).min(TRIES_FOR_A_VALID_RESULT)
}

/// Whether the task has results enough for a search of its own, which is the better one at the last few per cent and
/// for a shape that is unlike the rest.
pub(crate) fn has_own_search(task: &Task) -> bool {
    task.results() >= OWN_SEARCH_RESULTS
}

/// Each result renews the forecasts of many members. Only those that have moved go into the journal.
pub(crate) fn is_worth_storing(gain: f64, stored: Option<f64>) -> bool {
    stored.is_none_or(|stored| (gain - stored).abs() > STORED_PRECISION * stored.max(NEGLIGIBLE_GAIN))
}

/// How many of a measurer's compilers a member's round should keep busy. Its rounds double at most, so that a light
/// shape is not given a whole round's trials for the sake of one.
pub(crate) fn compilers_to_fill(task: &Task, parallelism: u32) -> u32 {
    let cost = Cost::of(task);
    if cost.compile_seconds > cost.device_seconds { u64::from(parallelism).min(task.results()) as u32 } else { 1 }
}
