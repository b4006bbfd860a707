//! What a real Prometheus sees.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};
use tunefleet_tests::servers::{Prometheus, SchedulerProcess, TestFleet};
use tunefleet_tests::{Finished, repository, wait_for};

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

#[test]
fn the_alerts_count_each_trial_once_across_two_changes_of_leader() {
    let fleet = TestFleet::default();
    let (mut first, mut second) = (fleet.scheduler(), fleet.standby());
    let prometheus = Prometheus::start(&[&first.url, &second.url], &[]);
    fleet.folder.write_recording("r.json", 20, |x, y| Some(f64::from(1 + x + y)));
    let submit = |leader: &SchedulerProcess, trials: u32| {
        let settings = "policy.search = 'random'\nstop = { task_patience = 'off', campaign_patience = 'off' }";
        let task = "[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'r.json'";
        fleet.folder.write("c.toml", format!("budget.trials = {trials}\n{settings}\n{task}"));
        fleet.run(leader, "submit c.toml").exits(0);
    };
    // `increase` needs two samples of a leader before it counts anything.
    let is_scraped_twice = |leader: &SchedulerProcess, trials: u32| {
        let instance = leader.url.trim_start_matches("http://");
        let series = format!("tunefleet_task_trials_total{{outcome='ok', instance='{instance}'}}");
        let query = format!("{series} == {trials} and {series} offset 1s == {trials}");
        wait_for("the trials to be scraped", || prometheus.query(&query).pop());
    };
    submit(&first, 100);
    is_scraped_twice(&first, 0);
    let _measurer = fleet.measurer("");
    is_scraped_twice(&first, 100);
    let hand_over = |from: &mut SchedulerProcess, to: &SchedulerProcess, trials: u32| {
        assert_eq!(from.process.terminate(), Some(0));
        to.wait_to_lead();
        from.restart();
        is_scraped_twice(to, trials - 100);
        submit(to, trials);
        is_scraped_twice(to, trials);
    };
    hand_over(&mut first, &second, 200);
    hand_over(&mut second, &first, 300);

    let rules = std::fs::read_to_string(repository().join("charts/tunefleet/monitoring/alerts.yaml")).unwrap();
    let recent_trials = rules.lines().find_map(|line| line.trim().strip_prefix("/ ")).unwrap();
    // The subquery's step is shortened as the scrapes' is. `increase` extrapolates by up to one step.
    let counted = prometheus.query(&recent_trials.replace(":30s]", ":100ms]"))[0].1;
    assert!((300.0..315.0).contains(&counted), "{counted}");
    let for_each_leader = prometheus.query("sum(increase(tunefleet_task_trials_total[15m]))")[0].1;
    assert!(for_each_leader >= 400.0, "{for_each_leader}");
}

#[test]
fn an_ended_campaign_keeps_its_totals_after_its_task_series_go() {
    let fleet = TestFleet::default();
    let scheduler = SchedulerProcess::start(fleet.command("serve --keep-task-metrics 1"));
    scheduler.wait_to_lead();
    fleet.folder.write_recording("r.json", 3, |x, y| Some(f64::from(1 + x + y)));
    for name in ["ended", "paused"] {
        fleet.folder.write(
            "c.toml",
            format!("name = '{name}'\n[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'r.json'"),
        );
        fleet.run(&scheduler, "submit c.toml").exits(0);
    }
    fleet.run(&scheduler, "pause paused").exits(0);
    let _measurer = fleet.measurer("");
    scheduler.wait_until("campaigns/ended", "its end", |status| status["state"] == "finished");

    let has_tasks = |text: &str, campaign: &str| {
        text.lines()
            .any(|line| line.starts_with("tunefleet_task_") && line.contains(&format!("campaign=\"{campaign}\"")))
    };
    assert!(has_tasks(&scheduler.metrics(), "ended"), "the first scrape after the end has the last values");
    let text = wait_for("its task series to go", || Some(scheduler.metrics()).filter(|text| !has_tasks(text, "ended")));
    assert!(has_tasks(&text, "paused"));
    for line in [
        "tunefleet_campaign_trials{campaign=\"ended\"} 9",
        "tunefleet_campaign_state{campaign=\"ended\",state=\"finished\",stop_reason=\"all_retired\"} 1",
        "tunefleet_campaigns_ended 1",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
    }
}
