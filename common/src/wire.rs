//! The messages between a scheduler and its measurers.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ids::{MeasurerId, RoundId, TaskId};
use crate::round::{Lane, Measured, MeasurerName, Offer, Round, RoundEnd};

/// Raised when an older release could misread a message. Adding a field that it may ignore does not raise it.
pub const VERSION: u32 = 4;

/// How often a measurer says that it is alive.
pub const PRESENCE_INTERVAL: Duration = Duration::from_secs(2);

/// A round, with what is left of its campaign's time budgets. The measurer hands back what does not fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub round: Round,
    pub device_seconds_left: Option<f64>,
    pub wall_seconds_left: Option<f64>,
}

/// Tells a measurer to hand a round back at once. It may be lost, so it is sent again for each heartbeat that still
/// lists the round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recall {
    pub measurer: MeasurerId,
    pub round: RoundId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FromMeasurer {
    pub measurer: MeasurerId,
    /// Rises with each message, so that a late one cannot undo a newer one.
    pub serial: u64,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Presence(Presence),
    /// It has taken this round, and its lease starts.
    Claim(RoundId),
    Report(Report),
    /// It has left, and holds nothing.
    Goodbye,
}

/// A measurer's heartbeat. Each says everything, so that a new scheduler needs no earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    /// The machine or pod. Measurers on one host share its faults.
    pub host: String,
    pub slot: u32,
    pub offers: Vec<Offer>,
    /// How many rounds it works on at once.
    pub rounds_at_once: u32,
    pub health: Health,
    pub holding: Vec<RoundId>,
    /// How long it has waited on empty queues.
    pub idle_seconds: f64,
    /// The lanes that had no round when it looked, since its last heartbeat. One that is busy elsewhere is never idle.
    #[serde(default)]
    pub found_empty: BTreeSet<Lane>,
    /// Time spent in rounds since its start.
    pub busy_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ready,
    /// It takes no work until its device passes a check.
    SetAside {
        error: String,
    },
}

/// Results from a round. It names its task, so that it can count even after the round was given up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub round: RoundId,
    pub campaign: String,
    pub task: TaskId,
    pub lane: Lane,
    pub toolchain: String,
    /// Each report names its sender, since it may reach a new scheduler before any heartbeat does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurer: Option<MeasurerName>,
    /// First measurements. They are sent as they come.
    pub trials: Vec<Measured>,
    /// Remeasurements. They are sent together, with `end`.
    pub finals: Vec<Measured>,
    pub end: Option<RoundEnd>,
}

/// Why a message was set aside.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("it has version {0}, and this release reads up to {VERSION}; upgrade this process")]
    Newer(u32),
    #[error("it is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    message: T,
}

pub fn encode<T: Serialize>(message: &T) -> Vec<u8> {
    serde_json::to_vec(&Envelope { version: VERSION, message }).expect("messages have only text keys")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, WireError> {
    let envelope: Envelope<Option<&RawValue>> = serde_json::from_slice(bytes)?;
    if envelope.version > VERSION {
        return Err(WireError::Newer(envelope.version));
    }
    Ok(serde_json::from_str(envelope.message.map_or("null", RawValue::get))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_version_is_told_from_damage() {
        assert_eq!(decode::<News>(&encode(&News::Goodbye)).unwrap(), News::Goodbye);
        assert!(matches!(decode::<News>(br#"{"version":99,"body":[]}"#), Err(WireError::Newer(99))));
        for damaged in [&b""[..], b"\xff", br#"{"version":1}"#, br#"{"version":1,"message":"hello"}"#] {
            assert!(matches!(decode::<News>(damaged), Err(WireError::Malformed(_))));
        }
    }
}
