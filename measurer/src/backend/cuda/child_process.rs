//! Our own program, started again as a child that loads NVIDIA's libraries, so that their hangs and crashes end only it.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tunefleet_common::outcome::Outcome;

use super::child;
use super::protocol::ChildRequest;
use crate::halt::Halt;
use crate::process::{self, Child, ChildEvent};
use crate::stop::Stop;

const HIDDEN_ARGUMENT: &str = "--cuda-child";
/// For all work but the user's. Starting a driver on many GPUs, or making 20 GiB of inputs, takes a while.
pub(super) const OWN_WORK_LIMIT: Duration = Duration::from_secs(180);
/// A line that has begun ends at once, unless its writer is stuck.
const LINE_LIMIT: Duration = Duration::from_secs(30);

const MAX_QUOTED_CHARS: usize = 400;

static IS_HOSTED: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, and exit with its code if it gives one: the process is then a measurer's child.
/// A program that does not call it has no `cuda` backend.
pub fn child_main() -> Option<ExitCode> {
    IS_HOSTED.store(true, Ordering::Relaxed);
    (std::env::args_os().nth(1)? == HIDDEN_ARGUMENT).then(child::serve)
}

/// Who is blamed when a child does not answer.
pub(super) struct Wait {
    pub(super) who: &'static str,
    pub(super) limit: Duration,
    pub(super) if_it_dies: Outcome,
}

impl Wait {
    pub(super) fn for_own_work(who: &'static str) -> Self {
        Self { who, limit: OWN_WORK_LIMIT, if_it_dies: Outcome::Crash }
    }
}

/// Dropping it kills the child. After an error that is not an answer, it is of no more use.
pub(super) struct ChildProcess {
    child: Child,
    channel: BufReader<UnixStream>,
}

impl ChildProcess {
    pub(super) fn start(folder: &Path, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self, Halt> {
        Self::start_under(&[], folder, adjust)
    }

    /// `wrapper` is a program, with its arguments, that runs the child; or is empty.
    pub(super) fn start_under(
        wrapper: &[OsString],
        folder: &Path,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Self, Halt> {
        if !IS_HOSTED.load(Ordering::Relaxed) {
            return Err(Halt::Sick("this program cannot start the child processes that CUDA needs".to_owned()));
        }
        let (channel, childs_end) = UnixStream::pair().map_err(Halt::cannot("open a socket"))?;
        let limited = channel.set_read_timeout(Some(LINE_LIMIT)).and(channel.set_write_timeout(Some(LINE_LIMIT)));
        limited.map_err(Halt::cannot("open a socket"))?;
        // This path still leads to the running program after an upgrade has replaced its file.
        let mut command = process::command("/proc/self/exe", folder);
        command.arg0("tunefleet");
        if let Some((program, arguments)) = wrapper.split_first() {
            command = process::command(program, folder);
            command.args(arguments).arg(std::env::current_exe().map_err(Halt::cannot("find this program"))?);
        }
        adjust(command.arg(HIDDEN_ARGUMENT).stdin(OwnedFd::from(childs_end)));
        let child = Child::spawn(command, &[]).map_err(Halt::cannot("start a child process"))?;
        Ok(Self { child, channel: BufReader::new(channel) })
    }

    /// Closes the channel, which ends the child, and waits for that.
    pub(super) fn finish(mut self, stop: &Stop) -> Result<ExitStatus, Halt> {
        drop(self.channel);
        match self.child.wait(None, OWN_WORK_LIMIT, stop)? {
            ChildEvent::Exited(status) => Ok(status),
            _ => Err(Halt::Unfit("the process that holds the GPU did not end when it was asked to".to_owned())),
        }
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &mut self,
        request: &ChildRequest,
        wait: &Wait,
        stop: &Stop,
    ) -> Result<T, Halt> {
        let line = serde_json::to_string(request).map_err(Halt::cannot("write a request"))? + "\n";
        self.child.stdout.clear();
        self.child.stderr.clear();
        // If the child is dead, the wait says how it died.
        let _ = self.channel.get_mut().write_all(line.as_bytes());
        let mut event = self.child.wait(Some(self.channel.get_ref().as_fd()), wait.limit, stop)?;
        if event == ChildEvent::Readable {
            let mut line = String::new();
            if self.channel.read_line(&mut line).is_ok() && line.ends_with('\n') {
                let answer: Result<T, Halt> = serde_json::from_str(&line).map_err(Halt::cannot("read an answer"))?;
                // A kernel's failed assertion is on standard error.
                return answer.map_err(|halt| match halt {
                    Halt::Failed(failure) if failure.outcome == Outcome::Crash => {
                        self.child.failure(failure.outcome, &failure.error)
                    }
                    other => other,
                });
            }
            event = self.child.wait(None, LINE_LIMIT, stop)?;
        }
        Err(match event {
            ChildEvent::Exited(status) => {
                // The error-checking macros of many launchers print to standard output, and then exit.
                let stdout = self.child.stdout.tail();
                let end = stdout.char_indices().rev().nth(MAX_QUOTED_CHARS).map_or(0, |(start, _)| start);
                let cause = format!("{} {}\n{}", wait.who, process::describe(status), stdout[end..].trim());
                self.child.failure(wait.if_it_dies, cause.trim_end())
            }
            _ => self.child.failure(Outcome::Timeout, &format!("{} ran for more than {:?}", wait.who, wait.limit)),
        })
    }
}
