//! What keeps the fleet from working, so that a live page shows that in place of a green badge.

use std::collections::BTreeSet;

use maud::{Markup, html};
use tunefleet_common::round::Lane;
use tunefleet_core::Scheduler;
use tunefleet_core::view::{CampaignState, Status, TaskPhase, TaskStatus};

/// The default is no outage, which suits a saved report.
#[derive(Default)]
pub(crate) struct Outage {
    /// Measurers are then neither heard nor dropped, so their last states say nothing.
    pub(super) is_broker_down: bool,
    /// The running campaigns of which no task can run.
    blocked: BTreeSet<String>,
    /// For each campaign that is set aside, what is wrong and what to do.
    pub(super) damage: Vec<String>,
    /// The lanes that a measurer serves. `None` where nothing is known of measurers.
    served: Option<BTreeSet<Lane>>,
}

impl Outage {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let names = scheduler.campaigns().map(|campaign| &campaign.spec.name);
        let working = scheduler.measurers().into_iter().filter(|measurer| measurer.error.is_none());
        Self {
            is_broker_down: !scheduler.is_linked(),
            blocked: names.filter(|name| scheduler.is_blocked(name)).cloned().collect(),
            damage: scheduler.damaged().map(|campaign| campaign.advice()).collect(),
            served: Some(working.flat_map(|measurer| measurer.offers).map(|offer| offer.lane).collect()),
        }
    }

    fn blocks(&self, status: &Status) -> bool {
        status.state == CampaignState::Running && (self.is_broker_down || self.blocked.contains(&status.campaign))
    }

    fn serves(&self, task: &TaskStatus) -> bool {
        let takes =
            |lane: &Lane| lane.backend == task.backend && task.device.as_ref().is_none_or(|own| *own == lane.device);
        self.served.as_ref().is_none_or(|lanes| lanes.iter().any(takes))
    }

    /// The task's state, or why it gets no trials although it has not retired.
    pub(super) fn task_state(&self, status: &Status, task: &TaskStatus) -> &'static str {
        match status.state {
            _ if task.state == TaskPhase::Retired => task.state.as_str(),
            CampaignState::Running if self.blocks(status) || !self.serves(task) => "blocked",
            CampaignState::Running => task.state.as_str(),
            CampaignState::Paused => "paused",
            CampaignState::Finished | CampaignState::Cancelled => "stopped",
        }
    }

    pub(super) fn banner(&self) -> Markup {
        html! {
            @if self.is_broker_down { p .outage { "The scheduler cannot reach the broker, so no round starts and no result arrives." } }
        }
    }

    pub(super) fn campaign_badge(&self, status: &Status) -> Markup {
        let state = if self.blocks(status) { "blocked" } else { status.state.as_str() };
        html! { span .badge.(state) { (state) } }
    }
}
