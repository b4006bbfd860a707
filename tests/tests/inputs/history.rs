//! Seeding a task's search with another tuner's measurements.

use serde_json::{Value, json};
use tunefleet_common::campaign;
use tunefleet_tests::Folder;
use tunefleet_tests::servers::Scheduler;

use crate::{encodings, gzip, public_data};

const TRIALS: u32 = 3;
const SEEDS: [u32; 4] = [0, 1, 2, 3];

/// A rugged bowl whose floor is at (31, 9).
fn bowl(x: u32, y: u32) -> f64 {
    let ripple = f64::from((x * 7 + y * 13) % 5) / 100.0;
    1.0 + (f64::from(x) - 31.0).abs() / 10.0 + (f64::from(y) - 9.0).abs() / 10.0 + ripple
}

/// Our device is a hundred times slower than the one behind `earlier.json`, so a borrowed time would show.
fn folder() -> Folder {
    let folder = Folder::default();
    folder.write_recording("ours.json", 40, |x, y| Some(100.0 * bowl(x, y)));
    folder.write_recording("earlier.json", 40, |x, y| (x > 0).then(|| bowl(x, y)));
    folder
}

/// With `warm_start` off, campaigns in one folder learn nothing from each other.
fn write_campaign(folder: &Folder, (name, seed): (&str, u32), trials: u32, lines: &str) {
    let settings =
        format!("name = '{name}-{seed}'\nseed = {seed}\nbudget.trials = {trials}\npolicy.warm_start = false");
    let task = "[[task]]\nname = 'kernel'\nbackend = 'replay'\nrecording = 'ours.json'";
    folder.write("campaign.toml", format!("{settings}\n{task}\n{lines}"));
}

fn tune(folder: &Folder, run: (&str, u32), lines: &str) -> Value {
    write_campaign(folder, run, TRIALS, lines);
    folder.run("tune campaign.toml --json").json()
}

fn best_ms(status: &Value) -> f64 {
    status["tasks"][0]["best_ms"].as_f64().unwrap()
}

fn mean(for_each_seed: impl IntoIterator<Item = f64>) -> f64 {
    for_each_seed.into_iter().sum::<f64>() / SEEDS.len() as f64
}

/// As KTT writes them, in microseconds.
fn t4_results() -> String {
    let result = |(x, y)| {
        let time = json!({"name": "TotalDuration", "value": 1e3 * bowl(x, y), "unit": "Microseconds"});
        json!({"configuration": {"x": x, "y": y, "extra": 1}, "invalidity": "correct", "measurements": [time]})
    };
    let results: Vec<Value> =
        (1..40).step_by(3).flat_map(|x| (0..40).step_by(3).map(move |y| (x, y))).map(result).collect();
    json!({"results": results}).to_string()
}

#[test]
fn a_history_guides_the_search_and_lends_no_time() {
    let folder = folder();
    folder.write("résultats T4.json.gz", gzip(&encodings(&t4_results())[2]));
    let cold = SEEDS.map(|seed| tune(&folder, ("cold", seed), ""));
    assert!(mean(cold.iter().map(best_ms)) > 130.0, "{cold:?}");
    for (name, file) in [("cache", "earlier.json"), ("t4", "résultats T4.json.gz")] {
        let runs = SEEDS.map(|seed| tune(&folder, (name, seed), &format!("history = ['{file}']")));
        assert!((100.0..115.0).contains(&mean(runs.iter().map(best_ms))), "{runs:?}");
        let name = format!("{name}-0");
        let task = &runs[0]["tasks"][0];
        assert_eq!((&task["id"], &task["seeded_from"]), (&cold[0]["tasks"][0]["id"], &json!([file])));
        assert_eq!((&task["trials"], &task["reused"]), (&TRIALS.into(), &0.into()));
        assert_eq!(folder.run(&format!("history {name} --task kernel")).json_lines().len(), TRIALS as usize);
        assert!(folder.run(&format!("explain {name}")).exits(0).stdout.contains("seeded"));
        assert!(folder.run(&format!("status {name}")).exits(0).stdout.contains("1 task seeded"));
    }
}

#[test]
fn a_submitted_campaign_carries_its_history() {
    let (client, server) = (folder(), Folder::default());
    let scheduler = Scheduler::start(server.command("serve --state state"));
    scheduler.wait_to_lead();
    let submit = |run: (&str, u32), trials: u32, lines: &str| {
        write_campaign(&client, run, trials, lines);
        best_ms(&client.run(&format!("submit campaign.toml --server {} --wait --json", scheduler.url)).json())
    };
    let cold = mean(SEEDS.map(|seed| submit(("kept", seed), TRIALS, "")));
    let seeded = mean(SEEDS.map(|seed| submit(("seeded", seed), TRIALS, "history = 'earlier.json'")));
    assert!(cold > 130.0 && (100.0..115.0).contains(&seeded), "{seeded} against {cold}");
    let amended = mean(SEEDS.map(|seed| submit(("kept", seed), TRIALS + 2, "history = 'earlier.json'")));
    assert!((100.0..120.0).contains(&amended), "{amended}");
}

#[test]
fn a_long_history_keeps_the_fastest_that_the_task_can_take() {
    let folder = folder();
    let task = "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['true']\nhistory = 'earlier.json'\n";
    let path = folder.write("campaign.toml", format!("{task}parameters = {{ x = 'range(20)', y = 'range(40)' }}"));
    let loaded = campaign::load(&path).unwrap();
    assert!(loaded.files.is_empty(), "the file itself does not travel");
    let results = &loaded.spec.tasks[0].history[0].results;
    assert_eq!((results.len(), &*results[0].0.0, results[0].1), (512, &[19, 9][..], Some(bowl(19, 9))));
    assert!(results.iter().all(|(config, _)| config.0[0] < 20) && results.iter().any(|(_, time)| time.is_none()));

    let mut spec = loaded.spec;
    spec.validate_while(|| true).unwrap();
    spec.tasks[0].history[0].results[0].0.0[0] = 40;
    assert!(spec.validate_while(|| true).unwrap_err().to_string().contains("`history`"));
}

#[test]
fn a_history_that_cannot_help_is_named() {
    let folder = folder();
    folder.write_recording("short.json", 2, |_, _| Some(1.0));
    folder.write("other.json", t4_results().replace("\"x\"", "\"a\"").replace("\"y\"", "\"b\""));
    folder.write("cycles.json", t4_results().replace("Microseconds", "Cycles"));
    for (file, code, words) in [
        ("earlyer.json", 2, "did you mean `earlier.json`?"),
        ("other.json", 2, "it has a, b"),
        ("cycles.json", 2, "no unit of time"),
        ("short.json", 0, "too short"),
        ("ours.json", 0, "own recording"),
    ] {
        write_campaign(&folder, ("c", 0), TRIALS, &format!("history = ['{file}']"));
        let finished = folder.run("check campaign.toml").exits(code);
        assert!(finished.stderr.contains(words), "{finished:?}");
    }
    let task = "[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'ours.json'\nhistory = 'earlier.json'";
    folder.write("random.toml", format!("budget.trials = 1\npolicy.search = 'random'\n{task}"));
    let finished = folder.run("tune random.toml --json");
    assert!(finished.stderr.contains("no effect"), "{finished:?}");
    assert_eq!(finished.json()["tasks"][0]["seeded_from"], Value::Null);
}

#[test]
#[ignore = "slow: reads the public T4 results"]
fn public_results_come_in_milliseconds() {
    let folder = Folder::default();
    for (name, parameters) in [
        ("coulomb_2080Ti_T4", "Z_ITERATIONS = [1, 2, 4, 8, 16, 32]"),
        ("convolution_milo_A100_T4", "tile_size_x = [1, 2, 3, 4]"),
    ] {
        let history = public_data(&format!("formats/{name}.json.gz"));
        let task = "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['true']";
        let path = folder.write("c.toml", format!("{task}\nhistory = {history:?}\nparameters = {{ {parameters} }}"));
        let fastest = campaign::load(&path).unwrap().spec.tasks[0].history[0].results[0].1.unwrap();
        assert!((0.1..5.0).contains(&fastest), "{name}: {fastest}");
    }
}
