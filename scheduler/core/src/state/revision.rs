//! Results that change after they were counted: withdrawn, corrected or void.
//!
//! What was measured is kept as it came, with its origin. After a change, all that the task derives from it is worked
//! out again.

use std::collections::BTreeSet;

use tunefleet_common::outcome::{Failure, Outcome, Timing};

use super::clock_bands::ClockBands;
use super::time_stats::TimeStats;
use super::{BadFact, Best, LaneMeasurers, Origin, Task, TimedTrial, TrialIndex};
use crate::fact::VoidScope;

/// A remeasurement as it came.
#[derive(Clone, Debug)]
pub(crate) struct Remeasurement {
    /// `None` for a failure.
    pub(super) timing: Option<Timing>,
    pub(crate) origin: Origin,
    /// What its time is divided by.
    pub(super) factor: f64,
    pub(crate) was_machine_busy: bool,
}

impl Remeasurement {
    pub(crate) fn corrected_timing(&self) -> Option<Timing> {
        Some(corrected(self.timing?, self.factor))
    }
}

/// The failure that a trial counts as, since it failed when measured again.
#[derive(Clone, Debug)]
pub(crate) struct Withdrawal {
    pub(crate) failure: Failure,
    pub(crate) origin: Origin,
}

pub(super) fn corrected(timing: Timing, factor: f64) -> Timing {
    // An absurd time must not become 0 or infinite, which could not be stored.
    Timing { time_ms: (timing.time_ms / factor).clamp(f64::MIN_POSITIVE, f64::MAX), ..timing }
}

impl Task {
    pub(super) fn note_drift(&mut self, trial: TrialIndex, result: &Remeasurement) {
        if let (Some(first), Some(again)) = (self.history[trial].timing(), result.timing) {
            self.spot_checks.keep(trial, result.origin.clone(), again, first, corrected(again, result.factor));
        }
    }

    /// The results that `scope` would make void.
    pub(crate) fn trials_in(&self, scope: &VoidScope) -> impl Iterator<Item = TrialIndex> {
        self.trial_indices().filter(move |&index| {
            let trial = &self.history[index];
            !trial.is_void && scope.covers_trial(index, self.reused, &trial.origin, trial.measured.is_err())
        })
    }

    /// Whether `scope` covers any of the task's results or remeasurements.
    pub(crate) fn rests_on(&self, scope: &VoidScope) -> bool {
        self.trials_in(scope).next().is_some()
            || self.withdrawals.values().any(|withdrawal| scope.covers_remeasurement(&withdrawal.origin, true))
            || self.finals.values().any(|result| scope.covers_remeasurement(&result.origin, result.timing.is_none()))
            || self.dispatch_checks.values().any(|check| check.is_in(scope))
    }

    /// Gives how many of the void results were trials, rather than reused.
    pub(super) fn void(&mut self, scope: VoidScope, retry: &[usize]) -> Result<u64, BadFact> {
        let voided: BTreeSet<TrialIndex> = self.trials_in(&scope).collect();
        if !retry.iter().all(|&trial| voided.contains(&TrialIndex(trial))) {
            return Err(BadFact("it retries a result that it does not void"));
        }
        for &trial in retry {
            let config = &self.history[trial].config;
            self.waiting.insert(config.clone(), 0);
            self.retries.insert(config.clone());
        }
        voided.iter().for_each(|&trial| self.history[trial].is_void = true);
        let is_kept = |trial: &TrialIndex, origin: &Origin, is_failure: bool| {
            !voided.contains(trial) && !scope.covers_remeasurement(origin, is_failure)
        };
        self.withdrawals.retain(|trial, withdrawal| is_kept(trial, &withdrawal.origin, true));
        self.finals.retain(|trial, result| is_kept(trial, &result.origin, result.timing.is_none()));
        self.cross_checks.retain(|trial, result| is_kept(trial, &result.origin, false));
        self.spot_checks.retain(|trial, origin| is_kept(trial, origin, false));
        self.cut_offs.retain(|trial| !voided.contains(trial));
        self.void_dispatch_checks(&scope);
        self.list_untried_first();

        let trials = voided.range(TrialIndex(self.reused)..).count();
        self.void_trials += trials;
        self.void_reused += voided.len() - trials;
        self.round_ends.clear();
        self.forecast = None;
        if !self.void_scopes.contains(&scope) {
            self.void_scopes.push(scope);
        }
        Ok(trials as u64)
    }

    /// Works out again all that follows from the task's results.
    pub(super) fn derive_again(&mut self, measurers: &LaneMeasurers) {
        let correct = |timing: Timing, origin: &Origin| corrected(timing, measurers.factor_of(origin));
        let was_best = self.best.take();
        (self.time_stats, self.clock_bands) = (TimeStats::default(), ClockBands::default());
        (self.spread_sum, self.spread_count, self.outcomes) = (0.0, 0, [0; Outcome::ALL.len()]);
        self.progress.clear();
        // The fastest time among those that this change has moved.
        let mut fastest_moved_ms = f64::INFINITY;
        for index in self.trial_indices() {
            let trial = &mut self.history[index];
            let was_ms = trial.timing().map(|timing| timing.time_ms);
            trial.result = match self.withdrawals.get(&index) {
                Some(Withdrawal { failure, .. }) => Err((failure.outcome, failure.error.as_str().into())),
                None => trial.measured.clone().map(|timing| correct(timing, &trial.origin)),
            };
            if !trial.is_void && index.0 >= self.reused {
                self.outcomes[trial.outcome() as usize] += 1;
            }
            if let Some(timing) = trial.timing() {
                if was_ms != Some(timing.time_ms) && !self.finals.contains_key(&index) {
                    fastest_moved_ms = fastest_moved_ms.min(timing.time_ms);
                }
                self.note_timing(index, timing);
            }
        }
        for result in self.finals.values_mut().chain(self.cross_checks.values_mut()) {
            result.factor = measurers.factor_of(&result.origin);
        }
        let history = &self.history;
        let latest = |(trial, result): (&TrialIndex, &Remeasurement)| {
            (trial.0, history[*trial].timing().and(result.corrected_timing()))
        };
        let remeasured = self.finals.iter().map(latest).collect();
        let was_remeasured = std::mem::replace(&mut self.remeasured, remeasured);
        self.spot_checks.derive_again(|trial, origin, again| Some((history[trial].timing()?, correct(again, origin))));
        self.default_trial = self.default_trial.filter(|&trial| !history[trial].is_void);
        self.last_winner = self.last_winner.filter(|&trial| history[trial].timing().is_some());

        // A winner stands while its own time does, and nothing that its finals left out or timed otherwise is faster.
        let ranking = self.ranked_trials();
        let is_unmoved = |rival: &TimedTrial| was_remeasured.get(&rival.trial.0) == self.remeasured.get(&rival.trial.0);
        let stands = |best: &Best| {
            best.after_finals
                && self.latest_timing_of(best.trial_index()) == Some(best.timing)
                && self.remeasured.get(&best.trial) == was_remeasured.get(&best.trial)
                && fastest_moved_ms >= best.timing.time_ms
                && ranking.iter().take_while(|rival| rival.timing.time_ms < best.timing.time_ms).all(is_unmoved)
        };
        let leader =
            ranking.first().map(|first| Best { trial: first.trial.0, timing: first.timing, after_finals: false });
        self.best = was_best.filter(stands).or(leader);
        self.anchor = self.best.map(|best| best.timing);
    }
}
