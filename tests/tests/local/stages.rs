//! Persistent commands with a compile stage, through the program.

use serde_json::json;
use tunefleet_tests::{Folder, wait_for};

use crate::support::*;

/// A task with `V` from 1 to 4, whose program notes its start, and runs `body` before it answers each request.
fn staged(folder: &Folder, body: &str) -> String {
    let program = format!(
        r#"echo $$ >> @/pids
        while read -r line; do
            id=${{line##*\"id\":}}; id=${{id%%[!0-9]*}}; fields='"time_ms": 1'
            {body}
            echo "{{\"reply_to\": $id, $fields}}"
        done"#
    );
    script(folder, "a", 4, &program).replace(", '{V}'", "") + "persistent = true\ncompile_stage = true\n"
}

#[test]
fn forty_shapes_with_inputs_of_their_own_start_one_measuring_process() {
    let folder = Folder::default();
    (0..40).for_each(|size| _ = folder.write(&format!("{size}.txt"), "data"));
    let shapes: Vec<String> = (0..40).map(|size| format!("{{ N = {size} }}")).collect();
    let check = r#"case $line in
        *'"stage":"measure"'*) echo $$ >> @/measuring;;
        *inputs*) inputs=${line##*\"inputs\":\"}; size=${line##*\"N\":}; [ -f "${inputs%%\"*}/${size%%\}*}.txt" ] || exit;;
        esac"#;
    let task = format!("{}inputs = ['{{N}}.txt']\nshapes = [{}]", staged(&folder, check), shapes.join(", "));
    write_campaign(&folder, &["policy.search = 'exhaustive'", &task]);
    let status = folder.run(&format!("{TUNE} --compile-jobs 2")).json();
    assert_eq!(trials_of(&status), 160);
    assert!(trials(&folder).iter().all(|trial| trial["outcome"] == "ok"));
    assert_eq!(lines(&folder, "measuring").len(), 1);
    assert!(lines(&folder, "pids").len() <= 3);
    wait_for_exits(&folder, "pids");
}

#[test]
fn the_rounds_of_two_tasks_compile_at_once() {
    let folder = Folder::default();
    // Each shape's first round is one trial, which can only end if the other's compiles beside it.
    let meet = r#"case $line in *'"action":"compile"'*)
        echo $$ >> @/compiling; until [ $(wc -l < @/compiling) -ge 2 ]; do sleep 0.02; done;; esac"#;
    let task = staged(&folder, meet) + "shapes = [{ N = 1 }, { N = 2 }]\ncompile_timeout = '60s'";
    write_campaign(&folder, &["policy.search = 'exhaustive'", &task]);
    folder.run(&format!("{TUNE} --compile-jobs 2")).exits(0);
    assert_eq!(trials(&folder).iter().filter(|trial| trial["outcome"] == "ok").count(), 8);
}

#[test]
fn a_start_that_fails_is_reported_in_the_programs_words_and_costs_no_trial() {
    let folder = Folder::default();
    write_campaign(&folder, &[&staged(&folder, r#"fields='"error": "No module named torch"'"#)]);
    assert_says(&folder.run("check campaign.toml --compile").exits(1).stderr, &["here", "No module named torch"]);
    assert_says(&folder.run(TUNE).exits(1).stderr, &["No module named torch"]);
    assert_eq!(trials(&folder).len(), 0);
}

#[test]
fn check_compiles_only_when_it_is_asked_to() {
    let folder = Folder::default();
    let refuse = r#"case $line in *'"V":2'*) fields='"outcome": "compile_error", "error": "a typo"';; esac"#;
    let task = staged(&folder, refuse);
    write_campaign(&folder, &[&task, "default.V = 1"]);
    folder.run("check campaign.toml").exits(0);
    assert_eq!(lines(&folder, "pids").len(), 0);
    assert_has(&folder.run("check campaign.toml --compile --json").json()["tasks"][0], json!({"compiled": true}));
    write_campaign(&folder, &[&task, "default.V = 2"]);
    assert_says(&folder.run("check campaign.toml --compile").exits(2).stderr, &["does not compile", "a typo"]);
}

#[test]
fn kill_9_leaves_no_process_of_either_stage() {
    let folder = Folder::default();
    let hang = r#"case $line in *'"action":"compile"'*) echo $$ >> @/compiling; sleep 1000;; esac"#;
    write_campaign(&folder, &[&staged(&folder, hang)]);
    let running = Running::start(&folder);
    wait_for("a compilation", || lines(&folder, "compiling").pop());
    running.signal("KILL");
    wait_for_exits(&folder, "pids");
}
