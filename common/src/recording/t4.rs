//! T4 results. Kernel Tuner states one unit in the metadata; KTT states one with each measurement.

use serde_json::value::RawValue;

use super::json::{self, Fields};
use super::table::EntryTable;
use super::{Entry, RecordingError, mean_of, named_failure, result_of};

pub(super) fn read<'a>(results: &[&'a RawValue], metadata: &Fields<'_>) -> Result<EntryTable<'a>, RecordingError> {
    let refuse = |index: usize| {
        move |problem| RecordingError::Content { place: format!("entry {} of `results`", index + 1), problem }
    };
    let (_, first) = parts(results.first().ok_or(RecordingError::Empty)?).map_err(refuse(0))?;
    let names = first.names();
    let mut table = EntryTable::new(&names, "entry 1 of `results`")?;

    // A failed entry may have no measurement to give the unit of its compile time.
    let first_unit = || results.iter().find_map(|raw| unit_name(&time_measurement(&Fields::of(raw)?)?));
    let file_unit = metadata.get("timeunit").and_then(json::string).or_else(first_unit);
    let file_unit = file_unit.as_deref().unwrap_or("ms");

    for (index, raw) in results.iter().enumerate() {
        let (fields, configuration) = parts(raw).map_err(refuse(index))?;
        let spellings: Option<Vec<_>> =
            names.iter().map(|name| Some(configuration.written(name)?.get().into())).collect();
        let spellings = spellings.filter(|_| configuration.0.len() == names.len()).ok_or_else(|| {
            let names = names.join(", ");
            refuse(index)(format!("its parameters differ from the first entry's ({names}); keep one kernel to a file"))
        })?;
        table.push(spellings, entry_of(&fields, file_unit).map_err(refuse(index))?);
    }
    Ok(table)
}

/// A result's fields, and those of its configuration.
fn parts(raw: &RawValue) -> Result<(Fields<'_>, Fields<'_>), String> {
    Fields::of(raw)
        .and_then(|fields| Fields::of(fields.get("configuration")?).map(|configuration| (fields, configuration)))
        .ok_or_else(|| "it has no `configuration`; add an object with each parameter's value".to_owned())
}

fn entry_of(fields: &Fields<'_>, file_unit: &str) -> Result<Entry, String> {
    let measurement = time_measurement(fields);
    let unit = measurement.as_ref().and_then(unit_name);
    let unit = unit.as_deref().unwrap_or(file_unit);
    let unit_ms = unit_in_ms(unit).ok_or_else(|| {
        format!("`{unit:.40}` is no unit of time; use seconds, milliseconds, microseconds or nanoseconds")
    })?;
    let times = fields.get("times").and_then(Fields::of).unwrap_or_default();
    let samples_ms = json::numbers(times.get("runtimes"), unit_ms);
    let compile = times.get("compilation_time").or_else(|| times.get("compilation")).and_then(json::number);

    let invalidity = fields.get("invalidity").and_then(json::string);
    let is_wrong = fields.get("correctness").is_some_and(|raw| raw.get() == "false" || json::number(raw) == Some(0.0));
    let result = match (invalidity.as_deref(), measurement.and_then(|measurement| measurement.written("value"))) {
        (Some(name), _) if !name.trim().eq_ignore_ascii_case("correct") => Err(named_failure(name)),
        (None, _) if is_wrong => Err(named_failure("correctness 0")),
        (_, Some(time)) => result_of(time, unit_ms),
        (_, None) => Ok(mean_of(&samples_ms).ok_or("it has no time; add a measurement named `time`")?),
    };
    Ok(Entry::new(result, samples_ms, compile.map(|time| time * unit_ms)))
}

/// The measurement that is the kernel's time: one with a known name, or else an objective in a unit of time.
fn time_measurement<'a>(fields: &Fields<'a>) -> Option<Fields<'a>> {
    let measurements = json::items(fields.get("measurements"));
    let named = |wanted: &str| {
        let is_wanted =
            |found: &Fields<'_>| found.get("name").and_then(json::string).is_some_and(|name| name == wanted);
        measurements.iter().filter_map(|raw| Fields::of(raw)).find(is_wanted)
    };
    named("time").or_else(|| named("TotalDuration")).or_else(|| {
        let objectives = json::items(fields.get("objectives")).into_iter().filter_map(json::string);
        objectives
            .filter_map(|name| named(&name))
            .find(|found| unit_name(found).as_deref().and_then(unit_in_ms).is_some())
    })
}

fn unit_name(measurement: &Fields<'_>) -> Option<String> {
    measurement.get("unit").and_then(json::string).filter(|unit| !unit.is_empty())
}

fn unit_in_ms(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "s" | "second" | "seconds" => Some(1e3),
        // Kernel Tuner spells it with one l.
        "" | "ms" | "millisecond" | "milliseconds" | "miliseconds" => Some(1.0),
        "us" | "µs" | "μs" | "microsecond" | "microseconds" => Some(1e-3),
        "ns" | "nanosecond" | "nanoseconds" => Some(1e-6),
        _ => None,
    }
}
