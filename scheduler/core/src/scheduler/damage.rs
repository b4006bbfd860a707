//! Campaigns that are set aside because their journals cannot be read. They keep their names, and get no rounds.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::FileHash;

use super::Scheduler;
use crate::command::CommandError;
use crate::outbox::Change;
use crate::run::Run;
use crate::state::Campaign;
use crate::view::format::count;

/// A campaign that is set aside, since its journal cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DamagedCampaign {
    pub campaign: String,
    /// Where the damage is, and what it is.
    pub error: String,
    /// The trials that were stored before the damage, which a repair keeps.
    pub sound_trials: u64,
    /// The files that its sound part names, which must stay stored.
    #[serde(skip)]
    pub files: BTreeSet<FileHash>,
}

impl DamagedCampaign {
    /// What is wrong, and what a user can do.
    pub fn advice(&self) -> String {
        format!(
            "campaign `{}` is damaged and set aside: {}. Its journal was left as it is. `tunefleet repair` keeps the \
             {} before the damage and saves the rest, and `tunefleet delete` removes it",
            self.campaign,
            self.error,
            count(self.sound_trials, "trial"),
        )
    }
}

impl Scheduler {
    /// Call it before the first [`Self::advance`], for each campaign whose journal could not be read.
    pub fn set_aside(&mut self, damaged: DamagedCampaign) {
        self.damaged.insert(damaged.campaign.clone(), damaged);
    }

    pub fn damaged(&self) -> impl Iterator<Item = &DamagedCampaign> {
        self.damaged.values()
    }

    /// Takes a repaired campaign back. `sound` is what its journal now holds, if anything.
    pub fn restore(&mut self, name: &str, sound: Option<Campaign>) {
        if let (Some(_), Some(campaign)) = (self.damaged.remove(name), sound) {
            let mut run = Run::new(campaign, self.next_serial());
            // Rounds that were open before the damage ended long ago.
            run.close_rounds(|_, _| true);
            self.runs.insert(name.to_owned(), run);
        }
    }

    pub(super) fn require_sound(&self, name: &str) -> Result<(), CommandError> {
        self.damaged.get(name).map_or(Ok(()), |damaged| Err(CommandError::Damaged(damaged.advice())))
    }

    /// False if no damaged campaign has this name.
    pub(super) fn delete_damaged(&mut self, name: &str) -> bool {
        let was_damaged = self.damaged.remove(name).is_some();
        if was_damaged {
            self.outbox.change(Change::Delete { campaign: name.to_owned() });
        }
        was_damaged
    }
}
