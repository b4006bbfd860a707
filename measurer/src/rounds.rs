//! Runs one round on a live backend: trials one after another, or finalists interleaved.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use tunefleet_common::outcome::{Measurement, Outcome, Timing, clock_handicap};
use tunefleet_common::round::{Candidate, Measured, Purpose, Round, RoundEnd};
use tunefleet_common::value::Values;

use crate::attempt::Attempt;
use crate::backend::{Backend, Build, Compiled, Depth};
use crate::device::DeviceGuard;
use crate::halt::Halt;
use crate::health::HealthChecks;
use crate::pipeline::Pipeline;
use crate::repeats::{Repeats, summarise};
use crate::stop::Stop;

/// Failures in a row are checked after this many, or this long on the device, not only at the round's end.
const MAX_HELD_FAILURES: usize = 8;
const MAX_HELD_SECONDS: f64 = 20.0;
/// After this long, others get a turn on the device between two candidates.
const DEVICE_TURN: Duration = Duration::from_secs(2);

/// Measures `round` until it ends, or has lasted `limit` and finished a candidate.
pub(crate) fn run(
    health: &HealthChecks,
    round: &Round,
    limit: Duration,
    min_samples: NonZeroUsize,
    stop: &Stop,
    report: &mut dyn FnMut(Measured),
) -> RoundEnd {
    let backend = &*health.backend;
    let mut run = RoundRun {
        health,
        backend,
        repeats: backend.repeats().at_least(min_samples),
        round,
        stop,
        report,
        deadline: Instant::now() + limit,
        device: None,
        // A spot check must get a contender's samples, even if the machine has slowed so much that it looks like a loser.
        best_ms: round.best_ms.filter(|_| round.purpose != Purpose::SpotCheck),
        best_clock_mhz: round.best_clock_mhz,
        last_good: None,
        compiler_works: false,
        held: Vec::new(),
        reported: 0,
    };
    let measured = Pipeline::run(backend, round, stop, |pipeline| match round.purpose {
        Purpose::Trials | Purpose::SpotCheck | Purpose::CrossCheck => run.trials(pipeline),
        Purpose::Finals | Purpose::DispatchCheck => run.finals(pipeline),
    });
    let measured = measured.and_then(|()| run.clear_held());
    run.device = None;
    match measured {
        Err(halt) => health.confirm(halt, stop).into_round_end(),
        Ok(()) if run.reported == round.candidates.len() => RoundEnd::Done,
        Ok(()) => RoundEnd::HandedBack,
    }
}

struct RoundRun<'a> {
    health: &'a HealthChecks,
    backend: &'a dyn Backend,
    repeats: Repeats,
    round: &'a Round,
    stop: &'a Stop,
    report: &'a mut dyn FnMut(Measured),
    deadline: Instant,
    /// Our hold on the device, and when it began.
    device: Option<(DeviceGuard, Instant)>,
    best_ms: Option<f64>,
    best_clock_mhz: Option<NonZeroU32>,
    last_good: Option<&'a Values>,
    /// Whether the compiler has produced a program in this round, so that its errors can be believed.
    compiler_works: bool,
    /// Failures that may yet turn out to be the device's.
    held: Vec<Measured>,
    reported: usize,
}

impl<'a> RoundRun<'a> {
    fn trials(&mut self, pipeline: &Pipeline<'a>) -> Result<(), Halt> {
        let repeats = self.repeats;
        loop {
            self.device = None;
            let batch = pipeline.take(self.backend.batch(&self.round.job));
            if batch.is_empty() {
                return Ok(());
            }
            for (candidate, compiled) in batch {
                if let Err(Halt::CutOff(seconds)) = compiled.program {
                    // It says nothing about the machine, so it waits for no health check.
                    self.reported += 1;
                    (self.report)(Measured::new(candidate.config.clone(), Measurement::cut_off(seconds)));
                    continue;
                }
                self.device.take_if(|(_, since)| since.elapsed() > DEVICE_TURN);
                let mut attempt = self.start(candidate, compiled)?;
                while attempt.is_ok() && !repeats.settles_trial(&attempt.samples_ms, self.time_to_beat(&attempt)) {
                    attempt.sample(self.stop);
                }
                if attempt.time_ms().is_some_and(|time_ms| self.best_ms.is_none_or(|best_ms| time_ms < best_ms)) {
                    attempt.audit(Depth::Contender, self.stop);
                }
                self.record(candidate, attempt.finish()?);
                let held_seconds: f64 = self.held.iter().map(|held| held.measurement.device_seconds).sum();
                if self.held.len() >= MAX_HELD_FAILURES || held_seconds >= MAX_HELD_SECONDS {
                    self.clear_held()?;
                }
                if Instant::now() >= self.deadline {
                    return Ok(());
                }
            }
        }
    }

    /// The best time, slowed to the attempt's clock, so that a dip in the clock makes no contender a loser.
    fn time_to_beat(&self, attempt: &Attempt<'_>) -> Option<f64> {
        Some(self.best_ms? * clock_handicap(attempt.clock_mhz(), self.best_clock_mhz).unwrap_or(1.0))
    }

    /// Samples the finalists in turn, so that a drift in the device's speed touches them all alike.
    fn finals(&mut self, pipeline: &Pipeline<'a>) -> Result<(), Halt> {
        let mut attempts = Vec::new();
        for (candidate, compiled) in pipeline.take(self.round.candidates.len()) {
            attempts.push(self.start(candidate, compiled)?);
        }
        let spent = |attempts: &[Attempt<'_>]| attempts.iter().map(|attempt| attempt.device_seconds).sum::<f64>();
        let start_seconds = spent(&attempts);
        for pass in 0.. {
            let mut order = self.due_for_a_sample(&attempts);
            // No finalist is always the first.
            let Some(first) = usize::checked_rem(pass, order.len()) else { break };
            order.rotate_left(first);
            order.iter().for_each(|&position| attempts[position].sample(self.stop));
            let spent_seconds = spent(&attempts);
            // Stopping when another pass like the earlier ones would not fit keeps slow finals within their limit.
            let passes = attempts.iter().map(|attempt| attempt.samples_ms.len()).max().unwrap_or(1).max(1);
            let next_pass_seconds = (spent_seconds - start_seconds) / passes as f64;
            let is_spent = self.round.max_device_seconds.is_some_and(|limit| spent_seconds + next_pass_seconds > limit);
            if is_spent || Instant::now() >= self.deadline {
                break;
            }
        }
        self.audit_deployable(&mut attempts);
        // Failures go first: a success releases the failures held before it, and the survivors did run after them.
        attempts.sort_by_key(|attempt| attempt.is_ok());
        for attempt in attempts {
            self.record(attempt.candidate, attempt.finish()?);
        }
        Ok(())
    }

    /// The positions of those that get a sample in the next pass. A dispatch check reports each one's ratio to the winner,
    /// so all of its candidates are sampled in full.
    fn due_for_a_sample(&self, attempts: &[Attempt<'_>]) -> Vec<usize> {
        let repeats = self.repeats;
        let running: Vec<usize> = (0..attempts.len()).filter(|&position| attempts[position].is_ok()).collect();
        let samples: Vec<&[f64]> = running.iter().map(|&position| attempts[position].samples_ms.as_slice()).collect();
        let wanted = match self.round.purpose {
            Purpose::Finals => repeats.finalists_to_sample(&samples),
            _ => vec![!samples.iter().all(|samples| repeats.settles_final(samples)); samples.len()],
        };
        running.into_iter().zip(wanted).filter_map(|(position, is_wanted)| is_wanted.then_some(position)).collect()
    }

    /// Audits the finalists, fastest first, until the rest are too slow to tie with one that passed. Any candidate of a
    /// dispatch check may be deployed, however slow it is here, so all of those are audited.
    fn audit_deployable(&self, attempts: &mut [Attempt<'_>]) {
        attempts.sort_by(|a, b| a.time_ms().unwrap_or(f64::INFINITY).total_cmp(&b.time_ms().unwrap_or(f64::INFINITY)));
        let timings: Vec<Timing> =
            attempts.iter().filter(|attempt| attempt.is_ok()).map(|attempt| summarise(&attempt.samples_ms)).collect();
        let mut passed = None;
        for (position, (attempt, &timing)) in attempts.iter_mut().zip(&timings).enumerate() {
            let is_beaten = |passed| !timings[position..].iter().any(|timing| timing.may_tie_with(passed));
            if passed.is_some_and(is_beaten) && self.round.purpose == Purpose::Finals {
                break;
            }
            attempt.audit(Depth::Finalist, self.stop);
            passed = passed.or(attempt.is_ok().then_some(timing));
        }
    }

    fn start(&mut self, candidate: &'a Candidate, compiled: Compiled) -> Result<Attempt<'a>, Halt> {
        self.stop.check()?;
        self.compiler_works |= compiled.program.is_ok() && compiled.seconds > 0.0;
        let program = compiled.program.and_then(|program| {
            if program.lacks_process() {
                self.device = None;
                program.start_process(self.stop)?;
            }
            if self.device.is_none() {
                self.device = Some((self.backend.device().lock.for_timing(self.stop)?, Instant::now()));
            }
            Ok(program)
        });
        Ok(Attempt::start(candidate, self.backend.device(), program, compiled.seconds, self.stop))
    }

    fn record(&mut self, candidate: &'a Candidate, measured: Measured) {
        let timing = measured.measurement.verdict.timing();
        self.held.push(measured);
        if let Some(Timing { time_ms, clock_mhz, .. }) = timing {
            if self.best_ms.is_none_or(|best_ms| time_ms < best_ms) {
                (self.best_ms, self.best_clock_mhz) = (Some(time_ms), clock_mhz);
            }
            self.last_good = Some(&candidate.values);
            self.health.remember(self.round, &candidate.values);
            self.release_held();
        }
    }

    /// Reports the held failures if something that is known to work still does.
    fn clear_held(&mut self) -> Result<(), Halt> {
        self.device = None;
        if self.held.is_empty() {
            return Ok(());
        }
        // An error that took no compiling comes from the cache, which holds only those that can be believed.
        let is_compile_error = |Measured { measurement, .. }: &Measured| {
            measurement.verdict.outcome() == Outcome::CompileError && measurement.compile_seconds > 0.0
        };
        let must_test_compiler = !self.compiler_works && self.held.iter().any(is_compile_error);
        let build = if must_test_compiler { Build::Fresh } else { Build::Cached };
        self.health.check_machine(self.round, self.round.known_good.as_ref().or(self.last_good), build, self.stop)?;
        self.compiler_works |= must_test_compiler;
        self.release_held();
        Ok(())
    }

    fn release_held(&mut self) {
        self.reported += self.held.len();
        self.held.drain(..).for_each(&mut *self.report);
    }
}
