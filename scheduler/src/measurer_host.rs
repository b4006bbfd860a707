//! This machine, set up for measuring.

use std::path::Path;
use std::sync::Arc;

use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::BackendKind;
use tunefleet_measurer::{FileSource, Machine, Settings};

use crate::error::Error;
use crate::scratch::ProcessScratch;

/// How an operator sets up the measurers of one process.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct HostOptions {
    /// Name this machine's device class, rather than detect it
    #[arg(long, env = "TUNEFLEET_DEVICE_CLASS", value_name = "NAME")]
    device_class: Option<String>,
    /// How many compilers may run at once [default: one for each core]
    #[arg(long, env = "TUNEFLEET_COMPILE_JOBS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    compile_jobs: Option<u16>,
}

/// A [`Machine`], and the scratch folder that goes when it does.
pub(crate) struct MeasurerHost {
    machine: Arc<Machine>,
    scratch: ProcessScratch,
}

impl MeasurerHost {
    pub(crate) fn open(
        options: &HostOptions,
        allow: Vec<BackendKind>,
        files: Arc<dyn FileSource>,
    ) -> Result<Self, Error> {
        let scratch = ProcessScratch::create().map_err(|error| {
            Error::Failed(format!("cannot make a scratch folder: {error}; set TMPDIR to a folder with room"))
        })?;
        let settings = Settings {
            scratch: scratch.path().to_owned(),
            allow,
            device_class: options.device_class.as_deref().map(DeviceClass::new),
            compile_jobs: options.compile_jobs.map(usize::from),
            files,
        };
        let machine = Machine::open(settings).map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Self { machine, scratch })
    }

    pub(crate) fn machine(&self) -> &Arc<Machine> {
        &self.machine
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// How many measurers to run, unless the operator has `asked` for a number.
    pub(crate) fn slots(&self, asked: Option<u16>) -> usize {
        asked.map_or_else(|| self.machine.default_slots(), usize::from)
    }

    /// Fails unless these backends work here. Other allowed ones that do not are only logged.
    pub(crate) fn require(self, required: &[BackendKind]) -> Result<Self, Error> {
        for (backend, why) in self.machine.unavailable() {
            if required.contains(&backend) {
                return Err(Error::Failed(format!("the `{backend}` backend cannot run here: {why}")));
            }
            tracing::info!(%backend, why, "not offering this backend");
        }
        Ok(self)
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
