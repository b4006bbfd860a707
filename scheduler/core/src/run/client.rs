//! Tasks whose search a client owns.
//!
//! A grant to a client reserves nothing. It is worked out afresh whenever the client looks, and budget and a place
//! in the lane are taken only once candidates are at hand. So a slow or vanished client has nothing to hold up.

use std::collections::HashSet;
use std::time::Duration;

use tunefleet_common::limits;
use tunefleet_common::round::Lane;
use tunefleet_common::spec::ClientAnswer;

use super::{Run, find_task};
use crate::command::{CommandError, CommandOutcome};
use crate::fact::{Fact, RetireReason, TaskState};
use crate::fleet::LaneCapacity;
use crate::policy::allocate::{Allocator, RankedTask};
use crate::state::{TaskIndex, fingerprint};

/// For this long after a client's last answer or result, its task keeps its turn against the tasks that the scheduler
/// searches itself. Those always have candidates ready, and would otherwise take every round.
const CLIENT_TURN_HOLD: Duration = Duration::from_secs(2);
/// After this much more silence the client is taken to be gone, and waiting for it is not charged as running time.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// A request that a client send candidates for one of its tasks.
pub(crate) struct ClientGrant {
    pub(crate) ranked: RankedTask,
    /// How many candidates the task's next round should hold.
    pub(crate) count: u64,
}

impl Run {
    /// Stores the candidates that are new. If any is faulty, none is stored.
    pub(crate) fn accept_candidates(
        &mut self,
        name: &str,
        answer: ClientAnswer,
        now: Duration,
    ) -> Result<CommandOutcome, CommandError> {
        let index = find_task(&self.campaign, name)?;
        let task = &self.campaign.tasks[index];
        let refuse = |why: String| CommandError::Refused(format!("task `{}`: {why}", task.spec.name));
        if !task.spec.client_search {
            return Err(refuse(r#"its search is the scheduler's; give it `search = "client"`"#.to_owned()));
        }
        let too_many = || refuse(format!("at most {} candidates may wait for a round", limits::ROUND_SIZE));
        if answer.candidates.len() > limits::ROUND_SIZE as usize {
            return Err(too_many());
        }
        let (mut candidates, mut points) = (Vec::new(), Vec::new());
        let (mut fingerprints, mut located) = (HashSet::new(), HashSet::new());
        for (number, candidate) in (1..).zip(answer.candidates) {
            let faulty = |why: String| refuse(format!("candidate {number}: {why}"));
            if task.spec.is_open_ended() {
                task.spec.check_candidate(&candidate).map_err(faulty)?;
                let fingerprint = fingerprint(&candidate.config);
                if !task.proposals.has_candidate(&fingerprint) && fingerprints.insert(fingerprint) {
                    candidates.push(candidate);
                }
            } else {
                let point = task.spec.locate(&candidate).map_err(faulty)?;
                let is_known = task.proposals.has_point(&point)
                    || task.is_owed(&point)
                    || task.open.contains_key(&point)
                    || task.waiting.contains_key(&point)
                    || task.trial_of(&point).is_some();
                if !is_known && located.insert(point.clone()) {
                    points.push(point);
                }
            }
        }
        let new = candidates.len() + points.len();
        if new == 0 && (task.proposals.finished || !answer.finished) {
            return Ok(CommandOutcome::Unchanged);
        }
        if new > 0 && task.waiting.len() + new > limits::ROUND_SIZE as usize {
            return Err(too_many());
        }
        let was_exhausted = task.proposals.finished
            && matches!(task.state, TaskState::Retired(RetireReason::Exhausted | RetireReason::NoValidConfig));
        self.record(Fact::Proposed { task: task.spec.id, candidates, points, finished: answer.finished });
        if was_exhausted {
            self.set_task_state(index, TaskState::Active);
            self.reopen();
        }
        self.hold_turn_for_client(index, now);

        Ok(CommandOutcome::Changed)
    }

    /// Holds the task's turn for [`CLIENT_TURN_HOLD`], because its client has just answered or has new results to read.
    pub(crate) fn hold_turn_for_client(&mut self, index: TaskIndex, now: Duration) {
        self.runtimes[index].turn_held_until = now + CLIENT_TURN_HOLD;
    }

    /// How many configurations the task could put in a round now; `None` where the scheduler's own search finds them.
    pub(super) fn client_candidates(&self, index: TaskIndex) -> Option<u64> {
        let task = &self.campaign.tasks[index];
        task.spec.client_search.then(|| {
            let count = match task.unsent_first().count() {
                0 => task.waiting.len() as u64,
                first => first as u64,
            };
            count.saturating_sub(self.runtimes[index].granted_trials())
        })
    }

    /// Whether the task may compete for a round. A client's task with no candidates may only while its turn is held.
    pub(super) fn may_compete(&self, index: TaskIndex, now: Duration) -> bool {
        self.client_candidates(index) != Some(0) || now < self.runtimes[index].turn_held_until
    }

    pub(crate) fn waits_for_client(&self, index: TaskIndex) -> bool {
        self.is_running()
            && self.client_candidates(index) == Some(0)
            && self.pending_rounds(index) == 0
            && self.wants_trials(index)
    }

    /// Whether all that is left to do waits for clients that have long been silent.
    pub(crate) fn waits_only_for_silent_clients(&self, now: Duration) -> bool {
        let has_silent_client = |index: TaskIndex| {
            self.waits_for_client(index) && now > self.runtimes[index].turn_held_until + CLIENT_TIMEOUT
        };
        let current = || self.campaign.current_indices();
        self.campaign.rounds.is_empty()
            && current().all(|index| has_silent_client(index) || !self.has_work(index))
            && current().any(has_silent_client)
    }

    /// The lane's tasks whose clients should send candidates now, highest priority first.
    pub(crate) fn client_grants(&self, lane: &Lane, capacity: &LaneCapacity) -> Vec<ClientGrant> {
        let allocator = Allocator::new(&self.campaign, capacity.parallelism);
        let indices = self.lanes.get(lane).filter(|_| self.is_running()).into_iter().flatten().copied();
        let competing = indices
            .filter(|&index| self.client_candidates(index).is_some() && self.wants_trials(index))
            .filter(|&index| self.trials_within_patience(index) > 0);
        let ranking = self.rank(&allocator, competing);

        // Every measurer already has a round coming. Candidates for a lower task would be out of date before they were
        // measured.
        let mut rounds_ahead = 0;
        let mut grants = Vec::new();
        for ranked in ranking {
            let index = ranked.task;
            if rounds_ahead >= capacity.measurers {
                break;
            }
            if self.client_candidates(index) != Some(0) || self.pending_rounds(index) >= capacity.depth {
                rounds_ahead += 1;
            } else if let size @ 1.. = self.round_size(index, capacity) {
                grants.push(ClientGrant { ranked, count: size });
            }
        }
        grants
    }
}
