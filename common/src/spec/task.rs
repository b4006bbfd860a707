//! One task of a campaign.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{History, Job, SpaceSpec};
use crate::ids::{DeviceClass, TaskId};
use crate::value::{Config, Values};

/// One kernel at one problem size on one device class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = super::stored_tasks::allow_shared_parts)]
pub struct TaskSpec {
    pub id: TaskId,
    pub name: String,
    /// The names of equal tasks that were merged into this one.
    pub aliases: Vec<String>,
    /// How often each model calls this kernel, by the model's name.
    pub weights: BTreeMap<String, f64>,
    /// The time that is good enough.
    pub target_ms: Option<f64>,
    /// Tasks of one group are related, so each one's search learns from the others.
    pub group: Option<String>,
    /// Floating-point operations in one call.
    pub flop: Option<f64>,
    /// The kernel's function name, or a recording's `kernel_name`. Tasks that share one may be related.
    pub kernel_name: Option<String>,
    /// The device class to measure on. `None` binds the task to the first class that serves it.
    pub device: Option<DeviceClass>,
    /// The problem sizes and other fixed values, such as `N = 1024`.
    pub sizes: Values,
    pub space: Arc<SpaceSpec>,
    /// The configuration in use today, which is measured first.
    pub default: Option<Config>,
    pub job: Arc<Job>,
    /// Whether its candidates come from a client, rather than from the scheduler's search.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub client_search: bool,
    /// Other tuners' measurements, which guide the search. They are no part of the task's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<History>,
    /// The name of the `[[task]]` whose `shapes` gave this one. It is no part of the task's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape_of: Option<String>,
    /// The configurations to measure after the default, and before any that the search proposes. They are no part of the
    /// task's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_configs: Vec<Config>,
    /// How many of `first_configs`, at its end, a `history` file suggests. The others are the task's `configs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested_configs: Option<NonZeroUsize>,
    /// The device that a replay's recording names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_on: Option<DeviceClass>,
}

impl TaskSpec {
    /// Its weight, summed over the models.
    pub fn weight(&self) -> f64 {
        self.weights.values().sum()
    }

    /// Those of `first_configs` that the task lists in its `configs`.
    pub fn listed_configs(&self) -> &[Config] {
        let suggested = self.suggested_configs.map_or(0, NonZeroUsize::get);
        &self.first_configs[..self.first_configs.len().saturating_sub(suggested)]
    }

    /// The name of its family: the tasks of one `shapes` list, or those of one `group` that have sizes.
    pub fn family(&self) -> Option<&str> {
        self.shape_of.as_deref().or(self.group.as_deref().filter(|_| !self.sizes.is_empty()))
    }

    /// Its own family, then each other whose `shapes` have this shape too. Such a shape is tuned once, and only its
    /// alias, such as `decode[M=1]`, is left of the other.
    pub fn families(&self) -> Vec<&str> {
        let is_label = |rest: &str| rest.split_once('=').is_some_and(|(size, _)| self.sizes.contains_key(size));
        let mut families = Vec::from_iter(self.family());
        for alias in self.aliases.iter().filter(|alias| self.shape_of.is_some() && alias.ends_with(']')) {
            let bracket = alias.match_indices('[').map(|(place, _)| place).find(|place| is_label(&alias[place + 1..]));
            families.extend(bracket.map(|place| &alias[..place]).filter(|name| !families.contains(name)));
        }
        families
    }
}
