//! The `command` backend, and the files that tasks bring.

use Outcome::{Crash, LaunchError, WrongResult};

use super::*;

#[test]
fn a_command_gets_its_configuration_with_no_shell_between() {
    let harness = Harness::new();
    let mut job = harness.script(r#"printf '%s\n' "$2" "$TUNEFLEET_CONFIG" > @/seen; cat data/time"#);
    job.files.insert("data/time".to_owned(), harness.store("1250 us"));
    job.command = ["bench.sh", "{V}", "{TEXT}/{N}"].map(str::to_owned).into();
    let mut round = round(Job::Command(job), [3]);
    round.sizes.insert("N".to_owned(), Value::Int(8));
    round.candidates[0].values.insert("TEXT".to_owned(), Value::Text("a b; $HOME".to_owned()));
    assert_eq!(harness.run(&round).expect(&[OK]).timing(0).time_ms, 1.25);
    assert_eq!(harness.lines("seen"), ["a b; $HOME/8", r#"{"TEXT":"a b; $HOME","V":3}"#]);
}

#[test]
fn failures_are_typed_and_carry_the_end_of_standard_error() {
    let harness = Harness::new();
    let job = harness.script(
        r#"case $1 in
        0) seq 100000 >&2; echo 1.5; exit 3;;
        1) echo 1,25;;
        2) echo 0;;
        3) echo '{"outcome": "wrong_result", "error": "off by one"}'; exit 1;;
        4) kill -9 0;;
        5) seq 300000; cat; echo 2;;
        esac"#,
    );
    let ran = harness.run(&round(Job::Command(job), 0..6));
    ran.expect(&[
        (Crash, "99999\n100000"),
        (LaunchError, "comma"),
        (LaunchError, "positive"),
        (WrongResult, "off by one"),
        (Crash, "SIGKILL"),
        OK,
    ]);
    assert_eq!(ran.timing(5).time_ms, 2.0);
}

#[test]
fn a_configuration_never_sees_what_another_one_built() {
    let harness = Harness::new();
    let job = harness.script("[ -e built ] || echo $1 > built; cat built");
    let ran = harness.run(&Round { purpose: Purpose::Finals, ..round(Job::Command(job), [1, 2]) });
    assert_eq!([ran.timing(0).time_ms, ran.timing(1).time_ms], [1.0, 2.0]);
    assert_eq!(harness.store.fetches.load(Ordering::Relaxed), 1);
    assert_eq!(std::fs::read_dir(harness.path("scratch space")).unwrap().count(), 0);
}

#[test]
fn a_missing_program_is_the_machines_fault_unless_the_task_should_bring_it() {
    let harness = Harness::new();
    let run = |program: &str| {
        harness.run(&round(Job::Command(CommandJob { command: vec![program.to_owned()], ..harness.script("") }), [0]))
    };
    run("no-such-interpreter").expect_unfit("no-such-interpreter");
    run("./forgotten.sh").expect(&[(LaunchError, "list it in `files`")]);
}

#[test]
fn files_that_are_missing_damaged_or_out_of_bounds_blame_no_configuration() {
    let harness = Harness::new();
    let with_file = |path: &str, hash| {
        let mut job = harness.script("echo 1");
        job.files.insert(path.to_owned(), hash);
        harness.run(&round(Job::Command(job), [0]))
    };
    let hash = FileHash::of(b"data");
    with_file("data", hash).expect_unfit("cannot fetch data");
    harness.store.files.lock().unwrap().insert(hash, b"date".to_vec());
    with_file("data", hash).expect_unfit("damaged");
    with_file("bench.sh/inside", harness.store("x")).expect_unfit("cannot write");
    for path in ["../../escaped".to_owned(), harness.path("escaped")] {
        with_file(&path, harness.store("x")).expect_unfit("does not stay inside");
    }
    assert_eq!(harness.lines("escaped"), [""; 0]);
}
