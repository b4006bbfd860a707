//! The trials that a task is owed whatever its search thinks: its first configurations, and void results' retries.

use std::collections::HashSet;

use tunefleet_common::value::Config;

use super::Task;

impl Task {
    /// Lists the first configurations that have no result, after the spec or the results have changed.
    pub(super) fn list_untried_first(&mut self) {
        self.untried_first.clear();
        if !self.spec.first_configs.is_empty() {
            let results = self.history.iter().filter(|trial| !trial.is_void);
            let mut taken: HashSet<&Config> = results.map(|trial| &trial.config).chain(&self.spec.default).collect();
            self.untried_first.extend(self.spec.first_configs.iter().filter(|config| taken.insert(config)).cloned());
        }
    }

    /// The default and the first configurations, in order, where they have no result and wait in no round.
    pub(crate) fn unsent_first(&self) -> impl Iterator<Item = &Config> {
        let default = self.spec.default.iter().filter(|_| self.default_trial.is_none());
        let is_unsent = |config: &&Config| !self.open.contains_key(config) && !self.waiting.contains_key(config);
        default.chain(&self.untried_first).filter(is_unsent)
    }

    /// How many first configurations and retries have no result yet.
    pub(crate) fn owed_trials(&self) -> u64 {
        (self.untried_first.len() + self.retries.len()) as u64
    }

    /// Whether the configuration is the default, a first configuration or a retry that has no result yet.
    pub(crate) fn is_owed(&self, config: &Config) -> bool {
        self.spec.default.as_ref() == Some(config)
            || self.retries.contains(config)
            || self.untried_first.contains(config)
    }
}
