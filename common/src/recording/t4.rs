//! T4 results. The unit of time stands in the metadata, or with each measurement.

use serde_json::value::RawValue;

use super::json::{self, Fields};
use super::table::EntryTable;
use super::{Entry, RecordingError, mean_of, named_failure, no_time, objective, result_of, unit_in_ms};
use crate::outcome::Failure;

pub(super) fn read<'a>(results: &[&'a RawValue], metadata: &Fields<'_>) -> Result<EntryTable<'a>, RecordingError> {
    let refuse = |index: usize| {
        move |problem| RecordingError::Content { place: format!("entry {} of `results`", index + 1), problem }
    };
    let (_, first) = parts(results.first().ok_or(RecordingError::Empty)?).map_err(refuse(0))?;
    let names = first.names();
    let mut table = EntryTable::new(&names, "entry 1 of `results`")?;

    // A failed entry may have no measurement to give the unit of its compile time.
    let first_unit = || results.iter().find_map(|raw| unit_name(&time_measurement(&Fields::of(raw)?)?));
    let file_unit = metadata.get("timeunit").and_then(json::word).or_else(first_unit);
    let file_unit = file_unit.as_deref().unwrap_or("ms");

    for (index, raw) in results.iter().enumerate() {
        let (fields, configuration) = parts(raw).map_err(refuse(index))?;
        let spellings = configuration.spellings(&names).map_err(refuse(index))?;
        let time = time_measurement(&fields);
        // A failed entry may have no measurement, and so cannot show that its objective is a time.
        if table.objective.is_none() && (time.is_some() || failure_of(&fields).is_none()) {
            let time_name = time.as_ref().and_then(|time| json::string(time.get("name")?)).unwrap_or_default();
            table.objective = objective::other_than_time(fields.get("objectives"), &time_name);
        }
        let entry = entry_of(&fields, time, file_unit, table.objective.as_deref()).map_err(refuse(index))?;
        let score = table.objective.as_ref().and_then(|name| json::number(measurement(&fields, name)?.get("value")?));
        table.score_next(score);
        table.push(spellings, entry);
    }
    Ok(table)
}

/// A result's fields, and those of its configuration.
fn parts(raw: &RawValue) -> Result<(Fields<'_>, Fields<'_>), String> {
    Fields::of(raw)
        .and_then(|fields| Fields::of(fields.get("configuration")?).map(|configuration| (fields, configuration)))
        .ok_or_else(|| "it has no `configuration`; add an object with each parameter's value".to_owned())
}

fn entry_of(
    fields: &Fields<'_>,
    time: Option<Fields<'_>>,
    file_unit: &str,
    objective: Option<&str>,
) -> Result<Entry, String> {
    let unit_ms = unit_in_ms(time.as_ref().and_then(unit_name).as_deref().unwrap_or(file_unit))?;
    let times = fields.get("times").and_then(Fields::of).unwrap_or_default();
    let samples_ms = json::numbers(times.get("runtimes"), unit_ms);
    let compile = times.get("compilation_time").or_else(|| times.get("compilation")).and_then(json::number);
    let result = match (failure_of(fields), time.and_then(|time| time.written("value"))) {
        (Some(failure), _) => Err(failure),
        (_, Some(time)) => result_of(time, unit_ms),
        (_, None) => Ok(mean_of(&samples_ms).ok_or_else(|| no_time(objective, "add a measurement of that name"))?),
    };
    Ok(Entry::new(result, samples_ms, compile.map(|time| time * unit_ms)))
}

fn failure_of(fields: &Fields<'_>) -> Option<Failure> {
    let is_wrong = fields.get("correctness").is_some_and(|raw| raw.get() == "false" || json::number(raw) == Some(0.0));
    match fields.get("invalidity").and_then(json::word) {
        Some(name) => (!name.trim().eq_ignore_ascii_case("correct")).then(|| named_failure(&name)),
        None => is_wrong.then(|| named_failure("correctness 0")),
    }
}

fn measurement<'a>(fields: &Fields<'a>, wanted: &str) -> Option<Fields<'a>> {
    let is_wanted = |found: &Fields<'_>| found.get("name").and_then(json::string).is_some_and(|name| name == wanted);
    json::items(fields.get("measurements")).into_iter().filter_map(Fields::of).find(is_wanted)
}

/// The measurement that is the kernel's time: one with a known name, or else an objective in a unit of time.
fn time_measurement<'a>(fields: &Fields<'a>) -> Option<Fields<'a>> {
    measurement(fields, "time").or_else(|| measurement(fields, "TotalDuration")).or_else(|| {
        let objectives = json::items(fields.get("objectives")).into_iter().filter_map(json::string);
        objectives
            .filter_map(|name| measurement(fields, &name))
            .find(|found| unit_name(found).is_some_and(|unit| unit_in_ms(&unit).is_ok()))
    })
}

fn unit_name(measurement: &Fields<'_>) -> Option<String> {
    measurement.get("unit").and_then(json::word)
}
