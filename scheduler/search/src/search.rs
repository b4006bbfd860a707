//! The ask-and-tell interface that every search implements.

use tunefleet_common::value::Config;

use crate::observation::{Compilation, Observation};
use crate::relative::Relative;

/// A request for configurations.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    /// How many configurations to propose.
    pub count: usize,
    /// The trials that are under way. The caller lists each proposed configuration here until it tells its result.
    pub open: &'a [Config],
    /// Related tasks to learn from; at most [`MAX_RELATIVES`](crate::MAX_RELATIVES).
    pub relatives: &'a [Relative],
}

/// A search's answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    /// The configurations to measure, most promising first. They are valid, distinct, and neither measured nor open.
    pub configs: Vec<Config>,
    /// Whether the space has no untried configuration after these. Always set when there are fewer than were asked for.
    pub exhausted: bool,
    /// The fraction of the best time that one more trial is expected to save: 0.01 is 1%. It is calibrated against the
    /// mean gain of the next ten trials. `None` for a search with no model, or with no successful trial yet.
    pub expected_gain: Option<f64>,
}

/// One task's search.
pub trait Search: Send {
    /// Learns a result, which it may not have proposed: the default, or one from before a restart.
    fn tell(&mut self, observation: Observation);

    /// Learns what a trial cost to compile. It is not proposed again, even if it was cut off and so has no result.
    fn tell_compilation(&mut self, _compilation: Compilation) {}

    /// Proposes what to measure next.
    fn ask(&mut self, ask: Ask<'_>) -> Proposal;
}
