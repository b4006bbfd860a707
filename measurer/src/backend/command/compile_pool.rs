//! The compile processes of commands that have a compile stage. They see no GPU, and serve all of a machine's devices.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value as Json, json};
use tunefleet_common::ids::FileHash;
use tunefleet_common::outcome::Outcome;

use super::idle::{IDLE_LIMIT, Idle};
use super::persistent_process::{PersistentProcess, Stage};
use super::requests::Requests;
use crate::device::Cpu;
use crate::halt::Halt;
use crate::process::memory_limit_bytes;
use crate::stop::{Stop, duration};

/// A campaign may alternate between several commands. Their idle processes stay, up to this many for each compile job,
/// while they fit in this part of the memory. A judgement.
const MAX_IDLE_PER_JOB: usize = 4;
const IDLE_MEMORY_DIVISOR: u64 = 4;
/// A compiler may keep all that it has built in memory, so its process is replaced after this many. A judgement.
const MAX_COMPILATIONS: u32 = 1000;

struct Compiler {
    command_key: FileHash,
    process: PersistentProcess,
    compilations: u32,
    /// The configuration of its last request, if that failed.
    last_failed: Option<FileHash>,
}

pub(super) struct CompilePool {
    cpu: Arc<Cpu>,
    idle: Idle<Compiler>,
}

impl CompilePool {
    pub(super) fn new(cpu: Arc<Cpu>) -> Self {
        Self { cpu, idle: Idle::new(IDLE_LIMIT) }
    }

    /// Starts a process unless one is waiting, for a caller that does not know the target yet.
    pub(super) fn start_ahead(&self, requests: &Requests, stop: &Stop) -> Result<(), Halt> {
        let _permit = self.cpu.compile_permit(stop)?;
        self.take(requests, stop).map(|compiler| self.idle.put(compiler))
    }

    /// Sets `seconds` to the time that it took. After `limit_seconds` it is cut off.
    pub(super) fn compile(
        &self,
        requests: &Requests,
        target: &Json,
        limit_seconds: Option<f64>,
        seconds: &mut f64,
        stop: &Stop,
    ) -> Result<(), Halt> {
        // A process is in use only under a permit, so a command never has more of them than there are compile jobs.
        let _permit = self.cpu.compile_permit(stop)?;
        let mut compiler = self.take(requests, stop)?;
        let timeout = requests.invocation.job.timeouts.compile_seconds;
        let cut_off = limit_seconds.filter(|&limit| limit < timeout);
        let mut ask = |compiler: &mut Compiler| {
            let (request, start) = (requests.with(json!({"action": "compile", "target": target})), Instant::now());
            let reply = compiler.process.ask(request, duration(cut_off.unwrap_or(timeout)), stop);
            if !reply.as_ref().is_ok_and(|reply| reply["cached"] == true) {
                *seconds = start.elapsed().as_secs_f64();
            }
            reply
        };
        let mut reply = ask(&mut compiler);
        // What it held may have been left by earlier configurations.
        if reply.is_err() && compiler.compilations > 0 && compiler.process.child.has_passed_a_limit() {
            compiler = self.start(requests, stop)?;
            reply = ask(&mut compiler);
        }
        let has_replied = reply.is_ok();
        let reply = reply.map_err(|halt| match halt {
            Halt::Failed(failure) if failure.outcome == Outcome::Timeout => {
                cut_off.map_or(Halt::Failed(failure), Halt::CutOff)
            }
            Halt::Failed(failure) => Halt::failed(Outcome::CompileError, failure.error).within("the compile process"),
            other => other,
        });
        let compiled = reply.and_then(|reply| compiler.process.accept(reply)).map(drop);
        if let Err(Halt::Failed(_)) = compiled {
            compiler.process.child.check_room(&requests.invocation.scratch)?;
        }
        // Compile errors are routine, and cost no restart. But only a health check asks twice in a row for the same
        // configuration, which is known to be good, so then the fault may be the process's.
        let failed = compiled.is_err().then_some(requests.config_key);
        let is_trusted = has_replied && (failed.is_none() || failed != compiler.last_failed);
        if is_trusted && compiler.compilations + 1 < MAX_COMPILATIONS {
            self.idle.put(Compiler { compilations: compiler.compilations + 1, last_failed: failed, ..compiler });
        }
        compiled
    }

    pub(super) fn end_idle(&self) {
        self.idle.retain(|_| false);
    }

    /// A waiting process, or else a new one.
    fn take(&self, requests: &Requests, stop: &Stop) -> Result<Compiler, Halt> {
        let command_key = requests.command_key;
        let is_usable =
            |compiler: &Compiler| compiler.command_key == command_key && !compiler.process.child.has_exited();
        self.idle.take(is_usable).map_or_else(|| self.start(requests, stop), Ok)
    }

    fn start(&self, requests: &Requests, stop: &Stop) -> Result<Compiler, Halt> {
        self.make_room();
        let (process, _) = PersistentProcess::start(requests, Stage::Compile, stop)?;
        Ok(Compiler { command_key: requests.command_key, process, compilations: 0, last_failed: None })
    }

    fn make_room(&self) {
        let (jobs, max_bytes) = (self.cpu.compile_jobs, memory_limit_bytes().unwrap_or(0) / IDLE_MEMORY_DIVISOR);
        let (mut count, mut bytes) = (0, 0_u64);
        self.idle.retain(|Compiler { process, .. }| {
            if process.child.has_exited() {
                return false;
            }
            count += 1;
            bytes = bytes.saturating_add(process.child.footprint().map_or(u64::MAX, |held| held.resident_bytes));
            count < jobs || (count < jobs.saturating_mul(MAX_IDLE_PER_JOB) && bytes <= max_bytes)
        });
    }
}
