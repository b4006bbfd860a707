//! A round: the work that the scheduler hands to one measurer, and how it can end.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{DeviceClass, MeasurerId, RoundId, TaskId};
use crate::outcome::Measurement;
use crate::spec::{BackendKind, Job};
use crate::value::{Config, Values};

/// Where rounds queue: one lane for each backend and device class.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Lane {
    pub backend: BackendKind,
    pub device: DeviceClass,
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.backend, self.device)
    }
}

/// A lane that a measurer can serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub lane: Lane,
    /// How many configurations it compiles at once. Smaller rounds leave its cores idle.
    pub parallelism: u32,
    /// What its times depend on besides the device: the compiler and driver, with their versions.
    pub toolchain: String,
}

/// Says which measurer gave a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MeasurerName {
    pub id: MeasurerId,
    /// The machine or pod.
    pub host: String,
    /// Its number among the measurers of one process, which is one for each GPU.
    pub slot: u32,
}

impl MeasurerName {
    /// Whether `host` is its host, or the node of a host that is named `NODE/POD`, as the Helm chart's are.
    pub fn is_on(&self, host: &str) -> bool {
        self.host.strip_prefix(host).is_some_and(|pod| pod.is_empty() || pod.starts_with('/'))
    }
}

impl fmt::Display for MeasurerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (slot {})", self.host, self.slot)
    }
}

/// A configuration in both forms, so that a measurer needs no search space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub config: Config,
    pub values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// First measurements. Repeats adapt to how close each comes to the best so far.
    Trials,
    /// Remeasurements of the best few, with their samples interleaved.
    Finals,
    /// The remeasurement of one fast configuration, sampled as a contender's trial is. It shows the drift between trials.
    SpotCheck,
    /// Remeasurements of results that came from another measurer or an earlier campaign, sampled as trials are.
    CrossCheck,
    /// The task's winner, then configurations that a dispatch file may give for its shape. They are sampled as finalists
    /// are, and every one is audited.
    DispatchCheck,
}

impl Purpose {
    /// Whether the candidates' samples are interleaved, so that their times can be compared with each other.
    pub fn is_side_by_side(self) -> bool {
        matches!(self, Self::Finals | Self::DispatchCheck)
    }
}

/// Everything that a measurer needs, except the files, which it fetches by hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub id: RoundId,
    pub campaign: String,
    pub task: TaskId,
    pub lane: Lane,
    pub purpose: Purpose,
    pub job: Arc<Job>,
    pub sizes: Values,
    pub candidates: Vec<Candidate>,
    /// The task's best time so far, which tells a clear loser from a contender.
    pub best_ms: Option<f64>,
    /// The GPU's clock when `best_ms` was measured. A candidate that runs at a lower one gets the benefit of the doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_clock_mhz: Option<NonZeroU32>,
    /// The configuration whose output is right, for a kernel with no reference of its own. Where it is `None`,
    /// the round has one candidate, which becomes the baseline if it runs.
    pub baseline: Option<Values>,
    /// A configuration that has run well. If it fails too, the fault is the device's, not a candidate's.
    pub known_good: Option<Values>,
    /// For finals under a time budget: the device time that they may take. Every finalist still gets one sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_device_seconds: Option<f64>,
    /// A candidate that compiles for longer than this is [cut off](Measurement::was_cut_off).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compile_limit_seconds: Option<f64>,
    /// Measurers that must hand the round back for another to take, such as the one whose result it checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_for: Vec<MeasurerId>,
}

/// The measurement of one of a round's candidates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub config: Config,
    pub measurement: Measurement,
    /// What a command said that its time depends on, such as `triton 3.6.0`. It adds to the measurer's own toolchain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_toolchain: Option<String>,
}

impl Measured {
    /// One that states no toolchain.
    pub fn new(config: Config, measurement: Measurement) -> Self {
        Self { config, measurement, stated_toolchain: None }
    }
}

/// How a measurer left a round. Candidates that it did not report go back to the scheduler, blameless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundEnd {
    /// Every candidate was reported.
    Done,
    /// The measurer was told to stop, or the round was recalled or ran out of time.
    HandedBack,
    /// This task cannot run here at present, although others can.
    Unfit { error: String },
    /// Configurations that ran well now fail, or the machine lacks something. The measurer stops taking work.
    Sick { error: String },
}
