//! The stored form of a campaign's tasks. A shape leaves out the large parts that it shares with the shape before it, and
//! lists them under `as_before`. A release that knows no shapes misses those parts, and so refuses the campaign.

use std::fmt;
use std::sync::Arc;

use schemars::Schema;
use serde::de::{self, SeqAccess, Visitor};
use serde::ser::{self, SerializeSeq};
use serde::{Deserializer, Serializer};
use serde_json::{Map, Value as Json, json};

use super::{Job, ReplayJob, SpaceSpec, TaskSpec};
use crate::ids::FileHash;
use crate::limits;

const AS_BEFORE: &str = "as_before";

/// Stands in for a job that is left out, while the rest of its task is written or read.
fn no_job() -> Job {
    Job::Replay(ReplayJob { recording: FileHash::of(&[]), pace: 0.0 })
}

fn is_same<T: PartialEq>(left: &Arc<T>, right: &Arc<T>) -> bool {
    Arc::ptr_eq(left, right) || left == right
}

/// Makes a task's JSON Schema that of its stored form.
pub(super) fn allow_shared_parts(task: &mut Schema) {
    let parts = ["space", "job"];
    if let Some(Json::Array(required)) = task.get_mut("required") {
        required.retain(|key| !parts.iter().any(|part| key == part));
    }
    if let Some(Json::Object(properties)) = task.get_mut("properties") {
        let about = "The parts that are left out, as they equal those of the task before, which has the same `shape_of`. \
                     A part that is not listed here is required.";
        let items = json!({ "type": "string", "enum": parts });
        properties.insert(AS_BEFORE.to_owned(), json!({ "description": about, "type": "array", "items": items }));
    }
}

pub(super) fn serialize<S: Serializer>(tasks: &[TaskSpec], serializer: S) -> Result<S::Ok, S::Error> {
    let mut list = serializer.serialize_seq(Some(tasks.len()))?;
    for (index, task) in tasks.iter().enumerate() {
        match tasks[..index].last().filter(|before| task.shape_of.is_some() && before.shape_of == task.shape_of) {
            Some(before) => list.serialize_element(&shortened(task, before).map_err(ser::Error::custom)?)?,
            None => list.serialize_element(task)?,
        }
    }
    list.end()
}

fn shortened(task: &TaskSpec, before: &TaskSpec) -> serde_json::Result<Json> {
    let (mut rest, mut shared) = (task.clone(), Vec::new());
    if is_same(&task.space, &before.space) {
        rest.space = Arc::default();
        shared.push("space");
    }
    if is_same(&task.job, &before.job) {
        rest.job = Arc::new(no_job());
        shared.push("job");
    }
    let mut json = serde_json::to_value(rest)?;
    if let Json::Object(fields) = &mut json {
        fields.retain(|key, _| !shared.contains(&key.as_str()));
        fields.insert(AS_BEFORE.to_owned(), json!(shared));
    }
    Ok(json)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<TaskSpec>, D::Error> {
    struct Tasks;

    impl<'de> Visitor<'de> for Tasks {
        type Value = Vec<TaskSpec>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of tasks")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut tasks = Vec::new();
            while let Some(fields) = list.next_element()? {
                if tasks.len() == limits::TASKS {
                    return Err(de::Error::custom(format!("there are more tasks than the limit of {}", limits::TASKS)));
                }
                tasks.push(restored(fields, tasks.last()).map_err(de::Error::custom)?);
            }
            Ok(tasks)
        }
    }

    deserializer.deserialize_seq(Tasks)
}

fn restored(mut fields: Map<String, Json>, before: Option<&TaskSpec>) -> serde_json::Result<TaskSpec> {
    let shared: Vec<String> = fields.remove(AS_BEFORE).map(serde_json::from_value).transpose()?.unwrap_or_default();
    // Outside one family, a shared part would be written out again for each task, and a small request could fill a journal.
    let family = fields.get("shape_of").and_then(Json::as_str);
    let before = before.filter(|before| family.is_some() && before.shape_of.as_deref() == family);
    let source = |key: &str| before.filter(|_| shared.iter().any(|part| part == key));
    fields.extend(source("space").map(|_| ("space".to_owned(), json!(SpaceSpec::default()))));
    fields.extend(source("job").map(|_| ("job".to_owned(), json!(no_job()))));
    let task: TaskSpec = serde_json::from_value(Json::Object(fields))?;
    Ok(TaskSpec {
        space: source("space").map_or(task.space, |before| before.space.clone()),
        job: source("job").map_or(task.job, |before| before.job.clone()),
        ..task
    })
}
