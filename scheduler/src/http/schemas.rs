//! The JSON Schemas in the OpenAPI document. schemars derives them from the types and their doc comments.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

/// One type has two schemas: a field with a default may be missing from a request, and is always in an answer.
pub(super) struct Schemas {
    pub(super) requests: SchemaGenerator,
    pub(super) answers: SchemaGenerator,
}

impl Schemas {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .with_transform(RecursiveTransform(merge_constants))
            .with_transform(RecursiveTransform(reword));
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }

    /// The named schemas. A type that goes both ways gets that of a request, which its answers also meet.
    pub(super) fn into_components(mut self) -> Map<String, Value> {
        let mut components = self.answers.take_definitions(true);
        components.extend(self.requests.take_definitions(true));
        components
    }
}

/// schemars makes a union of an enum whose variants have doc comments, and client generators then make a type of each
/// variant. This makes it one `enum` again, whose description lists the variants' comments.
fn merge_constants(schema: &mut Schema) {
    let Some(Value::Array(variants)) = schema.get("oneOf") else { return };
    let (mut names, mut notes) = (Vec::new(), String::new());
    for variant in variants {
        match (&variant["const"], &variant["enum"]) {
            (Value::String(name), _) => {
                names.push(json!(name));
                notes.extend(variant["description"].as_str().map(|text| format!("\n- `{name}`: {text}")));
            }
            (_, Value::Array(plain)) => names.extend_from_slice(plain),
            _ => return,
        }
    }
    let description = format!("{}\n{notes}", schema.get("description").and_then(Value::as_str).unwrap_or_default());
    *schema = schemars::json_schema!({ "description": description.trim(), "type": "string", "enum": names });
}

/// A doc comment speaks Rust, and a reader of the API sees JSON.
fn reword(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace("`None`", "`null`");
    }
}
