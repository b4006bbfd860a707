//! The finals: a task's fastest few configurations are measured again, side by side, to choose the winner.
//!
//! The minimum of many noisy times is biased low (the winner's curse), because a lucky error helps a configuration to
//! come first. A fresh measurement has no such luck in it, so that is the time reported.

use tunefleet_common::outcome::{Timing, clock_handicap};
use tunefleet_common::spec::BackendKind;

use super::constants::{
    ENOUGH_KERNEL_MS, FINAL_COMMAND_SAMPLES, FINAL_KERNEL_SAMPLES, FINALS_MARGIN, MAX_FASTEST_FINALISTS,
    MAX_HANDICAPPED_FINALISTS, MAX_LISTED_CHALLENGERS, MIN_FINAL_SAMPLES, SAMPLES_WORTH_A_PLACE,
};
use super::cost::Cost;
use super::noise;
use crate::state::{Task, TimedTrial, TrialIndex};

/// False for a replay, since a recording would give the same time again.
pub(crate) fn is_remeasurable(task: &Task) -> bool {
    task.spec.job.backend() != BackendKind::Replay
}

/// Whether the task has a best configuration that has not been through finals with today's checks, or a new rival for it
/// that ran at a lower clock, was faster on another measurer or is listed.
pub(crate) fn are_due(task: &Task) -> bool {
    let has_new_rival = || {
        handicapped(task).iter().any(|trial| trial.get() >= task.length_at_finals)
            || (task.is_confirmed() && (faster_elsewhere(task).is_some() || !listed_challengers(task).is_empty()))
    };
    is_remeasurable(task) && task.best.is_some_and(|best| !best.after_finals || lacks_checks(task) || has_new_rival())
}

/// Whether the task's latest finals checked outputs less deeply than finals do now.
pub(crate) fn lacks_checks(task: &Task) -> bool {
    task.check_level < task.spec.job.check_level()
}

/// A trial that was never a finalist, and whose cross-check beat the best time. Its own measurer may read high, and
/// have too few results to be corrected.
pub(crate) fn faster_elsewhere(task: &Task) -> Option<TrialIndex> {
    let best = task.best?.timing;
    let is_rival = |trial: TrialIndex, again: Timing| {
        let is_own = task.history[trial].timing().is_some() && trial.get() >= task.reused;
        is_own && !task.finals.contains_key(&trial) && noise::beats(again, best, noise::between(task, again, best))
    };
    let timed = task.cross_checks.iter().filter_map(|(&trial, result)| Some((trial, result.corrected_timing()?)));
    timed
        .filter(|&(trial, again)| is_rival(trial, again))
        .min_by(|a, b| a.1.time_ms.total_cmp(&b.1.time_ms))
        .map(|rival| rival.0)
}

/// The listed configurations that were never finalists and must be: the one whose trial was the fastest, and those whose
/// trials beat the best time by more than the noise. After finals there are some only if a finalist failed or had been
/// lucky, or if more are listed now.
pub(crate) fn listed_challengers(task: &Task) -> Vec<TrialIndex> {
    let Some(best) = task.best.filter(|_| task.has_configs()) else { return Vec::new() };
    let timed = |trial: TrialIndex| Some(TimedTrial { trial, timing: task.history[trial].timing()? });
    let by_time = |a: &TimedTrial, b: &TimedTrial| a.timing.time_ms.total_cmp(&b.timing.time_ms);
    let leader = task.listed_trials().filter_map(timed).min_by(by_time).map(|leader| leader.trial);
    let is_challenger = |&TimedTrial { trial, timing }: &TimedTrial| {
        (Some(trial) == leader || noise::beats(timing, best.timing, noise::between(task, timing, best.timing)))
            && !task.finals.contains_key(&trial)
    };
    let mut challengers: Vec<TimedTrial> = task.listed_trials().filter_map(timed).filter(is_challenger).collect();
    challengers.sort_by(by_time);
    challengers.into_iter().take(MAX_LISTED_CHALLENGERS).map(|challenger| challenger.trial).collect()
}

/// The listed configurations that are finalists however short the time is. None for a task without `configs`.
fn listed_finalists(task: &Task) -> Vec<TrialIndex> {
    let fastest = task.fastest_listed().filter(|_| task.has_configs());
    fastest.map(|fastest| fastest.trial).into_iter().chain(listed_challengers(task)).collect()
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

/// Roughly what a task's finals take.
pub(crate) struct FinalsCost {
    pub(crate) whole: Cost,
    /// With one sample each for two finalists.
    pub(crate) shortest: Cost,
}

/// What one sample of the best configuration cost, with its part of the start. For a command that is slow to start,
/// this is far more than the time that it reports.
fn sample_seconds(task: &Task) -> Option<f64> {
    let best = &task.history[task.best.filter(|_| is_remeasurable(task))?.trial_index()];
    Some(best.device_seconds / f64::from(best.timing()?.samples.max(1)))
}

/// `None` where the task has no finals.
pub(crate) fn cost(task: &Task) -> Option<FinalsCost> {
    let (best, sample_seconds) = (task.best?, sample_seconds(task)?);
    let samples = match task.spec.job.backend() {
        BackendKind::Command => FINAL_COMMAND_SAMPLES,
        _ => (ENOUGH_KERNEL_MS / best.timing.time_ms).clamp(MIN_FINAL_SAMPLES, FINAL_KERNEL_SAMPLES),
    };
    let of = |finalists: usize, samples: f64| {
        let finalists = task.results().min(finalists as u64) as f64;
        let compile_seconds = finalists * task.history[best.trial_index()].compile_seconds;
        Cost { device_seconds: finalists * samples * sample_seconds, compile_seconds }
    };
    Some(FinalsCost { whole: of(MAX_FASTEST_FINALISTS + 1, samples), shortest: of(2, 1.0) })
}

/// The finalists: first the best so far, then its close rivals, those that a lower clock or their measurer may have
/// held back, the last finals' winner, the default and the fastest listed configuration.
pub(crate) fn finalists(task: &Task) -> Vec<TrialIndex> {
    let Some(best) = task.best else { return Vec::new() };
    let is_close = |timing: Timing| {
        timing.time_ms <= best.timing.time_ms * (1.0 + FINALS_MARGIN + noise::between(task, timing, best.timing))
    };
    let ranking = task.ranked_trials();
    // The runner-up is always there, in case the best's first time was a fluke.
    let fastest = ranking.iter().take(MAX_FASTEST_FINALISTS).enumerate();
    let rivals = fastest.filter(|(place, rival)| *place < 2 || is_close(rival.timing)).map(|(_, rival)| rival.trial);
    // So is the fastest from any other measurer, in case the best's measurer reads low.
    let measurer_of = |trial: TrialIndex| task.latest_origin_of(trial).measurer_id();
    let from_another = ranking.iter().map(|rival| rival.trial).find(|&trial| {
        measurer_of(trial).zip(measurer_of(best.trial_index())).is_some_and(|(its, leaders)| its != leaders)
    });
    let held_back = handicapped(task).into_iter().chain(from_another);
    let mut finalists = vec![best.trial_index()];
    let others = rivals.chain(held_back).chain(task.last_winner_index()).chain(task.default_index());
    for trial in faster_elsewhere(task).into_iter().chain(others).chain(listed_finalists(task)) {
        if !finalists.contains(&trial) && task.latest_timing_of(trial).is_some() {
            finalists.push(trial);
        }
    }
    finalists
}

/// The finalists that can be sampled in `device_seconds`, and at least two. The fastest listed configuration is always
/// kept, and the default before the rivals, since the speed-up needs it.
pub(crate) fn finalists_within(task: &Task, device_seconds: Option<f64>) -> Vec<TrialIndex> {
    let mut finalists = finalists(task);
    let places = device_seconds.zip(sample_seconds(task)).map(|(limit, each)| limit / (SAMPLES_WORTH_A_PLACE * each));
    if let Some(places) = places.filter(|&places| places < finalists.len() as f64 && finalists.len() > 2) {
        // A rival that makes finals due must be in them, or they would be due for ever.
        let needed: Vec<TrialIndex> = faster_elsewhere(task).into_iter().chain(listed_finalists(task)).collect();
        finalists[1..].sort_by_key(|&trial| (!needed.contains(&trial), Some(trial) != task.default_index()));
        let least = 1 + finalists[1..].iter().filter(|trial| needed.contains(trial)).count();
        finalists.truncate((places as usize).max(least).max(2));
    }
    finalists
}

/// The fastest finalist, unless an incumbent ties with it within the noise. The incumbents, in order of preference, are
/// the last winner, the default and the best before the finals. So noise alone never changes a tuned configuration.
/// In a task with `configs`, the fastest listed finalist goes before them all.
pub(crate) fn winner(task: &Task, results: &[TimedTrial]) -> Option<TrialIndex> {
    let fastest = *results.iter().min_by(|a, b| a.timing.time_ms.total_cmp(&b.timing.time_ms))?;
    let result_of = |trial: TrialIndex| results.iter().copied().find(|result| result.trial == trial);
    let ties = |result: &TimedTrial| {
        result.timing.may_tie_with(fastest.timing)
            && !noise::beats(fastest.timing, result.timing, noise::side_by_side(task, fastest.timing, result.timing))
    };
    let listed =
        task.listed_trials().filter_map(result_of).min_by(|a, b| a.timing.time_ms.total_cmp(&b.timing.time_ms));
    let preferred = listed.filter(|_| task.has_configs()).map(|listed| listed.trial);
    let incumbents =
        [preferred, task.last_winner_index(), task.default_index(), task.best.map(|best| best.trial_index())];
    let winner = incumbents.into_iter().flatten().filter_map(result_of).find(ties).unwrap_or(fastest);

    // An incumbent that wins a tie may be a little slower than a listed one, such as the default. Never report a
    // speed-up below 1.
    Some(listed.filter(|listed| listed.timing.time_ms < winner.timing.time_ms).unwrap_or(winner).trial)
}
