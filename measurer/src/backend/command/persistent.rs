//! Persistent commands: which process serves a configuration, and when that process is replaced.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::CommandJob;
use tunefleet_common::value::Values;

use super::persistent_process::PersistentProcess;
use super::{Invocation, output};
use crate::backend::{Program, Sampler, Subject};
use crate::halt::Halt;
use crate::lock;
use crate::stop::{Stop, duration};

/// Each may hold a framework in memory, and buffers on the GPU.
const MAX_PROCESSES: usize = 4;
const IDLE_LIMIT: Duration = Duration::from_secs(600);
/// A process that reports this many failures in a row is replaced, in case the fault is its own.
const MAX_FAILURES_IN_A_ROW: usize = 8;

/// A task's process, and the configurations that it has served.
struct PoolEntry {
    job: CommandJob,
    sizes: Values,
    process: PersistentProcess,
    /// The configurations, as JSON, that it is ready to time.
    prepared: HashSet<String>,
    failures_in_a_row: usize,
    used_at: Instant,
}

/// The processes that wait for a request, the longest idle first.
#[derive(Default)]
pub(super) struct ProcessPool {
    entries: Mutex<Vec<PoolEntry>>,
    reaper: OnceLock<()>,
}

impl ProcessPool {
    /// The task's process. If it has none, this makes room for one.
    fn take(&self, job: &CommandJob, sizes: &Values) -> Option<PoolEntry> {
        let mut entries = lock(&self.entries);
        let position = entries.iter().position(|entry| entry.job == *job && entry.sizes == *sizes);
        if position.is_none() && entries.len() >= MAX_PROCESSES {
            entries.remove(0);
        }
        position.map(|position| entries.remove(position))
    }

    fn keep(self: &Arc<Self>, entry: PoolEntry) {
        lock(&self.entries).push(PoolEntry { used_at: Instant::now(), ..entry });
        self.reaper.get_or_init(|| {
            let pool = Arc::downgrade(self);
            // Without this thread, idle processes merely stay until they are displaced.
            drop(thread::Builder::new().spawn(move || {
                while pool.upgrade().map(|pool| pool.end_idle()).is_some() {
                    thread::sleep(IDLE_LIMIT / 20);
                }
            }));
        });
    }

    fn end_idle(&self) {
        lock(&self.entries).retain(|entry| entry.used_at.elapsed() < IDLE_LIMIT);
    }
}

/// One configuration of a persistent command.
#[derive(Clone)]
pub(super) struct PersistentProgram {
    invocation: Invocation,
    /// The sizes that tell its process from others of the same command.
    process_sizes: Values,
    /// What every request for it holds.
    request: Json,
    /// Tells it from the others that a process has prepared.
    key: String,
    /// Holds the files that came with it.
    _folder: Option<Arc<TempDir>>,
    pool: Arc<ProcessPool>,
}

impl PersistentProgram {
    pub(super) fn new(invocation: Invocation, subject: Subject<'_>, pool: Arc<ProcessPool>) -> Result<Self, Halt> {
        let mut request = json!({"config": subject.values, "sizes": subject.sizes});
        let (mut process_sizes, mut folder) = (subject.sizes.clone(), None);
        if !invocation.own_files.is_empty() {
            let files = invocation.scratch.folder_with(&invocation.own_files)?;
            request["folder"] = files.path().to_string_lossy().into();
            folder = Some(Arc::new(files));
            // Its code comes with it, so one process can serve all of a model's tasks, and import its framework once.
            let words = &invocation.job.command;
            process_sizes.retain(|name, _| words.iter().any(|word| word.contains(&format!("{{{name}}}"))));
        }
        Ok(Self { invocation, process_sizes, key: request.to_string(), request, _folder: folder, pool })
    }

    /// A process may fail from what earlier configurations did to it, so such a failure gets a try in a new one.
    fn serve<T>(&self, step: impl Fn(&mut PoolEntry) -> Result<T, Halt>) -> Result<T, Halt> {
        if let Some(entry) = self.pool.take(&self.invocation.job, &self.process_sizes) {
            let is_shared = entry.prepared.len() > usize::from(entry.prepared.contains(&self.key));
            let was_used_by_others = is_shared || entry.failures_in_a_row > 0;
            match self.serve_in(entry, &step) {
                Err(Halt::Failed(failure))
                    if was_used_by_others && matches!(failure.outcome, Outcome::Crash | Outcome::LaunchError) => {}
                result => return result,
            }
        }
        let entry = PoolEntry {
            job: self.invocation.job.clone(),
            sizes: self.process_sizes.clone(),
            process: PersistentProcess::spawn(&self.invocation)?,
            prepared: HashSet::new(),
            failures_in_a_row: 0,
            used_at: Instant::now(),
        };
        self.serve_in(entry, &step)
    }

    /// Keeps the process only if it can still be trusted.
    fn serve_in<T>(&self, mut entry: PoolEntry, step: impl Fn(&mut PoolEntry) -> Result<T, Halt>) -> Result<T, Halt> {
        let result = step(&mut entry);
        match &result {
            Ok(_) => self.pool.keep(PoolEntry { failures_in_a_row: 0, ..entry }),
            Err(Halt::Failed(failure)) => {
                self.invocation.scratch.check_room()?;
                entry.failures_in_a_row += 1;
                let is_harmless = matches!(failure.outcome, Outcome::CompileError | Outcome::WrongResult);
                if is_harmless && entry.failures_in_a_row < MAX_FAILURES_IN_A_ROW {
                    self.pool.keep(entry);
                }
            }
            Err(_) => {}
        }
        result
    }

    fn prepare(&self, entry: &mut PoolEntry, stop: &Stop) -> Result<(), Halt> {
        self.ask(&mut entry.process, "prepare", self.invocation.job.timeouts.compile_seconds, stop)?;
        entry.prepared.insert(self.key.clone());
        Ok(())
    }

    fn measure(&self, entry: &mut PoolEntry, stop: &Stop) -> Result<f64, Halt> {
        // Another finalist may have taken the process that prepared this one down with it.
        if !entry.prepared.contains(&self.key) {
            self.prepare(entry, stop)?;
        }
        let reply = self.ask(&mut entry.process, "measure", self.invocation.job.timeouts.run_seconds, stop)?;
        reply["time_ms"].as_f64().filter(|time_ms| *time_ms > 0.0).ok_or_else(|| {
            let cause = format!("the reply has no positive, finite `time_ms`: {reply}");
            entry.process.child.failure(Outcome::LaunchError, &cause)
        })
    }

    fn ask(
        &self,
        process: &mut PersistentProcess,
        action: &str,
        limit_seconds: f64,
        stop: &Stop,
    ) -> Result<Json, Halt> {
        let mut request = self.request.clone();
        request["action"] = action.into();
        let reply = process.ask(request, duration(limit_seconds), stop)?;
        match output::declared_failure(&reply) {
            Ok(None) => Ok(reply),
            Ok(Some(failure)) => Err(process.child.failure(failure.outcome, &failure.error)),
            Err(problem) => Err(process.child.failure(Outcome::LaunchError, &format!("the reply {problem}"))),
        }
    }
}

impl Program for PersistentProgram {
    fn start(&self, stop: &Stop) -> Result<Box<dyn Sampler>, Halt> {
        self.serve(|entry| self.prepare(entry, stop))?;
        Ok(Box::new(self.clone()))
    }
}

impl Sampler for PersistentProgram {
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        self.serve(|entry| self.measure(entry, stop))
    }
}
