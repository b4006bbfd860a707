//! How many trials a round should hold, unless the campaign fixes `round_size`.
//!
//! ```text
//! size = max(compile cores, min(n / 64, 5 s / the seconds of one trial, 256))
//! ```
//!
//! The divisor is 4 rather than 64 for random and exhaustive search. A task's first round is one trial, which shows
//! what its trials cost, unless it has `configs`. A command with no compile stage uses one compile core.

use tunefleet_common::limits;
use tunefleet_common::spec::{Job, Policy, SearchKind};

use super::constants::{BLIND_SEARCH_DIVISOR, MAX_ROUND_TRIALS, MODEL_SEARCH_DIVISOR, ROUND_SECONDS};
use super::cost::Cost;
use crate::state::Task;

/// The size of the task's next round, before budgets and patience cut it. It always fits in one message.
pub(crate) fn wanted(task: &Task, policy: &Policy, parallelism: u32) -> u64 {
    let parallelism = if task.spec.job.compiles_on_device() { 1 } else { parallelism };
    let fitting_a_message = (limits::ROUND_BYTES / task.max_config_bytes).max(1);
    ideal(task, policy, parallelism).min(fitting_a_message as u64)
}

fn ideal(task: &Task, policy: &Policy, parallelism: u32) -> u64 {
    if task.best.is_none() && task.spec.job.needs_baseline() {
        return 1;
    }
    if let Some(size) = policy.round_size {
        return u64::from(size);
    }
    if task.results() == 0 && !task.has_configs() {
        return 1;
    }
    let seconds = Cost::of(task).round_seconds(parallelism) * pace(&task.spec.job);
    let divisor = if policy.search == SearchKind::Auto { MODEL_SEARCH_DIVISOR } else { BLIND_SEARCH_DIVISOR };
    let size = (task.results() / divisor).min((ROUND_SECONDS / seconds) as u64).min(MAX_ROUND_TRIALS);
    // Fewer than this would leave compile cores idle, and the round would be no shorter.
    size.max(u64::from(parallelism)).max(1)
}

/// How many real seconds pass for each second that a trial reports: 1, except for a replay, where 0 means instant.
pub(crate) fn pace(job: &Job) -> f64 {
    match job {
        Job::Replay(replay) => replay.pace,
        _ => 1.0,
    }
}
