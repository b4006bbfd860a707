//! Keeps numbers finite. JSON has no infinity, so one would be stored as `null`, and could not be read back.

use tunefleet_common::limits;
use tunefleet_common::outcome::{Failure, Outcome, Verdict};
use tunefleet_common::round::Measured;
use tunefleet_common::wire::Report;

/// A sum that stops at the largest number. Only a time that an earlier release stored can take it that far.
pub(crate) fn saturated(sum: f64) -> f64 {
    sum.min(f64::MAX)
}

/// Makes a failure of each time that is out of range, whichever backend gave it, and caps the other amounts.
pub(crate) fn within_limits(mut report: Report) -> Report {
    let (least, most) = (*limits::TIMES_MS.start(), *limits::TIMES_MS.end());
    for Measured { measurement, .. } in report.trials.iter_mut().chain(&mut report.finals) {
        if !measurement.is_sound() {
            continue;
        }
        measurement.device_seconds = measurement.device_seconds.min(most);
        measurement.compile_seconds = measurement.compile_seconds.min(most);
        let Verdict::Timed(timing) = &mut measurement.verdict else { continue };
        timing.spread = timing.spread.min(most);
        if !limits::TIMES_MS.contains(&timing.time_ms) {
            let error = format!(
                "its time of {:e} ms is outside the limits of {least:e} to {most:e} ms, so it counts as a failure",
                timing.time_ms
            );
            measurement.verdict = Verdict::Failed(Failure::new(Outcome::LaunchError, error));
        }
    }
    report
}
