//! Replays another tuner's finished run under tunefleet's allocators and patience.

mod log;
mod recording;
mod replay;
mod study;
mod trace;
mod tvm;
mod weights;

use std::path::Path;

use tunefleet_common::{limits, text};

pub(crate) use log::TuningLog;
pub(crate) use replay::ReplaySettings;
pub(crate) use study::WhatIfReport;

const DATABASE_RECORDS: [&str; 2] = ["database_tuning_record.json", "database_tuning_record.json.gz"];

/// Reads an AutoTVM or Ansor log, a MetaSchedule database or its folder, a CSV trace or a recording; plain or gzip.
pub(crate) fn read(path: &Path) -> Result<TuningLog, String> {
    let in_folder = || DATABASE_RECORDS.iter().map(|name| path.join(name)).find(|path| path.is_file());
    let path = match path.is_dir() {
        true => in_folder()
            .ok_or_else(|| format!("{} holds no {}; name the log itself", path.display(), DATABASE_RECORDS[0]))?,
        false => path.to_owned(),
    };
    let text = read_text(&path)?;
    let mut log = TuningLog::new(&path);
    let read = if tvm::is_log(&text) { tvm::read } else { trace::read };
    let as_log = read(&text, &mut log);
    if log.records.is_empty() && recording::is_recording(&text) {
        log = TuningLog::new(&path);
        recording::read(&text, &mut log).map_err(|why| format!("{}: {why}", path.display()))?;
    } else {
        as_log.map_err(|(line, why)| format!("{}:{line}: {why}", path.display()))?;
    }
    if log.records.is_empty() {
        return Err(format!("{} holds no trials", path.display()));
    }
    Ok(log)
}

fn read_text(path: &Path) -> Result<String, String> {
    let at = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let bytes = text::read_at_most(path, limits::FILE_BYTES).map_err(|error| at(&error))?;
    let unpacked = text::gunzip(&bytes).map_err(|error| at(&error))?;
    Ok(text::decode(&unpacked).map_err(|error| at(&error))?.into_owned())
}
