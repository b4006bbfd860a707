//! Configurations that a task measures before any that its search proposes.

use std::collections::BTreeSet;

use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_common::value::Value;
use tunefleet_core::fact::RetireReason;
use tunefleet_simulation::{Behaviour, CampaignPlan, Fault, SimKernel, World};

use crate::{flat, settled};

#[test]
fn they_follow_the_default_in_order_and_no_search_repeats_them() {
    for search in [SearchKind::Auto, SearchKind::Random, SearchKind::Exhaustive] {
        let kernel = SimKernel::new("k", 20, |index| Behaviour::Takes(1.0 + f64::from(index)));
        let plan = CampaignPlan::new("c", [kernel.default_at(9).first([17, 9, 2, 11])]).round_size(3);
        let mut world = World::with_measurers(1);
        world.tune(&plan.with(|plan| plan.policy.search = search));
        let order = settled(&world, "c");
        assert_eq!(order[..4], [9, 17, 2, 11], "{search:?}");
        assert_eq!((order.len(), BTreeSet::from_iter(order).len()), (20, 20));
    }
}

#[test]
fn auto_patience_waits_for_all_of_them_even_across_a_restart() {
    let plan = CampaignPlan::new("c", [flat("k").cost(1.0, 0.0).first(1000..1300)]).patience(Patience::Auto);
    let mut world = World::with_measurers(1);
    world.submit(&plan.with(|plan| plan.stop.campaign_patience = Patience::Auto));
    world.run_for(50.0);
    world.inject(Fault::KillLeader { seconds: 5.0 });
    assert_eq!(world.finish("c").tasks[0].reason, Some(RetireReason::Stalled));
    assert_eq!(BTreeSet::from_iter(settled(&world, "c")), (1000..1300).collect());
}

#[test]
fn a_patience_that_the_user_sets_waits_for_configs_but_not_for_what_a_history_suggests() {
    let trials =
        |kernel| World::with_measurers(1).tune(&CampaignPlan::new("c", [kernel]).patience(Patience::Trials(10))).trials;
    assert_eq!(trials(flat("k").suggested(100..200)), 11);
    assert_eq!(trials(flat("k").first(50..80).suggested(100..200)), 30);
}

#[test]
fn an_amendment_brings_a_stalled_task_back_for_those_that_are_new() {
    let plan = |first: Vec<u32>| CampaignPlan::new("c", [flat("k").first(first)]).patience(Patience::Auto);
    let mut world = World::with_measurers(1);
    let before = world.tune(&plan(vec![])).trials as usize;
    world.tune(&plan(vec![3000, 0, 2000]));
    assert_eq!(settled(&world, "c")[before..], [3000, 2000]);
}

#[test]
fn the_status_counts_them_and_says_how_many_trials_the_untried_need() {
    let kernel = SimKernel::timed("k", |index| 10.0 - index / 10.0).default_at(1).first([1, 5, 3, 7, 8]);
    let plan = CampaignPlan::new("c", [kernel]);
    let mut world = World::with_measurers(1);
    let status = world.tune(&plan.clone().trials(3));
    let task = &status.tasks[0];
    assert_eq!((task.listed, task.listed_untried, task.listed_best_ms), (5, 2, Some(9.5)));
    assert_eq!(task.listed_best_config.as_ref().unwrap()["B"], Value::Int(5));
    assert_eq!(task.toolchain.as_deref(), Some("model"));
    assert!(matches!(&status.warnings[..], [warning] if warning.ends_with("2 more trials")), "{:?}", status.warnings);

    let status = world.tune(&plan.trials(5));
    let task = &status.tasks[0];
    assert_eq!((task.listed, task.listed_untried, task.listed_best_ms, status.warnings.len()), (5, 0, Some(9.2), 0));
}
