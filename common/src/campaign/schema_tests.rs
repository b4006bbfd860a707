//! Keeps `docs/campaign.schema.json` in step with the keys that the loader takes.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::keys::Section;
use crate::spec::{BackendKind, ElementType};

fn schema() -> Json {
    serde_json::from_str(include_str!("../../../docs/campaign.schema.json")).unwrap()
}

fn keys(section: Section) -> BTreeSet<&'static str> {
    section.keys().into_iter().collect()
}

fn words(list: &Json) -> BTreeSet<&str> {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

#[test]
fn every_table_has_the_loaders_keys_and_describes_each() {
    let schema = schema();
    let definitions = [
        ("budget", Section::Budget),
        ("stop", Section::Stop),
        ("policy", Section::Policy),
        ("model", Section::Model),
        ("task", Section::Task(None)),
        ("argument", Section::Argument(BackendKind::Cuda)),
        ("reference", Section::Reference(BackendKind::Cuda)),
        ("tolerance", Section::Tolerance),
        ("fill_range", Section::FillRange),
        ("trace", Section::Trace),
    ];
    let tables = definitions.map(|(name, section)| (&schema["definitions"][name], section));
    for (table, section) in tables.into_iter().chain([(&schema, Section::Top)]) {
        let properties = table["properties"].as_object().unwrap();
        assert_eq!(properties.keys().map(String::as_str).collect::<BTreeSet<_>>(), keys(section));
        assert_eq!(table["additionalProperties"], false);
        assert!(properties.values().all(|key| key["description"].is_string()), "{}", section.place());
    }
}

#[test]
fn each_backend_has_its_own_keys() {
    let schema = schema();
    let (task, argument) = (&schema["definitions"]["task"], &schema["definitions"]["argument"]);
    assert_eq!(words(&task["properties"]["backend"]["enum"]), BackendKind::ALL.map(BackendKind::as_str).into());
    assert_eq!(words(&argument["properties"]["type"]["enum"]), ElementType::ALL.map(ElementType::as_str).into());
    let rule = |backend: BackendKind| {
        let mut rules = task["allOf"].as_array().unwrap().iter();
        &rules.find(|rule| rule["if"]["properties"]["backend"] == json!({"const": backend})).unwrap()["then"]
    };
    let allowed = |table| words(Json::pointer(table, "/propertyNames/enum").unwrap());
    for backend in BackendKind::ALL {
        assert_eq!(allowed(rule(backend)), keys(Section::Task(Some(backend))), "{backend}");
    }
    let inner = &rule(BackendKind::C)["properties"];
    assert_eq!(allowed(&inner["arguments"]["items"]), keys(Section::Argument(BackendKind::C)));
    assert_eq!(allowed(&inner["reference"]), keys(Section::Reference(BackendKind::C)));
}
