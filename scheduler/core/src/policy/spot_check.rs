//! When a fast configuration is measured again while its task is still being tuned, to estimate the task's drift.
//!
//! A trial's samples are taken together, so their spread misses whatever changes from one trial to the next: a
//! neighbour's load, the clocks, where buffers land, which of the fleet's devices it is. Only a second trial shows
//! that. The drift `d` is the median of `|ln(second time / first time)|` over the latest spot checks.
//!
//! A spot check is due after 16 results, then at 32, 64 and so on. If one differs from its first time by more than
//! `min_gain`, they come every four trials until there are five.

use tunefleet_common::value::Config;

use super::constants::{CHECKS_TO_JUDGE_DRIFT, DRIFTING_CHECK_INTERVAL, FIRST_SPOT_CHECK_AFTER, SPOT_CHECK_WINDOW};
use super::finals;
use crate::state::Task;

/// The fastest recent configuration that has had no spot check, where one is due.
pub(crate) fn due(task: &Task, min_gain: f64) -> Option<&Config> {
    let spot_checks = &task.spot_checks;
    let suspects_drift = spot_checks.issued.len() < CHECKS_TO_JUDGE_DRIFT && spot_checks.max_gap() > min_gain;
    let interval =
        if suspects_drift { DRIFTING_CHECK_INTERVAL } else { spot_checks.last_at.max(FIRST_SPOT_CHECK_AFTER) };
    if !finals::is_remeasurable(task) || task.history.len() < spot_checks.last_at + interval {
        return None;
    }
    let recent = &task.history[task.history.len().saturating_sub(SPOT_CHECK_WINDOW)..];
    let fresh = recent.iter().filter(|trial| !spot_checks.issued.contains(&trial.config));
    let timed = fresh.filter_map(|trial| Some((trial.timing()?.time_ms, &trial.config)));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, config)| config)
}
