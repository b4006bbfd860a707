//! The example campaigns load, and their kernels agree with their defaults across their spaces.

use std::path::Path;

use tunefleet_common::campaign;
use tunefleet_common::space::Space;

use super::*;

/// Measures each task's default and `others` configurations spread over its space.
fn expect_sound(example: &str, others: usize) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(example).join("campaign.toml");
    let loaded = campaign::load(&path).unwrap();
    assert_eq!(loaded.warnings, [""; 0]);
    let harness = Harness::new();
    harness.store.files.lock().unwrap().extend(loaded.files.iter().map(|(&hash, bytes)| (hash, bytes.to_vec())));
    for task in &loaded.spec.tasks {
        let space = Space::build(&task.space, &task.sizes).unwrap();
        let last = space.listed_len().unwrap() - 1;
        let configs = task.default.iter().cloned().chain((1..=others).map(|step| space.get(last * step / others)));
        let candidate = |config: Config| Candidate { values: config.values(space.parameters()), config };
        let candidates: Vec<_> = configs.map(candidate).collect();
        let round = Round {
            sizes: task.sizes.clone(),
            baseline: Some(candidates[0].values.clone()),
            // Every candidate loses to this, which keeps the repeats few.
            best_ms: Some(1e-9),
            candidates,
            ..round(Job::clone(&task.job), [])
        };
        harness.run(&round).expect(&vec![OK; others + 1]);
    }
}

#[test]
fn the_cpu_example_is_sound() {
    expect_sound("cpu", 3);
}

#[test]
fn the_command_example_is_sound() {
    expect_sound("command", 1);
}

#[test]
fn the_persistent_example_is_sound() {
    expect_sound("command/persistent", 3);
}
