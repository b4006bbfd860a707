//! A task's fastest trials at each GPU clock, since times from different clocks do not rank fairly against each other.

use std::collections::BTreeMap;

use tunefleet_common::outcome::SAME_CLOCK;

use super::TimedTrial;

/// The fastest trial of a band, and its runner-up in case that time was a fluke.
const KEPT_IN_A_BAND: usize = 2;

/// Clocks that count as the same share a band, which is about 3% wide.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClockBands(BTreeMap<i32, Vec<TimedTrial>>);

impl ClockBands {
    pub(super) fn add(&mut self, result: TimedTrial) {
        let Some(clock_mhz) = result.timing.clock_mhz else { return };
        let band = self.0.entry(f64::from(clock_mhz.get()).log(SAME_CLOCK) as i32).or_default();
        band.insert(band.partition_point(|faster| faster.timing.time_ms <= result.timing.time_ms), result);
        band.truncate(KEPT_IN_A_BAND);
    }

    /// With their first timings.
    pub(crate) fn fastest(&self) -> impl Iterator<Item = TimedTrial> {
        self.0.values().flatten().copied()
    }
}
