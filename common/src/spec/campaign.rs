//! A campaign's settings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TaskSpec;
use crate::limits;

/// Tasks tuned together under one budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CampaignSpec {
    #[schemars(length(min = 1, max = limits::CAMPAIGN_NAME_BYTES))]
    pub name: String,
    /// Seeds every random choice of the searches.
    pub seed: u64,
    /// The campaign's fair-share weight: with 2, it gets twice the GPU time of a campaign with 1 on the same fleet.
    #[schemars(range(min = *limits::WEIGHTS.start(), max = *limits::WEIGHTS.end()))]
    pub share: f64,
    pub budget: Budget,
    pub stop: StopRules,
    pub policy: Policy,
    /// Every model that a task's weights name. Plain weights belong to a model named after the campaign.
    pub models: BTreeMap<String, Model>,
    /// The tasks, in the file's order, which is for display only. Ids and names are distinct.
    #[serde(with = "super::stored_tasks")]
    #[schemars(with = "Vec<TaskSpec>", length(min = 1, max = limits::TASKS))]
    pub tasks: Vec<TaskSpec>,
    /// What is known of a `shapes` list beyond its tasks, by the family's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub families: BTreeMap<String, FamilySpec>,
}

/// What a shape that was not tuned needs, to be treated as the tuned ones were.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FamilySpec {
    /// The sizes that are computed from a shape's columns, each with its expression. One may use those before it.
    pub derived_sizes: Vec<(String, String)>,
    /// `NAME in (LIST)` for each parameter whose list of values depends on the sizes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub implied_constraints: Vec<String>,
}

/// A model, such as a neural network, whose latency is the weighted sum of its tasks' times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Model {
    /// The latency that is good enough.
    pub target_ms: Option<f64>,
}

/// The first limit reached ends the campaign.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub trials: Option<u64>,
    /// Time that the devices spend on the campaign, summed over the measurers.
    pub gpu_seconds: Option<f64>,
    /// Time spent running. Downtime and pauses are not charged.
    pub wall_seconds: Option<f64>,
}

/// How many trials may pass without a real gain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Patience {
    #[default]
    Auto,
    Off,
    Trials(u64),
}

/// When a task retires, and the campaign ends, for lack of gains.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StopRules {
    pub task_patience: Patience,
    pub campaign_patience: Patience,
    /// A gain is real when it exceeds both this fraction and the noise.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub min_gain: f64,
}

impl Default for StopRules {
    fn default() -> Self {
        Self { task_patience: Patience::Auto, campaign_patience: Patience::Auto, min_gain: 0.01 }
    }
}

/// The rule that picks the task for the next round. `gradient` is Ansor's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AllocatorKind {
    #[default]
    Auto,
    Gradient,
    RoundRobin,
}

/// The search that picks a task's configurations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SearchKind {
    #[default]
    Auto,
    Random,
    Exhaustive,
}

/// How several models' latencies make one number to minimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    #[default]
    Sum,
    /// A speed-up counts the same for a small model as for a large one.
    Geomean,
    /// The sum of each latency divided by its target, so that the model furthest from its target counts most.
    Targets,
}

/// How trials are shared among the tasks, and chosen within each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub allocator: AllocatorKind,
    pub search: SearchKind,
    /// The number of trials in a round. With `None`, the scheduler sizes each round by how long its trials take.
    #[schemars(range(min = 1, max = limits::ROUND_SIZE))]
    pub round_size: Option<u32>,
    /// Whether a search learns from related tasks.
    pub warm_start: bool,
    /// Whether a task takes over the results of an identical one in another campaign.
    pub reuse: bool,
    pub objective: Objective,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allocator: AllocatorKind::Auto,
            search: SearchKind::Auto,
            round_size: None,
            warm_start: true,
            reuse: true,
            objective: Objective::Sum,
        }
    }
}
