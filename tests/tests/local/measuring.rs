//! Kernels, commands and devices that misbehave under `tune`.

use std::fs;

use serde_json::json;
use tunefleet_tests::{Folder, wait_for};

use crate::support::*;

#[test]
fn a_compile_error_a_wrong_answer_a_missing_write_or_a_crash_costs_one_trial() {
    let folder = Folder::default();
    folder.write(
        "fill.c",
        "#if V == 2\n#error no such tile\n#endif\nvoid fill(float *y) {\n\
         for (int i = 0; i < (V == 3 ? 63 : 64); i++) y[i] = V == 4 ? 2 : 1;\n\
         if (V == 5) __builtin_trap();\n}\n",
    );
    let fill = "[[task]]\nname = 'fill'\nbackend = 'c'\nsource = 'fill.c'\nkernel = 'fill'\ndefault.V = 1\n\
                parameters.V = 'range(1, 7)'\narguments = [{ type = 'f32', length = 64, access = 'write' }]";
    let status = tune(&folder, &[NO_EARLY_STOP, fill]);
    assert_eq!(task(&status, "fill")["outcomes"], json!({"ok": 2, "compile_error": 1, "wrong_result": 2, "crash": 1}));
    assert_says(&folder.run("export --format trials").exits(0).stdout, &["no such tile", "unwritten"]);
}

#[test]
fn a_hung_kernel_times_out_and_leaves_no_process() {
    let folder = Folder::default();
    let hung = script(&folder, "hung", 2, "trap '' TERM INT; sleep 1000 & echo $! >> @/pids; wait") + "timeout = '1s'";
    let status = tune(&folder, &[&budget(6), RANDOM, &hung, &replay(&folder, "sound", bowl(1.0))]);
    assert_eq!(task(&status, "hung")["outcomes"], json!({"timeout": 2}));
    wait_for_exits(&folder, "pids");
}

#[test]
fn zero_negative_and_non_finite_times_are_failures() {
    let folder = Folder::default();
    let text = "case $1 in 1) echo 0;; 2) echo -1;; 3) echo nan;; 4) echo inf;; 5) echo 2.5;; esac";
    let status = tune(&folder, &[NO_EARLY_STOP, &script(&folder, "a", 5, text)]);
    assert_has(task(&status, "a"), json!({"best_ms": 2.5, "outcomes": {"ok": 1, "launch_error": 4}}));
}

#[test]
fn the_default_is_measured_first_and_neither_a_lucky_time_nor_a_tie_beats_it() {
    let folder = Folder::default();
    // 2 looks fast for as many runs as a trial takes, and then is not. 1 ties.
    let text = "echo $1 >> @/runs
        if [ $1 != 2 ]; then echo 10; elif [ $(grep -cx 2 @/runs) -le 3 ]; then echo 8; else echo 12; fi";
    let status = tune(&folder, &[NO_EARLY_STOP, &script(&folder, "a", 3, text), "default.V = 3"]);
    assert_eq!(lines(&folder, "runs")[0], "3");
    assert_has(task(&status, "a"), json!({"best_config": {"V": 3}, "best_ms": 10.0, "default_ms": 10.0, "trials": 3}));
    assert!(status["remeasurements"].as_u64().unwrap() >= 2);
}

#[test]
fn a_task_whose_times_only_drift_retires_and_says_so() {
    let folder = Folder::default();
    // Whatever the configuration, the machine's speed changes from one trial to the next, and never within one.
    let text = "[ \"$(cat @/last)\" = $1 ] || echo $1 | tee @/last >> @/trials
        echo $((1000 + $(wc -l < @/trials | cksum | cut -d' ' -f1) % 200))";
    let status = tune(&folder, &[RANDOM, &script(&folder, "a", 2000, text)]);
    assert!(task(&status, "a")["reason"] == "stalled" && status["trials"].as_u64() < Some(150), "{status:#}");
    assert_says(&folder.run("explain a").exits(0).stdout, &["when they are measured again"]);
}

#[test]
fn measurers_that_share_a_device_time_one_thing_at_once() {
    let folder = Folder::default();
    let text = "mkdir @/timing || exit 1; sleep 0.02; rmdir @/timing; echo $1";
    write_campaign(&folder, &[&budget(12), "policy.round_size = 1", &script(&folder, "a", 100, text)]);
    assert_eq!(task(&folder.run(&format!("{TUNE} --measurers 4")).json(), "a")["outcomes"], json!({"ok": 12}));
}

#[test]
fn a_look_up_never_returns_another_devices_record() {
    let folder = Folder::default();
    let a = script(&folder, "a", 2, "cat @/time");
    for (device, time_ms) in [("fast", 1.0), ("slow", 5.0)] {
        folder.write("time", time_ms.to_string());
        write_campaign(&folder, &[&format!("name = '{device}'"), &a]);
        let status = folder.run(&format!("{TUNE} --device-class {device}")).json();
        assert_has(task(&status, "a"), json!({"device": device, "best_ms": time_ms, "trials": 2}));
    }
}

#[test]
fn a_wedged_device_stops_the_run_and_its_failures_are_not_charged() {
    let folder = Folder::default();
    let text = "grep -qx $1 @/seen || echo $1 >> @/seen
        if [ $(wc -l < @/seen) -ge 4 ] && [ -e @/fragile ]; then echo device lost >&2; exit 1; fi
        echo $1";
    let fragile = folder.write("fragile", "");
    write_campaign(&folder, &[&budget(12), RANDOM, &script(&folder, "a", 100, text)]);
    assert_says(&folder.run(TUNE).exits(1).stderr, &["device lost", "No configuration is blamed"]);
    assert_eq!(task(&folder.run("status --json").json(), "a")["outcomes"], json!({"ok": 3}));
    fs::remove_file(fragile).unwrap();
    assert_eq!(task(&folder.run(TUNE).json(), "a")["outcomes"], json!({"ok": 12}));
}

#[test]
fn a_misspelt_program_is_refused_before_anything_runs() {
    let folder = Folder::default();
    let task = script(&folder, "a", 3, "echo 1");
    for program in ["pyhton3", "/no/such/python3"] {
        write_campaign(&folder, &[&task.replace("'sh'", &format!("'{program}'"))]);
        assert_says(&folder.run(TUNE).exits(2).stderr, &["campaign.toml", "task `a`", program, "install it"]);
    }
    assert!(!folder.path().join(".tunefleet").exists());
}

#[test]
fn a_persistent_command_is_a_task_of_its_own_and_takes_no_parameter_as_an_argument() {
    let folder = Folder::default();
    let plain = script(&folder, "a", 3, "echo 1");
    let check = |parts: &[&str]| {
        write_campaign(&folder, parts);
        folder.run("check campaign.toml --json")
    };
    assert_says(&check(&[&plain, "persistent = true"]).exits(2).stderr, &["campaign.toml:4", "`config`"]);
    assert_says(&check(&[&plain, "compile_timeout = '1s'"]).exits(2).stderr, &["persistent = true"]);
    let id = |setting| check(&[&plain.replace(", '{V}'", ""), setting]).json()["tasks"][0]["id"].clone();
    assert_eq!(id(""), id("persistent = false"));
    assert_ne!(id(""), id("persistent = true"));
}

#[test]
fn a_run_that_waits_for_another_process_names_it_and_then_goes_on() {
    let folder = Folder::default();
    let held = fs::File::create(folder.path().join("tunefleet-cpu.lock")).unwrap();
    held.lock().unwrap();
    folder.write("one.c", "void one(float *y) { *y = 1; }");
    let one = "[[task]]\nname = 'one'\nbackend = 'c'\nsource = 'one.c'\nkernel = 'one'\n\
               arguments = [{ type = 'f32', length = 1, access = 'write' }]";
    write_campaign(&folder, &[one]);
    let running = Running::start(&folder);
    let notice =
        wait_for("the notice", || lines(&folder, "stderr").into_iter().find(|line| line.contains("for the device")));
    assert_says(&notice, &[&format!("in use by process {} (", std::process::id())]);
    held.unlock().unwrap();
    assert_eq!(trials_of(&running.finish().json()), 1);
}
