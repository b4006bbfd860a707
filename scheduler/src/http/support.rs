//! What the handlers share: reading a body, running blocking work, and building a response.

use axum::body::{self, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use crate::api::ApiError;

pub(super) type ApiResult = Result<Response, ApiError>;

/// A body that declares itself too long is refused unread.
pub(super) async fn read_body(request: Request, max_bytes: usize) -> Result<Bytes, ApiError> {
    let too_long = || {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short, or over {} MiB", max_bytes >> 20))
    };
    let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > max_bytes as u64) {
        return Err(too_long());
    }
    body::to_bytes(request.into_body(), max_bytes).await.map_err(|_| too_long())
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; this is a bug"))?
}

pub(super) fn json(status: StatusCode, text: String) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], text).into_response()
}

pub(super) fn no_route() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "there is no such route; the API starts at /v1/campaigns")
}
