//! What a real Prometheus sees.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};
use tunefleet_tests::servers::{Prometheus, TestFleet};
use tunefleet_tests::{Finished, wait_for};

#[test]
fn metrics_equal_the_status_with_odd_names_and_after_a_restart() {
    let (campaign, task) = ("../été \"x\" 100%?", "a/b\\n \\\"c\\ #");
    let fleet = TestFleet::default();
    let (mut scheduler, _measurer) = (fleet.scheduler(), fleet.measurer(""));
    let prometheus = Prometheus::start(&[&scheduler.url], &[]);
    fleet.folder.write_recording("r.json", 6, |x, y| (x != 2).then_some(f64::from(1 + x + y)));
    let text = format!(
        "name = '{campaign}'\nstop = {{ task_patience = 'off', campaign_patience = 'off' }}\n\
         [[task]]\nname = '{task}'\nweight = 3\nbackend = 'replay'\nrecording = 'r.json'\n"
    );
    fleet.folder.write("c.toml", text);
    let status = fleet.run(&scheduler, "submit c.toml --wait --json").json();
    let mut history = fleet.folder.command(&format!("history --server {}", scheduler.url));
    assert_eq!(Finished::from(history.args([campaign, task]).output().unwrap()).json_lines().len(), 36);

    let file = fleet.folder.write("metrics.txt", scheduler.metrics());
    let check = Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file).unwrap()).output();
    Finished::from(check.unwrap()).exits(0);

    let (of_task, number) = (&status["tasks"][0], |value: &Value| value.as_f64().unwrap());
    let is_scraped = || {
        for (series, expected) in [
            ("task_trials_total{outcome='ok'}", 30.0),
            ("task_trials_total{outcome='compile_error'}", 6.0),
            ("task_best_seconds", number(&of_task["best_ms"]) / 1e3),
            ("task_trials_since_gain", number(&of_task["trials_since_gain"])),
            ("task_retired{reason='exhausted'}", 1.0),
            ("campaign_latency_seconds", number(&status["latency_ms"]) / 1e3),
            ("campaign_trials_since_gain", number(&status["trials_since_gain"])),
            ("campaign_early_stopped", 0.0),
            ("campaign_gpu_seconds", number(&status["gpu_seconds"])),
            ("campaign_open_rounds", 0.0),
        ] {
            let is_equal = |(_, value): &(Value, f64)| (value - expected).abs() < 1e-9;
            let (labels, _) =
                wait_for(series, || prometheus.query(&format!("tunefleet_{series}")).pop().filter(is_equal));
            assert_eq!(labels["campaign"], campaign);
            assert_eq!(labels["task"], if series.starts_with("task") { json!(task) } else { Value::Null });
        }
    };
    is_scraped();
    assert_eq!(scheduler.process.terminate(), Some(0));
    wait_for("the series to go", || prometheus.query("tunefleet_leader").is_empty().then_some(()));
    scheduler.restart();
    is_scraped();
}
