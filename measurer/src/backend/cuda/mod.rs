//! The `cuda` backend: kernels and launchers on an NVIDIA GPU, through NVRTC or nvcc, and the driver.
//!
//! No library of NVIDIA's is ever loaded into this process. Only `child` calls them, behind a `child_process`.

mod build;
mod child;
mod child_process;
mod clock;
mod fit;
mod flags;
mod gpu_test;
mod headers;
mod installation;
mod launcher;
mod nvcc;
mod nvrtc;
mod protocol;
mod sampler;
mod sampling;
pub(crate) mod sanitizer;
mod session;
mod source;
mod toolkit;

use std::sync::{Arc, Mutex};

use tunefleet_common::spec::{CudaJob, Job};
use tunefleet_common::value::Values;

use self::build::{Builder, CudaTask, Work};
pub use self::child_process::child_main;
pub(crate) use self::gpu_test::GpuTest;
pub(crate) use self::installation::Installation;
use self::installation::NvidiaGpu;
pub use self::nvcc::Nvcc;
pub use self::nvrtc::Nvrtc;
pub use self::protocol::{CudaDriver, Gpu};
use self::sampler::GpuProgram;
pub use self::sampling::SamplePlan;
use self::session::GpuSession;
use super::{Backend, Build, Compiled, Program, Subject};
use crate::device::Device;
use crate::halt::Halt;
use crate::kernel::self_test_kernel;
use crate::repeats::Repeats;
use crate::stop::Stop;

pub(crate) struct CudaBackend {
    builder: Arc<Builder>,
    gpu: Arc<NvidiaGpu>,
    toolchain: String,
    session: Arc<Mutex<GpuSession>>,
}

impl CudaBackend {
    fn compile_in(&self, task: Result<CudaTask, Halt>, subject: Subject<'_>, build: Build, stop: &Stop) -> Compiled {
        let mut work = Work { limits: Some(&self.gpu.properties.limits), stop, seconds: 0.0 };
        let program = task.and_then(|task| {
            if matches!(subject.job, Job::Cuda(job) if job.sanitize) {
                // Said at the first trial, rather than after the last.
                sanitizer::find().map_err(Halt::Unfit)?;
            }
            let support = self.builder.support(stop)?;
            let configuration = self.builder.configure(task, subject, build, &mut work)?;
            Ok(Arc::new(GpuProgram::new(Arc::clone(&self.session), configuration, support)) as Arc<dyn Program>)
        });
        Compiled { program, seconds: work.seconds }
    }
}

impl Backend for CudaBackend {
    fn toolchain(&self) -> String {
        self.toolchain.clone()
    }

    fn repeats(&self) -> Repeats {
        Repeats::KERNEL
    }

    fn device(&self) -> &Device {
        &self.gpu.device
    }

    fn parallelism(&self) -> usize {
        self.builder.cpu.compile_jobs
    }

    fn batch(&self, _: &Job) -> usize {
        1
    }

    fn compile(&self, subject: Subject<'_>, build: Build, stop: &Stop) -> Compiled {
        self.compile_in(self.builder.tasks.get(subject), subject, build, stop)
    }

    fn self_test(&self, stop: &Stop) -> Compiled {
        let job = Job::Cuda(Box::new(CudaJob {
            kernel: self_test_kernel("self-test.cu"),
            launch: Default::default(),
            reference: None,
            constants: Vec::new(),
            l2: Default::default(),
            kernel_tuner_macros: false,
            compiler: self.builder.quickest_compiler(),
            is_launcher: false,
            tuned_scalars: Vec::new(),
            sanitize: false,
        }));
        let none = Values::new();
        let subject = Subject::new(&job, &none, &none);
        let task = self.builder.tasks.with_source(subject, "__global__ void self_test(float *out) { *out = 1; }\n");
        self.compile_in(task, subject, Build::Fresh, stop)
    }
}
