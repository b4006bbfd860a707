//! However a run ends, the same command resumes it with nothing lost or counted twice.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tunefleet_tests::{Finished, Folder, wait_for};

use crate::support::*;

/// Signals a run whose fifth configuration hangs with a child of its own, then resumes it.
fn interrupt(signal: &str) -> Finished {
    let folder = Folder::default();
    let text = "grep -qx $1 @/seen || echo $1 >> @/seen
        if [ $(wc -l < @/seen) = 5 ] && [ ! -e @/pids ]; then sleep 1000 & printf '%s\\n' $! $$ > @/pids; wait; fi
        echo $1";
    write_campaign(&folder, &[&budget(10), RANDOM, &script(&folder, "a", 100, text)]);
    let running = Running::start(&folder);
    running.until("the hang", |status| status["trials"] == 4 && lines(&folder, "pids").len() == 2);
    let ended = running.signal(signal);
    wait_for_exits(&folder, "pids");

    let before = trials(&folder);
    let least = before.iter().map(|trial| trial["config"]["V"].as_u64()).min().unwrap();
    assert_eq!(folder.run("export --format best").json()["tasks"][0]["config"]["V"].as_u64(), least);
    assert_eq!(task(&folder.run(TUNE).json(), "a")["outcomes"], json!({"ok": 10}));
    assert_continues(&trials(&folder), &before, 10);
    ended
}

#[test]
fn ctrl_c_keeps_the_best_configuration_and_blames_none() {
    let ended = interrupt("INT").exits(130);
    assert_has(&serde_json::from_str(&ended.stdout).unwrap(), json!({"state": "running", "trials": 4}));
    assert_says(&ended.stderr, &["the same command resumes"]);
}

#[test]
fn kill_9_leaves_no_child_and_loses_no_trial() {
    assert_eq!(interrupt("KILL").code, None);
}

#[test]
fn kill_9_leaves_no_persistent_command() {
    let folder = Folder::default();
    let deaf = script(&folder, "a", 9, "echo $$ > @/pids; sleep 1000").replace(", '{V}'", "");
    write_campaign(&folder, &[&deaf, "persistent = true"]);
    let running = Running::start(&folder);
    wait_for("the start", || lines(&folder, "pids").pop());
    running.signal("KILL");
    wait_for_exits(&folder, "pids");
}

#[test]
fn kill_9_at_any_moment_loses_nothing() {
    let folder = Folder::default();
    let tasks = replay(&folder, "a", bowl(1.0)) + "pace = 10\n" + &replay(&folder, "b", bowl(2.0)) + "pace = 10";
    // The budget is set only after the kills, so that the campaign outlasts them.
    write_campaign(&folder, &[NO_EARLY_STOP, &tasks]);
    let mut settled: Vec<Value> = Vec::new();
    for moment in 0..20 {
        let running = Running::start(&folder);
        // Even kills come at fixed times, which on a slow machine all fall in the start-up. Odd ones wait for a trial.
        let follows_a_trial = moment % 2 == 1;
        if follows_a_trial {
            running.until("a new trial", |status| trials_of(status) > settled.len() as u64);
        }
        sleep(Duration::from_millis(if follows_a_trial { moment } else { moment * 13 }));
        let seen = folder.run("export --format trials").stdout.lines().count();
        assert_eq!(running.signal("KILL").code, None, "the campaign ended before kill {moment}");
        let stored = folder.run("export --format trials");
        // The first kill may come before there is a campaign.
        if moment > 0 || stored.code != Some(2) {
            let stored = stored.json_lines();
            assert!(stored.len() >= seen && stored.starts_with(&settled));
            assert!(!follows_a_trial || stored.len() > settled.len(), "kill {moment} lost the trial before it");
            settled = stored;
        }
    }
    let count = settled.len() + 20;
    assert_eq!(tune(&folder, &[&budget(count as u64), &tasks])["trials"], count);
    assert_continues(&trials(&folder), &settled, count);
}

#[test]
fn downtime_is_not_charged_to_the_time_budget() {
    let folder = Folder::default();
    let slow = script(&folder, "a", 60_000, "sleep 0.02; echo $1");
    write_campaign(&folder, &["budget.wall_time = '1h'", NO_EARLY_STOP, &slow]);
    let (mut ran, mut status) = (Duration::ZERO, json!({"trials": 0}));
    for downtime in [Duration::ZERO, Duration::from_secs(2)] {
        sleep(downtime);
        let start = Instant::now();
        let running = Running::start(&folder);
        running.until("a trial", |now| trials_of(now) > trials_of(&status));
        status = serde_json::from_str(&running.signal("INT").exits(130).stdout).unwrap();
        ran += start.elapsed();
    }
    assert!(status["wall_seconds"].as_f64().unwrap() <= ran.as_secs_f64(), "{ran:?} {status:#}");
    assert_eq!(tune(&folder, &["budget.wall_time = '1ms'", NO_EARLY_STOP, &slow])["stop_reason"], "budget");
}

#[test]
fn a_file_size_limit_is_a_clear_error_and_loses_nothing() {
    let folder = Folder::default();
    write_campaign(&folder, &[&budget(400), RANDOM, &replay(&folder, "a", bowl(1.0))]);
    let limited = |blocks: u64| {
        let failed = shell(&folder, &[], &format!("ulimit -f {blocks}; exec \"$0\" {TUNE}")).exits(1);
        assert_says(&failed.stderr, &["cannot write", "free some space"]);
    };
    // First the recording does not fit, then the journal.
    limited(1);
    limited(fs::metadata(folder.path().join("a.json")).unwrap().len() / 512 + 16);
    let before = trials(&folder);
    assert!((1..400).contains(&before.len()), "{}", before.len());
    folder.run(TUNE).exits(0);
    assert_continues(&trials(&folder), &before, 400);
}

#[test]
#[ignore = "slow: mounts a tmpfs, which needs user namespaces"]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let folder = Folder::default();
    write_campaign(&folder, &[&budget(400), RANDOM, &replay(&folder, "a", bowl(1.0))]);
    let steps = format!(
        r#"mkdir .tunefleet && mount -t tmpfs -o size=1024k tmpfs .tunefleet || exit 9
        head -c 970k /dev/zero > .tunefleet/ballast
        for attempt in 1 2; do "$0" {TUNE}; [ $? = 1 ] || exit 8; done
        "$0" export --format trials > before && rm .tunefleet/ballast &&
        "$0" {TUNE} && "$0" export --format trials > after"#
    );
    let ran = shell(&folder, &["unshare", "--map-root-user", "--mount"], &steps).exits(0);
    assert_says(&ran.stderr, &["No space left", "free some space"]);
    let read = |name| lines(&folder, name).iter().map(|line| line.parse().unwrap()).collect::<Vec<Value>>();
    assert!(!read("before").is_empty());
    assert_continues(&read("after"), &read("before"), 400);
}
