//! NVIDIA's compute-sanitizer, which finds bad accesses and shared-memory races that leave the output right.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tunefleet_common::outcome::Outcome;

use super::build::CudaConfiguration;
use super::session::GpuSession;
use super::toolkit::SANITIZER;
use crate::halt::Halt;
use crate::stop::Stop;

const TOOLS: [&str; 2] = ["memcheck", "racecheck"];
/// What it is told to exit with when it has found an error.
const FOUND_ERRORS: i32 = 86;

/// The program, or what to do to get it.
pub(crate) fn find() -> Result<PathBuf, String> {
    SANITIZER.candidates().next().ok_or_else(|| {
        let (place, setting) = (SANITIZER.place(), SANITIZER.setting);
        format!("compute-sanitizer was not found{place}; install the CUDA toolkit, or set {setting} to it")
    })
}

/// Calls the configuration once under each tool. `support` is the cubin of our own kernels.
pub(super) fn check(
    session: &mut GpuSession,
    configuration: &CudaConfiguration,
    support: &Path,
    stop: &Stop,
) -> Result<(), Halt> {
    let program = find().map_err(Halt::Unfit)?;
    for tool in TOOLS {
        let log = tempfile::NamedTempFile::new_in(configuration.task.sources.path());
        let log = log.map_err(Halt::cannot("write to the scratch folder"))?;
        // We ask the driver questions that an old one refuses, and that is no error of the kernel's.
        let options = format!("--tool {tool} --error-exitcode {FOUND_ERRORS} --report-api-errors no --log-file");
        let mut wrapper = vec![program.clone().into_os_string()];
        wrapper.extend(options.split(' ').map(OsString::from).chain([log.path().into()]));
        let ended = session.check_under(&wrapper, configuration, support, stop);
        let report = std::fs::read_to_string(log.path()).unwrap_or_default();
        let lines = report.lines().map(|line| line.trim_start_matches('=').trim());
        let findings: Vec<&str> = lines.filter(|line| !line.is_empty() && *line != "COMPUTE-SANITIZER").collect();
        let found =
            || Halt::failed(Outcome::WrongResult, format!("compute-sanitizer's {tool}: {}", findings.join("\n")));
        match ended {
            Ok(status) if status.success() => {}
            Ok(status) if status.code() == Some(FOUND_ERRORS) => return Err(found()),
            // memcheck ends the kernel at a bad access, which the driver then reports as a fault.
            Err(Halt::Failed(_)) if report.contains("Invalid __") => return Err(found()),
            Err(Halt::Stopped) => return Err(Halt::Stopped),
            other => {
                let why = other.map_or_else(|halt| halt.to_string(), crate::process::describe);
                return Err(Halt::Unfit(format!(
                    "compute-sanitizer's {tool} could not run: {why} {}",
                    findings.join(" ")
                )));
            }
        }
    }
    Ok(())
}
