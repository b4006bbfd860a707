//! The trials that a task is owed whatever its search thinks: its first configurations, and void results' retries.

use std::collections::HashMap;

use tunefleet_common::value::Config;

use super::{Task, TrialIndex};

impl Task {
    /// Lists the first configurations that have no result, after the spec or the results have changed.
    pub(super) fn list_untried_first(&mut self) {
        (self.untried_first, self.untried_configs, self.config_trials) = Default::default();
        if self.spec.first_configs.is_empty() {
            return;
        }
        let results = self.trial_indices().filter(|&trial| !self.history[trial].is_void);
        let results: HashMap<&Config, TrialIndex> = results.map(|trial| (&self.history[trial].config, trial)).collect();
        let first = self.spec.first_configs.iter().enumerate();
        for (place, config) in first.filter(|(_, config)| self.spec.default.as_ref() != Some(config)) {
            let is_listed = place < self.spec.listed_configs().len();
            match results.get(config) {
                Some(&trial) => self.config_trials.extend(is_listed.then_some(trial)),
                None => {
                    self.untried_first.push_back(config.clone());
                    self.untried_configs += usize::from(is_listed);
                }
            }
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
