//! Where a result came from.

use std::sync::Arc;

use tunefleet_common::ids::MeasurerId;
use tunefleet_common::round::MeasurerName;

use super::TrialIndex;
use crate::fact::VoidScope;

#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// `None` for a replay, and for a result that was stored in format 1.
    pub(crate) measurer: Option<Arc<MeasurerName>>,
    /// Which of that measurer's results in this campaign it is, from 0. `None` for a reused result, whose time was
    /// corrected before it was copied.
    pub(crate) serial: Option<u32>,
    /// The toolchain's place in the task's `toolchains`.
    pub(super) toolchain: Option<u32>,
}

impl Origin {
    pub(crate) fn measurer_id(&self) -> Option<MeasurerId> {
        self.measurer.as_ref().map(|name| name.id)
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.measurer.as_ref().map(|name| name.host.as_str())
    }
}

impl VoidScope {
    /// Whether it covers a remeasurement from `origin`.
    pub(crate) fn covers_remeasurement(&self, origin: &Origin, is_failure: bool) -> bool {
        match self {
            Self::Host(host) => origin.measurer.as_ref().is_some_and(|name| name.is_on(host)),
            Self::FailuresOf(measurer) => is_failure && origin.measurer_id() == Some(*measurer),
            Self::Failure(_) | Self::Reused(_) | Self::CutOff(_) => false,
        }
    }

    /// Whether it covers the first measurement `trial`, in a history that starts with `reused` copies.
    pub(super) fn covers_trial(&self, trial: TrialIndex, reused: usize, origin: &Origin, is_failure: bool) -> bool {
        match self {
            Self::Failure(place) => is_failure && *place == trial.0,
            Self::CutOff(places) => is_failure && places.contains(&trial.0),
            Self::Reused(_) => trial.0 < reused,
            Self::Host(_) | Self::FailuresOf(_) => self.covers_remeasurement(origin, is_failure),
        }
    }
}
