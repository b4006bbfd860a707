//! No child outlives its timeout, a request to stop, or us.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};

use super::*;

/// Leaves a child, a child in its own session, and a daemon whose parent has gone, and lists all four processes.
fn spawner(list: &str) -> String {
    format!(
        "sleep 300 & echo $! >> {list}; setsid sleep 300 & echo $! >> {list}
         (setsid sleep 300 & echo $! >> {list}); echo $$ >> {list}"
    )
}

fn all_gone(pids: &[String]) -> bool {
    pids.iter().all(|pid| !std::path::Path::new("/proc").join(pid).exists())
}

#[test]
fn a_command_that_ends_leaves_nothing_running() {
    let harness = Harness::new();
    harness.run(&round(Job::Command(harness.script(&format!("{}; echo 1", spawner("@/pids")))), [0])).expect(&[OK]);
    assert_eq!(harness.lines("pids").len(), 12);
    assert!(all_gone(&harness.lines("pids")));
}

#[test]
fn hangs_are_ended_from_outside_even_if_they_ignore_signals_or_flood_their_output() {
    let harness = Harness::new();
    let mut job = harness.script("trap '' TERM INT; yes");
    job.timeouts.run_seconds = 0.2;
    harness.run(&round(Job::Command(job), [0])).expect(&[(Outcome::Timeout, "more than 200ms")]);

    let mut kernel = harness.kernel("k.c", "void f(int n, float *x, volatile float *y) { for (;;) *y = 1; }");
    kernel.timeouts.run_seconds = 0.2;
    harness.run(&round(Job::C(kernel), [0])).expect(&[(Outcome::Timeout, "the kernel ran for more than 200ms")]);
}

#[test]
fn a_stop_kills_the_running_candidate_and_hands_it_back() {
    let harness = Harness::new();
    let job = harness.script(&format!("[ $1 = 0 ] && echo 1 && exit; {}; wait", spawner("@/pids")));
    let stop = Stop::default();
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the command started", || harness.lines("pids").len() == 4);
            stop.request();
        });
        harness.run_until(&round(Job::Command(job), 0..3), &stop)
    });
    assert_eq!((ran.end, ran.measurements.len()), (RoundEnd::HandedBack, 1));
    assert!(all_gone(&harness.lines("pids")));
}

#[test]
fn a_long_round_finishes_one_candidate_and_hands_back_the_rest() {
    let harness = Harness::with(|host| host.round_limit = Duration::ZERO);
    for script in ["echo 1", "exit 1"] {
        let ran = harness.run(&round(Job::Command(harness.script(script)), 0..3));
        assert_eq!((ran.end, ran.measurements.len()), (RoundEnd::HandedBack, 1));
    }
}

/// Runs itself again as a measurer that can be killed, and has secrets to keep.
#[test]
fn children_get_no_secrets_and_die_with_us() {
    const FOLDER: &str = "TUNEFLEET_TEST_FOLDER";
    if let Ok(folder) = std::env::var(FOLDER) {
        let harness = Harness::new();
        assert_eq!(rustix::process::dumpable_behavior().unwrap(), rustix::process::DumpableBehavior::NotDumpable);
        let seen = r#"echo "$TUNEFLEET_TEST_FOLDER,$MY_TOKEN,$MY_BROKER,$MY_SETTING""#;
        let script = format!("cd {folder}; trap 'touch interrupted' INT; {seen} > seen; {}; wait", spawner("pids"));
        harness.run(&round(Job::Command(harness.script(&script)), [0]));
        return;
    }
    for signal in [Signal::KILL, Signal::INT] {
        let harness = Harness::new();
        let mut measurer = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "tests::processes::children_get_no_secrets_and_die_with_us"])
            .envs([(FOLDER, harness.path("")), ("TMPDIR", harness.path(""))])
            .envs([("MY_TOKEN", "made-up"), ("MY_BROKER", "amqp://made:up@localhost"), ("MY_SETTING", "kept")])
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        eventually("the command started", || harness.lines("pids").len() == 4);
        // A terminal signals the whole group.
        rustix::process::kill_process_group(Pid::from_child(&measurer), signal).unwrap();
        // A shell starts its background jobs with SIGINT ignored, and the tests may be one.
        measurer.kill().unwrap();
        measurer.wait().unwrap();
        eventually("every descendant died", || all_gone(&harness.lines("pids")));
        assert_eq!(harness.lines("seen"), [",,,kept"]);
        assert!(!std::fs::exists(harness.path("interrupted")).unwrap());
    }
}

#[test]
fn a_script_that_is_still_open_for_writing_runs_once_it_is_closed() {
    let harness = Harness::new();
    let path = harness.path("busy.sh");
    write_script(&path, "exit 7");
    let writer = std::fs::OpenOptions::new().append(true).open(&path).unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        drop(writer);
    });
    let mut child = crate::process::Child::spawn(crate::process::command(&path, harness.folder.path()), &[]).unwrap();
    let event = child.wait(None, Duration::from_secs(60), &Stop::default()).unwrap();
    assert!(matches!(event, crate::process::ChildEvent::Exited(status) if status.code() == Some(7)), "{event:?}");
}
