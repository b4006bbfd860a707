use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_core::fact::{Fact, RetireReason};
use tunefleet_simulation::{Behaviour, CampaignPlan, SimKernel, World};

use crate::{flat, task};

fn default_policy(kernels: impl IntoIterator<Item = SimKernel>) -> CampaignPlan {
    CampaignPlan::new("c", kernels).patience(Patience::Auto).with(|plan| plan.policy.search = SearchKind::Auto)
}

fn spot_checks(world: &World) -> usize {
    world.facts("c").iter().filter(|(_, fact)| matches!(fact, Fact::SpotChecked { .. })).count()
}

#[test]
fn heavy_tasks_that_only_drift_retire_and_a_real_one_is_still_tuned() {
    for measurers in [1, 8] {
        let heavy = ["mask-1", "mask-2"].map(|name| flat(name).weight(10.0));
        let kernels = heavy.into_iter().chain([SimKernel::bowl("conv").weight(5.0)]).map(|kernel| kernel.drift(0.05));
        let status = World::with_measurers(measurers).tune(&default_policy(kernels));
        for mask in ["mask-1", "mask-2"].map(|name| task(&status, name)) {
            assert!(mask.reason == Some(RetireReason::Stalled) && mask.trials < 200, "{mask:#?}");
        }
        assert!(task(&status, "conv").best_ms < Some(1.15), "{status:#?}");
    }
}

#[test]
fn a_steady_machine_pays_one_spot_check_for_each_doubling_and_a_replay_none() {
    for (kernel, wanted) in [(flat("k"), 4), (flat("k").replayed(0.0), 0)] {
        let mut world = World::with_measurers(1);
        assert_eq!(world.tune(&CampaignPlan::new("c", [kernel]).round_size(1).trials(200)).trials, 200);
        assert_eq!(spot_checks(&world), wanted);
    }
}

#[test]
fn only_recent_results_are_spot_checked() {
    let mut world = World::with_measurers(1);
    world.tune(&CampaignPlan::new("c", [SimKernel::timed("k", |trial| 1.0 + trial)]).round_size(1).trials(300));
    let checked = |(_, fact)| if let Fact::SpotChecked { trial, .. } = fact { Some(trial) } else { None };
    assert_eq!(world.facts("c").into_iter().filter_map(checked).collect::<Vec<_>>(), [0, 1, 2, 64, 192]);
}

#[test]
fn one_fluke_is_no_drift_and_later_gains_still_count() {
    let kernel = SimKernel::new("k", 4096, |index| match index {
        3 => Behaviour::Flatters { first_ms: 0.8, later_ms: Some(1.0) },
        45 => Behaviour::Takes(0.78),
        _ => Behaviour::Takes(1.0),
    });
    let mut world = World::with_measurers(1);
    let status = world.tune(&CampaignPlan::new("c", [kernel]).round_size(1).patience(Patience::Trials(50)));
    assert_eq!((status.trials, status.tasks[0].best_ms), (96, Some(0.78)));
    assert_eq!(spot_checks(&world), 6, "five to judge by, and one at twice as many trials");
}

#[test]
fn a_leader_that_fails_its_spot_check_is_left_to_the_finals() {
    let kernel = SimKernel::new("k", 30, |index| match index {
        3 => Behaviour::Flatters { first_ms: 0.5, later_ms: None },
        _ => Behaviour::Takes(1.0),
    });
    let mut world = World::with_measurers(1);
    let status = world.tune(&CampaignPlan::new("c", [kernel]).round_size(1));
    assert_eq!((status.trials, status.tasks[0].best_ms, spot_checks(&world)), (30, Some(1.0), 1));
}
