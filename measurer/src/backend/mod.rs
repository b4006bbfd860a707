//! The ways to measure a configuration. Each live backend supplies these steps, and shares all that surrounds them.

pub(crate) mod c;
pub(crate) mod command;
pub(crate) mod cuda;
pub(crate) mod replay;

use std::num::NonZeroU32;
use std::sync::Arc;

use tunefleet_common::spec::Job;

use crate::device::Device;
use crate::halt::Halt;
pub use crate::kernel::audit::Depth;
use crate::repeats::Repeats;
use crate::stop::Stop;
pub(crate) use crate::subject::{Build, Subject};

/// A backend on one device.
pub(crate) trait Backend: Send + Sync {
    fn toolchain(&self) -> String;

    fn repeats(&self) -> Repeats;

    fn device(&self) -> &Device;

    /// How many configurations it compiles at once, unless a job [compiles on the device](Job::compiles_on_device).
    fn parallelism(&self) -> usize;

    /// How many programs to gather before taking the device. More than one where timing and compiling take turns.
    fn batch(&self, job: &Job) -> usize;

    /// Does all that needs no device. Called from several threads, never by one that holds the device.
    fn compile(&self, subject: Subject<'_>, build: Build, stop: &Stop) -> Compiled;

    /// A program that passes on any healthy machine.
    fn self_test(&self, stop: &Stop) -> Compiled;

    /// Gives up the processes and files that it keeps only for later rounds. The caller does not hold the device.
    fn release_idle(&self) {}
}

pub(crate) struct Compiled {
    pub(crate) program: Result<Arc<dyn Program>, Halt>,
    /// Time in the compiler, without the wait for it.
    pub(crate) seconds: f64,
}

/// A configuration that is ready for the device. The caller holds the device while it uses this and its sampler.
pub(crate) trait Program: Send + Sync {
    /// Loads it and checks its output.
    fn start(&self, stop: &Stop) -> Result<Box<dyn Sampler>, Halt>;

    /// Calls it once, and gives the bytes of its outputs, one after another. They are compared with nothing.
    fn outputs(&self, _: &Stop) -> Result<Vec<u8>, Halt> {
        Err(Halt::Unfit("only a kernel has outputs".to_owned()))
    }

    /// Whether the process that will run it has yet to be started by [`start_process`](Self::start_process).
    fn lacks_process(&self) -> bool {
        false
    }

    /// Starts the process that will run it, if that needs no device. The caller must not hold the device.
    fn start_process(&self, _: &Stop) -> Result<(), Halt> {
        Ok(())
    }

    /// How long it and its sampler have waited for such a process to be replaced. That is not device time.
    fn restart_seconds(&self) -> f64 {
        0.0
    }
}

pub(crate) trait Sampler {
    /// One more time in milliseconds: positive and finite.
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt>;

    /// The device's clock during the last sample, where it can be read.
    fn clock_mhz(&self) -> Option<NonZeroU32> {
        None
    }

    /// What a command said, with its last sample, that its time depends on.
    fn stated_toolchain(&self) -> Option<String> {
        None
    }

    /// Checks the output more deeply than [`Program::start`] did, where the backend can. Gives warnings about what
    /// weakens the checks.
    fn audit(&mut self, _: Depth, _: &Stop) -> Result<Vec<String>, Halt> {
        Ok(Vec::new())
    }
}
