//! The pages that a browser sees.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Extension;
use axum::extract::{Path, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::response::Html;
use maud::Markup;
use tunefleet_common::lock;
use tunefleet_core::view::FamilyList;

use super::route::Route;
use super::state::ApiState;
use super::support::blocking;
use crate::api::ApiError;
use crate::report::{self, Outage, PageMode};

/// A page refreshes every few seconds, and a large family's plots take about one to work out. So they are kept for this
/// many times as long as they took.
const PLOT_LIFETIMES: u32 = 10;

/// Each campaign's family plots, and until when they are shown.
type PlotCache = Arc<Mutex<HashMap<String, (Markup, Instant)>>>;

pub(super) fn routes() -> Vec<Route<ApiState>> {
    vec![
        Route::get("/", overview)
            .named("pages", "get_overview_page", "Show the campaigns and measurers in a browser")
            .about("It has the live campaigns, and the 100 that ended last.")
            .answers_raw(StatusCode::OK, "text/html", "The page."),
        Route::get("/campaigns/{campaign}", campaign.layer(Extension(PlotCache::default())))
            .named("pages", "get_campaign_page", "Show a campaign's live report in a browser")
            .answers_raw(StatusCode::OK, "text/html", "The page."),
    ]
}

async fn overview(State(api): State<ApiState>) -> Result<Html<String>, ApiError> {
    blocking(move || {
        let (campaigns, left_out, measurers, outage) = api.scheduler.consult(|catalog| {
            let (recent, mut campaigns) = catalog.recent()?;
            let left_out = recent.archived.saturating_sub(recent.latest.len() as u64);
            campaigns.extend(catalog.live_summaries());
            campaigns.sort_by(|a, b| a.status.campaign.cmp(&b.status.campaign));
            Ok((campaigns, left_out, catalog.scheduler().measurers(), Outage::of(catalog.scheduler())))
        })?;
        Ok(Html(report::overview(&campaigns, left_out, &measurers, &outage)))
    })
    .await
}

async fn campaign(
    State(api): State<ApiState>,
    Extension(cache): Extension<PlotCache>,
    Path(name): Path<String>,
) -> Result<Html<String>, ApiError> {
    blocking(move || {
        let (content, outage) = api
            .scheduler
            .inspect_campaign(&name, |scheduler, name| Ok((scheduler.report(name)?, Outage::of(scheduler))))?;
        let has_families = !content.status.families.is_empty();
        let plots =
            if has_families { family_plots(&api, &cache, &content.status.campaign)? } else { Markup::default() };
        Ok(Html(report::campaign(&content, &plots, PageMode::Live, &outage)))
    })
    .await
}

/// The event loop only copies the results out. The lock makes other readers wait for these plots, not draw their own.
fn family_plots(api: &ApiState, cache: &PlotCache, campaign: &str) -> Result<Markup, ApiError> {
    let mut cache = lock(cache);
    let started = Instant::now();
    cache.retain(|_, (_, until)| started < *until);
    if let Some((plots, _)) = cache.get(campaign) {
        return Ok(plots.clone());
    }
    let families =
        api.scheduler.inspect_campaign(campaign, |scheduler, name| FamilyList::of(scheduler.campaign(name)?, None))?;
    let plots = report::families(&families);
    cache.insert(campaign.to_owned(), (plots.clone(), Instant::now() + started.elapsed() * PLOT_LIFETIMES));
    Ok(plots)
}
