//! CSV traces: one trial a row, in the order measured.

use tunefleet_common::limits;
use tunefleet_common::outcome::Outcome;
use tunefleet_common::text::csv::{Row, Rows, is_summary_label};

use super::log::{LineError, LoggedTask, TuningLog};

/// The names of the time's column, and the milliseconds in each one's unit.
const TIME_COLUMNS: [(&str, f64); 4] = [("latency_us", 1e-3), ("latency_ms", 1.0), ("time_us", 1e-3), ("time_ms", 1.0)];

struct Columns {
    header: Row,
    task: usize,
    time: (usize, f64),
    weight: Option<usize>,
    flop: Option<usize>,
    status: Option<usize>,
    target: Option<usize>,
}

impl Columns {
    fn find(header: Row) -> Option<Self> {
        let column =
            |name: &str| header.cells().position(|cell| cell.replace([' ', '-'], "_").eq_ignore_ascii_case(name));
        Some(Self {
            task: column("task")?,
            time: TIME_COLUMNS.iter().find_map(|&(name, unit_ms)| Some((column(name)?, unit_ms)))?,
            weight: column("weight"),
            flop: column("flop"),
            status: column("status"),
            target: column("target"),
            header,
        })
    }

    /// Whether this is a spreadsheet's row of totals, and not a task that has such a name.
    fn is_summary(&self, row: &Row, log: &TuningLog) -> bool {
        let name = row.cell(self.task);
        is_summary_label(name) && log.tasks.iter().all(|task| task.name != name)
    }

    /// Adds a last row that has no line end, and returns the end of a notice about it.
    ///
    /// The file may have been cut short, but many editors also save a whole file like that. So the row is left out only
    /// if it cannot be read, or ends in a time under half its task's best, as when 1234 is cut to 12.
    fn add_unterminated(&self, row: &Row, log: &mut TuningLog) -> &'static str {
        let before = log.records.len();
        let is_read = self.add(row, log).is_ok();
        let is_too_good = log.records.split_last().is_some_and(|(last, earlier)| {
            let times =
                earlier.iter().filter(|record| record.task == last.task).filter_map(|record| record.result.ok());
            times.reduce(f64::min).is_some_and(|best_ms| last.result.is_ok_and(|time_ms| time_ms < best_ms / 2.0))
        });
        if is_read && !(is_too_good && self.time.0 + 1 == self.header.width()) {
            return "; it was taken as whole";
        }
        log.records.truncate(before);
        " and seems cut short, so it was left out; if it is whole, end it"
    }

    fn add(&self, row: &Row, log: &mut TuningLog) -> Result<(), String> {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let number = |column: Option<usize>| match cell(column) {
            "" => Ok(None),
            text => text.parse::<f64>().map(Some).map_err(|_| {
                let name = column.map_or("", |column| self.header.cell(column));
                format!("`{text}` in `{name}` is not a plain number; write it like 1234.5, with no unit or separators")
            }),
        };
        let name = cell(Some(self.task));
        if name.is_empty() {
            return Err("the row's `task` is empty; name the task, or remove the row if it is no trial".to_owned());
        }
        if name.contains(char::is_control) {
            return Err("the row's `task` holds a line break, a tab or a colour code; write a plain name".to_owned());
        }
        let weight = number(self.weight)?;
        if weight.is_some_and(|weight| !limits::WEIGHTS.contains(&weight)) {
            return Err(format!("`{}` cannot be a weight; write a positive number", cell(self.weight)));
        }
        let result = match cell(self.status).to_lowercase().as_str() {
            "" | "ok" => {
                let time_ms = number(Some(self.time.0))?.map(|time| time * self.time.1);
                log.timeless_rows += usize::from(!time_ms.is_some_and(|time_ms| time_ms.is_finite() && time_ms > 0.0));
                time_ms.ok_or(Outcome::LaunchError)
            }
            "build_error" => Err(Outcome::CompileError),
            "run_error" => Err(Outcome::LaunchError),
            other => Err(Outcome::ALL.into_iter().find(|outcome| outcome.as_str() == other).ok_or_else(|| {
                format!("`{other}` is not a status; write ok, build_error, run_error, wrong_result, crash or timeout")
            })?),
        };
        let flop = number(self.flop)?.filter(|flop| flop.is_normal() && *flop > 0.0);
        let task = log.push(
            name,
            LoggedTask { name: name.to_owned(), target: cell(self.target).to_owned(), weight, flop },
            result,
        )?;
        if weight.is_some() && weight != task.weight {
            return Err(format!("task `{name}` has another weight in an earlier row; give it one weight"));
        }
        Ok(())
    }
}

pub(super) fn read(text: &str, log: &mut TuningLog) -> Result<(), LineError> {
    let found = Rows::below_header(text, |row, _| Columns::find(row.clone()).map(drop));
    let (columns, mut rows) =
        found.and_then(|(header, rows)| Some((Columns::find(header)?, rows.peekable()))).ok_or_else(|| {
            (
                1,
                "this is no AutoTVM or Ansor log, MetaSchedule database or file of results from Kernel Tuner, KTT \
                 or BAT, nor a CSV trace with the columns `task` and `latency_us`"
                    .to_owned(),
            )
        })?;
    while let Some(row) = rows.next() {
        let line = row.line;
        let is_unterminated = rows.peek().is_none() && !text.ends_with(['\n', '\r']);
        let cells = row.filled_width();
        if row.is_filler(&columns.header) {
            continue;
        } else if rows.peek().is_none() && columns.is_summary(&row, log) {
            log.notices.push(format!("The last line ({line}) sums up the others, and was left out."));
        } else if is_unterminated && row.width() < columns.header.width() {
            log.notices.push(format!("The last line ({line}) is cut short, and was left out."));
        } else if cells > columns.header.width()
            || (row.width() <= columns.time.0 && columns.status.is_none_or(|status| row.width() <= status))
        {
            let hint = if cells > columns.header.width() { "is there a decimal comma?" } else { "mend or remove it" };
            let why = format!("the row has {} cells and the header {}; {hint}", row.width(), columns.header.width());
            return Err((line, why));
        } else if is_unterminated {
            let notice = columns.add_unterminated(&row, log);
            log.notices.push(format!("The last line ({line}) has no line end{notice}."));
        } else {
            columns.add(&row, log).map_err(|why| (line, why))?;
        }
    }
    if log.timeless_rows > 0 {
        let rows = log.timeless_rows;
        log.notices.push(format!("Rows that report no failure and no positive time count as failures: {rows}."));
    }
    Ok(())
}
