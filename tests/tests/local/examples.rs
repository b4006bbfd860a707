//! The examples, tuned to their ends.

use serde_json::{Value, json};
use tunefleet_tests::{Finished, Folder, repository};

use crate::support::*;

fn tuned(example: &str) -> Value {
    let folder = Folder::default();
    let file = repository().join("examples").join(example).join("campaign.toml");
    Finished::from(folder.command("tune --json").arg(file).output().unwrap()).json()
}

#[test]
fn the_persistent_example_measures_its_whole_space() {
    assert_has(task(&tuned("command/persistent"), "dot"), json!({"outcomes": {"ok": 12}, "reason": "exhausted"}));
}

#[test]
fn the_staged_example_runs_all_that_compiles_on_both_shapes() {
    let status = tuned("command/staged");
    let outcomes: Vec<&Value> = status["tasks"].as_array().unwrap().iter().map(|task| &task["outcomes"]).collect();
    assert_eq!(outcomes, [&json!({"ok": 5, "compile_error": 1}); 2]);
}

#[test]
fn the_shapes_example_goes_from_a_trace_to_a_c_program_that_serves_other_shapes() {
    let folder = Folder::default();
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    // The commands at the top of its campaign file.
    let campaign = std::fs::read_to_string(repository().join("examples/shapes/campaign.toml")).unwrap();
    let commands: Vec<&str> = campaign.lines().filter_map(|line| line.strip_prefix("#     ")).collect();
    let finished = shell(&folder, &[], &commands.join(" && ").replace("tunefleet ", "\"$0\" ")).exits(0);
    assert_eq!(finished.stdout.matches(", correct\n").count(), 5, "{}", finished.stdout);
    assert_says(&finished.stderr, &["for 12 tuned shapes", "measured on their shape"]);
}

#[test]
#[ignore = "slow: compiles and times hundreds of kernels"]
fn the_cpu_example_stops_by_itself_at_least_one_and_a_half_times_faster() {
    let status = tuned("cpu");
    assert!(["stalled", "all_retired"].contains(&status["stop_reason"].as_str().unwrap()), "{status:#}");
    let speedup = status["default_latency_ms"].as_f64().unwrap() / status["latency_ms"].as_f64().unwrap();
    assert!(status["complete"] == true && speedup >= 1.5, "{status:#}");
}
