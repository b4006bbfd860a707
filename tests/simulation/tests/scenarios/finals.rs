use tunefleet_common::value::Value;
use tunefleet_core::view::TaskStatus;
use tunefleet_simulation::Behaviour::{self, Flatters, Takes};
use tunefleet_simulation::{CampaignPlan, SimKernel, World};

/// Tunes a task whose default is its first configuration, and gives the winner's number too.
fn tune_to_finals(behaviours: &[Behaviour], noise: f64) -> (Value, TaskStatus) {
    let table = behaviours.to_vec();
    let kernel = SimKernel::new("k", table.len() as u32, move |index| table[index as usize]).default_at(0).noise(noise);
    let status = World::with_measurers(1).tune(&CampaignPlan::new("c", [kernel]));
    assert_eq!(status.trials, behaviours.len() as u64, "remeasurements are no trials");
    let task = status.tasks[0].clone();
    assert!(task.confirmed && task.remeasurements > 0, "{task:#?}");
    (task.best_config.clone().expect("it has a winner")["B"].clone(), task)
}

#[test]
fn a_lucky_time_does_not_win_and_the_remeasured_figure_is_reported() {
    let lucky = Flatters { first_ms: 0.95, later_ms: Some(1.5) };
    let (winner, task) = tune_to_finals(&[Takes(2.0), lucky, Flatters { first_ms: 0.99, later_ms: Some(1.02) }], 0.0);
    assert_eq!((winner, task.best_ms), (Value::Int(2), Some(1.02)));
}

#[test]
fn a_leader_that_fails_its_finals_loses_to_a_rival_that_seemed_out_of_reach() {
    let (winner, task) = tune_to_finals(&[Takes(2.0), Flatters { first_ms: 0.5, later_ms: None }, Takes(1.0)], 0.0);
    assert_eq!((winner, task.best_ms), (Value::Int(2), Some(1.0)));
}

#[test]
fn a_fluke_far_ahead_of_the_field_loses_to_the_runner_up() {
    let (winner, task) =
        tune_to_finals(&[Takes(2.0), Flatters { first_ms: 0.5, later_ms: Some(1.8) }, Takes(1.0)], 0.0);
    assert_eq!((winner, task.best_ms), (Value::Int(2), Some(1.0)));
}

#[test]
fn a_tie_keeps_the_default() {
    let (winner, _) = tune_to_finals(&[Takes(1.0), Flatters { first_ms: 0.9, later_ms: Some(1.0) }], 0.0);
    assert_eq!(winner, Value::Int(0));
    let (winner, task) = tune_to_finals(&[Takes(1.0); 40], 0.05);
    assert_eq!((winner, task.best_ms), (Value::Int(0), task.default_ms));
}

#[test]
fn the_winner_never_loses_to_the_default() {
    let (winner, task) = tune_to_finals(&[Takes(1.0), Flatters { first_ms: 0.5, later_ms: Some(1.3) }], 0.0);
    assert_eq!((winner, task.best_ms, task.default_ms), (Value::Int(0), Some(1.0), Some(1.0)));
}
