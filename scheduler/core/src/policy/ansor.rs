//! Ansor's gradient rule, from section 6 of its OSDI 2020 paper and TVM 0.19's task scheduler.
//!
//! After `t` rounds with best time `b(t)`, Ansor expects one more round to cut a task's time by
//!
//! ```text
//! 0.2 · backward + 0.8 · forward
//!
//! backward = (b(t − 3) − b(t)) / 3                 the recent rate of progress; 0 while t ≤ 3
//! forward  = max(b(t) / t, b(t) − 2 · FLOP / R)    R is the best FLOP rate among similar tasks
//! ```
//!
//! Here, similar tasks are those of one `group`, and each term is divided by the trials in a round, so that rounds may
//! differ in size. With equal rounds, one at a time, the order is Ansor's. The forward term never reaches zero, so
//! under this rule a heavy task that has stalled keeps drawing trials until its patience runs out.

use std::collections::HashMap;

use super::constants::{BACKWARD_ROUNDS, BACKWARD_WEIGHT, SIMILARITY_SLACK};
use crate::state::{Campaign, RoundTotals, Task};

/// The best rate in each group, in FLOP per millisecond: `R` in the formula.
pub(super) fn group_rates(campaign: &Campaign) -> HashMap<&str, f64> {
    let mut rates: HashMap<&str, f64> = HashMap::new();
    for task in campaign.current_tasks() {
        if let (Some(group), Some(flop), Some(best_ms)) = (&task.spec.group, task.spec.flop, task.best_ms()) {
            let rate = rates.entry(group).or_default();
            *rate = rate.max(flop / best_ms);
        }
    }
    rates
}

/// The expected cut in the task's best time from one trial, as a fraction of it.
pub(super) fn gain(task: &Task, best_ms: f64, pending: u64, rates: &HashMap<&str, f64>) -> f64 {
    let trials = task.results() as f64;
    let rounds = task.round_ends.len();
    let backward = match task.round_totals(BACKWARD_ROUNDS) {
        Some(RoundTotals { trials: trials_then, best_ms: Some(best_then) }) => {
            (best_then - best_ms).max(0.0) / (task.trials() - trials_then) as f64
        }
        _ => 0.0,
    };
    let rate = task.spec.group.as_deref().and_then(|group| rates.get(group));
    let by_similarity = rate.zip(task.spec.flop).map_or(0.0, |(rate, flop)| best_ms - SIMILARITY_SLACK * flop / rate);
    let forward = (best_ms / trials).max(by_similarity * rounds.max(1) as f64 / trials);
    // Ansor has one round open at a time. Here, open trials count as if they had found nothing.
    let discount = trials / (trials + pending as f64);
    discount * (BACKWARD_WEIGHT * backward + (1.0 - BACKWARD_WEIGHT) * forward) / best_ms
}
