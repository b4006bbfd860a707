//! The JSON Schema, under a validator that is not ours.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tunefleet_tests::{Finished, Folder, repository};

use crate::{BAT, KERNEL_TUNER, KTT, edited};

/// Prints, for each document in `campaigns.json`, its errors as a JSON list.
const VALIDATOR: &str = "
import json, jsonschema
schema = json.load(open('schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
for campaign in json.load(open('campaigns.json')):
    print(json.dumps([error.message for error in jsonschema.Draft7Validator(schema).iter_errors(campaign)]))
";

fn campaigns_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| campaigns_under(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|ending| *ending == "toml").map(|_| path.to_owned()).into_iter().collect(),
    }
}

fn errors(folder: &Folder, campaigns: &[String]) -> Vec<Value> {
    let documents: Vec<Value> = campaigns.iter().map(|text| toml::from_str(text).unwrap()).collect();
    folder.write("campaigns.json", Value::from(documents).to_string());
    folder.write("schema.json", folder.run("schema").exits(0).stdout);
    let output = Command::new("python3").args(["-c", VALIDATOR]).current_dir(folder.path()).output().unwrap();
    let errors = Finished::from(output).json_lines();
    assert_eq!(errors.len(), campaigns.len());
    errors
}

#[test]
fn the_command_prints_the_committed_schema() {
    let committed = std::fs::read_to_string(repository().join("docs/campaign.schema.json")).unwrap();
    assert_eq!(Folder::default().run("schema").exits(0).stdout, committed);
}

#[test]
#[ignore = "slow: needs Python's jsonschema"]
fn examples_starters_and_imports_are_valid() {
    let folder = Folder::default();
    for (kind, t1) in [("c", KERNEL_TUNER), ("cuda", KTT), ("command", BAT)] {
        folder.run(&format!("init {kind} {kind}")).exits(0);
        folder.write("t1.json", t1);
        folder.write(&format!("{kind}/imported.toml"), folder.run("import t1.json").exits(0).stdout);
    }
    let paths = [campaigns_under(folder.path()), campaigns_under(&repository().join("examples"))].concat();
    let texts = paths.iter().map(|path| std::fs::read_to_string(path).unwrap());
    let campaigns: Vec<String> = texts.filter(|text| text.contains("[[task]]")).collect();
    assert!(campaigns.len() >= 10);
    for (campaign, errors) in campaigns.iter().zip(errors(&folder, &campaigns)) {
        assert_eq!(errors, Value::Array(Vec::new()), "{campaign}");
    }
}

#[test]
#[ignore = "slow: needs Python's jsonschema"]
fn ordinary_mistakes_are_invalid() {
    let folder = Folder::default();
    folder.run("init").exits(0);
    let starter = std::fs::read_to_string(folder.path().join("campaign.toml")).unwrap();
    let mistakes = [
        ("trials =", "trails ="),
        ("\"10m\"", "10"),
        ("\"f32\"", "\"float\""),
        ("weight = 1", "block = 64"),
        ("source = \"kernel.c\"", ""),
        (", value = \"N\"", ""),
    ];
    let campaigns = mistakes.map(|(old, new)| edited(&starter, old, new));
    for (mistake, errors) in mistakes.iter().zip(errors(&folder, &campaigns)) {
        assert_ne!(errors, Value::Array(Vec::new()), "{mistake:?}");
    }
}
