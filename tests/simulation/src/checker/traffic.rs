//! The rules for what a scheduler publishes and acknowledges.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tunefleet_common::ids::{DeviceClass, MeasurerId, TaskId};
use tunefleet_common::round::{Measured, Offer, Round};
use tunefleet_common::spec::BackendKind;
use tunefleet_common::value::Config;
use tunefleet_common::wire::{FromMeasurer, News, Report};

use super::requests::check_compile_limit;
use super::{Checker, Rule, RuleResult, require};

/// After this much silence from a measurer, a scheduler must no longer queue rounds for it. It exceeds the core's
/// timeout, to allow for a search between a grant and its round.
const MAX_SILENCE: Duration = Duration::from_secs(20);
/// A longer pause between a scheduler's steps means that it was frozen, and could hear no heartbeat.
const MAX_STEP_GAP: Duration = Duration::from_secs(4);

/// What one scheduler has heard.
#[derive(Default)]
pub(super) struct SchedulerKnowledge {
    heartbeats: BTreeMap<MeasurerId, (Duration, Vec<Offer>)>,
    stepped_at: Duration,
    is_linked: bool,
    commits: u64,
    /// How many of its commits were stored when it read each delivery.
    read_after: HashMap<u64, u64>,
}

impl SchedulerKnowledge {
    pub(super) fn commit(&mut self) {
        self.commits += 1;
    }

    /// How many measurers of the lane the scheduler may still take to be alive.
    pub(super) fn measurers(&self, (backend, device): &(BackendKind, DeviceClass)) -> usize {
        let serves = |offer: &Offer| offer.lane.backend == *backend && offer.lane.device == *device;
        let believed = self.heartbeats.values().filter(|(heard_at, _)| self.stepped_at <= *heard_at + MAX_SILENCE);
        believed.filter(|(_, offers)| offers.iter().any(serves)).count()
    }

    fn restart_timeouts(&mut self, now: Duration) {
        let last_listened = self.stepped_at;
        self.heartbeats.retain(|_, (heard_at, _)| last_listened <= *heard_at + MAX_SILENCE);
        self.heartbeats.values_mut().for_each(|(heard_at, _)| *heard_at = now);
    }
}

impl Checker {
    pub(crate) fn stepped(&mut self, token: u64) {
        let knowledge = self.knowledge.entry(token).or_default();
        if !knowledge.is_linked || self.now > knowledge.stepped_at + MAX_STEP_GAP {
            knowledge.restart_timeouts(self.now);
        }
        knowledge.stepped_at = self.now;
    }

    pub(crate) fn linked(&mut self, token: u64, is_up: bool) {
        let knowledge = self.knowledge.entry(token).or_default();
        knowledge.is_linked = is_up;
        knowledge.restart_timeouts(self.now);
    }

    pub(crate) fn read(&mut self, delivery: u64, token: u64, message: &FromMeasurer) {
        let knowledge = self.knowledge.entry(token).or_default();
        knowledge.read_after.insert(delivery, knowledge.commits);
        if let News::Presence(presence) = &message.news {
            knowledge.heartbeats.entry(message.measurer).or_insert_with(|| (self.now, presence.offers.clone())).0 =
                self.now;
        }
    }

    pub(crate) fn published(&mut self, round: &Round) {
        let is_stored = self.rounds.get(&round.id).is_some_and(|stored| {
            (stored.task, stored.purpose) == (round.task, round.purpose)
                && stored.device.as_ref() == Some(&round.lane.device)
                && stored.configs.iter().eq(round.candidates.iter().map(|candidate| &candidate.config))
        });
        self.note(require(is_stored, Rule::CommitBeforePublish, || format!("round {} is not stored", round.id)));
        self.note(check_compile_limit(round));
    }

    pub(crate) fn acknowledged(&mut self, delivery: u64, token: u64, message: &FromMeasurer) {
        let knowledge = self.knowledge.entry(token).or_default();
        let has_committed = knowledge.read_after.remove(&delivery).is_some_and(|commits| knowledge.commits > commits);
        self.note(require(has_committed, Rule::CommitBeforeAcknowledge, || format!("{message:?}")));
        if let News::Report(report) = &message.news {
            self.note(report.trials.iter().try_for_each(|trial| self.is_kept(report, trial)));
        }
    }

    /// An acknowledged result is in the journal, unless there is a stated reason to turn it away.
    fn is_kept(&self, report: &Report, Measured { config, measurement, .. }: &Measured) -> RuleResult {
        let (Some(ledger), Some(round)) = (self.ledgers.get(&report.campaign), self.rounds.get(&report.round)) else {
            return Ok(());
        };
        let Some(task) = ledger.tasks.get(&report.task) else { return Ok(()) };
        let is_unwanted = ledger.invalidated_at.max(task.invalidated_at) > round.issued_at;
        let lost_its_reservation = !round.is_open && ledger.spec.budget.trials.is_some();
        let awaits_second_opinion =
            measurement.verdict.timing().is_none() && (round.may_need_second_opinion || !task.has_valid_result);
        let is_kept = task.known.contains(config) || is_unwanted || lost_its_reservation || awaits_second_opinion;
        require(is_kept, Rule::NoResultLost, || format!("{config:?} of {report:?}"))
    }

    pub(crate) fn measured(&mut self, round: &Round, measured: &Measured, class: DeviceClass) {
        let results = self.measured.entry((round.task, measured.config.clone())).or_default();
        results.push((measured.measurement.clone(), class));
    }

    pub(crate) fn killed_by(&mut self, task: TaskId, config: &Config) {
        self.killers.insert((task, config.clone()));
    }
}
