//! Runs a compiled configuration on its task's arguments, and checks its output.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tunefleet_common::spec::Kernel;

use super::kernel_process::{KernelProcess, SharedMemory};
use super::toolchain::SharedExecutable;
use crate::backend::{Depth, Program, Sampler};
use crate::files::Scratch;
use crate::halt::Halt;
use crate::kernel::audit::{self, Auditable};
use crate::kernel::{Binary, CheckSpec, Configuration, Layout, Memory, Probe, ProbeStatus, Step, Verifier};
use crate::lock;
use crate::stop::{Stop, duration};

type CConfiguration = Configuration<SharedExecutable, CTaskMemory>;

/// What a task keeps in memory, from its first run on.
pub(super) struct CTaskMemory {
    scratch: Arc<Scratch>,
    arguments: Mutex<Option<Arc<Arguments>>>,
}

struct Arguments {
    memory: SharedMemory,
    verifier: Mutex<Verifier>,
}

impl CTaskMemory {
    pub(super) fn new(kernel: &Kernel, scratch: &Arc<Scratch>) -> Result<(Self, u64), Halt> {
        // The probes take about as much again as the task's own inputs and outputs.
        let bytes = Layout::of(&kernel.arguments).map_or(u64::MAX, |layout| layout.memory_bytes().saturating_mul(2));
        Ok((Self { scratch: Arc::clone(scratch), arguments: Mutex::default() }, bytes))
    }

    fn arguments(&self, kernel: &Kernel) -> Result<Arc<Arguments>, Halt> {
        let mut slot = lock(&self.arguments);
        if let Some(arguments) = &*slot {
            return Ok(Arc::clone(arguments));
        }
        let layout = Layout::that_fits_in_memory(&kernel.arguments)?;
        let verifier =
            Verifier::new(CheckSpec::of(kernel), layout, &|&hash| self.scratch.fetch(hash, "an input file"))?;
        Ok(Arc::clone(slot.insert(Arc::new(Arguments { memory: SharedMemory::new()?, verifier: verifier.into() }))))
    }
}

impl CConfiguration {
    /// Starts a binary on the arguments that `memory` holds now, and calls it once.
    fn call_once(
        &self,
        binary: &Binary<SharedExecutable>,
        layout: &Layout,
        memory: &SharedMemory,
        limit: Duration,
        stop: &Stop,
    ) -> Result<KernelProcess, Halt> {
        KernelProcess::call_once(&binary.artifact, layout, memory, self.task.sources.path(), limit, stop)
    }
}

impl Program for CConfiguration {
    fn start(&self, stop: &Stop) -> Result<Box<dyn Sampler>, Halt> {
        let arguments = self.task.state.arguments(&self.task.kernel)?;
        let (memory, mut verifier) = (&arguments.memory, lock(&arguments.verifier));
        let call = |binary, verifier: &Verifier| {
            memory.write(0, verifier.image())?;
            self.call_once(binary, &verifier.layout, memory, duration(self.task.kernel.timeouts.run_seconds), stop)
        };
        if verifier.reference() != Some(self.reference_id()) {
            let started = Instant::now();
            let called = self.reference.as_deref().map(|reference| call(reference, &verifier)).transpose();
            *lock(&self.task.notes.call_time) = started.elapsed();
            let accepted = called.and_then(|called| verifier.accept(self.reference_id(), called.map(|_| memory as _)));
            accepted.map_err(|halt| self.blame_reference(halt))?;
        }
        // A baseline is checked against itself too, which catches an output that changes from run to run.
        let process = call(&self.binary, &verifier)?;
        verifier.check(memory)?;
        drop(verifier);
        Ok(Box::new(CheckedKernel { configuration: self.clone(), arguments, process }))
    }

    fn outputs(&self, stop: &Stop) -> Result<Vec<u8>, Halt> {
        let arguments = self.task.state.arguments(&self.task.kernel)?;
        let (memory, verifier) = (&arguments.memory, lock(&arguments.verifier));
        memory.write(0, verifier.image())?;
        self.call_once(&self.binary, &verifier.layout, memory, duration(self.task.kernel.timeouts.run_seconds), stop)?;
        verifier.output_bytes(memory)
    }
}

/// A running configuration whose first call was right.
struct CheckedKernel {
    configuration: CConfiguration,
    arguments: Arc<Arguments>,
    process: KernelProcess,
}

impl CheckedKernel {
    fn reset_outputs(&self) -> Result<(), Halt> {
        let verifier = lock(&self.arguments.verifier);
        let mut regions = verifier.reset_regions().map(|region| region.bytes.clone());
        regions.try_for_each(|bytes| self.arguments.memory.write(bytes.start, &verifier.image()[bytes]))
    }
}

impl Sampler for CheckedKernel {
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        self.process.sample(stop)
    }

    fn audit(&mut self, depth: Depth, stop: &Stop) -> Result<Vec<String>, Halt> {
        if depth == Depth::Finalist {
            // The finalists share this memory, and another may have damaged it.
            self.arguments.memory.write(0, lock(&self.arguments.verifier).image())?;
        }
        audit::run(&self.configuration.clone(), self, depth, stop)
    }
}

impl Auditable for CheckedKernel {
    fn check_timed_calls(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.reset_outputs()?;
        self.process.call_as_timed(stop)?;
        lock(&self.arguments.verifier).check(&self.arguments.memory)
    }

    fn check_one_call(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.reset_outputs()?;
        self.process.call(stop)?;
        lock(&self.arguments.verifier).check_outputs(&self.arguments.memory)
    }

    fn step(&mut self, step: Step, limit: Duration, stop: &Stop) -> Result<(), Halt> {
        let (memory, mut verifier) = (&self.arguments.memory, lock(&self.arguments.verifier));
        let layout = verifier.layout.clone();
        let stepped = verifier.step(step, memory, |_| match &self.configuration.reference {
            Some(reference) if step.calls_reference() => {
                self.configuration.call_once(reference, &layout, memory, limit, stop).map(drop)
            }
            _ => self.process.call(stop),
        });
        memory.write(0, verifier.image()).and(stepped)
    }

    fn status(&mut self, probe: Probe, _: &Stop) -> Result<Option<ProbeStatus>, Halt> {
        Ok(lock(&self.arguments.verifier).status(probe))
    }

    fn warnings(&mut self, _: &Stop) -> Result<Vec<String>, Halt> {
        Ok(lock(&self.arguments.verifier).warnings())
    }
}
