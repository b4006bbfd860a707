//! What a campaign has seen of each measurer: its results, and how they compared with other measurers'.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tunefleet_common::ids::MeasurerId;
use tunefleet_common::round::MeasurerName;

use super::{LogEntry, Origin};

/// How many of a measurer's latest times, and of its latest failures, are kept as candidates for a cross-check.
const UNCHECKED_KEPT: usize = 16;
/// How many comparisons are kept for one measurer, of times and of failures each.
const COMPARISONS_KEPT: usize = 8;
const LANE_COMPARISONS_KEPT: usize = 48;

/// A time as one measurer gave it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) measurer: MeasurerId,
    /// Which of the measurer's results it is.
    pub(crate) serial: u32,
    pub(crate) time_ms: f64,
}

/// Two measurers' times for one configuration.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    pub(crate) own: Reading,
    pub(crate) peer: Reading,
}

/// From the measurer's result number `from` on, its times are divided by `factor`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Correction {
    pub(crate) from: u32,
    pub(crate) factor: f64,
}

/// One kind of a measurer's trials: those that were timed, or those that failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) trials: u32,
    /// How many of them another measurer has repeated.
    pub(crate) checks: u32,
    /// `trials` at the latest such check.
    pub(crate) trials_at_check: u32,
    /// The latest that no other measurer has repeated, oldest first.
    pub(crate) unchecked: VecDeque<LogEntry>,
}

#[derive(Clone, Debug)]
pub(crate) struct MeasurerRecord {
    pub(crate) name: Arc<MeasurerName>,
    /// Its trials and remeasurements so far, which is the serial of the next.
    pub(crate) results: u32,
    pub(crate) timed: Tally,
    pub(crate) failed: Tally,
    /// In the order of its own serials.
    pub(crate) comparisons: Vec<Comparison>,
    /// For each of its latest failures that another measurer ran too, whether it passed there.
    pub(crate) failed_alone: VecDeque<bool>,
    /// In the order of `from`.
    pub(crate) corrections: Vec<Correction>,
    pub(crate) is_set_aside: bool,
}

impl MeasurerRecord {
    /// What its result number `serial` is divided by.
    pub(crate) fn factor_at(&self, serial: u32) -> f64 {
        self.corrections
            .iter()
            .rfind(|correction| correction.from <= serial)
            .map_or(1.0, |correction| correction.factor)
    }

    /// What its next result will be divided by.
    pub(crate) fn factor(&self) -> f64 {
        self.factor_at(u32::MAX)
    }

    pub(super) fn correct(&mut self, correction: Correction) {
        self.corrections.retain(|earlier| earlier.from < correction.from);
        self.corrections.push(correction);
    }

    fn tally(&mut self, is_timed: bool) -> &mut Tally {
        if is_timed { &mut self.timed } else { &mut self.failed }
    }

    pub(super) fn add_trial(&mut self, entry: LogEntry, is_timed: bool) {
        let tally = self.tally(is_timed);
        tally.trials += 1;
        push_latest(&mut tally.unchecked, entry, UNCHECKED_KEPT);
    }
}

/// The measurers that have served one of a campaign's lanes.
#[derive(Clone, Debug, Default)]
pub(crate) struct LaneMeasurers {
    pub(crate) records: BTreeMap<MeasurerId, MeasurerRecord>,
    /// The latest comparisons between any two of them.
    pub(crate) comparisons: VecDeque<Comparison>,
    /// Whether any of them was ever set aside.
    pub(crate) has_set_aside: bool,
}

impl LaneMeasurers {
    pub(super) fn record_of(&mut self, name: &Arc<MeasurerName>) -> &mut MeasurerRecord {
        self.records.entry(name.id).or_insert_with(|| MeasurerRecord {
            name: Arc::clone(name),
            results: 0,
            timed: Tally::default(),
            failed: Tally::default(),
            comparisons: Vec::new(),
            failed_alone: VecDeque::new(),
            corrections: Vec::new(),
            is_set_aside: false,
        })
    }

    /// What a time from `origin` is divided by.
    pub(crate) fn factor_of(&self, origin: &Origin) -> f64 {
        let factor = || Some(self.records.get(&origin.measurer_id()?)?.factor_at(origin.serial?));
        factor().unwrap_or(1.0)
    }

    pub(crate) fn corrected_ms(&self, reading: Reading) -> f64 {
        reading.time_ms / self.records.get(&reading.measurer).map_or(1.0, |record| record.factor_at(reading.serial))
    }

    /// Notes that the trial `entry` was measured again. Each side is an origin and its time, or `None` for a failure.
    pub(super) fn compare(&mut self, entry: LogEntry, first: (&Origin, Option<f64>), second: (&Origin, Option<f64>)) {
        let side = |(origin, time_ms): (&Origin, Option<f64>)| Some((origin.measurer_id()?, origin.serial?, time_ms));
        let (Some((own, own_serial, own_ms)), Some((peer, peer_serial, peer_ms))) = (side(first), side(second)) else {
            return;
        };
        let Some(record) = self.records.get_mut(&own) else { return };
        let tally = record.tally(own_ms.is_some());
        tally.unchecked.retain(|unchecked| *unchecked != entry);
        (tally.checks, tally.trials_at_check) = (tally.checks + 1, tally.trials);
        match (own_ms, peer_ms) {
            _ if own == peer => {}
            (Some(own_ms), Some(peer_ms)) => {
                let own = Reading { measurer: own, serial: own_serial, time_ms: own_ms };
                let peer = Reading { measurer: peer, serial: peer_serial, time_ms: peer_ms };
                push_latest(&mut self.comparisons, Comparison { own, peer }, LANE_COMPARISONS_KEPT);
                self.add_comparison(Comparison { own, peer });
                self.add_comparison(Comparison { own: peer, peer: own });
            }
            (None, _) => self.add_failure(own, peer_ms.is_some()),
            (Some(_), None) => self.add_failure(peer, true),
        }
    }

    fn add_comparison(&mut self, comparison: Comparison) {
        let Some(MeasurerRecord { comparisons, .. }) = self.records.get_mut(&comparison.own.measurer) else { return };
        comparisons.insert(comparisons.partition_point(|older| older.own.serial <= comparison.own.serial), comparison);
        comparisons.drain(..comparisons.len().saturating_sub(COMPARISONS_KEPT));
    }

    fn add_failure(&mut self, measurer: MeasurerId, was_alone: bool) {
        if let Some(record) = self.records.get_mut(&measurer) {
            push_latest(&mut record.failed_alone, was_alone, COMPARISONS_KEPT);
        }
    }

    /// Forgets a machine's measurers, and what others were compared with them.
    pub(super) fn forget_host(&mut self, host: &str) {
        let gone: Vec<MeasurerId> =
            self.records.extract_if(.., |_, record| record.name.is_on(host)).map(|(id, _)| id).collect();
        let is_kept = |comparison: &Comparison| {
            !gone.contains(&comparison.own.measurer) && !gone.contains(&comparison.peer.measurer)
        };
        self.comparisons.retain(is_kept);
        self.records.values_mut().for_each(|record| record.comparisons.retain(is_kept));
    }
}

fn push_latest<T>(queue: &mut VecDeque<T>, item: T, kept: usize) {
    if queue.len() == kept {
        queue.pop_front();
    }
    queue.push_back(item);
}
