//! Trials as a table that is safe to open in a spreadsheet.

use std::collections::BTreeSet;

use tunefleet_common::text::escaped;
use tunefleet_common::value::Value;
use tunefleet_core::view::TrialLine;

const OWN_COLUMNS: [&str; 5] = ["trial", "task", "outcome", "time_ms", "error"];

/// One row a trial, and one column for each parameter of any task.
pub(crate) fn render(trials: &[TrialLine]) -> String {
    let parameters: BTreeSet<&str> = trials.iter().flat_map(|trial| trial.config.keys()).map(String::as_str).collect();
    let heading = |name: &&str| if OWN_COLUMNS.contains(name) { format!("config.{name}") } else { text(name) };
    let [before @ .., last] = OWN_COLUMNS.map(str::to_owned);
    let header: Vec<String> = before.into_iter().chain(parameters.iter().map(heading)).chain([last]).collect();

    let rows = (1_u64..).zip(trials).map(|(number, trial)| {
        let time_ms = trial.time_ms.map(|time_ms| time_ms.to_string()).unwrap_or_default();
        let values = parameters.iter().map(|name| match trial.config.get(*name) {
            Some(number) if number.spelt_number().is_some() => number.to_string().trim().to_owned(),
            other => text(&other.map(Value::to_string).unwrap_or_default()),
        });
        let own = [number.to_string(), text(&trial.task), trial.outcome.to_string(), time_ms];
        // A compiler's message may be in colour.
        let error = console::strip_ansi_codes(trial.error.as_deref().unwrap_or_default());
        own.into_iter().chain(values).chain([text(&error)]).collect()
    });
    let mut writer = csv::Writer::from_writer(Vec::new());
    std::iter::once(header)
        .chain(rows)
        .try_for_each(|row| writer.write_record(row))
        .expect("rows are equal, and go to memory");
    let table = String::from_utf8_lossy(&writer.into_inner().expect("memory takes everything")).into_owned();
    // Excel reads UTF-8 only after a byte-order mark, which other readers are better off without.
    if table.is_ascii() { table } else { format!("\u{feff}{table}") }
}

/// A cell that cannot steer a terminal. One that a spreadsheet would run as a formula gets an apostrophe.
fn text(cell: &str) -> String {
    let cell = escaped(&cell.replace("\r\n", "\n"), &['\n', '\t']);
    let is_formula =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}
