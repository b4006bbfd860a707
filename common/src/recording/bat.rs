//! BAT's own results: a CSV table with a `config.NAME` column for each parameter. All durations are in seconds.

use std::borrow::Cow;

use csv::StringRecord;

use super::table::EntryTable;
use super::{Entry, RecordingError, json, mean_of, named_failure, timed};

const RUNTIMES: &str = "times.runtimes";
const PARAMETER_PREFIX: &str = "config.";
const SECOND_MS: f64 = 1e3;

/// Whether the text starts with the header of BAT's table, whatever its separator.
pub(super) fn is_table(text: &str) -> bool {
    let header = text.trim_start().lines().next().unwrap_or_default();
    !header.starts_with(['{', '[']) && header.contains(RUNTIMES) && header.contains(PARAMETER_PREFIX)
}

pub(super) fn read(text: &str) -> Result<EntryTable<'static>, RecordingError> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::Headers).from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| RecordingError::of_whole_file(&error.to_string()))?.clone();
    let column = |name: &str| header.iter().position(|written| written == name);
    let runtimes = column(RUNTIMES).ok_or_else(|| {
        RecordingError::of_whole_file(
            "it has no column `times.runtimes`; separate the columns with commas, as BAT does",
        )
    })?;
    let (validity, objective, compile) = (column("validity"), column("objective"), column("times.compile_time"));
    let parameter = |(index, name): (usize, &str)| Some((index, name.strip_prefix(PARAMETER_PREFIX)?.to_owned()));
    let (parameters, names): (Vec<usize>, Vec<String>) = header.iter().enumerate().filter_map(parameter).unzip();
    let mut table = EntryTable::new(&names, "line 1")?;

    let (mut valid, mut scored_by_time) = (0, 0);
    let mut rows = reader.records().peekable();
    while let Some(row) = rows.next() {
        let row = row.map_err(|error| RecordingError::of_whole_file(&error.to_string()))?;
        let refuse = |problem: String| RecordingError::Content { place: place_of(&row), problem };
        if row.len() < header.len() && rows.peek().is_none() && !text.ends_with('\n') {
            // BAT is still writing this row.
            break;
        } else if row.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        } else if row.len() != header.len() {
            let (cells, columns) = (row.len(), header.len());
            return Err(refuse(format!("it has {cells} cells for {columns} columns; repair or remove that line")));
        }
        let number = |column: Option<usize>| json::number_in(&row[column?]);
        let samples_ms = json::numbers_in(row[runtimes].trim(), SECOND_MS);
        let result = match (validity.map_or("", |column| row[column].trim()), mean_of(&samples_ms)) {
            (name, _) if !name.is_empty() && !name.eq_ignore_ascii_case("correct") => Err(named_failure(name)),
            (_, None) if !row[runtimes].trim().starts_with('[') => {
                return Err(refuse(format!("its `{RUNTIMES}` needs a list of seconds, such as [0.0012, 0.0013]")));
            }
            (_, mean_ms) => timed(mean_ms.unwrap_or(0.0)),
        };
        if let (Ok(mean_ms), Some(score)) = (&result, number(objective)) {
            valid += 1;
            scored_by_time += usize::from(is_duration(score * SECOND_MS, *mean_ms, samples_ms.len()));
        }
        table.score_next(number(objective));
        let entry = Entry::new(result, samples_ms, number(compile).map(|seconds| seconds * SECOND_MS));
        table.push(parameters.iter().map(|&column| spelling(&row[column])).collect(), entry);
    }
    // The file does not say what its objective is, so only the numbers can show that it is no time.
    table.objective = (2 * scored_by_time < valid).then(|| "objective".to_owned());
    Ok(table)
}

/// Whether a score is a time as BAT's runners give it: the launches' mean, or their total with the gaps between them.
fn is_duration(score_ms: f64, mean_ms: f64, launches: usize) -> bool {
    let means = score_ms / mean_ms;
    (0.99..1.01).contains(&means) || (0.99..2.0).contains(&(means / launches as f64))
}

fn place_of(row: &StringRecord) -> String {
    format!("line {}", row.position().map_or(1, csv::Position::line))
}

/// A cell as JSON. Python writes its truth values with capitals.
fn spelling(cell: &str) -> Cow<'static, str> {
    match cell.trim() {
        "True" | "False" => cell.trim().to_lowercase().into(),
        number if number.parse::<serde_json::Number>().is_ok() => number.to_owned().into(),
        _ => serde_json::Value::from(cell).to_string().into(),
    }
}
