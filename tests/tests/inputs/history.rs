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

/// A T4 file with each of these configurations, whose times are 1, 2, 3 and so on.
fn timed_in_order(configs: impl IntoIterator<Item = Value>) -> String {
    let result = |(config, time): (Value, u32)| json!({"configuration": config, "times": {"runtimes": [time]}});
    json!({"results": configs.into_iter().zip(1..).map(result).collect::<Vec<_>>()}).to_string()
}

fn load_seeded(parameters: &str, history: &str) -> campaign::Loaded {
    let folder = Folder::default();
    folder.write("h.json", history);
    let task = "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['true']\nhistory = 'h.json'";
    campaign::load(&folder.write("c.toml", format!("{task}\nparameters = {{ {parameters} }}"))).unwrap()
}

#[test]
fn values_as_text_guide_as_the_values_themselves_do() {
    let parameters = "B = [16, 32, 128], F = [false, true], R = [0.5, 1.5], L = ['1', 'row']";
    let seeded = |blocks: [Value; 4], flags: [Value; 2], ratios: [Value; 2], one: Value| {
        let layouts = [one, json!("row")];
        let config =
            |at: usize| json!({"B": blocks[at % 4], "F": flags[at % 2], "R": ratios[at / 4], "L": layouts[at / 4]});
        let mut loaded = load_seeded(parameters, &timed_in_order((0..8).map(config)));
        assert_eq!(loaded.warnings, [""; 0]);
        let history = loaded.spec.tasks[0].history.remove(0);
        (history.space, history.results)
    };
    let typed = seeded(
        [16, 32, 64, 128].map(Value::from),
        [false, true].map(Value::from),
        [0.5, 1.5].map(Value::from),
        json!("1"),
    );
    for flags in [["0", "1"], ["false", "true"], ["False", "True"]] {
        let blocks = ["16", "32", "64", "128"].map(Value::from);
        assert_eq!(seeded(blocks, flags.map(Value::from), ["0.500000", "1.5"].map(Value::from), json!(1)), typed);
    }
}

#[test]
fn a_history_that_guides_less_than_it_seems_to_says_why() {
    let history = timed_in_order((0..6).map(|at| json!({"B": 4 << at, "L": (["row", "col"][at % 2]), "w": at})));
    let flat = (2..=6).fold(history.clone(), |text, time| text.replace(&format!("[{time}]"), "[1]"));
    let failed = history.replace(r#""times""#, r#""invalidity":"compile","times""#);
    for (parameters, history, is_kept, words) in [
        (
            "L = ['ROW', 'COL']",
            &history,
            false,
            r#"its `L` is ["col", "row"], which says nothing of the task's ["COL", "ROW"]"#,
        ),
        ("B = [1, 2, 4]", &history, false, "guides nothing, and is left out; its `B` is [4, 8, 16, 32, 64, 128]"),
        ("B = [4, 8], L = [0, 1]", &history, true, "guides only some of the parameters; its `L`"),
        ("B = [4, 8], W = [0, 1]", &history, true, "it has `w`, where the task has `W`"),
        ("B = [4, 8]", &flat, false, "all of its times are equal"),
        ("B = [4, 8]", &failed, false, "every configuration in it failed"),
    ] {
        let loaded = load_seeded(parameters, history);
        assert!(matches!(&loaded.warnings[..], [warning] if warning.contains(words)), "{:?}", loaded.warnings);
        assert_eq!(loaded.spec.tasks[0].history.len(), usize::from(is_kept), "{words}");
    }
}

#[test]
fn a_short_historys_fastest_configuration_is_tried_first() {
    let folder = folder();
    folder.write("short.json", timed_in_order([json!({"x": "31", "y": "9"}), json!({"x": "4", "y": "30"})]));
    assert_eq!(best_ms(&tune(&folder, ("short", 0), "history = 'short.json'")), 100.0 * bowl(31, 9));
}

#[test]
fn equal_tasks_keep_each_others_histories() {
    let folder = folder();
    folder.write("t4.json", t4_results());
    let task =
        |file| format!("[[task]]\nname = '{file}'\nbackend = 'replay'\nrecording = 'ours.json'\nhistory = '{file}'\n");
    folder.write("short.json", timed_in_order([json!({"x": 31, "y": 9})]));
    let text = task("earlier.json") + "configs = [{ x = 1, y = 2 }]\n" + &task("t4.json") + &task("short.json");
    let spec = campaign::load(&folder.write("c.toml", text)).unwrap().spec;
    let first: Vec<&[u32]> = spec.tasks[0].first_configs.iter().map(|config| &*config.0).collect();
    assert_eq!((first, spec.tasks[0].listed_configs().len()), (vec![&[1, 2][..], &[31, 9]], 1));
    assert_eq!(
        spec.tasks[0].history.iter().map(|history| &history.file).collect::<Vec<_>>(),
        ["earlier.json", "t4.json"]
    );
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
