//! Earlier names of public items, kept so that programs which use them still compile. `tests/old_paths.rs` holds them.

pub(crate) mod driver {
    pub use crate::driver::{DriverParts as Parts, SchedulerHandle as Handle};
}

pub(crate) mod link {
    pub use crate::link::{AmqpBroker as Broker, DeliveryTag as Delivery};
}
