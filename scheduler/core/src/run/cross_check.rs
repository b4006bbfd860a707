//! Has one measurer repeat another's results, and acts on what that shows. `policy::agreement` has the rules.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_common::ids::{MeasurerId, RoundId};
use tunefleet_common::outcome::{Measurement, Outcome};
use tunefleet_common::round::Lane;

use super::Run;
use crate::fact::{Fact, VoidScope};
use crate::fleet::LaneCapacity;
use crate::policy::agreement;
use crate::state::{LaneMeasurers, LogEntry, MeasurerRecord, Tally, TaskIndex, TrialIndex};

/// A measurer's results are no longer checked once this many of the rounds for that were lost or refused.
const MAX_FAILED_ROUNDS: u32 = 3;

/// What is known of the cross-checks only while this scheduler lives.
#[derive(Default)]
pub(super) struct CrossChecks {
    /// The measurers that have a result to be checked, on each lane.
    wanted: BTreeMap<Lane, BTreeSet<MeasurerId>>,
    /// The measurer that each open cross-check is about.
    open: BTreeMap<RoundId, MeasurerId>,
    failed_rounds: BTreeMap<MeasurerId, u32>,
}

/// A trial for another measurer to repeat.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CrossCheck {
    pub(crate) entry: LogEntry,
    /// The measurer that gave the trial.
    pub(crate) subject: MeasurerId,
}

fn wants_check(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    agreement::wants_time_checked(lane, record) || agreement::wants_failure_checked(lane, record)
}

/// The live measurers that may check `subject`. One that has only taken its place, as after a restart, is no other.
fn peers<'a>(
    lane: &'a LaneMeasurers,
    subject: &'a MeasurerRecord,
    capacity: &'a LaneCapacity,
) -> impl Iterator<Item = MeasurerId> {
    let (name, is_live) = (&subject.name, capacity.is_live(subject.name.id));
    let others = capacity.members.iter().filter(move |member| {
        member.id != name.id && (is_live || (&member.host, member.slot) != (&name.host, name.slot))
    });
    others.map(|member| member.id).filter(|id| lane.records.get(id).is_none_or(|peer| !peer.is_set_aside))
}

/// The lane's live measurers that are not `wanted`; none, if that would leave nobody.
fn all_but(capacity: &LaneCapacity, wanted: impl Fn(MeasurerId) -> bool) -> Option<Vec<MeasurerId>> {
    let unwanted: Vec<MeasurerId> = capacity.members.iter().map(|member| member.id).filter(|&id| !wanted(id)).collect();
    (unwanted.len() < capacity.members.len()).then_some(unwanted)
}

impl Run {
    pub(super) fn list_wanted_checks(&mut self) {
        let wanted = |(lane, measurers): (&Lane, &LaneMeasurers)| {
            let records = measurers.records.values().filter(|record| wants_check(measurers, record));
            (lane.clone(), records.map(|record| record.name.id).collect())
        };
        self.cross_checks.wanted = self.campaign.measurers.iter().map(wanted).collect();
    }

    /// Looks again at one measurer, after its trials.
    pub(super) fn update_wanted_check(&mut self, lane: &Lane, measurer: MeasurerId) {
        let Some(measurers) = self.campaign.measurers.get(lane) else { return };
        if measurers.records.get(&measurer).is_some_and(|record| wants_check(measurers, record)) {
            self.cross_checks.wanted.entry(lane.clone()).or_default().insert(measurer);
        }
    }

    pub(super) fn due_cross_check(&self, lane: &Lane, capacity: &LaneCapacity) -> Option<CrossCheck> {
        let (measurers, checks) = (self.campaign.measurers.get(lane)?, &self.cross_checks);
        let latest = |tally: &Tally| {
            tally.unchecked.iter().rev().copied().find(|entry| {
                let task = &self.campaign.tasks[entry.task];
                let trial = &task.history[entry.trial];
                task.current && !trial.is_void && trial.result.is_ok() == trial.measured.is_ok()
            })
        };
        checks.wanted.get(lane)?.iter().find_map(|&subject| {
            let record = measurers.records.get(&subject)?;
            peers(measurers, record, capacity).next()?;
            if checks.open.values().any(|&open| open == subject)
                || checks.failed_rounds.get(&subject) >= Some(&MAX_FAILED_ROUNDS)
            {
                return None;
            }
            let failure = || latest(&record.failed).filter(|_| agreement::wants_failure_checked(measurers, record));
            let time = latest(&record.timed).filter(|_| agreement::wants_time_checked(measurers, record));
            Some(CrossCheck { entry: time.or_else(failure)?, subject })
        })
    }

    pub(crate) fn note_cross_check_issued(&mut self, round: RoundId, subject: MeasurerId) {
        self.cross_checks.open.insert(round, subject);
    }

    pub(super) fn note_cross_check_closed(&mut self, round: RoundId, has_failed: bool) {
        if let Some(subject) = self.cross_checks.open.remove(&round).filter(|_| has_failed) {
            *self.cross_checks.failed_rounds.entry(subject).or_default() += 1;
        }
    }

    /// Who must not take a cross-check of `subject`. Where others are left, that includes its latest peers and those in
    /// doubt themselves, since only a third measurer shows which of two is off.
    pub(crate) fn unfit_to_check(&self, lane: &Lane, subject: MeasurerId, capacity: &LaneCapacity) -> Vec<MeasurerId> {
        let Some(measurers) = self.campaign.measurers.get(lane) else { return Vec::new() };
        let Some(record) = measurers.records.get(&subject) else { return Vec::new() };
        let peers: BTreeSet<MeasurerId> = peers(measurers, record, capacity).collect();
        let is_fresh =
            |id| peers.contains(&id) && record.comparisons.last().is_none_or(|last| last.peer.measurer != id);
        let is_trusted = |id| measurers.records.get(&id).is_none_or(|peer| !agreement::is_doubtful(measurers, peer));
        all_but(capacity, |id| is_fresh(id) && is_trusted(id))
            .or_else(|| all_but(capacity, is_fresh))
            .or_else(|| all_but(capacity, |id| peers.contains(&id)))
            .unwrap_or_default()
    }

    /// Who must not take the task's other rounds: those that are set aside and, for finals, those in doubt.
    pub(crate) fn unfit_for(&self, index: TaskIndex, is_finals: bool, capacity: &LaneCapacity) -> Vec<MeasurerId> {
        let Some(measurers) = self.campaign.measurers_of(&self.campaign.tasks[index]) else { return Vec::new() };
        let is_fit = |id, is_unfit: &dyn Fn(&MeasurerRecord) -> bool| !measurers.records.get(&id).is_some_and(is_unfit);
        let trusted = || all_but(capacity, |id| is_fit(id, &|record| agreement::is_doubtful(measurers, record)));
        let working = || all_but(capacity, |id| is_fit(id, &|record| record.is_set_aside));
        is_finals
            .then(trusted)
            .flatten()
            .or_else(|| measurers.has_set_aside.then(working).flatten())
            .unwrap_or_default()
    }

    /// Records cross-checks of one task's trials, and any verdict that follows from them.
    pub(super) fn note_cross_checks(
        &mut self,
        index: TaskIndex,
        results: Vec<(TrialIndex, Measurement)>,
        capacity: Option<&LaneCapacity>,
    ) {
        let task = &self.campaign.tasks[index];
        let (id, peer) = (task.spec.id, task.latest_measurer.as_ref().map(|name| name.id));
        let compared_before = self.compared_measurers(index);
        let mut involved = BTreeSet::from_iter(peer);
        for (trial, measurement) in results {
            let first = &self.campaign.tasks[index].history[trial];
            involved.extend(first.origin.measurer_id());
            // These outcomes do not depend on chance, as a race or a crash may. So one pass elsewhere disproves them.
            let is_disproved = matches!(first.outcome(), Outcome::CompileError | Outcome::LaunchError)
                && first.measured.is_err()
                && measurement.verdict.timing().is_some();
            self.record(Fact::CrossChecked { task: id, trial: trial.get(), measurement: measurement.clone() });
            self.withdraw_if_wrong(index, trial, &measurement);
            if is_disproved {
                self.void(index, VoidScope::Failure(trial.get()));
            }
        }
        if let (Some(lane), Some(capacity)) = (self.campaign.tasks[index].lane.clone(), capacity) {
            // Between only two measurers, which one was off was a guess. With a third, the comparisons decide afresh.
            if compared_before.len() == 2 && self.compared_measurers(index).len() > 2 {
                for (measurer, _) in compared_before.into_iter().filter(|(_, factor)| *factor != 1.0) {
                    self.correct(&lane, measurer, 0, 1.0);
                }
            }
            involved.into_iter().for_each(|measurer| self.judge(&lane, measurer, capacity));
        }
    }

    fn judge(&mut self, lane: &Lane, measurer: MeasurerId, capacity: &LaneCapacity) {
        let Some(measurers) = self.campaign.measurers.get(lane) else { return };
        let Some(record) = measurers.records.get(&measurer) else { return };
        let standing =
            |id: MeasurerId| (capacity.is_live(id), measurers.records.get(&id).map(|record| record.timed.trials), id);
        // A disagreement with one peer shows who is off only if no third measurer can be asked.
        let is_to_blame = |bias: &agreement::Bias| {
            bias.peers.len() > 1
                || (peers(measurers, record, capacity).all(|peer| bias.peers.contains(&peer))
                    && bias.peers.iter().all(|&peer| standing(peer) > standing(measurer)))
        };
        let bias = agreement::bias(measurers, record).filter(is_to_blame);
        if !record.is_set_aside && agreement::fails_alone(measurers, record) {
            self.record(Fact::SetAside { lane: lane.clone(), measurer });
            self.void_failures_of(lane, measurer, capacity);
        }
        if let Some(agreement::Bias { from, factor, .. }) = bias {
            self.correct(lane, measurer, from, factor);
        }
    }

    /// The measurers of the task's lane that have been compared with another, and their factors.
    fn compared_measurers(&self, index: TaskIndex) -> Vec<(MeasurerId, f64)> {
        let records =
            self.campaign.measurers_of(&self.campaign.tasks[index]).into_iter().flat_map(|lane| lane.records.values());
        records
            .filter(|record| !record.comparisons.is_empty())
            .map(|record| (record.name.id, record.factor()))
            .collect()
    }

    /// Voids the failures of a measurer that is set aside, unless no other is there to try them.
    pub(super) fn void_failures_of(&mut self, lane: &Lane, measurer: MeasurerId, capacity: &LaneCapacity) {
        let Some(measurers) = self.campaign.measurers.get(lane) else { return };
        let record = measurers.records.get(&measurer).filter(|record| record.is_set_aside);
        if record.is_some_and(|record| peers(measurers, record, capacity).next().is_some()) {
            for index in self.lanes.get(lane).cloned().unwrap_or_default() {
                self.void(index, VoidScope::FailuresOf(measurer));
            }
        }
    }

    /// Whether finals came from a measurer that has not been cleared, and that reads all of the finalists higher, or all
    /// lower, than others did. Another measurer should then hold them.
    pub(super) fn are_finals_in_doubt(
        &self,
        index: TaskIndex,
        results: &[(TrialIndex, Measurement)],
        capacity: &LaneCapacity,
    ) -> bool {
        let task = &self.campaign.tasks[index];
        let (Some(measurers), Some(name)) = (self.campaign.measurers_of(task), &task.latest_measurer) else {
            return false;
        };
        let is_cleared = measurers.records.get(&name.id).is_some_and(|record| agreement::is_cleared(measurers, record));
        if is_cleared || capacity.measurers < 2 || self.runtimes[index].has_repeated_finals {
            return false;
        }
        let gap = |(trial, again): &(TrialIndex, Measurement)| {
            let first = &task.history[*trial];
            first.origin.serial.and(first.origin.measurer_id()).filter(|&id| id != name.id)?;
            Some(self.campaign.correct_next(task, again.verdict.timing()?).time_ms.ln() - first.timing()?.time_ms.ln())
        };
        let (gaps, tolerance) =
            (results.iter().filter_map(gap).collect::<Vec<_>>(), agreement::tolerance(measurers, name.id));
        !gaps.is_empty() && [1.0, -1.0].into_iter().any(|sign| gaps.iter().all(|gap| sign * gap > 2.0 * tolerance))
    }
}
