//! Campaigns for the fleet's tests, and the checks that they share.

use std::collections::BTreeSet;

use serde_json::Value;
use tunefleet_tests::Folder;
use tunefleet_tests::servers::{SchedulerProcess, TestFleet};

/// Settings under which only a budget ends a campaign.
pub(crate) const NO_EARLY_STOP: &str = "stop = { task_patience = 'off', campaign_patience = 'off' }\n\
                                policy = { search = 'random', round_size = 4, warm_start = false }\n";

/// Writes `NAME.toml`, which replays one task, `t`, at 50 to 60 ms a trial times `pace`.
pub(crate) fn write_replay(folder: &Folder, name: &str, trials: u64, pace: f64, more: &str) {
    folder.write_recording("recording.json", 100, |x, y| Some(50.0 + f64::from(x + y) / 20.0));
    let task = format!("[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'recording.json'\npace = {pace}\n");
    folder.write(
        &format!("{name}.toml"),
        format!("name = '{name}'\nbudget.trials = {trials}\n{more}\n{NO_EARLY_STOP}{task}"),
    );
}

/// Writes `NAME.toml`, whose one task, `t`, runs a shell script with a number as `$0`.
pub(crate) fn write_script(folder: &Folder, name: &str, trials: u64, script: &str, more: &str) {
    let task = format!(
        "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['sh', '-c', '{script}', '{{X}}']\ntimeout = '10m'\n\
         parameters.X = 'range(1, 5000)'\n{more}\n"
    );
    folder.write(&format!("{name}.toml"), format!("name = '{name}'\nbudget.trials = {trials}\n{NO_EARLY_STOP}{task}"));
}

pub(crate) fn trials(status: &Value) -> u64 {
    status["trials"].as_u64().unwrap()
}

#[track_caller]
pub(crate) fn status(scheduler: &SchedulerProcess, campaign: &str, condition: impl Fn(&Value) -> bool) -> Value {
    scheduler.wait_until(&format!("campaigns/{campaign}"), &format!("a change in `{campaign}`"), condition)
}

#[track_caller]
pub(crate) fn finished(scheduler: &SchedulerProcess, campaign: &str) -> Value {
    status(scheduler, campaign, |status| status["state"] == "finished")
}

#[track_caller]
pub(crate) fn measurers(scheduler: &SchedulerProcess, condition: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let list = |answer: &Value| answer["measurers"].as_array().unwrap().clone();
    list(&scheduler.wait_until("measurers", "a change in the measurers", |answer| condition(&list(answer))))
}

/// Waits for the end. The budget must be spent exactly, on distinct configurations, none of which is blamed.
#[track_caller]
pub(crate) fn ends_exactly(fleet: &TestFleet, scheduler: &SchedulerProcess, campaign: &str, budget: u64) -> Value {
    let status = finished(scheduler, campaign);
    let lines = fleet.run(scheduler, &format!("export {campaign} --format trials")).json_lines();
    let distinct: BTreeSet<String> = lines.iter().map(|line| format!("{}{}", line["task"], line["config"])).collect();
    assert_eq!([trials(&status), lines.len() as u64, distinct.len() as u64], [budget; 3]);
    assert_eq!(lines.iter().find(|line| line["outcome"] != "ok"), None);
    status
}
