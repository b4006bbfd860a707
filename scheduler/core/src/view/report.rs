//! Everything that a campaign's report shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::results::{FailureGroup, cause, failure_groups};
use super::{Explanation, Status};
use crate::bounds::saturated;
use crate::command::CommandError;
use crate::scheduler::Scheduler;
use crate::state::{Campaign, Task};

const MAX_POINTS: usize = 400;
const MAX_CAUSES: usize = 50;

/// The figures behind a campaign's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CampaignReport {
    pub status: Status,
    pub explanation: Explanation,
    /// The latency curve of each model, in the order of `status.models`.
    pub latency: Vec<Vec<LatencyPoint>>,
    /// The curve of each task, in the order of `status.tasks`: its history's length and its best time, at each
    /// improvement.
    pub curves: Vec<Vec<(usize, f64)>>,
    /// The causes of failure over all tasks, the commonest first.
    pub failures: Vec<FailureCause>,
}

/// A point on a model's latency curve. The curve uses first measurements, not finals, and starts once every task that
/// ever gets a valid result has one. A family's shapes are not waited for: until its first result, each counts with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LatencyPoint {
    pub trials: u64,
    pub gpu_seconds: f64,
    pub latency_ms: f64,
}

/// Failures with one cause, over all tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailureCause {
    #[serde(flatten)]
    pub group: FailureGroup,
    /// The names of the tasks that failed so.
    pub tasks: Vec<String>,
}

impl Scheduler {
    pub fn report(&self, name: &str) -> Result<CampaignReport, CommandError> {
        let campaign = self.campaign(name)?;
        Ok(CampaignReport {
            status: self.status(name)?,
            explanation: self.explain(name, None)?,
            latency: latency_curves(campaign),
            curves: campaign.current_tasks().map(|task| downsample(&task.progress)).collect(),
            failures: causes(campaign),
        })
    }
}

fn latency_curves(campaign: &Campaign) -> Vec<Vec<LatencyPoint>> {
    let models: Vec<&String> = campaign.spec.models.keys().collect();
    let weights = |task: &Task| -> Vec<(usize, f64)> {
        task.spec
            .weights
            .iter()
            .filter_map(|(model, weight)| Some((models.binary_search(&model).ok()?, *weight)))
            .collect()
    };
    let (mut latency_ms, mut unknown) = (vec![0.0; models.len()], vec![0_usize; models.len()]);
    for task in campaign.current_tasks().filter(|task| !task.progress.is_empty()) {
        for (model, weight) in weights(task) {
            match counted_ms(task, task.reused) {
                Some(best_ms) => latency_ms[model] += weight * best_ms,
                None => unknown[model] += 1,
            }
        }
    }
    let start = |(&latency_ms, &unknown): (&f64, &usize)| {
        Vec::from_iter((unknown == 0 && latency_ms > 0.0).then_some(LatencyPoint {
            trials: 0,
            gpu_seconds: 0.0,
            latency_ms: saturated(latency_ms),
        }))
    };
    let mut curves: Vec<Vec<LatencyPoint>> = latency_ms.iter().zip(&unknown).map(start).collect();
    let mut gpu_seconds = 0.0;
    let log = campaign.log_entries().map(|entry| (&campaign.tasks[entry.task], entry.trial));
    for (trials, (task, trial)) in (1..).zip(log.filter(|(task, trial)| task.current && !task.history[*trial].is_void))
    {
        gpu_seconds += task.history[trial].device_seconds;
        let (before, after) = (task.best_ms_after(trial.get()), task.best_ms_after(trial.get() + 1));
        let Some(best_ms) = after.filter(|_| after != before) else { continue };
        let before = counted_ms(task, trial.get());
        for (model, weight) in weights(task) {
            latency_ms[model] += weight * (best_ms - before.unwrap_or(0.0));
            unknown[model] -= usize::from(before.is_none());
            if unknown[model] == 0 {
                curves[model].push(LatencyPoint { trials, gpu_seconds, latency_ms: saturated(latency_ms[model]) });
            }
        }
    }
    curves.iter().map(|curve| downsample(curve)).collect()
}

/// What a task adds to the curve after so many results. A family's shapes get their first trials all through the run.
fn counted_ms(task: &Task, results: usize) -> Option<f64> {
    task.best_ms_after(results).or_else(|| task.spec.family().and(task.progress.first()).map(|&(_, first_ms)| first_ms))
}

/// Evenly chosen points, with the first and the last.
fn downsample<T: Copy>(points: &[T]) -> Vec<T> {
    let step = points.len().div_ceil(MAX_POINTS).max(1);
    points
        .iter()
        .enumerate()
        .filter(|(index, _)| index % step == 0 || index + 1 == points.len())
        .map(|(_, point)| *point)
        .collect()
}

fn causes(campaign: &Campaign) -> Vec<FailureCause> {
    let mut causes = std::collections::BTreeMap::new();
    for task in campaign.current_tasks() {
        for group in failure_groups(task) {
            let none_yet = || FailureCause { group: FailureGroup { count: 0, ..group.clone() }, tasks: Vec::new() };
            let known: &mut FailureCause = causes.entry(cause(group.outcome, &group.error)).or_insert_with(none_yet);
            known.group.count += group.count;
            known.tasks.push(task.spec.name.clone());
        }
    }
    let mut causes: Vec<FailureCause> = causes.into_values().collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.group.count));
    causes.truncate(MAX_CAUSES);
    causes
}
