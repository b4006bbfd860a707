//! The least RabbitMQ rights of each login, as the manual gives them, and what happens without them.

use std::process::Command;

use tunefleet_tests::servers::{PASSWORD, Port, Process, SchedulerProcess, TestFleet, get};
use tunefleet_tests::{repository, wait_for};

use crate::support::{ends_exactly, write_script};

/// The configure, write and read patterns in the manual's row for this login.
fn documented_rights(fleet: &TestFleet, login: &str) -> Vec<String> {
    let manual = std::fs::read_to_string(repository().join("docs/fleet.md")).unwrap();
    let row = manual.lines().find(|line| line.starts_with(&format!("| {login} | `^"))).unwrap();
    row.split('`')
        .skip(1)
        .step_by(2)
        .map(|cell| cell.replace("\\|", "|").replace("NAMESPACE", &fleet.namespace))
        .collect()
}

/// A command that logs in as a new user of this name, and logs only errors.
fn as_user(fleet: &TestFleet, arguments: &str, user: &str, rights: &[String]) -> Command {
    let user = format!("{}-{user}", fleet.namespace);
    fleet.broker.control(&format!("add_user {user} {PASSWORD}"));
    fleet.broker.control(&format!("set_permissions {user} {}", rights.join(" ")));
    let mut command = fleet.command(&format!("{arguments} --log-level error"));
    command.env("TUNEFLEET_AMQP", fleet.broker.url().replace("tuner", &user));
    command
}

fn readiness(port: &Port) -> u16 {
    wait_for("the probes", || port.is_listening().then_some(()));
    get(&format!("http://127.0.0.1:{port}/readyz")).status
}

#[test]
fn the_documented_rights_are_enough() {
    let fleet = TestFleet::default();
    let scheduler = SchedulerProcess::start(as_user(&fleet, "serve", "s", &documented_rights(&fleet, "Scheduler")));
    let rights = documented_rights(&fleet, "Measurer");
    let measurer = Process::start(&mut as_user(&fleet, "measurer --allow command", "m", &rights));
    scheduler.wait_to_lead();
    // The pause needs a recall, and the second campaign a file.
    crate::isolation::start_hanging(&fleet, &scheduler);
    fleet.run(&scheduler, "pause hangs").exits(0);
    fleet.folder.write("time.txt", "1");
    write_script(&fleet.folder, "c", 4, "cat time.txt", "files = ['time.txt']");
    fleet.run(&scheduler, "submit c.toml").exits(0);
    ends_exactly(&fleet, &scheduler, "c", 4);
    assert_eq!([scheduler.process.log(), measurer.log()], ["", ""]);
}

#[test]
fn a_measurer_that_lacks_a_right_says_so_and_is_not_ready_until_it_has_it() {
    let fleet = TestFleet::default();
    let rights = documented_rights(&fleet, "Measurer");
    let lacks =
        [(0, "files"), (0, "reports"), (0, "rounds"), (1, "default"), (2, "rounds"), (2, "answers"), (2, "recalls")];
    let (port, user) = (Port::claim(), format!("{}-m", fleet.namespace));
    let mut command = as_user(&fleet, &format!("measurer --listen 127.0.0.1:{port}"), "m", &rights);
    let grant = |rights: &[String]| fleet.broker.control(&format!("set_permissions {user} {}", rights.join(" ")));
    for (position, (kind, queue)) in lacks.into_iter().enumerate() {
        let mut fewer = rights.clone();
        fewer[kind] = fewer[kind].replace(queue, "other");
        grant(&fewer);
        let measurer = Process::start(&mut command);
        measurer.wait_for_log("refuses this login");
        assert!(measurer.log().contains(queue), "{}", measurer.log());
        assert_eq!(readiness(&port), 503, "{fewer:?}");
        if position % 3 == 1 {
            grant(&rights);
            wait_for("the measurer to be ready", || (readiness(&port) == 200).then_some(()));
        }
    }
}

#[test]
fn a_wrong_password_or_virtual_host_and_a_scheduler_without_rights_are_errors() {
    let fleet = TestFleet::default();
    for url in [fleet.broker.url().replace(PASSWORD, "wrong"), format!("{}/nowhere", fleet.broker.url())] {
        for arguments in ["measurer", "serve --listen 127.0.0.1:0"] {
            let mut command = fleet.command(&format!("{arguments} --log-level error"));
            let mut process = Process::start(command.env("TUNEFLEET_AMQP", &url));
            process.wait_for_log("refuses this login");
            process.terminate();
        }
    }
    let scheduler = SchedulerProcess::start(as_user(&fleet, "serve", "m", &documented_rights(&fleet, "Measurer")));
    scheduler.process.wait_for_log("refuses this login");
}
