//! What a scheduler keeps for a task in memory only. All of it can be lost without losing work.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tunefleet_common::value::Config;
use tunefleet_search::{Compilation, Observation, Proposal, Relative, Search};

use super::family::Membership;
use super::refusals::Refusal;
use crate::state::{Task, TrialIndex};

/// After measurers have refused this many of a task's rounds in a row, the fault is taken to be the task's. Its rounds
/// may then carry no known-good configuration, so that its failures count.
pub(super) const MAX_REFUSALS_BLAMED_ON_MEASURERS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) enum SearchSlot<S: ?Sized> {
    #[default]
    Closed,
    Idle(Box<S>),
    /// The search is on another thread, in the job with this serial.
    Running(u64),
}

/// A failure that only one host has reported, and that host has never timed anything.
pub(super) struct UnconfirmedFailure {
    pub(super) host: String,
    /// How often that host has reported it.
    pub(super) reports: u32,
}

#[derive(Default)]
pub(crate) struct TaskRuntime {
    pub(super) search: SearchSlot<dyn Search>,
    pub(super) membership: Option<Membership>,
    /// Whether its joint search panicked.
    pub(super) has_left_joint_search: bool,
    /// How often its own search has.
    pub(super) search_panics: u32,
    /// The latest [`worth`](tunefleet_search::MemberForecast::worth) that its joint search gave it.
    pub(super) worth_in_family: f64,
    /// How many entries of the task's history the search has been told.
    pub(super) results_told: usize,
    /// Configurations that the search has proposed, and that are in no round yet.
    pub(super) proposed: VecDeque<Config>,
    /// Whether the search has nothing more to propose.
    pub(super) exhausted: bool,
    /// The size of each round that was granted and waits for its configurations.
    pub(super) grants: VecDeque<u64>,
    /// Rounds in a row that measurers gave back as impossible to run.
    pub(crate) refusals: u32,
    /// When the first of those came back.
    pub(super) first_refused_at: Duration,
    /// The latest refusal of each measurer that has lately given one.
    pub(super) refused_by: Vec<Refusal>,
    /// Why the task last failed to run at all.
    pub(crate) last_error: Option<String>,
    /// The task gets no round before this time, while it backs off after a refusal or an unconfirmed failure.
    pub(crate) not_before: Duration,
    /// Until this time the task competes for rounds, although its client has sent no candidates.
    pub(super) turn_held_until: Duration,
    /// Failures that count only once another host reports them too.
    pub(super) unconfirmed_failures: BTreeMap<Config, UnconfirmedFailure>,
    /// The task's history as other tasks' searches last saw it, with the model that was fitted to it.
    relative: Option<Relative>,
    /// The history's length when `relative` was made. `None` if results in it have been revised since.
    relative_length: Option<usize>,
    /// Whether the task's finals were once given to a second measurer, because the first seemed off.
    pub(super) has_repeated_finals: bool,
    pub(super) lost_reuse_checks: u32,
    /// Other tuners' measurements, from the task's `history` key, with the models that were fitted to them.
    pub(crate) imported_relatives: Vec<Relative>,
}

impl TaskRuntime {
    pub(super) fn granted_trials(&self) -> u64 {
        self.grants.iter().sum()
    }

    /// Frees the search's memory. It is rebuilt from the history if it is needed again.
    pub(super) fn close_search(&mut self) {
        self.search = SearchSlot::Closed;
        self.results_told = 0;
        self.proposed.clear();
        self.imported_relatives.clear();
        self.exhausted = false;
    }

    /// Takes a search's answer.
    pub(super) fn accept(&mut self, proposal: Result<Proposal, String>) {
        match proposal {
            Ok(proposal) => {
                self.exhausted = proposal.exhausted || proposal.configs.is_empty();
                self.proposed.extend(proposal.configs);
            }
            Err(error) => {
                self.close_search();
                (self.exhausted, self.last_error) = (true, Some(error));
            }
        }
    }

    /// Drops the models that were fitted to results which have since been revised.
    pub(super) fn forget_results(&mut self, has_new_candidates: bool) {
        let stays_exhausted = self.exhausted && self.proposed.is_empty() && !has_new_candidates;
        self.close_search();
        (self.exhausted, self.relative_length) = (stays_exhausted, None);
    }

    /// Puts these at the head of `proposed`, in order. The search is told of all that is there, and so never repeats them.
    pub(super) fn put_first<'a>(&mut self, configs: impl Iterator<Item = &'a Config>) {
        let configs: Vec<&Config> = configs.collect();
        if !self.proposed.iter().take(configs.len()).eq(configs.iter().copied()) {
            let moved: HashSet<&Config> = configs.iter().copied().collect();
            self.proposed.retain(|config| !moved.contains(config));
            configs.into_iter().rev().for_each(|config| self.proposed.push_front(config.clone()));
        }
    }

    pub(super) fn has_no_candidates_left(&self, task: &Task) -> bool {
        (self.exhausted || task.proposals.finished)
            && self.proposed.is_empty()
            && task.waiting.is_empty()
            && task.untried_first.iter().all(|config| task.open.contains_key(config))
    }

    /// Holds the task back for a time that doubles with each attempt.
    pub(super) fn back_off(&mut self, now: Duration, attempts: u32) {
        self.not_before = now + FIRST_BACKOFF.saturating_mul(1 << attempts.min(16)).min(MAX_BACKOFF);
    }

    /// Whether measurers go on refusing the task, so that waiting is unlikely to help.
    pub(crate) fn is_stuck(&self) -> bool {
        self.refusals > MAX_REFUSALS_BLAMED_ON_MEASURERS + 1
    }

    /// The task's history, for related tasks' searches. Renewing it costs a model fit, so that happens only when the
    /// history has grown by much or has a new best. The total cost then stays linear in the trials.
    pub(crate) fn as_relative(&mut self, key: u64, task: &Task) -> Relative {
        let history = || observations(task, 0);
        let has_new_best = |length| task.improving_trials().next_back().is_some_and(|best| best.get() >= length);
        let is_current = |old: &Relative| {
            !old.is_outgrown_by(task.results() as usize)
                && self.relative_length.is_some_and(|length| !has_new_best(length))
        };
        let relative = match self.relative.take() {
            Some(old) if is_current(&old) => return self.relative.insert(old).clone(),
            Some(old) => old.renewed(history()),
            None => Relative::new(key, Arc::clone(&task.spec.space), history()),
        };
        self.relative_length = Some(task.history.len());
        self.relative.insert(relative).clone()
    }
}

fn counted_trials(task: &Task, from: usize) -> impl Iterator<Item = TrialIndex> {
    (from..task.history.len()).map(TrialIndex::new).filter(|&trial| !task.history[trial].is_void)
}

/// The results that count, from a place in the history on, as a search is told them. A cut-off compilation is none.
pub(crate) fn observations(task: &Task, from: usize) -> Vec<Observation> {
    let observation = |trial: TrialIndex| Observation {
        config: task.history[trial].config.clone(),
        time_ms: task.history[trial].timing().map(|timing| timing.time_ms),
    };
    counted_trials(task, from).filter(|&trial| !task.is_cut_off(trial)).map(observation).collect()
}

pub(super) fn compilations(task: &Task, from: usize) -> Vec<Compilation> {
    let compilation = |trial: TrialIndex| Compilation {
        config: task.history[trial].config.clone(),
        seconds: task.history[trial].compile_seconds,
    };
    counted_trials(task, from).map(compilation).collect()
}
