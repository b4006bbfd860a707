//! The routes that submit, show and command campaigns.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Path, Query as Parameters, Request, State};
use axum::http::StatusCode;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tunefleet_common::limits;
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::value::Values;
use tunefleet_core::Command;

use super::state::ApiState;
use super::support::{ApiResult, blocking, no_route, read_body};
use crate::api::{ApiError, MAX_SPEC_BYTES, Page, Query, VALIDATION_TIMEOUT};

/// Validation builds search spaces, so only two run at once, to leave cores and memory to the scheduler.
static VALIDATIONS: Semaphore = Semaphore::const_new(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    task: Option<String>,
    family: Option<String>,
    #[serde(default)]
    from: usize,
    limit: Option<usize>,
}

pub(super) async fn status(State(api): State<ApiState>, Path(campaign): Path<String>) -> ApiResult {
    api.ask(Query::Status { campaign }).await
}

pub(super) async fn view(
    State(api): State<ApiState>,
    Path((campaign, what)): Path<(String, String)>,
    Parameters(filter): Parameters<Filter>,
) -> ApiResult {
    let Filter { task, family, from, limit } = filter;
    api.ask(match what.as_str() {
        "explain" => Query::Explain { campaign, task },
        "report" => Query::Report { campaign },
        "best" => Query::Best { campaign, task },
        "families" => Query::Families { campaign, family },
        "dispatch-progress" => Query::DispatchProgress { campaign },
        "trials" => Query::Trials { campaign, task, page: Page { from, limit } },
        _ => return Err(no_route()),
    })
    .await
}

pub(super) async fn history(
    State(api): State<ApiState>,
    Path((campaign, task)): Path<(String, String)>,
    Parameters(page): Parameters<Page>,
) -> ApiResult {
    api.ask(Query::History { campaign, task, page }).await
}

pub(super) async fn operate(
    State(api): State<ApiState>,
    Path((campaign, action)): Path<(String, String)>,
) -> ApiResult {
    api.command(match action.as_str() {
        "pause" => Command::Pause { campaign },
        "resume" => Command::Resume { campaign },
        "repair" => Command::Repair { campaign },
        "cancel" => Command::Cancel { campaign },
        _ => return Err(no_route()),
    })
    .await
}

pub(super) async fn operate_task(
    State(api): State<ApiState>,
    Path((campaign, task, action)): Path<(String, String, String)>,
) -> ApiResult {
    api.command(match action.as_str() {
        "retire" => Command::Retire { campaign, task },
        "revive" => Command::Revive { campaign, task },
        _ => return Err(no_route()),
    })
    .await
}

pub(super) async fn measure(
    State(api): State<ApiState>,
    Path((campaign, family)): Path<(String, String)>,
    request: Request,
) -> ApiResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        configs: Vec<Values>,
    }
    let Body { configs } = serde_json::from_slice(&read_body(request, limits::ROUND_BYTES).await?)
        .map_err(|error| ApiError::bad_request(format!("the body must be {{\"configs\": [...]}}: {error}")))?;
    api.command(Command::Measure { campaign, family, configs }).await
}

pub(super) async fn delete(State(api): State<ApiState>, Path(campaign): Path<String>) -> ApiResult {
    api.command(Command::Delete { campaign }).await
}

pub(super) async fn void(State(api): State<ApiState>, Path(host): Path<String>) -> ApiResult {
    api.command(Command::Void { host }).await
}

#[derive(Deserialize)]
pub(super) struct SubmitOptions {
    #[serde(default)]
    replace: bool,
}

pub(super) async fn submit(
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
