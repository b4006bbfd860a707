//! `export` and `history`.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tunefleet_common::dispatch::c_header;
use tunefleet_core::view::{BestRecord, Status};

use super::dispatch::FamilyOptions;
use super::location::{CampaignLocation, is_inherited};
use super::measure::MeasureOptions;
use super::operate::TaskName;
use super::output::{note, print, print_json, print_json_text, shell_word};
use crate::access::CampaignAccess;
use crate::api::{Page, Paged, Query};
use crate::error::Error;
use crate::export::{csv, header, t4};

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// JSON Lines: one trial a line, in the order settled
    Trials,
    /// JSON: each task's winner, to keep beside the source and test with `check --best`
    Best,
    /// The trials as a table, safe to open in a spreadsheet
    Csv,
    /// One task's results in the T4 format of other autotuners
    T4,
    /// The winners as C and C++ macros
    Header,
    /// JSON: for each family, a few configurations and a rule that `pick` follows for any shape
    Dispatch,
    /// The same as a header with a C function for each family
    C,
    /// One family's winners, keyed by its one varying size, as vLLM reads them
    Vllm,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tunefleet export --format best > best.json\n  \
                        tunefleet export --format header --task gemm > gemm_tuned.h\n  \
                        tunefleet export --format dispatch --max-configs 4 --measure > dispatch.json")]
pub(super) struct Export {
    /// May be left out where there is one campaign
    campaign: Option<String>,
    /// What to print
    #[arg(long, env = "TUNEFLEET_FORMAT")]
    format: ExportFormat,
    /// Only this task, by name or id, or this family's shapes
    #[arg(long, env = "TUNEFLEET_TASK", value_name = "NAME")]
    task: Option<String>,
    #[command(flatten)]
    location: CampaignLocation,
    #[command(flatten)]
    families: FamilyOptions,
    #[command(flatten)]
    measuring: MeasureOptions,
}

type Source<'a> = &'a (dyn CampaignAccess + 'static);

impl Export {
    pub(super) fn run(self) -> Result<(), Error> {
        self.check_flags()?;
        let access = &*self.location.clone().open()?;
        let campaign = access.campaign(self.campaign)?;
        let task = self.families.given_family().map(str::to_owned).or(self.task);
        let dispatch_file = || {
            if self.measuring.measure {
                self.measuring.measured_file(&self.location, &campaign, &self.families)
            } else {
                self.families.dispatch_file(access, &campaign)
            }
        };
        let trials = |page| Query::Trials { campaign: campaign.clone(), task: task.clone(), page };
        match self.format {
            ExportFormat::Trials => print_pages(access, trials),
            ExportFormat::Csv => print(&csv::render(&all_pages(access, trials)?)).map(drop),
            ExportFormat::Best => print_json(&winners(access, campaign, task)?),
            ExportFormat::Header => print(&header::render(&winners(access, campaign, task)?)).map(drop),
            ExportFormat::T4 => {
                let task = task.map_or_else(|| only_task(access, &campaign), Ok)?;
                let history = |page| Query::History { campaign: campaign.clone(), task: task.clone(), page };
                print_json(&t4::document(&all_pages(access, history)?))
            }
            ExportFormat::Dispatch => print_json_text(&dispatch_file()?.to_json()).map(drop),
            ExportFormat::C => print(&c_header(&dispatch_file()?).map_err(Error::Failed)?).map(drop),
            ExportFormat::Vllm => print_json_text(&self.families.vllm_file(access, &campaign)?).map(drop),
        }
    }

    /// Refuses a flag that the format would ignore.
    fn check_flags(&self) -> Result<(), Error> {
        let task = self.task.as_ref().filter(|task| !is_inherited("TUNEFLEET_TASK", task)).map(|_| "--task");
        let measure =
            (self.measuring.measure && std::env::var_os("TUNEFLEET_MEASURE").is_none()).then_some("--measure");
        let ignored = match self.format {
            ExportFormat::Dispatch | ExportFormat::C => task,
            ExportFormat::Vllm => task.or(measure),
            _ if task.and(self.families.given_family()).is_some() => {
                return Err(Error::BadInput("give --task or --family, not both".to_owned()));
            }
            _ => self.families.first_given().or(measure),
        };
        ignored.map_or(Ok(()), |flag| {
            Err(Error::BadInput(format!(
                "{flag} does not apply to this format; `tunefleet export --help` says which do"
            )))
        })
    }
}

fn winners(access: Source<'_>, campaign: String, task: Option<String>) -> Result<BestRecord, Error> {
    let record: BestRecord = access.ask(&Query::Best { campaign, task })?;
    if !record.missing.is_empty() {
        note(&format!("warning: no valid result for {}", record.missing.join(", ")));
    }
    Ok(record)
}

fn only_task(access: Source<'_>, campaign: &str) -> Result<String, Error> {
    let status: Status = access.ask(&Query::Status { campaign: campaign.to_owned() })?;
    match status.tasks.as_slice() {
        [task] => Ok(task.id.to_string()),
        tasks => {
            let example = shell_word(tasks.first().map_or("NAME", |task| &task.name));
            Err(Error::BadInput(format!(
                "a T4 file holds one task and there are {}; choose one, as in --task {example}",
                tasks.len()
            )))
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet history resnet conv1")]
pub(super) struct HistoryCommand {
    #[command(flatten)]
    name: TaskName,
    #[command(flatten)]
    location: CampaignLocation,
}

impl HistoryCommand {
    pub(super) fn run(self) -> Result<(), Error> {
        let access = &*self.location.open()?;
        let (campaign, task) = self.name.resolve(access)?;
        print_pages(access, |page| Query::History { campaign: campaign.clone(), task: task.clone(), page })
    }
}

/// Hands `take` one page after another, for as long as it answers true.
fn each_page<T: DeserializeOwned>(
    access: Source<'_>,
    query: impl Fn(Page) -> Query,
    mut take: impl FnMut(Vec<T>) -> Result<bool, Error>,
) -> Result<(), Error> {
    let mut next = Some(0);
    while let Some(from) = next {
        let page: Paged<T> = access.ask(&query(Page { from, limit: None }))?;
        next = if take(page.entries)? { page.next } else { None };
    }
    Ok(())
}

fn print_pages(access: Source<'_>, query: impl Fn(Page) -> Query) -> Result<(), Error> {
    each_page(access, query, |entries: Vec<Box<RawValue>>| {
        print_json_text(&entries.iter().flat_map(|entry| [entry.get(), "\n"]).collect::<String>())
    })
}

fn all_pages<T: DeserializeOwned>(access: Source<'_>, query: impl Fn(Page) -> Query) -> Result<Vec<T>, Error> {
    let mut all = Vec::new();
    each_page(access, query, |entries| {
        all.extend(entries);
        Ok(true)
    })?;
    Ok(all)
}
