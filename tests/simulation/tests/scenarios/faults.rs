use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::Patience;
use tunefleet_core::view::Status;
use tunefleet_simulation::{Behaviour, CampaignPlan, Fault, SimKernel, SimMachine, SimSettings, World};

use crate::{flat, lost_rounds};

/// Forty trials of one second, in rounds of ten, with the first three done.
fn under_way(mut world: World) -> World {
    world.submit(&CampaignPlan::new("c", [flat("k").cost(1.0, 0.0)]).round_size(10).trials(40));
    world.run_for(3.5);
    world
}

fn assert_all_ok(status: &Status, trials: u64) {
    assert_eq!(status.tasks[0].outcomes, [(Outcome::Ok, trials)].into());
}

#[test]
fn preemption_blames_nothing_and_uses_no_patience() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", [flat("k").cost(1.0, 0.0)]).round_size(10).patience(Patience::Trials(60)));
    for measurer in 0..4 {
        world.run_for(3.5);
        world.inject(if measurer % 2 == 0 { Fault::Kill { measurer } } else { Fault::Terminate { measurer } });
        world.inject(Fault::Join(SimMachine::of_class("a")));
    }
    assert_all_ok(&world.finish("c"), 61);
    assert_eq!(lost_rounds(&world, "c"), 2, "only the killed ones lose their rounds");
}

#[test]
fn a_measurer_that_was_taken_for_dead_reports_late_and_nothing_counts_twice() {
    for (measurers, seconds) in [(1, 20.0), (2, 14.0), (2, 25.0), (2, 60.0)] {
        let mut world = under_way(World::with_measurers(measurers));
        world.inject(Fault::Freeze { measurer: 0, seconds });
        world.run_for(100.0);
        assert_all_ok(&world.finish("c"), 40);
        assert_eq!(lost_rounds(&world, "c"), 1);
    }
}

#[test]
fn a_late_result_can_be_the_one_that_ends_a_campaign() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", [SimKernel::new("k", 64, |_| Behaviour::Fails).cost(1.0, 0.0)]).trials(1));
    world.run_for(0.5);
    world.inject(Fault::Freeze { measurer: 0, seconds: 20.0 });
    world.run_for(18.0);
    world.inject(Fault::CutLink { seconds: 10.0 });
    assert_eq!(world.finish("c").trials, 1);
}

#[test]
fn no_lease_expires_while_the_scheduler_cannot_listen() {
    let seconds = 100.0;
    for fault in
        [Fault::CutLink { seconds }, Fault::FreezeLeader { seconds }, Fault::RestartBroker { seconds, wipe: false }]
    {
        let mut world = under_way(World::with_measurers(2));
        world.inject(fault.clone());
        let status = world.finish("c");
        assert_all_ok(&status, 40);
        assert_eq!((status.reissued_rounds, lost_rounds(&world, "c")), (0, 0), "{fault:?}");
    }
}

#[test]
fn a_wiped_broker_costs_time_and_no_result() {
    let mut world = under_way(World::with_measurers(2));
    world.inject(Fault::RestartBroker { seconds: 2.0, wipe: true });
    let status = world.finish("c");
    assert_all_ok(&status, 40);
    assert!(status.reissued_rounds == 2 && world.seconds() < 40.0, "{status:#?} at {}", world.seconds());
}

#[test]
fn a_lost_round_is_noticed_while_its_measurer_is_busy_with_another_lane() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("long", [flat("r").cost(1.0, 0.0).replayed(1.0)]).round_size(10));
    world.run_for(1.0);
    world.submit(&CampaignPlan::new("c", [flat("k").cost(1.0, 0.0)]).round_size(5).trials(10));
    world.run_for(1.0);
    world.inject(Fault::RestartBroker { seconds: 1.0, wipe: true });
    world.run_for(90.0);
    assert_all_ok(&world.status("c"), 10);
}

#[test]
fn a_standby_takes_over_and_measures_nothing_again() {
    for fault in [Fault::KillLeader { seconds: 500.0 }, Fault::FreezeLeader { seconds: 20.0 }] {
        let mut world = World::new(SimSettings { schedulers: 2, audit: 1.0, ..SimSettings::default() });
        world.inject(Fault::Join(SimMachine::of_class("a")));
        let mut world = under_way(world);
        world.inject(fault.clone());
        let status = world.finish("c");
        assert_all_ok(&status, 40);
        assert!(world.seconds() < 55.0, "{fault:?}: {}", world.seconds());
        assert_eq!(world.busy_seconds().round() as u64, status.trials + status.remeasurements);
    }
}

#[test]
fn a_configuration_that_kills_its_measurers_fails_alone() {
    let kernel =
        SimKernel::new("k", 30, |index| if index == 12 { Behaviour::KillsMeasurer } else { Behaviour::Takes(1.0) });
    let status = World::with_measurers(2).tune(&CampaignPlan::new("c", [kernel]).round_size(10));
    assert_eq!(status.tasks[0].outcomes, [(Outcome::Ok, 29), (Outcome::Crash, 1)].into());
}

#[test]
fn a_sick_measurer_steps_aside_and_its_failures_are_not_charged() {
    let mut world = under_way(World::with_measurers(2));
    world.inject(Fault::Sicken { measurer: 0, seconds: 1000.0 });
    assert_all_ok(&world.finish("c"), 40);
    assert_eq!(world.leader().unwrap().measurers()[0].state, "set_aside");
}

#[test]
fn a_machine_that_is_broken_from_the_start_does_not_fail_the_default() {
    let mut world = World::new(SimSettings::default());
    world.inject(Fault::Join(SimMachine { is_broken: true, ..SimMachine::of_class("a") }));
    world.inject(Fault::Join(SimMachine::of_class("a")));
    world.run_for(1.0);
    assert_all_ok(&world.tune(&CampaignPlan::new("c", [flat("k").compiled().default_at(0)]).trials(20)), 20);
}
