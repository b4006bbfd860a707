//! Takes a checked configuration's samples, and takes again those that the host or the clock disturbed.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Argument, Job};

use super::build::{BuiltFile, CudaConfiguration};
use super::protocol::{EntryPoint, GpuRequest, Sample};
use super::sampling::SamplePlan;
use super::sanitizer;
use super::session::GpuSession;
use crate::backend::{Depth, Program, Sampler};
use crate::halt::Halt;
use crate::kernel::audit::{self, Auditable};
use crate::kernel::{Probe, ProbeStatus, Step};
use crate::lock;
use crate::stop::Stop;

/// How often a sample is taken again because the GPU did not wait for the host to queue it.
const DELAY_RETAKES: usize = 2;

/// A configuration, and the GPU that it is to run on.
#[derive(Clone)]
pub(super) struct GpuProgram {
    session: Arc<Mutex<GpuSession>>,
    configuration: Arc<CudaConfiguration>,
    support: Arc<BuiltFile>,
}

impl GpuProgram {
    pub(super) fn new(
        session: Arc<Mutex<GpuSession>>,
        configuration: CudaConfiguration,
        support: Arc<BuiltFile>,
    ) -> Self {
        Self { session, configuration: Arc::new(configuration), support }
    }

    fn start_in(&self, session: &mut GpuSession, stop: &Stop) -> Result<Sample, Halt> {
        session.start(&self.configuration, (*self.support).as_ref(), stop)
    }

    /// Another finalist, or the reference on a probe, may have cost us the child.
    fn restart_if_lost(&self, session: &mut GpuSession, stop: &Stop) -> Result<(), Halt> {
        if session.holds(&self.configuration.binary) { Ok(()) } else { self.start_in(session, stop).map(drop) }
    }

    /// The session, with this configuration loaded in it.
    fn session(&self, stop: &Stop) -> Result<MutexGuard<'_, GpuSession>, Halt> {
        let mut session = lock(&self.session);
        self.restart_if_lost(&mut session, stop).map(|()| session)
    }

    /// Poisons the outputs, runs the plan, and checks what it left.
    fn check_run(&self, plan: SamplePlan, stop: &Stop) -> Result<(), Halt> {
        let mut session = self.session(stop)?;
        session.request::<()>(GpuRequest::ResetOutputs, stop)?;
        session.run(&self.configuration, &self.configuration.binary, plan, stop)?;
        session.request(GpuRequest::Check, stop)
    }

    fn is_launcher(&self) -> bool {
        matches!(self.configuration.binary.artifact.entry, EntryPoint::Launcher)
    }

    fn plan(&self, time_ms: f64) -> SamplePlan {
        let restores = self.configuration.task.kernel.arguments.iter().any(Argument::is_restored_between_calls);
        SamplePlan::sample(time_ms, self.configuration.l2(), restores || self.is_launcher())
    }
}

impl Program for GpuProgram {
    fn start(&self, stop: &Stop) -> Result<Box<dyn Sampler>, Halt> {
        let checked = self.start_in(&mut lock(&self.session), stop)?;
        // A launcher's first call also loads its kernels, and perhaps makes handles and workspaces.
        let counts = SamplePlan::first_launch_counts(checked.time_ms) && !self.is_launcher();
        Ok(Box::new(GpuSampler {
            program: self.clone(),
            first: counts.then_some(checked),
            fastest_ms: checked.time_ms,
            is_always_delayed: false,
            clock_khz: None,
        }))
    }

    fn outputs(&self, stop: &Stop) -> Result<Vec<u8>, Halt> {
        lock(&self.session).outputs(&self.configuration, (*self.support).as_ref(), stop)
    }
}

struct GpuSampler {
    program: GpuProgram,
    /// The checked launch, while it can still serve as a sample.
    first: Option<Sample>,
    fastest_ms: f64,
    /// Whether a sample was still delayed after its retakes, as when a profiler waits in each launch. No later sample is
    /// then taken again.
    is_always_delayed: bool,
    /// The clock of the last sample.
    clock_khz: Option<u32>,
}

impl GpuSampler {
    fn take(&mut self, session: &mut GpuSession, stop: &Stop) -> Result<Sample, Halt> {
        let configuration = &self.program.configuration;
        if let Some(sample) = self.first.take() {
            return Ok(sample);
        }
        self.program.restart_if_lost(session, stop)?;
        loop {
            let plan = self.program.plan(self.fastest_ms);
            let sample = session.run(configuration, &configuration.binary, plan, stop)?;
            self.fastest_ms = self.fastest_ms.min(sample.time_ms);
            // A first launch can be far slower than the rest, and then the batch was too small.
            if self.program.plan(self.fastest_ms).launches() < 2 * plan.launches() {
                return Ok(sample);
            }
        }
    }

    fn take_undelayed(&mut self, session: &mut GpuSession, stop: &Stop) -> Result<Sample, Halt> {
        let mut sample = self.take(session, stop)?;
        for _ in 0..DELAY_RETAKES {
            if sample.was_delayed && !self.is_always_delayed {
                let again = self.take(session, stop)?;
                sample = if again.was_delayed && sample.time_ms < again.time_ms { sample } else { again };
            }
        }
        self.is_always_delayed |= sample.was_delayed;
        Ok(sample)
    }
}

impl Sampler for GpuSampler {
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        let session = Arc::clone(&self.program.session);
        let mut session = lock(&session);
        let mut sample = self.take_undelayed(&mut session, stop)?;
        if sample.clock_khz.is_some_and(|khz| session.clock.is_dip(khz)) {
            // A second dip is the kernel's own power draw, or the GPU's new state. It counts, with its clock.
            session.recover(stop)?;
            sample = self.take_undelayed(&mut session, stop)?;
        }
        let Sample { time_ms, clock_khz, .. } = sample;
        self.clock_khz = clock_khz.inspect(|&khz| session.clock.settle_at(khz));
        if time_ms.is_finite() && time_ms > 0.0 {
            Ok(time_ms)
        } else {
            Err(Halt::failed(Outcome::LaunchError, format!("the GPU's events gave an impossible time: {time_ms} ms")))
        }
    }

    fn clock_mhz(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.clock_khz?.saturating_add(500) / 1000)
    }

    fn audit(&mut self, depth: Depth, stop: &Stop) -> Result<Vec<String>, Halt> {
        let GpuProgram { session, configuration, support } = self.program.clone();
        if depth == Depth::Finalist {
            // The finalists share the GPU's buffers, and another may have damaged them.
            self.program.session(stop)?.request::<()>(GpuRequest::Restore, stop)?;
        }
        let warnings = audit::run(&configuration, self, depth, stop)?;
        if depth == Depth::Finalist && matches!(&configuration.task.job, Job::Cuda(job) if job.sanitize) {
            sanitizer::check(&mut lock(&session), &configuration, (*support).as_ref(), stop)?;
        }
        Ok(warnings)
    }
}

impl Auditable for GpuSampler {
    fn check_timed_calls(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.program.check_run(self.program.plan(self.fastest_ms), stop)
    }

    fn check_one_call(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.program.check_run(SamplePlan::ONE_LAUNCH, stop)
    }

    fn step(&mut self, step: Step, limit: Duration, stop: &Stop) -> Result<(), Halt> {
        let CudaConfiguration { binary, reference, .. } = &*self.program.configuration;
        let binary = reference.as_ref().filter(|_| step.calls_reference()).unwrap_or(binary);
        self.program.session(stop)?.step(binary, step, limit, stop)
    }

    fn status(&mut self, probe: Probe, stop: &Stop) -> Result<Option<ProbeStatus>, Halt> {
        self.program.session(stop)?.request(GpuRequest::Status(probe), stop)
    }

    fn warnings(&mut self, stop: &Stop) -> Result<Vec<String>, Halt> {
        self.program.session(stop)?.request(GpuRequest::Warnings, stop)
    }

    fn objection_to_faults(&self) -> Option<&'static str> {
        lock(&self.program.session).is_under_mps().then_some("under MPS a fault on them would reach other clients")
    }
}

impl Drop for GpuSampler {
    fn drop(&mut self) {
        lock(&self.program.session).release(&self.program.configuration.binary);
    }
}
