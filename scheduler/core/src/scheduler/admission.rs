//! Refuses commands before any campaign sees them.

use super::Scheduler;
use crate::command::{Command, CommandError};

impl Scheduler {
    /// [`Self::handle_command`] asks this too. A driver asks first, so that it stores no files for a refused command.
    pub fn admit(&self, command: &Command) -> Result<(), CommandError> {
        match command {
            Command::Delete { .. } | Command::Void { .. } => Ok(()),
            _ => self.require_sound(command.campaign()),
        }
    }
}
