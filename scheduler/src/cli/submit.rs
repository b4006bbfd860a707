//! `tunefleet submit`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use tunefleet_common::ids::TaskId;
use tunefleet_common::spec::CampaignSpec;
use tunefleet_core::CommandOutcome;
use tunefleet_core::view::{Explanation, Status};

use super::location::TokenOption;
use super::output::{Format, note};
use super::progress::Progress;
use super::signals::Signals;
use super::{check, tables, tune};
use crate::access::{CampaignAccess, ServerAccess};
use crate::api::Query;
use crate::error::Error;

const POLL: Duration = Duration::from_millis(250);
/// Far longer than a fail-over or a restart takes.
const OUTAGE_LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet submit examples/cpu/campaign.toml --server http://localhost:7460 --wait")]
pub(super) struct Submit {
    /// The campaign file. The same file again is harmless; a changed one amends the campaign
    file: PathBuf,
    /// The scheduler's URL. Several, with commas between them, are tried in turn
    #[arg(long, env = "TUNEFLEET_SERVER", value_name = "URL")]
    server: String,
    /// Show progress until the campaign ends
    #[arg(long, env = "TUNEFLEET_WAIT", value_parser = super::switch())]
    wait: bool,
    /// Take the place of a running campaign of this name, even if it shares no task with the file
    #[arg(long, env = "TUNEFLEET_REPLACE", value_parser = super::switch())]
    replace: bool,
    #[command(flatten)]
    token: TokenOption,
    #[command(flatten)]
    format: Format,
}

impl Submit {
    pub(super) fn run(self) -> Result<(), Error> {
        let server = ServerAccess::new(&self.server, self.token.read()?)?;
        let loaded = check::load(&self.file)?;
        let (campaign, access): (&str, &(dyn CampaignAccess + 'static)) = (&loaded.spec.name, &server);
        let said = match server.submit(&loaded, self.replace)? {
            CommandOutcome::Created => format!("Submitted `{campaign}`."),
            CommandOutcome::Changed => format!("Amended `{campaign}`."),
            CommandOutcome::Unchanged => format!("`{campaign}` is already there, unchanged."),
        };
        if !self.wait {
            let status: Status = access.ask(&Query::Status { campaign: campaign.to_owned() })?;
            require_own_tasks(&loaded.spec, &status)?;
            status.obstacles.iter().for_each(|obstacle| note(&format!("Waiting: {obstacle}")));
            return self.format.print(&status, |_| {
                format!("{said} `tunefleet status --server {}`, with its name, shows how it goes.", self.server)
            });
        }
        note(&said);
        let status = watch(access, &loaded.spec)?;
        let why = access.ask::<Explanation>(&Query::Explain { campaign: campaign.to_owned(), task: None });
        self.format.print(&status, |status| {
            tables::summary(status, &why.map(|explanation| explanation.why).unwrap_or_default())
        })?;
        tables::warn(&status.warnings);
        tune::require_a_result(&status)
    }
}

/// Fails once the campaign cannot give this file's winners: it has none of its tasks left, or has ended without some.
fn require_own_tasks(spec: &CampaignSpec, status: &Status) -> Result<(), Error> {
    let present: HashSet<TaskId> = status.tasks.iter().map(|task| task.id).collect();
    let missing: Vec<&str> = spec.tasks.iter().filter(|own| !present.contains(&own.id)).map(|own| &*own.name).collect();
    let what = match missing.first() {
        Some(_) if missing.len() == spec.tasks.len() => "replaced, and has none of this file's tasks".to_owned(),
        Some(name) if status.state.has_ended() => format!("amended, and ended without this file's task `{name}`"),
        _ => return Ok(()),
    };
    Err(Error::Failed(format!(
        "campaign `{}` was {what}. If another user did that, submit yours under another `name`",
        spec.name
    )))
}

/// Shows progress until the campaign ends, and rides out a fail-over.
fn watch(access: &(dyn CampaignAccess + 'static), spec: &CampaignSpec) -> Result<Status, Error> {
    let (signals, mut progress) = (Signals::watch()?, Progress::new());
    let mut last: Option<Status> = None;
    let mut answered_at = Instant::now();
    while !signals.arrived() {
        let answer = access.ask::<Status>(&Query::Status { campaign: spec.name.clone() });
        match answer.and_then(|status| require_own_tasks(spec, &status).map(|()| status)) {
            Ok(status) if status.state.has_ended() => return Ok(status),
            Ok(status) => (last, answered_at) = (Some(status), Instant::now()),
            Err(Error::Unavailable(_)) if answered_at.elapsed() < OUTAGE_LIMIT => {
                last.iter_mut().for_each(|status| status.obstacles = vec!["the scheduler does not answer".to_owned()]);
            }
            Err(error) => return Err(error),
        }
        last.iter().for_each(|status| progress.show(status));
        thread::sleep(POLL);
    }
    Err(Error::Interrupted("the campaign goes on; `tunefleet cancel` ends it".to_owned()))
}
