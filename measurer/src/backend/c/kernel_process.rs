//! A running kernel process, and the memory that it shares with us.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::fs::MemfdFlags;
use tunefleet_common::outcome::Outcome;

use super::toolchain::SharedExecutable;
use crate::halt::Halt;
use crate::kernel::{Layout, Memory, Region};
use crate::process::{self, Child, ChildEvent};
use crate::stop::Stop;

/// Shorter kernels are called in batches of at least this long, far above the clock's resolution.
const MIN_SAMPLE: Duration = Duration::from_micros(500);
const START_LIMIT: Duration = Duration::from_secs(30);
/// A kernel below this is warmed up before each sample, and sampled again if another process interrupted it.
/// A longer one hardly feels a cold cache or an interruption, and repeating it is dear.
const SHORT_KERNEL_MS: f64 = 20.0;
/// The warm-up before the first sample. It is longer than the later ones, because our check of the output has just
/// emptied the caches, and one slow sample can make a configuration a loser.
const FIRST_WARM_UP: Duration = Duration::from_millis(3);
const RETAKES: usize = 3;

/// A task's arguments. Every configuration runs in the same pages, so that all meet the caches at the same addresses.
pub(super) struct SharedMemory(File);

impl SharedMemory {
    pub(super) fn new() -> Result<Self, Halt> {
        let file = rustix::fs::memfd_create("arguments", MemfdFlags::CLOEXEC).map_err(Halt::cannot("share memory"))?;
        Ok(Self(file.into()))
    }
}

impl Memory for SharedMemory {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Halt> {
        self.0.read_exact_at(into, offset as u64).map_err(Halt::cannot("read a kernel's output"))
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Halt> {
        let written = self.0.write_all_at(bytes, offset as u64);
        written.map_err(|error| Halt::Unfit(format!("cannot hold the arguments: {error}")))
    }
}

/// The runner's `struct reply`.
struct Reply {
    kernel_ns: u64,
    calls: u64,
    preemptions: u64,
}

impl Reply {
    fn call_ms(&self) -> f64 {
        self.kernel_ns as f64 / 1e6 / self.calls as f64
    }
}

pub(super) struct KernelProcess {
    child: Child,
    /// Apart from the standard streams, which are the kernel's to use.
    channel: UnixStream,
    call_limit: Duration,
    fastest_call_ms: f64,
    warm_up: Duration,
}

impl KernelProcess {
    /// Starts the executable in `folder`, and calls its kernel once.
    pub(super) fn call_once(
        executable: &SharedExecutable,
        layout: &Layout,
        memory: &SharedMemory,
        folder: &Path,
        call_limit: Duration,
        stop: &Stop,
    ) -> Result<Self, Halt> {
        let (channel, childs_end) = UnixStream::pair().map_err(Halt::cannot("open a socket"))?;
        channel.set_read_timeout(Some(Duration::from_secs(1))).map_err(Halt::cannot("open a socket"))?;

        let mut command = process::command(executable.as_ref(), folder);
        command.args([childs_end.as_raw_fd(), memory.0.as_raw_fd()].map(|number| number.to_string()));
        command.arg(layout.total_bytes.to_string()).env("TMPDIR", folder);
        for Region { argument, bytes, .. } in &layout.regions {
            let restored_bytes = if argument.is_restored_between_calls() { bytes.len() } else { 0 };
            command.args([bytes.start, restored_bytes].map(|number| number.to_string()));
        }
        let child = Child::spawn(command, &[childs_end.as_fd(), memory.0.as_fd()]).map_err(|error| {
            // Flags such as -c can leave no program. If the machine is at fault, the self-test fails too.
            Halt::failed(Outcome::LaunchError, format!("cannot start the compiled kernel: {error}"))
        })?;
        drop(childs_end);

        let mut process = Self { child, channel, call_limit, fastest_call_ms: 0.0, warm_up: FIRST_WARM_UP };
        process.receive(call_limit.max(START_LIMIT), stop).map_err(|halt| match halt {
            Halt::Failed(failure) => Halt::failed(Outcome::LaunchError, failure.error).within("before its first call"),
            other => other,
        })?;
        process.fastest_call_ms = process.call_for(Duration::ZERO, Duration::ZERO, stop)?.call_ms();
        Ok(process)
    }

    /// Calls the kernel once on the memory as it is.
    pub(super) fn call(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.call_for(Duration::ZERO, Duration::ZERO, stop).map(drop)
    }

    /// Makes the calls of one sample.
    pub(super) fn call_as_timed(&mut self, stop: &Stop) -> Result<(), Halt> {
        self.call_for(Duration::ZERO, MIN_SAMPLE, stop).map(drop)
    }

    fn call_for(&mut self, warm_up: Duration, min_time: Duration, stop: &Stop) -> Result<Reply, Halt> {
        let request = [warm_up, min_time].map(|time| (time.as_nanos() as u64).to_ne_bytes());
        // If the child is dead, `receive` says how it died.
        let _ = self.channel.write_all(request.as_flattened());
        let phases = if warm_up.is_zero() { 1 } else { 2 };
        self.receive(phases * self.call_limit + 2 * (warm_up + min_time), stop)
    }

    fn receive(&mut self, limit: Duration, stop: &Stop) -> Result<Reply, Halt> {
        let mut event = self.child.wait(Some(self.channel.as_fd()), limit, stop)?;
        if event == ChildEvent::Readable {
            let mut words = [[0; 8]; 3];
            if self.channel.read_exact(words.as_flattened_mut()).is_ok() {
                let [kernel_ns, calls, preemptions] = words.map(u64::from_ne_bytes);
                return Ok(Reply { kernel_ns, calls, preemptions });
            }
            event = self.child.wait(None, limit, stop)?;
        }
        Err(match event {
            ChildEvent::Exited(status) => {
                self.child.failure(Outcome::Crash, &format!("the kernel {}", process::describe(status)))
            }
            _ => self.child.failure(Outcome::Timeout, &format!("the kernel ran for more than {:?}", self.call_limit)),
        })
    }

    /// One more time in milliseconds.
    pub(super) fn sample(&mut self, stop: &Stop) -> Result<f64, Halt> {
        let mut fastest_ms = f64::INFINITY;
        for _ in 0..=RETAKES {
            let warm_up = std::mem::replace(&mut self.warm_up, MIN_SAMPLE);
            let warm_up = if self.fastest_call_ms < SHORT_KERNEL_MS { warm_up } else { Duration::ZERO };
            let reply = self.call_for(warm_up, MIN_SAMPLE, stop)?;
            fastest_ms = fastest_ms.min(reply.call_ms());
            self.fastest_call_ms = self.fastest_call_ms.min(fastest_ms);
            if reply.preemptions == 0 || self.fastest_call_ms >= SHORT_KERNEL_MS {
                break;
            }
        }
        if fastest_ms.is_finite() && fastest_ms > 0.0 {
            Ok(fastest_ms)
        } else {
            Err(Halt::failed(Outcome::LaunchError, format!("the clock gave an impossible time: {fastest_ms} ms")))
        }
    }
}
