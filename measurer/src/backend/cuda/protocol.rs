//! What we ask of the children that load NVIDIA's libraries. Each request and each `Result<_, Halt>` is a line of JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tunefleet_common::spec::Shape;
use tunefleet_common::value::Value;

use super::sampling::SamplePlan;
use crate::kernel::{CheckSpec, Probe, Step};

#[derive(Serialize, Deserialize)]
pub(super) enum ChildRequest {
    /// Gives a [`CudaDriver`]. It makes no context.
    CudaDriver,
    /// Gives an [`NvrtcVersion`].
    Nvrtc,
    /// Gives a [`Translation`].
    Compile(CompileRequest),
    /// Makes a context on the one visible GPU, which [`GpuRequest`]s then use.
    Open {
        uuid: String,
        support: PathBuf,
    },
    Gpu(GpuRequest),
}

#[derive(Serialize, Deserialize)]
pub(super) enum GpuRequest {
    /// Keeps every multiprocessor busy, and gives the clock in kHz over that time, if it can be read.
    WarmUp { milliseconds: u64 },
    /// Waits for all the context's work. It fails if an earlier error has spoilt the context.
    Synchronize,
    /// Makes a task's arguments the current ones. Gives the image whose output is held as right, if any is.
    Stage { task: u64, spec: CheckSpec, inputs: PathBuf },
    /// Makes an image ready to run on the current arguments, and drops those in `unload`.
    Load { image: Image, unload: Vec<u64> },
    /// Gives a [`Sample`].
    Run { image: u64, plan: SamplePlan },
    /// Holds what the last run left as right, or only the task's `expected` files if the reference has not run.
    Accept { reference: u64, has_run: bool },
    /// Compares what the last run left with the right output.
    Check,
    /// Writes what the last run left in the outputs to a file.
    SaveOutputs(PathBuf),
    /// Puts all of the task's own inputs back.
    Restore,
    /// Poisons the outputs again, and leaves the workspaces as they are.
    ResetOutputs,
    /// Runs an image once on a probe.
    Step { image: u64, step: Step },
    /// Gives what is known of a probe, if the reference has run on it.
    Status(Probe),
    /// Gives the warnings about the task's checks.
    Warnings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CudaDriver {
    /// The newest CUDA that it serves, as major and minor.
    pub cuda: (u32, u32),
    /// The driver's release, such as 580.65.06.
    pub release: Option<String>,
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    pub uuid: String,
    /// Its compute capability, such as 90 for sm_90.
    pub capability: u32,
    pub memory_bytes: u64,
    pub rated_khz: u32,
    /// Whether it is an instance of a GPU that is split with MIG. `uuid` is then the instance's.
    pub is_mig: bool,
    /// Whether its contexts are shared with other processes through the Multi-Process Service.
    pub is_under_mps: bool,
    pub(super) limits: LaunchLimits,
}

impl Gpu {
    /// The value of `CUDA_VISIBLE_DEVICES` that names it on any machine.
    pub(super) fn selector(&self) -> String {
        format!("{}-{}", if self.is_mig { "MIG" } else { "GPU" }, self.uuid)
    }

    /// What sharing it through MPS costs, if it is shared so.
    pub fn mps_warning(&self) -> Option<&'static str> {
        self.is_under_mps.then_some(
            "the GPU is shared through MPS: a kernel that faults, or is killed for a timeout, can end the work of the \
             server's other clients, and their work disturbs the times; tune on a GPU without MPS if you can",
        )
    }
}

/// The most that one launch may ask of the GPU. All but `grid` are for one block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LaunchLimits {
    pub(super) threads: u32,
    pub(super) block: [u32; 3],
    pub(super) grid: [u32; 3],
    pub(super) shared_bytes: u32,
    pub(super) registers: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct NvrtcVersion {
    pub(super) version: (u32, u32),
    pub(super) capabilities: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CompileRequest {
    /// The file to compile.
    pub(super) unit: PathBuf,
    /// The name that it goes by, which also says where its quoted headers are.
    pub(super) name: String,
    pub(super) options: Vec<String>,
    /// C++ expressions for the kernel and its variables.
    pub(super) expressions: Vec<String>,
    pub(super) cubin: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Translation {
    /// The symbol of each expression.
    pub(super) symbols: Vec<String>,
    pub(super) log: String,
    /// The first symbol's declaration in PTX.
    pub(super) declaration: Option<String>,
}

impl Translation {
    pub(super) fn new(symbols: Vec<String>, log: String, ptx: &str) -> Self {
        let declared = |symbol: &String| ptx.rsplit_once(&format!(".entry {symbol}("))?.1.split('{').next();
        Self { declaration: symbols.first().and_then(declared).map(str::to_owned), symbols, log }
    }
}

/// A cubin or a launcher's library, and how to call it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Image {
    pub(super) id: u64,
    pub(super) path: PathBuf,
    pub(super) entry: EntryPoint,
    /// The scalars that its configuration sets, each with its position.
    pub(super) scalars: Vec<(usize, Value)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum EntryPoint {
    Kernel(KernelEntry),
    /// The library's `tunefleet_call`.
    Launcher,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KernelEntry {
    pub(super) symbol: String,
    pub(super) shape: Shape,
    /// The positions of the arguments that are its parameters.
    pub(super) passed: Vec<usize>,
    /// The symbols to fill, each with its argument's position.
    pub(super) constants: Vec<(String, usize)>,
}

/// What one run found.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sample {
    /// The mean time of one launch.
    pub(super) time_ms: f64,
    /// The mean clock over the timed spans, unless it could not be read.
    pub(super) clock_khz: Option<u32>,
    /// Whether the GPU started before all was queued, so that the time may hold a wait for the host.
    pub(super) was_delayed: bool,
}
