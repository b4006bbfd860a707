//! Programs that use the earlier names of public items still compile.

use tunefleet::driver::{Driver, Handle, Parts};
use tunefleet::link::{AmqpUplink, Broker, Delivery, DeliveryTag};
use tunefleet_core::state::Campaigns;

const _: fn(Parts, Option<Campaigns>) -> Driver = Driver::start;
const _: fn(&Driver) -> &Handle = Driver::handle;
const _: fn(Broker) -> AmqpUplink = AmqpUplink::new;

#[test]
fn an_old_name_still_constructs_its_type() {
    assert_eq!(Delivery(7), DeliveryTag(7));
}
