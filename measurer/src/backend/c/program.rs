//! Runs a compiled configuration on its task's arguments, and checks its output.

use std::sync::{Arc, Mutex};

use tunefleet_common::spec::Kernel;

use super::kernel_process::{KernelProcess, SharedArguments};
use super::toolchain::Executable;
use crate::backend::{Program, Sampler};
use crate::cache::Cache;
use crate::files::Scratch;
use crate::halt::Halt;
use crate::kernel::{Binary, Configuration, Inputs, Layout, Outputs};
use crate::lock;
use crate::stop::{Stop, duration};

/// What a task keeps in memory, from its first run on.
pub(super) struct TaskState {
    scratch: Arc<Scratch>,
    arguments: Mutex<Option<Arc<SharedArguments>>>,
    /// Under the id of the binary that gave it.
    right_output: Cache<u64, Arc<Outputs>>,
}

impl TaskState {
    pub(super) fn new(kernel: &Kernel, scratch: &Arc<Scratch>) -> Result<(Self, u64), Halt> {
        let state = Self { scratch: Arc::clone(scratch), arguments: Mutex::default(), right_output: Cache::new(1, 0) };
        Ok((state, Layout::of(&kernel.arguments).map_or(u64::MAX, |layout| layout.memory_bytes())))
    }

    fn arguments(&self, kernel: &Kernel) -> Result<Arc<SharedArguments>, Halt> {
        let mut slot = lock(&self.arguments);
        if let Some(arguments) = &*slot {
            return Ok(Arc::clone(arguments));
        }
        let layout = Layout::that_fits_in_memory(&kernel.arguments)?;
        let inputs = Inputs::generate(layout, &|&hash| self.scratch.fetch(hash, "an input file"))?;
        Ok(Arc::clone(slot.insert(Arc::new(SharedArguments::new(inputs)?))))
    }
}

impl Program for Configuration<Executable, TaskState> {
    fn start(&self, stop: &Stop) -> Result<Box<dyn Sampler>, Halt> {
        let (kernel, state) = (&self.task.kernel, &self.task.state);
        let arguments = state.arguments(kernel)?;
        let limit = duration(kernel.timeouts.run_seconds);
        let call = |binary: &Binary<Executable>| {
            KernelProcess::call_once(&binary.artifact, &arguments, self.task.sources.path(), limit, stop)
        };
        let wanted = match state.right_output.get(&self.reference.id) {
            Some(wanted) => wanted,
            None => {
                let accepted =
                    call(&self.reference).and_then(|_| arguments.inputs.accept(&*arguments, kernel.tolerance));
                let wanted = Arc::new(accepted.map_err(|halt| self.blame_reference(halt))?);
                state.right_output.insert(self.reference.id, Arc::clone(&wanted), 0);
                wanted
            }
        };
        // A baseline is checked against itself too, which catches an output that changes from run to run.
        let process = call(&self.binary)?;
        arguments.inputs.check(&*arguments, &wanted)?;
        Ok(Box::new(process))
    }
}
