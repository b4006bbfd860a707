//! `export --measure`: measures a dispatch file's configurations on every tuned shape before the file is written.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tunefleet_common::dispatch::DispatchFile;
use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::BackendKind;
use tunefleet_core::Command;
use tunefleet_core::view::format::count;
use tunefleet_core::view::{CampaignState, DispatchProgress};

use super::dispatch::FamilyOptions;
use super::location::CampaignLocation;
use super::output::note;
use super::signals::Signals;
use crate::access::CampaignAccess;
use crate::api::Query;
use crate::embedded::Embedded;
use crate::error::Error;
use crate::export::dispatch::caveats;
use crate::journal::StateFolder;
use crate::measurer_host::{HostOptions, MeasurerHost};

/// Each pass may change the choice, and the next then measures only what is new. A judgement.
const MAX_PASSES: usize = 4;
const FIRST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(1);
const PROGRESS_LINE: Duration = Duration::from_secs(10);
/// No other measurer can come to help an embedded scheduler, so one that is blocked for this long has failed.
const BLOCKED_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "For the formats dispatch and c")]
pub(super) struct MeasureOptions {
    /// First measure the chosen configurations on every tuned shape, beside its winner. With a state folder, that
    /// happens on this machine
    #[arg(long, env = "TUNEFLEET_MEASURE", value_parser = super::switch())]
    pub(super) measure: bool,
    /// How many measurers to run for that, as for `tune`
    #[arg(long, env = "TUNEFLEET_MEASURERS", value_name = "N", value_parser = super::slot_count())]
    measurers: Option<u16>,
    #[command(flatten)]
    measurer_host: HostOptions,
}

impl MeasureOptions {
    pub(super) fn measured_file(
        &self,
        location: &CampaignLocation,
        campaign: &str,
        options: &FamilyOptions,
    ) -> Result<DispatchFile, Error> {
        let access = location.clone().open()?;
        let signals = Signals::watch()?;
        let mut job = Job { campaign, options, location, embedded: None, signals };
        let progress = job.progress()?;
        if matches!(progress.state, CampaignState::Paused | CampaignState::Cancelled) {
            return Err(Error::BadInput(format!("campaign `{campaign}` measures nothing until `tunefleet resume`")));
        }
        let Some(folder) = access.idle_folder() else { return job.run() };
        if progress.is_tuning {
            return Err(Error::BadInput(format!(
                "campaign `{campaign}` has not finished; let `tunefleet tune` finish it before measuring"
            )));
        }
        let mut embedded = Embedded::open(folder, Some(campaign.to_owned()))?;
        let file = self.start_measurers(&mut embedded, folder, campaign).and_then(|()| {
            job.embedded = Some(&embedded);
            job.run()
        });
        embedded.close().and(file)
    }

    fn start_measurers(&self, embedded: &mut Embedded, folder: &StateFolder, campaign: &str) -> Result<(), Error> {
        let name = campaign.to_owned();
        let backends: BTreeSet<BackendKind> = embedded.handle().inspect(move |scheduler| {
            Ok(scheduler.campaign(&name)?.current_tasks().map(|task| task.spec.job.backend()).collect())
        })?;
        let host = MeasurerHost::open(&self.measurer_host, backends.into_iter().collect(), Arc::new(folder.clone()))?;
        let slots = host.slots(self.measurers);
        embedded.start_measurers(host, slots);
        Ok(())
    }
}

struct Job<'a> {
    campaign: &'a str,
    options: &'a FamilyOptions,
    location: &'a CampaignLocation,
    /// The scheduler, where it runs in this process.
    embedded: Option<&'a Embedded>,
    signals: Signals,
}

impl Job<'_> {
    /// A state folder is read when it is opened, so it is opened anew for each question.
    fn access(&self) -> Result<Box<dyn CampaignAccess>, Error> {
        match self.embedded {
            Some(embedded) => Ok(Box::new(embedded.handle().clone())),
            None => self.location.clone().open(),
        }
    }

    fn progress(&self) -> Result<DispatchProgress, Error> {
        self.access()?.ask(&Query::DispatchProgress { campaign: self.campaign.to_owned() })
    }

    fn run(&self) -> Result<DispatchFile, Error> {
        let mut chosen = self.options.choose(&*self.access()?, self.campaign)?;
        for pass in 1..=MAX_PASSES {
            let (before, access) = (self.progress()?.remeasurements, self.access()?);
            for (family, table) in &chosen.file.families {
                let configs = table.configs.iter().map(|choice| choice.values.clone()).collect();
                access.command(Command::Measure {
                    campaign: self.campaign.to_owned(),
                    family: family.clone(),
                    configs,
                })?;
            }
            if self.wait(&chosen.file.device)? == before {
                break;
            }
            let measured = std::mem::replace(&mut chosen, self.options.choose(&*self.access()?, self.campaign)?);
            if pass == MAX_PASSES {
                chosen.prefer_measured(&measured);
            }
        }
        let skipped: Vec<String> = chosen.results.iter().flat_map(caveats::skipped_by_measuring).collect();
        let file = chosen.summarised(true);
        skipped.iter().for_each(|text| note(&format!("warning: {text}")));
        Ok(file)
    }

    /// Waits for the checks on this device class. Gives the campaign's remeasurements by then.
    fn wait(&self, device: &DeviceClass) -> Result<u64, Error> {
        let (mut poll, mut said_at, mut unblocked_at) = (FIRST_POLL, None::<Instant>, Instant::now());
        while !self.signals.arrived() {
            let progress = self.progress()?;
            let due = [device, &DeviceClass::any()]
                .into_iter()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .filter_map(|class| progress.due.get(class))
                .sum::<u64>();
            // A check can unseat a winner, and the campaign then holds new finals before it finishes again.
            let is_settling = progress.due.is_empty() && !progress.is_tuning && !progress.state.has_ended();
            if due == 0 && !is_settling {
                return Ok(progress.remeasurements);
            }
            if !progress.is_blocked {
                unblocked_at = Instant::now();
            }
            self.require_headway(&progress, unblocked_at)?;
            if due > 0 && said_at.is_none_or(|at| at.elapsed() >= PROGRESS_LINE) {
                note(&format!("{} to make, each beside its shape's winner.", count(due, "measurement")));
                progress
                    .obstacles
                    .iter()
                    .filter(|_| said_at.is_some())
                    .for_each(|obstacle| note(&format!("Waiting: {obstacle}")));
                said_at = Some(Instant::now());
            }
            thread::sleep(poll);
            poll = (poll * 2).min(LONGEST_POLL);
        }
        Err(Error::Interrupted("nothing is lost, and the same command resumes".to_owned()))
    }

    fn require_headway(&self, progress: &DispatchProgress, unblocked_at: Instant) -> Result<(), Error> {
        let problem = match self.embedded {
            _ if progress.state == CampaignState::Cancelled => "the campaign was cancelled".to_owned(),
            Some(embedded) if embedded.has_failed() => "the scheduler or a measurer failed".to_owned(),
            Some(_) if unblocked_at.elapsed() > BLOCKED_LIMIT => progress.obstacles.join("; "),
            None if !self.access()?.is_live() => "the process that ran the campaign has ended".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::Failed(format!("{problem}\nNothing is lost, and the same command resumes.")))
    }
}
