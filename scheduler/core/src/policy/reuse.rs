//! Whether an earlier campaign's results still hold.
//!
//! A task's id covers its own files, but not a library, a driver setting or the machine's load. So before a task
//! trusts reused results, a sample of them is measured again. If they have moved, they are all voided, and the earlier
//! campaign only guides the search, as any related task does.

use tunefleet_common::outcome::{Measurement, Outcome, Timing};

use super::constants::{MIN_MOVE, REUSE_SAMPLE};
use super::finals;
use crate::state::{Task, TrialIndex};

pub(crate) fn awaits_check(task: &Task) -> bool {
    let has_only_reused = task.history.len() == task.reused && task.length_at_finals == 0;
    has_only_reused && !task.was_reuse_checked && task.best.is_some() && finals::is_remeasurable(task)
}

/// The two fastest results, others spread evenly over the ranking, and one that did not compile or launch.
pub(crate) fn sample(task: &Task) -> Vec<TrialIndex> {
    let ranking = task.ranked_trials();
    let spread = (1..REUSE_SAMPLE - 1).map(|step| step * ranking.len() / (REUSE_SAMPLE - 1));
    let mut places: Vec<usize> = [0, 1].into_iter().chain(spread).collect();
    places.sort_unstable();
    places.dedup();
    let is_refused = |&trial: &TrialIndex| {
        let trial = &task.history[trial];
        !trial.is_void && matches!(trial.outcome(), Outcome::CompileError | Outcome::LaunchError)
    };
    let timed = places.into_iter().filter_map(|place| Some(ranking.get(place)?.trial));
    timed.chain(task.trial_indices().find(is_refused)).collect()
}

/// The result that shows best that the reused ones have moved, if they have. It takes two that differ beyond the noise,
/// or one that cannot be a fluke.
pub(crate) fn moved(task: &Task, results: &[(TrialIndex, Measurement)]) -> Option<usize> {
    let excess =
        |(trial, again): &(TrialIndex, Measurement)| match (task.history[*trial].timing(), again.verdict.timing()) {
            (Some(first), Some(again)) => excess_gap(task, first, again),
            // A configuration that is now found wrong says nothing about the times. It is withdrawn by itself.
            (Some(_), None) if again.verdict.outcome() == Outcome::WrongResult => 0.0,
            (None, None) => 0.0,
            _ => f64::INFINITY,
        };
    let excesses: Vec<f64> = results.iter().map(excess).collect();
    let (worst, &most) = excesses.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    (most > 2.0 || excesses.iter().filter(|&&excess| excess > 1.0).count() > 1).then_some(worst)
}

/// The gap between two times, in units of what noise could explain.
fn excess_gap(task: &Task, first: Timing, again: Timing) -> f64 {
    let spread = task.typical_spread().max(first.spread).max(again.spread);
    // A loser gets one sample, which a disturbance may have hit, unless the task's samples never differ.
    let may_be_a_fluke = first.samples == 1 && spread > 0.0;
    let gap = (again.time_ms.ln() - first.time_ms.ln()).abs();
    let excess = gap / (MIN_MOVE + 4.0 * spread + if may_be_a_fluke { MIN_MOVE } else { 0.0 });
    if may_be_a_fluke { excess.min(2.0) } else { excess }
}
