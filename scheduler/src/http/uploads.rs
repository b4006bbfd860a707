//! The routes that store files. One that will not fit is refused before its body is taken in.

use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::EXPECT;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit};
use tunefleet_common::ids::FileHash;
use tunefleet_common::limits;

use super::route::Route;
use super::state::ApiState;
use super::support::{ApiResult, blocking, declared_length, json, read_body};
use crate::api::ApiError;
use crate::journal::JournalError;

const MAX_BYTES: usize = limits::FILE_BYTES as usize;
/// Files up to this size never wait for a larger one.
const SMALL_BYTES: usize = 16 << 20;
/// Shorter than a client's 20 s timeout.
const MEMORY_WAIT: Duration = Duration::from_secs(15);

/// A body is held whole until it is stored. This counts the bytes of the large ones, so that they cannot together use up
/// the scheduler's memory.
static MEMORY: Semaphore = Semaphore::const_new(2 * MAX_BYTES);

/// A file that the scheduler now holds.
#[derive(Serialize, JsonSchema)]
struct StoredFile {
    hash: FileHash,
}

pub(super) fn routes() -> Vec<Route<ApiState>> {
    let upload = |route: Route<ApiState>| {
        route.takes_bytes("The file.", MAX_BYTES).refuses(
            StatusCode::INSUFFICIENT_STORAGE,
            "The store has no room for the file. With `Expect: 100-continue`, one over 16 MiB is refused before it is sent.",
        )
    };
    vec![
        upload(Route::put("/v1/files/{hash}", put))
            .named("files", "put_file", "Store a file under its hash")
            .about("The hash must be that of the body. The file is removed with the last campaign that names it.")
            .answers_nothing(StatusCode::NO_CONTENT, "The file is stored."),
        upload(Route::post("/v1/files", post))
            .named("files", "post_file", "Store a file, and learn its hash")
            .about(
                "For clients that cannot compute BLAKE3 themselves. The file is removed with the last campaign that names it.",
            )
            .answers::<StoredFile>(StatusCode::OK, "The file is stored."),
    ]
}

async fn put(State(api): State<ApiState>, Path(hash): Path<FileHash>, request: Request) -> ApiResult {
    store(api, request, Some(hash)).await.map(|_| StatusCode::NO_CONTENT.into_response())
}

async fn post(State(api): State<ApiState>, request: Request) -> ApiResult {
    let hash = store(api, request, None).await?;
    Ok(json(StatusCode::OK, serde_json::to_string(&StoredFile { hash }).expect("it has only text keys")))
}

async fn store(api: ApiState, request: Request, stated: Option<FileHash>) -> Result<FileHash, ApiError> {
    let permit = match reserve(&api, declared_length(&request, MAX_BYTES)?).await {
        Ok(permit) => permit,
        Err(refusal) => {
            discard(request).await;
            return Err(refusal);
        }
    };
    let content = read_body(request, MAX_BYTES).await?;
    blocking(move || {
        let (_permit, hash) = (permit, FileHash::of(&content));
        if stated.is_some_and(|stated| stated != hash) {
            return Err(ApiError::bad_request("the path must end in the BLAKE3 hash of the body"));
        }
        api.files.put(hash, &content).map(|()| hash).map_err(not_stored)
    })
    .await
}

async fn reserve(api: &ApiState, declared: Option<usize>) -> Result<Option<SemaphorePermit<'static>>, ApiError> {
    let bytes = declared.unwrap_or(MAX_BYTES);
    if bytes <= SMALL_BYTES {
        return Ok(None);
    }
    let files = api.files.clone();
    blocking(move || files.check_room(declared.unwrap_or(0)).map_err(not_stored)).await?;
    match tokio::time::timeout(MEMORY_WAIT, MEMORY.acquire_many(bytes as u32)).await {
        Ok(Ok(permit)) => Ok(Some(permit)),
        _ => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "it is busy with other large uploads; submit again")),
    }
}

/// A client that is still sending would see a broken connection in place of the refusal. One that sent `Expect` waits.
async fn discard(request: Request) {
    if !request.headers().contains_key(EXPECT) {
        let (mut pieces, mut bytes) = (request.into_body().into_data_stream(), 0);
        while bytes <= MAX_BYTES
            && let Some(Ok(piece)) = pieces.next().await
        {
            bytes += piece.len();
        }
    }
}

fn not_stored(error: JournalError) -> ApiError {
    let needs_a_person = matches!(error, JournalError::Broken(_));
    ApiError::new(
        if needs_a_person { StatusCode::INSUFFICIENT_STORAGE } else { StatusCode::SERVICE_UNAVAILABLE },
        error,
    )
}
