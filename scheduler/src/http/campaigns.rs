//! The routes that submit and command campaigns.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Path, Query as Parameters, Request, State};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tunefleet_common::limits;
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::value::Values;
use tunefleet_core::Command;

use super::route::Route;
use super::state::ApiState;
use super::support::{ApiResult, blocking, read_body};
use crate::api::{ApiError, CommandResponse, MAX_SPEC_BYTES, VALIDATION_TIMEOUT};

/// Validation builds search spaces, so only two run at once, to leave cores and memory to the scheduler.
static VALIDATIONS: Semaphore = Semaphore::const_new(2);

pub(super) fn routes() -> Vec<Route<ApiState>> {
    vec![
        Route::put("/v1/campaigns/{campaign}", submit)
            .named("campaigns", "submit_campaign", "Create or amend a campaign")
            .about(
                "The body is a campaign file as `tunefleet submit` resolves it: values are listed, and files are named by \
                 hash. Its `name` must be the one in the path. The server checks it again, and if a task's `id` is not the \
                 hash of its content, the error gives the right one. **A campaign runs its code on the measurers.**",
            )
            .query::<SubmitOptions>(&["replace"])
            .takes::<CampaignSpec>("The campaign.", MAX_SPEC_BYTES)
            .answers::<CommandResponse>(StatusCode::CREATED, "The campaign is new.")
            .answers::<CommandResponse>(StatusCode::OK, "The campaign was amended, or was like this already.")
            .refuses(
                StatusCode::CONFLICT,
                "The files in `missing_files` are not stored: store them, and submit again. Or the name is taken, and \
                 `replace` is not set.",
            )
            .refuses(StatusCode::INSUFFICIENT_STORAGE, "The journal has no room for the campaign."),
        on_campaign("/v1/campaigns/{campaign}/pause", |campaign| Command::Pause { campaign })
            .named("campaigns", "pause_campaign", "Issue no more rounds for a campaign until it is resumed")
            .refuses(StatusCode::CONFLICT, "The campaign has ended."),
        on_campaign("/v1/campaigns/{campaign}/resume", |campaign| Command::Resume { campaign })
            .named("campaigns", "resume_campaign", "Continue a paused or cancelled campaign")
            .refuses(StatusCode::CONFLICT, "The campaign has finished."),
        on_campaign("/v1/campaigns/{campaign}/cancel", |campaign| Command::Cancel { campaign })
            .named("campaigns", "cancel_campaign", "End a campaign and keep its results"),
        on_campaign("/v1/campaigns/{campaign}/repair", |campaign| Command::Repair { campaign })
            .named("campaigns", "repair_campaign", "Keep the part of a damaged campaign that comes before the damage")
            .about("The scheduler saves the rest. A campaign that is not damaged is `unchanged`."),
        Route::delete("/v1/campaigns/{campaign}", delete)
            .named("campaigns", "delete_campaign", "Remove a campaign and its cost histories for good")
            .answers_receipt()
            .refuses(StatusCode::CONFLICT, "The campaign is running."),
        on_task("/v1/campaigns/{campaign}/tasks/{task}/retire", |campaign, task| Command::Retire { campaign, task })
            .named("campaigns", "retire_task", "Give a task no more trials")
            .about("`task` may also name a family, which stands for each of its shapes."),
        on_task("/v1/campaigns/{campaign}/tasks/{task}/revive", |campaign, task| Command::Revive { campaign, task })
            .named("campaigns", "revive_task", "Give a retired task trials again, with its whole patience")
            .about("`task` may also name a family, which stands for those of its shapes that can go on.")
            .refuses(
                StatusCode::CONFLICT,
                "The task has no configuration left, has met its target, or has a default that fails.",
            ),
        Route::post("/v1/campaigns/{campaign}/families/{family}/measure", measure)
            .named("campaigns", "measure_family", "Measure configurations on each shape of a family")
            .about(
                "Each is timed side by side with the winner of every shape that has one and allows it. These are \
                 remeasurements, not trials. A finished campaign runs until they are in; `get_dispatch_progress` says \
                 how many are due.",
            )
            .takes::<MeasureRequest>("The configurations.", limits::ROUND_BYTES)
            .answers_receipt()
            .refuses(
                StatusCode::CONFLICT,
                "The campaign is cancelled, there are too many configurations, or one of them suits no shape.",
            )
            .refuses(StatusCode::INSUFFICIENT_STORAGE, "The journal has no room for the request."),
        Route::post("/v1/hosts/{host}/void", void)
            .named("fleet", "void_host", "Withdraw every result that a machine gave")
            .about("This holds for all campaigns, and reopens the tasks that rested on those results.")
            .answers_receipt()
            .refuses(StatusCode::NOT_FOUND, "No result and no live measurer is from this host."),
    ]
}

fn on_campaign(path: &'static str, command: fn(String) -> Command) -> Route<ApiState> {
    Route::post(path, move |State(api): State<ApiState>, Path(campaign)| api.command(command(campaign)))
        .answers_receipt()
}

fn on_task(path: &'static str, command: fn(String, String) -> Command) -> Route<ApiState> {
    Route::post(path, move |State(api): State<ApiState>, Path((campaign, task))| api.command(command(campaign, task)))
        .answers_receipt()
}

/// The configurations to measure on a family's shapes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MeasureRequest {
    /// At most 256. Each gives the value of each parameter, by its name.
    configs: Vec<Values>,
}

async fn measure(
    State(api): State<ApiState>,
    Path((campaign, family)): Path<(String, String)>,
    request: Request,
) -> ApiResult {
    let MeasureRequest { configs } = serde_json::from_slice(&read_body(request, limits::ROUND_BYTES).await?)
        .map_err(|error| ApiError::bad_request(format!("the body must be {{\"configs\": [...]}}: {error}")))?;
    api.command(Command::Measure { campaign, family, configs }).await
}

async fn delete(State(api): State<ApiState>, Path(campaign): Path<String>) -> ApiResult {
    api.command(Command::Delete { campaign }).await
}

async fn void(State(api): State<ApiState>, Path(host): Path<String>) -> ApiResult {
    api.command(Command::Void { host }).await
}

#[derive(Deserialize, JsonSchema)]
struct SubmitOptions {
    /// Whether it may take the place of a campaign of this name that has not ended and shares no task with it. That one is
    /// most likely another user's.
    #[serde(default)]
    replace: bool,
}

async fn submit(
    State(api): State<ApiState>,
    Path(campaign): Path<String>,
    Parameters(options): Parameters<SubmitOptions>,
    request: Request,
) -> ApiResult {
    let body = read_body(request, MAX_SPEC_BYTES).await?;
    let started = Instant::now();
    let Ok(Ok(permit)) = tokio::time::timeout(VALIDATION_TIMEOUT / 2, VALIDATIONS.acquire()).await else {
        return Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "it is busy checking other campaigns; submit again",
        ));
    };
    let spec = blocking(move || {
        // The permit moves into the work, which goes on even if the client hangs up.
        let _permit = permit;
        let spec: CampaignSpec = serde_json::from_slice(&body)
            .map_err(|error| ApiError::bad_request(format!("the body is not a campaign: {error}")))?;
        if spec.name != campaign {
            return Err(ApiError::bad_request("the campaign's name differs from the one in the path"));
        }
        spec.validate_while(|| started.elapsed() < VALIDATION_TIMEOUT).map(|()| spec).map_err(ApiError::bad_request)
    });
    api.command(Command::submit(Arc::new(spec.await?), options.replace)).await
}
