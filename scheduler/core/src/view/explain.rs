//! Why a task is or is not getting trials, and why a campaign ended.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::TaskId;
use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{AllocatorKind, Patience};
use tunefleet_common::value::Values;

use super::family::faster_than_winner;
use super::format::{count, percent, settings, time};
use super::results::{FailureGroup, failure_groups};
use super::status::{CampaignState, TaskPhase, TaskStatus};
use crate::command::CommandError;
use crate::fact::{Phase, RetireReason, StopReason, TaskState, VoidScope};
use crate::policy::allocate::Allocator;
use crate::policy::cost::Resource;
use crate::policy::{budget, noise, patience, reuse};
use crate::run::{Run, find_tasks};
use crate::scheduler::Scheduler;
use crate::state::{Task, TaskIndex};

const MAX_FAILURE_GROUPS: usize = 3;
const MAX_WITHDRAWN: usize = 8;

/// Why a campaign and its tasks stand where they do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub campaign: String,
    pub state: CampaignState,
    pub stop_reason: Option<StopReason>,
    /// Why it runs, waits or has ended, in words for people.
    pub why: String,
    /// The cut in latency, as a fraction of it, that a trial must be expected to make under `auto` patience.
    pub least_gain_per_trial: f64,
    /// Reasons to doubt a winner or a time.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub tasks: Vec<TaskExplanation>,
}

/// Why a task is or is not getting trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskExplanation {
    pub id: TaskId,
    pub name: String,
    /// The name of the family that it is a shape of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    pub state: TaskPhase,
    pub reason: Option<RetireReason>,
    /// In words for people.
    pub why: String,
    /// The task's fraction of the latency that is still to be cut.
    pub latency_share: f64,
    /// The task's fraction of the campaign's trials.
    pub trial_share: f64,
    /// Trials since its last real gain.
    pub trials_since_gain: u64,
    /// The number of trials without a real gain that retires it, if there is one.
    pub patience: Option<u64>,
    /// The cut in latency, as a fraction of it, that its next trial is expected to make.
    pub expected_gain_per_trial: Option<f64>,
    /// The task's rank for the next round, from 1. `None` if it wants no trials now.
    pub rank: Option<usize>,
    /// The task's commonest causes of failure.
    pub failures: Vec<FailureGroup>,
    /// The configurations that passed their trials and failed later, the fastest first.
    #[serde(default)]
    pub withdrawn: Vec<WithdrawnConfig>,
    /// How many of its timeouts are compilations that were cut off, and so are not known to fail.
    #[serde(default)]
    pub cut_off: u64,
    /// Reasons to doubt its winner or its times.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// A configuration that passed its trial, and failed when it was measured again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WithdrawnConfig {
    pub config: Values,
    /// The time of its trial.
    pub time_ms: f64,
    pub outcome: Outcome,
    /// What was wrong, and on which input.
    pub error: String,
}

impl Scheduler {
    pub fn explain(&self, campaign: &str, task: Option<&str>) -> Result<Explanation, CommandError> {
        let run = self.run(campaign)?;
        let only = task.map(|task| find_tasks(&run.campaign, task)).transpose()?.map(BTreeSet::from_iter);
        let status = self.status_of(run);
        let ranking = tasks_by_priority(run);
        let tasks = run.campaign.current_indices().zip(&status.tasks);
        let tasks = tasks.filter(|(index, _)| only.as_ref().is_none_or(|only| only.contains(index)));
        Ok(Explanation {
            why: explain_campaign(run, &status.obstacles),
            least_gain_per_trial: patience::min_useful_gain(&run.campaign.spec),
            tasks: tasks.map(|(index, status)| self.explain_task(run, index, status, &ranking)).collect(),
            warnings: status.warnings,
            campaign: status.campaign,
            state: status.state,
            stop_reason: status.stop_reason,
        })
    }

    fn explain_task(&self, run: &Run, index: TaskIndex, status: &TaskStatus, ranking: &[TaskIndex]) -> TaskExplanation {
        let task = &run.campaign.tasks[index];
        let rank = ranking.iter().position(|&waiting| waiting == index).map(|place| place + 1);
        let mut why = match task.state {
            TaskState::Retired(reason) => explain_retirement(run, index, reason),
            TaskState::Draining(reason) => {
                format!("{} It waits for its open rounds and its finals.", explain_retirement(run, index, reason))
            }
            TaskState::Active
                if run.is_running() && reuse::awaits_check(task) && self.obstacle(run, index).is_none() =>
            {
                "Some of its reused results are being measured again, before it trusts them.".to_owned()
            }
            TaskState::Active if !run.is_running() || run.stopping.is_some() => {
                format!(
                    "It had not retired when the campaign stopped issuing trials. {}",
                    describe_gain_estimate(run, index)
                )
            }
            TaskState::Active => match self.obstacle(run, index) {
                Some(obstacle) => format!("It gets no trials: {obstacle}."),
                None => format!("{} {}", describe_rank(run, rank, ranking.len()), describe_gain_estimate(run, index)),
            },
        };
        let drift = noise::drift(task);
        if drift > run.campaign.spec.stop.min_gain {
            why += &format!(
                " Its fastest times change by about {} when they are measured again, so a smaller gain counts as noise.",
                percent(drift)
            );
        }
        if let Some(from) = task.reused_from.as_ref().filter(|_| status.reused > 0) {
            why += &format!(" It reuses {} from campaign `{from}`.", count(status.reused, "result"));
        }
        why += &describe_revisions(task);
        why += &describe_cut_offs(task);
        if let Some(((config, time_ms), best_ms)) = faster_than_winner(task).zip(task.best_ms()) {
            why += &format!(
                " Measured for a dispatch file, {} took {} against its winner's {}.",
                settings(&task.values(config)),
                time(time_ms),
                time(best_ms)
            );
        }
        if task.awaits_dispatch_checks() {
            let configs = count(task.due_checks.configs.len() as u64, "configuration");
            why += &format!(" It has {configs} to measure beside its winner, for a dispatch file.");
        }
        if !status.seeded_from.is_empty() {
            let files = status.seeded_from.join("`, `");
            why += &format!(" Its search is seeded from `{files}`; those times are none of its results.");
        }
        TaskExplanation {
            id: status.id,
            name: status.name.clone(),
            family: status.family.clone(),
            state: status.state,
            reason: status.reason,
            why,
            latency_share: run.objective.shares[index],
            trial_share: status.trials as f64 / run.campaign.trials.max(1) as f64,
            trials_since_gain: status.trials_since_gain,
            patience: status.patience,
            expected_gain_per_trial: task.best.map(|_| run.expected_objective_gain(index)),
            rank,
            failures: failure_groups(task).into_iter().take(MAX_FAILURE_GROUPS).collect(),
            withdrawn: withdrawn(task),
            cut_off: task.cut_offs.len() as u64,
            warnings: status.warnings.clone(),
        }
    }
}

fn withdrawn(task: &Task) -> Vec<WithdrawnConfig> {
    let mut configs = Vec::new();
    for (&trial, withdrawal) in &task.withdrawals {
        let trial = &task.history[trial];
        configs.extend(trial.measured.as_ref().ok().map(|timing| WithdrawnConfig {
            config: task.values(&trial.config),
            time_ms: timing.time_ms,
            outcome: withdrawal.failure.outcome,
            error: withdrawal.failure.error.clone(),
        }));
    }
    configs.sort_by(|a, b| a.time_ms.total_cmp(&b.time_ms));
    configs.truncate(MAX_WITHDRAWN);
    configs
}

fn describe_cut_offs(task: &Task) -> String {
    let mut text = String::new();
    if let Some(&latest) = task.cut_offs.last() {
        text += &format!(
            " It has cut off {}, the latest after {}, for taking far longer than is usual. A `compile_timeout` above the \
             default turns that off.",
            count(task.cut_offs.len() as u64, "compilation"),
            time(1e3 * task.history[latest].compile_seconds),
        );
    }
    let places = |scope: &VoidScope| if let VoidScope::CutOff(places) = scope { places.len() as u64 } else { 0 };
    if let retried @ 1.. = task.void_scopes.iter().map(places).sum::<u64>() {
        text += &format!(" It gave {} the whole timeout in a second try.", count(retried, "cut-off compilation"));
    }
    text
}

/// A sentence for the task's withdrawn results, and one for each reason why some are void.
fn describe_revisions(task: &Task) -> String {
    let mut sentences = Vec::new();
    if !task.withdrawals.is_empty() {
        let configs = count(task.withdrawals.len() as u64, "configuration");
        sentences.push(format!(" It has withdrawn {configs} that passed a trial and failed a later check."));
    }
    sentences.extend(task.void_scopes.iter().map(|scope| match scope {
        VoidScope::Host(host) => format!(" An operator voided its results from `{host}`."),
        VoidScope::FailuresOf(_) | VoidScope::Failure(_) => {
            " Failures that only one measurer gave are void.".to_owned()
        }
        VoidScope::CutOff(_) => String::new(),
        VoidScope::Reused(why) => {
            let from = task.reused_from.as_deref().unwrap_or_default();
            format!(" The results of campaign `{from}` only guide its search, because {why}.")
        }
    }));
    sentences.dedup();
    sentences.concat()
}

/// The tasks that could take a round, in the allocator's order.
fn tasks_by_priority(run: &Run) -> Vec<TaskIndex> {
    let allocator = Allocator::new(&run.campaign, 1);
    let indices = run.lanes.values().flatten().chain(&run.unbound).copied();
    let wanting = indices.filter(|&index| run.is_running() && run.wants_trials(index));
    run.rank(&allocator, wanting).into_iter().map(|ranked| ranked.task).collect()
}

fn describe_rank(run: &Run, rank: Option<usize>, waiting: usize) -> String {
    let rule = match run.campaign.spec.policy.allocator {
        AllocatorKind::Auto => "by expected gain for the cost",
        AllocatorKind::Gradient => "by Ansor's gradient",
        AllocatorKind::RoundRobin => "in turn",
    };
    match rank {
        Some(rank) => format!("It is number {rank} of {waiting} in line for a round, {rule}."),
        None => "It waits for the results of its open rounds.".to_owned(),
    }
}

fn describe_gain_estimate(run: &Run, index: TaskIndex) -> String {
    let task = &run.campaign.tasks[index];
    let patience = run.task_patience(index).map_or("off".to_owned(), |trials| trials.to_string());
    match task.best {
        None if task.results() == 0 => "It has had no trial yet.".to_owned(),
        None => format!("It has no valid result after {} of {patience} tries.", task.trials_since_gain()),
        Some(_) if run.is_searched_jointly(index) && run.task_patience(index) == Some(0) => format!(
            "It makes up {} of the latency, and its family's search expects too little from another trial: a cut of {}.",
            percent(run.objective.shares[index]),
            percent(run.expected_objective_gain(index)),
        ),
        Some(_) => format!(
            "It makes up {} of the latency, which its next trial is expected to cut by {}. \
             It has had {} since a real gain; its patience is {patience}.",
            percent(run.objective.shares[index]),
            percent(run.expected_objective_gain(index)),
            count(task.trials_since_gain(), "trial"),
        ),
    }
}

fn explain_retirement(run: &Run, index: TaskIndex, reason: RetireReason) -> String {
    let task = &run.campaign.tasks[index];
    let rules = &run.campaign.spec.stop;
    let since_gain = count(task.trials_since_gain(), "trial");
    match reason {
        RetireReason::Stalled
            if rules.task_patience == Patience::Auto && patience::is_dead_end(task, &run.campaign.spec) =>
        {
            format!(
                "It stalled as a dead end: its configurations take nearly the same time, and {since_gain} brought no real \
             gain. Lower `min_gain`, set `task_patience`, or use `revive`, to go on."
            )
        }
        RetireReason::Stalled if rules.task_patience == Patience::Auto && run.is_searched_jointly(index) => format!(
            "It stalled: its family's search expects too little from another trial. That would cut the latency by {}, \
             and a trial pays from {}. It comes back if it comes to matter more.",
            percent(run.expected_objective_gain(index)),
            percent(patience::min_useful_gain(&run.campaign.spec)),
        ),
        RetireReason::Stalled if rules.task_patience == Patience::Auto => format!(
            "It stalled: after {since_gain} without a real gain, another is expected to cut the latency by {}, \
             and a trial pays from {}. It comes back if it comes to matter more.",
            percent(run.expected_objective_gain(index)),
            percent(patience::min_useful_gain(&run.campaign.spec)),
        ),
        RetireReason::Stalled => format!(
            "It stalled: {since_gain} brought no gain above {} and the noise. \
             Raise `task_patience`, or use `revive`, to go on.",
            percent(rules.min_gain),
        ),
        RetireReason::Exhausted => {
            format!("Its space is used up: {} measured.", count(task.results(), "configuration"))
        }
        RetireReason::NoValidConfig if patience::default_failed(task) => {
            "Its default configuration failed, so there is no right output to check others against. \
             Fix it, choose another `default`, or give a `reference`."
                .to_owned()
        }
        RetireReason::NoValidConfig => match &run.runtimes[index].last_error {
            Some(error) => format!("It could not be run: {error}"),
            None => format!("It has no valid result after {}.", count(task.results(), "configuration")),
        },
        RetireReason::Target => match task.spec.target_ms.filter(|&target_ms| task.best_ms() <= Some(target_ms)) {
            Some(target_ms) => format!("It met its target of {}.", time(target_ms)),
            None => "Every model that calls it has met its target.".to_owned(),
        },
        RetireReason::Operator => "An operator retired it. `revive` brings it back.".to_owned(),
    }
}

fn explain_campaign(run: &Run, obstacles: &[String]) -> String {
    let campaign = &run.campaign;
    match (campaign.phase, run.stopping) {
        (Phase::Paused, _) => "An operator paused it. `resume` continues it.".to_owned(),
        (Phase::Cancelled, _) => "An operator cancelled it. `resume` continues it.".to_owned(),
        (Phase::Finished(reason), _) => explain_stop(run, reason),
        (Phase::Running, _) if !obstacles.is_empty() => format!("It is held up: {}.", obstacles.join("; ")),
        (Phase::Running, _) if campaign.reopened_from.is_some() => {
            "It had finished, and runs again only to measure the configurations of a dispatch file.".to_owned()
        }
        (Phase::Running, Some(reason)) => {
            format!("{} It waits for its open rounds and its finals.", explain_stop(run, reason))
        }
        (Phase::Running, None) => format!(
            "It has had {}, {} of them since the latency's last real gain; its patience is {}.",
            count(campaign.trials, "trial"),
            campaign.trials_since_gain(),
            run.campaign_patience().map_or("off".to_owned(), |trials| trials.to_string()),
        ),
    }
}

fn explain_stop(run: &Run, reason: StopReason) -> String {
    let campaign = &run.campaign;
    let has_retired_for = |reason| campaign.current_tasks().any(|task| task.state.reason() == Some(reason));
    let limit = |seconds: Option<f64>| time(1e3 * seconds.unwrap_or(0.0));
    match reason {
        StopReason::Budget => {
            let spent = match budget::most_spent(campaign).map(|spent| spent.resource) {
                Some(Resource::GpuTime) => format!("{} of GPU time", limit(campaign.spec.budget.gpu_seconds)),
                Some(Resource::WallTime) => format!("{} of running time", limit(campaign.spec.budget.wall_seconds)),
                _ => count(campaign.spec.budget.trials.unwrap_or(0), "trial"),
            };
            let can_go_on = campaign.current_tasks().any(|task| task.state == TaskState::Active);
            let advice = if can_go_on {
                "Raise it in the file, and run that again, to go on."
            } else {
                "Every task has retired too."
            };
            format!("Its budget of {spent} is spent. {advice}")
        }
        StopReason::Stalled => format!(
            "It stopped early: {} brought the latency no gain above {} and the noise. \
             Raise `campaign_patience`, or revive a task, to go on.",
            count(campaign.trials_since_gain(), "trial"),
            percent(campaign.spec.stop.min_gain),
        ),
        StopReason::Target => "It met its targets.".to_owned(),
        StopReason::AllRetired if has_retired_for(RetireReason::Stalled) => {
            "Every task has retired. Raise `task_patience`, or revive a task, to go on.".to_owned()
        }
        StopReason::AllRetired if has_retired_for(RetireReason::Exhausted) => {
            "Every task has retired. Widen the `parameters` of an exhausted one to go on.".to_owned()
        }
        StopReason::AllRetired => "Every task has retired.".to_owned(),
        StopReason::Operator => "An operator stopped it.".to_owned(),
    }
}
