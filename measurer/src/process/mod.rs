//! Child processes that are timed from outside, can be killed at any moment, and never outlive us.

mod capture;
mod environment;
mod footprint;
mod limits;
mod python_environment;
mod stray_files;
mod supervisor;

use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec};
use tunefleet_common::outcome::{MAX_ERROR_BYTES, Outcome};

use self::capture::Capture;
pub(crate) use self::footprint::{Footprint, memory_limit_bytes};
pub use self::limits::ChildLimits;
use self::limits::Watched;
pub use self::python_environment::child_search_path;
pub(crate) use self::python_environment::own_environment;
use crate::files::Scratch;
use crate::halt::Halt;
use crate::stop::{STOP_POLL, Stop};

/// How long a killed child may take to die. One that is stuck in a driver is left to its supervisor.
const DEATH_WAIT: Duration = Duration::from_secs(10);
/// How long after a child's SIGTERM our own may arrive, when a service manager signals every process.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// A command with no secrets in its environment and nothing on its standard input.
pub(crate) fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().envs(environment::scrubbed()).env("PWD", folder);
    command.envs(child_search_path().map(|path| ("PATH", path)));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChildEvent {
    Exited(ExitStatus),
    /// The watched descriptor can be read.
    Readable,
    TimedOut,
}

/// A running program. Dropping it kills the program and all that it started.
pub(crate) struct Child {
    supervisor: Option<std::process::Child>,
    watched: Arc<Watched>,
    status: Option<ExitStatus>,
    pub(crate) stdout: Capture,
    pub(crate) stderr: Capture,
}

impl Child {
    /// The child finds the `inherited` descriptors under the numbers that they have here.
    pub(crate) fn spawn(mut command: Command, inherited: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let (control_socket, supervisors_end) = UnixStream::pair()?;
        control_socket.set_read_timeout(Some(DEATH_WAIT))?;
        supervisor::interpose(
            &mut command,
            supervisors_end.as_raw_fd(),
            inherited.iter().map(AsRawFd::as_raw_fd).collect(),
            limits::max_file_bytes(),
        );
        let (start, started) = (Instant::now(), SystemTime::now());
        let mut supervisor = loop {
            match command.spawn() {
                // Another thread's fork may briefly hold a script that we have just written open for writing.
                Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && start.elapsed() < DEATH_WAIT => {
                    // That try's supervisor has sent its status, which would pass for the next try's.
                    (&control_socket).read_exact(&mut [0; 4])?;
                    std::thread::sleep(Duration::from_millis(2));
                }
                spawned => break spawned?,
            }
        };
        let (stdout, stderr) = (Capture::new(supervisor.stdout.take()), Capture::new(supervisor.stderr.take()));
        let watched = Watched::new(supervisor.id(), control_socket, started);
        // Compilers share the folder that they run in, and each writes in a TMPDIR of its own.
        let temporary = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "TMPDIR")).map(Path::new);
        temporary.into_iter().chain(command.get_current_dir()).any(|folder| watched.add_folder(folder));
        Ok(Self { supervisor: Some(supervisor), watched, status: None, stdout, stderr })
    }

    /// Counts what it writes in this folder too against the limit on the disk.
    pub(crate) fn writes_in(&self, folder: &Path) {
        self.watched.add_folder(folder);
    }

    /// A spare child is the first to be killed when the children pass a limit.
    pub(crate) fn set_spare(&self, is_spare: bool) {
        self.watched.is_spare.store(is_spare, Ordering::Relaxed);
    }

    /// After its failure: fails if the disk is full, unless the child's own files are what fills it.
    pub(crate) fn check_room(&self, scratch: &Scratch) -> Result<(), Halt> {
        scratch.check_room().or_else(|_| {
            self.watched.remove_large_files();
            scratch.check_room()
        })
    }

    pub(crate) fn has_passed_a_limit(&self) -> bool {
        self.watched.excess.get().is_some()
    }

    /// Collects output until the child exits, `watched` can be read, or `limit` has passed. It is a crash if the child
    /// was killed for its memory or its files.
    pub(crate) fn wait(
        &mut self,
        watched: Option<BorrowedFd<'_>>,
        limit: Duration,
        stop: &Stop,
    ) -> Result<ChildEvent, Halt> {
        let start = Instant::now();
        loop {
            stop.check()?;
            if let Some(status) = self.status {
                return match self.watched.excess.get() {
                    Some(excess) => Err(self.failure(Outcome::Crash, excess)),
                    None => Ok(ChildEvent::Exited(status)),
                };
            }
            // Looking once more after the limit spares a child that finished while we were suspended.
            let left = limit.saturating_sub(start.elapsed());
            let (exited, readable) = self.poll(watched, left.min(STOP_POLL))?;
            self.stdout.drain();
            self.stderr.drain();
            if readable {
                return Ok(ChildEvent::Readable);
            } else if exited {
                let status = self.read_status().unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
                self.status = Some(status);
                if self.has_passed_a_limit() || status.signal() == Some(libc::SIGXFSZ) {
                    self.watched.remove_large_files();
                }
                if matches!(status.signal(), Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP)) {
                    stop.sleep(SHUTDOWN_GRACE)?;
                }
            } else if left.is_zero() {
                return Ok(ChildEvent::TimedOut);
            }
        }
    }

    /// Whether the control socket and `watched` can be read.
    fn poll(&self, watched: Option<BorrowedFd<'_>>, timeout: Duration) -> Result<(bool, bool), Halt> {
        let descriptors =
            [Some(self.watched.control_socket.as_fd()), watched, self.stdout.descriptor(), self.stderr.descriptor()];
        let mut polled: Vec<_> = descriptors.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = Timespec { tv_sec: 0, tv_nsec: timeout.subsec_nanos().into() };
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&timeout)))
            .map_err(Halt::cannot("wait for a child process"))?;
        let ready = |position: usize| !polled[position].revents().is_empty();
        Ok((ready(0), watched.is_some() && ready(1)))
    }

    fn read_status(&mut self) -> io::Result<ExitStatus> {
        let mut raw = [0; 4];
        (&self.watched.control_socket).read_exact(&mut raw)?;
        Ok(ExitStatus::from_raw(i32::from_ne_bytes(raw)))
    }

    /// Whether it has ended, without waiting.
    pub(crate) fn has_exited(&self) -> bool {
        self.status.is_some()
            || self.has_passed_a_limit()
            || self.poll(None, Duration::ZERO).is_ok_and(|(exited, _)| exited)
    }

    /// What it and all that it started hold. `None` where `/proc` does not say.
    pub(crate) fn footprint(&self) -> Option<Footprint> {
        Footprint::below(self.supervisor.as_ref()?.id())
    }

    /// A failure that gives `cause`, then as much of the end of standard error as fits.
    pub(crate) fn failure(&self, outcome: Outcome, cause: &str) -> Halt {
        let stderr = self.stderr.tail();
        let stderr = stderr.trim();
        let room = MAX_ERROR_BYTES.saturating_sub(cause.len() + 1);
        let end = (stderr.len().saturating_sub(room)..).find_map(|start| stderr.get(start..)).unwrap_or("");
        Halt::failed(outcome, format!("{cause}\n{end}").trim_end())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.watched.control_socket.shutdown(Shutdown::Write);
        let stuck =
            self.status.is_none() && self.read_status().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let Some(mut supervisor) = self.supervisor.take() else { return };
        if stuck {
            let _ = std::thread::Builder::new().spawn(move || supervisor.wait());
        } else {
            let _ = supervisor.wait();
        }
    }
}

/// How a program ended, as words that follow its name.
pub(crate) fn describe(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    let name = match signal {
        libc::SIGSEGV => "SIGSEGV (an invalid memory access)",
        libc::SIGBUS => "SIGBUS (an invalid memory access)",
        libc::SIGFPE => "SIGFPE (such as an integer division by zero)",
        libc::SIGILL => "SIGILL (an illegal instruction)",
        libc::SIGABRT => "SIGABRT (an abort or a failed assertion)",
        libc::SIGXFSZ => "SIGXFSZ (a file outgrew the limit on the scratch disk; see `--child-disk`)",
        libc::SIGKILL => "SIGKILL (perhaps for want of memory)",
        _ => return format!("was killed by signal {signal}"),
    };
    format!("was killed by {name}")
}

/// Keeps children of the same user from reading our secrets in `/proc/PID/environ` and `/proc/PID/mem`.
pub(crate) fn hide_own_memory() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
}
