//! Lays out the routes' operations as an OpenAPI 3.1 document.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tunefleet_common::ids::FileHash;

use super::auth::is_page_route;
use super::route::{self, Access, Body, MakeSchema, Message, Operation};
use super::schemas::Schemas;
use crate::api::{ApiError, BYTES, JSON};

const INTRODUCTION: &str = "\
The HTTP API of `tunefleet serve`, which tunes the kernels of whole models.

A *campaign* is a set of tasks that are tuned under one budget. A *task* is one kernel at one problem size on one device \
class, and a *family* is one kernel's tasks at several sizes, its *shapes*. A *trial* is the first measurement of one \
configuration, and a *round* is a batch of one task's configurations for one *measurer*.

Every request can be repeated safely. Version 1 may gain routes, fields and values of enums, so ignore those that you do \
not know.";

const TAGS: [(&str, &str); 7] = [
    ("campaigns", "Submit, follow and steer campaigns."),
    ("results", "What a campaign has measured."),
    ("searches", "For a client that runs a task's search itself."),
    ("files", "Sources, data and recordings, stored by their hashes."),
    ("fleet", "The measurers and their machines."),
    ("pages", "HTML for people."),
    ("service", "Probes, metrics and this document. They need no token."),
];

/// What the token's check, the relay and the framework may answer to any request that passes through them.
const COMMON_REFUSALS: [(StatusCode, &str); 6] = [
    (StatusCode::BAD_REQUEST, "The path, the query or the body is wrong, or past a limit."),
    (StatusCode::UNAUTHORIZED, "The token is missing or wrong."),
    (
        StatusCode::FORBIDDEN,
        "The server has no token, and the request names another host than loopback, or comes from another site's page.",
    ),
    (StatusCode::INTERNAL_SERVER_ERROR, "The request met a bug."),
    (StatusCode::BAD_GATEWAY, "This standby relayed the request to a leader that has another token."),
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "This scheduler does not lead, cannot reach its store, or is busy. A change may have been made; repeat the request.",
    ),
];

/// What any request to a campaign may meet.
const CAMPAIGN_REFUSALS: [(StatusCode, &str); 2] = [
    (StatusCode::NOT_FOUND, "There is no campaign, task or family of a name that the request gives."),
    (StatusCode::CONFLICT, "If `damaged` is set, the campaign's journal cannot be read."),
];

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes what the handlers take from their paths")]
struct PathParameters {
    /// The campaign's name.
    #[schemars(length(min = 1))]
    campaign: String,
    /// The task's name, alias or id.
    #[schemars(length(min = 1))]
    task: String,
    /// The family's name.
    #[schemars(length(min = 1))]
    family: String,
    /// The machine or pod, as its measurers name it.
    #[schemars(length(min = 1))]
    host: String,
    /// The BLAKE3 hash of the file, in lower-case hex.
    hash: FileHash,
}

/// A struct keeps its parts in the order that a reader expects, where a map would sort them.
#[derive(Serialize)]
struct Document {
    openapi: &'static str,
    info: Value,
    tags: [Value; TAGS.len()],
    paths: BTreeMap<&'static str, Map<String, Value>>,
    components: Value,
}

pub(super) fn document(operations: impl Iterator<Item = (Operation, Access)>) -> String {
    let mut schemas = Schemas::new();
    let mut paths: BTreeMap<&str, Map<String, Value>> = BTreeMap::new();
    for (operation, access) in operations {
        let entry = describe(&operation, access, &mut schemas);
        paths.entry(operation.path).or_default().insert(operation.method.as_str().to_lowercase(), entry);
    }
    let document = Document {
        openapi: "3.1.0",
        info: json!({ "title": "tunefleet", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION }),
        tags: TAGS.map(|(name, description)| json!({ "name": name, "description": description })),
        paths,
        components: json!({
            "schemas": schemas.into_components(),
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "The scheduler's `TUNEFLEET_TOKEN`. One that has none listens only on loopback, and \
                                    ignores this header.",
                },
                "browser": {
                    "type": "http",
                    "scheme": "basic",
                    "description": "The token as the password, with any user name. Only the pages take it.",
                },
            },
        }),
    };
    serde_json::to_string_pretty(&document).expect("it has only text keys") + "\n"
}

fn describe(operation: &Operation, access: Access, schemas: &mut Schemas) -> Value {
    let in_path = operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(|name| (name, "path", PathParameters::json_schema as MakeSchema));
    let in_query = operation.query.iter().map(|&(name, fields)| (name, "query", fields));
    let parameters: Vec<Value> = in_path
        .chain(in_query)
        .map(|(name, place, fields)| parameter(name, place, fields(&mut schemas.requests).as_value()))
        .collect();

    let mut responses = Map::new();
    for (status, cause) in refusals(operation, access) {
        let refusal = content(&cause, &route::json::<ApiError>(), &mut schemas.answers);
        responses.insert(status.as_str().to_owned(), refusal);
    }
    for (status, Message { description, body }) in &operation.answers {
        responses.insert(status.as_str().to_owned(), content(description, body, &mut schemas.answers));
    }

    let mut entry = json!({
        "tags": [operation.tag],
        "operationId": operation.id,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": responses,
        "security": match access {
            Access::Open => json!([]),
            Access::Token if is_page_route(&operation.method, operation.path) => json!([{ "token": [] }, { "browser": [] }]),
            Access::Token => json!([{ "token": [] }]),
        },
    });
    if let Some(description) = operation.description {
        entry["description"] = json!(description);
    }
    if let Some((Message { description, body }, max_bytes)) = &operation.request {
        let description = format!("{description} At most {} MiB.", max_bytes >> 20);
        entry["requestBody"] = content(&description, body, &mut schemas.requests);
        // An empty file is sent as no body.
        entry["requestBody"]["required"] = json!(matches!(body, Body::Json(_)));
    }
    entry
}

/// `fields` is the schema of a struct that has the parameter as a field.
fn parameter(name: &str, place: &str, fields: &Value) -> Value {
    let mut schema = fields["properties"][name].as_object().expect("a route names a field of its type").clone();
    // A URL has no null: an optional parameter is left out.
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".to_owned(), kind);
    }
    let description = schema.remove("description");
    json!({ "name": name, "in": place, "required": place == "path", "description": description, "schema": schema })
}

/// The causes of each error: the route's own, and then those that it shares with others.
fn refusals(operation: &Operation, access: Access) -> BTreeMap<StatusCode, String> {
    let mut causes: Vec<(StatusCode, &str)> = operation.refusals.clone().into_iter().collect();
    if access == Access::Token {
        causes.extend(COMMON_REFUSALS);
    }
    if operation.path.contains("{campaign}") {
        causes.extend(CAMPAIGN_REFUSALS);
    }
    if operation.request.is_some() {
        causes.push((StatusCode::REQUEST_TIMEOUT, "The body stalled."));
        causes.push((StatusCode::PAYLOAD_TOO_LARGE, "The body is too long, or was cut short."));
    }
    let mut refusals = BTreeMap::new();
    for (status, cause) in causes {
        refusals.entry(status).and_modify(|all| *all = format!("{all} {cause}")).or_insert_with(|| cause.to_owned());
    }
    refusals
}

/// A response or a request body, which have the same form.
fn content(description: &str, body: &Body, generator: &mut SchemaGenerator) -> Value {
    let (media_type, schema) = match *body {
        Body::Empty => return json!({ "description": description }),
        Body::Json(schema) => (JSON, schema(generator).to_value()),
        // OpenAPI 3.1 needs no `format`, but client generators still go by it.
        Body::Raw(BYTES) => (BYTES, json!({ "type": "string", "format": "binary" })),
        Body::Raw(media_type) => (media_type, json!({ "type": "string" })),
    };
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}
