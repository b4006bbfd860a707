//! The result of one trial, as a search learns it.

use tunefleet_common::value::Config;

/// A measured configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub config: Config,
    /// The measured time, or `None` if the configuration failed.
    pub time_ms: Option<f64>,
}

/// What a configuration cost to compile.
#[derive(Clone, Debug, PartialEq)]
pub struct Compilation {
    pub config: Config,
    /// 0 where a cache answered, or nothing is compiled. For a compilation that was cut off, the time that it was given.
    pub seconds: f64,
}

impl Compilation {
    /// The seconds, where they say something of the configuration.
    pub(crate) fn telling_seconds(&self) -> Option<f32> {
        Some(self.seconds as f32).filter(|seconds| seconds.is_normal() && *seconds > 0.0)
    }
}
