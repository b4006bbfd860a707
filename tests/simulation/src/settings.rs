//! How well the modelled parts behave.

#[derive(Clone, Debug)]
pub struct SimSettings {
    pub seed: u64,
    /// How many schedulers run. One leads, and the others stand by.
    pub schedulers: usize,
    /// The least time that a message takes to reach the broker.
    pub hop_seconds: f64,
    /// The chances that a message is lost, sent twice, or held up until later ones have overtaken it.
    pub loss: f64,
    pub duplication: f64,
    pub delay: f64,
    pub commit_seconds: f64,
    /// The chance that a driver never learns a commit's outcome. Half of those commits still reach the journal.
    pub commit_failure: f64,
    /// The least time that one step of a search takes.
    pub search_seconds: f64,
    /// Whether a driver goes on taking input while a commit is in flight.
    pub overlaps_commits: bool,
    /// The chance that a commit is followed by a reload, to compare with the live state.
    pub audit: f64,
    pub bug: Option<Bug>,
    /// Prints every fault, fact and message.
    pub trace: bool,
}

impl Default for SimSettings {
    fn default() -> Self {
        Self {
            seed: 0,
            schedulers: 1,
            hop_seconds: 0.001,
            loss: 0.0,
            duplication: 0.0,
            delay: 0.0,
            commit_seconds: 0.002,
            commit_failure: 0.0,
            search_seconds: 0.001,
            overlaps_commits: false,
            audit: 0.0,
            bug: None,
            trace: false,
        }
    }
}

/// A mistake to plant in the modelled driver, journal or broker, to show that the checker notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    AcknowledgeBeforeCommit,
    PublishBeforeCommit,
    /// The journal takes commits from a deposed scheduler.
    NoFence,
    /// The driver sends a commit again when its outcome is unknown.
    CommitTwice,
    /// The journal loses the facts that record running time.
    ForgetFact,
    /// The driver leaves out a report's last result.
    DropResult,
    /// Rounds go to measurers of any class.
    Misroute,
}
