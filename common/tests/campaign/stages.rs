//! A persistent command's `compile_stage` and `inputs`.

use std::collections::BTreeSet;

use serde_json::json;
use tunefleet_common::ids::FileHash;
use tunefleet_common::spec::{CampaignSpec, Job};

use crate::{COMMAND, Project};

fn persistent(keys: &str) -> String {
    format!("{}persistent = true\n{keys}\n", COMMAND.replace(r#", "{BLOCK}""#, ""))
}

#[test]
fn each_shape_gets_its_own_inputs() {
    let project = Project::new();
    for path in ["data/1/x", "data/1/y", "data/2/x", "table"] {
        project.write(path, path);
    }
    let loaded = project.load(persistent("shapes = [{ N = 1 }, { N = 2 }]\ninputs = ['data/{N}', 'table']"));
    let inputs = loaded.spec.tasks.iter().map(|task| match &*task.job {
        Job::Command(job) => job.inputs.keys().cloned().collect::<Vec<_>>().join(" "),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(inputs), ["data/1/x data/1/y table", "data/2/x table"]);
    assert_eq!(loaded.warnings, [""; 0]);
    assert_eq!(serde_json::from_value::<CampaignSpec>(json!(loaded.spec)).unwrap(), loaded.spec);

    let missing = project.refusal(&persistent("shapes = [{ N = 1 }, { N = 3 }]\ninputs = ['data/{N}']"));
    assert!(missing.contains("cannot read `data/3`"), "{missing}");
}

#[test]
fn they_are_in_the_id_and_in_the_stored_job_only_when_set() {
    let project = Project::new();
    let unset = persistent("compile_stage = false\ninputs = []");
    assert_eq!(project.id(&unset), project.id(&persistent("")));
    let stored = json!(project.load(unset).spec.tasks[0].job).to_string();
    assert!(!stored.contains("compile_stage") && !stored.contains("inputs"), "{stored}");

    let as_file = persistent("").replace(r#"files = ["#, r#"files = ["scale.h", "#);
    let as_input = persistent("inputs = ['scale.h']");
    let tasks = [&persistent(""), &persistent("compile_stage = true"), &as_file, &as_input];
    let mut ids = BTreeSet::from(tasks.map(|task| project.id(task)));
    project.write("scale.h", "edited");
    ids.insert(project.id(&as_input));
    assert_eq!(ids.len(), 5);
}

#[test]
fn they_need_a_persistent_command_and_safe_paths_however_they_arrive() {
    let project = Project::new();
    for keys in ["compile_stage = true", "inputs = ['scale.h']"] {
        let refusal = project.refusal(&format!("{COMMAND}{keys}"));
        assert!(refusal.contains("tuning.toml:8") && refusal.contains("`persistent = true`"), "{refusal}");
    }
    let spec = project.load(persistent("inputs = ['scale.h']")).spec;
    let hash = FileHash::of(b"");
    for (key, value, wanted) in [
        ("persistent", json!(false), "`persistent = true`"),
        ("inputs", json!({"../above": hash}), "`inputs` must have plain paths"),
        ("inputs", json!({"a": hash, "a/b": hash}), "a file and a folder"),
    ] {
        let mut changed = json!(spec);
        changed["tasks"][0]["job"]["command"][key] = value;
        let error = serde_json::from_value::<CampaignSpec>(changed).unwrap().validate_while(|| true).unwrap_err();
        assert!(error.to_string().contains(wanted), "{key}: {error}");
    }
}
