//! `tunefleet call-kernel`, by which the Python package gets a kernel's outputs for `run_kernel` and `verify`.
//!
//! Standard input is a JSON list of configurations. For each, standard output has a line with its failure in JSON; or a
//! line with `null`, and then the bytes of its outputs in the order of the arguments.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tunefleet_common::campaign::{self, Loaded};
use tunefleet_common::value::Values;

use super::check::InMemory;
use crate::error::Error;
use crate::measurer_host::{HostOptions, MeasurerHost};

#[derive(clap::Args)]
pub(super) struct CallKernel {
    /// A campaign file with one `c` or `cuda` task
    file: PathBuf,
    #[command(flatten)]
    host: HostOptions,
}

impl CallKernel {
    pub(super) fn run(self) -> Result<(), Error> {
        let configs: Vec<Values> = serde_json::from_reader(io::stdin().lock())
            .map_err(|error| Error::BadInput(format!("standard input is no list of configurations: {error}")))?;
        let Loaded { spec, files, .. } = campaign::load(&self.file)?;
        let task = match &spec.tasks[..] {
            [task] if task.job.kernel().is_some() => task,
            _ => return Err(Error::BadInput(format!("{} must have one `c` or `cuda` task", self.file.display()))),
        };
        let host = MeasurerHost::open(&self.host, vec![task.job.backend()], Arc::new(InMemory(files)))?;
        let mut stdout = io::stdout().lock();
        let called = host.machine().call_each(&task.job, &task.sizes, &configs, &mut |outputs| {
            writeln!(stdout, "{}", serde_json::to_string(&outputs.as_ref().err())?)?;
            stdout.write_all(&outputs.unwrap_or_default())?;
            stdout.flush()
        });
        called.map_err(Error::Failed)
    }
}
