//! Other commands on a state folder, during a run and after it.

use serde_json::{Value, json};
use tunefleet_tests::Folder;

use crate::support::*;

/// Two tasks that go on until someone ends them.
fn endless(folder: &Folder) -> Running<'_> {
    let task = |name| script(folder, name, 60_000, "sleep 0.02; echo $1");
    write_campaign(folder, &[NO_EARLY_STOP, RANDOM, &task("a"), &task("b")]);
    let running = Running::start(folder);
    running.until("both tasks to have a result", |status| status["complete"] == true);
    running
}

#[test]
fn a_second_writer_is_refused_while_readers_see_the_run() {
    let folder = Folder::default();
    let running = endless(&folder);
    assert_says(&folder.run(TUNE).exits(1).stderr, &["locked", "--state"]);
    let early = trials(&folder);
    assert_eq!(folder.run("export --format best").json()["missing"], json!([]));
    running.until("more trials", |status| status["state"] == "running" && trials_of(status) > early.len() as u64);
    assert_eq!(trials(&folder)[..early.len()], early);
}

#[test]
fn tasks_retire_and_revive_by_name_or_id_during_a_run() {
    let folder = Folder::default();
    let running = endless(&folder);
    let of = |status: &Value, name| trials_of(task(status, name));
    folder.run("retire a").exits(0);
    let retired = running.until("a to retire", |status| task(status, "a")["state"] == "retired");
    let later = running.until("b to go on", |status| of(status, "b") > of(&retired, "b") + 4);
    assert_has(task(&later, "a"), json!({"reason": "operator", "trials": of(&retired, "a")}));
    assert_says(&folder.run("explain a").exits(0).stdout, &["An operator retired it"]);
    assert_says(&folder.run("retire c").exits(2).stderr, &["`c`"]);

    let id = task(&later, "a")["id"].as_str().unwrap();
    folder.run(&format!("revive {id}")).exits(0);
    running.until("a to get trials", |status| of(status, "a") > of(&retired, "a"));
    folder.run(&format!("retire campaign {id}")).exits(0);
    folder.run("retire --task b").exits(0);
    assert_has(&running.finish().json(), json!({"state": "finished", "stop_reason": "all_retired"}));
}

#[test]
fn a_run_pauses_resumes_and_is_cancelled() {
    let folder = Folder::default();
    let running = endless(&folder);
    folder.run("pause").exits(0);
    let paused = running.until("the pause", |status| status["state"] == "paused" && status["open_rounds"] == 0);
    assert_says(&folder.run("explain").exits(0).stdout, &["An operator paused it"]);
    assert_eq!(folder.run("status --json").json()["trials"], paused["trials"]);
    folder.run("resume").exits(0);
    running.until("more trials", |status| trials_of(status) > trials_of(&paused));
    folder.run("cancel").exits(0);
    let cancelled = running.finish().json();
    assert_has(&cancelled, json!({"state": "cancelled", "stop_reason": "operator", "complete": true}));
    assert_has(&folder.run(TUNE).json(), json!({"state": "cancelled", "trials": cancelled["trials"]}));
}

#[test]
fn commands_between_runs_hold_for_the_next_one() {
    let folder = Folder::default();
    let tasks = replay(&folder, "a", bowl(1.0)) + &replay(&folder, "b", bowl(2.0));
    let first = tune(&folder, &[&budget(16), RANDOM, &tasks]);
    let of_a = |status: &Value| trials_of(task(status, "a"));
    folder.run("retire a").exits(0);
    let second = tune(&folder, &[&budget(32), RANDOM, &tasks]);
    assert_eq!((of_a(&second), trials_of(&second)), (of_a(&first), 32));

    let revived = folder.run(&format!("revive {}", task(&first, "a")["id"].as_str().unwrap())).exits(0);
    assert_says(&revived.stderr, &["still ended"]);
    assert!(of_a(&tune(&folder, &[&budget(48), RANDOM, &tasks])) > of_a(&first));
}

#[test]
fn a_stopped_run_can_be_paused_and_cancelled() {
    let folder = Folder::default();
    endless(&folder).signal("TERM").exits(130);
    assert_says(&folder.run("status").exits(0).stdout, &["is unfinished", "`tunefleet tune` resumes it"]);
    for (command, state) in [("pause", "paused"), ("cancel", "cancelled"), ("resume", "running")] {
        folder.run(command).exits(0);
        assert_eq!(folder.run("status --json").json()["state"], state);
    }
}
