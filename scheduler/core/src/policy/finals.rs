//! The finals: a task's fastest few configurations are measured again, side by side, to choose the winner.
//!
//! The minimum of many noisy times is biased low (the winner's curse), because a lucky error helps a configuration to
//! come first. A fresh measurement has no such luck in it, so that is the time reported.

use tunefleet_common::outcome::{Timing, clock_handicap};
use tunefleet_common::spec::BackendKind;

use super::constants::{FINALS_MARGIN, MAX_FASTEST_FINALISTS, MAX_HANDICAPPED_FINALISTS};
use super::cost::Cost;
use super::noise;
use crate::state::{Task, TimedTrial, TrialIndex};

/// False for a replay, since a recording would give the same time again.
pub(super) fn is_remeasurable(task: &Task) -> bool {
    task.spec.job.backend() != BackendKind::Replay
}

/// Whether the task has a best configuration that has not been through finals, or a new rival for it that ran at a
/// lower clock.
pub(crate) fn are_due(task: &Task) -> bool {
    let has_new_rival = || handicapped(task).iter().any(|trial| trial.get() >= task.length_at_finals);
    is_remeasurable(task) && task.best.is_some_and(|best| !best.after_finals || has_new_rival())
}

/// The trials that ran at a lower clock than the best did, and could match it at its clock; the likeliest first. A
/// 2.01 ms kernel takes 3.47 ms at 58% of the clock, and would otherwise lose to any 2.46 ms kernel that came later.
fn handicapped(task: &Task) -> Vec<TrialIndex> {
    let Some(best) = task.best else { return Vec::new() };
    let could_match = |TimedTrial { trial, timing }| {
        let scaled_ms = timing.time_ms / clock_handicap(timing.clock_mhz, best.timing.clock_mhz)?;
        let is_rival = scaled_ms <= best.timing.time_ms * (1.0 + noise::between(task, timing, best.timing));
        (is_rival && !task.remeasured.contains_key(&trial.get())).then_some((scaled_ms, trial))
    };
    let mut rivals: Vec<_> = task.clock_bands.fastest().filter_map(could_match).collect();
    rivals.sort_by(|a, b| a.0.total_cmp(&b.0));
    rivals.into_iter().take(MAX_HANDICAPPED_FINALISTS).map(|(_, trial)| trial).collect()
}

/// Roughly what the task's finals take, where it has any.
pub(crate) fn cost(task: &Task) -> Option<Cost> {
    let best = &task.history[task.best.filter(|_| is_remeasurable(task))?.trial_index()];
    let finalists = (MAX_FASTEST_FINALISTS + 1).min(task.history.len()) as f64;
    Some(Cost { device_seconds: finalists * best.device_seconds, compile_seconds: finalists * best.compile_seconds })
}

/// The finalists: first the best so far, then its close rivals, those that a lower clock held back, the last finals'
/// winner and the default.
pub(crate) fn finalists(task: &Task) -> Vec<TrialIndex> {
    let Some(best) = task.best else { return Vec::new() };
    let is_close = |timing: Timing| {
        timing.time_ms <= best.timing.time_ms * (1.0 + FINALS_MARGIN + noise::between(task, timing, best.timing))
    };
    // The runner-up is always there, in case the best's first time was a fluke.
    let fastest = task.ranked_trials().into_iter().take(MAX_FASTEST_FINALISTS).enumerate();
    let rivals = fastest.filter(|(place, rival)| *place < 2 || is_close(rival.timing)).map(|(_, rival)| rival.trial);
    let mut finalists = vec![best.trial_index()];
    for trial in rivals.chain(handicapped(task)).chain(task.last_winner_index()).chain(task.default_index()) {
        if !finalists.contains(&trial) && task.latest_timing_of(trial).is_some() {
            finalists.push(trial);
        }
    }
    finalists
}

/// The fastest finalist, unless an incumbent ties with it within the noise. The incumbents, in order of preference, are
/// the last winner, the default and the best before the finals. So noise alone never changes a tuned configuration.
pub(crate) fn winner(task: &Task, results: &[TimedTrial]) -> Option<TrialIndex> {
    let fastest = *results.iter().min_by(|a, b| a.timing.time_ms.total_cmp(&b.timing.time_ms))?;
    let result_of = |trial: TrialIndex| results.iter().copied().find(|result| result.trial == trial);
    let ties = |result: &TimedTrial| {
        !noise::beats(fastest.timing, result.timing, noise::side_by_side(task, fastest.timing, result.timing))
    };
    let incumbents = [task.last_winner_index(), task.default_index(), task.best.map(|best| best.trial_index())];
    let winner = incumbents.into_iter().flatten().filter_map(result_of).find(ties).unwrap_or(fastest);

    // An incumbent that wins a tie may be a little slower than the default. Never report a speed-up below 1.
    let default = task.default_index().and_then(result_of);
    Some(default.filter(|default| default.timing.time_ms < winner.timing.time_ms).unwrap_or(winner).trial)
}
