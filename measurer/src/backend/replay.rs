//! The `replay` backend: answers from a recording, at the cost that measuring would have had.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tunefleet_common::outcome::{Measurement, Timing, Verdict};
use tunefleet_common::recording::{Entry, Recording};
use tunefleet_common::round::{Measured, Purpose, Round, RoundEnd};
use tunefleet_common::spec::ReplayJob;

use crate::files::Scratch;
use crate::halt::Halt;
use crate::repeats::{Repeats, spread};
use crate::stop::{Stop, duration};

/// Needs no device and no child, and makes no system call unless it is paced.
pub(crate) fn run(
    job: &ReplayJob,
    round: &Round,
    scratch: &Scratch,
    limit: Duration,
    stop: &Stop,
    report: &mut dyn FnMut(Measured),
) -> Result<RoundEnd, Halt> {
    let recording = load(job, scratch)?;
    let paced_since = (job.pace > 0.0).then(Instant::now);
    let mut paced = Duration::ZERO;
    let mut best_ms = round.best_ms;
    let mut warning = recording.objective_warning("its recording");
    for candidate in &round.candidates {
        stop.check()?;
        // Results that are compared with each other count only together, so handing some back would never end.
        if paced > limit && !round.purpose.is_side_by_side() {
            return Ok(RoundEnd::HandedBack);
        }
        let missing = || Halt::Unfit(format!("the recording has no entry for {:?}", candidate.values));
        let entry = recording.entry(&candidate.config).ok_or_else(missing)?;
        let mut measurement = match round.compile_limit_seconds {
            Some(limit) if job.pace > 0.0 && entry.compile_seconds > limit => Measurement::cut_off(limit),
            _ => measure(entry, round.purpose, best_ms),
        };
        measurement.warnings.extend(warning.take());
        if let Some(start) = paced_since {
            // Counted from the round's start, so that oversleeping does not add up.
            paced += duration(job.pace * (measurement.compile_seconds + measurement.device_seconds));
            stop.sleep(paced.saturating_sub(start.elapsed()))?;
        }
        if let Some(Timing { time_ms, .. }) = measurement.verdict.timing() {
            best_ms = Some(best_ms.map_or(time_ms, |best| best.min(time_ms)));
        }
        report(Measured::new(candidate.config.clone(), measurement));
    }
    Ok(RoundEnd::Done)
}

fn load(job: &ReplayJob, scratch: &Scratch) -> Result<Arc<Recording>, Halt> {
    if let Some(recording) = Recording::lookup_cached(job.recording) {
        return Ok(recording);
    }
    let bytes = scratch.fetch(job.recording, "the recording")?;
    Recording::cached(job.recording, &bytes).map_err(|error| Halt::Unfit(format!("cannot read the recording: {error}")))
}

fn measure(entry: &Entry, purpose: Purpose, best_ms: Option<f64>) -> Measurement {
    let (verdict, device_ms) = match &entry.result {
        Err(failure) => (Verdict::Failed(failure.clone()), entry.samples_ms.first().copied().unwrap_or(0.0)),
        Ok(time_ms) => {
            let recorded = if entry.samples_ms.is_empty() { std::slice::from_ref(time_ms) } else { &entry.samples_ms };
            let settles = |samples: &&[f64]| match purpose {
                Purpose::Trials | Purpose::SpotCheck | Purpose::CrossCheck => {
                    Repeats::KERNEL.settles_trial(samples, best_ms)
                }
                Purpose::Finals | Purpose::DispatchCheck => Repeats::KERNEL.settles_final(samples),
            };
            let taken = (1..recorded.len()).map(|count| &recorded[..count]).find(settles).unwrap_or(recorded);
            let timing =
                Timing { time_ms: *time_ms, spread: spread(taken), samples: taken.len() as u32, clock_mhz: None };
            (Verdict::Timed(timing), taken.iter().sum())
        }
    };
    Measurement::new(verdict, device_ms / 1e3, entry.compile_seconds)
}
