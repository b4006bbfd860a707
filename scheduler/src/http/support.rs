//! What the handlers share: reading a body, running blocking work, and building a response.

use std::error::Error;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use super::connections::Stalled;
use crate::api::{ApiError, JSON};

pub(super) type ApiResult = Result<Response, ApiError>;

/// The length that the request states for its body, if any. A body that is too long is refused unread.
pub(super) fn declared_length(request: &Request, max_bytes: usize) -> Result<Option<usize>, ApiError> {
    let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared > Some(max_bytes) { Err(too_long(max_bytes)) } else { Ok(declared) }
}

pub(super) async fn read_body(request: Request, max_bytes: usize) -> Result<Bytes, ApiError> {
    declared_length(&request, max_bytes)?;
    let unfinished = |error: axum::Error| {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let is_stalled = causes.any(|cause| cause.is::<Stalled>());
        if is_stalled { ApiError::new(StatusCode::REQUEST_TIMEOUT, Stalled) } else { too_long(max_bytes) }
    };
    let (mut pieces, mut body) = (request.into_body().into_data_stream(), Vec::new());
    while let Some(piece) = pieces.try_next().await.map_err(unfinished)? {
        if body.len() + piece.len() > max_bytes {
            return Err(too_long(max_bytes));
        }
        body.extend_from_slice(&piece);
    }
    Ok(body.into())
}

fn too_long(max_bytes: usize) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short, or over {} MiB", max_bytes >> 20))
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; this is a bug"))?
}

pub(super) fn json(status: StatusCode, text: String) -> Response {
    (status, [(CONTENT_TYPE, JSON)], text).into_response()
}

pub(super) fn no_route() -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "there is no such route; the API starts at /v1/campaigns, and /openapi.json describes it",
    )
}
