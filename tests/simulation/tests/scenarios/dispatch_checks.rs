//! Measuring a dispatch file's configurations on every shape of a family.

use tunefleet_common::outcome::Outcome;
use tunefleet_core::fact::{Phase, StopReason};
use tunefleet_core::state::Task;
use tunefleet_core::{Command, CommandError, CommandOutcome};
use tunefleet_simulation::{Behaviour, CampaignPlan, Fault, SimKernel, SimMachine, World, config_at, index_of};

use crate::lost_rounds;

/// Configuration `i` takes `scale · (1 + i)` ms, except that number 20 does as `odd` says.
fn shape(name: &str, size: u32, scale: f64, odd: Behaviour) -> SimKernel {
    let behaviour = move |index| if index == 20 { odd } else { Behaviour::Takes(scale * f64::from(1 + index)) };
    SimKernel::new(name, size, behaviour).shape_of("f").cost(1.0, 0.0)
}

/// Two shapes that have had five trials between them, and no budget for more.
fn finished(odd: Behaviour) -> (World, CampaignPlan) {
    let plan = CampaignPlan::new("c", [shape("a", 64, 1.0, odd), shape("b", 16, 3.0, odd)]).trials(5);
    let mut world = World::with_measurers(1);
    world.tune(&plan);
    (world, plan)
}

fn task(world: &World, place: usize) -> &Task {
    &world.leader().expect("a scheduler leads").campaign("c").expect("the campaign exists").tasks[place]
}

fn ratios(world: &World, place: usize) -> Vec<(u32, Result<f64, Outcome>)> {
    let checks = task(world, place).dispatch_checks.iter();
    checks.map(|(config, check)| (index_of(config), check.ratio.clone().map_err(|failure| failure.outcome))).collect()
}

#[test]
fn a_finished_campaign_measures_what_each_shape_allows_and_finishes_as_before() {
    let (mut world, plan) = finished(Behaviour::Fails);
    let before = world.status("c");
    assert_eq!(world.command(plan.measure("f", [9, 20])), Ok(CommandOutcome::Changed));
    assert_eq!(world.command(plan.measure("f", [9, 20])), Ok(CommandOutcome::Unchanged));
    let after = world.finish("c");
    assert_eq!((after.stop_reason, after.trials), (Some(StopReason::Budget), 5));
    assert_eq!((after.remeasurements, after.gpu_seconds), (before.remeasurements + 5, before.gpu_seconds + 5.0));
    assert_eq!(ratios(&world, 0), [(0, Ok(1.0)), (9, Ok(10.0)), (20, Err(Outcome::CompileError))]);
    assert_eq!(ratios(&world, 1), [(0, Ok(1.0)), (9, Ok(10.0))]);
    assert_eq!(task(&world, 1).dispatch_check_ms(&config_at(9)), Some(30.0));
    assert_eq!(world.command(plan.measure("f", [9, 20])), Ok(CommandOutcome::Unchanged));
}

#[test]
fn a_replay_is_checked_too_and_many_configurations_take_several_rounds() {
    let plan = CampaignPlan::new("c", [shape("a", 20, 1.0, Behaviour::Fails).replayed(0.0)]).trials(1);
    let mut world = World::with_measurers(1);
    world.tune(&plan);
    world.command(plan.measure("f", 0..20)).unwrap();
    assert_eq!(world.finish("c").remeasurements, 19 + 3, "the winner is in each of three rounds");
    assert_eq!(ratios(&world, 0).len(), 20);
}

#[test]
fn requests_that_cannot_be_met_are_refused() {
    let (mut world, plan) = finished(Behaviour::Fails);
    let unknown = world.command(plan.measure("g", [1]));
    assert_eq!(unknown, Err(CommandError::NotFound("there is no family `g`; did you mean `f`?".into())));
    let outside = world.command(plan.measure("f", [1, 64])).unwrap_err().to_string();
    assert_eq!(outside, "configuration 2 suits no shape of `f`: 1 is not a value of `A`");
}

#[test]
fn the_checks_wait_through_a_pause_a_cancellation_and_a_restart() {
    let (mut world, plan) = finished(Behaviour::Fails);
    let campaign = || "c".to_owned();
    world.command(plan.measure("f", [9])).unwrap();
    world.command(Command::Cancel { campaign: campaign() }).unwrap();
    assert!(matches!(world.command(plan.measure("f", [8])), Err(CommandError::Refused(_))));
    world.inject(Fault::KillLeader { seconds: 5.0 });
    world.run_for(60.0);
    assert_eq!(ratios(&world, 0), []);
    world.command(Command::Resume { campaign: campaign() }).unwrap();
    world.command(Command::Pause { campaign: campaign() }).unwrap();
    world.command(plan.measure("f", [8])).unwrap();
    world.run_for(60.0);
    assert!(task(&world, 0).awaits_dispatch_checks());
    world.command(Command::Resume { campaign: campaign() }).unwrap();
    assert_eq!(world.finish("c").trials, 5);
    assert_eq!(ratios(&world, 0), [(0, Ok(1.0)), (8, Ok(9.0)), (9, Ok(10.0))]);
}

#[test]
fn a_configuration_that_kills_measurers_is_given_up_and_takes_no_other_with_it() {
    let (mut world, plan) = finished(Behaviour::KillsMeasurer);
    world.command(plan.measure("f", [19, 20, 21])).unwrap();
    world.finish("c");
    assert_eq!(ratios(&world, 0), [(0, Ok(1.0)), (19, Ok(20.0)), (21, Ok(22.0))]);
    assert_eq!(lost_rounds(&world, "c"), 7);
}

#[test]
fn a_winner_that_fails_its_check_is_withdrawn_and_the_others_meet_the_next() {
    let flatters = Behaviour::Flatters { first_ms: 0.5, later_ms: None };
    let plan = CampaignPlan::new("c", [shape("a", 22, 1.0, flatters).replayed(0.0)]);
    let mut world = World::with_measurers(1);
    assert_eq!(world.tune(&plan).tasks[0].best_ms, Some(0.5));
    world.command(plan.measure("f", [9])).unwrap();
    assert_eq!(world.finish("c").tasks[0].best_ms, Some(1.0));
    assert_eq!(ratios(&world, 0), [(0, Ok(1.0)), (9, Ok(10.0)), (20, Err(Outcome::CompileError))]);
}

#[test]
fn voiding_a_host_has_its_checks_made_again() {
    let (mut world, plan) = finished(Behaviour::Fails);
    world.inject(Fault::Terminate { measurer: 0 });
    world.inject(Fault::Join(SimMachine { fails_every: Some(9), ..SimMachine::of_class("a") }));
    world.run_for(5.0);
    world.command(plan.measure("f", [9])).unwrap();
    world.finish("c");
    assert_eq!(ratios(&world, 0).last(), Some(&(9, Err(Outcome::WrongResult))));
    world.inject(Fault::Terminate { measurer: 1 });
    world.inject(Fault::Join(SimMachine::of_class("a")));
    world.command(Command::Void { host: "host-1".into() }).unwrap();
    world.finish("c");
    assert_eq!(ratios(&world, 0).last(), Some(&(9, Ok(10.0))));
    assert_eq!(world.leader().unwrap().campaign("c").unwrap().phase, Phase::Finished(StopReason::Budget));
}
