//! A campaign tries its tasks' listed configurations before it searches, and no winner is slower than one of them.

use std::ops::Range;

use tunefleet_common::round::Purpose;
use tunefleet_common::spec::{AllocatorKind, Patience, SearchKind};
use tunefleet_common::value::Value;
use tunefleet_core::fact::{Fact, StopReason};
use tunefleet_core::view::{Status, TaskStatus};
use tunefleet_simulation::Behaviour::{self, Fails, Flatters, Takes};
use tunefleet_simulation::{CampaignPlan, Fault, SimKernel, SimMachine, World, index_of};

use crate::{flat, improving, rounds, settled, task};

const LISTED: Range<u32> = 100..116;

fn listing(kernel: SimKernel) -> SimKernel {
    kernel.default_at(LISTED.start).first(LISTED)
}

fn shape(m: i64, kernel: fn(&str) -> SimKernel) -> SimKernel {
    listing(kernel(&format!("m{m:04}"))).with(|spec| {
        (spec.group, spec.sizes) = (Some("kernel".into()), [("M".to_owned(), Value::Int(m))].into());
    })
}

fn searched(kernels: impl IntoIterator<Item = SimKernel>) -> CampaignPlan {
    CampaignPlan::new("c", kernels).with(|plan| plan.policy.search = SearchKind::Auto)
}

fn world_with_compilers(measurers: usize, parallelism: u32) -> World {
    let mut world = World::with_measurers(0);
    (0..measurers).for_each(|_| world.inject(Fault::Join(SimMachine { parallelism, ..SimMachine::of_class("a") })));
    world
}

fn untried(status: &Status) -> u64 {
    status.tasks.iter().map(|task| task.listed_untried).sum()
}

/// Five light tasks that list 16 configurations each, and a heavy one that gains from every searched trial.
fn light_and_heavy() -> CampaignPlan {
    let light = (1..=5).map(|m| shape(m, flat).cost(1.0, 0.0));
    CampaignPlan::new("c", light.chain([improving("heavy").weight(1e6).cost(1.0, 0.0)]))
}

#[test]
fn no_search_takes_the_trials_that_they_need() {
    for allocator in [AllocatorKind::Auto, AllocatorKind::Gradient, AllocatorKind::RoundRobin] {
        for (measurers, compilers, spare) in [(1, 1, 1), (1, 8, 1), (16, 8, 1), (4, 8, 9)] {
            let plan = light_and_heavy().trials(80 + spare).with(|plan| plan.policy.allocator = allocator);
            let status = world_with_compilers(measurers, compilers).tune(&plan);
            assert!(untried(&status) == 0 && status.complete, "{allocator:?} on {measurers}: {status:#?}");
        }
    }
}

#[test]
fn no_search_takes_the_time_that_they_need() {
    // A fifth of a time budget is kept for the finals.
    for measurers in [1, 4] {
        let by_gpu = light_and_heavy().with(|plan| plan.budget.gpu_seconds = Some(110.0));
        let by_wall = light_and_heavy().with(|plan| plan.budget.wall_seconds = Some(130.0 / measurers as f64));
        for plan in [by_gpu, by_wall] {
            let status = World::with_measurers(measurers).tune(&plan);
            assert_eq!((status.stop_reason, untried(&status)), (Some(StopReason::Budget), 0), "{status:#?}");
        }
    }
}

#[test]
fn budget_is_kept_for_a_task_whose_measurer_comes_late() {
    let kernels = [improving("heavy").on("a"), listing(flat("late")).on("b")];
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", kernels).trials(40));
    world.run_for(100.0);
    assert_eq!(world.status("c").trials, 24);
    world.inject(Fault::Join(SimMachine::of_class("b")));
    assert_eq!(untried(&world.finish("c")), 0);
}

#[test]
fn no_stop_rule_ends_a_campaign_before_they_are_tried() {
    let rules: [fn(&mut CampaignPlan); 5] = [
        |plan| plan.stop.task_patience = Patience::Trials(2),
        |plan| plan.stop.campaign_patience = Patience::Trials(2),
        |plan| (plan.stop.task_patience, plan.stop.campaign_patience) = (Patience::Auto, Patience::Auto),
        |plan| plan.targets_ms = [("model".to_owned(), 1e9)].into(),
        |plan| plan.kernels.iter_mut().for_each(|kernel| kernel.spec.target_ms = Some(1e9)),
    ];
    for (number, rule) in rules.into_iter().enumerate() {
        let status = World::with_measurers(2).tune(&searched((1..=4).map(|m| shape(m, flat))).with(rule));
        assert_eq!((untried(&status), &status.warnings[..]), (0, &[][..]), "rule {number}");
    }
}

#[test]
fn a_short_budget_gives_every_task_a_trial_and_the_heavy_ones_most() {
    // The heavy ones come last by name, and one of them is heavy by its time alone.
    let slow = listing(SimKernel::timed("slow", |_| 500.0));
    let kernels = (1..=70).map(|m| shape(m, flat)).chain([slow, listing(flat("weighty")).weight(500.0)]);
    let plan = CampaignPlan::new("c", kernels);
    let status = world_with_compilers(1, 16).tune(&plan.clone().trials(110));
    assert!(status.complete);
    assert_eq!((task(&status, "slow").listed_untried, task(&status, "weighty").listed_untried), (0, 0));
    assert!(status.warnings[0].ends_with(&format!("{} more trials", 72 * 16 - 110)), "{:?}", status.warnings);
}

#[test]
fn a_shape_starts_with_those_that_did_well_on_its_nearest_shapes() {
    let small = |name: &str| SimKernel::timed(name, |index| if index == 113.0 { 1.0 } else { 2.0 });
    let large = |name: &str| SimKernel::timed(name, |index| if index == 109.0 { 1.0 } else { 2.0 });
    let heavy = (1..=4).flat_map(|step| [shape(step, small), shape(1000 + step, large)]).map(|shape| shape.weight(1e3));
    let plan = CampaignPlan::new("c", heavy.chain([shape(5, small), shape(900, large)])).trials(8 * 16 + 4);
    let status = World::with_measurers(1).tune(&plan);
    for name in ["m0005", "m0900"] {
        assert_eq!((task(&status, name).trials, task(&status, name).best_ms), (2, Some(1.0)));
    }
}

#[test]
fn their_rounds_fill_the_compilers_from_the_start() {
    let plan = searched((1..=6).map(|m| shape(m, flat).cost(0.01, 2.0))).trials(96);
    let sizes = |plan: &CampaignPlan| {
        let mut world = world_with_compilers(1, 8);
        world.tune(plan);
        rounds(&world, "c").into_iter().map(|(_, _, size)| size).collect::<Vec<_>>()
    };
    assert_eq!(sizes(&plan), [8; 12]);
    // Under a time budget, the rounds that go out before any trial has shown its cost hold one.
    let timed = sizes(&plan.with(|plan| plan.budget.wall_seconds = Some(1000.0)));
    assert_eq!((&timed[..6], timed.len()), (&[1, 1, 8, 8, 8, 8][..], 14), "{timed:?}");
}

#[test]
fn a_command_goes_on_after_its_default_fails() {
    let kernel = listing(SimKernel::new("k", 128, |index| if index == 115 { Takes(1.0) } else { Fails }));
    for patience in [Patience::Auto, Patience::Trials(1)] {
        let status = World::with_measurers(1).tune(&searched([kernel.clone()]).patience(patience));
        let task = &status.tasks[0];
        assert_eq!((task.default_ms, task.best_ms, task.listed_best_ms), (None, Some(1.0), Some(1.0)));
    }
}

/// Tunes a task that lists its first `listed` configurations. Gives its status, and the finalists of each of its finals.
fn finals_of(listed: u32, behaviours: &[Behaviour], gpu_seconds: Option<f64>) -> (TaskStatus, Vec<Vec<u32>>) {
    let table = behaviours.to_vec();
    let kernel = SimKernel::new("k", table.len() as u32, move |index| table[index as usize]).cost(1.0, 0.0);
    let plan = CampaignPlan::new("c", [kernel.default_at(0).first(0..listed)]);
    let mut world = World::with_measurers(1);
    let status = world.tune(&plan.with(|plan| plan.budget.gpu_seconds = gpu_seconds));
    assert!(status.tasks[0].confirmed && settled(&world, "c").len() > listed as usize, "{status:#?}");
    let finalists = |(_, fact)| match fact {
        Fact::Issued { purpose: Purpose::Finals, configs, .. } => Some(configs.iter().map(index_of).collect()),
        _ => None,
    };
    (status.tasks[0].clone(), world.facts("c").into_iter().filter_map(finalists).collect())
}

fn lucky(first_ms: f64, later_ms: f64) -> Behaviour {
    Flatters { first_ms, later_ms: Some(later_ms) }
}

#[test]
fn the_fastest_is_a_finalist_however_far_behind_and_however_short_the_time() {
    let behaviours = [&[Takes(3.0), Takes(2.0)][..], &[lucky(1.0, 2.5); 6]].concat();
    let (task, finals) = finals_of(2, &behaviours, None);
    assert_eq!((task.best_ms, task.listed_best_ms, finals.len()), (Some(2.0), Some(2.0), 1));
    let (task, finals) = finals_of(2, &behaviours, Some(5.0));
    assert_eq!((task.best_ms, finals), (Some(2.0), vec![vec![2, 1]]));
}

#[test]
fn it_wins_a_tie_with_a_searched_one_and_loses_to_a_faster() {
    let (task, _) = finals_of(2, &[Takes(3.0), Takes(1.0), lucky(0.9, 1.0)], None);
    assert_eq!((&task.best_config, task.best_ms), (&task.listed_best_config, Some(1.0)));
    let (task, _) = finals_of(2, &[Takes(3.0), lucky(0.95, 1.0), Takes(0.9)], None);
    assert_eq!((task.best_ms, task.listed_best_ms), (Some(0.9), Some(1.0)));
}

#[test]
fn the_next_fastest_takes_the_place_of_one_that_is_withdrawn() {
    let wrong = Flatters { first_ms: 1.5, later_ms: None };
    let (task, finals) = finals_of(3, &[Takes(3.0), wrong, lucky(2.0, 1.0), Takes(1.0), Takes(1.0)], None);
    assert!(!finals[0].contains(&2) && finals[1].contains(&2), "{finals:?}");
    assert_eq!((&task.best_config.unwrap()["B"], task.listed_best_ms), (&Value::Int(2), Some(1.0)));
}

#[test]
fn finals_are_held_again_when_all_who_were_ahead_of_one_had_been_lucky() {
    let (task, finals) = finals_of(3, &[Takes(3.0), lucky(0.5, 2.0), Takes(1.0), lucky(0.4, 1.5)], None);
    assert_eq!((task.best_ms, task.listed_best_ms, finals.len()), (Some(1.0), Some(1.0), 2));
}

#[test]
fn a_family_of_recorded_launches_is_searched_beyond_them() {
    // Pairs of launches have equal sizes and other defaults, and most sizes are constant or follow from one extent.
    let launch = |number: u32| {
        let m = 16 << (number / 2);
        let kernel = SimKernel::timed(&format!("launch{number}"), |index| 1.0 + (index % 64.0 - 10.0).abs() / 10.0);
        kernel.first(LISTED).default_at(LISTED.start + number).with(|spec| {
            spec.group = Some("kernel".into());
            spec.sizes.extend((0..28).map(|place| (format!("s{place}"), Value::Int(1.max(m * (place % 3))))));
            spec.sizes.insert("causal".into(), Value::Bool(number < 6));
            spec.sizes.insert("layout".into(), Value::Text("x".repeat(200 - number as usize / 4)));
        })
    };
    let status = World::with_measurers(2).tune(&searched((0..12).map(launch)).trials(12 * 20));
    assert!(status.tasks.iter().all(|task| task.listed_best_ms == Some(3.6)), "{status:#?}");
    assert!(status.latency_ms < 12.0 * 1.5, "{}", status.latency_ms);
}
