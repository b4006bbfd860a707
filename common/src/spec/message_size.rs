//! How much room a task takes in a round's message, which a broker limits.

use serde::Serialize;

use super::{ClientCandidate, SpaceSpec, TaskSpec};
use crate::value::{Parameter, Value};

/// A candidate's keys and brackets.
const FRAME_BYTES: usize = 48;
/// A value's punctuation, and its position.
const ENTRY_BYTES: usize = 8;
const NUMBER_BYTES: usize = 24;

fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

impl TaskSpec {
    pub(super) fn job_bytes(&self) -> usize {
        json_bytes(&self.job) + json_bytes(&self.sizes)
    }
}

impl SpaceSpec {
    /// An upper bound on the bytes that one configuration of this space takes in a round's message.
    pub fn max_config_bytes(&self) -> usize {
        let value_bytes = |value: &Value| match value {
            Value::Text(_) | Value::List(_) => json_bytes(value),
            _ => NUMBER_BYTES,
        };
        let entry_bytes = |parameter: &Parameter| {
            ENTRY_BYTES + json_bytes(&parameter.name) + parameter.values.iter().map(value_bytes).max().unwrap_or(0)
        };
        FRAME_BYTES + self.parameters.iter().map(entry_bytes).sum::<usize>()
    }
}

impl ClientCandidate {
    pub fn bytes(&self) -> usize {
        FRAME_BYTES + json_bytes(&self.pack())
    }
}
