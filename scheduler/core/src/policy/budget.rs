//! What is left of a campaign's budgets.

use super::constants::{MAX_FINALS_FRACTION, MAX_SHORTEST_FINALS_FRACTION};
use super::cost::Resource;
use super::finals;
use crate::fact::TaskState;
use crate::state::{Campaign, Task};

/// The seconds that each time budget still has for trials, after setting time aside for the finals. `None` where the
/// campaign has no such budget.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimeLeft {
    pub(crate) gpu_seconds: Option<f64>,
    pub(crate) wall_seconds: Option<f64>,
}

impl TimeLeft {
    pub(crate) fn of(campaign: &Campaign) -> Self {
        let left = |limit: f64, spent: f64, resource: Resource| {
            let unretired = campaign.current_tasks().filter(|task| !matches!(task.state, TaskState::Retired(_)));
            let (mut whole, mut shortest) = (0.0, 0.0);
            for cost in unretired.filter_map(finals::cost) {
                whole += cost.whole.in_units_of(resource, 1);
                shortest += cost.shortest.in_units_of(resource, 1);
            }
            limit
                - spent
                - whole.min(MAX_FINALS_FRACTION * limit).max(shortest.min(MAX_SHORTEST_FINALS_FRACTION * limit))
        };
        let budget = &campaign.spec.budget;
        Self {
            gpu_seconds: budget.gpu_seconds.map(|limit| left(limit, campaign.gpu_seconds, Resource::GpuTime)),
            wall_seconds: budget.wall_seconds.map(|limit| left(limit, campaign.wall_seconds, Resource::WallTime)),
        }
    }
}

/// The device time that a task's finals may take: its part of what the time budgets have left, shared by cost among the
/// tasks whose finals are still to come. `None` where the campaign has no time budget.
pub(crate) fn finals_seconds(campaign: &Campaign, task: &Task) -> Option<f64> {
    let budget = &campaign.spec.budget;
    let gpu_left = budget.gpu_seconds.map(|limit| limit - campaign.gpu_seconds);
    let wall_left = budget.wall_seconds.map(|limit| limit - campaign.wall_seconds);
    let left = gpu_left.into_iter().chain(wall_left).reduce(f64::min)?.max(0.0);
    let seconds = |task: &Task| finals::cost(task).map_or(0.0, |cost| cost.whole.device_seconds);
    let to_come = || campaign.current_tasks().filter(|task| finals::are_due(task));
    // A reused result has no cost to go by, so such a task gets an equal part.
    let part = match seconds(task) {
        0.0 => 1.0 / to_come().count().max(1) as f64,
        own => own / to_come().map(seconds).sum::<f64>().max(own),
    };
    Some(left * part).filter(|seconds| seconds.is_finite())
}

/// The budget that has run out, if one has.
pub(crate) fn reached(campaign: &Campaign) -> Option<Resource> {
    let left = TimeLeft::of(campaign);
    let spent = |left: Option<f64>| left.is_some_and(|seconds| seconds <= 0.0);
    if campaign.spec.budget.trials.is_some_and(|limit| campaign.trials >= limit) {
        Some(Resource::Trials)
    } else if spent(left.gpu_seconds) {
        Some(Resource::GpuTime)
    } else {
        spent(left.wall_seconds).then_some(Resource::WallTime)
    }
}

/// How much of one budget is spent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spent {
    pub(crate) resource: Resource,
    /// 1 when it is used up. A time budget may be passed a little.
    pub(crate) fraction: f64,
}

/// The budget that is nearest to running out. `None` when the campaign has no budget.
pub(crate) fn most_spent(campaign: &Campaign) -> Option<Spent> {
    let spent = |resource, used: f64, limit: f64| Spent { resource, fraction: used / limit };
    let budget = &campaign.spec.budget;
    let parts = [
        budget.wall_seconds.map(|limit| spent(Resource::WallTime, campaign.wall_seconds, limit)),
        budget.gpu_seconds.map(|limit| spent(Resource::GpuTime, campaign.gpu_seconds, limit)),
        budget.trials.map(|limit| spent(Resource::Trials, campaign.trials as f64, limit as f64)),
    ];
    parts.into_iter().flatten().max_by(|a, b| a.fraction.total_cmp(&b.fraction))
}
