//! Recorded measurements of a whole space: Kernel Tuner caches and T4 results.

mod cache;
mod json;
mod kernel_tuner;
mod t4;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::json::Fields;
use crate::outcome::{Failure, Outcome};
use crate::spec::SpaceSpec;
use crate::text::{self, TextError};
use crate::value::Config;

/// Kernel Tuner once wrote failures as 1e20 ms, and now writes some as the greatest float.
const SENTINEL_MS: f64 = 1e19;

/// Why a file is not a usable recording. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordingError {
    #[error(transparent)]
    Text(#[from] TextError),
    #[error("{0}; a recording is a Kernel Tuner cache or T4 results, in JSON: repair that place or record it again")]
    Json(String),
    #[error("it has neither `cache` nor `results`; give a Kernel Tuner cache or a T4 results file")]
    UnknownFormat,
    #[error("it holds no complete entry; record at least one configuration")]
    Empty,
    #[error("{place}: {problem}")]
    Content { place: String, problem: String },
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
}

/// The top level of either format. Entries stay as JSON text until each is read.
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
}

impl Recording {
    /// Reads either format, plain or gzip. A file that is still being written gives its complete entries.
    pub fn parse(bytes: &[u8]) -> Result<Self, RecordingError> {
        let bytes = text::gunzip(bytes)?;
        let text = text::decode(&bytes)?;
        let repaired;
        let document = match serde_json::from_str(&text) {
            Ok(document) => document,
            Err(_) if text.trim().is_empty() => return Err(RecordingError::Empty),
            Err(_) => {
                repaired = json::repair(&text);
                serde_json::from_slice(&repaired).map_err(|error| RecordingError::Json(error.to_string()))?
            }
        };
        Self::from_document(document)
    }

    fn from_document(document: RecordingFile<'_>) -> Result<Self, RecordingError> {
        let metadata = document.metadata.unwrap_or_default();
        let table = match (&document.cache, &document.results) {
            (Some(cache), _) => kernel_tuner::read(cache, document.tune_params_keys, document.tune_params)?,
            (None, Some(results)) => t4::read(results, &metadata)?,
            (None, None) => return Err(RecordingError::UnknownFormat),
        };
        let (space, entries) = table.finish()?;
        let name = |given: Option<String>, key| {
            given.or_else(|| metadata.get(key).and_then(json::string)).filter(|name| !name.is_empty())
        };
        Ok(Self {
            space: Arc::new(space),
            kernel_name: name(document.kernel_name, "kernel_name"),
            device_name: name(document.device_name, "device_name"),
            entries,
        })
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
        (Some(time), _) if is_time(time) && is_time(time * unit_ms) => Ok(time * unit_ms),
        (None, Some(name)) => Err(named_failure(&name)),
        _ => Err(Failure::new(Outcome::LaunchError, "the recording has no positive, finite time")),
    }
}

/// Covers Kernel Tuner's names (`CompilationFailedConfig`) and T4's (`compile`).
fn named_failure(name: &str) -> Failure {
    let outcomes = [
        ("compil", Outcome::CompileError),
        ("timeout", Outcome::Timeout),
        ("correctness", Outcome::WrongResult),
        ("verif", Outcome::WrongResult),
        ("crash", Outcome::Crash),
    ];
    let lower = name.to_lowercase();
    let outcome = outcomes.iter().find(|(word, _)| lower.contains(word)).map_or(Outcome::LaunchError, |found| found.1);
    Failure::new(outcome, format!("recorded as {name}"))
}

fn mean_of(samples_ms: &[f64]) -> Option<f64> {
    Some(samples_ms.iter().sum::<f64>() / samples_ms.len() as f64).filter(|&mean_ms| is_time(mean_ms))
}
