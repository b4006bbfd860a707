//! Whether a measurer agrees with the others of its lane.
//!
//! A *cross-check* has another measurer repeat one of a measurer's latest trials. The two times make a comparison for
//! both, whose *gap* is `ln(own time / peer's time)` after the corrections made so far. A gap within the tolerance
//! agrees: 5%, or more if the other measurers differ among themselves.
//!
//! | A measurer | Gets |
//! | --- | --- |
//! | is new, or has doubled its results | a cross-check |
//! | disagrees in its latest comparison, or in two of its latest five | more, with other peers |
//! | disagrees alike in four of its latest five, with two or more peers | its times divided by the median gap |
//! | has three failures that passed elsewhere, which the others' do not | no more rounds, and its failures voided |
//!
//! This assumes that most measurers are right. Where only two can be compared, the one with more results is believed
//! until a third comes.

use std::collections::BTreeSet;

use tunefleet_common::ids::MeasurerId;

use super::constants::{
    BIAS_PER_QUARTILE, COMPARISON_WINDOW, COMPARISONS_FOR_A_VERDICT, FIRST_PEERS, LONE_FAILURES_FOR_A_VERDICT,
    MAX_COMPARISON_INTERVAL, MIN_BIAS, MIN_COMPARISON_INTERVAL, SPARE_CROSS_CHECKS,
};
use crate::state::{Comparison, LaneMeasurers, MeasurerRecord, Tally};

/// A correction that a measurer needs, and who shows it.
pub(crate) struct Bias {
    /// The first of its results that it applies to.
    pub(crate) from: u32,
    pub(crate) factor: f64,
    pub(crate) peers: BTreeSet<MeasurerId>,
}

fn gap(lane: &LaneMeasurers, comparison: &Comparison) -> f64 {
    lane.corrected_ms(comparison.own).ln() - lane.corrected_ms(comparison.peer).ln()
}

/// The widest gap at which the measurer still agrees.
pub(crate) fn tolerance(lane: &LaneMeasurers, measurer: MeasurerId) -> f64 {
    let of_others =
        lane.comparisons.iter().filter(|pair| pair.own.measurer != measurer && pair.peer.measurer != measurer);
    let mut gaps: Vec<f64> = of_others.map(|pair| gap(lane, pair).abs()).collect();
    gaps.sort_by(f64::total_cmp);
    // The lower quartile, since more than half of these may involve a second measurer that is off.
    gaps.get(gaps.len() / 4).filter(|_| gaps.len() > 1).map_or(MIN_BIAS, |gap| MIN_BIAS.max(BIAS_PER_QUARTILE * gap))
}

fn window(record: &MeasurerRecord) -> &[Comparison] {
    &record.comparisons[record.comparisons.len().saturating_sub(COMPARISON_WINDOW)..]
}

/// Whether the measurer's times may be off by more than has been corrected.
fn is_suspect(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    let gaps = || window(record).iter().map(|comparison| gap(lane, comparison));
    if gaps().all(|gap| gap.abs() <= MIN_BIAS) {
        return false;
    }
    let tolerance = tolerance(lane, record.name.id);
    gaps().next_back().is_some_and(|latest| latest.abs() > tolerance)
        || [1.0, -1.0].into_iter().any(|sign| gaps().filter(|gap| sign * gap > tolerance).count() > 1)
}

/// Whether the measurer was compared with others, and agrees with them.
pub(crate) fn is_cleared(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    !record.comparisons.is_empty() && !is_suspect(lane, record)
}

/// Whether finals should go to another measurer if there is one, so that the reported time needs no correction.
pub(crate) fn is_doubtful(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    record.is_set_aside || record.factor() != 1.0 || is_suspect(lane, record)
}

/// Whether these comparisons are with two other measurers, or with the only one that there is.
fn has_enough_peers<'a>(lane: &LaneMeasurers, comparisons: impl Iterator<Item = &'a Comparison>) -> bool {
    let peers: BTreeSet<MeasurerId> = comparisons.map(|comparison| comparison.peer.measurer).collect();
    peers.len() >= lane.records.len().saturating_sub(1).clamp(1, FIRST_PEERS)
}

fn has_checks_left(tally: &Tally) -> bool {
    let earned = 2 * tally.trials.max(1).ilog2() + tally.trials / MAX_COMPARISON_INTERVAL;
    !tally.unchecked.is_empty() && tally.checks < SPARE_CROSS_CHECKS + earned
}

pub(crate) fn wants_time_checked(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    let compared_at = record.comparisons.last().map_or(0, |comparison| comparison.own.serial);
    let interval = compared_at.clamp(MIN_COMPARISON_INTERVAL, MAX_COMPARISON_INTERVAL);
    has_checks_left(&record.timed)
        && (!has_enough_peers(lane, record.comparisons.iter())
            || record.results > compared_at + interval
            || is_suspect(lane, record))
}

pub(crate) fn wants_failure_checked(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    let Tally { trials, trials_at_check, .. } = record.failed;
    let failed_alone_lately = record.failed_alone.iter().rev().take(LONE_FAILURES_FOR_A_VERDICT).any(|&alone| alone);
    !record.is_set_aside
        && has_checks_left(&record.failed)
        && (trials >= 4 * trials_at_check || failed_alone_lately || excess_failures(lane, record) > 3.0)
}

/// By how many standard errors the measurer fails more often than the others do: a two-proportion z-test.
fn excess_failures(lane: &LaneMeasurers, record: &MeasurerRecord) -> f64 {
    let counts = |record: &MeasurerRecord| {
        (f64::from(record.failed.trials), f64::from(record.failed.trials + record.timed.trials))
    };
    let (failed, trials) = counts(record);
    let (all_failed, all_trials) =
        lane.records.values().map(counts).fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let (pooled, other_trials) = (all_failed / all_trials, all_trials - trials);
    let standard_error = (pooled * (1.0 - pooled) * (1.0 / trials + 1.0 / other_trials)).sqrt();
    let z = (failed / trials - (all_failed - failed) / other_trials) / standard_error;
    if z.is_finite() { z } else { 0.0 }
}

/// Whether the measurer fails configurations that pass elsewhere. A flaky kernel does that on every measurer, so the
/// others must seldom do the same.
pub(crate) fn fails_alone(lane: &LaneMeasurers, record: &MeasurerRecord) -> bool {
    let lone = |record: &MeasurerRecord| record.failed_alone.iter().filter(|&&alone| alone).count();
    if lone(record) < LONE_FAILURES_FOR_A_VERDICT || excess_failures(lane, record) <= 1.0 {
        return false;
    }
    let others = || lane.records.values().filter(|other| other.name.id != record.name.id && !other.is_set_aside);
    2 * others().filter(|other| lone(other) > 0).count() < others().count()
}

/// The correction that the measurer's latest comparisons call for, if they do.
pub(crate) fn bias(lane: &LaneMeasurers, record: &MeasurerRecord) -> Option<Bias> {
    if window(record).len() < COMPARISONS_FOR_A_VERDICT || !is_suspect(lane, record) {
        return None;
    }
    let mut gaps: Vec<f64> = window(record).iter().map(|comparison| gap(lane, comparison)).collect();
    gaps.sort_by(f64::total_cmp);
    let median = gaps[(gaps.len() - 1) / 2].midpoint(gaps[gaps.len() / 2]);
    let is_alike = |comparison: &&Comparison| (gap(lane, comparison) - median).abs() <= median.abs() / 3.0;
    let alike: Vec<&Comparison> = window(record).iter().filter(is_alike).collect();
    let tolerance = tolerance(lane, record.name.id);
    // The tolerance is itself estimated from few comparisons, so a gap that is near it needs every one of the window.
    let needed = if median.abs() < 2.0 * tolerance { COMPARISON_WINDOW } else { COMPARISONS_FOR_A_VERDICT };
    if median.abs() <= tolerance || alike.len() < needed {
        return None;
    }
    // The fault may have begun midway, so results up to the last comparison that agreed are left as they are.
    // Agreeing with one peer is too little, since that peer may have the same fault.
    let (first, latest) = (alike[0].own.serial, alike[alike.len() - 1].own.serial);
    let agreed = |older: &&Comparison| older.own.serial < first && gap(lane, older).abs() < median.abs() / 2.0;
    let has_been_right = has_enough_peers(lane, record.comparisons.iter().filter(agreed));
    let factor = record.factor_at(latest) * median.exp();
    Some(Bias {
        from: record
            .comparisons
            .iter()
            .rfind(agreed)
            .filter(|_| has_been_right)
            .map_or(0, |older| older.own.serial + 1),
        factor: if factor.ln().abs() <= MIN_BIAS { 1.0 } else { factor },
        peers: alike.iter().map(|comparison| comparison.peer.measurer).collect(),
    })
    .filter(|bias| bias.factor.is_normal())
}
