//! Trials, cost histories and winners.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::{DeviceClass, FileHash, TaskId};
use tunefleet_common::outcome::Outcome;
use tunefleet_common::round::MeasurerName;
use tunefleet_common::spec::{BackendKind, FileSet};
use tunefleet_common::value::Values;

use crate::command::CommandError;
use crate::policy::noise;
use crate::run::{find_task, find_tasks};
use crate::state::{Campaign, Task, TaskIndex, Trial};

/// A trial: the first measurement of one configuration. It is also one line of `export --format trials`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialLine {
    /// The task's name.
    pub task: String,
    /// The value of each parameter, by its name.
    pub config: Values,
    /// The stored files that a client sent with it.
    #[serde(default, skip_serializing_if = "FileSet::is_empty")]
    pub files: FileSet,
    pub outcome: Outcome,
    /// `None` unless the outcome is `ok`.
    pub time_ms: Option<f64>,
    /// The GPU's clock while it was timed, for a `cuda` task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<NonZeroU32>,
    /// What went wrong, unless the outcome is `ok`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The time as it was measured, where `time_ms` is corrected or the trial was withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured_ms: Option<f64>,
    /// Who measured it. A replay has neither this nor a toolchain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurer: Option<MeasurerName>,
    /// The compiler and driver that it was measured with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
}

impl TrialLine {
    /// At most `limit` of a campaign's trials, or of one task's or family's, in the order settled and after the first `from`.
    pub fn page(campaign: &Campaign, task: Option<&str>, from: usize, limit: usize) -> Result<Vec<Self>, CommandError> {
        let only = only(campaign, task)?;
        let wanted = campaign.settled().filter(|(task, _)| only.as_ref().is_none_or(|ids| ids.contains(&task.spec.id)));
        Ok(wanted.skip(from).take(limit).map(|(task, trial)| Self::new(task, trial)).collect())
    }

    fn new(task: &Task, trial: &Trial) -> Self {
        let timing = trial.result.as_ref().ok();
        let (time_ms, measurer) = (timing.map(|timing| timing.time_ms), trial.origin.measurer.as_deref());
        Self {
            task: task.spec.name.clone(),
            config: task.values(&trial.config),
            files: task.files(&trial.config),
            outcome: trial.outcome(),
            time_ms,
            clock_mhz: timing.and_then(|timing| timing.clock_mhz),
            measured_ms: trial.measured.as_ref().ok().map(|timing| timing.time_ms).filter(|&ms| Some(ms) != time_ms),
            measurer: measurer.cloned(),
            toolchain: measurer.and(task.toolchain_of(&trial.origin)).map(str::to_owned),
            error: trial.result.as_ref().err().map(|(_, error)| error.to_string()),
        }
    }
}

fn only(campaign: &Campaign, task: Option<&str>) -> Result<Option<BTreeSet<TaskId>>, CommandError> {
    let id = |index: TaskIndex| campaign.tasks[index].spec.id;
    task.map(|name| Ok(find_tasks(campaign, name)?.into_iter().map(id).collect())).transpose()
}

/// One entry of a task's cost history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    /// Its place in the history, from 0.
    pub index: usize,
    #[serde(flatten)]
    pub trial: TrialLine,
    /// The fastest first measurement up to this entry. Finals do not change it.
    pub best_ms: Option<f64>,
    /// Whether it was a real gain, which renews the task's patience.
    pub gain: bool,
    /// Whether it was taken from an identical task of another campaign.
    pub reused: bool,
    /// Whether it no longer counts. Its configuration may come again later in the history.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub voided: bool,
    /// The time that it took on the device.
    pub gpu_seconds: f64,
    pub compile_seconds: f64,
}

impl HistoryEntry {
    /// At most `limit` entries of a task's history, from index `from`.
    pub fn page(campaign: &Campaign, task: &str, from: usize, limit: usize) -> Result<Vec<Self>, CommandError> {
        let task = &campaign.tasks[find_task(campaign, task)?];
        let entry = |(index, trial): (usize, &Trial)| Self {
            index,
            trial: TrialLine::new(task, trial),
            best_ms: task.best_ms_after(index + 1),
            gain: trial.gain,
            reused: index < task.reused,
            voided: trial.is_void,
            gpu_seconds: trial.device_seconds,
            compile_seconds: trial.compile_seconds,
        };
        Ok(task.history.iter().enumerate().skip(from).take(limit).map(entry).collect())
    }
}

/// Each task's winner, as `export --format best` prints it. All is sorted by name, so that two records diff well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BestRecord {
    pub campaign: String,
    pub tasks: Vec<Winner>,
    /// The tasks that have no valid result.
    pub missing: Vec<String>,
}

/// A task's fastest valid configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Winner {
    pub name: String,
    /// The names of equal tasks that were merged into this one.
    pub aliases: Vec<String>,
    pub id: TaskId,
    pub backend: BackendKind,
    /// One hash of the task's source, headers and data files.
    pub source_hash: FileHash,
    pub sizes: Values,
    pub device: Option<DeviceClass>,
    /// The compiler and driver that gave `time_ms`.
    pub toolchain: Option<String>,
    /// The machine or pod that gave `time_ms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The value of each parameter, by its name.
    pub config: Values,
    /// The stored files that a client sent with it.
    #[serde(default, skip_serializing_if = "FileSet::is_empty")]
    pub files: FileSet,
    /// The median of its samples.
    pub time_ms: f64,
    /// A robust standard deviation of the samples, as a fraction of `time_ms`.
    pub spread: f64,
    /// The GPU's clock during the timing that `time_ms` comes from, for a `cuda` task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<NonZeroU32>,
    /// Whether `time_ms` comes from the finals, which time the best configurations again side by side.
    pub confirmed: bool,
    /// The time of the task's default configuration, if it has one that ran.
    pub default_ms: Option<f64>,
    /// `default_ms / time_ms`.
    pub speedup: Option<f64>,
    /// The fraction by which `speedup` may be off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speedup_uncertainty: Option<f64>,
}

impl BestRecord {
    pub fn of(campaign: &Campaign, task: Option<&str>) -> Result<Self, CommandError> {
        let only = only(campaign, task)?;
        let mut tasks: Vec<&Task> = campaign
            .current_tasks()
            .filter(|task| only.as_ref().is_none_or(|ids| ids.contains(&task.spec.id)))
            .collect();
        tasks.sort_by_key(|task| &task.spec.name);
        Ok(Self {
            campaign: campaign.spec.name.clone(),
            missing: tasks.iter().filter(|task| task.best.is_none()).map(|task| task.spec.name.clone()).collect(),
            tasks: tasks.into_iter().filter_map(Winner::of).collect(),
        })
    }
}

impl Winner {
    fn of(task: &Task) -> Option<Self> {
        let best = task.best?;
        let origin = task.latest_origin_of(best.trial_index());
        Some(Self {
            name: task.spec.name.clone(),
            aliases: task.spec.aliases.clone(),
            id: task.spec.id,
            backend: task.spec.job.backend(),
            source_hash: task.spec.job.source_hash(),
            sizes: task.spec.sizes.clone(),
            device: task.lane.as_ref().map(|lane| lane.device.clone()),
            toolchain: task.toolchain_of(origin).map(str::to_owned),
            host: origin.host().map(str::to_owned),
            config: task.values(&task.history[best.trial_index()].config),
            files: task.files(&task.history[best.trial_index()].config),
            time_ms: best.timing.time_ms,
            spread: best.timing.spread,
            clock_mhz: best.timing.clock_mhz,
            confirmed: task.is_confirmed(),
            default_ms: task.default_ms(),
            speedup: task.default_ms().map(|default_ms| default_ms / best.timing.time_ms),
            speedup_uncertainty: noise::of_speedup(task),
        })
    }
}

/// Failures with one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailureGroup {
    pub outcome: Outcome,
    pub count: u64,
    /// The error text of the first of these failures.
    pub error: String,
}

/// What failures are grouped by. Texts that differ only in their numbers have one cause.
pub(super) fn cause(outcome: Outcome, error: &str) -> (Outcome, String) {
    const COMPARED_CHARS: usize = 200;
    (outcome, error.chars().filter(|c| !c.is_ascii_digit() && !".-".contains(*c)).take(COMPARED_CHARS).collect())
}

/// The task's failures, the commonest cause first.
pub(super) fn failure_groups(task: &Task) -> Vec<FailureGroup> {
    let mut groups: BTreeMap<(Outcome, String), FailureGroup> = BTreeMap::new();
    for (outcome, error) in
        task.history.iter().filter(|trial| !trial.is_void).filter_map(|trial| trial.result.as_ref().err())
    {
        let first = || FailureGroup { outcome: *outcome, count: 0, error: error.to_string() };
        groups.entry(cause(*outcome, error)).or_insert_with(first).count += 1;
    }
    let mut groups: Vec<FailureGroup> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}
