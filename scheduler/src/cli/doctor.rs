//! `tunefleet doctor`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::BackendKind;
use tunefleet_measurer::{CudaDriver, Gpu, Machine, Nvcc, Nvrtc, Presence, Survey};

use super::check::InMemory;
use super::output::Format;
use crate::error::Error;
use crate::measurer_host::{HostOptions, MeasurerHost};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet doctor")]
pub(super) struct Doctor {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Diagnosis {
    /// Whether each backend can run here.
    backends: BTreeMap<BackendKind, bool>,
    checks: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    name: String,
    ok: bool,
    /// It is optional and not installed, which is no problem.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    absent: bool,
    /// What was found, or else what is wrong and what to do.
    detail: String,
}

impl Finding {
    fn new(name: impl Into<String>, found: Result<String, String>) -> Self {
        Self { name: name.into(), ok: found.is_ok(), absent: false, detail: found.unwrap_or_else(|problem| problem) }
    }

    fn optional(name: &str, presence: Presence) -> Self {
        match presence {
            Presence::Works(found) => Self::new(name, Ok(found)),
            Presence::Absent(advice) => Self { absent: true, ..Self::new(name, Ok(advice)) },
            Presence::Unusable(problem) => Self::new(name, Err(problem)),
        }
    }

    fn verdict(&self) -> &'static str {
        match self {
            Self { absent: true, .. } => "absent",
            Self { ok: true, .. } => "ok",
            _ => "problem",
        }
    }
}

impl Doctor {
    pub(super) fn run(self) -> Result<(), Error> {
        let host = MeasurerHost::open(&HostOptions::default(), vec![BackendKind::Cuda], Arc::new(InMemory::default()))?;
        // Importing PyTorch and trying nvcc each take seconds, so they overlap.
        let scratch = host.scratch().to_owned();
        let python = std::thread::spawn(move || python(&scratch));
        let Survey { cpu, c_compiler, cpp_compiler, driver, nvrtc, nvcc, sanitizer, amd_gpus } =
            Survey::take(host.scratch());
        let has_c = c_compiler.is_ok();
        let mut checks = vec![
            Finding::new("cpu", Ok(format!("device class {cpu}"))),
            Finding::new("c compiler", c_compiler),
            Finding::new("c++ compiler", cpp_compiler),
            Finding::new("driver", driver.as_ref().map(describe_driver).map_err(String::clone)),
            Finding::new("nvrtc", nvrtc.as_ref().map(describe_nvrtc).map_err(String::clone)),
        ];
        checks.extend(nvrtc.iter().map(|nvrtc| Finding::new("cuda headers", headers(nvrtc))));
        checks.push(Finding::new("nvcc", describe_nvcc(nvcc)));
        let offer =
            |program: PathBuf| Ok(format!("{}; `sanitize = true` runs it on a task's finalists", program.display()));
        checks.extend(sanitizer.map(|program| Finding::new("sanitizer", offer(program))));
        let amd_gpu = |(slot, class)| {
            Finding::new(format!("amd gpu {slot}"), Ok(format!("device class {class}, for `command` tasks")))
        };
        checks.extend(amd_gpus.iter().enumerate().map(amd_gpu));
        let mps_warning = driver.iter().flat_map(|driver| &driver.gpus).find_map(Gpu::mps_warning);
        let gpus = driver.map(|driver| gpus(&driver, host.machine())).unwrap_or_default();
        let has_cuda = gpus.iter().any(|gpu| gpu.ok);
        checks.extend(gpus);
        checks.extend(mps_warning.map(|warning| Finding::new("mps", Err(warning.to_owned()))));
        checks.extend(python.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        let works = |backend| match backend {
            BackendKind::C => has_c,
            BackendKind::Cuda => has_cuda,
            BackendKind::Command | BackendKind::Replay => true,
        };
        self.format
            .print(&Diagnosis { backends: BackendKind::ALL.map(|kind| (kind, works(kind))).into(), checks }, text)
    }
}

fn describe_driver(CudaDriver { cuda: (major, minor), release, .. }: &CudaDriver) -> String {
    format!("{}for CUDA {major}.{minor}", release.as_ref().map(|release| format!("{release}, ")).unwrap_or_default())
}

fn describe_nvrtc(Nvrtc { version: (major, minor), library, .. }: &Nvrtc) -> String {
    format!("{major}.{minor}, in {}", library.display())
}

fn describe_nvcc(nvcc: Result<Nvcc, String>) -> Result<String, String> {
    let found =
        nvcc.map(|Nvcc { version: (major, minor), program, .. }| format!("{major}.{minor}, in {}", program.display()));
    found.map_err(|why| format!("only a `launcher` or `compiler = \"nvcc\"` needs it; {why}"))
}

fn headers(nvrtc: &Nvrtc) -> Result<String, String> {
    if nvrtc.header_folders.is_empty() {
        return Err(format!(
            "only kernels that include cuda_fp16.h and the like need them; {}",
            nvrtc.advice_on_headers()
        ));
    }
    Ok(nvrtc.header_folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", "))
}

/// Compiles, checks and times a small kernel on each.
fn gpus(driver: &CudaDriver, machine: &Arc<Machine>) -> Vec<Finding> {
    if let Err(problem) = driver.require_gpu() {
        return vec![Finding::new("gpu", Err(problem))];
    }
    let finding = |(slot, Gpu { name, capability, memory_bytes, .. }): (usize, &Gpu)| {
        let (class, gibibytes) = (DeviceClass::new(name), *memory_bytes as f64 / f64::from(1 << 30));
        let what = format!("{name}, sm_{capability}, {gibibytes:.0} GiB, device class {class}");
        let tested = if machine.unavailable().is_empty() {
            machine.measurer(slot).recheck()
        } else {
            Err("it cannot be used without NVRTC or nvcc".to_owned())
        };
        let found = tested.map(|()| format!("{what}; it passed the self-test")).map_err(|why| format!("{what}; {why}"));
        Finding::new(format!("gpu {slot}"), found)
    };
    driver.gpus.iter().enumerate().map(finding).collect()
}

fn python(scratch: &Path) -> Vec<Finding> {
    let mut found: Vec<_> =
        Survey::python(scratch).into_iter().map(|(name, presence)| Finding::optional(name, presence)).collect();
    if found.iter().any(|finding| finding.name == "tvm" && !finding.absent) {
        found.extend(Survey::tvm_cuda(scratch).map(|cuda| Finding::new("tvm cuda", cuda)));
    }
    found
}

fn text(report: &Diagnosis) -> String {
    let line = |check: &Finding| format!("{:<8} {:<13} {}\n", check.verdict(), check.name, check.detail);
    let usable: Vec<&str> =
        report.backends.iter().filter(|(_, works)| **works).map(|(kind, _)| kind.as_str()).collect();
    format!("{}\nBackends that run here: {}.", report.checks.iter().map(line).collect::<String>(), usable.join(", "))
}
