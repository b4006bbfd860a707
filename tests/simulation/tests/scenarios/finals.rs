use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::Patience;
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

#[test]
fn the_search_goes_on_after_a_leader_is_withdrawn() {
    // The false leader makes the task stall long before its best configuration.
    let kernel = SimKernel::new("k", 64, |index| match index {
        1 => Flatters { first_ms: 0.01, later_ms: None },
        _ => Takes(2.0 - 0.02 * f64::from(index)),
    });
    let mut world = World::with_measurers(1);
    let status = world.tune(&CampaignPlan::new("c", [kernel]).patience(Patience::Trials(10)));
    assert_eq!(status.tasks[0].best_config.as_ref().unwrap()["B"], Value::Int(63));
    assert_eq!(status.tasks[0].outcomes, [(Outcome::Ok, 63), (Outcome::CompileError, 1)].into());
    let withdrawn = &world.leader().unwrap().explain("c", None).unwrap().tasks[0].withdrawn;
    assert_eq!(
        (withdrawn.len(), &withdrawn[0].config["B"], &*withdrawn[0].error),
        (1, &Value::Int(1), "too many registers")
    );
}

#[test]
fn a_task_whose_every_configuration_fails_its_finals_has_no_winner() {
    for size in [1, 9] {
        let kernel = SimKernel::new("k", size, |_| Flatters { first_ms: 1.0, later_ms: None });
        let task = &World::with_measurers(1).tune(&CampaignPlan::new("c", [kernel])).tasks[0];
        assert_eq!((task.best_ms, task.confirmed), (None, false));
    }
}
