//! What a machine has to measure with. Each error says what to do about it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tunefleet_common::ids::DeviceClass;

use crate::backend::c::CompilerNames;
use crate::backend::cuda::{CudaDriver, Installation, Nvcc, Nvrtc, sanitizer};
use crate::device::{amd, detect_cpu_class};
use crate::process::{self, Child, ChildEvent};
use crate::python_survey::{self, Presence};
use crate::stop::Stop;

/// What the runner of TVM's candidates loads its CUDA runtime with, so that the two cannot disagree. The file is a
/// link into the Python package, because `cargo package` takes nothing from outside the crate's folder.
const TVM_CUDA_SCRIPT: &str = include_str!("tvm_cuda_runtime.py");
/// Starting a driver can take seconds for each GPU.
const TVM_CUDA_LIMIT: Duration = Duration::from_secs(60);

pub struct Survey {
    pub cpu: DeviceClass,
    /// The first line of its version.
    pub c_compiler: Result<String, String>,
    pub cpp_compiler: Result<String, String>,
    pub driver: Result<CudaDriver, String>,
    pub nvrtc: Result<Nvrtc, String>,
    /// One that has compiled an empty file.
    pub nvcc: Result<Nvcc, String>,
    /// NVIDIA's compute-sanitizer, if it is installed.
    pub sanitizer: Option<PathBuf>,
    /// The class of each AMD GPU, which `command` tasks can use.
    pub amd_gpus: Vec<DeviceClass>,
}

impl Survey {
    /// `scratch` is a folder to work in.
    pub fn take(scratch: &Path) -> Self {
        let [c_compiler, cpp_compiler] = CompilerNames::from_environment().versions();
        let driver = CudaDriver::find();
        let (nvrtc, nvcc) = Installation::compilers_for(driver.as_ref().ok(), scratch);
        let nvcc = nvcc
            .and_then(|nvcc| nvcc.self_test(scratch, &Stop::default()).map(|()| nvcc).map_err(|halt| halt.to_string()));
        let amd_gpus = amd::System::of_this_process().classes();
        Self {
            cpu: detect_cpu_class(),
            c_compiler,
            cpp_compiler,
            driver,
            nvrtc,
            nvcc,
            sanitizer: sanitizer::find().ok(),
            amd_gpus,
        }
    }

    /// `python3`, named `python`, and if that works its `numpy`, `torch`, `triton` and `tvm`.
    pub fn python(scratch: &Path) -> Vec<(&'static str, Presence)> {
        python_survey::take(scratch)
    }

    /// Whether the TVM of `python3` can use a GPU. None where there is no Python or no TVM.
    pub fn tvm_cuda(scratch: &Path) -> Option<Result<String, String>> {
        let mut command = process::command("python3", scratch);
        command.args(["-c", TVM_CUDA_SCRIPT]);
        let mut child = Child::spawn(command, &[]).ok()?;
        let ended = child.wait(None, TVM_CUDA_LIMIT, &Stop::default());
        let said = child.stdout.head().lines().next()?.to_owned();
        let is_ready = matches!(ended, Ok(ChildEvent::Exited(status)) if status.success());
        Some(if is_ready { Ok(said) } else { Err(said) })
    }
}
