//! This machine, set up for measuring.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::BackendKind;
use tunefleet_measurer::{ChildLimits, FileSource, Machine, Settings};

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
    /// Take at least this many samples of every configuration, even a clear loser [default: 1]
    #[arg(long, env = "TUNEFLEET_MIN_SAMPLES", value_name = "N")]
    min_samples: Option<NonZero<u16>>,
    /// The memory that compilers, kernels and commands may hold together, such as 12GiB [default: 80% of the machine's
    /// or the container's, less tunefleet's own]
    #[arg(long, env = "TUNEFLEET_CHILD_MEMORY", value_name = "SIZE", value_parser = byte_count)]
    child_memory: Option<u64>,
    /// What they may write to the scratch disk together, and the size of any one file [default: 4GiB]
    #[arg(long, env = "TUNEFLEET_CHILD_DISK", value_name = "SIZE", value_parser = byte_count)]
    child_disk: Option<u64>,
    /// Nothing else writes in TMPDIR, as in a container. Count children's files anywhere in it, and remove those of a
    /// child that passes a limit
    #[arg(long, env = "TUNEFLEET_PRIVATE_TMP")]
    private_tmp: bool,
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
        let limits = ChildLimits { memory_bytes: options.child_memory, disk_bytes: options.child_disk };
        let enforce = if options.private_tmp { ChildLimits::enforce_in_parent } else { ChildLimits::enforce };
        enforce(limits, scratch.path())
            .map_err(|error| Error::Failed(format!("cannot watch child processes: {error}")))?;
        let settings = Settings {
            scratch: scratch.path().to_owned(),
            allow,
            device_class: options.device_class.as_deref().map(DeviceClass::new),
            compile_jobs: options.compile_jobs.map(usize::from),
            files,
        };
        let min_samples = options.min_samples.unwrap_or(NonZero::<u16>::MIN).into();
        let machine =
            Machine::open_with_min_samples(settings, min_samples).map_err(|error| Error::Failed(error.to_string()))?;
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

/// Reads `512MiB` or `1.5GB`, and Kubernetes' `8Gi`, `8G` or plain bytes.
fn byte_count(text: &str) -> Result<u64, String> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = text.trim()[number.len()..].to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000.0_f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes = power.zip(number.trim().parse::<f64>().ok()).map(|(power, number)| number * base.powi(power as i32));
    let bytes = bytes.filter(|&bytes| bytes >= f64::from(1 << 20));
    bytes.map(|bytes| bytes as u64).ok_or_else(|| "write a size of at least 1MiB, such as 512MiB or 8GiB".to_owned())
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_both_kinds_of_unit() {
        for (text, bytes) in [("512MiB", 512 << 20), ("8Gi", 8 << 30), ("1.5 GB", 1_500_000_000), ("2097152", 2 << 20)]
        {
            assert_eq!(byte_count(text), Ok(bytes));
        }
        for text in ["", "8", "-1GiB", "GiB", "nan", "8 apples", "8é"] {
            assert!(byte_count(text).is_err(), "{text}");
        }
    }
}
