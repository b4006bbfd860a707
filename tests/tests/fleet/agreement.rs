//! Real measurers of which one is off, and an operator who voids it.

use serde_json::Value;
use tunefleet_tests::servers::{Process, TestFleet};

use crate::support::{finished, measurers};

/// The optimum of task `T` is `X = T`, at 1 ms, and the others are 2% apart. `PERCENT` is the measurer's own.
const SCRIPT: &str = "X=$1; echo $(( (100 + 2 * ((X + 24 - $2) % 24)) * $PERCENT ))e-4";

pub(crate) fn write_campaign(fleet: &TestFleet, tasks: u32) {
    fleet.folder.write("time.sh", SCRIPT);
    let task = |task| {
        format!(
            "[[task]]\nname = 't{task}'\nbackend = 'command'\ncommand = ['sh', 'time.sh', '{{X}}', '{task}']\n\
             files = ['time.sh']\nparameters.X = 'range(24)'\n"
        )
    };
    let stop = "stop = { task_patience = 'off', campaign_patience = 'off' }\n".to_owned();
    fleet.folder.write("c.toml", stop + &(0..tasks).map(task).collect::<String>());
}

pub(crate) fn measurer(fleet: &TestFleet, host: &str, percent: &str) -> Process {
    Process::start(fleet.command(&format!("measurer --allow command --host {host}")).env("PERCENT", percent))
}

#[track_caller]
fn assert_optimal(status: &Value) {
    for (number, task) in status["tasks"].as_array().unwrap().iter().enumerate() {
        assert_eq!((&task["best_config"]["X"], &task["confirmed"]), (&number.into(), &true.into()), "{task:#}");
    }
    assert!((status["latency_ms"].as_f64().unwrap() / 12.0 - 1.0).abs() < 0.02, "{status:#}");
}

#[test]
fn one_measurer_of_four_that_is_off_is_named_and_changes_no_winner() {
    for (percent, words) in [("70", "reads 30% lower"), ("130", "reads 30% higher")] {
        let fleet = TestFleet::default();
        let scheduler = fleet.scheduler();
        let _measurers = [("a", "100"), ("odd", percent), ("c", "100"), ("d", "100")]
            .map(|(host, percent)| measurer(&fleet, host, percent));
        measurers(&scheduler, |list| list.len() == 4);
        write_campaign(&fleet, 12);
        let submitted = fleet.run(&scheduler, "submit c.toml --wait --json");
        assert!(
            submitted.stderr.contains(&format!("warning: measurer `odd` (slot 0) {words}")),
            "{}",
            submitted.stderr
        );
        assert_optimal(&submitted.json());

        let table = fleet.run(&scheduler, "measurers").stdout;
        assert_eq!(Vec::from_iter(table.lines().filter(|line| line.contains("off: ")).map(|line| &line[..3])), ["odd"]);
        let metrics = scheduler.metrics();
        let off: Vec<&str> =
            metrics.lines().filter(|line| line.starts_with("tunefleet_measurer_off") && line.ends_with(" 1")).collect();
        assert!(off.len() == 1 && off[0].contains(r#"host="odd""#), "{off:?}");
    }
}

#[test]
fn voiding_a_node_reopens_what_its_pods_measured_and_survives_a_restart() {
    let fleet = TestFleet::default();
    let (mut scheduler, mut bad) = (fleet.scheduler(), measurer(&fleet, "node-1/pod-a", "70"));
    write_campaign(&fleet, 12);
    fleet.run(&scheduler, "submit c.toml --wait").exits(0);
    bad.terminate();

    assert!(fleet.run(&scheduler, "void --host node-2").exits(2).stderr.contains("`node-1/pod-a`"));
    let voided = fleet.run(&scheduler, "void --host node-1").exits(0).stdout;
    assert!(voided.contains("`c`: 288 results; it is running"), "{voided}");
    assert_eq!(fleet.run(&scheduler, "void --host node-1/pod-a --json").json()["result"], "unchanged");
    assert_eq!(fleet.run(&scheduler, "export --format trials").stdout, "");
    scheduler.restart();
    let _good = measurer(&fleet, "node-2", "100");
    assert_optimal(&finished(&scheduler, "c"));
    assert_eq!(fleet.run(&scheduler, "export --format best").json()["tasks"][0]["host"], "node-2");
    let history = fleet.run(&scheduler, "history t0").json_lines();
    assert_eq!((history.len(), history.iter().filter(|entry| entry["voided"] == true).count()), (48, 24));
}
