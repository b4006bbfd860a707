//! The questions, answers and limits of the HTTP API, shared by its server in `http` and its client in `access`.

mod error;
mod query;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_core::{Command, CommandOutcome};

pub(crate) use error::ApiError;
pub(crate) use query::{CampaignList, MeasurerList, Page, Paged, Query};

pub(crate) const JSON: &str = "application/json";
pub(crate) const BYTES: &str = "application/octet-stream";

/// The longest campaign, as JSON, that a server takes.
pub(crate) const MAX_SPEC_BYTES: usize = 64 << 20;
/// How long a server may take to validate one campaign, including the wait behind other validations.
pub(crate) const VALIDATION_TIMEOUT: Duration = Duration::from_secs(60);

/// The answer to a command. It comes once the change is stored.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Receipt")]
pub(crate) struct CommandResponse {
    /// The campaign's name, for every command but `void`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    campaign: String,
    /// In place of the campaign, for `void`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    pub(crate) result: CommandOutcome,
}

impl CommandResponse {
    /// Makes the answer to `command`, once its outcome is known.
    pub(crate) fn to(command: &Command) -> impl FnOnce(CommandOutcome) -> Self + use<> {
        let campaign = command.campaign().to_owned();
        let host = if let Command::Void { host } = command { Some(host.clone()) } else { None };
        |result| Self { campaign, host, result }
    }
}
