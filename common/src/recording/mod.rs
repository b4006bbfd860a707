//! Recorded measurements of a whole space: Kernel Tuner caches, T4 results, KTT's JSON results and BAT's CSV.

mod bat;
mod cache;
mod json;
mod kernel_tuner;
mod ktt;
mod objective;
mod t4;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::json::Fields;
use crate::limits;
use crate::outcome::{Failure, Outcome};
use crate::spec::SpaceSpec;
use crate::text::{self, TextError};
use crate::value::Config;

/// Kernel Tuner once wrote failures as 1e20 ms, and now writes some as the greatest float.
const SENTINEL_MS: f64 = 1e19;
/// How AutoTVM and Ansor begin each line.
const TVM_LOG_STARTS: [&str; 2] = [r#"{"input": ["#, r#"{"i": ["#];

/// Why a file is not a usable recording. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordingError {
    #[error(transparent)]
    Text(#[from] TextError),
    #[error(
        "{0}; a recording is a Kernel Tuner cache, or T4 or KTT results, in JSON, or BAT's CSV: \
         repair that place or record it again"
    )]
    Json(String),
    #[error("it has neither `cache` nor `results`; give a Kernel Tuner cache, T4 results or KTT's JSON results")]
    UnknownFormat,
    #[error("it holds no complete entry; record at least one configuration")]
    Empty,
    #[error("{place}: {problem}")]
    Content { place: String, problem: String },
}

impl RecordingError {
    fn of_whole_file(problem: &str) -> Self {
        Self::Content { place: "line 1".to_owned(), problem: problem.to_owned() }
    }
}

/// What was recorded for one configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The time in milliseconds, positive and finite.
    pub result: Result<f64, Failure>,
    /// The time of each launch, where the recording has them. Positive and finite.
    pub samples_ms: Vec<f64>,
    /// How long the configuration took to compile, or 0 where the recording does not say.
    pub compile_seconds: f64,
}

/// A space, with the result of each of its configurations.
#[derive(Debug, PartialEq)]
pub struct Recording {
    /// The space of the recorded configurations. Their order, times and outcomes play no part in it.
    pub space: Arc<SpaceSpec>,
    pub kernel_name: Option<String>,
    pub device_name: Option<String>,
    /// What was recorded for each configuration, in the order of `space.entries`.
    entries: Vec<Entry>,
    /// The positions in `entries`, in the order of the file.
    file_order: Vec<usize>,
    objective_notice: Option<String>,
}

/// The top level of any of the formats. Entries stay as JSON text until each is read.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct RecordingFile<'a> {
    kernel_name: Option<String>,
    device_name: Option<String>,
    tune_params_keys: Option<Vec<String>>,
    #[serde(borrow)]
    tune_params: Option<Fields<'a>>,
    #[serde(borrow)]
    cache: Option<Fields<'a>>,
    #[serde(borrow)]
    metadata: Option<Fields<'a>>,
    #[serde(borrow)]
    results: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    objective: Option<&'a RawValue>,
    #[serde(borrow, rename = "Metadata")]
    ktt_metadata: Option<Fields<'a>>,
    #[serde(borrow, rename = "Results")]
    ktt_results: Option<Vec<&'a RawValue>>,
    #[serde(rename = "KernelSpecification")]
    t1_kernel: Option<IgnoredAny>,
}

impl Recording {
    /// Reads any of the formats, plain or gzip. A file that is still being written gives its complete entries.
    pub fn parse(bytes: &[u8]) -> Result<Self, RecordingError> {
        let bytes = text::gunzip(bytes)?;
        let text = text::decode(&bytes)?;
        if TVM_LOG_STARTS.iter().any(|start| text.starts_with(start)) {
            let problem =
                "it is a TVM log, which only a what-if replay reads; give a Kernel Tuner cache, or T4 or KTT results";
            return Err(RecordingError::of_whole_file(problem));
        }
        if bat::is_table(&text) {
            return bat::read(&text)?.finish();
        }
        let repaired;
        let document = match serde_json::from_str(&text) {
            Ok(document) => document,
            Err(_) if text.trim().is_empty() => return Err(RecordingError::Empty),
            Err(_) if text.trim_start().starts_with('<') => {
                let problem = "it is XML, which is not read; have KTT save its results with `OutputFormat::JSON`. \
                               Its `LoadResults` and `SaveResults` convert a file";
                return Err(RecordingError::of_whole_file(problem));
            }
            Err(_) => {
                repaired = json::repair(&text);
                serde_json::from_slice(&repaired).map_err(|error| RecordingError::Json(error.to_string()))?
            }
        };
        Self::from_document(document)
    }

    fn from_document(document: RecordingFile<'_>) -> Result<Self, RecordingError> {
        let metadata = document.metadata.or(document.ktt_metadata).unwrap_or_default();
        let (table, kernel_name) = match (&document.cache, &document.results, &document.ktt_results) {
            (Some(cache), ..) => {
                let objective = objective::other_than_time(document.objective, "time");
                (kernel_tuner::read(cache, document.tune_params_keys, document.tune_params, objective)?, None)
            }
            (_, Some(results), _) => (t4::read(results, &metadata)?, None),
            (.., Some(results)) => ktt::read(results, &metadata)?,
            _ if document.t1_kernel.is_some() => {
                let problem = "it is a T1 input, which holds no results; give the file that tuning it wrote";
                return Err(RecordingError::of_whole_file(problem));
            }
            _ => return Err(RecordingError::UnknownFormat),
        };
        let name = |given: Option<String>, keys: &[&str]| {
            let written = given.or_else(|| keys.iter().find_map(|key| json::string(metadata.get(key)?)))?;
            // These names only relate tasks to each other, so an odd one is no reason to refuse the file.
            let name = text::escaped(written.trim(), &[]);
            Some(name[..name.floor_char_boundary(limits::NAME_BYTES)].trim_end().to_owned())
                .filter(|name| !name.is_empty())
        };
        Ok(Self {
            kernel_name: name(document.kernel_name.or(kernel_name), &["kernel_name"]),
            device_name: name(document.device_name, &["device_name", "device", "Device"]),
            ..table.finish()?
        })
    }

    /// Whether the text has the header of BAT's results, which tells it from any other CSV.
    pub fn is_bat_table(text: &str) -> bool {
        bat::is_table(text)
    }

    /// A warning if the tuner optimised something other than the time. It starts with the `subject`, which names the file.
    pub fn objective_warning(&self, subject: &str) -> Option<String> {
        self.objective_notice.as_ref().map(|notice| format!("{subject} {notice}"))
    }

    /// The entries in the order in which they were measured. One that was measured again stands at its last place.
    pub fn in_file_order(&self) -> impl Iterator<Item = &Entry> {
        self.file_order.iter().map(|&position| &self.entries[position])
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Config, &Entry)> {
        self.space.entries.iter().flatten().zip(&self.entries)
    }

    pub fn entry(&self, config: &Config) -> Option<&Entry> {
        self.entries.get(self.space.entries.as_ref()?.binary_search(config).ok()?)
    }
}

impl Entry {
    fn new(result: Result<f64, Failure>, mut samples_ms: Vec<f64>, compile_ms: Option<f64>) -> Self {
        samples_ms.retain(|&sample_ms| is_time(sample_ms));
        let compile_seconds = compile_ms.filter(|&ms| is_time(ms)).unwrap_or(0.0) / 1e3;
        Self { result, samples_ms, compile_seconds }
    }
}

fn is_time(time_ms: f64) -> bool {
    time_ms > 0.0 && time_ms < SENTINEL_MS
}

/// Reads the field that holds either a time or the name of a failure.
fn result_of(time: &RawValue, unit_ms: f64) -> Result<f64, Failure> {
    match (json::number(time), json::string(time)) {
        (None, Some(name)) => Err(named_failure(&name)),
        (time, _) => timed(time.filter(|&time| is_time(time)).unwrap_or(0.0) * unit_ms),
    }
}

fn timed(time_ms: f64) -> Result<f64, Failure> {
    let failure = || Failure::new(Outcome::LaunchError, "the recording has no positive, finite time");
    is_time(time_ms).then_some(time_ms).ok_or_else(failure)
}

fn unit_in_ms(unit: &str) -> Result<f64, String> {
    match unit.trim().to_lowercase().as_str() {
        "s" | "second" | "seconds" => Ok(1e3),
        // Kernel Tuner spells it with one l.
        "" | "ms" | "millisecond" | "milliseconds" | "miliseconds" => Ok(1.0),
        "us" | "µs" | "μs" | "microsecond" | "microseconds" => Ok(1e-3),
        "ns" | "nanosecond" | "nanoseconds" => Ok(1e-6),
        _ => Err(format!("`{unit:.40}` is no unit of time; use seconds, milliseconds, microseconds or nanoseconds")),
    }
}

/// Why an entry that has no time is refused. `fix` is for a file whose objective is the time.
fn no_time(objective: Option<&str>, fix: &str) -> String {
    match objective {
        Some(name) => format!("it has no `time`, and tunefleet cannot rank by `{name:.100}`; record the time too"),
        None => format!("it has no `time`; {fix}"),
    }
}

/// Covers Kernel Tuner's names (`CompilationFailedConfig`), T4's (`compile`) and KTT's (`ValidationFailed`).
fn named_failure(name: &str) -> Failure {
    let outcomes = [
        ("compil", Outcome::CompileError),
        ("timeout", Outcome::Timeout),
        ("correctness", Outcome::WrongResult),
        ("verif", Outcome::WrongResult),
        ("validation", Outcome::WrongResult),
        ("crash", Outcome::Crash),
    ];
    let lower = name.to_lowercase();
    let outcome = outcomes.iter().find(|(word, _)| lower.contains(word)).map_or(Outcome::LaunchError, |found| found.1);
    Failure::new(outcome, format!("recorded as {name}"))
}

fn mean_of(samples_ms: &[f64]) -> Option<f64> {
    Some(samples_ms.iter().sum::<f64>() / samples_ms.len() as f64).filter(|&mean_ms| is_time(mean_ms))
}
