//! `shapes`, which turns one `[[task]]` into a family.

use std::sync::Arc;

use serde_json::json;
use tunefleet_common::limits;
use tunefleet_common::spec::CampaignSpec;

use crate::{CACHE, COMMAND, Project, REPLAY, edited};

#[test]
fn each_shape_is_the_task_that_could_be_written_out() {
    let project = Project::new();
    let family = project.load(edited(
        "",
        "shapes = [{ N = 64, weight = 40 }, { N = '2**11' }, { N = 64.0e0, weight = 0 }, { N = 64, count = 2 }]",
    ));
    let seen: Vec<_> =
        family.spec.tasks.iter().map(|task| (task.name.as_str(), task.weight(), task.family())).collect();
    assert_eq!(seen, [("saxpy[N=64]", 42.0, Some("saxpy")), ("saxpy[N=2048]", 1.0, Some("saxpy"))]);
    for (task, size) in family.spec.tasks.iter().zip(["N = 64", "N = 2048"]) {
        assert_eq!(task.id.to_string(), project.id(&edited("N = 1024", size)));
    }
}

#[test]
fn weights_multiply_for_each_model() {
    let weights = |lines: &str| json!(Project::new().load(edited("", lines)).spec.tasks[0].weights);
    assert_eq!(weights("weight = { a = 2, b = 3 }\nshapes = [{ N = 64, weight = 5 }]"), json!({"a": 10.0, "b": 15.0}));
    assert_eq!(weights("weight = 2\nshapes = [{ N = 64, weight = { a = 5 } }]"), json!({"a": 10.0}));
}

#[test]
fn sizes_are_computed_from_columns() {
    let sizes = "sizes = { AREA = 'N * W', N = 'M * 16', W = '2**3', K = 1 }\nshapes = [{ M = 1 }, { M = 2, K = 5 }]";
    let spec = Project::new().load(edited("sizes = { N = 1024 }", sizes)).spec;
    assert_eq!(json!(spec.tasks[1].sizes), json!({"AREA": 256, "K": 5, "M": 2, "N": 32, "W": 8}));
    assert_eq!(json!(spec.families["saxpy"].derived_sizes), json!([["N", "M * 16"], ["AREA", "N * W"]]));
    assert_eq!([&spec.tasks[0].name, &spec.tasks[1].name], ["saxpy[M=1]", "saxpy[K=5,M=2]"]);
}

#[test]
fn names_stay_distinct_and_within_the_limit() {
    let long = "é".repeat(150);
    let rows = format!(
        "shapes = [{{ T = \"'1'\" }}, {{ T = 1 }}, {{ T = 'half' }}, {{ T = '{long}a' }}, {{ T = '{long}b' }}]"
    );
    let spec = Project::new().load(format!("{COMMAND}{rows}")).spec;
    let names: Vec<&str> = spec.tasks.iter().map(|task| task.name.as_str()).collect();
    assert_eq!(names[..3], ["script[T='1']", "script[T=1]", "script[T=half]"]);
    assert_ne!(names[3], names[4]);
}

#[test]
fn a_size_names_each_shapes_recording() {
    let project = Project::new();
    project.write("1.json", CACHE);
    project.write("2.json", CACHE.replace("2.0", "3.0"));
    let spec = project.load(REPLAY.replace("cache", "{M}") + "shapes = [{ M = 1 }, { M = 2 }]").spec;
    assert_eq!(spec.tasks[1].id.to_string(), project.id(&(REPLAY.replace("cache", "2") + "sizes = { M = 2 }")));
    assert!(Arc::ptr_eq(&spec.tasks[0].space, &spec.tasks[1].space));
}

#[test]
fn what_shapes_share_is_stored_once() {
    let project = Project::new();
    let rows: Vec<String> = (0..100).map(|size| format!("{{ M = {size} }}")).collect();
    let task = COMMAND.replace("[32, 64, 128]", "'range(1000)'");
    let spec = project.load(format!("{task}shapes = [{}]", rows.join(", "))).spec;
    let text = serde_json::to_string(&spec).unwrap();
    assert_eq!((text.matches("\"space\":").count(), text.matches("\"job\":").count()), (1, 1));
    let read: CampaignSpec = serde_json::from_str(&text).unwrap();
    assert_eq!(read, spec);
    assert!(Arc::ptr_eq(&read.tasks[0].space, &read.tasks[99].space));

    let mut strayed = json!(spec);
    strayed["tasks"][1]["shape_of"] = json!("other");
    assert!(serde_json::from_value::<CampaignSpec>(strayed).unwrap_err().to_string().contains("missing field"));
}

#[test]
fn a_family_warns_once_and_only_its_heaviest_shapes_hold_a_history() {
    let project = Project::new();
    let cache: serde_json::Map<_, _> = (1..9).map(|at| (at.to_string(), json!({"BLOCK": at, "time": at}))).collect();
    project.write("old.json", json!({"tune_params_keys": ["BLOCK"], "cache": cache}).to_string());
    let rows: Vec<String> = (1..=100).map(|size| format!("{{ N = {}, weight = {size} }}", 16 * size)).collect();
    let lines = format!("flags = ['-Imissing']\nhistory = 'old.json'\nshapes = [{}]", rows.join(", "));
    let loaded = project.load(edited("UNROLL <= BLOCK", "UNROLL < 8 or BLOCK > 'a'") + &lines);
    assert_eq!((loaded.warnings.len(), loaded.lints().len()), (2, 2), "{:?}", loaded.warnings);
    let first = loaded.spec.tasks.iter().position(|task| !task.history.is_empty());
    assert_eq!(first, Some(100 - limits::SHAPES_WITH_HISTORY));
}

#[test]
fn a_shape_that_two_families_have_is_tuned_once() {
    let family = |name: &str, rows: &str| edited("name = \"saxpy\"", &format!("name = '{name}'\nshapes = [{rows}]"));
    let loaded = Project::new().load(family("a", "{ N = 16 }, { N = 32 }") + &family("b", "{ N = 32 }, { N = 16 }"));
    assert_eq!((loaded.spec.tasks[1].weight(), &loaded.spec.tasks[1].aliases[..]), (2.0, &["b[N=32]".to_owned()][..]));
    assert_eq!((loaded.spec.families.len(), loaded.warnings.len()), (1, 1));
}

#[test]
fn a_command_that_gets_no_size_is_warned_of() {
    let lints =
        |word: &str| Project::new().load(COMMAND.replace("{BLOCK}", word) + "shapes = [{ M = 1 }, { M = 2 }]").lints();
    assert_eq!(
        lints("{BLOCK}"),
        [r#"task `script`: its command gets no size, so every shape runs alike; add words such as "{M}""#]
    );
    assert_eq!(lints("--m={M}"), [""; 0]);
}

#[test]
fn mistakes_name_the_shape() {
    for (lines, wanted) in [
        ("shapes = [\n{ N = 16 },\n{ N = 24 }]", ["default is not a valid", "the shape N=24, on line 18"]),
        ("shapes = [{ N = 16 }, { N = 3 }]", ["no valid configuration", "the shape N=3"]),
        ("shapes = [{ N = 16 }, { N = 32, wieght = 2 }]", ["has no `wieght`", "`weight`"]),
        ("shapes = [{ N = 16, weight = -1 }]", ["`weight` needs", "not negative"]),
        ("shapes = [{ N = 16, BLOCK = 4 }]", ["`BLOCK` is also a size", "BLOCK=4,N=16"]),
        ("shapes = []", ["no shape", "add a row"]),
        ("shapes = { N = [16, 32] }", ["a list of rows", "trace.csv"]),
    ] {
        let refusal = Project::new().refusal(&edited("", lines));
        assert!(wanted.iter().all(|words| refusal.contains(words)), "{refusal}");
    }
}

#[test]
fn a_submitted_family_is_checked() {
    let lines = "sizes = { N = '16 * M' }\nshapes = [{ M = 1 }]\nconfigs = [{ UNROLL = 2, BLOCK = 4 }]";
    let spec = Project::new().load(edited("sizes = { N = 1024 }", lines)).spec;
    for (pointer, value, wanted) in [
        ("/tasks/0/first_configs", json!([[9, 0]]), "valid configurations"),
        ("/tasks/0/first_configs", json!([[0]]), "valid configurations"),
        ("/tasks/0/first_configs", json!([[0, 0], [0, 0]]), "distinct"),
        ("/tasks/0/shape_of", json!("other"), "be the family of a task"),
        ("/tasks/0/sizes/M", json!(null), "a number, a boolean or text"),
        ("/families/saxpy/derived_sizes", json!([["N", "N + 1"]]), "from those before it"),
        ("/families/saxpy/derived_sizes", json!([["Q", "M"]]), "sizes of the family"),
    ] {
        let mut changed = json!(spec);
        *changed.pointer_mut(pointer).unwrap() = value;
        let error = serde_json::from_value::<CampaignSpec>(changed).unwrap().validate_while(|| true).unwrap_err();
        assert!(error.to_string().contains(wanted), "{pointer}: {error}");
    }
}
