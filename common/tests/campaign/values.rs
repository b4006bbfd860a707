//! Values that are `None` or a list.

use serde_json::json;
use tunefleet_common::space::Space;
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::value::Value;

use crate::{COMMAND, Project, REPLAY, edited};

fn command(space: &str) -> String {
    COMMAND.replace("parameters = { BLOCK = [32, 64, 128] }", space)
}

#[test]
fn an_expression_and_a_toml_list_give_the_same_task() {
    let project = Project::new();
    let in_python = r#"parameters = { BLOCK = "[None, 2, 4]", C = "[(2, 1), (1, 1)]" }
        default = { BLOCK = "None", C = "(2, 1)" }"#;
    let in_toml = "parameters = { BLOCK = [4, {}, 2], C = [[1, 1], [2, 1]] }\ndefault = { BLOCK = {}, C = [2, 1] }";
    assert_eq!(project.id(&command(in_python)), project.id(&command(in_toml)));
    let spec = project.load(command(in_toml)).spec;
    let default = spec.tasks[0].default.as_ref().unwrap().values(&spec.tasks[0].space.parameters);
    assert_eq!(json!(default), json!({"BLOCK": null, "C": [2, 1]}));
    assert_eq!(serde_json::from_value::<CampaignSpec>(json!(spec)).unwrap(), spec);
}

#[test]
fn constraints_test_them() {
    for (constraint, wanted) in [
        ("BLOCK is None and C == (2, 1)", json!([{"BLOCK": null, "C": [2, 1]}])),
        ("BLOCK is not None and C == [1, 1]", json!([{"BLOCK": 2, "C": [1, 1]}])),
        ("BLOCK == C[0]", json!([{"BLOCK": 2, "C": [2, 1]}])),
        ("not BLOCK and C in [(1, 1)] and prod(C) < len(C)", json!([{"BLOCK": null, "C": [1, 1]}])),
    ] {
        let space =
            format!("parameters = {{ BLOCK = [2, {{}}], C = [[1, 1], [2, 1]] }}\nconstraints = ['{constraint}']");
        let task = Project::new().load(command(&space)).spec.tasks.remove(0);
        let space = Space::build(&task.space, &task.sizes).unwrap();
        let configs: Vec<_> = space.iter().map(|config| config.values(space.parameters())).collect();
        assert_eq!(json!(configs), wanted, "{constraint}");
    }
}

#[test]
fn text_that_spells_none_stays_text() {
    let project = Project::new();
    let space = "parameters = { BLOCK = ['None', 2] }\nsizes = { BIAS = 'None' }\ndefault = { BLOCK = 'None' }";
    let mut loaded = project.load(command(space));
    assert!(loaded.lints()[0].contains("is text; write {}"));
    let task = loaded.spec.tasks.remove(0);
    assert_eq!(json!([&task.space.parameters[0].values[1], &task.sizes["BIAS"]]), json!(["None", "None"]));

    project.write(
        "cache.json",
        r#"{"tune_params_keys": ["x"], "cache": {"None": {"x": null, "time": 1}, "(1, 2)": {"x": [1,2], "time": 2}}}"#,
    );
    let task = project.load(format!("{REPLAY}default = {{ x = [1, 2] }}")).spec.tasks.remove(0);
    assert_eq!(json!(task.space.parameters[0].values), json!(["None", "[1, 2]"]));
    assert_eq!(*task.default.unwrap().0, [1]);
}

#[test]
fn a_history_matches_them() {
    let project = Project::new();
    let entry = |at: usize| {
        let block = [json!(null), json!([10, 1]), json!([2, 1])][at % 3].clone();
        json!({"configuration": {"BLOCK": block, "W": at / 3}, "measurements": [{"name": "time", "value": at + 1}]})
    };
    project.write("old.json", json!({"results": (0..6).map(entry).collect::<Vec<_>>()}).to_string());
    let space = "parameters = { BLOCK = [{}, [2, 1], [10, 1]], W = [0, 1] }\nhistory = 'old.json'";
    let task = project.load(command(space)).spec.tasks.remove(0);
    let history = &task.history[0];
    assert_eq!(history.space.parameters, task.space.parameters);
    let (second, _) = history.results.iter().find(|(_, time_ms)| *time_ms == Some(2.0)).unwrap();
    assert_eq!(json!(second.values(&history.space.parameters)), json!({"BLOCK": [10, 1], "W": 0}));
}

#[test]
fn what_cannot_be_passed_on_is_refused() {
    let project = Project::new();
    for (text, wanted) in [
        (command("parameters = { BLOCK = '[list(range(33))]' }"), "limit of 32"),
        (command(&format!("parameters = {{ BLOCK = [{:?}] }}", [1; 33])), "limit of 32"),
        (command("parameters = { BLOCK = [[[1]]] }"), "needs a single value"),
        (command("parameters = { BLOCK = [None, 1] }"), "write `{}`"),
        (command("parameters = { BLOCK = [1] }\nconstraints = ['BLOCK is 1']"), "compare with `==`"),
        (edited("UNROLL = [1,", "PAD = [{}], UNROLL = [1,"), "`PAD` can be None, which no macro can be"),
    ] {
        let refusal = project.refusal(&text);
        assert!(refusal.contains(wanted), "{refusal}");
    }
    assert_eq!(Value::List(vec![Value::Int(2), Value::Bool(true)]).c_token(), "2, 1");
}
