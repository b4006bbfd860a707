//! `export` and `history`.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tunefleet_core::view::{BestRecord, Status};

use super::location::CampaignLocation;
use super::operate::TaskName;
use super::output::{note, print, print_json};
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
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tunefleet export --format best > best.json\n  \
                        tunefleet export --format header --task gemm > gemm_tuned.h")]
pub(super) struct Export {
    /// May be left out where there is one campaign
    campaign: Option<String>,
    /// What to print
    #[arg(long, env = "TUNEFLEET_FORMAT")]
    format: ExportFormat,
    /// Only this task, by name or id
    #[arg(long, env = "TUNEFLEET_TASK", value_name = "NAME")]
    task: Option<String>,
    #[command(flatten)]
    location: CampaignLocation,
}

type Source<'a> = &'a (dyn CampaignAccess + 'static);

impl Export {
    pub(super) fn run(self) -> Result<(), Error> {
        let access = &*self.location.open()?;
        let (campaign, task) = (access.campaign(self.campaign)?, self.task);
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
        }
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
            let example = tasks.first().map_or("NAME", |task| &task.name);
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
        print(&entries.iter().flat_map(|entry| [entry.get(), "\n"]).collect::<String>())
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
