//! How far the measuring of a dispatch file's configurations has come.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::DeviceClass;

use super::CampaignState;
use crate::command::CommandError;
use crate::scheduler::Scheduler;

/// How far the measurements that were requested for a family have come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DispatchProgress {
    /// How many pairs of a shape and a configuration are still to be measured, on each class that has any.
    pub due: BTreeMap<DeviceClass, u64>,
    /// The campaign's remeasurements so far, these among them.
    pub remeasurements: u64,
    pub state: CampaignState,
    /// False once the campaign has ended, even while it runs again for these measurements.
    pub is_tuning: bool,
    /// Whether it has work that no measurer can do.
    pub is_blocked: bool,
    /// What keeps tasks from running, such as the lack of a measurer.
    pub obstacles: Vec<String>,
}

impl Scheduler {
    pub fn dispatch_progress(&self, name: &str) -> Result<DispatchProgress, CommandError> {
        let (campaign, status) = (self.campaign(name)?, self.status(name)?);
        let mut due = BTreeMap::new();
        for task in campaign.current_tasks().filter(|task| task.awaits_dispatch_checks()) {
            let device = task.lane.as_ref().map_or_else(DeviceClass::any, |lane| lane.device.clone());
            *due.entry(device).or_default() += task.due_checks.configs.len() as u64;
        }
        Ok(DispatchProgress {
            due,
            remeasurements: status.remeasurements,
            is_tuning: !status.state.has_ended() && campaign.reopened_from.is_none(),
            is_blocked: self.is_blocked(name),
            state: status.state,
            obstacles: status.obstacles,
        })
    }
}
