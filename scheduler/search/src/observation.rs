//! The result of one trial, as a search learns it.

use tunefleet_common::value::Config;

/// A measured configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub config: Config,
    /// The measured time, or `None` if the configuration failed.
    pub time_ms: Option<f64>,
}
