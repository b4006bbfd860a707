use tunefleet_core::fact::StopReason;
use tunefleet_core::{Command, CommandOutcome};
use tunefleet_simulation::{CampaignPlan, Fault, World};

use crate::{flat, improving};

#[test]
fn a_small_budget_reaches_every_task() {
    for (measurers, trials) in [(1, 10), (1, 25), (32, 10), (32, 25)] {
        let plan = CampaignPlan::new("c", (0..10).map(|i| flat(&format!("k{i}")).weight(f64::from(1 + 100 * i))));
        let status = World::with_measurers(measurers).tune(&plan.round_size(64).trials(trials));
        assert!(status.complete && status.trials == trials, "{status:#?}");
    }
}

#[test]
fn the_trial_budget_is_exact_on_many_measurers_and_can_be_raised() {
    let plan = CampaignPlan::new("c", [improving("x"), flat("y")]).round_size(7).trials(333);
    let mut world = World::with_measurers(50);
    let status = world.tune(&plan);
    assert_eq!((status.trials, status.stop_reason), (333, Some(StopReason::Budget)));

    let busy_seconds = world.busy_seconds();
    world.inject(Fault::KillLeader { seconds: 1.0 });
    assert_eq!(world.submit(&plan), CommandOutcome::Unchanged);
    world.run_for(30.0);
    assert_eq!(world.busy_seconds(), busy_seconds, "a finished campaign measures nothing");
    assert_eq!(world.tune(&plan.trials(401)).trials, 401);
}

#[test]
fn late_results_do_not_overdraw_a_budget_that_has_gone_to_another_task() {
    let kernels = [improving("heavy").weight(1e6), flat("light")].map(|kernel| kernel.cost(1.0, 0.0));
    let plan = CampaignPlan::new("c", kernels).round_size(10).trials(50);
    for (measurer, seconds) in [0, 1].into_iter().flat_map(|measurer| [14.0, 20.0, 30.0].map(|s| (measurer, s))) {
        let mut world = World::with_measurers(2);
        world.submit(&plan);
        world.run_for(3.5);
        world.inject(Fault::Freeze { measurer, seconds });
        assert_eq!(world.finish("c").trials, 50);
    }
}

#[test]
fn the_gpu_time_budget_holds_on_many_measurers() {
    for measurers in [1, 40] {
        let kernels = [improving("x").cost(0.5, 1.0), improving("y").cost(0.02, 0.0)];
        let plan = CampaignPlan::new("c", kernels).with(|plan| plan.budget.gpu_seconds = Some(100.0));
        let status = World::with_measurers(measurers).tune(&plan);
        assert_eq!(status.stop_reason, Some(StopReason::Budget));
        assert!((95.0..=102.0).contains(&status.gpu_seconds), "{measurers} measurers: {status:#?}");
    }
}

#[test]
fn the_running_time_budget_holds() {
    for (measurers, round_size) in [(1, None), (8, None), (2, Some(200))] {
        let plan = CampaignPlan::new("c", [improving("x").cost(0.5, 0.0)])
            .with(|plan| (plan.budget.wall_seconds, plan.policy.round_size) = (Some(60.0), round_size));
        let mut world = World::with_measurers(measurers);
        assert_eq!(world.tune(&plan).stop_reason, Some(StopReason::Budget));
        assert!((55.0..=66.0).contains(&world.seconds()), "{measurers}, {round_size:?}: {}", world.seconds());
    }
}

#[test]
fn downtime_and_pauses_are_not_charged() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", [improving("x")]).with(|plan| plan.budget.wall_seconds = Some(100.0)));
    let seconds = 200.0;
    for fault in [Fault::KillLeader { seconds }, Fault::FreezeLeader { seconds }, Fault::CutLink { seconds }] {
        world.run_for(10.0);
        world.inject(fault);
        world.run_for(seconds);
    }
    world.command(Command::Pause { campaign: "c".into() }).unwrap();
    world.run_for(seconds);
    world.command(Command::Resume { campaign: "c".into() }).unwrap();
    let charged = world.status("c").wall_seconds;
    assert!((20.0..=35.0).contains(&charged), "{charged}");
    assert!(world.finish("c").wall_seconds >= 95.0);
}
