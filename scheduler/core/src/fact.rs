//! Facts: the decisions that a journal stores. Their JSON form is a stored format, so it only ever grows.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::{DeviceClass, MeasurerId, RoundId, TaskId};
use tunefleet_common::outcome::{Failure, Measurement, Verdict};
use tunefleet_common::round::{Lane, MeasurerName, Purpose};
use tunefleet_common::spec::{CampaignSpec, ClientCandidate};
use tunefleet_common::value::Config;

/// One step in a campaign's life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The campaign was submitted or amended. Tasks that it no longer names keep their histories.
    Defined(Arc<CampaignSpec>),
    /// The campaign was paused, resumed, cancelled or finished.
    Phase(Phase),
    /// The campaign ran for this long since the last such fact.
    Ran { seconds: f64 },
    /// Sets the campaign's anchor: the objective that later gains must beat. It follows a real gain in the objective,
    /// or a change that makes the old anchor meaningless, such as an amendment. The campaign's patience starts again.
    Anchored {
        #[serde(deserialize_with = "null_as_largest")]
        objective: f64,
    },
    /// The task is tied to this device class: all of its times will come from there.
    Bound { task: TaskId, device: DeviceClass },
    /// The compiler and driver behind the task's next results.
    Toolchain { task: TaskId, toolchain: String },
    /// The measurer behind the task's next results. `None` for a result that no measurer gave.
    Measurer { task: TaskId, measurer: Option<MeasurerName> },
    /// Results copied from an identical task of the campaign `from`. They start this task's history, and count against
    /// no budget.
    Reused { task: TaskId, from: String, results: Vec<ReusedResult> },
    /// The cut in the task's best time, as a fraction of it, that its search expects from one more trial.
    Forecast { task: TaskId, gain: f64 },
    /// New proposals from a client: `candidates` for an open-ended task, and `points` of the space for any other.
    Proposed {
        task: TaskId,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        candidates: Vec<ClientCandidate>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        points: Vec<Config>,
        finished: bool,
    },
    /// A round was created. A round of trials reserves budget for its configurations; a spot check or finals do not.
    Issued { round: RoundId, task: TaskId, purpose: Purpose, configs: Vec<Config> },
    /// A trial's result was counted. `gain` says that it beat the task's anchor by more than `min_gain` and the noise.
    Settled { task: TaskId, config: Config, measurement: Measurement, gain: bool },
    /// A round ended, and its configurations that have no result wait for another round. `lost` says that its measurer
    /// vanished with it or, for finals, that they gave no usable result.
    Closed { round: RoundId, lost: bool },
    /// The finals were held: each finalist's new measurement, and the winner. Finalists are named by their places in
    /// the task's history.
    Confirmed { task: TaskId, results: Vec<(usize, Measurement)>, winner: Option<usize> },
    /// The trial at this place in the task's history was measured again, to estimate drift. Its first time still
    /// stands.
    SpotChecked { task: TaskId, trial: usize, measurement: Measurement },
    /// The task became active, draining or retired.
    Task { task: TaskId, state: TaskState },
    /// The task has its whole patience again: an operator revived it, or results that it rested on have changed.
    Revived { task: TaskId },
    /// The task's latest finals were held at this [check level](tunefleet_common::spec::Job::check_level).
    Audited { task: TaskId, level: u8 },
    /// The trial at this place in the task's history failed when it was measured again, so it counts as that failure.
    Withdrawn { task: TaskId, trial: usize, failure: Failure },
    /// The result at this place in the task's history was measured again, to compare two measurers or to test a reused
    /// result. Its first time still stands.
    CrossChecked { task: TaskId, trial: usize, measurement: Measurement },
    /// A sample of the task's reused results was measured again, and had not moved.
    ReuseChecked { task: TaskId },
    /// The measurer reads `factor` times what the lane's others do, so its times are divided by that. It holds from the
    /// measurer's result number `from` in this campaign.
    Corrected { lane: Lane, measurer: MeasurerId, from: u32, factor: f64 },
    /// The measurer fails configurations that pass elsewhere, so this campaign's rounds go to others.
    SetAside { lane: Lane, measurer: MeasurerId },
    /// Some of the task's results no longer count, and their trials go back to the budget. They stay in its history.
    /// `retry` has the places of those that go into its next rounds; the search may propose the rest again.
    Voided { task: TaskId, scope: VoidScope, retry: Vec<usize> },
    /// These configurations are to be measured side by side with the task's winner.
    DispatchRequested { task: TaskId, configs: Vec<Config> },
    /// Configurations were measured side by side with the trial at the place `winner`, whose own result is the first.
    /// If that one failed, the others that were timed are still to be checked, against the next winner.
    DispatchChecked { task: TaskId, winner: usize, results: Vec<(Config, Measurement)> },
    /// These requested configurations could not be measured, and are no longer waited for.
    DispatchDropped { task: TaskId, configs: Vec<Config> },
    /// The campaign, which had finished for this reason, runs again for its dispatch checks alone.
    Reopened(StopReason),
}

/// Formats up to 3 stored an objective that overflowed as `null`.
fn null_as_largest<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::MAX))
}

/// Which results are void.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoidScope {
    /// All that this machine measured, remeasurements and reused copies too.
    Host(String),
    /// The failures of a measurer that is set aside.
    FailuresOf(MeasurerId),
    /// The failure at this place in the history, which another measurer could not repeat.
    Failure(usize),
    /// All that were reused, and why they cannot be trusted.
    Reused(String),
    /// The results at these places in the history, whose compilations were cut off.
    CutOff(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReusedResult {
    pub config: Config,
    pub verdict: Verdict,
    pub gain: bool,
    /// Who measured it, so that voiding that machine reaches this copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurer: Option<MeasurerName>,
}

/// Where a campaign stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    Paused,
    Finished(StopReason),
    Cancelled,
}

/// Why a campaign ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// A limit of its budget was reached.
    Budget,
    /// Its patience ran out with no real gain.
    Stalled,
    /// Its models met their targets.
    Target,
    /// Every task has retired.
    AllRetired,
    /// It was cancelled.
    Operator,
}

impl StopReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Budget => "budget",
            Self::Stalled => "stalled",
            Self::Target => "target",
            Self::AllRetired => "all_retired",
            Self::Operator => "operator",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Active,
    /// The task gets no new trials, and retires once its open rounds and its finals are in.
    Draining(RetireReason),
    Retired(RetireReason),
}

impl TaskState {
    pub fn reason(self) -> Option<RetireReason> {
        match self {
            Self::Active => None,
            Self::Draining(reason) | Self::Retired(reason) => Some(reason),
        }
    }
}

/// Why a task gets no more trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RetireReason {
    /// Its patience ran out with no real gain.
    Stalled,
    /// Its search has no configuration left.
    Exhausted,
    /// It has only failures.
    NoValidConfig,
    /// It is fast enough for its target.
    Target,
    /// It was retired on request.
    Operator,
}

impl RetireReason {
    pub const ALL: [Self; 5] = [Self::Stalled, Self::Exhausted, Self::NoValidConfig, Self::Target, Self::Operator];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stalled => "stalled",
            Self::Exhausted => "exhausted",
            Self::NoValidConfig => "no_valid_config",
            Self::Target => "target",
            Self::Operator => "operator",
        }
    }
}
