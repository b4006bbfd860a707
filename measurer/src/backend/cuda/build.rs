//! Turns a configuration into a cubin or a launcher's library. None of this needs a GPU.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir, TempPath};
use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{CudaCompiler, CudaJob, Job, Kernel, L2, Launch};
use tunefleet_common::value::{Value, Values};

use super::child_process::OWN_WORK_LIMIT;
use super::fit::{self, Resources};
use super::flags::Flags;
use super::protocol::{EntryPoint, KernelEntry, LaunchLimits, Translation};
use super::{Nvcc, Nvrtc, headers, launcher, source};
use crate::backend::{Build, Subject};
use crate::device::Cpu;
use crate::files::{self, Scratch};
use crate::halt::Halt;
use crate::kernel::{Builds, Configuration, KernelTask, KernelTasks, Role, Unit};
use crate::lock;
use crate::stop::Stop;

pub(super) type CudaTask = Arc<KernelTask<Artifact, InputFiles>>;
pub(super) type CudaConfiguration = Configuration<Artifact, InputFiles>;

impl CudaConfiguration {
    pub(super) fn l2(&self) -> L2 {
        if let Job::Cuda(job) = &self.task.job { job.l2 } else { L2::Warm }
    }
}

/// A compiler's output, which is deleted when this is dropped.
pub(super) struct BuiltFile {
    path: PathBuf,
    _folder: TempDir,
}

impl AsRef<Path> for BuiltFile {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// A cubin or a launcher's library, as tasks share it.
struct SharedBuild {
    file: BuiltFile,
    /// Empty for a launcher.
    translation: Translation,
}

impl AsRef<Path> for SharedBuild {
    fn as_ref(&self) -> &Path {
        &self.file.path
    }
}

/// The file that one task loads.
struct TaskFile {
    /// A launcher's own copy of the shared file, beside it.
    copy: Option<TempPath>,
    shared: Arc<SharedBuild>,
}

/// A kernel that is compiled and fits the GPU, or a launcher.
pub(super) struct Artifact {
    file: TaskFile,
    pub(super) entry: EntryPoint,
    /// The scalars that this configuration sets, each with its position.
    pub(super) scalars: Vec<(usize, Value)>,
}

impl AsRef<Path> for Artifact {
    fn as_ref(&self) -> &Path {
        self.file.copy.as_deref().unwrap_or(&self.file.shared.file.path)
    }
}

/// The folder in which the child finds each of a task's input files under its hash.
pub(super) struct InputFiles(Mutex<TempDir>);

impl InputFiles {
    fn new(_: &Kernel, scratch: &Arc<Scratch>) -> Result<(Self, u64), Halt> {
        Ok((Self(Mutex::new(scratch.folder()?)), 0))
    }

    pub(super) fn path(&self) -> PathBuf {
        lock(&self.0).path().to_owned()
    }

    /// Fetches those that are not there yet, or that a cleaner of temporary files has removed.
    fn fetch(&self, kernel: &Kernel, scratch: &Scratch) -> Result<(), Halt> {
        let folder = lock(&self.0);
        let mut files = kernel.input_files().map(|hash| (hash, folder.path().join(hash.to_string())));
        files.try_for_each(|(hash, path)| {
            if path.exists() { Ok(()) } else { files::write(&path, &scratch.fetch(hash, "an input file")?) }
        })
    }
}

/// What a compilation needs from its caller, and reports back.
pub(super) struct Work<'a> {
    /// `None` when there is no GPU to fit.
    pub(super) limits: Option<&'a LaunchLimits>,
    pub(super) stop: &'a Stop,
    /// Time in the compiler so far.
    pub(super) seconds: f64,
}

/// One text for NVRTC or nvcc to compile.
#[derive(Clone, Copy)]
pub(super) struct Compilation<'a> {
    /// The folder that holds its headers.
    pub(super) sources: &'a Path,
    /// Its path within `sources`.
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    pub(super) flags: &'a Flags,
    /// The architecture to compile for, such as `sm_90`.
    pub(super) architecture: &'a str,
    /// C++ expressions for the kernel and its variables, whose symbols are wanted.
    pub(super) names: &'a [String],
    pub(super) limit: Duration,
}

/// The compilers, and the tasks that the GPUs of one model share.
pub(super) struct Builder {
    /// Each compiler, or what to do to get it.
    nvrtc: Result<Nvrtc, String>,
    nvcc: Result<Nvcc, String>,
    /// The architecture to compile for, such as `sm_90`.
    architecture: String,
    scratch: Arc<Scratch>,
    pub(super) cpu: Arc<Cpu>,
    pub(super) tasks: KernelTasks<Artifact, InputFiles>,
    builds: Builds<SharedBuild>,
    /// The cubin of `support.cu`, and the folder that it was compiled in.
    support: Mutex<Option<(Arc<BuiltFile>, TempDir)>>,
}

impl Builder {
    pub(super) fn new(
        (nvrtc, nvcc): (Result<Nvrtc, String>, Result<Nvcc, String>),
        architecture: String,
        scratch: Arc<Scratch>,
        cpu: Arc<Cpu>,
    ) -> Self {
        let tasks =
            KernelTasks::new(Arc::clone(&scratch), 0, InputFiles::new, |header| headers::is_librarys(header, false));
        Self { nvrtc, nvcc, architecture, scratch, cpu, tasks, builds: Builds::new(), support: Mutex::default() }
    }

    /// The one that compiles our own kernels.
    pub(super) fn quickest_compiler(&self) -> CudaCompiler {
        if self.nvrtc.is_ok() { CudaCompiler::Nvrtc } else { CudaCompiler::Nvcc }
    }

    pub(super) fn configure(
        &self,
        task: CudaTask,
        subject: Subject<'_>,
        build: Build,
        work: &mut Work<'_>,
    ) -> Result<CudaConfiguration, Halt> {
        let Job::Cuda(job) = subject.job else { return Err(subject.wrong_backend()) };
        task.state.fetch(&job.kernel, &self.scratch)?;
        task.configure(subject, build, &mut |unit| {
            let (launch, is_launcher) = match job.reference.as_ref().filter(|_| unit.role == Role::Reference) {
                Some(reference) => (&reference.launch, reference.is_launcher),
                None => (&job.launch, job.is_launcher),
            };
            let scalars = job.scalars(&unit.definitions).map_err(|error| Halt::failed(Outcome::LaunchError, error))?;
            let (file, entry) =
                if is_launcher { self.launcher(unit, work) } else { self.kernel(job, launch, unit, work) }?;
            Ok(Artifact { file, entry, scalars })
        })
    }

    /// The cubin of our own kernels: the gate, the clock and the comparison.
    pub(super) fn support(&self, stop: &Stop) -> Result<Arc<BuiltFile>, Halt> {
        let mut slot = lock(&self.support);
        if let Some((cubin, _)) = slot.as_ref().filter(|(cubin, _)| cubin.path.exists()) {
            return Ok(Arc::clone(cubin));
        }
        let folder = self.scratch.folder()?;
        let compilation = Compilation {
            sources: folder.path(),
            name: "support.cu",
            text: include_str!("support.cu"),
            flags: &Flags::default(),
            architecture: &self.architecture,
            names: &[],
            limit: OWN_WORK_LIMIT,
        };
        let work = &mut Work { limits: None, stop, seconds: 0.0 };
        let (cubin, _) = self.cubin(self.quickest_compiler(), compilation, work).map_err(|halt| match halt {
            Halt::Failed(failure) => Halt::Sick(format!("the compiler cannot build a plain kernel: {}", failure.error)),
            other => other,
        })?;
        Ok(Arc::clone(&slot.insert((Arc::new(cubin), folder)).0))
    }

    fn kernel(
        &self,
        job: &CudaJob,
        launch: &Launch,
        unit: &Unit<'_>,
        work: &mut Work<'_>,
    ) -> Result<(TaskFile, EntryPoint), Halt> {
        let shape = launch.shape(&unit.definitions).map_err(|error| Halt::failed(Outcome::LaunchError, error))?;
        let limits = work.limits;
        let admit = |resources| limits.map_or(Ok(()), |limits| limits.admit(&shape, resources));
        admit(Resources::default())?;

        let extra_macros = if job.kernel_tuner_macros { source::kernel_tuner_macros(&shape) } else { Values::new() };
        let flags = Flags::parse(&unit.kernel.flags, job.compiler);
        let text = source::translation_unit(unit, extra_macros, &flags)?;
        let names: Vec<String> = std::iter::once(unit.function.to_owned()).chain(job.constants.clone()).collect();
        let built = self.builds.get(unit, (job.compiler, &text, &names), work.stop, || {
            let (file, translation) = self.cubin(job.compiler, self.compilation(unit, &text, &flags, &names), work)?;
            Ok(SharedBuild { file, translation })
        })?;

        let translation = &built.translation;
        let (declaration, mut symbols) = (translation.declaration.as_deref(), translation.symbols.iter().cloned());
        let symbol = symbols.next().unwrap_or_default();
        let passed = fit::passed(job, unit.function, declaration)?;
        admit(Resources::read(&symbol, &translation.log, declaration))?;
        let position = |name: &String| unit.kernel.arguments.iter().position(|argument| argument.name == *name);
        let constants = symbols.zip(job.constants.iter().filter_map(position)).collect();
        Ok((
            TaskFile { copy: None, shared: built },
            EntryPoint::Kernel(KernelEntry { symbol, shape, passed, constants }),
        ))
    }

    fn launcher(&self, unit: &Unit<'_>, work: &mut Work<'_>) -> Result<(TaskFile, EntryPoint), Halt> {
        let nvcc = installed(&self.nvcc)?;
        let flags = Flags::parse(&unit.kernel.flags, CudaCompiler::Nvcc);
        let text = launcher::with_call(unit, &source::translation_unit(unit, Values::new(), &flags)?);
        let (compilation, stop) = (self.compilation(unit, &text, &flags, &[]), work.stop);
        let built = self.builds.get(unit, &text, stop, || {
            let built = self.in_turn(unit.sources, "unit.so", work, |output| nvcc.library(compilation, output, stop));
            let (file, ()) = built.map_err(|halt| launcher::explain(unit, halt))?;
            Ok(SharedBuild { file, translation: Translation::new(Vec::new(), String::new(), "") })
        })?;
        // A process loads one file only once. Each task gets a copy, so that a launcher's static variables, such as a
        // workspace sized on its first call, never pass from one shape to another.
        let original = &built.file.path;
        let copy = NamedTempFile::with_suffix_in(".so", original.parent().unwrap_or(unit.sources))
            .map(NamedTempFile::into_temp_path)
            .and_then(|copy| std::fs::copy(original, &copy).map(|_| copy))
            .map_err(Halt::cannot("copy a launcher"))?;
        Ok((TaskFile { copy: Some(copy), shared: built }, EntryPoint::Launcher))
    }

    fn compilation<'a>(
        &'a self,
        unit: &Unit<'a>,
        text: &'a str,
        flags: &'a Flags,
        names: &'a [String],
    ) -> Compilation<'a> {
        let architecture = flags.architecture_on(&self.architecture);
        Compilation { sources: unit.sources, name: unit.source, text, flags, architecture, names, limit: unit.limit }
    }

    fn cubin(
        &self,
        compiler: CudaCompiler,
        compilation: Compilation<'_>,
        work: &mut Work<'_>,
    ) -> Result<(BuiltFile, Translation), Halt> {
        let stop = work.stop;
        self.in_turn(compilation.sources, "unit.cubin", work, |output| match compiler {
            CudaCompiler::Nvrtc => installed(&self.nvrtc)?.cubin(compilation, output, stop),
            CudaCompiler::Nvcc => installed(&self.nvcc)?.cubin(compilation, output, stop),
        })
    }

    /// Waits for a free compile job, and has `compile` write a file of this `name` in a new folder.
    fn in_turn<T>(
        &self,
        sources: &Path,
        name: &str,
        work: &mut Work<'_>,
        compile: impl FnOnce(&Path) -> Result<T, Halt>,
    ) -> Result<(BuiltFile, T), Halt> {
        let _permit = self.cpu.compile_permit(work.stop)?;
        let folder = TempDir::new_in(sources).map_err(Halt::cannot("write to the scratch folder"))?;
        let (path, started) = (folder.path().join(name), Instant::now());
        let compiled = compile(&path);
        work.seconds += started.elapsed().as_secs_f64();
        if let Err(Halt::Failed(_)) = compiled {
            self.scratch.check_room()?;
        }
        Ok((BuiltFile { path, _folder: folder }, compiled?))
    }
}

fn installed<T>(compiler: &Result<T, String>) -> Result<&T, Halt> {
    compiler.as_ref().map_err(|why| Halt::Unfit(why.clone()))
}
