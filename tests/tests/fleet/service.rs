//! The commands, through a server.

use serde_json::{Value, json};
use tunefleet_tests::Folder;
use tunefleet_tests::servers::{Process, SchedulerProcess, TestFleet};

use crate::support::{NO_EARLY_STOP, ends_exactly, finished, measurers, status, trials, write_replay};

fn every_command(folder: &Folder, scheduler: &SchedulerProcess) {
    let run = |arguments: &str| folder.run(&format!("{arguments} --server {}", scheduler.url));
    write_replay(folder, "c", 20, 0.0, "");
    let first = run("submit c.toml --wait --json").json();
    assert_eq!((trials(&first), &first["stop_reason"]), (20, &json!("budget")));
    assert!(run("submit c.toml").exits(0).stdout.contains("unchanged"));
    assert_eq!(run("status --json").json()["tasks"], first["tasks"]);
    assert_eq!(run("export --format trials").json_lines().len(), 20);
    assert_eq!(run("history t").json_lines().len(), 20);
    assert!(run("export --format best").json().to_string().contains(first["tasks"][0]["id"].as_str().unwrap()));
    assert!(run("explain").exits(0).stdout.contains("budget"));
    assert_eq!(run("measurers --json").json()["measurers"].as_array().unwrap().len(), 1);

    write_replay(folder, "c", 10_000, 1.0, "");
    assert!(run("submit c.toml").exits(0).stdout.contains("Amended"));
    status(scheduler, "c", |status| trials(status) > 20);
    assert!(run("delete c").exits(2).stderr.contains("cancel it first"));
    run("pause").exits(0);
    for (command, reason) in [("retire t", json!("operator")), ("revive t", Value::Null)] {
        run(command).exits(0);
        assert_eq!(run("status --json").json()["tasks"][0]["reason"], reason);
    }
    for (command, state) in [("resume", "running"), ("pause", "paused"), ("cancel", "cancelled")] {
        run(command).exits(0);
        assert_eq!(run("list --json").json()["campaigns"][0]["state"], state);
    }
    assert!(run("status nothing").exits(2).stderr.contains("did you mean `c`"));
    run("delete c").exits(0);
    assert_eq!(run("list --json").json(), json!({"campaigns": []}));
}

#[test]
fn every_command_works_on_a_fleet() {
    let fleet = TestFleet::default();
    let (scheduler, measurer) = (fleet.scheduler(), fleet.measurer(""));
    every_command(&fleet.folder, &scheduler);
    assert!(measurer.log().contains("backend=replay"), "{}", measurer.log());
    assert!(scheduler.process.log().contains(r#"task="t""#), "{}", scheduler.process.log());
}

#[test]
fn every_command_works_on_a_served_folder() {
    let folder = Folder::default();
    let mut scheduler = SchedulerProcess::start(folder.command("serve --state state"));
    every_command(&folder, &scheduler);
    assert_eq!(scheduler.process.terminate(), Some(0));
}

#[test]
fn files_of_any_size_reach_measurers_and_go_with_their_last_campaign() {
    let fleet = TestFleet::default();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    fleet.folder.write("data.bin", (0..18 << 20).map(|at: u32| (at % 251) as u8).collect::<Vec<_>>());
    fleet.folder.write("include/scale.h", "#define SCALE 2\n");
    fleet.folder.write("k.c", "#include \"include/scale.h\"\nvoid k(float *y) { y[0] = SCALE; }\n");
    let tasks = "[[task]]\nname = 'big'\nbackend = 'command'\ncommand = ['stat', '-c%s', 'data.bin']\n\
                 files = ['data.bin']\nparameters.X = [1]\n\
                 [[task]]\nname = 'k'\nbackend = 'c'\nsource = 'k.c'\nkernel = 'k'\nparameters.X = [1]\n\
                 arguments = [{ name = 'y', type = 'f32', length = 1, access = 'write' }]\n";
    for name in ["a", "b"] {
        fleet.folder.write("c.toml", format!("name = '{name}'\n{NO_EARLY_STOP}{tasks}"));
        fleet.run(&scheduler, "submit c.toml").exits(0);
        assert_eq!(ends_exactly(&fleet, &scheduler, name, 2)["tasks"][0]["best_ms"], f64::from(18 << 20));
    }
    let stored = || fleet.redis.call::<Vec<String>>(&["KEYS", "*:file:*"]).len();
    assert_eq!(stored(), 3);
    for (name, left) in [("a", 3), ("b", 0)] {
        fleet.run(&scheduler, &format!("delete {name}")).exits(0);
        assert_eq!(stored(), left);
    }
}

/// The slow suite runs this on RabbitMQ 4, which takes no message over 16 MiB.
#[test]
fn a_round_too_long_for_one_message_is_made_smaller() {
    let fleet = TestFleet::default();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    let task = format!(
        "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['echo', '{{X}}']\n\
         parameters = {{ X = 'range(1, 301)', PAD = ['{}'] }}",
        "x".repeat(60_000)
    );
    let rules = NO_EARLY_STOP.replace("round_size = 4", "round_size = 300");
    fleet.folder.write("c.toml", format!("name = 'c'\nbudget.trials = 300\n{rules}{task}"));
    fleet.run(&scheduler, "submit c.toml").exits(0);
    ends_exactly(&fleet, &scheduler, "c", 300);
    let journal: Vec<String> = fleet.redis.call(&["LRANGE", &format!("{{{}}}:journal:c", fleet.namespace), "0", "-1"]);
    assert_eq!(journal.concat().matches(r#""purpose":"trials""#).count(), 3);
}

#[test]
fn one_commands_variables_do_not_break_another() {
    let fleet = TestFleet::default();
    let mut serve = fleet.command("serve");
    serve.env("TUNEFLEET_STATE", "unused").env("TUNEFLEET_PORT", "tcp://127.0.0.1:1");
    let scheduler = SchedulerProcess::start(serve);
    let taken = scheduler.url.trim_start_matches("http://");
    let _measurer = Process::start(fleet.command("measurer").env("TUNEFLEET_LISTEN", taken));
    measurers(&scheduler, |all| all.len() == 1);
    assert!(!fleet.folder.path().join("unused").exists());

    let on_folder = SchedulerProcess::start(fleet.command("serve --state state"));
    write_replay(&fleet.folder, "c", 5, 0.0, "");
    fleet.run(&on_folder, "submit c.toml").exits(0);
    finished(&on_folder, "c");
    assert_eq!(fleet.folder.run("status --state state --json").json()["trials"], 5);
    fleet.folder.run(&format!("serve --state s --amqp {} --redis {}", fleet.broker.url(), fleet.redis.url())).exits(2);
}
