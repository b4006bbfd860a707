//! Another tuner's measurements, which guide a task's search and are never its results.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SpaceSpec;
use super::error::{Checked, require, require_at_most};
use crate::ids::FileHash;
use crate::limits;
use crate::value::{Config, Value, Values};

/// Another tuner's measurements, from one file of a task's `history`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// The file's path, as the campaign file writes it.
    pub file: String,
    pub hash: FileHash,
    /// The file's own parameters, which may match the task's only in part.
    pub space: Arc<SpaceSpec>,
    /// A selection of the file's configurations, each with its time in milliseconds. `None` is a failure.
    pub results: Vec<(Config, Option<f64>)>,
}

impl History {
    pub(super) fn check_all(histories: &[Self]) -> Checked {
        require_at_most(histories.len(), limits::HISTORIES, "history")?;
        require(histories.iter().all(Self::is_sound), "history", "hold positive times of its own configurations")
    }

    fn is_sound(&self) -> bool {
        let parameters = &self.space.parameters;
        let is_result = |(config, time_ms): &(Config, Option<f64>)| {
            config.fits(parameters) && time_ms.is_none_or(|time_ms| time_ms.is_finite() && time_ms > 0.0)
        };
        self.file.len() <= limits::PATH_BYTES
            && self.results.len() <= limits::HISTORY_RESULTS
            && self.results.iter().all(is_result)
            && self.space.checked_rules(&Values::new()).is_ok()
            && parameters.iter().all(|parameter| parameter.values.is_sorted_by(|a, b| Value::total_cmp(a, b).is_lt()))
    }
}
