//! A Kernel Tuner cache, or T4, KTT or BAT results, as the log of one task.

use tunefleet_common::recording::Recording;
use tunefleet_common::text::escaped;

use super::log::{LoggedTask, TuningLog};

/// Whether text that is no log is meant as a recording, though it may be damaged or in a form that is not read.
pub(super) fn is_recording(text: &str) -> bool {
    let marks = [r#""cache""#, r#""results""#, r#""Results""#, r#""KernelSpecification""#, "<?xml"];
    Recording::is_bat_table(text) || marks.iter().any(|mark| text.contains(mark))
}

pub(super) fn read(text: &str, log: &mut TuningLog) -> Result<(), String> {
    let recording = Recording::parse(text.as_bytes()).map_err(|error| error.to_string())?;
    let name = escaped(recording.kernel_name.as_ref().unwrap_or(&log.name), &[]);
    let task = LoggedTask { name, target: String::new(), weight: None, flop: None };
    log.notices.extend(recording.objective_warning("The recording").map(|text| text + "."));
    recording.in_file_order().try_for_each(|entry| {
        log.push("", task.clone(), entry.result.as_ref().copied().map_err(|failure| failure.outcome)).map(drop)
    })
}
