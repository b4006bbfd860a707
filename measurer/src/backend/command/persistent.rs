//! Persistent commands: which process serves a configuration, and when that process is replaced.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tunefleet_common::outcome::{MAX_WARNINGS, Outcome};
use tunefleet_common::spec::CommandJob;
use tunefleet_common::value::Values;

use super::persistent_process::PersistentProcess;
use super::{Invocation, output};
use crate::backend::{Depth, Program, Sampler, Subject};
use crate::halt::Halt;
use crate::lock;
use crate::stop::{Stop, duration};

/// The most processes that are kept alive. Each may hold a framework in memory, and buffers on the GPU.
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
    /// Two configurations of one command share a process only if these sizes are equal.
    process_sizes: Values,
    /// The keys that every request for this configuration has, such as `config`.
    request: Json,
    /// This configuration's entry in a process's set of prepared ones.
    key: String,
    /// Keeps the files that a client sent with this configuration.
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

    fn prepare(&self, entry: &mut PoolEntry, stop: &Stop) -> Result<Json, Halt> {
        let reply = self.ask(
            &mut entry.process,
            json!({"action": "prepare"}),
            self.invocation.job.timeouts.compile_seconds,
            stop,
        )?;
        entry.prepared.insert(self.key.clone());
        Ok(reply)
    }

    /// Another finalist may have taken the process that prepared this one down with it.
    fn ask_prepared(&self, entry: &mut PoolEntry, action: Json, limit_seconds: f64, stop: &Stop) -> Result<Json, Halt> {
        if !entry.prepared.contains(&self.key) {
            self.prepare(entry, stop)?;
        }
        self.ask(&mut entry.process, action, limit_seconds, stop)
    }

    /// Gives the time in milliseconds, and the toolchain if the reply states one.
    fn measure(&self, entry: &mut PoolEntry, stop: &Stop) -> Result<(f64, Option<String>), Halt> {
        let reply =
            self.ask_prepared(entry, json!({"action": "measure"}), self.invocation.job.timeouts.run_seconds, stop)?;
        let time_ms = reply["time_ms"].as_f64().filter(|time_ms| *time_ms > 0.0);
        time_ms.map(|time_ms| (time_ms, output::short_text(&reply["toolchain"]))).ok_or_else(|| {
            let cause = format!("the reply has no positive, finite `time_ms`: {reply}");
            entry.process.child.failure(Outcome::LaunchError, &cause)
        })
    }

    fn ask(
        &self,
        process: &mut PersistentProcess,
        mut request: Json,
        limit_seconds: f64,
        stop: &Stop,
    ) -> Result<Json, Halt> {
        self.request.as_object().into_iter().flatten().for_each(|(key, value)| request[key] = value.clone());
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
        let reply = self.serve(|entry| self.prepare(entry, stop))?;
        let (can_audit, toolchain) = (reply["can_audit"] == true, output::short_text(&reply["toolchain"]));
        Ok(Box::new(PreparedProgram { program: self.clone(), can_audit, toolchain }))
    }
}

struct PreparedProgram {
    program: PersistentProgram,
    /// Whether the program has said that it knows the `audit` action. One that does not might take it for `measure`.
    can_audit: bool,
    /// What it last stated.
    toolchain: Option<String>,
}

impl Sampler for PreparedProgram {
    fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        let (time_ms, toolchain) = self.program.serve(|entry| self.program.measure(entry, stop))?;
        self.toolchain = toolchain.or(self.toolchain.take());
        Ok(time_ms)
    }

    fn stated_toolchain(&self) -> Option<String> {
        self.toolchain.clone()
    }

    fn audit(&mut self, depth: Depth, stop: &Stop) -> Result<Vec<String>, Halt> {
        if !self.can_audit {
            return Ok(Vec::new());
        }
        let (program, action) = (&self.program, json!({"action": "audit", "depth": depth}));
        let limit_seconds = program.invocation.job.timeouts.compile_seconds;
        let reply = program.serve(|entry| program.ask_prepared(entry, action.clone(), limit_seconds, stop))?;
        let warnings = reply["warnings"].as_array().into_iter().flatten();
        Ok(warnings.filter_map(output::short_text).take(MAX_WARNINGS).collect())
    }
}
