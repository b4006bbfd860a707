//! How other threads reach a running scheduler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};

use tunefleet_common::ids::FileHash;
use tunefleet_core::{Command, CommandError, CommandOutcome, Scheduler};

use super::LoopEvent;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("{} of the campaign's files are not stored; upload them and submit again", .0.len())]
    MissingFiles(Vec<FileHash>),
    /// After this error, a command may or may not have been carried out. Repeating it is harmless.
    #[error("this scheduler is not leading: it is a standby, or it cannot reach its journal")]
    Unavailable,
}

/// A way to a running scheduler from any thread. Each call blocks until the scheduler's thread has answered.
#[derive(Clone)]
pub struct SchedulerHandle {
    events: Sender<LoopEvent>,
    is_leading: Arc<AtomicBool>,
}

impl SchedulerHandle {
    pub(super) fn new(events: Sender<LoopEvent>, is_leading: bool) -> Self {
        Self { events, is_leading: Arc::new(AtomicBool::new(is_leading)) }
    }

    pub fn is_leading(&self) -> bool {
        self.is_leading.load(Ordering::Relaxed)
    }

    /// Returns once the command's facts are stored.
    pub fn command(&self, command: Command) -> Result<CommandOutcome, ServiceError> {
        self.ask(|reply| LoopEvent::Command(command, reply))
    }

    /// Looks at the stored state, between two commits.
    pub fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Scheduler) -> Result<T, CommandError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.ask(|reply| {
            LoopEvent::Inspect(Box::new(move |scheduler| drop(reply.send(look(scheduler).map_err(ServiceError::from)))))
        })
    }

    fn ask<T>(&self, event: impl FnOnce(Sender<Result<T, ServiceError>>) -> LoopEvent) -> Result<T, ServiceError> {
        if !self.is_leading() {
            return Err(ServiceError::Unavailable);
        }
        let (reply, answer) = mpsc::channel();
        self.send(event(reply));
        answer.recv().unwrap_or(Err(ServiceError::Unavailable))
    }

    /// If the scheduler has ended, the event is dropped with its reply channel, which the caller sees as `Unavailable`.
    pub(super) fn send(&self, event: LoopEvent) {
        drop(self.events.send(event));
    }

    pub(super) fn set_leading(&self, is_leading: bool) {
        self.is_leading.store(is_leading, Ordering::Relaxed);
    }
}
