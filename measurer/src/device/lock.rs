//! Who may use a device: many compilers or one timing, across all the tunefleet processes of a machine.

mod holders;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::halt::Halt;
use crate::lock;
use crate::stop::{STOP_POLL, Stop};

/// How long other processes may hold this one up, in one wait or in many, before it says so.
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const NEXT_NOTICE: Duration = Duration::from_secs(120);

/// Under each device's lock file. It is global because a process may open one device's lock several times.
static USAGE: Mutex<BTreeMap<PathBuf, Arc<Mutex<Usage>>>> = Mutex::new(BTreeMap::new());

/// A readers-writer lock made of files, which the operating system releases if we die.
pub(crate) struct DeviceLock {
    /// Indexed by [`Part`].
    files: [PathBuf; 2],
    usage: Arc<Mutex<Usage>>,
}

#[derive(Clone, Copy)]
enum Part {
    Device,
    /// Held while waiting for the device, so that a stream of compilers cannot starve a timing.
    Queue,
}

/// This process's use of one device, which tells waiting for another process from taking turns within this one.
#[derive(Default)]
struct Usage {
    /// The guards that it holds, indexed by [`Part`].
    guards: [usize; 2],
    waited_for_others: Duration,
    notices: u32,
}

impl Usage {
    /// Counts a pause in the wait for `part`, and says whether a notice is now due.
    fn note_wait(&mut self, part: Part, pause: Duration) -> bool {
        if self.guards[Part::Device as usize] == 0 && self.guards[part as usize] == 0 {
            self.waited_for_others += pause;
        }
        let is_due = self.waited_for_others >= FIRST_NOTICE + self.notices * NEXT_NOTICE;
        self.notices += u32::from(is_due);
        is_due
    }
}

pub(crate) struct DeviceGuard {
    file: File,
    part: Part,
    usage: Arc<Mutex<Usage>>,
}

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        let mut usage = lock(&self.usage);
        // Closing is not enough: a child that is just starting holds a copy of the descriptor.
        let _ = self.file.unlock();
        usage.guards[self.part as usize] -= 1;
    }
}

type TryLock = fn(&File) -> Result<(), TryLockError>;

impl DeviceLock {
    pub(crate) fn open(folder: &Path, device: &str) -> io::Result<Self> {
        let files = ["lock", "queue"].map(|ending| folder.join(format!("tunefleet-{device}.{ending}")));
        files.iter().try_for_each(|path| open_shared_file(path).map(drop))?;
        let usage = Arc::clone(lock(&USAGE).entry(files[Part::Device as usize].clone()).or_default());
        Ok(Self { files, usage })
    }

    pub(crate) fn for_timing(&self, stop: &Stop) -> Result<DeviceGuard, Halt> {
        self.acquire(File::try_lock, stop)
    }

    pub(super) fn for_compiling(&self, stop: &Stop) -> Result<DeviceGuard, Halt> {
        self.acquire(File::try_lock_shared, stop)
    }

    fn acquire(&self, try_lock: TryLock, stop: &Stop) -> Result<DeviceGuard, Halt> {
        let _turn = self.wait_for(Part::Queue, File::try_lock, stop)?;
        self.wait_for(Part::Device, try_lock, stop)
    }

    fn wait_for(&self, part: Part, try_lock: TryLock, stop: &Stop) -> Result<DeviceGuard, Halt> {
        let path = &self.files[part as usize];
        let broken = |error| Halt::Sick(format!("cannot lock {}: {error}", path.display()));
        let file = open_shared_file(path).map_err(broken)?;
        let start = Instant::now();
        loop {
            // The counts change together with the file's lock, so that no thread takes our own guard for another's.
            let mut usage = lock(&self.usage);
            match try_lock(&file) {
                Ok(()) => {
                    usage.guards[part as usize] += 1;
                    return Ok(DeviceGuard { file, part, usage: Arc::clone(&self.usage) });
                }
                Err(TryLockError::Error(error)) => return Err(broken(error)),
                Err(TryLockError::WouldBlock) => {}
            }
            // Waking less often as the wait grows disturbs the timing in progress less.
            let pause = (start.elapsed() / 16).clamp(Duration::from_millis(1), STOP_POLL);
            let is_notice_due = usage.note_wait(part, pause);
            drop(usage);
            if is_notice_due {
                self.say_who_holds();
            }
            stop.sleep(pause)?;
        }
    }

    fn say_who_holds(&self) {
        let holders = self.files.iter().find_map(|path| holders::describe(path));
        let holders = holders.as_deref().unwrap_or("another process");
        // The Python package knows this line by its `lock`.
        tracing::warn!(
            lock = %self.files[Part::Device as usize].display(),
            "waiting for the device, which is in use by {holders}; runs on one machine take turns"
        );
    }
}

/// Opens a file that every user may lock, whoever made it.
fn open_shared_file(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Ok(file) => file.set_permissions(fs::Permissions::from_mode(0o644)).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(path),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compilers_share_the_device_and_a_timing_has_it_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| DeviceLock::open(folder.path(), "cpu").unwrap());
        let (patient, impatient) = (Stop::default(), Stop::default());
        impatient.request();

        let compiling = ours.for_compiling(&patient).unwrap();
        assert!(theirs.for_compiling(&impatient).is_ok());
        assert!(theirs.for_timing(&impatient).is_err());
        drop(compiling);

        let _timing = ours.for_timing(&patient).unwrap();
        assert!(theirs.for_compiling(&impatient).is_err());
        assert!(theirs.for_timing(&impatient).is_err());
    }

    /// Waits as a timing does, until the first pause, and gives the time that was put down to other processes.
    fn blamed_on_others(device: &DeviceLock) -> Duration {
        let impatient = Stop::default();
        impatient.request();
        assert!(device.for_timing(&impatient).is_err());
        std::mem::take(&mut lock(&device.usage).waited_for_others)
    }

    #[test]
    fn only_a_lock_that_this_process_does_not_hold_counts_as_anothers() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| DeviceLock::open(folder.path(), "cpu").unwrap());
        let patient = Stop::default();
        for take in [DeviceLock::for_timing, DeviceLock::for_compiling] {
            let _held = take(&one, &patient).unwrap();
            assert!(blamed_on_others(&other).is_zero());
        }
        let turn = one.wait_for(Part::Queue, File::try_lock, &patient).unwrap();
        assert!(blamed_on_others(&other).is_zero());
        drop(turn);

        for path in &one.files {
            let foreign = File::open(path).unwrap();
            foreign.lock().unwrap();
            assert!(!blamed_on_others(&other).is_zero());
            foreign.unlock().unwrap();
        }
    }

    #[test]
    fn short_waits_add_up_to_one_notice() {
        let mut usage = Usage::default();
        let notices = |usage: &mut Usage, seconds| {
            (0..seconds).filter(|_| usage.note_wait(Part::Device, Duration::from_secs(1))).count()
        };
        assert_eq!([1, 1, 119, 1].map(|seconds| notices(&mut usage, seconds)), [0, 1, 0, 1]);
    }
}
