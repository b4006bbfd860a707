//! A test of an NVIDIA GPU for the `command` backend, whose programs are all users'.

use std::sync::Arc;

use super::{CudaBackend, CudaDriver};
use crate::backend::{Backend, Program};
use crate::halt::Halt;
use crate::lock;
use crate::stop::Stop;

pub(crate) struct GpuTest {
    pub(super) uuid: String,
    /// `None` on a machine with no CUDA compiler.
    pub(super) backend: Option<Arc<CudaBackend>>,
}

impl GpuTest {
    /// The `cuda` backend's self-test, where it can be compiled. A broken compiler is no fault of the GPU's.
    pub(crate) fn compile(&self, stop: &Stop) -> Option<Arc<dyn Program>> {
        self.backend.as_ref()?.self_test(stop).program.ok()
    }

    /// Runs what [`Self::compile`] gave, or else only asks the driver for the GPU. The caller holds the device.
    pub(crate) fn run(&self, kernel: Option<&dyn Program>, stop: &Stop) -> Result<(), Halt> {
        let (Some(kernel), Some(backend)) = (kernel, &self.backend) else {
            let is_listed = CudaDriver::find().map_err(Halt::Sick)?.gpus.iter().any(|gpu| gpu.uuid == self.uuid);
            let gone = || Halt::Sick(format!("the GPU {} has gone; try `nvidia-smi`", self.uuid));
            return is_listed.then_some(()).ok_or_else(gone);
        };
        let ran = kernel.start(stop).and_then(|mut sampler| sampler.sample(stop));
        // A context takes memory from commands, and in exclusive mode it would keep them off the GPU.
        lock(&backend.session).close();
        ran.map(drop)
    }
}
