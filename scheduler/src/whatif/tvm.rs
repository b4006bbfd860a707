//! Ansor's logs and MetaSchedule's databases: one JSON record a line, with times in seconds.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use tunefleet_common::outcome::Outcome;

use super::log::{LineError, LoggedTask, TuningLog};

#[derive(Deserialize)]
struct AnsorRecord {
    /// The task, as its workload key, its target and more; then the schedule.
    i: (Vec<Value>, IgnoredAny),
    /// The times, the error number, the total cost and a timestamp.
    r: (Vec<f64>, u32, IgnoredAny, IgnoredAny),
}

/// The workload's index; then the schedule, the times, the target and the arguments.
type MetaScheduleRecord<'a> = (u64, (IgnoredAny, Option<Vec<f64>>, &'a RawValue, IgnoredAny));

struct TvmRecord {
    key: String,
    /// Where the log has no short name for the task.
    name: Option<String>,
    target: String,
    result: Result<f64, Outcome>,
}

/// Numbered lines, without comments and Markdown fences.
fn records(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_record = |line: &str| !line.is_empty() && ["#", "//", "```"].iter().all(|mark| !line.starts_with(mark));
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)).filter(move |(_, line)| is_record(line))
}

pub(super) fn is_log(text: &str) -> bool {
    records(text).next().is_some_and(|(_, line)| line.starts_with(['{', '[']))
}

pub(super) fn read(text: &str, log: &mut TuningLog) -> Result<(), LineError> {
    let mut lines = records(text).peekable();
    let mut numbers: HashMap<String, usize> = HashMap::new();
    while let Some((number, line)) = lines.next() {
        let parsed = match if line.starts_with('{') { ansor(line) } else { meta_schedule(line) } {
            Ok(parsed) => parsed,
            Err(error) if error.is_eof() && lines.peek().is_none() => {
                log.notices.push(format!("The last line ({number}) is cut short, and was left out."));
                break;
            }
            Err(_) if line.starts_with("[\"") => {
                return Err((
                    number,
                    "this is a database's workload file; name database_tuning_record.json, or its folder".to_owned(),
                ));
            }
            Err(error) => {
                return Err((
                    number,
                    format!("this is not an Ansor or MetaSchedule record ({error}); mend or remove the line"),
                ));
            }
        };
        let known = numbers.len();
        let name =
            parsed.name.unwrap_or_else(|| format!("task_{}", numbers.entry(parsed.key.clone()).or_insert(known)));
        let task = LoggedTask { name, target: parsed.target, weight: None, flop: None };
        log.push(&parsed.key, task, parsed.result).map_err(|why| (number, why))?;
    }
    Ok(())
}

fn ansor(line: &str) -> serde_json::Result<TvmRecord> {
    let AnsorRecord { i: (task, _), r: (seconds, error_number, ..) } = serde_json::from_str(line)?;
    let text = |index: usize| {
        let field = task.get(index).and_then(Value::as_str).map(str::to_owned);
        field.ok_or_else(|| serde::de::Error::custom("its task lacks a workload key or a target"))
    };
    // The numbers of TVM's MeasureErrorNo.
    let result = match error_number {
        0 => mean_ms(&seconds),
        1..=3 => Err(Outcome::CompileError),
        5 => Err(Outcome::WrongResult),
        6 | 7 => Err(Outcome::Timeout),
        _ => Err(Outcome::LaunchError),
    };
    Ok(TvmRecord { key: text(0)?, name: None, target: text(1)?, result })
}

fn meta_schedule(line: &str) -> serde_json::Result<TvmRecord> {
    let (workload, (_, seconds, target, _)): MetaScheduleRecord<'_> = serde_json::from_str(line)?;
    let target: Value = serde_json::from_str(target.get())?;
    let telling =
        ["kind", "tag", "arch", "mcpu", "mtriple", "model"].into_iter().filter_map(|key| target[key].as_str());
    let cpu = ["num-cores", "mattr"].into_iter().filter_map(|key| Some(format!("{key}={}", target.get(key)?)));
    Ok(TvmRecord {
        key: workload.to_string(),
        name: Some(format!("workload_{workload}")),
        target: telling.filter(|word| !word.is_empty()).map(str::to_owned).chain(cpu).collect::<Vec<_>>().join(" "),
        result: mean_ms(&seconds.unwrap_or_default()),
    })
}

fn mean_ms(seconds: &[f64]) -> Result<f64, Outcome> {
    if seconds.is_empty() {
        Err(Outcome::LaunchError)
    } else {
        Ok(1e3 * seconds.iter().sum::<f64>() / seconds.len() as f64)
    }
}
