//! Who may use a device: many compilers or one timing, across all the tunefleet processes of a machine.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::halt::Halt;
use crate::stop::{STOP_POLL, Stop};

const LONG_WAIT: Duration = Duration::from_secs(120);

/// A readers-writer lock made of files, which the operating system releases if we die.
pub(crate) struct DeviceLock {
    device: PathBuf,
    /// Held while waiting for the device, so that a stream of compilers cannot starve a timing.
    queue: PathBuf,
}

pub(crate) struct DeviceGuard(File);

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        // Closing is not enough: a child that is just starting holds a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl DeviceLock {
    pub(crate) fn open(folder: &Path, device: &str) -> io::Result<Self> {
        let [device, queue] = ["lock", "queue"].map(|ending| folder.join(format!("tunefleet-{device}.{ending}")));
        open_shared_file(&device)?;
        open_shared_file(&queue)?;
        Ok(Self { device, queue })
    }

    pub(crate) fn for_timing(&self, stop: &Stop) -> Result<DeviceGuard, Halt> {
        self.acquire(File::try_lock, stop)
    }

    pub(super) fn for_compiling(&self, stop: &Stop) -> Result<DeviceGuard, Halt> {
        self.acquire(File::try_lock_shared, stop)
    }

    fn acquire(&self, try_lock: TryLock, stop: &Stop) -> Result<DeviceGuard, Halt> {
        let _turn = wait_for(&self.queue, File::try_lock, stop)?;
        wait_for(&self.device, try_lock, stop)
    }
}

type TryLock = fn(&File) -> Result<(), TryLockError>;

fn wait_for(path: &Path, try_lock: TryLock, stop: &Stop) -> Result<DeviceGuard, Halt> {
    let broken = |error| Halt::Sick(format!("cannot lock {}: {error}", path.display()));
    let file = open_shared_file(path).map_err(broken)?;
    let start = Instant::now();
    let mut warned = false;
    loop {
        match try_lock(&file) {
            Ok(()) => return Ok(DeviceGuard(file)),
            Err(TryLockError::Error(error)) => return Err(broken(error)),
            Err(TryLockError::WouldBlock) => {}
        }
        let waited = start.elapsed();
        if waited > LONG_WAIT && !warned {
            warned = true;
            tracing::warn!(lock = %path.display(), "still waiting for the device; is another tunefleet suspended?");
        }
        // Waking less often as the wait grows disturbs the timing in progress less.
        stop.sleep((waited / 16).clamp(Duration::from_millis(1), STOP_POLL))?;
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
}
