//! A family's shapes and their results, as the selector needs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::{DeviceClass, TaskId};
use tunefleet_common::outcome::Timing;
use tunefleet_common::spec::{BackendKind, SpaceSpec};
use tunefleet_common::suggest;
use tunefleet_common::value::{Config, Values};
use tunefleet_search::Observation;
use tunefleet_search::selector::{self, Selection, TunedShape};

use crate::command::CommandError;
use crate::fact::TaskState;
use crate::policy::noise;
use crate::state::{Campaign, Task, TrialIndex};

/// A campaign's families, sorted by name and then by device class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FamilyList {
    pub campaign: String,
    pub families: Vec<FamilyResults>,
}

/// The members of one family that were measured on one device class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FamilyResults {
    pub name: String,
    /// `None` until a member is bound to a class.
    pub device: Option<DeviceClass>,
    /// The sizes that are computed from the others, each with its expression. One may use those before it.
    pub derived_sizes: Vec<(String, String)>,
    /// What a parameter's list asks of other sizes, where it depends on them.
    pub implied_constraints: Vec<String>,
    /// The shapes' spaces, which all have the same parameter names.
    pub spaces: Vec<Arc<SpaceSpec>>,
    /// In the campaign file's order. All have the same size names, and two may have equal sizes.
    pub shapes: Vec<ShapeResults>,
    /// The members that one rule cannot serve together with `shapes`.
    pub left_out: Vec<LeftOutTask>,
}

/// One task of a family, with its results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShapeResults {
    pub task: String,
    pub id: TaskId,
    pub backend: BackendKind,
    pub kernel_name: Option<String>,
    /// Its sizes, apart from the derived ones.
    pub sizes: Values,
    /// The values of the family's derived sizes.
    pub derived_sizes: Values,
    /// How often the models call it, summed over them.
    pub weight: f64,
    /// Its place in the family's `spaces`.
    pub space: usize,
    pub default: Option<Config>,
    /// The latest time of each measured configuration in milliseconds, or `None` where it failed. The task's winner is
    /// faster than every other, apart from those that beat it by more than the noise in a dispatch check.
    pub results: Vec<(Config, Option<f64>)>,
    /// How many of the results its search found, by trials or by reuse.
    #[serde(default)]
    pub searched: u64,
    /// Whether it has not retired, so that a larger budget could give it more trials.
    #[serde(default)]
    pub is_active: bool,
}

/// A member of a family that a dispatch file cannot serve with the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOutTask {
    pub task: String,
    pub why: String,
}

impl FamilyList {
    /// Every family of the campaign, or only the one that is named.
    pub fn of(campaign: &Campaign, only: Option<&str>) -> Result<Self, CommandError> {
        let mut members: BTreeMap<&str, Vec<&Task>> = BTreeMap::new();
        for task in campaign.current_tasks() {
            task.spec.families().into_iter().for_each(|name| members.entry(name).or_default().push(task));
        }
        if let Some(name) = only.filter(|name| !members.contains_key(name)) {
            let advice = suggest::advice(name, &members.keys().copied().collect::<Vec<_>>());
            let advice = advice.unwrap_or_else(|| "give a task `shapes`, or several a `group` and `sizes`".to_owned());
            return Err(CommandError::NotFound(format!("there is no family `{name}`; {advice}")));
        }
        let mut families = Vec::new();
        for (name, tasks) in members.into_iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            let mut by_device: BTreeMap<Option<&DeviceClass>, Vec<&Task>> = BTreeMap::new();
            // A task that is not bound yet has no times to compare, so it may stand with any class.
            let first_device = tasks.iter().find_map(|task| device_of(task));
            tasks.iter().for_each(|task| by_device.entry(device_of(task).or(first_device)).or_default().push(task));
            families
                .extend(by_device.into_iter().map(|(device, tasks)| FamilyResults::of(campaign, name, device, &tasks)));
        }
        Ok(Self { campaign: campaign.spec.name.clone(), families })
    }
}

fn device_of(task: &Task) -> Option<&DeviceClass> {
    task.lane.as_ref().map(|lane| &lane.device)
}

/// The names of a task's sizes and of its parameters.
fn names_of(task: &Task) -> [Vec<&str>; 2] {
    let parameters = task.spec.space.parameters.iter().map(|parameter| parameter.name.as_str());
    [task.spec.sizes.keys().map(String::as_str).collect(), parameters.collect()]
}

/// The names that most of the tasks have. The earlier task wins a tie.
fn commonest_names<'a>(tasks: &[&'a Task]) -> [Vec<&'a str>; 2] {
    let mut counts = BTreeMap::new();
    for (place, task) in tasks.iter().enumerate().filter(|(_, task)| !task.spec.is_open_ended()) {
        counts.entry(names_of(task)).or_insert((0_usize, std::cmp::Reverse(place))).0 += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(names, _)| names).unwrap_or_default()
}

fn why_left_out(task: &Task, [sizes, parameters]: &[Vec<&str>; 2]) -> Option<String> {
    if task.spec.is_open_ended() {
        return Some("a client makes up its candidates, so they mean nothing to another shape".to_owned());
    }
    let [own_sizes, own_parameters] = names_of(task);
    let differs = |what: &str, own: &[&str], usual: &[&str]| {
        (own != usual).then(|| format!("its {what} are ({}), and the family's ({})", own.join(", "), usual.join(", ")))
    };
    differs("sizes", &own_sizes, sizes).or_else(|| differs("parameters", &own_parameters, parameters))
}

impl FamilyResults {
    fn of(campaign: &Campaign, name: &str, device: Option<&DeviceClass>, tasks: &[&Task]) -> Self {
        // A family whose shapes all merged into another has no expressions of its own, and takes the other's.
        let mut owners = tasks.iter().filter_map(|task| task.spec.shape_of.as_deref());
        let owner = owners.clone().find(|owner| *owner == name).or_else(|| owners.next());
        // A task that joins by its `group` was written out, so its sizes need not follow from the expressions.
        let spec = owner
            .and_then(|owner| campaign.spec.families.get(owner))
            .filter(|_| tasks.iter().all(|task| task.spec.shape_of.is_some()));
        let mut family = Self {
            name: name.to_owned(),
            device: device.cloned(),
            derived_sizes: spec.map(|spec| spec.derived_sizes.clone()).unwrap_or_default(),
            implied_constraints: spec.map(|spec| spec.implied_constraints.clone()).unwrap_or_default(),
            spaces: Vec::new(),
            shapes: Vec::new(),
            left_out: Vec::new(),
        };
        let names = commonest_names(tasks);
        for task in tasks {
            match why_left_out(task, &names) {
                Some(why) => family.left_out.push(LeftOutTask { task: task.spec.name.clone(), why }),
                None => family.add(task),
            }
        }
        family
    }

    fn add(&mut self, task: &Task) {
        let is_derived = |name: &str| self.derived_sizes.iter().any(|(derived, _)| derived == name);
        let (derived_sizes, sizes) = task.spec.sizes.clone().into_iter().partition(|(name, _)| is_derived(name));
        let space = self.place_of(&task.spec.space);
        self.shapes.push(ShapeResults {
            task: task.spec.name.clone(),
            id: task.spec.id,
            backend: task.spec.job.backend(),
            kernel_name: task.spec.kernel_name.clone(),
            sizes,
            derived_sizes,
            weight: task.spec.weight(),
            space,
            default: task.spec.default.clone(),
            results: latest_results(task),
            searched: task.results(),
            is_active: task.state == TaskState::Active,
        });
    }

    fn place_of(&mut self, space: &Arc<SpaceSpec>) -> usize {
        // Sharing only saves bytes, so a family in which every shape has its own space is not searched through.
        const MAX_COMPARED: usize = 16;
        let is_same = |known: &Arc<SpaceSpec>| Arc::ptr_eq(known, space) || known == space;
        self.spaces.iter().take(MAX_COMPARED).position(is_same).unwrap_or_else(|| {
            self.spaces.push(Arc::clone(space));
            self.spaces.len() - 1
        })
    }

    pub fn space_of(&self, shape: &ShapeResults) -> &Arc<SpaceSpec> {
        &self.spaces[shape.space]
    }

    /// The selector's input, in the order of `shapes`.
    pub fn tuned_shapes(&self) -> Vec<TunedShape> {
        let observation = |(config, time_ms): &(Config, _)| Observation { config: config.clone(), time_ms: *time_ms };
        let tuned = |shape: &ShapeResults| TunedShape {
            sizes: shape.sizes.clone(),
            other_sizes: shape.derived_sizes.clone(),
            weight: shape.weight,
            space: Arc::clone(self.space_of(shape)),
            results: shape.results.iter().map(observation).collect(),
        };
        self.shapes.iter().map(tuned).collect()
    }

    /// Runs the selector. That may take a second, so never call it on the scheduler's event loop.
    pub fn select(&self, max_configs: usize) -> Option<Selection> {
        selector::select(&self.tuned_shapes(), max_configs)
    }

    /// The values and the time in milliseconds of a shape's winner, or of what beat it in a dispatch check.
    pub fn winner_of(&self, shape: &ShapeResults) -> Option<(Values, f64)> {
        let timed = shape.results.iter().filter_map(|(config, time_ms)| Some((config, (*time_ms)?)));
        let (config, time_ms) = timed.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((config.values(&self.space_of(shape).parameters), time_ms))
    }
}

/// A compilation that was cut off is left out, since it is not known to fail.
fn latest_results(task: &Task) -> Vec<(Config, Option<f64>)> {
    let counted = task.trial_indices().filter(|&trial| !task.history[trial].is_void && !task.is_cut_off(trial));
    let latest =
        |trial: TrialIndex| (&task.history[trial].config, task.latest_timing_of(trial).map(|timing| timing.time_ms));
    let mut results: BTreeMap<&Config, Option<f64>> = counted.map(latest).collect();
    for config in task.dispatch_checks.keys() {
        // One good run does not clear a configuration that has also failed.
        if results.get(config) != Some(&None) {
            results.insert(config, task.dispatch_check_ms(config));
        }
    }
    let ranked = |(config, time_ms): (&Config, Option<f64>)| {
        let time_ms = time_ms.zip(task.best).map(|(time_ms, best)| {
            let is_winner = task.history[best.trial_index()].config == *config;
            if is_winner {
                best.timing.time_ms
            } else {
                time_beating_winner(task, config).unwrap_or_else(|| behind(best.timing.time_ms, time_ms))
            }
        });
        (config.clone(), time_ms)
    };
    results.into_iter().map(ranked).collect()
}

/// A configuration's time in milliseconds, if its dispatch check beat the task's winner by more than the noise.
fn time_beating_winner(task: &Task, config: &Config) -> Option<f64> {
    let (best, check) = (task.best?, task.dispatch_checks.get(config)?);
    let own = Timing { time_ms: task.dispatch_check_ms(config)?, ..check.timing? };
    let noise = if check.winner == best.trial { noise::side_by_side } else { noise::between };
    noise::beats(own, best.timing, noise(task, own, best.timing)).then_some(own.time_ms)
}

/// The fastest configuration that beat the task's winner in a dispatch check, and its time in milliseconds.
pub(super) fn faster_than_winner(task: &Task) -> Option<(&Config, f64)> {
    let has_failed = |config: &Config| {
        task.trial_of(config).is_some_and(|trial| task.history[trial].result.is_err() && !task.is_cut_off(trial))
    };
    let faster = task.dispatch_checks.keys().filter_map(|config| Some((config, time_beating_winner(task, config)?)));
    faster.filter(|(config, _)| !has_failed(config)).min_by(|a, b| a.1.total_cmp(&b.1))
}

/// A lucky timing may be below the time with which the winner won its finals. Such timings go just above the winner's,
/// in their own order.
fn behind(winner_ms: f64, time_ms: f64) -> f64 {
    const MARGIN: f64 = 1e-9;
    time_ms.max(winner_ms + MARGIN * time_ms).max(winner_ms.next_up())
}
