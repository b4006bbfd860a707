//! The `command` backend's self-test: the machine starts a process, and its GPU runs a kernel of our own.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::cuda::GpuTest;
use crate::backend::{Program, Sampler};
use crate::halt::Halt;
use crate::process::{self, Child, ChildEvent};
use crate::stop::Stop;

const SHELL: &str = "/bin/sh";
const SHELL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct SelfTest {
    /// `None` on the CPU and on an AMD GPU, for which the measurer has no kernel.
    gpu: Option<Arc<GpuTest>>,
    kernel: Option<Arc<dyn Program>>,
}

impl SelfTest {
    pub(super) fn compile(gpu: Option<Arc<GpuTest>>, stop: &Stop) -> Self {
        Self { kernel: gpu.as_ref().and_then(|gpu| gpu.compile(stop)), gpu }
    }
}

impl Program for SelfTest {
    fn start(&self, _: &Stop) -> Result<Box<dyn Sampler>, Halt> {
        Ok(Box::new(self.clone()))
    }
}

impl Sampler for SelfTest {
    /// The time that it gives means nothing.
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        start_a_process(stop)?;
        self.gpu.iter().try_for_each(|gpu| gpu.run(self.kernel.as_deref(), stop)).map(|()| 1.0)
    }
}

fn start_a_process(stop: &Stop) -> Result<(), Halt> {
    let mut command = process::command(SHELL, Path::new("/"));
    command.args(["-c", "exit 0"]);
    let mut child = match Child::spawn(command, &[]) {
        // An image may have no shell. A process had to be made to learn that.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        spawned => spawned.map_err(Halt::cannot("start a process"))?,
    };
    match child.wait(None, SHELL_LIMIT, stop)? {
        ChildEvent::Exited(status) if status.success() => Ok(()),
        ChildEvent::Exited(status) => Err(Halt::Sick(format!("{SHELL} {}", process::describe(status)))),
        _ => Err(Halt::Sick(format!("{SHELL} did not end in {SHELL_LIMIT:?}"))),
    }
}
