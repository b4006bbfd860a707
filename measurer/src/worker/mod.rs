//! A measurer's side of the protocol: heartbeat, claim, report, hand back.

mod outgoing;
mod slot;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tunefleet_common::round::Lane;
use tunefleet_common::wire::{Assignment, FromMeasurer, PRESENCE_INTERVAL, Recall};

use crate::stop::STOP_POLL;
use crate::{Machine, Stop};
pub use slot::GPU_ROUNDS_AT_ONCE;
use slot::Slot;

/// How long a leaving measurer waits for the broker to take its last reports.
const FINAL_FLUSH_LIMIT: Duration = Duration::from_secs(10);

/// A measurer's end of a link to the scheduler.
pub trait Uplink: Send + Sync {
    /// Waits for a round on one of the lanes, and takes the first lane that has any. `None` once `stop` is requested.
    fn next_round(&self, lanes: &[Lane], stop: &Stop) -> Option<Assignment>;

    /// Queues a message. Messages arrive in order, at least once, for as long as this process lives.
    fn send(&self, message: FromMeasurer);

    /// Waits until what was sent so far would outlive this process. False when `limit` passes first.
    fn flush(&self, limit: Duration) -> bool;

    fn is_connected(&self) -> bool;

    /// The recalls that have come since the last call, for any measurer that has sent a message through this link.
    fn take_recalls(&self) -> Vec<Recall> {
        Vec::new()
    }
}

/// Runs `slots` measurers until `stop` is requested. They then report what they finished and hand back the rest.
pub fn serve(machine: &Arc<Machine>, slots: usize, host: &str, uplink: &dyn Uplink, stop: &Stop) {
    let slots: Vec<Slot<'_>> =
        (0..slots).map(|index| Slot::new(machine.measurer(index), index, slots, host, uplink)).collect();
    let heartbeat = || slots.iter().for_each(Slot::announce);
    heartbeat();
    thread::scope(|scope| {
        for slot in &slots {
            // Otherwise heartbeats would renew the lease of a slot that has panicked for ever.
            scope.spawn(|| stop.request_after(|| slot.work(stop)));
        }
        let mut announced_at = Instant::now();
        while stop.sleep(STOP_POLL).is_ok() {
            for recall in uplink.take_recalls() {
                slots.iter().for_each(|slot| slot.recall(recall));
            }
            if announced_at.elapsed() >= PRESENCE_INTERVAL {
                announced_at = Instant::now();
                heartbeat();
            }
        }
    });
    slots.iter().for_each(Slot::leave);
    if !uplink.flush(FINAL_FLUSH_LIMIT) {
        tracing::warn!("the broker did not take the last reports; their trials will be measured again");
    }
}
