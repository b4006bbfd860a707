//! Why a step of a measurement gave no answer, and whose fault that is.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tunefleet_common::outcome::{Failure, Outcome};
use tunefleet_common::round::RoundEnd;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Halt {
    /// The configuration's fault, unless the device turns out to be unwell.
    Failed(Failure),
    /// Its compilation was stopped after these seconds, short of the task's timeout. That is nobody's fault.
    CutOff(f64),
    Stopped,
    /// This machine lacks something that this task needs.
    Unfit(String),
    /// This machine seems unable to measure anything. It is believed only if the self-test fails too.
    Sick(String),
}

impl Halt {
    pub(crate) fn failed(outcome: Outcome, error: impl Into<String>) -> Self {
        Self::Failed(Failure::new(outcome, error))
    }

    /// For `map_err` on work of our own, whose failure is the machine's fault.
    pub(crate) fn cannot<E: Display>(action: &str) -> impl Fn(E) -> Self + '_ {
        move |error| Self::Sick(format!("cannot {action}: {error}"))
    }

    /// Says where a failure arose, when that is not the configuration itself.
    pub(crate) fn within(self, place: &str) -> Self {
        match self {
            Self::Failed(failure) => Self::failed(failure.outcome, format!("{place}: {}", failure.error)),
            other => other,
        }
    }

    pub(crate) fn into_round_end(self) -> RoundEnd {
        match self {
            Self::Stopped | Self::CutOff(_) => RoundEnd::HandedBack,
            Self::Sick(error) => RoundEnd::Sick { error },
            Self::Unfit(error) | Self::Failed(Failure { error, .. }) => RoundEnd::Unfit { error },
        }
    }
}

impl Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(failure) => write!(f, "{}: {}", failure.outcome, failure.error),
            Self::CutOff(seconds) => write!(f, "cut off after {seconds} s"),
            Self::Stopped => f.write_str("stopped"),
            Self::Unfit(error) | Self::Sick(error) => f.write_str(error),
        }
    }
}
