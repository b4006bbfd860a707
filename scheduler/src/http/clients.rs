//! The routes for clients that own a task's search.

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use tunefleet_common::ids::FileHash;
use tunefleet_common::spec::ClientAnswer;
use tunefleet_core::Command;
use tunefleet_core::view::Grants;

use super::route::Route;
use super::state::ApiState;
use super::support::{ApiResult, blocking, json, read_body};
use crate::api::{ApiError, BYTES, MAX_SPEC_BYTES};
use crate::journal::JournalError;

pub(super) fn routes() -> Vec<Route<ApiState>> {
    vec![
        Route::get("/v1/campaigns/{campaign}/grants", grants)
            .named("searches", "get_grants", "Ask which tasks want candidates")
            .about(
                "A client owns the search of a task with `search = \"client\"`. It polls this, sends candidates for the \
                 first grant whose task it searches, and polls again, until `state` is `finished` or `cancelled`. A task \
                 has no grant until a measurer serves it.",
            )
            .answers::<Grants>(StatusCode::OK, "The grants."),
        Route::post("/v1/campaigns/{campaign}/tasks/{task}/candidates", answer)
            .named("searches", "propose_candidates", "Send candidates for a task")
            .about(
                "Store their files first. A configuration holds at most 256 values and 64 KiB, and at most 10,000 of a \
                 task's candidates may wait for a round. If all were sent before, the result is `unchanged`.",
            )
            .takes::<ClientAnswer>("The candidates.", MAX_SPEC_BYTES)
            .answers_receipt()
            .refuses(
                StatusCode::CONFLICT,
                "The files in `missing_files` are not stored, a candidate is faulty, too many wait, or the task's search \
                 is the scheduler's. None of the candidates is stored.",
            )
            .refuses(StatusCode::INSUFFICIENT_STORAGE, "The journal has no room for the candidates."),
        Route::get("/v1/files/{hash}", download)
            .named("files", "get_file", "Get a stored file")
            .about("Trials and winners give the hashes of their `files`.")
            .answers_raw(StatusCode::OK, BYTES, "The file.")
            .refuses(StatusCode::NOT_FOUND, "There is no such file."),
    ]
}

async fn grants(State(api): State<ApiState>, Path(campaign): Path<String>) -> ApiResult {
    let grants =
        blocking(move || Ok(api.scheduler.inspect_campaign(&campaign, |scheduler, name| scheduler.grants(name))?))
            .await?;
    Ok(json(StatusCode::OK, serde_json::to_string(&grants).expect("views have only text keys")))
}

async fn answer(
    State(api): State<ApiState>,
    Path((campaign, task)): Path<(String, String)>,
    request: Request,
) -> ApiResult {
    let body = read_body(request, MAX_SPEC_BYTES).await?;
    let answer = blocking(move || {
        serde_json::from_slice(&body).map_err(|error| {
            ApiError::bad_request(format!(
                "the body is not a list of `candidates`, each with a `config` of numbers, booleans, text, nulls \
                 and lists: {error}"
            ))
        })
    });
    api.command(Command::Answer { campaign, task, answer: answer.await? }).await
}

async fn download(State(api): State<ApiState>, Path(hash): Path<FileHash>) -> ApiResult {
    blocking(move || {
        let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no file {hash}"));
        let length = api.files.length(hash).map_err(unavailable)?.ok_or_else(missing)?;
        let content = api.files.read(hash, 0, length).map_err(unavailable)?;
        let headers = [(CONTENT_TYPE, BYTES), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
        Ok((headers, content).into_response())
    })
    .await
}

fn unavailable(error: JournalError) -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error)
}
