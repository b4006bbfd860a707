//! Compilations that take far longer than the rest.

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Job, Patience, SearchKind};
use tunefleet_common::value::Value;
use tunefleet_core::fact::{Fact, RetireReason};
use tunefleet_simulation::{Behaviour, CampaignPlan, SimKernel, World, index_of};

use crate::settled;

/// 64 configurations, of which every eighth compiles slowly. `fastest` wins, and times grow with the distance from it.
fn kernel(name: &str, fastest: u32) -> SimKernel {
    let kernel = SimKernel::new(name, 64, move |index| Behaviour::Takes(1.0 + f64::from(index.abs_diff(fastest))));
    kernel.compiled().cost(0.1, 1.0).slow_to_compile(|index| index % 8 == 7)
}

fn plan(name: &str, kernels: impl IntoIterator<Item = SimKernel>) -> CampaignPlan {
    CampaignPlan::new(name, kernels).round_size(1).with(|plan| plan.policy.search = SearchKind::Random)
}

fn cut_off(world: &World, campaign: &str) -> Vec<u32> {
    let number = |(_, fact)| match fact {
        Fact::Settled { config, measurement, .. } if measurement.was_cut_off => Some(index_of(&config)),
        _ => None,
    };
    world.facts(campaign).into_iter().filter_map(number).collect()
}

#[test]
fn a_space_is_not_used_up_until_its_cut_offs_have_had_the_whole_timeout() {
    let mut world = World::with_measurers(1);
    let task = &world.tune(&plan("c", [kernel("k", 31).first(0..6)])).tasks[0];
    assert!(cut_off(&world, "c").contains(&31));
    assert_eq!((task.reason, &task.outcomes), (Some(RetireReason::Exhausted), &[(Outcome::Ok, 64)].into()));
    assert_eq!(task.best_config.as_ref().unwrap()["B"], Value::Int(31));
}

#[test]
fn a_cut_off_next_to_the_winner_is_tried_again_and_the_rest_are_not_reused() {
    let mut world = World::with_measurers(1);
    let kernel = kernel("k", 31).first([30, 0, 1, 2, 3]);
    let status = world.tune(&plan("old", [kernel.clone()]).trials(62));
    assert!(cut_off(&world, "old").contains(&31));
    assert_eq!(status.tasks[0].best_config.as_ref().unwrap()["B"], Value::Int(31));
    let explained = &world.leader().unwrap().explain("old", None).unwrap().tasks[0];
    assert!(explained.cut_off > 0 && explained.why.contains("the latest after 10.0 s"), "{explained:?}");
    let left = explained.cut_off;

    let new = &world.tune(&plan("new", [kernel])).tasks[0];
    assert_eq!((new.reused, new.trials), (62 - left, 2 + left));
}

#[test]
fn the_default_and_the_first_configurations_are_never_cut_off() {
    let mut world = World::with_measurers(1);
    world.tune(&plan("c", [kernel("k", 0).default_at(7).first((0..6).chain(8..15).chain([15, 23]))]).trials(16));
    assert_eq!((settled(&world, "c").len(), cut_off(&world, "c")), (16, vec![]));
}

#[test]
fn a_shape_with_few_compilations_goes_by_its_familys() {
    let cut_offs = |family: &str| {
        let known = kernel("a", 0).shape_of("f").first(0..6);
        let new = kernel("b", 0).shape_of(family).default_at(0).slow_to_compile(|index| index > 0);
        let mut world = World::with_measurers(1);
        world.tune(&plan("c", [known.clone()]).patience(Patience::Trials(5)));
        world.tune(&plan("c", [known, new]).patience(Patience::Trials(5)).trials(8));
        cut_off(&world, "c").len()
    };
    assert_eq!((cut_offs("f"), cut_offs("another")), (1, 0));
}

#[test]
fn a_longer_compile_timeout_or_an_instant_replay_is_never_cut_off() {
    let patient = kernel("k", 0).with(|spec| {
        let Job::C(kernel) = std::sync::Arc::make_mut(&mut spec.job) else { return };
        kernel.timeouts.compile_seconds = 90.0;
    });
    for (kernel, is_cut) in
        [(patient, false), (kernel("k", 0).replayed(0.0), false), (kernel("k", 0).replayed(1.0), true)]
    {
        let mut world = World::with_measurers(1);
        world.tune(&plan("c", [kernel]).trials(40));
        assert_eq!(!cut_off(&world, "c").is_empty(), is_cut);
    }
}
