//! What the measurers of one process share, and the measurers themselves.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tunefleet_common::ids::DeviceClass;
use tunefleet_common::outcome::Failure;
use tunefleet_common::round::{Lane, Measured, Offer, Round, RoundEnd};
use tunefleet_common::spec::{BackendKind, Job};
use tunefleet_common::value::Values;

use crate::backend::c::{CBackend, CompilerNames};
use crate::backend::command::CommandBackend;
use crate::backend::cuda::Installation;
use crate::backend::{Backend, Build, Subject, replay};
use crate::device::{Cpu, Device, DeviceLock, amd};
use crate::files::{FileSource, Scratch};
use crate::halt::Halt;
use crate::health::HealthChecks;
use crate::stop::Stop;
use crate::{process, rounds};

pub struct Settings {
    /// A folder for this process alone, made by the caller.
    pub scratch: PathBuf,
    pub allow: Vec<BackendKind>,
    /// The operator's name for the device, in place of the detected one.
    pub device_class: Option<DeviceClass>,
    /// How many compilers run at once. By default, one for each core.
    pub compile_jobs: Option<usize>,
    pub files: Arc<dyn FileSource>,
}

#[derive(Debug, thiserror::Error)]
pub enum MeasurerError {
    #[error("cannot use the scratch folder {}: {error}", .path.display())]
    Scratch { path: PathBuf, error: io::Error },
    #[error("cannot hide this process's secrets from the kernels that it runs: {0}")]
    Exposed(io::Error),
}

/// What a machine takes from its surroundings rather than from its settings.
pub(crate) struct HostEnvironment {
    pub(crate) lock_folder: PathBuf,
    pub(crate) compilers: CompilerNames,
    pub(crate) amd: amd::System,
    pub(crate) round_limit: Duration,
    pub(crate) min_samples: NonZero<usize>,
}

impl HostEnvironment {
    pub(crate) fn from_environment() -> Self {
        Self {
            // Not TMPDIR, which often differs between the users and jobs that share a machine.
            lock_folder: std::env::var_os("TUNEFLEET_LOCK_DIR").map_or_else(|| "/tmp".into(), PathBuf::from),
            compilers: CompilerNames::from_environment(),
            amd: amd::System::of_this_process(),
            round_limit: Duration::from_secs(600),
            min_samples: NonZero::<usize>::MIN,
        }
    }
}

/// The compile jobs, caches and device locks of one process.
pub struct Machine {
    scratch: Arc<Scratch>,
    /// One for each GPU, or a single one.
    by_device: Vec<DeviceBackends>,
    cuda: Option<Installation>,
    /// The operator's name for every device, in place of the detected ones.
    device_class: Option<DeviceClass>,
    replays: bool,
    unavailable: Vec<(BackendKind, String)>,
    round_limit: Duration,
    min_samples: NonZero<usize>,
}

/// The backends of one measurer.
type DeviceBackends = BTreeMap<BackendKind, HealthChecks>;

/// Why [`Machine::compile`] failed.
#[derive(Debug)]
pub struct CompileFailure {
    pub error: String,
    /// Whether the machine lacks something, so that the kernel may be sound.
    pub is_machines_fault: bool,
}

impl Machine {
    pub fn open(settings: Settings) -> Result<Arc<Self>, MeasurerError> {
        Self::open_on(settings, HostEnvironment::from_environment())
    }

    /// A machine on which every configuration gets at least `min_samples`, even a clear loser.
    pub fn open_with_min_samples(settings: Settings, min_samples: NonZero<usize>) -> Result<Arc<Self>, MeasurerError> {
        Self::open_on(settings, HostEnvironment { min_samples, ..HostEnvironment::from_environment() })
    }

    pub(crate) fn open_on(settings: Settings, host: HostEnvironment) -> Result<Arc<Self>, MeasurerError> {
        let unusable = |error| MeasurerError::Scratch { path: settings.scratch.clone(), error };
        let root = settings.scratch.canonicalize().map_err(unusable)?;
        let mut machine = Self {
            scratch: Arc::new(Scratch::new(root.clone(), Arc::clone(&settings.files))),
            by_device: vec![DeviceBackends::new()],
            cuda: None,
            device_class: settings.device_class.clone(),
            replays: settings.allow.contains(&BackendKind::Replay),
            unavailable: Vec::new(),
            round_limit: host.round_limit,
            min_samples: host.min_samples,
        };
        if settings.allow.iter().any(|&backend| backend != BackendKind::Replay) {
            process::hide_own_memory().map_err(MeasurerError::Exposed)?;
            machine.open_backends(&settings, &host, &root).map_err(unusable)?;
        }
        Ok(Arc::new(machine))
    }

    fn open_backends(&mut self, settings: &Settings, host: &HostEnvironment, root: &Path) -> io::Result<()> {
        let allows = |backend| settings.allow.contains(&backend);
        let open_lock = |device: &str| {
            DeviceLock::open(&host.lock_folder, device).or_else(|error| {
                let folder = host.lock_folder.display();
                tracing::warn!(%folder, %error, "other processes may disturb timings; set TUNEFLEET_LOCK_DIR");
                DeviceLock::open(root, device)
            })
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let cpu = Arc::new(Cpu::new(open_lock("cpu")?, settings.compile_jobs.unwrap_or_else(cores)));
        let scratch = || Arc::clone(&self.scratch);
        if allows(BackendKind::Cuda) || allows(BackendKind::Command) {
            self.cuda = Some(Installation::survey(scratch(), Arc::clone(&cpu), &open_lock)?);
        }
        let nvidia = self.cuda.iter().flat_map(|cuda| &cuda.gpus).map(|gpu| Arc::clone(&gpu.device));
        let mut devices: Vec<Arc<Device>> = nvidia.collect();
        if allows(BackendKind::Command) {
            devices.extend(host.amd.devices(&open_lock)?.into_iter().map(Arc::new));
        }
        if devices.is_empty() {
            devices.push(Arc::clone(&cpu.device));
        }
        let mut c_backend = None;
        if allows(BackendKind::C) {
            match CBackend::open(&host.compilers, scratch(), Arc::clone(&cpu)) {
                Ok(backend) => c_backend = Some(Arc::new(backend) as Arc<dyn Backend>),
                Err(why) => self.unavailable.push((BackendKind::C, why)),
            }
        }
        // Commands need these too, to test their GPUs.
        let cuda_backends: Vec<_> = match self.cuda.as_ref().map(Installation::backends) {
            Some(Ok(backends)) => backends.into_iter().map(Arc::new).collect(),
            Some(Err(why)) if allows(BackendKind::Cuda) => {
                self.unavailable.push((BackendKind::Cuda, why));
                Vec::new()
            }
            _ => Vec::new(),
        };
        let gpu_tests = self.cuda.iter().flat_map(|cuda| cuda.gpu_tests(&cuda_backends)).collect();
        let command_backends = CommandBackend::for_each(devices, gpu_tests, scratch(), cpu);
        let of_device = |(position, commands): (usize, CommandBackend)| {
            let commands: Arc<dyn Backend> = Arc::new(commands);
            let backends = [
                (BackendKind::C, c_backend.clone()),
                (BackendKind::Cuda, cuda_backends.get(position).map(|backend| Arc::clone(backend) as _)),
                (BackendKind::Command, Some(Arc::clone(&commands))),
            ];
            let allowed = backends.into_iter().filter(|&(kind, _)| allows(kind));
            let checked = |backend| HealthChecks::new(backend, scratch(), Arc::clone(&commands));
            allowed.filter_map(|(kind, backend)| Some((kind, checked(backend?)))).collect()
        };
        self.by_device = command_backends.into_iter().enumerate().map(of_device).collect();
        Ok(())
    }

    /// Slots take the GPUs in turn. Those that share a device take turns to time on it.
    pub fn measurer(self: &Arc<Self>, slot: usize) -> Measurer {
        Measurer { machine: Arc::clone(self), slot }
    }

    /// One for each GPU that can run `cuda` or `command` tasks, and otherwise one.
    pub fn default_slots(&self) -> usize {
        let uses_gpu = |backends: &&DeviceBackends| backends.keys().any(|&backend| backend != BackendKind::C);
        self.by_device.iter().filter(uses_gpu).count().max(1)
    }

    /// The backends that are allowed but cannot be used, and why.
    pub fn unavailable(&self) -> Vec<(BackendKind, String)> {
        self.unavailable.clone()
    }

    /// Compiles one configuration, and its reference, without running it. `arch` is for `cuda`, which then needs
    /// no GPU. A command with a compile stage also starts its measuring process, which names the target.
    pub fn compile(
        &self,
        job: &Job,
        sizes: &Values,
        values: &Values,
        arch: Option<&str>,
    ) -> Result<(), CompileFailure> {
        let subject = Subject::new(job, sizes, values);
        let compiled = match (job, &self.cuda) {
            (Job::Replay(_), _) => Ok(()),
            _ if job.compiles_on_device() => Ok(()),
            (Job::Cuda(_), Some(cuda)) => cuda.compile(subject, arch),
            _ => self
                .live(0, job.backend())
                .and_then(|health| health.backend.compile(subject, Build::Cached, &Stop::default()).program.map(drop)),
        };
        compiled.map_err(|halt| match halt {
            Halt::Failed(failure) => CompileFailure { error: failure.error, is_machines_fault: false },
            other => CompileFailure { error: other.to_string(), is_machines_fault: true },
        })
    }

    /// Calls each configuration of a kernel once, on the first device, and passes on its outputs or its failure. It
    /// ends early with what keeps this machine from going on, or with the first error of `report`.
    pub fn call_each(
        &self,
        job: &Job,
        sizes: &Values,
        configs: &[Values],
        report: &mut dyn FnMut(Result<Vec<u8>, Failure>) -> io::Result<()>,
    ) -> Result<(), String> {
        let backend = &*self.live(0, job.backend()).map_err(|halt| halt.to_string())?.backend;
        let stop = &Stop::default();
        for batch in configs.chunks(backend.parallelism().max(1)) {
            let programs: Vec<_> = std::thread::scope(|scope| {
                let compile = |values| backend.compile(Subject::new(job, sizes, values), Build::Cached, stop).program;
                let threads: Vec<_> = batch.iter().map(|values| scope.spawn(move || compile(values))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
            });
            for program in programs {
                let outputs = program.and_then(|program| {
                    let _device = backend.device().lock.for_timing(stop)?;
                    program.outputs(stop)
                });
                let reported = match outputs {
                    Ok(bytes) => report(Ok(bytes)),
                    Err(Halt::Failed(failure)) => report(Err(failure)),
                    Err(other) => return Err(other.to_string()),
                };
                reported.map_err(|error| format!("cannot pass on the outputs: {error}"))?;
            }
        }
        Ok(())
    }

    fn backends(&self, slot: usize) -> &DeviceBackends {
        &self.by_device[slot % self.by_device.len()]
    }

    fn live(&self, slot: usize, backend: BackendKind) -> Result<&HealthChecks, Halt> {
        self.backends(slot).get(&backend).ok_or_else(|| {
            let why = self.unavailable.iter().find(|(kind, _)| *kind == backend).map(|(_, why)| why.clone());
            Halt::Unfit(why.unwrap_or_else(|| format!("this measurer is not allowed to run the {backend} backend")))
        })
    }
}

/// One consumer of rounds. Several threads may call [`run`](Self::run) at once.
pub struct Measurer {
    machine: Arc<Machine>,
    slot: usize,
}

impl Measurer {
    pub fn offers(&self) -> Vec<Offer> {
        let machine = &self.machine;
        let live = machine.backends(self.slot).iter().map(|(&backend, health)| Offer {
            lane: Lane {
                backend,
                device: machine.device_class.as_ref().unwrap_or(&health.backend.device().class).clone(),
            },
            parallelism: health.backend.parallelism() as u32,
            toolchain: health.backend.toolchain(),
        });
        let replay = machine.replays.then(|| Offer {
            lane: Lane { backend: BackendKind::Replay, device: DeviceClass::any() },
            parallelism: 1,
            toolchain: String::new(),
        });
        live.chain(replay).collect()
    }

    /// Measures the round's candidates, and calls `report` at most once for each.
    pub fn run(&self, round: &Round, stop: &Stop, report: &mut dyn FnMut(Measured)) -> RoundEnd {
        let machine = &self.machine;
        let end = match &*round.job {
            Job::Replay(job) if machine.replays => {
                replay::run(job, round, &machine.scratch, machine.round_limit, stop, report)
            }
            job => machine
                .live(self.slot, job.backend())
                .map(|health| rounds::run(health, round, machine.round_limit, machine.min_samples, stop, report)),
        };
        let end = end.unwrap_or_else(Halt::into_round_end);
        tracing::debug!(slot = self.slot, round = %round.id, ?end, "round ended");
        end
    }

    /// After [`RoundEnd::Sick`]: whether the machine is well again, or what is still wrong.
    pub fn recheck(&self) -> Result<(), String> {
        self.self_test(&Stop::default()).map_err(|halt| halt.to_string())
    }

    /// That of every backend. On a wedged device it can take minutes, so it can be stopped.
    pub(crate) fn self_test(&self, stop: &Stop) -> Result<(), Halt> {
        self.machine.backends(self.slot).values().try_for_each(|health| health.self_test(stop))
    }
}
