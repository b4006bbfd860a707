//! What this machine has of CUDA: a driver, GPUs, and compilers that suit them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tunefleet_common::ids::DeviceClass;

use super::build::{Builder, Work};
use super::child_process::{ChildProcess, Wait};
use super::protocol::{ChildRequest, CudaDriver, Gpu};
use super::session::GpuSession;
use super::toolkit::Requirements;
use super::{CudaBackend, GpuTest, Nvcc, Nvrtc};
use crate::backend::{Build, Subject};
use crate::device::{Cpu, Device, OpenLock};
use crate::files::Scratch;
use crate::halt::Halt;
use crate::lock;
use crate::stop::Stop;

/// To compile for when there is no GPU, and nobody names one. Every compiler that we use knows it.
const DEFAULT_CAPABILITY: u32 = 80;

/// Each compiler, or what to do to get it.
type Compilers = (Result<Nvrtc, String>, Result<Nvcc, String>);

/// One GPU that this process may use.
pub(crate) struct NvidiaGpu {
    pub(super) properties: Gpu,
    pub(crate) device: Arc<Device>,
}

impl CudaDriver {
    /// The error says what to do.
    pub(crate) fn find() -> Result<Self, String> {
        let answer = ChildProcess::start(Path::new("/"), |command| command).and_then(|mut child| {
            child.ask(&ChildRequest::CudaDriver, &Wait::for_own_work("the driver"), &Stop::default())
        });
        answer.map_err(|halt| match halt {
            Halt::Failed(failure) => format!("the NVIDIA driver does not work: {}; try `nvidia-smi`", failure.error),
            other => other.to_string(),
        })
    }

    /// Fails unless it has a GPU.
    pub fn require_gpu(&self) -> Result<&Self, String> {
        if !self.gpus.is_empty() {
            return Ok(self);
        }
        Err(match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(listed) => format!("no GPU is visible with CUDA_VISIBLE_DEVICES={listed:?}; correct or unset it"),
            Err(_) => "no GPU was found; try `nvidia-smi`, and give a container its GPUs with `--gpus all`".to_owned(),
        })
    }

    fn requirements(&self) -> Requirements {
        Requirements {
            newest_major: Some(self.cuda.0),
            capabilities: self.gpus.iter().map(|gpu| gpu.capability).collect(),
        }
    }
}

pub(crate) struct Installation {
    driver: Result<CudaDriver, String>,
    pub(crate) gpus: Vec<Arc<NvidiaGpu>>,
    scratch: Arc<Scratch>,
    cpu: Arc<Cpu>,
    /// For compiling without running, under the name of the architecture that each compiles for.
    offline_builders: Mutex<BTreeMap<String, Arc<Builder>>>,
}

impl Installation {
    pub(crate) fn survey(scratch: Arc<Scratch>, cpu: Arc<Cpu>, open_lock: OpenLock<'_>) -> io::Result<Self> {
        let driver = CudaDriver::find();
        let all = driver.as_ref().map_or(&[][..], |driver| &driver.gpus);
        // An index names a whole GPU rather than a MIG instance, and an MPS server numbers the GPUs anew. Elsewhere a
        // command keeps the entry that it would have had, since many scripts take the variable for a number.
        let needs_uuids = all.iter().any(|gpu| gpu.is_mig || gpu.is_under_mps);
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
        let open = |(ordinal, gpu): (usize, &Gpu)| {
            gpu.mps_warning().inspect(|warning| tracing::warn!("{}: {warning}", gpu.name));
            let listed = visible.split(',').nth(ordinal).filter(|entry| !entry.is_empty());
            let listed = listed.map_or_else(|| ordinal.to_string(), |entry| entry.trim().to_owned());
            let device = Device {
                class: DeviceClass::new(&gpu.name),
                // Named by the UUID, because each process may number the GPUs differently.
                lock: open_lock(&format!("gpu-{}", gpu.uuid))?,
                environment: vec![("CUDA_VISIBLE_DEVICES", Some(if needs_uuids { gpu.selector() } else { listed }))],
            };
            Ok(Arc::new(NvidiaGpu { properties: gpu.clone(), device: Arc::new(device) }))
        };
        let gpus = all.iter().enumerate().map(open).collect::<io::Result<_>>()?;
        Ok(Self { driver, gpus, scratch, cpu, offline_builders: Mutex::default() })
    }

    /// The compilers that a machine with this driver, or with none, uses. `scratch` is a folder to work in.
    pub(crate) fn compilers_for(driver: Option<&CudaDriver>, scratch: &Path) -> Compilers {
        let requirements = driver.map(CudaDriver::requirements).unwrap_or_default();
        (Nvrtc::find(&requirements, scratch), Nvcc::find(&requirements))
    }

    /// One for each GPU, or why there is none.
    pub(crate) fn backends(&self) -> Result<Vec<CudaBackend>, String> {
        let driver = self.driver.as_ref()?.require_gpu()?;
        let compilers = self.find_compilers(&driver.requirements());
        if let (Err(why), Err(_)) = &compilers {
            return Err(why.clone());
        }
        let release = driver.release.as_ref().map(|release| format!(" {release}")).unwrap_or_default();
        let mut software = format!("driver{release} for CUDA {}.{}", driver.cuda.0, driver.cuda.1);
        let nvrtc = compilers.0.iter().map(|nvrtc| ("NVRTC", nvrtc.version));
        for (name, (major, minor)) in nvrtc.chain(compilers.1.iter().map(|nvcc| ("nvcc", nvcc.version))) {
            software += &format!("; {name} {major}.{minor}");
        }
        let mut builders = BTreeMap::new();
        let backend = |gpu: &Arc<NvidiaGpu>| {
            let Gpu { name, capability, .. } = &gpu.properties;
            let new_builder = || self.builder(compilers.clone(), format!("sm_{capability}"));
            CudaBackend {
                builder: Arc::clone(builders.entry(name.clone()).or_insert_with(new_builder)),
                gpu: Arc::clone(gpu),
                toolchain: format!("{name} (sm_{capability}); {software}"),
                session: Arc::new(Mutex::new(GpuSession::new(gpu.properties.clone()))),
            }
        };
        Ok(self.gpus.iter().map(backend).collect())
    }

    /// One for each GPU. `backends` is what [`Self::backends`] gave, or is empty.
    pub(crate) fn gpu_tests(&self, backends: &[Arc<CudaBackend>]) -> Vec<GpuTest> {
        let test = |(position, gpu): (usize, &Arc<NvidiaGpu>)| GpuTest {
            uuid: gpu.properties.uuid.clone(),
            backend: backends.get(position).cloned(),
        };
        self.gpus.iter().enumerate().map(test).collect()
    }

    /// Compiles a configuration and its reference for `architecture`, or else for the first GPU.
    pub(crate) fn compile(&self, subject: Subject<'_>, architecture: Option<&str>) -> Result<(), Halt> {
        let gpu = self.gpus.first().filter(|_| architecture.is_none()).map(|gpu| &gpu.properties);
        let own = format!("sm_{}", gpu.map_or(DEFAULT_CAPABILITY, |gpu| gpu.capability));
        let architecture = architecture.unwrap_or(&own);
        let new_builder = || {
            let capability = architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok();
            let requirements = match &self.driver {
                Ok(driver) if gpu.is_some() => driver.requirements(),
                _ => Requirements { newest_major: None, capabilities: capability.into_iter().collect() },
            };
            self.builder(self.find_compilers(&requirements), architecture.to_owned())
        };
        let builder =
            Arc::clone(lock(&self.offline_builders).entry(architecture.to_owned()).or_insert_with(new_builder));
        let mut work = Work { limits: gpu.map(|gpu| &gpu.limits), stop: &Stop::default(), seconds: 0.0 };
        builder.configure(builder.tasks.get(subject)?, subject, Build::Cached, &mut work).map(drop)
    }

    fn find_compilers(&self, requirements: &Requirements) -> Compilers {
        let folder = self.scratch.folder().map_err(|halt| halt.to_string());
        (folder.and_then(|folder| Nvrtc::find(requirements, folder.path())), Nvcc::find(requirements))
    }

    fn builder(&self, compilers: Compilers, architecture: String) -> Arc<Builder> {
        Arc::new(Builder::new(compilers, architecture, Arc::clone(&self.scratch), Arc::clone(&self.cpu)))
    }
}
