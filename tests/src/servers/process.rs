//! A background process, and its log.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use super::Port;
use crate::wait_for;

const LINES_SHOWN_ON_FAILURE: usize = 25;

/// Dropping it kills its whole process group. A test that fails also prints the end of its log.
pub struct Process {
    child: Child,
    /// A shell that leads the process group, and kills it if the test's process ends without running destructors.
    watchdog: Child,
    log: NamedTempFile,
    name: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_owning(command, None)
    }

    /// Like [`Self::start`]. The watchdog also removes `folder` if the test's process dies first.
    pub(super) fn start_owning(command: &mut Command, folder: Option<&Path>) -> Self {
        let log = NamedTempFile::with_prefix("tunefleet-log-").unwrap();
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", r#"read _; rm -rf "$@"; kill -KILL 0"#, "watchdog"]).arg(log.path()).args(folder);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = watchdog.process_group(0).spawn().unwrap();

        let output = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(output()).process_group(watchdog.id() as i32);
        let name = format!("{:?} {:?}", command.get_program(), command.get_args().next().unwrap_or_default());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}; is it installed?"));
        Self { child, watchdog, log, name }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(&format!("`{text}` in the log of {}", self.name), || self.log().contains(text).then_some(()));
    }

    #[track_caller]
    pub(super) fn wait_for_port(&mut self, port: &Port) {
        wait_for(&format!("{} to listen", self.name), || {
            assert!(self.is_running(), "{} has ended", self.name);
            port.is_listening().then_some(())
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// `kill -9`, for it and its group.
    pub fn kill(&mut self) {
        // The watchdog is reaped only on drop, so the group's id cannot have gone to another.
        let _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL);
        self.child.wait().unwrap();
    }

    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM, and gives the exit code.
    #[track_caller]
    pub fn terminate(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Its exit code, once it has ended.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        wait_for(&format!("{} to end", self.name), || self.child.try_wait().unwrap()).code()
    }

    fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        drop(self.watchdog.wait());
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..].join("\n"));
        }
    }
}

/// Runs a server's own tool, which must succeed, and gives its output.
#[track_caller]
pub(super) fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
    crate::Finished::from(output).exits(0).stdout
}
