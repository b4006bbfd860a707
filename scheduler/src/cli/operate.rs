//! The commands that change a campaign: `pause`, `resume`, `cancel`, `retire`, `revive` and `delete`.

use tunefleet_core::view::{CampaignState, Status};
use tunefleet_core::{Command, CommandOutcome};

use super::location::CampaignLocation;
use super::output::{Format, note};
use crate::access::CampaignAccess;
use crate::api::{CommandResponse, Query};
use crate::error::Error;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tunefleet pause\n  tunefleet resume\n  tunefleet cancel resnet --server http://localhost:7460"
)]
pub(super) struct OnCampaign {
    /// May be left out where there is one campaign
    campaign: Option<String>,
    #[command(flatten)]
    location: CampaignLocation,
    #[command(flatten)]
    format: Format,
}

impl OnCampaign {
    pub(super) fn run(self, verb: &str, command: fn(String) -> Command) -> Result<(), Error> {
        let access = self.location.open()?;
        let campaign = access.campaign(self.campaign)?;
        send_and_report(&*access, command(campaign.clone()), &format!("Campaign `{campaign}`"), verb, self.format)
    }
}

/// A task, and the campaign that it is in.
#[derive(clap::Args)]
pub(super) struct TaskName {
    /// A task's name or id, after its campaign where there are several. `retire` and `revive` also take a family
    #[arg(value_name = "[CAMPAIGN] TASK", num_args = 0..=2)]
    names: Vec<String>,
    /// The task, where it is not given as an argument
    #[arg(long, env = "TUNEFLEET_TASK", value_name = "NAME")]
    task: Option<String>,
}

impl TaskName {
    pub(super) fn resolve(mut self, access: &(dyn CampaignAccess + 'static)) -> Result<(String, String), Error> {
        let task = self.task.filter(|_| self.names.len() < 2).or_else(|| self.names.pop());
        let task = task.ok_or_else(|| Error::BadInput("name a task; `tunefleet status` lists them".to_owned()))?;
        Ok((access.campaign(self.names.pop())?, task))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tunefleet retire conv1\n  tunefleet revive resnet 9f2c41d07be3")]
pub(super) struct OnTask {
    #[command(flatten)]
    name: TaskName,
    #[command(flatten)]
    location: CampaignLocation,
    #[command(flatten)]
    format: Format,
}

impl OnTask {
    pub(super) fn run(self, verb: &str, command: fn(String, String) -> Command) -> Result<(), Error> {
        let access = self.location.clone().open()?;
        let (campaign, task) = self.name.resolve(&*access)?;
        let command = command(campaign.clone(), task.clone());
        let is_family = |status: Status| {
            status.families.iter().any(|family| family.name == task) && status.tasks.iter().all(|own| own.name != task)
        };
        let status = access.ask(&Query::Status { campaign: campaign.clone() });
        let kind = if status.is_ok_and(is_family) { "Family" } else { "Task" };
        let is_revival = matches!(command, Command::Revive { .. });
        send_and_report(&*access, command, &format!("{kind} `{task}`"), verb, self.format)?;
        if is_revival {
            let access = self.location.open()?;
            match access.ask::<Status>(&Query::Status { campaign })?.state {
                CampaignState::Finished => {
                    note("The campaign has still ended; `tunefleet explain` says what would continue it.")
                }
                CampaignState::Running if !access.is_live() => note("`tunefleet tune` gives it its trials."),
                _ => {}
            }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet delete resnet")]
pub(super) struct Delete {
    /// The campaign, which must not be running
    campaign: String,
    #[command(flatten)]
    location: CampaignLocation,
    #[command(flatten)]
    format: Format,
}

impl Delete {
    pub(super) fn run(self) -> Result<(), Error> {
        let subject = format!("Campaign `{}`", self.campaign);
        send_and_report(
            &*self.location.open()?,
            Command::Delete { campaign: self.campaign },
            &subject,
            "deleted",
            self.format,
        )
    }
}

fn send_and_report(
    access: &dyn CampaignAccess,
    command: Command,
    subject: &str,
    verb: &str,
    format: Format,
) -> Result<(), Error> {
    let receipt = CommandResponse::to(&command)(access.command(command)?);
    format.print(&receipt, |receipt| match receipt.result {
        CommandOutcome::Unchanged => format!("{subject} did not need to be {verb}; nothing changed."),
        CommandOutcome::Created | CommandOutcome::Changed => format!("{subject} is {verb}."),
    })
}
