//! This machine's processor, as the place where compilers run and as a device.

use std::fs;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};

use tunefleet_common::ids::DeviceClass;

use super::{Device, DeviceGuard, DeviceLock};
use crate::halt::Halt;
use crate::lock;
use crate::stop::{STOP_POLL, Stop};

/// Cores idle while the last compilers of a batch finish, so each job gets a few kernels for each turn of timing.
const BATCH_PER_JOB: usize = 4;

pub(crate) struct Cpu {
    pub(crate) device: Arc<Device>,
    pub(crate) compile_jobs: usize,
    running_jobs: Mutex<usize>,
    job_ended: Condvar,
}

/// Permission to run one compiler.
pub(crate) struct CompilePermit<'a> {
    cpu: &'a Cpu,
    guard: Option<DeviceGuard>,
}

impl Drop for CompilePermit<'_> {
    fn drop(&mut self) {
        *lock(&self.cpu.running_jobs) -= 1;
        self.cpu.job_ended.notify_one();
    }
}

impl Cpu {
    pub(crate) fn new(lock: DeviceLock, compile_jobs: usize) -> Self {
        let device = Arc::new(Device { class: detect_cpu_class(), lock, environment: Vec::new() });
        Self { device, compile_jobs: compile_jobs.max(1), running_jobs: Mutex::new(0), job_ended: Condvar::new() }
    }

    /// How many programs to compile before timing them on the CPU, where the two take turns.
    pub(crate) fn batch(&self) -> usize {
        self.compile_jobs.saturating_mul(BATCH_PER_JOB)
    }

    /// Waits for a free compile job, and for any timing to end. The caller must not be timing.
    pub(crate) fn compile_permit(&self, stop: &Stop) -> Result<CompilePermit<'_>, Halt> {
        let mut running = lock(&self.running_jobs);
        while *running >= self.compile_jobs {
            stop.check()?;
            running = self.job_ended.wait_timeout(running, STOP_POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        *running += 1;
        drop(running);
        let mut permit = CompilePermit { cpu: self, guard: None };
        permit.guard = Some(self.hold_off_timing(stop)?);
        Ok(permit)
    }

    /// Waits for any timing on the CPU to end, and keeps the next from starting. The caller must not be timing.
    pub(crate) fn hold_off_timing(&self, stop: &Stop) -> Result<DeviceGuard, Halt> {
        self.device.lock.for_compiling(stop)
    }
}

/// Whether the threads that are running or waiting to run, apart from the caller, are at least as many as the cores.
pub(super) fn is_oversubscribed() -> bool {
    // Both numbers are the whole machine's, even in a container.
    static CORES: LazyLock<usize> = LazyLock::new(|| {
        let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
        stat.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count()
    });
    // The fourth field reads `3/214`: runnable threads, then all threads.
    let runnable = |text: String| text.split_whitespace().nth(3)?.split('/').next()?.parse::<usize>().ok();
    fs::read_to_string("/proc/loadavg").ok().and_then(runnable).is_some_and(|runnable| *CORES > 0 && runnable > *CORES)
}

pub(crate) fn detect_cpu_class() -> DeviceClass {
    cpu_class(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default(), std::env::consts::ARCH)
}

fn cpu_class(cpuinfo: &str, architecture: &str) -> DeviceClass {
    let field = |key: &str| {
        let pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        pairs.filter(|(name, _)| name.trim() == key).map(|(_, value)| value.trim()).next()
    };
    let name = match (field("model name"), field("CPU implementer").zip(field("CPU part"))) {
        (_, Some((implementer, part))) => format!("{architecture} {implementer} {part}"),
        (Some(name), None) => match field("cpu family").zip(field("model")) {
            // Hypervisors give one bare name, such as "AMD EPYC", to several generations.
            Some((family, model)) if !name.contains(|c: char| c.is_ascii_digit()) => {
                format!("{name} {family} {model}")
            }
            _ => name.to_owned(),
        },
        (None, None) => format!("{architecture} cpu"),
    };
    DeviceClass::new(&name.replace("(R)", "").replace("(TM)", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_of_different_generations_get_different_classes() {
        for (cpuinfo, wanted) in [
            ("cpu family\t: 6\nmodel\t: 85\nmodel name\t: Intel(R) Xeon(R) Gold 6148\n", "intel-xeon-gold-6148"),
            ("cpu family\t: 26\nmodel\t: 2\nmodel name\t: AMD EPYC\n", "amd-epyc-26-2"),
            ("CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "arch-0x41-0xd0c"),
            ("", "arch-cpu"),
        ] {
            assert_eq!(cpu_class(cpuinfo, "arch").as_str(), wanted);
        }
    }
}
