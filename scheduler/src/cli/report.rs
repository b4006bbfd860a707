//! `tunefleet report`.

use std::path::PathBuf;

use maud::Markup;
use tunefleet_core::view::CampaignReport;

use super::location::CampaignLocation;
use super::output::note;
use crate::api::Query;
use crate::error::Error;
use crate::report::{self, Outage, PageMode};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet report --output report.html")]
pub(super) struct WriteReport {
    /// May be left out where there is one campaign
    campaign: Option<String>,
    /// The HTML file to write. It needs no other file and no network
    #[arg(long, short, env = "TUNEFLEET_OUTPUT", value_name = "FILE.html")]
    output: PathBuf,
    #[command(flatten)]
    location: CampaignLocation,
}

impl WriteReport {
    pub(super) fn run(self) -> Result<(), Error> {
        let access = self.location.open()?;
        let campaign = access.campaign(self.campaign)?;
        let content: CampaignReport = access.ask(&Query::Report { campaign: campaign.clone() })?;
        // A scheduler of an earlier release names no family, and has no such query.
        let plots = if content.status.families.is_empty() {
            Markup::default()
        } else {
            report::families(&access.ask(&Query::Families { campaign, family: None })?)
        };
        let page = report::campaign(&content, &plots, PageMode::File, &Outage::default());
        let output = self.output.display();
        std::fs::write(&self.output, page).map_err(|error| Error::Failed(format!("cannot write {output}: {error}")))?;
        note(&format!("Wrote {output}."));
        Ok(())
    }
}
