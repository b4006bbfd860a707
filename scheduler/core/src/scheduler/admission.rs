//! Refuses commands before any campaign sees them.

use tunefleet_common::spec::CampaignSpec;

use super::{JOURNAL_FULL, Scheduler};
use crate::command::{Command, CommandError};
use crate::view::CampaignState;

impl Scheduler {
    /// [`Self::handle_command`] asks this too. A driver asks first, so that it stores no files for a refused command.
    pub fn admit(&self, command: &Command) -> Result<(), CommandError> {
        match command {
            _ if self.is_journal_full && self.takes_room(command) => {
                Err(CommandError::Refused(JOURNAL_FULL.to_owned()))
            }
            Command::Delete { .. } | Command::Void { .. } => Ok(()),
            Command::SubmitUnlessTaken(spec) => self.require_sound(&spec.name).and(self.require_related(spec)),
            _ => self.require_sound(command.campaign()),
        }
    }

    /// Whether the command may add much to the journal. The same campaign again adds nothing.
    fn takes_room(&self, command: &Command) -> bool {
        match command {
            Command::Submit(spec) | Command::SubmitUnlessTaken(spec) => {
                self.runs.get(&spec.name).is_none_or(|run| run.campaign.spec != *spec)
            }
            _ => matches!(command, Command::Answer { .. } | Command::Measure { .. }),
        }
    }

    /// Tasks that an amendment has removed do not count, or a user whose campaign was replaced could take it back unasked.
    fn require_related(&self, spec: &CampaignSpec) -> Result<(), CommandError> {
        let Ok(campaign) = self.campaign(&spec.name) else { return Ok(()) };
        let state = CampaignState::from(campaign.phase);
        if state.has_ended() || spec.tasks.iter().any(|task| campaign.task(task.id).is_some_and(|task| task.current)) {
            return Ok(());
        }
        Err(CommandError::Refused(format!(
            "a campaign called `{}` is {}, and shares no task with this one, so it may be another user's. Give yours \
             another `name`, or submit with --replace to take its place",
            spec.name,
            state.as_str(),
        )))
    }
}
