//! What the facts add up to. Applying a fact uses no policy, clock or randomness, so that a new release cannot
//! rewrite an old campaign.

mod apply;
mod client;
mod clock_bands;
mod compile_times;
mod dispatch_checks;
mod index;
mod listed;
mod measurers;
mod origin;
mod owed;
mod remeasure;
mod revision;
mod spot_checks;
mod task;
mod time_stats;
mod typed;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tunefleet_common::ids::{RoundId, TaskId};
use tunefleet_common::outcome::Timing;
use tunefleet_common::round::{Lane, Purpose};
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::value::Config;

pub use apply::BadFact;
pub use client::Proposals;
pub(crate) use client::fingerprint;
pub(crate) use compile_times::CompileTimes;
pub use dispatch_checks::DispatchCheck;
pub(crate) use index::{PerTask, TaskIndex, TrialIndex};
pub(crate) use measurers::{Comparison, LaneMeasurers, MeasurerRecord, Tally};
pub(crate) use origin::Origin;
pub use task::{Best, Task, Trial};
pub(crate) use typed::{LogEntry, RoundTotals, TimedTrial};

use crate::fact::{Fact, Phase, StopReason};

/// A round that was issued and not yet closed.
#[derive(Clone, Debug)]
pub struct OpenRound {
    /// The task's place in [`Campaign::tasks`].
    pub task: usize,
    pub purpose: Purpose,
    pub configs: Vec<Config>,
}

/// One campaign, as its facts leave it.
#[derive(Clone, Debug)]
pub struct Campaign {
    pub spec: Arc<CampaignSpec>,
    pub phase: Phase,
    /// Every task that it ever named, in the order first seen.
    pub tasks: Vec<Task>,
    /// The places in `tasks` of those that the campaign names now, in the file's order.
    pub current: Vec<usize>,
    /// The open rounds.
    pub rounds: BTreeMap<RoundId, OpenRound>,
    /// Each settled trial, in order: its task's place in `tasks`, and its own in that task's history.
    pub log: Vec<(u32, u32)>,
    /// Trials of the current tasks that are not void, which is what the trial budget limits.
    pub trials: u64,
    /// Trials that are in open rounds and have no result yet.
    pub open_trials: u64,
    pub gpu_seconds: f64,
    pub wall_seconds: f64,
    /// Rounds that closed with work left to issue again.
    pub reissued_rounds: u64,
    /// The objective at its last real gain, which the next one must beat.
    pub anchor: Option<f64>,
    /// Why it had finished, while it runs again for dispatch checks alone. Whatever calls for more trials ends this.
    pub reopened_from: Option<StopReason>,
    /// The measurers that have given results, on each lane.
    pub(crate) measurers: BTreeMap<Lane, LaneMeasurers>,
    /// The length of `log` when `anchor` was set.
    log_at_anchor: usize,
    indices: HashMap<TaskId, TaskIndex>,
}

impl Campaign {
    pub fn new(spec: Arc<CampaignSpec>) -> Self {
        let mut campaign = Self {
            spec: Arc::clone(&spec),
            phase: Phase::Running,
            tasks: Vec::new(),
            current: Vec::new(),
            rounds: BTreeMap::new(),
            log: Vec::new(),
            trials: 0,
            open_trials: 0,
            gpu_seconds: 0.0,
            wall_seconds: 0.0,
            reissued_rounds: 0,
            anchor: None,
            reopened_from: None,
            measurers: BTreeMap::new(),
            log_at_anchor: 0,
            indices: HashMap::new(),
        };
        campaign.define(spec);
        campaign
    }

    pub(crate) fn index_of(&self, id: TaskId) -> Option<TaskIndex> {
        self.indices.get(&id).copied()
    }

    /// The task with this id, whether or not the campaign still names it.
    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.index_of(id).map(|index| &self.tasks[index])
    }

    pub fn current_tasks(&self) -> impl Iterator<Item = &Task> {
        self.current_indices().map(|index| &self.tasks[index])
    }

    /// The measurers that have served the task's lane.
    pub(crate) fn measurers_of(&self, task: &Task) -> Option<&LaneMeasurers> {
        self.measurers.get(task.lane.as_ref()?)
    }

    /// A time from the task's latest measurer, as it will count.
    pub(crate) fn correct_next(&self, task: &Task, timing: Timing) -> Timing {
        let factor = || Some(self.measurers_of(task)?.records.get(&task.latest_measurer.as_ref()?.id)?.factor());
        revision::corrected(timing, factor().unwrap_or(1.0))
    }

    pub fn trials_since_gain(&self) -> u64 {
        (self.log.len() - self.log_at_anchor) as u64
    }

    /// The current tasks' trials that are not void, in the order settled.
    pub fn settled(&self) -> impl Iterator<Item = (&Task, &Trial)> {
        let entry = |LogEntry { task, trial }| {
            let task = &self.tasks[task];
            Some((task, &task.history[trial])).filter(|(task, trial)| task.current && !trial.is_void)
        };
        self.log_entries().filter_map(entry)
    }
}

/// Campaigns as they are read back from a journal.
#[derive(Clone, Debug, Default)]
pub struct Campaigns(pub BTreeMap<String, Campaign>);

impl Campaigns {
    pub fn apply(&mut self, campaign: &str, fact: Fact) -> Result<(), BadFact> {
        match (self.0.get_mut(campaign), fact) {
            (Some(campaign), fact) => campaign.apply(fact),
            (None, Fact::Defined(spec)) => {
                self.0.insert(campaign.to_owned(), Campaign::new(spec));
                Ok(())
            }
            (None, _) => Err(BadFact("it comes before the campaign's definition")),
        }
    }
}
