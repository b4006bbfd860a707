//! Two users whose campaigns have one name.

use tunefleet_common::campaign;
use tunefleet_tests::Folder;
use tunefleet_tests::servers::{Process, SchedulerProcess, request};

use crate::support::{finished, status};

/// Writes `file`, a campaign called `c` with a task for each time. None is measured until a file called `go` exists.
fn write(folder: &Folder, file: &str, times: &[u32]) {
    let script = format!("until [ -e {}/go ]; do sleep 0.05; done; echo $0", folder.path().display());
    let task = |(place, time)| {
        format!(
            "[[task]]\nname = 't{place}'\nbackend = 'command'\ncommand = ['sh', '-c', '{script}', '{time}']\n\
             timeout = '10m'\nparameters.X = [1, 2]\n"
        )
    };
    folder.write(file, format!("name = 'c'\n{}", times.iter().enumerate().map(task).collect::<String>()));
}

/// A server, and a first user who waits there for tasks with these times.
fn waiting_for(folder: &Folder, times: &[u32]) -> (SchedulerProcess, Process) {
    let scheduler = SchedulerProcess::start(folder.command("serve --state state --allow command"));
    write(folder, "first.toml", times);
    let first = Process::start(&mut folder.command(&format!("submit first.toml --wait --server {}", scheduler.url)));
    first.wait_for_log("Submitted");
    (scheduler, first)
}

#[test]
fn an_unrelated_file_is_refused_until_it_is_to_replace_and_then_the_first_wait_fails() {
    let folder = Folder::default();
    let (scheduler, mut first) = waiting_for(&folder, &[1]);
    let run = |arguments: &str| folder.run(&format!("{arguments} --server {}", scheduler.url));
    write(&folder, "second.toml", &[2]);
    let spec = campaign::load(&folder.path().join("second.toml")).unwrap().spec;
    let put = |query: &str| {
        request("PUT", &format!("{}/v1/campaigns/c{query}", scheduler.url), &[], &serde_json::to_vec(&spec).unwrap())
    };
    let tasks = || status(&scheduler, "c", |_| true)["tasks"][0]["id"].clone();
    let before = tasks();
    for (command, state) in [("pause", "is paused"), ("resume", "is running")] {
        run(command).exits(0);
        let said = run("submit second.toml").exits(2).stderr;
        assert!(said.contains(state) && said.contains("--replace"), "{said}");
    }
    assert_eq!([put("").status, put("?replace=false").status, put("?replace=perhaps").status], [409, 409, 400]);
    assert!(tasks() == before && first.is_running());

    run("submit second.toml --replace").exits(0);
    assert_eq!(first.wait(), Some(1));
    assert!(first.log().contains("was replaced"), "{}", first.log());
    run("submit first.toml").exits(2);
    run("submit first.toml --replace").exits(0);
    assert_eq!(put("?replace=true").json(200)["result"], "changed");

    // The name of a campaign that has ended is free.
    folder.write("go", "");
    assert_eq!(finished(&scheduler, "c")["latency_ms"], 2.0);
    assert_eq!(run("submit first.toml --wait --json").json()["latency_ms"], 1.0);
}

#[test]
fn a_wait_outlasts_an_amendment_but_fails_if_that_drops_one_of_its_tasks() {
    for (amended, code) in [(&[1, 2, 3][..], 0), (&[1, 3], 1)] {
        let folder = Folder::default();
        let (scheduler, mut first) = waiting_for(&folder, &[1, 2]);
        write(&folder, "second.toml", amended);
        folder.run(&format!("submit second.toml --server {}", scheduler.url)).exits(0);
        folder.write("go", "");
        assert_eq!(first.wait(), Some(code), "{}", first.log());
        assert_eq!(first.log().contains("ended without this file's task `t1`"), code == 1);
    }
}

#[test]
fn tune_takes_an_edit_of_the_only_task_of_an_unfinished_campaign() {
    let folder = Folder::default();
    drop(waiting_for(&folder, &[1]));
    write(&folder, "first.toml", &[2]);
    folder.write("go", "");
    assert_eq!(folder.run("tune first.toml --state state --json").json()["latency_ms"], 2.0);
}
