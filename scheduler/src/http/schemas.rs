//! The JSON Schemas in the OpenAPI document. schemars derives them from the types and their doc comments.

use std::mem;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

const COMPONENTS: &str = "/components/schemas";

/// One type has two schemas: a field with a default may be missing from a request, and is always in an answer.
pub(super) struct Schemas {
    pub(super) requests: SchemaGenerator,
    pub(super) answers: SchemaGenerator,
}

impl Schemas {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = COMPONENTS.into())
            .with_transform(RecursiveTransform(merge_constants))
            .with_transform(RecursiveTransform(reword))
            .with_transform(RecursiveTransform(name_width));
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }

    /// The named schemas. A type that goes both ways gets that of a request, which its answers also meet.
    pub(super) fn into_components(mut self) -> Map<String, Value> {
        let mut components = self.answers.take_definitions(true);
        components.extend(self.requests.take_definitions(true));
        let variants: Vec<_> =
            components.iter_mut().flat_map(|(name, schema)| extract_variants(name, schema)).collect();
        components.extend(variants);
        components
    }
}

/// Takes each variant that holds data out of an enum's schema, to be a schema with a name, such as `JobCuda`. Client
/// generators number the variants that have none, or drop them.
fn extract_variants(enum_name: &str, schema: &mut Value) -> Vec<(String, Value)> {
    let Some(Value::Array(variants)) = schema.get_mut("oneOf") else { return Vec::new() };
    let extract = |variant: &mut Value| {
        let key = variant["required"][0].as_str()?.to_owned();
        let (initial, rest) = key.split_at_checked(1)?;
        let name = format!("{enum_name}{}{rest}", initial.to_uppercase());
        let mut named = mem::replace(variant, json!({ "$ref": format!("#{COMPONENTS}/{name}") }));
        named.as_object_mut()?.entry("description").or_insert(json!(format!("The `{key}` form of `{enum_name}`.")));
        Some((name, named))
    };
    variants.iter_mut().filter_map(extract).collect()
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

/// schemars gives `usize` the format `uint`, which OpenAPI does not know, so client generators would take it for 32 bits.
fn name_width(schema: &mut Schema) {
    if let Some(format) = schema.get_mut("format").filter(|format| *format == "uint") {
        *format = json!("uint64");
    }
}
