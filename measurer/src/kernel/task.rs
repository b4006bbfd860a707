//! What a backend keeps of a task between rounds: its sources, its binaries, and what gives the right output.
//!
//! A backend supplies two types: `A`, the artifact that its compiler makes, and `S`, its own state for a task.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Access, Argument, Content, ElementType, FileSet, Fill, Job, Kernel, Reference, Timeouts};
use tunefleet_common::value::Values;

use super::audit::ReferenceNotes;
use super::mentions::{IsLibrarys, Mentions};
use super::{Role, Unit};
use crate::cache::Cache;
use crate::files::{self, Scratch};
use crate::halt::Halt;
use crate::lock;
use crate::stop::duration;
use crate::subject::{Build, Subject};

const CACHED_TASKS: usize = 64;
/// Enough that finalists and known-good configurations are seldom compiled twice.
const CACHED_BINARIES: usize = 128;
const CACHED_BINARY_BYTES: u64 = 128 << 20;

/// A number that no other task or binary of this process has.
fn next_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

/// What a compiler made of one function.
pub(crate) struct Binary<A> {
    pub(crate) id: u64,
    /// It gives its file, which is deleted when it is dropped.
    pub(crate) artifact: A,
}

/// A folder with a kernel's files, which the shapes of a family share.
pub(crate) struct Sources {
    folder: TempDir,
    in_kernel: Mentions,
    in_reference: Mentions,
}

impl Sources {
    fn new(kernel: &Kernel, folder: TempDir, is_librarys: IsLibrarys) -> Arc<Self> {
        let read = |source: &str| Mentions::of(kernel, source, folder.path(), is_librarys);
        let in_reference = kernel.reference.as_ref().map(|reference| read(&reference.source)).unwrap_or_default();
        Arc::new(Self { in_kernel: read(&kernel.source), in_reference, folder })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// False once a cleaner of temporary files has been at them.
    fn are_intact(&self, kernel: &Kernel) -> bool {
        kernel.files.keys().all(|path| self.path().join(path).exists())
    }
}

/// All that [`Sources`] depend on: the files, the kernel's source, its reference and its flags.
type SourcesKey = (FileSet, String, Option<Reference>, Vec<String>);

/// The recently used tasks of one backend.
pub(crate) struct KernelTasks<A, S> {
    scratch: Arc<Scratch>,
    /// Locked while a task is set up, so that parallel candidates share one.
    cache: Mutex<TaskCache<A, S>>,
    /// Makes a task's state, and gives the bytes of memory that it may come to hold.
    new_state: NewState<S>,
    sources: Cache<SourcesKey, Arc<Sources>>,
    is_librarys: IsLibrarys,
}

type TaskCache<A, S> = Cache<(Job, Values), Arc<KernelTask<A, S>>>;
type NewState<S> = fn(&Kernel, &Arc<Scratch>) -> Result<(S, u64), Halt>;

impl<A, S> KernelTasks<A, S> {
    pub(crate) fn new(scratch: Arc<Scratch>, max_bytes: u64, new_state: NewState<S>, is_librarys: IsLibrarys) -> Self {
        let (cache, sources) = (Mutex::new(Cache::new(CACHED_TASKS, max_bytes)), Cache::new(CACHED_TASKS, 0));
        Self { scratch, cache, new_state, sources, is_librarys }
    }

    pub(crate) fn get(&self, subject: Subject<'_>) -> Result<Arc<KernelTask<A, S>>, Halt> {
        let key = (subject.job.clone(), subject.sizes.clone());
        let cache = lock(&self.cache);
        if let Some(task) = cache.get(&key).filter(|task| task.sources.are_intact(&task.kernel)) {
            return Ok(task);
        }
        let (task, bytes) = self.set_up(subject, |kernel| self.sources_of(kernel))?;
        cache.insert(key, Arc::clone(&task), bytes);
        Ok(task)
    }

    fn sources_of(&self, kernel: &Kernel) -> Result<Arc<Sources>, Halt> {
        let key = (kernel.files.clone(), kernel.source.clone(), kernel.reference.clone(), kernel.flags.clone());
        if let Some(sources) = self.sources.get(&key).filter(|sources| sources.are_intact(kernel)) {
            return Ok(sources);
        }
        let sources = Sources::new(kernel, self.scratch.sources_of(kernel)?, self.is_librarys);
        self.sources.insert(key, Arc::clone(&sources), 0);
        Ok(sources)
    }

    /// A task that is not kept, and whose only file is its source, with this `text`.
    pub(crate) fn with_source(&self, subject: Subject<'_>, text: &str) -> Result<Arc<KernelTask<A, S>>, Halt> {
        let sources = |kernel: &Kernel| {
            let folder = self.scratch.folder()?;
            files::write(&folder.path().join(&kernel.source), text.as_bytes())
                .map(|()| Sources::new(kernel, folder, self.is_librarys))
        };
        Ok(self.set_up(subject, sources)?.0)
    }

    fn set_up(
        &self,
        subject: Subject<'_>,
        sources: impl FnOnce(&Kernel) -> Result<Arc<Sources>, Halt>,
    ) -> Result<(Arc<KernelTask<A, S>>, u64), Halt> {
        let kernel = subject.job.kernel().ok_or_else(|| subject.wrong_backend())?;
        let (state, bytes) = (self.new_state)(kernel, &self.scratch)?;
        let task = KernelTask {
            id: next_id(),
            job: subject.job.clone(),
            kernel: kernel.clone(),
            sizes: subject.sizes.clone(),
            sources: sources(kernel)?,
            state,
            binaries: Cache::new(CACHED_BINARIES, CACHED_BINARY_BYTES),
            reference: Mutex::default(),
            notes: ReferenceNotes::default(),
        };
        Ok((Arc::new(task), bytes))
    }
}

pub(crate) struct KernelTask<A, S> {
    pub(crate) id: u64,
    pub(crate) job: Job,
    pub(crate) kernel: Kernel,
    sizes: Values,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: S,
    pub(crate) notes: ReferenceNotes,
    binaries: Cache<Values, Arc<Binary<A>>>,
    /// What gives the right output, and the configuration that it was compiled under. Locked while it compiles, so
    /// that parallel candidates compile it once.
    reference: Mutex<Option<(Values, Arc<Binary<A>>)>>,
}

impl<A, S> KernelTask<A, S> {
    fn reference_name(&self) -> &'static str {
        if self.kernel.reference.is_some() { "the reference" } else { "the baseline configuration" }
    }

    /// The configuration under which the right output is made.
    fn reference_values(&self, subject: Subject<'_>) -> Values {
        let stated = match &self.job {
            Job::Cuda(job) => job.reference.as_ref().map(|reference| &reference.values),
            _ => self.kernel.reference_values.as_ref(),
        };
        match (stated, &self.kernel.reference) {
            (Some(values), _) => values.clone(),
            (None, Some(reference)) if reference.source != self.kernel.source => Values::new(),
            // Format version 1 stored no configuration for a `c` reference, so the first candidate's is used and kept.
            (None, Some(_)) => lock(&self.reference).as_ref().map_or(subject.values, |(held, _)| held).clone(),
            (None, None) => subject.baseline.unwrap_or(subject.values).clone(),
        }
    }
}

/// A backend's compiler.
type Compile<'a, A> = &'a mut dyn FnMut(&Unit<'_>) -> Result<A, Halt>;

impl<A: AsRef<Path>, S> KernelTask<A, S> {
    /// Compiles a configuration, and whatever it will be checked against.
    pub(crate) fn configure(
        self: Arc<Self>,
        subject: Subject<'_>,
        build: Build,
        compile: Compile<'_, A>,
    ) -> Result<Configuration<A, S>, Halt> {
        let limit = subject.compile_limit_seconds.filter(|&limit| limit < self.kernel.timeouts.compile_seconds);
        let binary = self.binary(subject.values, build, limit, compile).map_err(|halt| match (halt, limit) {
            (Halt::Failed(failure), Some(limit)) if failure.outcome == Outcome::Timeout => Halt::CutOff(limit),
            (other, _) => other,
        })?;
        let has_reference = self.kernel.reference.is_some() || self.job.needs_baseline();
        let reference = has_reference.then(|| self.reference(subject, compile)).transpose();
        let reference = reference.map_err(|halt| halt.within(self.reference_name()))?;
        Ok(Configuration { task: self, binary, reference })
    }

    fn binary(
        &self,
        values: &Values,
        build: Build,
        limit_seconds: Option<f64>,
        compile: Compile<'_, A>,
    ) -> Result<Arc<Binary<A>>, Halt> {
        let is_usable = |binary: &Arc<Binary<A>>| build == Build::Cached && binary.artifact.as_ref().exists();
        if let Some(binary) = self.binaries.get(values).filter(is_usable) {
            return Ok(binary);
        }
        let binary = self.compile(Role::Kernel, values, build, limit_seconds, compile)?;
        let bytes = binary.artifact.as_ref().metadata().map_or(0, |metadata| metadata.len());
        self.binaries.insert(values.clone(), Arc::clone(&binary), bytes);
        Ok(binary)
    }

    fn reference(&self, subject: Subject<'_>, compile: Compile<'_, A>) -> Result<Arc<Binary<A>>, Halt> {
        let values = self.reference_values(subject);
        let mut slot = lock(&self.reference);
        if let Some((held, binary)) = &*slot
            && *held == values
            && binary.artifact.as_ref().exists()
        {
            return Ok(Arc::clone(binary));
        }
        let binary = match &self.kernel.reference {
            Some(reference) => match self.compile(Role::Reference, &values, Build::Cached, None, compile) {
                // A reference in the kernel's own source fails if the default does not compile. This candidate has
                // compiled, so its values are used instead.
                Err(Halt::Failed(_)) if reference.source == self.kernel.source && *subject.values != values => {
                    self.compile(Role::Reference, subject.values, Build::Cached, None, compile)?
                }
                compiled => compiled?,
            },
            None => self.binary(&values, Build::Cached, None, compile)?,
        };
        *slot = Some((values, Arc::clone(&binary)));
        Ok(binary)
    }

    fn compile(
        &self,
        role: Role,
        values: &Values,
        build: Build,
        limit_seconds: Option<f64>,
        compile: Compile<'_, A>,
    ) -> Result<Arc<Binary<A>>, Halt> {
        let kernel = &self.kernel;
        let (source, function, mentions) = match kernel.reference.as_ref().filter(|_| role == Role::Reference) {
            Some(reference) => (&reference.source, &reference.function, &self.sources.in_reference),
            None => (&kernel.source, &kernel.function, &self.sources.in_kernel),
        };
        let definitions = self.sizes.clone().into_iter().chain(values.clone()).collect();
        let (sources, limit) =
            (self.sources.path(), duration(limit_seconds.unwrap_or(kernel.timeouts.compile_seconds)));
        let unit =
            Unit { kernel, role, sources, source, function, definitions, parameters: values, mentions, build, limit };
        let artifact = compile(&unit).map_err(|halt| unit.advise_on_macros(halt))?;
        Ok(Arc::new(Binary { id: next_id(), artifact }))
    }
}

/// A compiled configuration, with what it is checked against.
pub(crate) struct Configuration<A, S> {
    pub(crate) task: Arc<KernelTask<A, S>>,
    pub(crate) binary: Arc<Binary<A>>,
    /// The task's reference, or else its baseline configuration. `None` where files hold every right output.
    pub(crate) reference: Option<Arc<Binary<A>>>,
}

impl<A, S> Clone for Configuration<A, S> {
    fn clone(&self) -> Self {
        Self { task: Arc::clone(&self.task), binary: Arc::clone(&self.binary), reference: self.reference.clone() }
    }
}

impl<A, S> Configuration<A, S> {
    /// Tells the right outputs of one reference from another's.
    pub(crate) fn reference_id(&self) -> u64 {
        self.reference.as_ref().map_or(self.task.id, |reference| reference.id)
    }

    /// Says that a failure was the reference's, unless this configuration is its own baseline.
    pub(crate) fn blame_reference(&self, halt: Halt) -> Halt {
        if self.reference_id() == self.binary.id { halt } else { halt.within(self.task.reference_name()) }
    }
}

/// A function `self_test` in `source` that writes one float.
pub(crate) fn self_test_kernel(source: &str) -> Kernel {
    let output = Content::Buffer { length: 1, fill: Fill::Constant(0.0), access: Access::Write };
    Kernel {
        files: Default::default(),
        source: source.to_owned(),
        function: "self_test".to_owned(),
        flags: Vec::new(),
        arguments: vec![Argument { name: "out".to_owned(), element: ElementType::F32, content: output }],
        reference: None,
        tolerance: Default::default(),
        timeouts: Timeouts { compile_seconds: 120.0, run_seconds: 30.0 },
        no_macros: Default::default(),
        reference_values: None,
        argument_checks: Vec::new(),
    }
}
