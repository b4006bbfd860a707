//! A request to stop, which every wait in this crate honours.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::halt::Halt;

/// The longest that a wait goes without looking for a request to stop.
pub(crate) const STOP_POLL: Duration = Duration::from_millis(40);

/// Ends a round early. The running child is killed, and its candidate is not reported. Clones share the request.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    requested: Arc<AtomicBool>,
    outer: Option<Arc<Stop>>,
}

impl Stop {
    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    pub fn requested(&self) -> bool {
        self.requested.load(Ordering::Relaxed) || self.outer.as_ref().is_some_and(|outer| outer.requested())
    }

    /// A stop that follows this one, and can also be requested by itself.
    pub(crate) fn inner(&self) -> Self {
        Self { requested: Arc::default(), outer: Some(Arc::new(self.clone())) }
    }

    /// Runs `work`, and requests this stop when it ends, even by a panic.
    pub(crate) fn request_after<T>(&self, work: impl FnOnce() -> T) -> T {
        struct StopOnDrop<'a>(&'a Stop);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.request();
            }
        }
        let _stop_on_drop = StopOnDrop(self);
        work()
    }

    pub(crate) fn check(&self) -> Result<(), Halt> {
        if self.requested() { Err(Halt::Stopped) } else { Ok(()) }
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        let start = Instant::now();
        loop {
            self.check()?;
            match duration.saturating_sub(start.elapsed()) {
                Duration::ZERO => return Ok(()),
                left => std::thread::sleep(left.min(STOP_POLL)),
            }
        }
    }
}

/// A number of seconds from a job, which may be anything.
pub(crate) fn duration(seconds: f64) -> Duration {
    const YEAR_SECONDS: f64 = 365.0 * 86_400.0;
    Duration::try_from_secs_f64(seconds.clamp(0.0, YEAR_SECONDS)).unwrap_or_default()
}
