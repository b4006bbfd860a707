//! One candidate's time on the device: its samples, its audit, and what they cost.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use tunefleet_common::outcome::{Measurement, Timing, Verdict};
use tunefleet_common::round::{Candidate, Measured};

use crate::backend::{Depth, Program, Sampler};
use crate::device::Device;
use crate::halt::Halt;
use crate::repeats::{median, summarise};
use crate::stop::Stop;

/// A sampler, and the program that gave it.
type Started = (Box<dyn Sampler>, Arc<dyn Program>);

pub(crate) struct Attempt<'a> {
    pub(crate) candidate: &'a Candidate,
    device: &'a Device,
    compile_seconds: f64,
    pub(crate) device_seconds: f64,
    /// Or else why the candidate has failed.
    sampler: Result<Started, Halt>,
    pub(crate) samples_ms: Vec<f64>,
    /// The clock of each sample that has one, lowest first.
    clocks_mhz: Vec<NonZeroU32>,
    /// How many samples ended while other processes had every core.
    busy_samples: usize,
    warnings: Vec<String>,
}

impl<'a> Attempt<'a> {
    /// Loads the program. The caller holds the device, unless there is no program.
    pub(crate) fn start(
        candidate: &'a Candidate,
        device: &'a Device,
        program: Result<Arc<dyn Program>, Halt>,
        compile_seconds: f64,
        stop: &Stop,
    ) -> Self {
        let mut device_seconds = 0.0;
        let sampler = program.and_then(|program| {
            let sampler = charge(&*program, &mut device_seconds, || program.start(stop))?;
            Ok((sampler, program))
        });
        let (samples_ms, clocks_mhz, warnings) = Default::default();
        Self {
            candidate,
            device,
            compile_seconds,
            device_seconds,
            sampler,
            samples_ms,
            clocks_mhz,
            busy_samples: 0,
            warnings,
        }
    }

    pub(crate) fn is_ok(&self) -> bool {
        self.sampler.is_ok()
    }

    /// The median so far, unless it has failed.
    pub(crate) fn time_ms(&self) -> Option<f64> {
        self.is_ok().then(|| median(self.samples_ms.clone()))
    }

    /// The median clock.
    pub(crate) fn clock_mhz(&self) -> Option<NonZeroU32> {
        self.clocks_mhz.get(self.clocks_mhz.len() / 2).copied()
    }

    pub(crate) fn sample(&mut self, stop: &Stop) {
        if let Some((time_ms, clock_mhz)) = self.spend(|sampler| Ok((sampler.sample(stop)?, sampler.clock_mhz()))) {
            self.samples_ms.push(time_ms);
            self.clocks_mhz.extend(clock_mhz);
            self.clocks_mhz.sort_unstable();
            self.busy_samples += usize::from(self.device.is_oversubscribed());
        }
    }

    pub(crate) fn audit(&mut self, depth: Depth, stop: &Stop) {
        self.warnings = self.spend(|sampler| sampler.audit(depth, stop)).unwrap_or_default();
    }

    /// Charges the time of `work`, and keeps its failure.
    fn spend<T>(&mut self, work: impl FnOnce(&mut dyn Sampler) -> Result<T, Halt>) -> Option<T> {
        let (sampler, program) = self.sampler.as_mut().ok()?;
        let done = charge(&**program, &mut self.device_seconds, || work(&mut **sampler));
        done.map_err(|halt| self.sampler = Err(halt)).ok()
    }

    /// Ends its child process. Fails if what went wrong cannot be the candidate's fault.
    pub(crate) fn finish(self) -> Result<Measured, Halt> {
        let clock_mhz = self.clock_mhz();
        let (verdict, stated_toolchain) = match self.sampler {
            Ok((sampler, _)) => {
                (Verdict::Timed(Timing { clock_mhz, ..summarise(&self.samples_ms) }), sampler.stated_toolchain())
            }
            Err(Halt::Failed(failure)) => (Verdict::Failed(failure), None),
            Err(other) => return Err(other),
        };
        let measurement = Measurement {
            warnings: self.warnings,
            was_machine_busy: 2 * self.busy_samples > self.samples_ms.len(),
            ..Measurement::new(verdict, self.device_seconds, self.compile_seconds)
        };
        Ok(Measured { config: self.candidate.config.clone(), measurement, stated_toolchain })
    }
}

/// Adds the time that `work` takes to `device_seconds`, less any that it waits for the program's process to restart.
fn charge<T>(program: &dyn Program, device_seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let (start, restart_seconds) = (Instant::now(), program.restart_seconds());
    let done = work();
    *device_seconds += (start.elapsed().as_secs_f64() - (program.restart_seconds() - restart_seconds)).max(0.0);
    done
}
