use std::path::PathBuf;

use super::cache::RecordingCache;
use super::*;
use crate::ids::FileHash;
use crate::text::tests::gzip;

const HEADER: &str = r#"{"kernel_name": "blur", "device_name": "Some GPU", "tune_params_keys": ["y", "x"], "cache": {"#;
const FIRST: &str = r#""8,2": {"y": 8, "x": 2, "time": 1.5, "times": [1.0, NaN, 2.0], "compile_time": 250}"#;
const SECOND: &str = r#""16,1": {"y": 16, "x": 1, "time": -Infinity, "note": "a \"}\" NaN", "more": -1.5e3}"#;

fn parse(text: &str) -> Recording {
    Recording::parse(text.as_bytes()).unwrap()
}

fn cache(entries: &str) -> String {
    format!("{HEADER}\n{entries}}}\n}}")
}

fn refusal(text: &str) -> String {
    Recording::parse(text.as_bytes()).unwrap_err().to_string()
}

fn outcomes(recording: &Recording) -> Vec<Result<f64, Outcome>> {
    recording.entries.iter().map(|entry| entry.result.clone().map_err(|failure| failure.outcome)).collect()
}

#[test]
fn reads_a_cache_plain_or_packed() {
    let text = cache(&format!("{FIRST},\n{SECOND}"));
    let recording = parse(&text);
    assert_eq!(recording.kernel_name.as_deref(), Some("blur"));
    assert_eq!(recording.device_name.as_deref(), Some("Some GPU"));
    let expected = Entry { result: Ok(1.5), samples_ms: vec![1.0, 2.0], compile_seconds: 0.25 };
    assert_eq!(recording.entry(&Config::from_iter([1, 0])), Some(&expected));
    assert_eq!(recording.entry(&Config::from_iter([0, 0])), None);
    assert_eq!(Recording::parse(&gzip(text.as_bytes())).unwrap(), recording);
}

#[test]
fn the_space_depends_on_neither_order_nor_times() {
    let other = cache(r#""16,1": {"time": 3}, "8,2": {"time": "RuntimeFailedConfig"}"#);
    assert_eq!(parse(&other).space, parse(&cache(&format!("{FIRST},{SECOND}"))).space);
}

#[test]
fn a_file_cut_anywhere_gives_its_complete_entries() {
    let text = cache(&format!("{FIRST},\n{SECOND}"));
    let ends = [FIRST, SECOND].map(|entry| text.find(entry).unwrap() + entry.len());
    for length in 0..=text.len() {
        let read = Recording::parse(&text.as_bytes()[..length]).map_or(0, |recording| recording.entries.len());
        assert_eq!(read, ends.iter().filter(|&&end| end <= length).count(), "{}", &text[..length]);
    }
}

#[test]
fn damage_in_the_middle_is_refused_with_its_line() {
    for damaged in [r#""4,4": {"time: 1}"#, r#""4,4": {"time": 1"#, r#""4,4": {"time": 1]"#] {
        let error = refusal(&format!("{HEADER}\n{FIRST},\n{damaged}\n{SECOND},"));
        assert!(error.contains("line 3") || error.contains("line 4"), "{error}");
    }
}

#[test]
fn every_spelling_of_a_failure_is_one() {
    let spellings = [
        (r#""time": "CompilationFailedConfig""#, Outcome::CompileError),
        (r#""time": "RuntimeFailedConfig""#, Outcome::LaunchError),
        (r#""time": "InvalidConfig""#, Outcome::LaunchError),
        (r#""time": 2, "__error__": "CompilationFailedConfig""#, Outcome::CompileError),
        (r#""GFLOP/s": "CompilationFailedConfig""#, Outcome::CompileError),
    ];
    let times = ["1e20", "0", "-1.5", "NaN", "Infinity", "1e999", "null"].map(|time| format!(r#""time": {time}"#));
    for (fields, outcome) in spellings.into_iter().chain(times.iter().map(|time| (&**time, Outcome::LaunchError))) {
        assert_eq!(outcomes(&parse(&cache(&format!(r#""1,1": {{{fields}}}"#)))), [Err(outcome)], "{fields}");
    }
}

#[test]
fn values_in_keys_keep_their_types() {
    let recording = parse(
        r#"{"tune_params": {"a": ["4", "p,q"], "b": [], "c": []},
            "cache": {"4,True,1.0": {"time": 1}, "p,q,False,0.5": {"time": 2}, "r,False,10": {"time": 3}}}"#,
    );
    let values: Vec<_> = recording.space.parameters.iter().map(|parameter| &parameter.values).collect();
    assert_eq!(serde_json::to_string(&values).unwrap(), r#"[["4","p,q","r"],[false,true],[0.5,1.0,10]]"#);
}

#[test]
fn t4_times_come_in_milliseconds() {
    let ktt = parse(
        r#"{"results": [
          {"configuration": {"N": 1}, "times": {"compilation_time": 500000}, "invalidity": "compile"},
          {"configuration": {"N": 2}, "times": {"runtimes": [2000]}, "invalidity": "correct",
           "measurements": [{"name": "TotalDuration", "value": 2000, "unit": "Microseconds"}]},
          {"configuration": {"N": 3}, "invalidity": "correctness"}]}"#,
    );
    assert_eq!(outcomes(&ktt), [Err(Outcome::CompileError), Ok(2.0), Err(Outcome::WrongResult)]);
    assert_eq!((ktt.entries[0].compile_seconds, &ktt.entries[1].samples_ms[..]), (0.5, &[2.0][..]));

    let kernel_tuner = parse(
        r#"{"metadata": {"timeunit": "seconds"}, "results": [
          {"configuration": {"N": 1}, "times": {"compilation": 2}, "objectives": ["GB/s"],
           "measurements": [{"name": "GB/s", "value": 90, "unit": ""}, {"name": "time", "value": 0.5, "unit": ""}]}]}"#,
    );
    assert_eq!((outcomes(&kernel_tuner), kernel_tuner.entries[0].compile_seconds), (vec![Ok(500.0)], 2.0));
}

#[test]
fn quoted_times_and_a_capitalised_verdict_are_no_failures() {
    let quoted = parse(&cache(r#""8,2": {"time": "1.5", "times": ["1", "2"]}"#));
    assert_eq!((outcomes(&quoted), &quoted.entries[0].samples_ms), (vec![Ok(1.5)], &vec![1.0, 2.0]));
    let t4 = r#"{"results": [{"configuration": {"x": 1}, "invalidity": " Correct", "times": {"runtimes": [2]}}]}"#;
    assert_eq!(outcomes(&parse(t4)), [Ok(2.0)]);
}

fn ktt(unit: &str, results: &[(u32, &str)]) -> String {
    let result = |(block, fields): &(u32, &str)| {
        let pairs = format!(r#"{{"Name": "B", "Value": {block}, "IsDouble": false}}, {{"Name": "A", "Value": "row"}}"#);
        format!(r#"{{"Configuration": [{pairs}], {fields}}}"#)
    };
    let results: Vec<String> = results.iter().map(result).collect();
    format!(r#"{{"Metadata": {{"Device": "Some GPU", "TimeUnit": "{unit}"}}, "Results": [{}]}}"#, results.join(", "))
}

#[test]
fn ktts_results_come_in_milliseconds_with_their_outcomes() {
    let launches = r#""ComputationResults": [{"Duration": 1, "Overhead": 200}, {"Duration": 2, "Overhead": 300}]"#;
    let (without_total, with_total) = (
        format!(r#""KernelName": "blur", "Status": "Ok", "ExtraDuration": 1, {launches}"#),
        format!(r#""Status": "", "TotalDuration": 8, "CompilationOverhead": 250, {launches}"#),
    );
    let results = [
        (1, without_total.as_str()),
        (2, &with_total),
        (3, r#""Status": "CompilationFailed", "TotalDuration": 0"#),
        (4, r#""Status": "ValidationFailed", "TotalDuration": 1"#),
        (5, r#""Status": "ComputationFailed", "TotalDuration": 0"#),
        (6, r#""Status": "DeviceLimitsExceeded", "TotalDuration": 0"#),
    ];
    let failures = [Outcome::CompileError, Outcome::WrongResult, Outcome::LaunchError, Outcome::LaunchError].map(Err);
    for (unit, ms) in [("Seconds", 1e3), ("Milliseconds", 1.0), ("Microseconds", 1e-3), ("Nanoseconds", 1e-6)] {
        let recording = parse(&ktt(unit, &results));
        assert_eq!(outcomes(&recording), [&[Ok(4.0 * ms), Ok(8.0 * ms)][..], &failures].concat());
        assert_eq!([0, 1].map(|at| recording.entries[at].compile_seconds), [500.0 * ms / 1e3, 250.0 * ms / 1e3]);
        assert_eq!(recording.kernel_name.zip(recording.device_name), Some(("blur".into(), "Some GPU".into())));
    }
}

#[test]
fn what_is_not_one_kernels_results_in_json_is_named() {
    let timed = |name: &str| format!(r#""KernelName": "{name}", "TotalDuration": 1"#);
    let two_kernels = refusal(&ktt("Seconds", &[(1, &timed("a")), (1, &timed("b"))]));
    assert!(two_kernels.starts_with("entry 2 of `Results`: it is of `b`"), "{two_kernels}");
    assert!(refusal(&ktt("", &[(1, &timed("a"))])).contains("no `TimeUnit`"));
    assert!(refusal(&ktt("Seconds", &[(1, r#""Status": "Ok""#)])).contains("no time"));
    assert!(
        refusal("<?xml version=\"1.0\"?>\n<Root></Root>").contains("KTT save its results with `OutputFormat::JSON`")
    );
    assert!(refusal(r#"{"KernelSpecification": {}}"#).contains("T1 input"));
    assert!(refusal("{\"input\": [\"cuda\"]}\n{\"input\": [\"cuda\"]}\n").contains("TVM log"));
}

#[test]
fn only_an_objective_that_is_not_the_time_is_warned_of() {
    let t4 = |objectives: &str, measurement: &str| {
        let failed = format!(r#"{{"configuration": {{"x": 1}}, "objectives": {objectives}, "invalidity": "compile"}}"#);
        let valid = format!(
            r#"{{"configuration": {{"x": 2}}, "objectives": {objectives}, "times": {{"runtimes": [1]}},
                "measurements": [{measurement}]}}"#
        );
        parse(&format!(r#"{{"results": [{failed}, {valid}]}}"#)).objective_warning("it")
    };
    let energy = r#"{"name": "energy", "value": 0.123456, "unit": "J"}"#;
    assert_eq!(t4(r#"["time"]"#, energy), None);
    assert_eq!(t4(r#"["latency"]"#, r#"{"name": "latency", "value": 3, "unit": "us"}"#), None);
    for objectives in [r#"["energy"]"#, r#"["time", "energy"]"#] {
        let warning = t4(objectives, energy).unwrap();
        assert!(warning.starts_with("it was tuned for `energy`") && warning.contains("scores 0.1235"), "{warning}");
    }
    let cache = |objective: &str, entry: &str| {
        format!(r#"{{"tune_params_keys": ["x"], "objective": {objective}, "cache": {{"1": {entry}}}}}"#)
    };
    for (objective, is_warned_of) in [(r#""time""#, false), ("null", false), (r#"["time", "GB/s"]"#, true)] {
        assert_eq!(parse(&cache(objective, r#"{"time": 1}"#)).objective_warning("it").is_some(), is_warned_of);
    }
    assert!(refusal(&cache(r#""score""#, r#"{"score": 1}"#)).contains("cannot rank by `score`"));
}

#[test]
fn errors_name_the_place() {
    assert!(refusal(&cache(r#""1,2,3": {"time": 1}"#)).starts_with("entry \"1,2,3\" of `cache`: its key needs"));
    assert!(refusal(&cache(r#""1,2": {"tim": 1}"#)).contains("no `time`"));
    assert!(refusal(r#"{"cache": {"1": {"time": 1}}}"#).starts_with("`tune_params_keys`"));
    let two_kernels = r#"{"results": [{"configuration": {"N": 1}, "invalidity": "runtime"}, {"configuration": {}}]}"#;
    assert!(refusal(two_kernels).starts_with("entry 2 of `results`"));
    assert!(refusal(HEADER).contains("no complete entry"));
    assert!(refusal("{}").contains("neither"));
    assert!(refusal("x,time\n1,2").contains("line 1"));
}

#[test]
fn the_cache_parses_once_and_evicts_the_least_recently_used() {
    let files = [1, 2, 3].map(|x| cache(&format!(r#""1,{x}": {{"time": 1}}"#)).into_bytes());
    let hashes = files.each_ref().map(|file| FileHash::of(file));
    let recordings = RecordingCache::new(5 * (size_of::<Entry>() + 32) / 2);
    let first = recordings.get_or_parse(hashes[0], &files[0]).unwrap();
    recordings.get_or_parse(hashes[1], &files[1]).unwrap();
    assert!(Arc::ptr_eq(&first, &recordings.get_or_parse(hashes[0], b"not read again").unwrap()));
    recordings.get_or_parse(hashes[2], &files[2]).unwrap();
    assert_eq!(hashes.map(|hash| recordings.get(hash).is_some()), [true, false, true]);
}

#[test]
#[ignore = "slow: reads the public recordings in TUNEFLEET_DATA"]
fn public_recordings_agree_across_formats() {
    let folder = PathBuf::from(std::env::var_os("TUNEFLEET_DATA").expect("TUNEFLEET_DATA names the data folder"));
    let read = |path| Recording::parse(&std::fs::read(folder.join(path)).unwrap()).unwrap();
    let (cache, t4) = (read("spaces/convolution_milo/A100.json.gz"), read("formats/convolution_milo_A100_T4.json.gz"));
    assert_eq!(cache.entries.len(), 4362);
    assert_eq!(cache.space, t4.space);
    assert_eq!(outcomes(&cache), outcomes(&t4));
    let ktt = read("formats/coulomb_2080Ti_T4.json.gz");
    assert!(ktt.entries.iter().any(|entry| entry.result.as_ref().is_ok_and(|ms| (ms - 3.037408).abs() < 1e-9)));
}
