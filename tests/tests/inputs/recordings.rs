//! Recordings as KTT and BAT write them, and those that were tuned for something other than time.

use serde_json::{Value, json};
use tunefleet_common::campaign;
use tunefleet_tests::Folder;

use crate::{edited, encodings};

const REPLAY: &str = "[[task]]\nname = 't'\nbackend = 'replay'\nrecording = 'r.json'\n";
/// A block size and its time in microseconds, in the order measured.
const RUN: [(u32, f64); 3] = [(32, 90.0), (128, 50.0), (64, 70.0)];

fn ktt_json() -> Value {
    let result = |(block, time): (u32, f64)| {
        let configuration = json!([{"Name": "B", "Value": block, "ValueType": "UnsignedInt"}]);
        json!({"KernelName": "k", "Status": "Ok", "TotalDuration": time, "Configuration": configuration})
    };
    json!({"Metadata": {"TimeUnit": "Microseconds"}, "Results": RUN.map(result)})
}

fn ktt_t4() -> Value {
    let result = |(block, time): (u32, f64)| {
        let measurements = json!([{"name": "time", "unit": "", "value": time}]);
        json!({"configuration": {"B": block.to_string()}, "objectives": ["time"], "measurements": measurements})
    };
    json!({"metadata": {"timeunit": "microseconds"}, "results": RUN.map(result)})
}

#[test]
fn either_of_ktts_formats_replays_with_a_default_given_as_a_number() {
    for (recording, best) in [(ktt_json(), json!(128)), (ktt_t4(), json!("128"))] {
        let folder = Folder::default();
        folder.write("r.json", recording.to_string());
        folder.write("c.toml", format!("{REPLAY}default = {{ B = 32 }}"));
        let finished = folder.run("tune c.toml --json");
        assert!(!finished.stderr.contains("warning"), "{finished:?}");
        let task = finished.json()["tasks"][0].take();
        assert_eq!((&task["best_config"]["B"], &task["best_ms"]), (&best, &json!(0.05)));
        assert!((task["default_ms"].as_f64().unwrap() - 0.09).abs() < 1e-12, "{task}");

        let log = folder.run("what-if r.json --json").json()["log"].take();
        assert_eq!((&log["trials"], &log["latency_ms"]), (&json!(3), &json!(0.05)));
        assert_eq!(log["tasks"][0]["trials_after_last_gain"], 1, "the file's order is kept");
    }
}

const BAT_CSV: &str = "\
,correctness,validity,objective,error,config.B,config.MODE,times.compile_time,times.runtimes,times.framework_time
0,1.0,Correct,0.003,no error,32,row,0.5,\"[0.002, 0.004]\",0
1,0.0,Compile exception,10000.0,\"a, b\",256,row,0,[],0
2,1.0,Correct,0.0021,no error,128,column,0.5,\"[0.001, 0.001]\",0
";

#[test]
fn bats_results_read_alike_however_they_were_saved() {
    let unfinished = format!("{BAT_CSV}3,1.0,Correct,0.0001,no error,64,row,0.5,\"[0.00");
    for form in encodings(BAT_CSV).into_iter().chain([unfinished.into()]) {
        let folder = Folder::default();
        folder.write("r.csv", form);
        folder.write("c.toml", REPLAY.replace("r.json", "r.csv") + "default = { B = 32, MODE = 'row' }");
        let finished = folder.run("tune c.toml --json");
        assert!(!finished.stderr.contains("warning"), "{finished:?}");
        let task = finished.json()["tasks"][0].take();
        assert_eq!(task["best_config"], json!({"B": 128, "MODE": "column"}));
        assert_eq!((&task["best_ms"], &task["default_ms"]), (&json!(1.0), &json!(3.0)));
        assert!(folder.run("export --format csv").stdout.contains("compile_error"));
        assert_eq!(folder.run("what-if r.csv --json").json()["log"]["trials"], 3);
    }
}

#[test]
fn what_is_odd_in_bats_results_is_named() {
    let folder = Folder::default();
    folder.write("c.toml", REPLAY.replace("r.json", "r.csv"));
    for (table, code, words) in [
        (edited(&edited(BAT_CSV, "0.003", "40"), "0.0021", "120"), 0, "tuned for `objective`"),
        (edited(BAT_CSV, "256,row,", ""), 2, "line 3: it has 8 cells for 10 columns"),
        (edited(BAT_CSV, "[0.002, 0.004]", "fast"), 2, "line 2: its `times.runtimes` needs a list"),
        (BAT_CSV.replace(',', ";"), 2, "with commas"),
    ] {
        folder.write("r.csv", table);
        for command in ["check c.toml", "what-if r.csv"] {
            let finished = folder.run(command).exits(code);
            assert!(format!("{}{}", finished.stdout, finished.stderr).contains(words), "{words}: {finished:?}");
        }
    }
}

#[test]
fn what_if_names_the_fault_of_a_damaged_recording() {
    let folder = Folder::default();
    let text = serde_json::to_string_pretty(&ktt_json()).unwrap();
    for (damaged, words) in [
        (text.replacen("90.0", "90.0.0", 1), "repair that place"),
        (text.replace("Microseconds", "Cycles"), "no unit of time"),
    ] {
        folder.write("r.json", damaged);
        assert!(folder.run("what-if r.json").exits(2).stderr.contains(words), "{words}");
    }
}

#[test]
fn a_replay_of_values_as_text_keeps_its_released_id() {
    let folder = Folder::default();
    folder.write("r.json", r#"{"results": [{"configuration": {"B": "16"}, "times": {"runtimes": [2]}}]}"#);
    let spec = campaign::load(&folder.write("c.toml", REPLAY)).unwrap().spec;
    assert_eq!(spec.tasks[0].id.to_string(), "22e5b0d1a5c1");
}

#[test]
fn a_ranking_that_is_not_the_tuners_own_is_pointed_out_everywhere() {
    let folder = Folder::default();
    let cache = json!({"1": {"time": 2, "GFLOPS/W": 50}, "2": {"time": 1, "GFLOPS/W": 10}});
    folder.write("r.json", json!({"tune_params_keys": ["A"], "objective": "GFLOPS/W", "cache": cache}).to_string());
    folder.write("c.toml", REPLAY);
    let seeded =
        "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['true']\nparameters.A = [1, 2]\nhistory = 'r.json'";
    folder.write("seeded.toml", seeded);
    let notice = "was tuned for `GFLOPS/W`, but tunefleet ranks it by time: its fastest configuration scores 10.0, in a \
                  range from 10.0 to 50.0";
    for command in ["check c.toml", "check seeded.toml", "what-if r.json", "tune c.toml", "status", "explain"] {
        let finished = folder.run(command).exits(0);
        assert!(format!("{}{}", finished.stdout, finished.stderr).contains(notice), "{command}: {finished:?}");
    }
    assert!(folder.run("status --json").json()["warnings"][0].as_str().unwrap().contains(notice));
}
