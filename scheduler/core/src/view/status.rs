//! Where a campaign stands.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::{DeviceClass, TaskId};
use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{BackendKind, Budget};
use tunefleet_common::value::Values;

use super::warnings;
use crate::bounds::saturated;
use crate::command::CommandError;
use crate::fact::{Phase, RetireReason, StopReason, TaskState};
use crate::policy::{budget, noise};
use crate::run::Run;
use crate::scheduler::{JOURNAL_FULL, Scheduler};
use crate::state::{Task, TaskIndex};

/// Where a campaign stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub campaign: String,
    pub state: CampaignState,
    /// `None` until it has ended.
    pub stop_reason: Option<StopReason>,
    /// First measurements of configurations, failed or not. Budgets and patience count these.
    pub trials: u64,
    /// Later measurements of the same configurations. They cost time, and are no trials.
    pub remeasurements: u64,
    /// Time that the devices have spent on it, summed over the measurers.
    pub gpu_seconds: f64,
    /// Time spent running, without pauses and downtime.
    pub wall_seconds: f64,
    /// The sum of weight × best time, over the tasks that have one.
    pub latency_ms: f64,
    /// The latency with each task's default configuration. `None` unless each task with a best time has a default that
    /// ran.
    pub default_latency_ms: Option<f64>,
    /// The fraction by which the speed-up over `default_latency_ms` may be off.
    #[serde(default)]
    pub speedup_uncertainty: Option<f64>,
    /// False when `latency_ms` leaves out a task with no valid result.
    pub complete: bool,
    pub budget: Budget,
    /// How much is spent of the budget that is nearest to running out, from 0 to 1.
    pub progress: Option<f64>,
    /// Its fair-share weight among the fleet's campaigns.
    pub share: f64,
    /// Trials since the last real gain in the weighted total.
    pub trials_since_gain: u64,
    /// The number of trials without a real gain that ends it, if there is one.
    pub patience: Option<u64>,
    /// Rounds that are queued or being measured.
    pub open_rounds: u64,
    /// Rounds that were lost, such as with their measurer, and issued again.
    pub reissued_rounds: u64,
    /// Trials of tasks that an edit has replaced. They no longer count against the trial budget.
    pub superseded_trials: u64,
    /// What keeps tasks from running, such as the lack of a measurer.
    pub obstacles: Vec<String>,
    /// Reasons to doubt a winner or a time.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub models: Vec<ModelStatus>,
    pub tasks: Vec<TaskStatus>,
    /// The totals of each family's tasks, sorted by name.
    #[serde(default)]
    pub families: Vec<FamilyStatus>,
}

/// The totals of a family: the tasks of one `shapes` list, or those of one `group` that have sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FamilyStatus {
    pub name: String,
    /// The number of its tasks.
    pub shapes: u64,
    /// How many of them have retired.
    pub retired: u64,
    /// The sum of its shapes' weights.
    #[serde(serialize_with = "whole_where_possible")]
    pub weight: f64,
    pub trials: u64,
    pub gpu_seconds: f64,
    /// The sum of weight × best time, over the shapes that have one.
    pub latency_ms: f64,
    /// The weighted mean of those best times.
    pub mean_ms: Option<f64>,
    /// The latency with each shape's default configuration, where each shape with a best time has one that ran.
    pub default_latency_ms: Option<f64>,
    /// The fraction by which the speed-up over `default_latency_ms` may be off.
    pub speedup_uncertainty: Option<f64>,
    /// False when `latency_ms` leaves out a shape with no valid result.
    pub complete: bool,
}

impl FamilyStatus {
    pub fn speedup(&self) -> Option<f64> {
        Some(self.default_latency_ms? / self.latency_ms)
    }

    fn of(name: &str, shapes: &[&TaskStatus]) -> Self {
        let timed = || shapes.iter().filter(|shape| shape.best_ms.is_some());
        let latency_ms = timed().fold(0.0, |sum, shape| saturated(sum + shape.weight * shape.best_ms.unwrap_or(0.0)));
        let default_latency_ms: Option<f64> = timed().map(|shape| Some(shape.weight * shape.default_ms?)).sum();
        let default_latency_ms = default_latency_ms.filter(|&default_ms| default_ms > 0.0);
        Self {
            name: name.to_owned(),
            shapes: shapes.len() as u64,
            retired: shapes.iter().filter(|shape| shape.state == TaskPhase::Retired).count() as u64,
            weight: shapes.iter().map(|shape| shape.weight).sum(),
            trials: shapes.iter().map(|shape| shape.trials).sum(),
            gpu_seconds: shapes.iter().map(|shape| shape.gpu_seconds).sum(),
            latency_ms,
            mean_ms: (latency_ms > 0.0).then(|| latency_ms / timed().map(|shape| shape.weight).sum::<f64>()),
            default_latency_ms,
            speedup_uncertainty: default_latency_ms
                .and_then(|default_ms| total_uncertainty(shapes.iter().copied(), latency_ms, default_ms)),
            complete: timed().count() == shapes.len(),
        }
    }
}

fn families(tasks: &[TaskStatus]) -> Vec<FamilyStatus> {
    let mut members: BTreeMap<&str, Vec<&TaskStatus>> = BTreeMap::new();
    for task in tasks {
        task.family.iter().for_each(|name| members.entry(name).or_default().push(task));
    }
    members.iter().map(|(name, shapes)| FamilyStatus::of(name, shapes)).collect()
}

/// Whether a campaign issues rounds. It has ended when it is `finished` or `cancelled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CampaignState {
    Running,
    Paused,
    Finished,
    Cancelled,
}

impl From<Phase> for CampaignState {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Running => Self::Running,
            Phase::Paused => Self::Paused,
            Phase::Finished(_) => Self::Finished,
            Phase::Cancelled => Self::Cancelled,
        }
    }
}

impl CampaignState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Finished => "finished",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Cancelled)
    }
}

/// The latency of one of a campaign's models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelStatus {
    pub name: String,
    /// The sum of weight × best time, over the model's tasks that have one.
    pub latency_ms: f64,
    /// False when `latency_ms` leaves out a task with no valid result.
    pub complete: bool,
    /// The latency that is good enough.
    pub target_ms: Option<f64>,
    pub target_met: bool,
}

/// Whether a task gets trials. One that is `draining` gets no more, and retires once its last measurements are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskPhase {
    Active,
    Draining,
    Retired,
}

impl TaskPhase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Draining => "draining",
            Self::Retired => "retired",
        }
    }
}

/// Where a task stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    pub id: TaskId,
    pub name: String,
    /// The names of equal tasks that were merged into this one.
    pub aliases: Vec<String>,
    /// The name of the family that it is a shape of.
    #[serde(default)]
    pub family: Option<String>,
    /// The problem sizes and other fixed values, by name.
    #[serde(default)]
    pub sizes: Values,
    /// The sum of `weights`.
    #[serde(serialize_with = "whole_where_possible")]
    pub weight: f64,
    /// How often each model calls it, by the model's name.
    pub weights: BTreeMap<String, f64>,
    pub state: TaskPhase,
    /// `None` while it is active.
    pub reason: Option<RetireReason>,
    pub backend: BackendKind,
    /// `None` until it is bound to a class.
    pub device: Option<DeviceClass>,
    pub trials: u64,
    /// How many results ended in each way. An outcome with none is left out.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The outcomes as they were settled, where withdrawn or void results make them differ from `outcomes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled_outcomes: Option<BTreeMap<Outcome, u64>>,
    /// Results that no longer count, among neither `trials` nor `reused`.
    #[serde(default)]
    pub voided: u64,
    /// The winner's time. `None` while it has no valid result.
    pub best_ms: Option<f64>,
    /// The winner's value of each parameter, by its name.
    pub best_config: Option<Values>,
    /// Whether `best_ms` comes from the finals.
    pub confirmed: bool,
    /// The time of its default configuration, if it has one that ran.
    pub default_ms: Option<f64>,
    /// The fraction by which `default_ms / best_ms` may be off.
    #[serde(default)]
    pub speedup_uncertainty: Option<f64>,
    /// How many listed configurations it has: its default and its `configs`.
    #[serde(default)]
    pub listed: u64,
    /// How many of those have no result.
    #[serde(default)]
    pub listed_untried: u64,
    /// The fastest valid one's time, from the same finals as `best_ms` where that is confirmed.
    #[serde(default)]
    pub listed_best_ms: Option<f64>,
    #[serde(default)]
    pub listed_best_config: Option<Values>,
    /// The toolchain behind `best_ms`. For a command, it is what the command stated.
    #[serde(default)]
    pub toolchain: Option<String>,
    /// Its `flop` over `best_ms`, in GFLOP/s.
    pub gflops: Option<f64>,
    /// Trials since its last real gain.
    pub trials_since_gain: u64,
    /// The number of trials without a real gain that retires it, if there is one.
    pub patience: Option<u64>,
    pub remeasurements: u64,
    pub gpu_seconds: f64,
    /// Results taken from an identical task of the campaign `reused_from`. They are no trials.
    pub reused: u64,
    /// The campaign that the `reused` results come from.
    pub reused_from: Option<String>,
    /// Whether its next round needs candidates that its client has not sent.
    #[serde(default)]
    pub waits_for_client: bool,
    /// The files of its `history`, whose times guide its search and are none of its results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seeded_from: Vec<String>,
    /// The task's commonest error, while it has no valid result.
    pub error: Option<String>,
    /// Reasons to doubt its winner or its times.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl TaskStatus {
    pub fn speedup(&self) -> Option<f64> {
        Some(self.default_ms? / self.best_ms?)
    }
}

/// `3` rather than `3.0`, as it was written.
fn whole_where_possible<S: serde::Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = *number as u64;
    if whole as f64 == *number { serializer.serialize_u64(whole) } else { serializer.serialize_f64(*number) }
}

impl Scheduler {
    pub fn status(&self, campaign: &str) -> Result<Status, CommandError> {
        self.run(campaign).map(|run| self.status_of(run))
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.runs.values().map(|run| self.status_of(run)).collect()
    }

    pub(crate) fn status_of(&self, run: &Run) -> Status {
        let campaign = &run.campaign;
        let stop_reason = match campaign.phase {
            Phase::Running | Phase::Paused => None,
            Phase::Finished(reason) => Some(reason),
            Phase::Cancelled => Some(StopReason::Operator),
        };
        let models = run.objective.models.iter().map(|(name, model)| ModelStatus {
            name: name.clone(),
            latency_ms: model.latency_ms,
            complete: model.complete,
            target_ms: model.target_ms,
            target_met: model.target_met(),
        });
        let models: Vec<ModelStatus> = models.collect();
        let timed = || campaign.current_tasks().filter(|task| task.best.is_some());
        let default_latency_ms: Option<f64> = timed().map(|task| Some(task.spec.weight() * task.default_ms()?)).sum();
        let tasks: Vec<TaskStatus> = campaign.current_indices().map(|index| task_status(run, index)).collect();
        let latency_ms = saturated(models.iter().map(|model| model.latency_ms).sum());
        let void_trials: usize = campaign.current_tasks().map(|task| task.void_trials).sum();
        let mut warnings =
            warnings::of_campaign(campaign, tasks.iter().map(|task| (task.name.as_str(), &task.warnings[..])));
        let live = run.lanes.keys().filter(|_| run.is_running()).filter_map(|lane| self.mixed_toolchains(lane));
        warnings.extend(live.filter(|text| !warnings.contains(text)).collect::<Vec<_>>());
        Status {
            campaign: campaign.spec.name.clone(),
            state: campaign.phase.into(),
            stop_reason,
            trials: campaign.trials,
            remeasurements: campaign.current_tasks().map(|task| task.remeasurements).sum(),
            gpu_seconds: campaign.gpu_seconds,
            wall_seconds: campaign.wall_seconds,
            latency_ms,
            speedup_uncertainty: default_latency_ms
                .and_then(|default_ms| total_uncertainty(tasks.iter(), latency_ms, default_ms)),
            default_latency_ms: default_latency_ms.filter(|&latency_ms| latency_ms > 0.0),
            complete: timed().count() == campaign.current.len(),
            budget: campaign.spec.budget.clone(),
            progress: budget::most_spent(campaign).map(|spent| spent.fraction.min(1.0)),
            share: campaign.spec.share,
            trials_since_gain: campaign.trials_since_gain(),
            patience: run.campaign_patience(),
            open_rounds: campaign.rounds.len() as u64,
            reissued_rounds: campaign.reissued_rounds,
            superseded_trials: (campaign.log.len() - void_trials) as u64 - campaign.trials,
            obstacles: if self.is_journal_full() && run.is_running() {
                vec![JOURNAL_FULL.to_owned()]
            } else {
                self.obstacles(run)
            },
            models,
            warnings,
            families: families(&tasks),
            tasks,
        }
    }
}

/// The tasks' uncertainties, weighed by their parts of the latency before and after. They are added as they are, since
/// what disturbs one task, such as a busy machine, disturbs the others too.
fn total_uncertainty<'a>(
    tasks: impl Iterator<Item = &'a TaskStatus>,
    latency_ms: f64,
    default_latency_ms: f64,
) -> Option<f64> {
    let weighed = |task: &TaskStatus| {
        let part = (task.best_ms? / latency_ms).midpoint(task.default_ms? / default_latency_ms);
        Some(task.weight * part * task.speedup_uncertainty?)
    };
    tasks.filter_map(weighed).reduce(|sum, one| sum + one).filter(|sum| sum.is_finite())
}

fn task_status(run: &Run, index: TaskIndex) -> TaskStatus {
    let task: &Task = &run.campaign.tasks[index];
    let commonest_error = || super::results::failure_groups(task).into_iter().next().map(|group| group.error);
    let by_outcome = |counts: [u64; 6]| Outcome::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0).collect();
    let best_listed = task.best_listed();
    let toolchain = task.best.and_then(|best| task.toolchain_of(task.latest_origin_of(best.trial_index())));
    TaskStatus {
        id: task.spec.id,
        name: task.spec.name.clone(),
        aliases: task.spec.aliases.clone(),
        family: task.spec.family().map(str::to_owned),
        sizes: task.spec.sizes.clone(),
        weight: task.spec.weight(),
        weights: task.spec.weights.clone(),
        state: match task.state {
            TaskState::Active => TaskPhase::Active,
            TaskState::Draining(_) => TaskPhase::Draining,
            TaskState::Retired(_) => TaskPhase::Retired,
        },
        reason: task.state.reason(),
        backend: task.spec.job.backend(),
        device: task.lane.as_ref().map(|lane| lane.device.clone()),
        trials: task.trials(),
        outcomes: by_outcome(task.outcomes),
        settled_outcomes: (task.settled_outcomes != task.outcomes).then(|| by_outcome(task.settled_outcomes)),
        voided: (task.void_trials + task.void_reused) as u64,
        speedup_uncertainty: noise::of_speedup(task),
        warnings: warnings::of_task(task).into_iter().chain(run.search_warning(index)).collect(),
        best_ms: task.best_ms(),
        best_config: task.best.map(|best| task.values(&task.history[best.trial_index()].config)),
        confirmed: task.is_confirmed(),
        default_ms: task.default_ms(),
        listed: task.listed_trials().count() as u64 + task.untried_listed_count(),
        listed_untried: task.untried_listed_count(),
        listed_best_ms: best_listed.map(|listed| listed.timing.time_ms),
        listed_best_config: best_listed.map(|listed| task.values(&task.history[listed.trial].config)),
        toolchain: toolchain.filter(|text| !text.is_empty()).map(str::to_owned),
        gflops: task.spec.flop.zip(task.best_ms()).map(|(flop, best_ms)| flop / best_ms / 1e6),
        trials_since_gain: task.trials_since_gain(),
        patience: run.task_patience(index),
        remeasurements: task.remeasurements,
        gpu_seconds: task.device_seconds,
        reused: (task.reused - task.void_reused) as u64,
        reused_from: task.reused_from.clone(),
        waits_for_client: run.waits_for_client(index),
        seeded_from: crate::transfer::imported_histories(&run.campaign.spec.policy, &task.spec)
            .iter()
            .map(|seed| seed.file.clone())
            .collect(),
        error: if task.best.is_some() { None } else { commonest_error().or(run.runtimes[index].last_error.clone()) },
    }
}
