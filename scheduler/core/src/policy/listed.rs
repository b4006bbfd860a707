//! The rules for *listed* configurations: the default and the `configs` of a task that has `configs`.
//!
//! They are what the user would run without tuning, so a campaign tries them all before it spends its budget on a
//! search, and only a budget or an operator ends it sooner. Where the budget cannot hold them all, a task's part of it
//! follows its share, and a shape starts with those that did well on its family's nearest shapes.

use std::collections::HashMap;

use tunefleet_common::value::{Config, Value, Values};

use super::constants::{NEAREST_SHAPES, UNTRIED_RATIO};
use crate::fact::TaskState;
use crate::state::{Campaign, Task, TrialIndex};

/// Whether the campaign must keep budget for the task's listed configurations, and not stop early.
pub(crate) fn is_waiting(task: &Task) -> bool {
    task.state == TaskState::Active && task.awaits_listed()
}

/// Up to `count` of the task's listed configurations that are in no round, in the order in which to try them.
pub(crate) fn next_configs(campaign: &Campaign, task: &Task, count: usize) -> Vec<Config> {
    let mut configs: Vec<&Config> = task.unissued_listed().collect();
    if configs.len() > count {
        let shapes = nearest_shapes(campaign, task);
        let ratios: Vec<_> = shapes.iter().map(|shape| ratios_to_fastest(shape)).collect();
        let rank = |config: &Config| {
            let values = task.values(config);
            let on_shapes = shapes.iter().zip(&ratios);
            let least = on_shapes
                .filter_map(|(shape, ratios)| ratios.get(&config_in(shape, &values)?).copied())
                .reduce(f64::min);
            // The bits of a positive number sort as the number does.
            (task.spec.default.as_ref() != Some(config), least.unwrap_or(UNTRIED_RATIO).to_bits())
        };
        configs.sort_by_cached_key(|config| rank(config));
    }
    configs.into_iter().take(count).cloned().collect()
}

/// The task's nearest siblings, among those that have compared two listed configurations.
fn nearest_shapes<'a>(campaign: &'a Campaign, task: &Task) -> Vec<&'a Task> {
    let Some(family) = task.spec.family() else { return Vec::new() };
    let is_sibling =
        |other: &&Task| other.spec.family() == Some(family) && other.spec.id != task.spec.id && other.lane == task.lane;
    let siblings = campaign.current_tasks().filter(is_sibling).filter(|other| other.listed_trials().nth(1).is_some());
    let mut siblings: Vec<_> = siblings.map(|other| (distance(&task.spec.sizes, &other.spec.sizes), other)).collect();
    siblings.sort_by(|a, b| a.0.total_cmp(&b.0));
    siblings.into_iter().take(NEAREST_SHAPES).map(|(_, sibling)| sibling).collect()
}

/// How many doublings lie between two sets of sizes. Any other difference, such as in a text, counts as one.
fn distance(sizes: &Values, others: &Values) -> f64 {
    let gap = |(name, size): (&String, &Value)| match others.get(name) {
        Some(other) if other == size => 0.0,
        other => {
            let numbers = size.as_f64().zip(other.and_then(Value::as_f64));
            numbers.map(|(a, b)| (a / b).log2().abs()).filter(|gap| gap.is_finite()).unwrap_or(1.0)
        }
    };
    sizes.iter().map(gap).sum()
}

/// Each listed result's time over the fastest's, and infinity for a failure.
fn ratios_to_fastest(task: &Task) -> HashMap<&Config, f64> {
    let fastest_ms = task.fastest_listed().map_or(1.0, |fastest| fastest.timing.time_ms);
    let ratio = |trial: TrialIndex| task.latest_timing_of(trial).map_or(f64::INFINITY, |own| own.time_ms / fastest_ms);
    task.listed_trials().map(|trial| (&task.history[trial].config, ratio(trial))).collect()
}

/// The task's configuration with these values. The shapes of a family may have different spaces.
fn config_in(task: &Task, values: &Values) -> Option<Config> {
    task.spec.space.parameters.iter().map(|parameter| parameter.position_of(values.get(&parameter.name)?)).collect()
}
