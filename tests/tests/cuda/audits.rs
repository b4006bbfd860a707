//! Wrong kernels that pass their first launch, and compute-sanitizer for finalists.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Each `V` is faster than the one before, so all of them are contenders.
const EVER_FASTER: &str = "#define EMULATED_MICROSECONDS (2000 - 100 * V)";

#[track_caller]
fn expect_winner(host: &Host, value: u32) {
    let best = &host.run("export --format best").json()["tasks"][0];
    assert_eq!((&best["config"]["V"], &best["confirmed"]), (&value.into(), &true.into()), "{best:#}");
}

#[test]
fn no_impostor_wins() {
    let host = Host::new();
    let macros = format!("{EVER_FASTER}\n__device__ unsigned calls[64];\n__device__ float kept[64];");
    let body = "const unsigned call = calls[i]++;\n\
                if (V == 2) { y[i] = 2 * fabsf(x[i]); return; }\n\
                if (V == 3 && call > 0) return;\n\
                if (V == 4) { y[i] = call ? kept[i] : kept[i] = 2 * x[i]; return; }\n\
                if (V == 5 && call % 8 == 7 && call > 24 && i == 9) { y[i] = 0; return; }";
    let trials = host.write_doubler(6, &macros, body, "").tune();
    let wanted = [
        OK,
        OK,
        ("wrong_result", "the input was `x` with fill = [-1, 1]"),
        ("wrong_result", "its first call was right, but not those that were timed"),
        ("wrong_result", "the input was `x` with fill = [0, 1]"),
    ];
    expect(&trials[..5], &wanted);
    expect_winner(&host, 1);
    expect_words(&host.run("explain").stdout, "y[9] is 0.0");
}

#[test]
fn a_mask_hides_no_wrong_score_from_the_check_on_the_gpu() {
    let body = "if (i % 8) { y[i] = -1e9f; return; }\nif (V) { y[i] = 2.02f * x[i]; return; }";
    expect(&Host::new().write_doubler(2, EVER_FASTER, body, "").tune(), &[OK, ("wrong_result", "y[0] is")]);
}

#[test]
fn a_probe_on_which_the_reference_faults_is_dropped_once_and_blames_nobody() {
    let host = Host::new();
    expect(&host.write_doubler(3, EVER_FASTER, "if (x[i] < 0) __trap();", "").tune(), &[OK; 3]);
    expect_winner(&host, 2);
    assert_eq!(host.log("context").len(), 2);
}

#[test]
fn under_mps_no_input_is_tried_that_could_fault() {
    let host = Host::new().with("FAKE_CUDA_MPS", 1);
    expect(&host.write_doubler(2, EVER_FASTER, "if (x[i] < 0) __trap();", "").tune(), &[OK; 2]);
    assert_eq!(host.log("context").len(), 1);
    expect_words(&host.run("explain").stdout, "negative inputs are not tried, since under MPS");
}

/// A test double of compute-sanitizer, whose racecheck finds a hazard in the first kernel that it is shown.
const SANITIZER: &str = r#"#!/bin/sh
tool=$2 status=$4 log=$8
shift 8
"$@" || exit
if [ "$tool" = racecheck ] && mkdir "$FAKE_CUDA_FOLDER/found" 2>/dev/null; then
    printf '========= COMPUTE-SANITIZER\n========= Error: Race reported between Write access and Read access\n' >"$log"
    exit "$status"
fi
"#;

#[test]
fn a_leader_in_which_the_sanitizer_finds_a_race_does_not_win() {
    let host = Host::new();
    let sanitizer = host.folder.write("compute-sanitizer", SANITIZER);
    fs::set_permissions(&sanitizer, fs::Permissions::from_mode(0o755)).unwrap();
    let host = host.with("TUNEFLEET_SANITIZER", sanitizer.display());
    expect_words(&host.run("doctor").stdout, "sanitize = true");
    host.write_doubler(3, EVER_FASTER, "", "").tune();
    expect_winner(&host, 2);

    // The key is no part of the task's id, so asking for it afterwards costs only new finals.
    assert_eq!(host.write_doubler(3, EVER_FASTER, "", "sanitize = true").tune().len(), 3);
    expect_winner(&host, 1);
    expect_words(&host.run("explain").stdout, "compute-sanitizer's racecheck: Error: Race reported");
}

#[test]
fn a_missing_sanitizer_is_the_machines_lack() {
    let host = Host::new().with("TUNEFLEET_SANITIZER", "/nowhere");
    let finished = host.write_doubler(1, "", "", "sanitize = true").run("tune c.toml").exits(1);
    expect_words(&finished.stderr, "compute-sanitizer was not found");
}
