//! Kernel Tuner's cache: entries keyed by comma-joined values, with times in milliseconds.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::json::{self, Fields};
use super::table::EntryTable;
use super::{Entry, RecordingError, mean_of, named_failure, no_time, result_of};

pub(super) fn read<'a>(
    cache: &Fields<'a>,
    names: Option<Vec<String>>,
    value_lists: Option<Fields<'a>>,
    objective: Option<String>,
) -> Result<EntryTable<'a>, RecordingError> {
    let value_lists = value_lists.unwrap_or_default();
    let names = names.unwrap_or_else(|| value_lists.names());
    let mut table = EntryTable::new(&names, "`tune_params_keys`")?;
    let declared: Vec<Vec<String>> = names
        .iter()
        .map(|name| json::items(value_lists.get(name)).into_iter().filter_map(json::string).collect())
        .collect();
    for (key, raw) in &cache.0 {
        let refuse = |problem: &str| RecordingError::Content {
            place: format!("entry \"{key:.100}\" of `cache`"),
            problem: problem.to_owned(),
        };
        let fields = Fields::of(raw).ok_or_else(|| refuse("it is not an object; write it as {\"time\": 1.25}"))?;
        let repeated: Option<Vec<_>> = names.iter().map(|name| Some(fields.written(name)?.get().into())).collect();
        let spellings = repeated.or_else(|| split_key(key, &declared)).ok_or_else(|| {
            refuse(&format!("its key needs one value for each of {}, joined by commas", names.join(", ")))
        })?;
        let entry =
            entry_of(&fields).ok_or_else(|| refuse(&no_time(objective.as_deref(), "add one in milliseconds")))?;
        table.score_next(objective.as_ref().and_then(|name| json::number(fields.get(name)?)));
        table.push(spellings, entry);
    }
    table.objective = objective;
    Ok(table)
}

fn entry_of(fields: &Fields<'_>) -> Option<Entry> {
    let samples_ms = json::numbers(fields.get("times"), 1.0);
    let result = match (fields.get("__error__"), fields.written("time")) {
        (Some(error), _) => Err(named_failure(&json::string(error).unwrap_or_else(|| error.get().to_owned()))),
        (None, Some(time)) => result_of(time, 1.0),
        // Where the objective is not the time, a failure's name stands in the objective's field.
        (None, None) => match fields.0.iter().find_map(|(_, raw)| failure_name(raw)) {
            Some(name) => Err(named_failure(&name)),
            None => Ok(mean_of(&samples_ms)?),
        },
    };
    Some(Entry::new(result, samples_ms, fields.get("compile_time").and_then(json::number)))
}

fn failure_name(raw: &RawValue) -> Option<String> {
    json::string(raw).filter(|name| name.ends_with("FailedConfig") || name == "InvalidConfig")
}

/// The JSON text of each value in a key. `declared` has each parameter's strings, which may hold commas or digits.
fn split_key(key: &str, declared: &[Vec<String>]) -> Option<Vec<Cow<'static, str>>> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let key = format!("{key},");
    let mut rest = key.as_str();
    let mut spellings = Vec::with_capacity(declared.len());
    for strings in declared {
        let is_next = |text: &&String| rest.strip_prefix(text.as_str()).is_some_and(|after| after.starts_with(','));
        let string = strings.iter().filter(is_next).max_by_key(|text| text.len());
        let length = string.map(String::len).or_else(|| rest.find(','))?;
        spellings.push(Cow::Owned(match (string, rest[..length].trim()) {
            (Some(text), _) => quoted(text),
            (None, word @ ("True" | "False" | "true" | "false")) => word.to_lowercase(),
            (None, word) if word.parse::<serde_json::Number>().is_ok() => word.to_owned(),
            (None, word) => quoted(word),
        }));
        rest = &rest[length + 1..];
    }
    rest.is_empty().then_some(spellings)
}
