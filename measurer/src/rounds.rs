//! Runs one round on a live backend: trials one after another, or finalists interleaved.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tunefleet_common::outcome::{Measurement, Outcome, Timing, Verdict, clock_handicap};
use tunefleet_common::round::{Candidate, Measured, Purpose, Round, RoundEnd};
use tunefleet_common::value::Values;

use crate::backend::{Backend, Build, Compiled, Program, Sampler};
use crate::device::DeviceGuard;
use crate::halt::Halt;
use crate::health::HealthChecks;
use crate::pipeline::Pipeline;
use crate::repeats::summarise;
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
    stop: &Stop,
    report: &mut dyn FnMut(Measured),
) -> RoundEnd {
    let backend = &*health.backend;
    let mut run = RoundRun {
        health,
        backend,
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
        Purpose::Trials | Purpose::SpotCheck => run.trials(pipeline),
        Purpose::Finals => run.finals(pipeline),
    });
    match measured.and_then(|()| run.clear_held()) {
        Err(halt) => halt.into_round_end(),
        Ok(()) if run.reported == round.candidates.len() => RoundEnd::Done,
        Ok(()) => RoundEnd::HandedBack,
    }
}

/// One candidate's time on the device.
struct Attempt<'a> {
    candidate: &'a Candidate,
    compile_seconds: f64,
    device_seconds: f64,
    sampler: Result<Box<dyn Sampler>, Halt>,
    samples_ms: Vec<f64>,
    /// The clock of each sample that has one.
    clocks_mhz: Vec<NonZeroU32>,
}

impl Attempt<'_> {
    fn sample(&mut self, stop: &Stop) {
        let Ok(sampler) = &mut self.sampler else { return };
        let start = Instant::now();
        match sampler.sample(stop) {
            Ok(time_ms) => {
                self.samples_ms.push(time_ms);
                self.clocks_mhz.extend(sampler.clock_mhz());
                self.clocks_mhz.sort_unstable();
            }
            Err(halt) => self.sampler = Err(halt),
        }
        self.device_seconds += start.elapsed().as_secs_f64();
    }

    /// The median clock.
    fn clock_mhz(&self) -> Option<NonZeroU32> {
        self.clocks_mhz.get(self.clocks_mhz.len() / 2).copied()
    }

    /// Ends its child process. Fails if what went wrong cannot be the candidate's fault.
    fn finish(self) -> Result<Measured, Halt> {
        let clock_mhz = self.clock_mhz();
        let verdict = match self.sampler {
            Ok(_) => Verdict::Timed(Timing { clock_mhz, ..summarise(&self.samples_ms) }),
            Err(Halt::Failed(failure)) => Verdict::Failed(failure),
            Err(other) => return Err(other),
        };
        let Self { device_seconds, compile_seconds, .. } = self;
        let measurement = Measurement::new(verdict, device_seconds, compile_seconds);
        Ok(Measured::new(self.candidate.config.clone(), measurement))
    }
}

struct RoundRun<'a> {
    health: &'a HealthChecks,
    backend: &'a dyn Backend,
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
        let repeats = self.backend.repeats();
        loop {
            self.device = None;
            let batch = pipeline.take(self.backend.batch());
            if batch.is_empty() {
                return Ok(());
            }
            for (candidate, compiled) in batch {
                self.device.take_if(|(_, since)| since.elapsed() > DEVICE_TURN);
                let mut attempt = self.start(candidate, compiled)?;
                while attempt.sampler.is_ok()
                    && !repeats.settles_trial(&attempt.samples_ms, self.time_to_beat(&attempt))
                {
                    attempt.sample(self.stop);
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
        let repeats = self.backend.repeats();
        let mut attempts = Vec::new();
        for (candidate, compiled) in pipeline.take(self.round.candidates.len()) {
            attempts.push(self.start(candidate, compiled)?);
        }
        let wants_more = |attempt: &Attempt| attempt.sampler.is_ok() && !repeats.settles_final(&attempt.samples_ms);
        let mut order: Vec<usize> = (0..attempts.len()).collect();
        while attempts.iter().any(wants_more) {
            order.iter().for_each(|&position| attempts[position].sample(self.stop));
            // No finalist is always the first.
            order.rotate_left(1);
            if Instant::now() >= self.deadline {
                break;
            }
        }
        // Failures go first: a success releases the failures held before it, and the survivors did run after them.
        attempts.sort_by_key(|attempt| attempt.sampler.is_ok());
        for attempt in attempts {
            self.record(attempt.candidate, attempt.finish()?);
        }
        Ok(())
    }

    fn start(&mut self, candidate: &'a Candidate, compiled: Compiled) -> Result<Attempt<'a>, Halt> {
        self.stop.check()?;
        let mut device_seconds = 0.0;
        let sampler = compiled.program.and_then(|program: Arc<dyn Program>| {
            self.compiler_works |= compiled.seconds > 0.0;
            if self.device.is_none() {
                self.device = Some((self.backend.device().lock.for_timing(self.stop)?, Instant::now()));
            }
            let start = Instant::now();
            let sampler = program.start(self.stop);
            device_seconds = start.elapsed().as_secs_f64();
            sampler
        });
        Ok(Attempt {
            candidate,
            compile_seconds: compiled.seconds,
            device_seconds,
            sampler,
            samples_ms: Vec::new(),
            clocks_mhz: Vec::new(),
        })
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
        let is_compile_error = |held: &Measured| held.measurement.verdict.outcome() == Outcome::CompileError;
        let must_test_compiler = !self.compiler_works && self.held.iter().any(is_compile_error);
        let build = if must_test_compiler { Build::Fresh } else { Build::Cached };
        self.health.clear(self.round, self.round.known_good.as_ref().or(self.last_good), build, self.stop)?;
        self.compiler_works |= must_test_compiler;
        self.release_held();
        Ok(())
    }

    fn release_held(&mut self) {
        self.reported += self.held.len();
        self.held.drain(..).for_each(&mut *self.report);
    }
}
