//! The distribution of compile times, in space that does not grow with the trials.

use std::collections::BTreeMap;

/// So a time is known to within 9%.
const BUCKETS_PER_DOUBLING: f64 = 8.0;

/// A histogram with buckets of equal ratio.
#[derive(Clone, Debug, Default)]
pub(crate) struct CompileTimes {
    counts: BTreeMap<i16, u32>,
    count: u32,
}

impl CompileTimes {
    /// Leaves out a time of 0, which means that a cache answered or that the backend does not compile.
    pub(super) fn add(&mut self, seconds: f64) {
        if seconds > 0.0 {
            *self.counts.entry((seconds.log2() * BUCKETS_PER_DOUBLING).round() as i16).or_default() += 1;
            self.count += 1;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(&bucket, count)| *self.counts.entry(bucket).or_default() += count);
        self.count += other.count;
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// The seconds within which three quarters of the compilations ended.
    pub(crate) fn upper_quartile(&self) -> Option<f64> {
        let mut seen = 0;
        let (&bucket, _) = self.counts.iter().find(|&(_, &count)| {
            seen += u64::from(count);
            4 * seen >= 3 * u64::from(self.count)
        })?;
        Some((f64::from(bucket) / BUCKETS_PER_DOUBLING).exp2())
    }
}
