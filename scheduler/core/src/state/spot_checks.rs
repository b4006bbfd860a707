//! How well a task's fastest times held up when they were measured again.

use std::collections::{BTreeSet, VecDeque};

use tunefleet_common::outcome::Timing;
use tunefleet_common::value::Config;

use super::{Origin, TrialIndex};

/// Older gaps are forgotten, since a machine may calm down.
const GAPS_KEPT: usize = 7;
/// Fewer gaps than this are filled up with zeros, so that one disturbance or one fluke is no drift.
const MIN_GAPS: usize = 3;

/// A spot check's result as it came, so that a later correction can be applied to it.
#[derive(Clone, Debug)]
struct SpotResult {
    trial: TrialIndex,
    origin: Origin,
    timing: Timing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SpotChecks {
    /// The configurations that were sent for a spot check, whether or not a result came back.
    pub(crate) issued: BTreeSet<Config>,
    /// The history's length when the latest spot check was sent.
    pub(crate) last_at: usize,
    results: Vec<SpotResult>,
    /// How far each new time lay from the first, as a difference of logarithms. The latest is last.
    gaps: VecDeque<f64>,
    drift: f64,
}

impl SpotChecks {
    /// `measured` is the new timing as it came, and `again` as it counts.
    pub(super) fn keep(&mut self, trial: TrialIndex, origin: Origin, measured: Timing, first: Timing, again: Timing) {
        self.results.push(SpotResult { trial, origin, timing: measured });
        self.add(first.time_ms, again.time_ms);
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&TrialIndex, &Origin) -> bool) {
        self.results.retain(|result| is_kept(&result.trial, &result.origin));
    }

    /// `pair` gives a result's first and second timings as they now count.
    pub(super) fn derive_again(&mut self, pair: impl Fn(TrialIndex, &Origin, Timing) -> Option<(Timing, Timing)>) {
        (self.gaps, self.drift) = (VecDeque::new(), 0.0);
        for SpotResult { trial, origin, timing } in std::mem::take(&mut self.results) {
            if let Some((first, again)) = pair(trial, &origin, timing) {
                self.keep(trial, origin, timing, first, again);
            }
        }
    }

    fn add(&mut self, first_ms: f64, again_ms: f64) {
        if self.gaps.len() == GAPS_KEPT {
            self.gaps.pop_front();
        }
        self.gaps.push_back((again_ms.ln() - first_ms.ln()).abs());
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.resize(gaps.len().max(MIN_GAPS), 0.0);
        gaps.sort_by(f64::total_cmp);
        self.drift = gaps[(gaps.len() - 1) / 2];
    }

    pub(crate) fn max_gap(&self) -> f64 {
        self.gaps.iter().copied().fold(0.0, f64::max)
    }

    /// The median gap: the fraction by which a fast time typically changes when it is measured again.
    pub(crate) fn drift(&self) -> f64 {
        self.drift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drift_after(gaps: &[f64]) -> f64 {
        let mut spot_checks = SpotChecks::default();
        gaps.iter().for_each(|gap| spot_checks.add(2.0, 2.0 * gap.exp()));
        (1000.0 * spot_checks.drift()).round() / 1000.0
    }

    #[test]
    fn drift_takes_two_gaps_either_way_and_is_forgotten_on_a_calm_machine() {
        assert_eq!(drift_after(&[0.5]), 0.0);
        assert_eq!(drift_after(&[0.5, 0.002, 0.001]), 0.002);
        assert_eq!(drift_after(&[0.5, -0.1]), 0.1);
        assert_eq!(drift_after(&[[0.1; 20].as_slice(), &[0.0; 4]].concat()), 0.0);
    }
}
