//! Campaigns in a state folder, which another process may be tuning.

use std::time::Duration;

use tunefleet_core::{Command, CommandOutcome, Scheduler};

use super::CampaignAccess;
use crate::api::Query;
use crate::embedded::Embedded;
use crate::error::Error;
use crate::inbox;
use crate::journal::{FileJournal, StateFolder};

pub(crate) struct FolderAccess {
    folder: StateFolder,
    /// The campaigns as they were when the folder was opened, so that the pages of one export agree.
    snapshot: Scheduler,
}

impl FolderAccess {
    pub(crate) fn open(folder: StateFolder) -> Result<Self, Error> {
        if !folder.exists() {
            return Err(Error::BadInput(format!(
                "{} is not a state folder; give the --state that `tunefleet tune` used, or a --server",
                folder.root().display()
            )));
        }
        let (campaigns, damaged) = FileJournal::read_sound(&folder)?;
        let mut snapshot = Scheduler::new(campaigns, 0, Duration::ZERO);
        damaged.into_iter().for_each(|damaged| snapshot.set_aside(damaged));
        Ok(Self { snapshot, folder })
    }
}

impl CampaignAccess for FolderAccess {
    fn answer(&self, query: &Query) -> Result<String, Error> {
        if matches!(query, Query::Measurers) {
            return Err(Error::BadInput("only a running scheduler knows its measurers; give its --server".to_owned()));
        }
        Ok(query.answer(&self.snapshot)?)
    }

    fn command(&self, command: Command) -> Result<CommandOutcome, Error> {
        loop {
            if let Some(embedded) = Embedded::try_open(&self.folder, Some(command.campaign().to_owned()))? {
                let done = embedded.handle().command(command);
                embedded.close()?;
                return Ok(done?);
            }
            if let Some(done) = inbox::request(&self.folder, &command)? {
                return Ok(done);
            }
        }
    }

    fn is_live(&self) -> bool {
        FileJournal::has_writer(&self.folder)
    }

    fn idle_folder(&self) -> Option<&StateFolder> {
        (!self.is_live()).then_some(&self.folder)
    }
}
