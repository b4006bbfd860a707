//! The questions that can be asked of a scheduler, and their answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_core::archive::Summary;
use tunefleet_core::fact::StopReason;
use tunefleet_core::view::{BestRecord, CampaignState, FamilyList, HistoryEntry, Status, TrialLine};
use tunefleet_core::{CommandError, DamagedCampaign, Scheduler};

use crate::driver::{Catalog, CatalogError};

#[derive(Clone, Debug)]
pub(crate) enum Query {
    Campaigns,
    Measurers,
    Status { campaign: String },
    Report { campaign: String },
    Explain { campaign: String, task: Option<String> },
    Best { campaign: String, task: Option<String> },
    Families { campaign: String, family: Option<String> },
    DispatchProgress { campaign: String },
    Trials { campaign: String, task: Option<String>, page: Page },
    History { campaign: String, task: String, page: Page },
}

/// Which part of a long answer to give. Queries run on the scheduler's thread, so none may take long.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Page {
    /// How many entries to skip. For the next page, give the last page's `next`.
    #[serde(default)]
    #[schemars(range(max = usize::MAX))]
    pub(crate) from: usize,
    /// The most entries to give. The default is 10,000, and a value outside 1 to 10,000 counts as the nearer of those.
    #[schemars(range(max = usize::MAX))]
    pub(crate) limit: Option<usize>,
}

impl Page {
    const MAX_ENTRIES: usize = 10_000;

    fn limit(self) -> usize {
        self.limit.unwrap_or(Self::MAX_ENTRIES).clamp(1, Self::MAX_ENTRIES)
    }

    fn of<T>(self, entries: Vec<T>) -> Paged<T> {
        Paged { next: (entries.len() == self.limit()).then(|| self.from + entries.len()), entries }
    }
}

/// One page of a long list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub(crate) struct Paged<T> {
    pub(crate) entries: Vec<T>,
    /// The `from` of the next page. `None` on the last.
    pub(crate) next: Option<usize>,
}

/// The campaigns of a scheduler.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CampaignList {
    pub(crate) campaigns: Vec<CampaignSummary>,
    /// Those that are set aside. They have a list of their own, since they have none of a summary's figures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) damaged: Vec<DamagedCampaign>,
}

/// A campaign's main figures. Each means what it does in the campaign's status.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CampaignSummary {
    pub(crate) campaign: String,
    pub(crate) state: CampaignState,
    pub(crate) stop_reason: Option<StopReason>,
    /// How many tasks it has.
    pub(crate) tasks: usize,
    pub(crate) trials: u64,
    pub(crate) gpu_seconds: f64,
    pub(crate) latency_ms: f64,
    pub(crate) complete: bool,
    /// Results that no longer count.
    #[serde(default)]
    pub(crate) voided: u64,
}

impl CampaignList {
    pub(crate) fn json<'a>(
        summaries: impl Iterator<Item = &'a Summary>,
        damaged: impl Iterator<Item = &'a DamagedCampaign>,
    ) -> String {
        json(&Self { campaigns: summaries.map(CampaignSummary::from).collect(), damaged: damaged.cloned().collect() })
    }
}

impl From<&Summary> for CampaignSummary {
    fn from(&Summary { ref status, tasks, voided, .. }: &Summary) -> Self {
        let &Status { state, stop_reason, trials, gpu_seconds, latency_ms, complete, .. } = status;
        let campaign = status.campaign.clone();
        Self { campaign, state, stop_reason, tasks, trials, gpu_seconds, latency_ms, complete, voided }
    }
}

/// The live measurers of a scheduler.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MeasurerList {
    pub(crate) measurers: Vec<tunefleet_core::view::MeasurerView>,
}

impl Query {
    /// The one campaign that it asks about.
    pub(crate) fn campaign(&self) -> Option<&str> {
        match self {
            Self::Campaigns | Self::Measurers => None,
            Self::Status { campaign }
            | Self::Report { campaign }
            | Self::Explain { campaign, .. }
            | Self::Best { campaign, .. }
            | Self::Families { campaign, .. }
            | Self::DispatchProgress { campaign }
            | Self::Trials { campaign, .. }
            | Self::History { campaign, .. } => Some(campaign),
        }
    }

    /// Loads what it asks about.
    pub(crate) fn answer_from(&self, catalog: &mut Catalog<'_>) -> Result<String, CatalogError> {
        Ok(match self.campaign() {
            Some(campaign) => self.answer(catalog.with(campaign)?)?,
            None if matches!(self, Self::Campaigns) => {
                CampaignList::json(catalog.summaries()?.iter(), catalog.scheduler().damaged())
            }
            None => self.answer(catalog.scheduler())?,
        })
    }

    /// Answers from the campaigns in memory.
    pub(crate) fn answer(&self, scheduler: &Scheduler) -> Result<String, CommandError> {
        Ok(match self {
            Self::Campaigns => {
                let summaries = scheduler.campaigns().map(|campaign| scheduler.summary(&campaign.spec.name));
                CampaignList::json(summaries.collect::<Result<Vec<_>, _>>()?.iter(), scheduler.damaged())
            }
            Self::Measurers => json(&MeasurerList { measurers: scheduler.measurers() }),
            Self::Status { campaign } => json(&scheduler.status(campaign)?),
            Self::Report { campaign } => json(&scheduler.report(campaign)?),
            Self::Explain { campaign, task } => json(&scheduler.explain(campaign, task.as_deref())?),
            Self::Best { campaign, task } => json(&BestRecord::of(scheduler.campaign(campaign)?, task.as_deref())?),
            Self::Families { campaign, family } => {
                json(&FamilyList::of(scheduler.campaign(campaign)?, family.as_deref())?)
            }
            Self::DispatchProgress { campaign } => json(&scheduler.dispatch_progress(campaign)?),
            Self::Trials { campaign, task, page } => json(&page.of(TrialLine::page(
                scheduler.campaign(campaign)?,
                task.as_deref(),
                page.from,
                page.limit(),
            )?)),
            Self::History { campaign, task, page } => {
                json(&page.of(HistoryEntry::page(scheduler.campaign(campaign)?, task, page.from, page.limit())?))
            }
        })
    }
}

fn json(answer: &impl Serialize) -> String {
    serde_json::to_string(answer).expect("views have only text keys")
}
