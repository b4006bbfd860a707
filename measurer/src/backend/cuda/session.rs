//! One GPU, and the child that holds its context. The child lives from trial to trial, until an error spoils it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tunefleet_common::outcome::{Failure, Outcome};

use super::build::{Artifact, CudaConfiguration};
use super::child_process::{ChildProcess, Wait};
use super::clock::ClockTracker;
use super::protocol::{ChildRequest, EntryPoint, Gpu, GpuRequest, Image, Sample};
use super::sampling::SamplePlan;
use crate::halt::Halt;
use crate::kernel::{Binary, CheckSpec, Layout, Step};
use crate::lock;
use crate::stop::{Stop, duration};

/// The GPU is warmed up in slices of this length, and its clock is read over each.
const WARM_UP_SLICE_MS: u64 = 25;
/// The first warm-up ends at the rated clock, or after this many slices (1 s) in which the clock did not rise.
const FLAT_SLICES: u32 = 40;
/// The first warm-up never lasts more than this many slices (5 s).
const MAX_SLICES: u32 = 200;
/// After a dip, an idle GPU gets this many slices to come back.
const RECOVERY_SLICES: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// Pauses double up to this, so a hot GPU gets about five seconds of rest.
const MAX_PAUSE: Duration = Duration::from_secs(3);
/// An MPS server refuses new clients while it restarts after a fault, so opening is tried this often, a second apart.
const MPS_TRIES: usize = 10;
/// A launcher's library is never unloaded, and may keep memory, so a child is replaced once it holds this many.
const MAX_LAUNCHERS: usize = 128;
/// A kernel can be this many times slower under compute-sanitizer.
const WRAPPED_SLOWDOWN: u32 = 30;
const MIN_HOST_BYTES_A_SECOND: f64 = 2e6;

/// A running child, and the ids of the images in it.
struct RunningChild {
    child: ChildProcess,
    /// The images that have been checked, or are being checked.
    loaded: Vec<u64>,
    /// The images that it may unload.
    unused: Vec<u64>,
    /// Every launcher that has run in it.
    launchers: BTreeSet<u64>,
}

pub(super) struct GpuSession {
    gpu: Gpu,
    context: Option<RunningChild>,
    pub(super) clock: ClockTracker,
    /// The program, with its arguments, that the next child is to run under. Usually empty.
    wrapper: Vec<OsString>,
    /// The size of the current task's arguments.
    staged_bytes: usize,
}

impl GpuSession {
    pub(super) fn new(gpu: Gpu) -> Self {
        Self { clock: ClockTracker::new(gpu.rated_khz), gpu, context: None, wrapper: Vec::new(), staged_bytes: 0 }
    }

    /// Loads a configuration, launches it once and checks its output. `support` is the cubin of our own kernels.
    pub(super) fn start(
        &mut self,
        configuration: &CudaConfiguration,
        support: &Path,
        stop: &Stop,
    ) -> Result<Sample, Halt> {
        self.context.take_if(|context| context.launchers.len() >= MAX_LAUNCHERS && context.loaded.is_empty());
        let own_ids = [configuration.binary.id, configuration.reference_id()];
        let ran_other_launchers =
            self.context.as_ref().is_some_and(|context| context.launchers.iter().any(|id| !own_ids.contains(id)));
        match self.check(configuration, support, stop) {
            // Another launcher may have leaked the GPU's memory or corrupted the child's, so this one gets a new child.
            Err(Halt::Failed(Failure { outcome, error }))
                if ran_other_launchers && (outcome == Outcome::Crash || error.contains("out of memory")) =>
            {
                self.context = None;
                self.check(configuration, support, stop)
            }
            started => started,
        }
    }

    /// Loads a configuration, launches it once and gives its outputs.
    pub(super) fn outputs(
        &mut self,
        configuration: &CudaConfiguration,
        support: &Path,
        stop: &Stop,
    ) -> Result<Vec<u8>, Halt> {
        let CudaConfiguration { task, binary, .. } = configuration;
        self.stage(configuration, support, stop)?;
        let file = tempfile::NamedTempFile::new_in(task.state.path()).map_err(Halt::cannot("save the outputs"))?;
        let ran = self.load_and_run(configuration, binary, stop);
        let saved = ran.and_then(|_| self.request::<()>(GpuRequest::SaveOutputs(file.path().to_owned()), stop));
        self.release(binary);
        saved.and_then(|()| std::fs::read(&file).map_err(Halt::cannot("read the outputs")))
    }

    pub(super) fn holds(&self, binary: &Binary<Artifact>) -> bool {
        self.context.as_ref().is_some_and(|context| context.loaded.contains(&binary.id))
    }

    pub(super) fn run(
        &mut self,
        configuration: &CudaConfiguration,
        binary: &Binary<Artifact>,
        plan: SamplePlan,
        stop: &Stop,
    ) -> Result<Sample, Halt> {
        let who = if matches!(binary.artifact.entry, EntryPoint::Launcher) { "the launcher" } else { "the kernel" };
        // One limit does for a whole sample, since only short kernels are batched.
        let limit = duration(configuration.task.kernel.timeouts.run_seconds);
        let limit = if self.wrapper.is_empty() { limit } else { limit * WRAPPED_SLOWDOWN };
        let wait = Wait { who, limit, if_it_dies: Outcome::Crash };
        let sample: Sample = self.ask(GpuRequest::Run { image: binary.id, plan }, &wait, stop)?;
        Ok(Sample { clock_khz: self.clock.plausible(sample.clock_khz), ..sample })
    }

    /// Calls `binary` on a probe, in a child that holds its task's arguments.
    pub(super) fn step(
        &mut self,
        binary: &Binary<Artifact>,
        step: Step,
        limit: Duration,
        stop: &Stop,
    ) -> Result<(), Halt> {
        let is_visitor = !self.holds(binary);
        let loaded = if is_visitor { self.load(binary, stop) } else { Ok(()) };
        // The child also generates, copies and compares the probe, at no less than this rate.
        let limit = limit + Duration::from_secs_f64(self.staged_bytes as f64 / MIN_HOST_BYTES_A_SECOND);
        let wait = Wait { who: "the kernel", limit, if_it_dies: Outcome::Crash };
        let stepped = loaded.and_then(|()| self.ask(GpuRequest::Step { image: binary.id, step }, &wait, stop));
        if is_visitor {
            self.release(binary);
        }
        stepped
    }

    /// Ends the child, checks the configuration in a new one that runs under `wrapper`, and gives how that one exited.
    pub(super) fn check_under(
        &mut self,
        wrapper: &[OsString],
        configuration: &CudaConfiguration,
        support: &Path,
        stop: &Stop,
    ) -> Result<ExitStatus, Halt> {
        // A GPU in exclusive mode has room for one context.
        self.context = None;
        self.wrapper = wrapper.to_vec();
        let checked = self.check(configuration, support, stop);
        self.wrapper.clear();
        match self.context.take() {
            Some(context) => checked.and_then(|_| context.child.finish(stop)),
            None => checked.and(Err(Halt::Sick("the GPU has no context".to_owned()))),
        }
    }

    /// Ends the child. The next configuration starts another.
    pub(super) fn close(&mut self) {
        self.context = None;
    }

    pub(super) fn is_under_mps(&self) -> bool {
        self.gpu.is_under_mps
    }

    pub(super) fn release(&mut self, binary: &Binary<Artifact>) {
        if let Some(context) = &mut self.context {
            context.loaded.retain(|&id| id != binary.id);
            context.unused.push(binary.id);
        }
    }

    /// After a dip in the clock: gives an idle GPU work and a hot one rest. Fails if it stays far below its peak.
    pub(super) fn recover(&mut self, stop: &Stop) -> Result<(), Halt> {
        let mut pause = FIRST_PAUSE;
        while pause <= MAX_PAUSE {
            // A short look comes first, because a dip that the kernel's own load caused is over at once.
            let mut khz = self.warm(1, stop)?;
            for _ in 0..RECOVERY_SLICES {
                if khz.is_some_and(|khz| self.clock.is_dip(khz)) {
                    khz = self.warm(WARM_UP_SLICE_MS, stop)?;
                }
            }
            if !khz.is_some_and(|khz| self.clock.is_throttled(khz)) {
                return Ok(());
            }
            stop.sleep(pause)?;
            pause *= 2;
        }
        Err(Halt::Sick(format!(
            "{} is throttled far below its usual {} MHz; check its cooling and power, or restart after setting its clocks",
            self.gpu.name,
            self.clock.peak_khz / 1000
        )))
    }

    /// Puts the task's arguments on the GPU, and gives the image whose output is held as right, if any is.
    fn stage(&mut self, configuration: &CudaConfiguration, support: &Path, stop: &Stop) -> Result<Option<u64>, Halt> {
        let task = &configuration.task;
        self.open(support, stop)?;
        self.staged_bytes = Layout::of(&task.kernel.arguments).map_or(0, |layout| layout.total_bytes);
        let stage = GpuRequest::Stage { task: task.id, spec: CheckSpec::of(&task.kernel), inputs: task.state.path() };
        self.request(stage, stop)
    }

    fn check(&mut self, configuration: &CudaConfiguration, support: &Path, stop: &Stop) -> Result<Sample, Halt> {
        let CudaConfiguration { task, binary, reference } = configuration;
        if self.stage(configuration, support, stop)? != Some(configuration.reference_id()) {
            let started = Instant::now();
            let ran = reference.as_ref().map(|reference| self.load_and_run(configuration, reference, stop)).transpose();
            *lock(&task.notes.call_time) = started.elapsed();
            let accept = GpuRequest::Accept { reference: configuration.reference_id(), has_run: reference.is_some() };
            let accepted = ran.and_then(|_| self.request::<()>(accept, stop));
            reference.iter().for_each(|reference| self.release(reference));
            accepted.map_err(|halt| configuration.blame_reference(halt))?;
        }
        // A baseline is checked against itself too, which catches an output that changes from run to run.
        let sample = self.load_and_run(configuration, binary, stop);
        let checked = sample.and_then(|sample| self.request::<()>(GpuRequest::Check, stop).map(|()| sample));
        checked.inspect_err(|_| self.release(binary))
    }

    fn load_and_run(
        &mut self,
        configuration: &CudaConfiguration,
        binary: &Binary<Artifact>,
        stop: &Stop,
    ) -> Result<Sample, Halt> {
        self.load(binary, stop)?;
        self.run(configuration, binary, SamplePlan::checked(configuration.l2()), stop)
    }

    fn load(&mut self, binary: &Binary<Artifact>, stop: &Stop) -> Result<(), Halt> {
        let (path, entry) = (binary.artifact.as_ref().to_owned(), binary.artifact.entry.clone());
        let mut unload = Vec::new();
        if let Some(context) = &mut self.context {
            unload = std::mem::take(&mut context.unused);
            context.loaded.push(binary.id);
            context.launchers.extend(matches!(entry, EntryPoint::Launcher).then_some(binary.id));
        }
        let image = Image { id: binary.id, path, entry, scalars: binary.artifact.scalars.clone() };
        self.request::<()>(GpuRequest::Load { image, unload }, stop)
    }

    fn open(&mut self, support: &Path, stop: &Stop) -> Result<(), Halt> {
        if self.context.is_some() {
            return Ok(());
        }
        let mut opened = self.start_child(support, stop);
        for _ in 1..if self.gpu.is_under_mps { MPS_TRIES } else { 1 } {
            opened =
                opened.or_else(|_| stop.sleep(Duration::from_secs(1)).and_then(|()| self.start_child(support, stop)));
        }
        let warmed = opened.and_then(|child| {
            self.context =
                Some(RunningChild { child, loaded: Vec::new(), unused: Vec::new(), launchers: BTreeSet::new() });
            if self.clock.peak_khz == 0 { self.warm_up(stop) } else { Ok(()) }
        });
        warmed.map_err(|halt| match halt {
            Halt::Failed(failure) => Halt::Sick(format!("cannot use {}: {}", self.gpu.name, failure.error)),
            other => other,
        })
    }

    fn start_child(&self, support: &Path, stop: &Stop) -> Result<ChildProcess, Halt> {
        let mut child = ChildProcess::start_under(&self.wrapper, Path::new("/"), |command| {
            // Waiting in each launch would stall against the gate.
            command.env("CUDA_VISIBLE_DEVICES", self.gpu.selector()).env_remove("CUDA_LAUNCH_BLOCKING")
        })?;
        let open = ChildRequest::Open { uuid: self.gpu.uuid.clone(), support: support.to_owned() };
        child.ask::<()>(&open, &Wait::for_own_work("the driver"), stop).map(|()| child)
    }

    /// An idle GPU may run at half its clock, and takes real load to leave that.
    fn warm_up(&mut self, stop: &Stop) -> Result<(), Halt> {
        let (mut highest_khz, mut flat_slices) = (0, 0);
        for _ in 0..MAX_SLICES {
            let Some(khz) = self.warm(WARM_UP_SLICE_MS, stop)? else { break };
            self.clock.settle_at(khz);
            if khz > highest_khz + highest_khz / 100 {
                (highest_khz, flat_slices) = (khz, 0);
            }
            flat_slices += 1;
            if !self.clock.is_below_rated(khz) || flat_slices > FLAT_SLICES {
                break;
            }
        }
        Ok(())
    }

    /// Loads the GPU for a time, and gives its clock in kHz.
    fn warm(&mut self, milliseconds: u64, stop: &Stop) -> Result<Option<u32>, Halt> {
        let khz = self.request(GpuRequest::WarmUp { milliseconds }, stop)?;
        Ok(self.clock.plausible(khz))
    }

    /// For work of our own.
    pub(super) fn request<T: DeserializeOwned>(&mut self, request: GpuRequest, stop: &Stop) -> Result<T, Halt> {
        self.ask(request, &Wait::for_own_work("the process that holds the GPU"), stop)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: GpuRequest, wait: &Wait, stop: &Stop) -> Result<T, Halt> {
        let child = &mut self.context.as_mut().ok_or_else(|| Halt::Sick("the GPU has no context".to_owned()))?.child;
        let answer = child.ask(&ChildRequest::Gpu(request), wait, stop);
        // A fault spoils a context for good, and a process gets no second one. A refused launch spoils nothing, but
        // only the driver knows which kind an error was.
        let is_usable = match &answer {
            Ok(_) | Err(Halt::Failed(Failure { outcome: Outcome::WrongResult, .. })) => true,
            Err(Halt::Failed(Failure { outcome: Outcome::LaunchError | Outcome::CompileError, .. })) => {
                child.ask::<()>(&ChildRequest::Gpu(GpuRequest::Synchronize), wait, stop).is_ok()
            }
            Err(_) => false,
        };
        self.context.take_if(|_| !is_usable);
        answer
    }
}
