//! The API's errors.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::FileHash;
use tunefleet_core::{CommandError, JOURNAL_FULL};

use super::JSON;
use crate::driver::ServiceError;

/// The body of a response that is not a success.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// What is wrong, in words for people.
    pub(crate) error: String,
    /// The files to upload before submitting again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) missing_files: Vec<FileHash>,
    /// Whether the campaign is set aside, since its journal cannot be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) damaged: bool,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), missing_files: Vec::new(), damaged: false }
    }

    pub(crate) fn bad_request(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        let text = error.to_string();
        match error {
            ServiceError::Command(CommandError::NotFound(_)) => Self::new(StatusCode::NOT_FOUND, text),
            // It is no fault of the request's, so a client's search waits for room rather than give up.
            ServiceError::Command(CommandError::Refused(why)) if why == JOURNAL_FULL => {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, text)
            }
            ServiceError::Command(CommandError::Refused(_)) => Self::new(StatusCode::CONFLICT, text),
            ServiceError::Command(CommandError::Damaged(_)) => {
                Self { damaged: true, ..Self::new(StatusCode::CONFLICT, text) }
            }
            ServiceError::MissingFiles(missing_files) => {
                Self { missing_files, ..Self::new(StatusCode::CONFLICT, text) }
            }
            ServiceError::Unavailable | ServiceError::Store(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, text),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = serde_json::to_string(&self).expect("a problem has only text keys");
        (self.status, [(CONTENT_TYPE, JSON)], body).into_response()
    }
}
