//! One task's results in T4 1.0.0, the format that autotuners exchange.

use serde_json::{Value, json};
use tunefleet_common::outcome::Outcome;
use tunefleet_core::view::HistoryEntry;

pub(crate) fn document(history: &[HistoryEntry]) -> Value {
    let results: Vec<Value> = history.iter().filter(|entry| !entry.voided).map(result).collect();
    json!({"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": results})
}

fn result(entry: &HistoryEntry) -> Value {
    let trial = &entry.trial;
    let invalidity = match trial.outcome {
        Outcome::Ok => "correct",
        Outcome::CompileError => "compile",
        Outcome::LaunchError | Outcome::Crash => "runtime",
        Outcome::WrongResult => "correctness",
        Outcome::Timeout => "timeout",
    };
    let measurements =
        Vec::from_iter(trial.time_ms.map(|time_ms| json!({"name": "time", "value": time_ms, "unit": "ms"})));
    json!({
        "configuration": trial.config,
        "objectives": ["time"],
        // Single samples are not stored, so the one runtime is their median.
        "times": {"compilation_time": 1e3 * entry.compile_seconds, "runtimes": Vec::from_iter(trial.time_ms)},
        "invalidity": invalidity,
        "correctness": u8::from(trial.outcome == Outcome::Ok),
        "measurements": measurements,
    })
}
