//! What a client that owns searches should do next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::TaskId;

use super::status::CampaignState;
use crate::command::CommandError;
use crate::run::ClientGrant;
use crate::scheduler::Scheduler;

/// What the clients that own a campaign's searches should propose next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grants {
    pub state: CampaignState,
    /// In the allocator's order. A client answers the first that is its own, and then looks again.
    pub grants: Vec<Grant>,
}

/// A request for the candidates of one task's next round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub task: String,
    pub id: TaskId,
    /// How many candidates the task's next round should hold.
    pub count: u64,
    /// The length of the task's history, by which a client sees that there are results to read.
    pub results: usize,
}

impl Scheduler {
    pub fn grants(&self, campaign: &str) -> Result<Grants, CommandError> {
        let run = self.run(campaign)?;
        let mut grants: Vec<_> =
            self.fleet.capacity.iter().flat_map(|(lane, capacity)| run.client_grants(lane, capacity)).collect();
        grants.sort_by(|a, b| a.ranked.highest_first(&b.ranked));
        let grant = |ClientGrant { ranked, count }| {
            let task = &run.campaign.tasks[ranked.task];
            Grant { task: task.spec.name.clone(), id: task.spec.id, count, results: task.history.len() }
        };
        Ok(Grants { state: run.campaign.phase.into(), grants: grants.into_iter().map(grant).collect() })
    }
}
