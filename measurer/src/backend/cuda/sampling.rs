//! How many launches make one sample.

use serde::{Deserialize, Serialize};
use tunefleet_common::spec::L2;

/// From here up, a cold start adds only a few percent, so no launch is spent on warming up.
const LONG_KERNEL_MS: f64 = 1.0;
/// A pair of events costs a few microseconds, so launches are batched up to this.
const BATCH_MS: f64 = 0.25;
/// The most launches behind the gate. NVBench advises at most about 32 behind its blocking kernel, since the driver's
/// queue has no stated depth, and we add two launches of our own that read the clock.
const MAX_LAUNCHES: u32 = 30;
/// The most pairs of events in one sample. Each pair costs a round trip to the host, and perhaps a flush or a copy.
const MAX_SPANS: u32 = 8;

/// The launches of one sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SamplePlan {
    /// Whether every argument is restored first and outputs are poisoned, for a check.
    pub(super) is_checked: bool,
    pub(super) l2: L2,
    /// The untimed launches that come first.
    pub warm_ups: u32,
    /// Pairs of events. Before each, buffers that are updated in place are restored, and a cold cache is flushed.
    pub(super) spans: u32,
    pub(super) launches_per_span: u32,
}

impl SamplePlan {
    pub(super) fn checked(l2: L2) -> Self {
        Self { is_checked: true, l2, warm_ups: 0, spans: 1, launches_per_span: 1 }
    }

    /// One launch on the memory as it is.
    pub(super) const ONE_LAUNCH: Self =
        Self { is_checked: false, l2: L2::Warm, warm_ups: 0, spans: 1, launches_per_span: 1 };

    /// Whether the launch whose output is checked also serves as the first sample.
    pub fn first_launch_counts(time_ms: f64) -> bool {
        time_ms >= LONG_KERNEL_MS
    }

    /// For a kernel that takes about `time_ms`. `is_timed_singly` is for one that needs its buffers restored before
    /// each launch, and for a launcher, whose calls may each queue any number of launches.
    pub fn sample(time_ms: f64, l2: L2, is_timed_singly: bool) -> Self {
        let count = ((BATCH_MS / time_ms).ceil() as u32).clamp(1, MAX_LAUNCHES);
        let (spans, launches_per_span) =
            if l2 == L2::Cold || is_timed_singly { (count.min(MAX_SPANS), 1) } else { (1, count) };
        let warm_ups = u32::from(l2 == L2::Warm && time_ms < LONG_KERNEL_MS);
        Self { is_checked: false, l2, warm_ups, spans, launches_per_span }
    }

    pub fn launches(&self) -> u32 {
        self.warm_ups + self.spans * self.launches_per_span
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_kernels_are_warmed_up_and_batched() {
        let launches = |time_ms| SamplePlan::sample(time_ms, L2::Warm, false).launches();
        assert_eq!([5.0, 1.0, 0.5, 0.01, 0.001, 0.0].map(launches), [1, 1, 2, 26, 31, 31]);
    }

    #[test]
    fn a_launch_that_needs_a_flush_or_its_inputs_back_has_its_own_events() {
        for plan in [SamplePlan::sample(0.01, L2::Cold, false), SamplePlan::sample(0.01, L2::Warm, true)] {
            assert_eq!((plan.spans, plan.launches_per_span), (8, 1));
        }
    }
}
