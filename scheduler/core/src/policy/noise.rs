//! Tells a real difference between two times from measurement noise.
//!
//! The test is a two-sample z-test on relative times. A timing has `m` samples with relative spread `σ`. With the
//! task's drift `d`, the fraction by which two timings may differ by chance is
//!
//! ```text
//! side by side:     2 · √(σ₁² / m₁ + σ₂² / m₂)     two standard errors of the difference
//! separate trials:  the greater of that and d
//! ```
//!
//! Both are capped at [`MAX_NOISE`].

use tunefleet_common::outcome::{Timing, clock_handicap};

use super::constants::{MAX_NOISE, STANDARD_ERRORS};
use crate::state::{Task, TrialIndex};

/// The fraction by which two times may differ by chance, if their samples were interleaved, as in the finals.
pub(crate) fn side_by_side(task: &Task, a: Timing, b: Timing) -> f64 {
    standard_errors(task, a, b).min(MAX_NOISE)
}

fn standard_errors(task: &Task, a: Timing, b: Timing) -> f64 {
    // A few samples can agree by luck, so no spread is taken to be less than the task's mean spread.
    let variance = |timing: Timing| timing.spread.max(task.typical_spread()).powi(2) / f64::from(timing.samples.max(1));
    STANDARD_ERRORS * (variance(a) + variance(b)).sqrt()
}

/// The fraction by which times from two separate trials may differ by chance. The machine may drift between them.
pub(crate) fn between(task: &Task, a: Timing, b: Timing) -> f64 {
    side_by_side(task, a, b).max(drift(task))
}

/// By how much the task's fastest times tend to change when they are measured again.
pub(crate) fn drift(task: &Task) -> f64 {
    task.spot_checks.drift().min(MAX_NOISE)
}

/// Whether `new` is faster than `old` by more than the fraction `margin`.
pub(crate) fn beats(new: Timing, old: Timing, margin: f64) -> bool {
    new.time_ms < old.time_ms * (1.0 - margin)
}

/// Whether a new result beats the task's anchor by more than both `min_gain` and the noise. A task's first valid result
/// always does. A result at a lower GPU clock is taken at the anchor's, so that a hot GPU retires no task that improves.
pub(crate) fn is_gain(task: &Task, new: Timing, min_gain: f64) -> bool {
    let Some(anchor) = task.anchor else { return true };
    let margin = min_gain.max(between(task, new, anchor));
    match (clock_handicap(new.clock_mhz, anchor.clock_mhz), task.best) {
        (Some(handicap), _) => beats(Timing { time_ms: new.time_ms / handicap, ..new }, anchor, margin),
        // Otherwise each swing of the clock would count as a gain.
        (None, Some(best)) if clock_handicap(anchor.clock_mhz, new.clock_mhz).is_some() => {
            beats(new, best.timing, margin)
        }
        (None, _) => beats(new, anchor, margin),
    }
}

/// The fraction by which the task's speed-up over its default may be off: two standard errors of the ratio, or the
/// drift, or half of how far the finals moved the ratio, whichever is greatest. Unlike the noise, it has no cap.
pub(crate) fn of_speedup(task: &Task) -> Option<f64> {
    let (best, default) = (task.best?.trial_index(), task.default_index()?);
    let (latest, first) = (|trial| task.latest_timing_of(trial), |trial: TrialIndex| task.history[trial].timing());
    let (best_timing, default_timing) = (latest(best)?, latest(default)?);
    if best == default {
        return Some(0.0);
    }
    let log_ratio = |slow: Timing, fast: Timing| slow.time_ms.ln() - fast.time_ms.ln();
    let (first_default, first_best) = (first(default)?, first(best)?);
    let has_lower_clock = |a: Timing, b: Timing| clock_handicap(a.clock_mhz, b.clock_mhz).is_some();
    // Trials at different clocks give no ratio to compare the finals' with.
    let moved = if has_lower_clock(first_default, first_best) || has_lower_clock(first_best, first_default) {
        0.0
    } else {
        log_ratio(default_timing, best_timing) - log_ratio(first_default, first_best)
    };
    let uncertainty =
        standard_errors(task, best_timing, default_timing).max(task.spot_checks.drift()).max(moved.abs() / 2.0);
    Some(uncertainty).filter(|uncertainty| uncertainty.is_finite())
}
