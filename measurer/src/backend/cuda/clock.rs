//! What we know of a GPU's clock, from the readings that come with samples and warm-ups.

use tunefleet_common::outcome::SAME_CLOCK;

/// NVBench's threshold. A GPU that stays below this fraction of its peak is not measured on.
const THROTTLED_BELOW: f64 = 0.75;

pub(super) struct ClockTracker {
    rated_khz: u32,
    /// The highest seen, up to the rated clock. An operator may have locked the GPU below its rating.
    pub(super) peak_khz: u32,
    /// The clock of the last sample that counted. A sample below it was taken in a dip.
    level_khz: u32,
}

impl ClockTracker {
    pub(super) fn new(rated_khz: u32) -> Self {
        Self { rated_khz, peak_khz: 0, level_khz: 0 }
    }

    /// Drops a reading that cannot be true, as when another process had the GPU between its two ends.
    pub(super) fn plausible(&self, khz: Option<u32>) -> Option<u32> {
        khz.filter(|&khz| khz > self.rated_khz / 16 && khz / 2 < self.rated_khz)
    }

    /// Makes `khz` the clock that later samples are held to.
    pub(super) fn settle_at(&mut self, khz: u32) {
        self.level_khz = khz;
        self.peak_khz = self.peak_khz.max(khz.min(self.rated_khz));
    }

    pub(super) fn is_below_rated(&self, khz: u32) -> bool {
        f64::from(khz) < SAME_CLOCK * f64::from(self.rated_khz)
    }

    pub(super) fn is_dip(&self, khz: u32) -> bool {
        f64::from(khz) < SAME_CLOCK * f64::from(self.level_khz)
    }

    pub(super) fn is_throttled(&self, khz: u32) -> bool {
        f64::from(khz) < THROTTLED_BELOW * f64::from(self.peak_khz)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_locked_clock_nor_a_boost_makes_the_rest_throttled() {
        let mut clock = ClockTracker::new(1600);
        clock.settle_at(600);
        assert!(!clock.is_throttled(600) && !clock.is_dip(590));
        clock.settle_at(1900);
        assert_eq!([1250, 1150].map(|khz| clock.is_throttled(khz)), [false, true]);
        assert!(clock.is_dip(1800));
        assert_eq!([9000, 50, 1900].map(|khz| clock.plausible(Some(khz))), [None, None, Some(1900)]);
    }
}
