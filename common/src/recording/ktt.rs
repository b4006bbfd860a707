//! KTT's own JSON results, as its versions from 2.0 on write them. All durations are in the unit of the metadata.

use serde_json::value::RawValue;

use super::json::{self, Fields};
use super::table::EntryTable;
use super::{Entry, RecordingError, named_failure, result_of, timed, unit_in_ms};

/// The entries, and the name of their kernel.
pub(super) fn read<'a>(
    results: &[&'a RawValue],
    metadata: &Fields<'_>,
) -> Result<(EntryTable<'a>, Option<String>), RecordingError> {
    let refuse = |index: usize| {
        move |problem| RecordingError::Content { place: format!("entry {} of `Results`", index + 1), problem }
    };
    let (_, first) = parts(results.first().ok_or(RecordingError::Empty)?).map_err(refuse(0))?;
    let names = first.names();
    let mut table = EntryTable::new(&names, "entry 1 of `Results`")?;
    let unit = metadata.get("TimeUnit").and_then(json::word);
    let unit_ms = unit
        .ok_or_else(|| r#"it has no `TimeUnit`; add one, such as "TimeUnit": "Microseconds""#.to_owned())
        .and_then(|unit| unit_in_ms(&unit))
        .map_err(|problem| RecordingError::Content { place: "`Metadata`".to_owned(), problem })?;

    let mut kernel_name: Option<String> = None;
    for (index, raw) in results.iter().enumerate() {
        let (fields, configuration) = parts(raw).map_err(refuse(index))?;
        if let Some(name) = fields.get("KernelName").and_then(json::word) {
            let first = kernel_name.get_or_insert_with(|| name.clone());
            if *first != name {
                let problem =
                    format!("it is of `{name:.100}`, after those of `{first:.100}`; keep one kernel to a file");
                return Err(refuse(index)(problem));
            }
        }
        let spellings = configuration.spellings(&names).map_err(refuse(index))?;
        table.push(spellings, entry_of(&fields, unit_ms).map_err(refuse(index))?);
    }
    Ok((table, kernel_name))
}

/// A result's fields, and its configuration's values by name.
fn parts(raw: &RawValue) -> Result<(Fields<'_>, Fields<'_>), String> {
    let pair = |raw| {
        let pair = Fields::of(raw)?;
        Some((json::string(pair.get("Name")?)?.into(), pair.written("Value")?))
    };
    let parts = Fields::of(raw).and_then(|fields| {
        let pairs = json::items(Some(fields.get("Configuration")?)).into_iter().map(pair).collect::<Option<_>>()?;
        Some((fields, Fields(pairs)))
    });
    parts.ok_or_else(|| "it needs a `Configuration` that lists each parameter's `Name` and `Value`".to_owned())
}

fn entry_of(fields: &Fields<'_>, unit_ms: f64) -> Result<Entry, String> {
    let number = |key| fields.get(key).and_then(json::number);
    // A kernel may be several launches, each with a computation result of its own.
    let sum_of_launches = |key| {
        let launches = json::items(fields.get("ComputationResults"));
        let numbers = launches.into_iter().map(|raw| json::number(Fields::of(raw)?.get(key)?));
        numbers.reduce(|sum, number| Some(sum? + number?))?
    };
    let result = match (fields.get("Status").and_then(json::word), fields.written("TotalDuration")) {
        (Some(status), _) if !status.trim().eq_ignore_ascii_case("ok") => Err(named_failure(&status)),
        (_, Some(total)) => result_of(total, unit_ms),
        (_, None) => {
            let launches = sum_of_launches("Duration").ok_or("it has no time; add a `TotalDuration`")?;
            timed((launches + number("ExtraDuration").unwrap_or(0.0)) * unit_ms)
        }
    };
    // Before version 2.2, compiling is counted in the overhead of the launches, and is nearly all of it.
    let compile = number("CompilationOverhead").or_else(|| sum_of_launches("Overhead"));
    Ok(Entry::new(result, Vec::new(), compile.map(|time| time * unit_ms)))
}
