//! The supervisor: a process between us and each child, which sees to it that nothing is left behind.
//!
//! A process cannot clean up after its own `kill -9`, and a process group misses descendants that leave it
//! (`timeout`, `setsid`, `torchrun`). So the supervisor adopts the child's orphans, and holds one end of a control
//! socket. When the child exits or our end closes, it kills every descendant and writes the child's wait status.
//!
//! It is a fork that never calls `exec`, so everything here must be async-signal-safe: no allocation and no locks.
#![allow(unsafe_code, reason = "the standard library has no safe way to run code between fork and exec")]

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{mem, ptr};

use libc::{c_int, pid_t};

/// Makes `command` start under a supervisor. Of our descriptors, the child gets only `inherited`.
pub(super) fn interpose(
    command: &mut Command,
    control_socket: RawFd,
    inherited: Vec<RawFd>,
    max_file_bytes: Option<u64>,
) {
    // SAFETY: the closure makes only async-signal-safe calls, and `inherited` was allocated before the fork.
    unsafe { command.pre_exec(move || split(control_socket, &inherited, max_file_bytes)) };
}

/// Returns in the process that goes on to `exec`; the other becomes the supervisor.
fn split(control_socket: RawFd, inherited: &[RawFd], max_file_bytes: Option<u64>) -> io::Result<()> {
    // SAFETY: system calls whose pointers are null or refer to live locals, for which all zeroes is a valid value.
    unsafe {
        // A session of its own keeps the terminal's Ctrl-C away, and blocking keeps our handlers from running here.
        libc::setsid();
        let mut signals: libc::sigset_t = mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                // Crashes are routine while tuning, and a core dump of each would fill the disk.
                libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
                if let Some(bytes) = max_file_bytes {
                    let mut limit: libc::rlimit = mem::zeroed();
                    libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
                    limit.rlim_cur = limit.rlim_cur.min(bytes);
                    libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
                }
                for &descriptor in inherited {
                    libc::fcntl(descriptor, libc::F_SETFD, 0);
                }
                libc::sigemptyset(&mut signals);
                libc::sigprocmask(libc::SIG_SETMASK, &signals, ptr::null_mut());
                Ok(())
            }
            child => keep(child, control_socket),
        }
    }
}

fn keep(child: pid_t, control_socket: RawFd) -> ! {
    const CONTROL_SOCKET: RawFd = 0;
    let mut status: c_int = 0;
    // SAFETY: as in `split`. This process never returns to the code that owns the descriptors that it closes.
    unsafe {
        // Another name, so that `killall -9 tunefleet` leaves the supervisor to do its work.
        libc::prctl(libc::PR_SET_NAME, c"kernel-supervisor".as_ptr());
        libc::dup2(control_socket, CONTROL_SOCKET);
        close_from(CONTROL_SOCKET + 1);
        wait_for_exit_or_hangup(child, CONTROL_SOCKET);
        // The child is not reaped yet, so its number cannot have passed to another process.
        libc::kill(-child, libc::SIGKILL);
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, &mut status, 0);
        // Each death may hand us more orphans.
        while kill_children() && libc::waitpid(-1, ptr::null_mut(), 0) > 0 {}
        libc::write(CONTROL_SOCKET, (&raw const status).cast(), size_of::<c_int>());
        libc::_exit(0)
    }
}

/// # Safety
/// Nothing in this process may use those descriptors afterwards.
unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller gives the descriptors up, and `limit` is a live local.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) == 0 {
            return;
        }
        // Linux before 5.9 has no close_range.
        let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 0 };
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        for descriptor in first..limit.rlim_cur.min(1 << 16) as RawFd {
            libc::close(descriptor);
        }
    }
}

fn wait_for_exit_or_hangup(child: pid_t, control_socket: RawFd) {
    // SAFETY: as in `split`.
    unsafe {
        let mut signals: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        let deaths = libc::signalfd(-1, &signals, libc::SFD_NONBLOCK);
        let timeout_ms = if deaths < 0 { 10 } else { -1 };
        loop {
            let mut ended: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_ALL, 0, &mut ended, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            match ended.si_pid() {
                0 => {}
                pid if pid == child => return,
                orphan => {
                    libc::waitpid(orphan, ptr::null_mut(), 0);
                    continue;
                }
            }
            let mut watched = [control_socket, deaths].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            libc::poll(watched.as_mut_ptr(), 2, timeout_ms);
            if watched[0].revents != 0 {
                return;
            }
            let mut notice: libc::signalfd_siginfo = mem::zeroed();
            libc::read(deaths, (&raw mut notice).cast(), size_of_val(&notice));
        }
    }
}

/// Kills this process's children, and says whether there were any.
fn kill_children() -> bool {
    use rustix::fs::{Mode, OFlags};
    use rustix::process::{Pid, Signal, kill_process};

    let mut list = [0_u8; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
    // A space ends each number; one that the buffer cut short waits for the next call.
    let numbers = list[..length].split_inclusive(|&byte| byte == b' ').filter_map(|word| word.strip_suffix(b" "));
    let children = numbers.filter_map(|digits| Pid::from_raw(str::from_utf8(digits).ok()?.parse().ok()?));
    children.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() > 0
}
