//! The routes that show campaigns and measurers.

use axum::extract::{Path, Query as Parameters, State};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use tunefleet_core::view::{
    BestRecord, CampaignReport, DispatchProgress, Explanation, FamilyList, HistoryEntry, Status, TrialLine,
};

use super::route::Route;
use super::state::ApiState;
use super::support::ApiResult;
use crate::api::{CampaignList, MeasurerList, Page, Paged, Query};

/// Every view of a campaign accepts all of these, and its route lists those that it heeds.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Filter {
    /// Only the task with this name, alias or id, or the shapes of the family with this name.
    task: Option<String>,
    /// Only the family with this name.
    family: Option<String>,
    #[serde(default)]
    from: usize,
    limit: Option<usize>,
}

pub(super) fn routes() -> Vec<Route<ApiState>> {
    vec![
        Route::get("/v1/campaigns", |State(api): State<ApiState>| api.ask(Query::Campaigns))
            .named("campaigns", "list_campaigns", "List the campaigns")
            .about("It has every campaign that ever ended, so its cost grows with them. To follow one, poll its status.")
            .answers::<CampaignList>(StatusCode::OK, "The campaigns."),
        Route::get("/v1/campaigns/{campaign}", status)
            .named("campaigns", "get_status", "Show where a campaign stands")
            .answers::<Status>(StatusCode::OK, "The status, as `tunefleet status --json` prints it."),
        view("/v1/campaigns/{campaign}/explain", |campaign, Filter { task, .. }| Query::Explain { campaign, task })
            .named("campaigns", "get_explanation", "Say why each task is or is not getting trials")
            .query::<Filter>(&["task"])
            .answers::<Explanation>(StatusCode::OK, "The explanation."),
        view("/v1/campaigns/{campaign}/dispatch-progress", |campaign, _| Query::DispatchProgress { campaign })
            .named("campaigns", "get_dispatch_progress", "Show how many of the requested measurements are due")
            .about("`measure_family` requests them.")
            .answers::<DispatchProgress>(StatusCode::OK, "The progress."),
        view("/v1/campaigns/{campaign}/best", |campaign, Filter { task, .. }| Query::Best { campaign, task })
            .named("results", "get_best", "Get each task's winner")
            .query::<Filter>(&["task"])
            .answers::<BestRecord>(StatusCode::OK, "The winners so far."),
        view("/v1/campaigns/{campaign}/trials", |campaign, Filter { task, from, limit, .. }| Query::Trials {
            campaign,
            task,
            page: Page { from, limit },
        })
        .named("results", "list_trials", "List a campaign's trials")
        .about("They come in the order settled, with no remeasurements.")
        .query::<Filter>(&["task"])
        .query::<Page>(&["from", "limit"])
        .answers::<Paged<TrialLine>>(StatusCode::OK, "A page of trials."),
        Route::get("/v1/campaigns/{campaign}/tasks/{task}/history", history)
            .named("results", "list_history", "List a task's cost history")
            .about("Besides the task's trials, it has the results that were reused, and those that no longer count.")
            .query::<Page>(&["from", "limit"])
            .answers::<Paged<HistoryEntry>>(StatusCode::OK, "A page of the history."),
        view("/v1/campaigns/{campaign}/families", |campaign, Filter { family, .. }| Query::Families {
            campaign,
            family,
        })
        .named("results", "list_families", "Get each family's shapes and results")
        .about(
            "A family comes once for each device class. Void results, and compilations that were cut off, are left out. \
             The server chooses no configurations: `tunefleet export --format dispatch` makes its file from this answer.",
        )
        .query::<Filter>(&["family"])
        .answers::<FamilyList>(StatusCode::OK, "The families."),
        view("/v1/campaigns/{campaign}/report", |campaign, _| Query::Report { campaign })
            .named("results", "get_report", "Get the figures behind a campaign's report")
            .answers::<CampaignReport>(StatusCode::OK, "The status, the explanation, the curves and the failures."),
        Route::get("/v1/measurers", |State(api): State<ApiState>| api.ask(Query::Measurers))
            .named("fleet", "list_measurers", "List the live measurers")
            .answers::<MeasurerList>(StatusCode::OK, "The measurers."),
    ]
}

fn view(path: &'static str, query: fn(String, Filter) -> Query) -> Route<ApiState> {
    Route::get(path, move |State(api): State<ApiState>, Path(campaign), Parameters(filter)| {
        api.ask(query(campaign, filter))
    })
}

async fn status(State(api): State<ApiState>, Path(campaign): Path<String>) -> ApiResult {
    api.ask(Query::Status { campaign }).await
}

async fn history(
    State(api): State<ApiState>,
    Path((campaign, task)): Path<(String, String)>,
    Parameters(page): Parameters<Page>,
) -> ApiResult {
    api.ask(Query::History { campaign, task, page }).await
}
