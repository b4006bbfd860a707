//! How rounds reach measurers, and reports come back.

mod amqp;
mod local;

use std::sync::Arc;

use tunefleet_common::wire::{Assignment, FromMeasurer, Recall};

pub use amqp::{AmqpBroker, AmqpConnector, AmqpFiles, AmqpUplink};
pub use local::LocalBroker;

#[doc(hidden)]
pub use crate::compat::link::*;

/// The scheduler's end of a link. Dropping it gives unacknowledged messages to the next scheduler.
pub trait Link: Send {
    /// Queues a round on its lane without waiting. A round may be lost; the core notices.
    fn publish(&mut self, assignment: Assignment);

    fn acknowledge(&mut self, delivery: DeliveryTag);

    /// Sends it to its measurer without waiting. It may be lost; the core sends it again.
    fn recall(&mut self, _: Recall) {}
}

/// Opens a link each time that a scheduler starts to lead.
pub trait Connector: Send {
    fn connect(&self, events: LinkEvents) -> Box<dyn Link>;
}

/// Identifies a message that a link delivered, in order to acknowledge it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeliveryTag(pub u64);

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every event is a message")]
pub enum LinkEvent {
    Up,
    Down,
    Message(FromMeasurer, DeliveryTag),
}

pub type LinkEvents = Arc<dyn Fn(LinkEvent) + Send + Sync>;
