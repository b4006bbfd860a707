//! The JSON, the streams and the exit codes that scripts rely on.

use serde_json::{Value, json};
use tunefleet_tests::Folder;

use crate::support::*;

fn tuned() -> (Folder, Value) {
    let folder = Folder::default();
    let task = replay(&folder, "conv", |x, y| bowl(0.5)(x, y).filter(|_| x > 0));
    let status =
        tune(&folder, &["name = 'resnet'", NO_EARLY_STOP, "policy.search = 'exhaustive'", &task, "weight = 3"]);
    (folder, status)
}

#[test]
fn tune_status_check_and_export_agree_on_the_documented_fields() {
    let (folder, status) = tuned();
    assert_has(
        &status,
        json!({"campaign": "resnet", "state": "finished", "stop_reason": "all_retired", "trials": 400,
               "latency_ms": 1.5, "complete": true}),
    );
    assert!(status["remeasurements"].is_u64() && status["gpu_seconds"].as_f64().unwrap() > 0.0);
    let conv = task(&status, "conv");
    assert_has(
        conv,
        json!({"weight": 3, "state": "retired", "reason": "exhausted", "trials": 400, "default_ms": null,
               "outcomes": {"ok": 380, "compile_error": 20}, "best_ms": 0.5, "best_config": {"x": 13, "y": 6}}),
    );
    assert_eq!(folder.run("status resnet --state .tunefleet --json").json(), status);

    let checked = folder.run("check campaign.toml --json").json();
    assert_has(task(&checked, "conv"), json!({"id": conv["id"], "configurations": 400}));
    let all = trials(&folder);
    assert!(all.contains(&json!({"task": "conv", "config": {"x": 13, "y": 6}, "outcome": "ok", "time_ms": 0.5})));
    assert_continues(&all, &[], 400);
    assert_has(task(&folder.run("export --format best").json(), "conv"), json!({"config": conv["best_config"]}));
}

#[test]
fn json_is_one_document_whatever_a_command_prints() {
    let folder = Folder::default();
    tune(&folder, &[&budget(3), &script(&folder, "a", 9, "echo chatter; echo noise >&2; echo $1")]);
    for command in ["check campaign.toml", "tune campaign.toml", "status", "explain", "list", "retire a", "revive a"] {
        assert!(folder.run(&format!("{command} --json")).json().is_object(), "{command}");
    }
}

#[test]
fn people_get_plain_text_with_the_winners_and_the_reason() {
    let (folder, _) = tuned();
    let shown = folder.run("tune campaign.toml --state other").exits(0);
    assert_says(
        &shown.stdout,
        &["500 µs", "x=13 y=6", "retired (exhausted)", "latency 1.50 ms", "Every task has retired"],
    );
    assert!(!shown.stdout.contains('\x1b') && !shown.stderr.contains('\x1b'));
}

#[test]
fn bad_input_exits_with_2_names_the_fix_and_prints_no_result() {
    let (folder, _) = tuned();
    folder.write("typo.toml", "name = 'x'\n[budget]\ntrails = 3\n");
    for (arguments, words) in [
        ("tune absent.toml --json", &["absent.toml"][..]),
        ("tune typo.toml --json --state unused", &["typo.toml:3", "did you mean `trials`"]),
        ("status --state absent --json", &["not a state folder"]),
        ("status resnt --json", &["resnet"]),
        ("retire cnv --json", &["conv"]),
        ("export --format trials --task cnv", &["conv"]),
        ("export --format xml", &["trials"]),
        ("pause", &["has ended"]),
        ("revive conv", &["no configuration left"]),
    ] {
        let refused = folder.run(arguments).exits(2);
        assert_says(&refused.stderr, words);
        assert_eq!(refused.stdout, "", "{arguments}");
    }
    assert!(!folder.path().join("unused").exists());
}

#[test]
fn a_campaign_with_no_valid_result_at_all_exits_with_1() {
    let folder = Folder::default();
    write_campaign(&folder, &[&budget(5), &replay(&folder, "a", |_, _| None)]);
    let failed = folder.run(TUNE).exits(1);
    assert_has(&serde_json::from_str(&failed.stdout).unwrap(), json!({"complete": false, "state": "finished"}));
}

#[test]
fn a_folder_with_several_campaigns_asks_which() {
    let (folder, first) = tuned();
    tune(&folder, &["name = '../bert'", &budget(5), &replay(&folder, "attention", bowl(2.0))]);
    assert_says(&folder.run("status").exits(2).stderr, &["../bert, resnet"]);
    assert_eq!(folder.run("status resnet --json").json(), first);
    assert_eq!(folder.run("export ../bert --format trials").json_lines().len(), 5);
}

#[test]
#[ignore = "slow: needs `script`, from util-linux, for a terminal"]
fn the_live_table_fits_a_small_terminal() {
    let folder = Folder::default();
    let task = |n| script(&folder, &format!("fused_conv2d_add_relu_{n}"), 9, "sleep 0.05; echo $1");
    write_campaign(&folder, &[&budget(12), &(0..6).map(task).collect::<String>()]);
    let inner = "stty rows 9 cols 50; TERM=xterm '$0' tune campaign.toml > summary";
    let screen =
        shell(&folder, &[], &format!("script --quiet --return --command \"{inner}\" /dev/null")).exits(0).stdout;
    let drawn: Vec<&str> = screen.split('\r').filter_map(|line| line.trim_start().strip_suffix("\x1b[K")).collect();
    assert_says(&drawn.join("\n"), &["trials", "state", "3 tasks that weigh less", "of 12 trials", "latency"]);
    assert!(drawn.iter().all(|line| line.chars().count() < 50), "{drawn:#?}");
    // On a busy machine, a warning about that follows the erased table.
    assert!(screen.split("warning: ").next().unwrap().ends_with("\x1b[8A\r\x1b[J"), "{screen:?}");
}

#[test]
fn check_warns_of_what_is_valid_and_probably_not_meant() {
    let folder = Folder::default();
    folder.write("k.c", "void k(int *y) { *y = MODE; }");
    let task = "[[task]]\nname = 'k'\nbackend = 'c'\nsource = 'k.c'\nkernel = 'k'\n\
                arguments = [{ name = 'y', type = 'i32', length = 1, access = 'write' }]\n";
    folder.write("doubtful.toml", format!("{task}parameters.MOD = [1, 2]\nflags = ['-O2 -ffast-math']"));
    let doubts = ["whichever configuration runs first", "never mentions the parameter `MOD`", "its own string"];
    assert_says(&folder.run("check doubtful.toml").exits(0).stderr, &doubts);
    folder.write("sound.toml", format!("{task}parameters.MODE = [1, 2]\ndefault.MODE = 1"));
    assert_eq!(folder.run("check sound.toml").exits(0).stderr, "");
}
