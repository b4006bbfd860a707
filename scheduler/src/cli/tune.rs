//! `tunefleet tune`.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tunefleet_common::campaign::Loaded;
use tunefleet_common::spec::{BackendKind, CampaignSpec, Job};
use tunefleet_core::fact::Phase;
use tunefleet_core::view::{CampaignState, Status};
use tunefleet_core::{Command, CommandOutcome};

use super::location::DEFAULT_STATE;
use super::output::{Format, note};
use super::progress::Progress;
use super::signals::Signals;
use super::{check, tables};
use crate::embedded::Embedded;
use crate::error::Error;
use crate::journal::{FileStore, StateFolder};
use crate::measurer_host::{HostOptions, MeasurerHost};

const POLL: Duration = Duration::from_millis(20);
/// No other measurer can come to help here, so a campaign that is blocked for this long has failed.
const BLOCKED_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet tune examples/cpu/campaign.toml")]
pub(super) struct Tune {
    /// The campaign file
    file: PathBuf,
    /// The state folder, which may hold many campaigns
    #[arg(long, env = "TUNEFLEET_STATE", value_name = "DIR", default_value = DEFAULT_STATE)]
    state: PathBuf,
    /// How many measurers to run. They take turns on a device, so more help only a replay
    /// [default: one for each GPU if a task is `cuda`, or 1]
    #[arg(long, env = "TUNEFLEET_MEASURERS", value_name = "N", value_parser = super::slot_count())]
    measurers: Option<u16>,
    #[command(flatten)]
    measurer_host: HostOptions,
    #[command(flatten)]
    format: Format,
}

impl Tune {
    pub(super) fn run(self) -> Result<(), Error> {
        let loaded = check::load(&self.file)?;
        if let Some(task) = loaded.spec.tasks.iter().find(|task| task.client_search) {
            return Err(Error::BadInput(format!(
                "{}: task `{}` takes its candidates from a client, which needs an API; \
                 use `tunefleet serve` and `tunefleet submit`, or the Python package",
                self.file.display(),
                task.name
            )));
        }
        self.require_programs(&loaded.spec)?;
        let signals = Signals::watch()?;
        let name = loaded.spec.name.clone();
        let folder = StateFolder::new(&self.state);
        let mut embedded = Embedded::open(&folder, Some(name.clone()))?;

        let watched = self.start(&mut embedded, &folder, loaded).map(|()| watch(&embedded, &name, &signals));
        let stopped = embedded.stop_measurers();
        let last = embedded
            .handle()
            .inspect(move |scheduler| Ok((scheduler.status(&name)?, scheduler.explain(&name, None)?.why)));
        // Report the scheduler's error first, since it would have caused any of the others.
        embedded.close().and(stopped)?;
        let (ending, (mut status, why)) = (watched?, last?);
        status.obstacles.clear();
        self.format.print(&status, |status| tables::summary_when_idle(status, &why))?;
        tables::warn(&status.warnings);
        if status.state.has_ended() { require_a_result(&status) } else { ending }
    }

    /// Commands run on this very machine, so a misspelt program can be refused before any time is spent.
    fn require_programs(&self, spec: &CampaignSpec) -> Result<(), Error> {
        for task in &spec.tasks {
            let Job::Command(job) = &*task.job else { continue };
            if let Some(program) = job.command.first().filter(|word| !job.files.contains_key(*word) && is_absent(word))
            {
                return Err(Error::BadInput(format!(
                    "{}: task `{}` runs {program:?}, which is not on this machine. Check its spelling, install it, \
                     or list it in `files`. A command has no shell, so each word is an item of its own",
                    self.file.display(),
                    task.name
                )));
            }
        }
        Ok(())
    }

    fn start(&self, embedded: &mut Embedded, folder: &StateFolder, loaded: Loaded) -> Result<(), Error> {
        let backends: BTreeSet<BackendKind> = loaded.spec.tasks.iter().map(|task| task.job.backend()).collect();
        let measurer_host =
            MeasurerHost::open(&self.measurer_host, backends.into_iter().collect(), Arc::new(folder.clone()))?
                .require(&BackendKind::ALL)?;
        loaded.files.iter().try_for_each(|(hash, content)| folder.put(*hash, content))?;

        let campaign = loaded.spec.name.clone();
        let done = embedded.handle().command(Command::Submit(Arc::new(loaded.spec)))?;
        let status = status(embedded, &campaign)?;
        if status.state == CampaignState::Paused {
            embedded.handle().command(Command::Resume { campaign: campaign.clone() })?;
        }
        let (tasks, stored) =
            (tunefleet_core::view::format::count(status.tasks.len() as u64, "task"), self.state.display());
        note(&match done {
            _ if status.state.has_ended() => return Ok(()),
            CommandOutcome::Created => format!("Tuning `{campaign}`: {tasks}, stored in {stored}."),
            CommandOutcome::Changed => {
                format!(
                    "Continuing `{campaign}` with the file's changes, after {} trials.",
                    status.trials + status.superseded_trials
                )
            }
            CommandOutcome::Unchanged => format!("Resuming `{campaign}` after {} trials.", status.trials),
        });
        let slots = measurer_host.slots(self.measurers);
        embedded.start_measurers(measurer_host, slots);
        Ok(())
    }
}

/// Whether the program is known to be missing. False where only a run can tell: for a name with a placeholder, or a
/// path within the task's own folder.
fn is_absent(program: &str) -> bool {
    if program.contains(['{', '/']) {
        return program.starts_with('/') && !program.contains('{') && !Path::new(program).is_file();
    }
    tunefleet_measurer::child_search_path()
        .is_some_and(|path| !env::split_paths(&path).any(|folder| folder.join(program).is_file()))
}

fn status(embedded: &Embedded, campaign: &str) -> Result<Status, Error> {
    let campaign = campaign.to_owned();
    Ok(embedded.handle().inspect(move |scheduler| scheduler.status(&campaign))?)
}

/// Shows progress until the campaign ends, or something else ends the run.
fn watch(embedded: &Embedded, campaign: &str, signals: &Signals) -> Result<(), Error> {
    let mut progress = Progress::new();
    let mut unblocked_at = Instant::now();
    while !signals.arrived() && !embedded.has_failed() {
        let name = campaign.to_owned();
        let (phase, is_blocked) = embedded
            .handle()
            .inspect(move |scheduler| Ok((scheduler.campaign(&name)?.phase, scheduler.is_blocked(&name))))?;
        if matches!(phase, Phase::Finished(_) | Phase::Cancelled) {
            return Ok(());
        }
        if !is_blocked {
            unblocked_at = Instant::now();
        } else if unblocked_at.elapsed() > BLOCKED_LIMIT {
            let obstacles = status(embedded, campaign)?.obstacles.join("; ");
            return Err(Error::Failed(format!(
                "{obstacles}\nNo configuration is blamed. Mend this, and the same command resumes."
            )));
        }
        if progress.is_due() {
            progress.show(&status(embedded, campaign)?);
        }
        thread::sleep(POLL);
    }
    Err(Error::Interrupted("nothing is lost, and the same command resumes".to_owned()))
}

/// A campaign in which only some tasks have no valid result is done. One with none at all has failed.
pub(super) fn require_a_result(status: &Status) -> Result<(), Error> {
    if status.state == CampaignState::Finished && status.tasks.iter().all(|task| task.best_ms.is_none()) {
        return Err(Error::Failed(
            "no task has a valid result; `tunefleet explain`, with the same --state or --server, shows the errors"
                .to_owned(),
        ));
    }
    Ok(())
}
