//! The live race with Kernel Tuner, at a size that only shows that it runs.

use std::process::Command;

use serde_json::Value;
use tunefleet_tests::{Folder, binary, repository};

#[test]
#[ignore = "slow: needs Kernel Tuner, which `scripts/install-test-tools.sh --slow` installs"]
fn both_tuners_race_and_the_harness_checks_and_times_their_winners() {
    let folder = Folder::default();
    let status = Command::new(repository().join(".tools/kernel-tuner/bin/python"))
        .arg(repository().join("bench/race_kernel_tuner.py"))
        .args("--kernels gemm --seeds 1 --seconds 3 --rounds 3 --json runs.json".split(' '))
        .current_dir(folder.path())
        .env("PYTHONPATH", repository().join("python"))
        .env("TUNEFLEET_BIN", binary())
        .status();
    assert!(status.unwrap().success());

    let runs: Vec<Value> = serde_json::from_slice(&std::fs::read(folder.path().join("runs.json")).unwrap()).unwrap();
    assert!(runs.iter().all(|run| run["time_ms"].as_f64().unwrap() > 0.0));
    let tuned = runs.iter().filter(|run| run["trials"] != 0).map(|run| run["tuner"].as_str().unwrap());
    let tuners = ["tunefleet", "tunefleet, one compiler", "brute_force", "adaptive_tabu_greywolf", "genetic_algorithm"];
    assert_eq!(Vec::from_iter(tuned), tuners);
}
