//! What is left of a campaign's budgets.

use super::constants::MAX_FINALS_FRACTION;
use super::cost::Resource;
use super::finals;
use crate::fact::TaskState;
use crate::state::Campaign;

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
            let finals: f64 = unretired.filter_map(finals::cost).map(|cost| cost.in_units_of(resource, 1)).sum();
            limit - spent - finals.min(MAX_FINALS_FRACTION * limit)
        };
        let budget = &campaign.spec.budget;
        Self {
            gpu_seconds: budget.gpu_seconds.map(|limit| left(limit, campaign.gpu_seconds, Resource::GpuTime)),
            wall_seconds: budget.wall_seconds.map(|limit| left(limit, campaign.wall_seconds, Resource::WallTime)),
        }
    }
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
