//! A task's *listed* configurations: its default and its `configs`.

use tunefleet_common::value::Config;

use super::{Task, TimedTrial, TrialIndex};

impl Task {
    /// Whether it lists more than a default. Only then is the campaign's budget kept for its listed configurations.
    pub(crate) fn has_configs(&self) -> bool {
        !self.spec.listed_configs().is_empty()
    }

    /// Whether it has `configs`, and one of them or its default has no result.
    pub(crate) fn awaits_listed(&self) -> bool {
        self.has_configs() && self.untried_listed_count() > 0
    }

    /// The listed configurations that have no result and are in no open round, in order. None without `configs`.
    pub(crate) fn unissued_listed(&self) -> impl Iterator<Item = &Config> {
        let default = self.spec.default.iter().filter(|_| self.default_trial.is_none() && self.has_configs());
        default.chain(self.untried_first.range(..self.untried_configs)).filter(|config| !self.open.contains_key(config))
    }

    pub(crate) fn untried_listed_count(&self) -> u64 {
        u64::from(self.spec.default.is_some() && self.default_trial.is_none()) + self.untried_configs as u64
    }

    /// The results of the listed configurations, failures included. The default's is the first.
    pub(crate) fn listed_trials(&self) -> impl Iterator<Item = TrialIndex> {
        self.default_index().into_iter().chain(self.config_trials.iter().copied())
    }

    /// The fastest valid listed configuration by its latest time. The default wins a tie.
    pub(crate) fn fastest_listed(&self) -> Option<TimedTrial> {
        self.fastest_of(self.listed_trials())
    }

    /// The listed configuration that the best should be compared with. After finals it is one of their finalists, since
    /// a time from another occasion may differ by chance alone.
    pub(crate) fn best_listed(&self) -> Option<TimedTrial> {
        let finalists = self.listed_trials().filter(|trial| self.is_confirmed() && self.last_finalists.contains(trial));
        self.fastest_of(finalists).or_else(|| self.fastest_listed())
    }

    fn fastest_of(&self, trials: impl Iterator<Item = TrialIndex>) -> Option<TimedTrial> {
        let timed = trials.filter_map(|trial| Some(TimedTrial { trial, timing: self.latest_timing_of(trial)? }));
        timed.min_by(|a, b| a.timing.time_ms.total_cmp(&b.timing.time_ms))
    }
}
