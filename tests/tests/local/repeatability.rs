//! A replay with one measurer and one seed gives the same trials, whatever else differs.

use std::collections::HashSet;

use serde_json::Value;
use tunefleet_tests::Folder;

use crate::support::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn time_ms(name: &str, x: u32, y: u32) -> Option<f64> {
    let least_ms = f64::from(name.as_bytes()[0] - b'a' + 1);
    bowl(least_ms)(x, y).filter(|_| !(x + 3 * y).is_multiple_of(11))
}

fn replayed(settings: &str, names: &[&str], pace: f64, time_ms: impl Fn(&str, u32, u32) -> Option<f64>) -> Vec<Value> {
    let folder = Folder::default();
    let task = |name: &&str| replay(&folder, name, |x, y| time_ms(name, x, y)) + &format!("pace = {pace}\n");
    tune(&folder, &[settings, &names.iter().map(task).collect::<String>()]);
    trials(&folder)
}

/// Each way to allocate and search, with and without early stopping.
fn policies() -> [String; 3] {
    [
        "budget.trials = 120".to_owned(),
        budget(90) + "policy = { allocator = 'gradient', round_size = 8 }",
        "stop.task_patience = 20\npolicy = { allocator = 'round-robin', search = 'random' }".to_owned(),
    ]
}

#[test]
fn the_same_seed_repeats_exactly_and_another_does_not() {
    let run = |seed: u32| replayed(&format!("seed = {seed}\n{}", budget(60)), &["a"], 0.0, time_ms);
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn pace_changes_no_trial() {
    for settings in policies() {
        assert_eq!(replayed(&settings, &NAMES, 0.0, time_ms), replayed(&settings, &NAMES, 0.2, time_ms), "{settings}");
    }
}

#[test]
fn the_order_of_tasks_in_the_file_changes_nothing() {
    for settings in policies() {
        let reordered = replayed(&settings, &["c", "a", "b"], 0.0, time_ms);
        assert_eq!(replayed(&settings, &NAMES, 0.0, time_ms), reordered, "{settings}");
    }
}

#[test]
fn the_times_of_unmeasured_entries_change_no_trial() {
    for settings in policies() {
        let first = replayed(&settings, &NAMES, 0.0, time_ms);
        let key = |trial: &Value| format!("{} {} {}", trial["task"], trial["config"]["x"], trial["config"]["y"]);
        let measured: HashSet<String> = first.iter().map(key).collect();
        let changed = |name: &str, x, y| {
            if measured.contains(&format!("{name:?} {x} {y}")) { time_ms(name, x, y) } else { Some(1e-3) }
        };
        assert_eq!(replayed(&settings, &NAMES, 0.0, changed), first, "{settings}");
    }
}

#[test]
fn a_familys_trials_depend_on_neither_pace_nor_order_nor_unmeasured_times() {
    let run = |names: &[&str], pace: f64, time_ms: &dyn Fn(&str, u32, u32) -> Option<f64>| {
        let folder = Folder::default();
        let task = |name: &&str| {
            let keys = format!("pace = {pace}\ngroup = 'family'\nsizes.N = {}\n", name.as_bytes()[0]);
            replay(&folder, name, |x, y| time_ms(name, x, y)) + &keys
        };
        tune(&folder, &["budget.trials = 90", &names.iter().map(task).collect::<String>()]);
        trials(&folder)
    };
    let first = run(&NAMES, 0.0, &time_ms);
    let key = |trial: &Value| format!("{} {} {}", trial["task"], trial["config"]["x"], trial["config"]["y"]);
    let measured: HashSet<String> = first.iter().map(key).collect();
    let changed = |name: &str, x, y| {
        if measured.contains(&format!("{name:?} {x} {y}")) { time_ms(name, x, y) } else { Some(1e-3) }
    };
    assert_eq!(run(&["c", "a", "b"], 0.2, &changed), first);
}
