//! Many campaigns on many measurers.

use serde_json::Value;
use tunefleet_tests::servers::{Process, TestFleet};

use crate::support::{ends_exactly, measurers, status, trials, write_replay, write_script};

#[test]
fn rounds_wait_for_their_class_and_backend_and_say_so() {
    let fleet = TestFleet::default();
    let scheduler = fleet.scheduler();
    let measurer = |class: &str, arguments: &str, time_ms: &str| {
        let mut command = fleet.command(&format!("measurer {arguments}"));
        Process::start(command.env("TUNEFLEET_DEVICE_CLASS", class).env("TIME_MS", time_ms))
    };
    let odd = "Été \"2\" a/b #*";
    let _others = [measurer("small", "--allow command", "7"), measurer(odd, "", "9")];
    measurers(&scheduler, |all| all.len() == 2);
    write_script(&fleet.folder, "c", 6, "echo $TIME_MS", &format!("device = '{odd}'"));
    assert!(fleet.run(&scheduler, "submit c.toml").exits(0).stderr.contains("no live measurer offers `command`"));
    assert!(
        scheduler.metrics().lines().any(|line| line.starts_with("tunefleet_demand_rounds") && !line.ends_with(" 0"))
    );

    let _right = measurer(odd, "--allow command", "3");
    ends_exactly(&fleet, &scheduler, "c", 6);
    assert!(fleet.run(&scheduler, "export --format trials").json_lines().iter().all(|line| line["time_ms"] == 3.0));
}

#[test]
fn a_newcomer_gets_its_share_and_no_back_pay() {
    let fleet = TestFleet::default();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer(""));
    write_replay(&fleet.folder, "old", 10_000, 0.2, "");
    write_replay(&fleet.folder, "young", 10_000, 0.2, "share = 3");
    fleet.run(&scheduler, "submit old.toml").exits(0);
    status(&scheduler, "old", |status| trials(status) > 100);
    fleet.run(&scheduler, "submit young.toml").exits(0);
    // One answer holds both counts, so that no delay of this test comes between them.
    let counts = |least: f64| {
        let counts = |list: &Value| [0, 1].map(|campaign| trials(&list["campaigns"][campaign]) as f64);
        counts(&scheduler.wait_until("campaigns", "trials", |list| counts(list)[1] >= least))
    };
    let early = counts(1.0);
    let late = counts(early[1] + 240.0);
    let ratio = (late[1] - early[1]) / (late[0] - early[0]);
    assert!((2.3..4.0).contains(&ratio), "{early:?} {late:?}");
}

#[test]
fn one_hot_task_fills_many_measurers() {
    let fleet = TestFleet::default();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--slots 16"));
    write_replay(&fleet.folder, "c", 10_000, 50.0, "");
    fleet.run(&scheduler, "submit c.toml").exits(0);
    measurers(&scheduler, |all| all.len() == 16 && all.iter().all(|one| one["state"] == "busy"));
}
