//! Results of an earlier campaign, on a machine that may have changed since.

use tunefleet_common::value::Value;
use tunefleet_simulation::{Behaviour, CampaignPlan, SimKernel, World};

fn plan(name: &str, time_ms: fn(f64) -> f64) -> CampaignPlan {
    CampaignPlan::new(name, [SimKernel::new("k", 40, move |index| Behaviour::Takes(time_ms(index.into())))])
}

#[test]
fn results_that_still_hold_cost_a_few_remeasurements_and_no_trial() {
    let mut world = World::with_measurers(1);
    world.tune(&plan("old", |index| 1.0 + index));
    let task = &world.tune(&plan("new", |index| 1.0 + index)).tasks[0];
    assert_eq!(
        (task.trials, task.reused, task.remeasurements, task.confirmed),
        (0, 40, 9, true),
        "a sample of six, a spot check and two finalists"
    );
}

#[test]
fn results_that_have_moved_only_advise_and_are_not_tried_a_third_time() {
    // The old winner is as fast as it was, and only the slower half has changed.
    let changed = |index: f64| if index < 20.0 { 1.0 + index } else { 0.5 + (index - 33.0_f64).abs() };
    let mut world = World::with_measurers(1);
    world.tune(&plan("old", |index| 1.0 + index));
    let task = &world.tune(&plan("new", changed)).tasks[0];
    assert_eq!((task.trials, task.reused, task.voided), (40, 0, 40));
    assert_eq!((task.best_ms, &task.best_config.as_ref().unwrap()["B"]), (Some(0.5), &Value::Int(33)));
    let why = &world.leader().unwrap().explain("new", None).unwrap().tasks[0].why;
    assert!(
        why.contains("campaign `old` only guide its search, because A=0 B=32 gave 33.0 ms then, and 1.50 ms now"),
        "{why}"
    );

    let third = &world.tune(&plan("third", changed)).tasks[0];
    assert_eq!((third.trials, third.reused_from.as_deref(), third.best_ms), (0, Some("new"), Some(0.5)));
}
