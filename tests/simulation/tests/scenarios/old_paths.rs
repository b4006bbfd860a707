use tunefleet_simulation::{Fault, Kernel, Machine, Plan, Settings, World, chaos};

const _: fn(chaos::Summary) -> u64 = |summary| summary.trials;

#[test]
fn the_earlier_names_still_tune_a_campaign() {
    let mut world = World::new(Settings::default());
    world.inject(Fault::Join(Machine::of_class("a")));
    assert_eq!(world.tune(&Plan::new("c", [Kernel::bowl("k")]).trials(3)).trials, 3);
}
