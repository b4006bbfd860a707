use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_core::CommandOutcome;
use tunefleet_simulation::{Behaviour, CampaignPlan, Fault, SimKernel, SimMachine, World};

use crate::{improving, rounds, task};

fn endless(name: &str, share: f64, trial_seconds: f64) -> CampaignPlan {
    let kernel = SimKernel::new(name, 1 << 16, |_| Behaviour::Takes(1.0)).cost(trial_seconds, 0.0);
    CampaignPlan::new(name, [kernel]).with(|plan| plan.share = share)
}

#[test]
fn gpu_time_follows_the_shares_whatever_a_trial_costs() {
    for (measurers, seconds) in [(1, 1500.0), (6, 300.0)] {
        let mut world = World::with_measurers(measurers);
        let plans = [endless("big", 3.0, 0.25), endless("small", 1.0, 2.0), endless("quick", 1.0, 0.1)];
        plans.iter().for_each(|plan| assert_eq!(world.submit(plan), CommandOutcome::Created));
        world.run_for(seconds);
        for plan in &plans {
            let part = world.status(&plan.name).gpu_seconds / (seconds * measurers as f64);
            assert!((part / (plan.share / 5.0) - 1.0).abs() < 0.08, "{measurers} measurers, {}: {part}", plan.name);
        }
    }
}

#[test]
fn a_newcomer_starts_within_two_rounds_and_gets_no_back_pay() {
    const ROUND_SECONDS: f64 = 4.0;
    for measurers in [1, 8] {
        let mut world = World::with_measurers(measurers);
        world.submit(&endless("old", 1.0, 1.0).round_size(4));
        world.run_for(200.5);
        world.submit(&endless("new", 1.0, 1.0).round_size(4));
        let old_seconds = world.status("old").gpu_seconds;
        world.run_for(2.0 * ROUND_SECONDS + 1.0);
        assert!(world.status("new").trials > 0);
        world.run_for(200.0);
        let ratio = world.status("new").gpu_seconds / (world.status("old").gpu_seconds - old_seconds);
        assert!((0.85..1.15).contains(&ratio), "{measurers} measurers: {ratio}");
    }
}

#[test]
fn one_hot_task_fills_many_measurers() {
    let mut world = World::with_measurers(64);
    let plan = CampaignPlan::new("c", [SimKernel::bowl("k").cost(1.0, 0.0)]).patience(Patience::Trials(4000));
    world.submit(&plan.with(|plan| plan.policy.search = SearchKind::Random));
    world.run_for(30.0);
    assert!(world.busy_seconds() > 0.95 * 64.0 * 30.0, "{}", world.busy_seconds());
}

#[test]
fn tasks_go_to_their_class_and_a_free_one_stays_on_its_first() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", [improving("free"), improving("on-b").on("b")]).trials(300));
    world.run_for(5.0);
    (0..3).for_each(|_| world.inject(Fault::Join(SimMachine::of_class("b"))));
    let status = world.finish("c");
    for (name, class) in [("free", "a"), ("on-b", "b")] {
        assert_eq!(task(&status, name).device, Some(DeviceClass::new(class)));
        assert!(task(&status, name).trials > 20, "{status:#?}");
    }
}

#[test]
fn a_campaign_that_nobody_can_serve_says_so_waits_and_holds_up_no_other() {
    let mut world = World::with_measurers(1);
    world.submit(
        &CampaignPlan::new("far", [improving("k").on("h100")]).with(|plan| plan.budget.wall_seconds = Some(5.0)),
    );
    assert_eq!(world.tune(&CampaignPlan::new("near", [improving("j")]).trials(100)).trials, 100);
    assert_eq!(world.status("far").obstacles, ["no live measurer offers `command` on `h100`, only on `a`"]);
    assert!(world.leader().unwrap().is_blocked("far") && rounds(&world, "far").is_empty());

    world.inject(Fault::Join(SimMachine::of_class("H100")));
    let status = world.finish("far");
    assert!(status.trials > 20 && status.obstacles.is_empty(), "{status:#?}");
}
