//! Runs a compiler that is a program, and says whose fault its failure is.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use tunefleet_common::outcome::Outcome;

use crate::halt::Halt;
use crate::process::{self, Child, ChildEvent};
use crate::stop::Stop;

/// What compilers say when the fault is the machine's.
const MACHINE_FAULTS: [&str; 4] =
    ["No space left on device", "Disk quota exceeded", "error: cannot execute", "Read-only file system"];

/// Runs a compiler to its successful end.
pub(crate) fn run(command: Command, limit: Duration, stop: &Stop) -> Result<Child, Halt> {
    let program = command.get_program().to_string_lossy().into_owned();
    let mut child = Child::spawn(command, &[]).map_err(|error| {
        let message = format!("cannot run {program}: {error}");
        match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Halt::Unfit(message),
            _ => Halt::Sick(message),
        }
    })?;
    match child.wait(None, limit, stop)? {
        ChildEvent::Exited(status) if status.success() => Ok(child),
        ChildEvent::Exited(status) => {
            let silent = || format!("the compiler {}", process::describe(status));
            let error = from_first_error(&child.stderr.head()).unwrap_or_else(silent);
            if MACHINE_FAULTS.iter().any(|fault| error.contains(fault)) {
                return Err(Halt::Sick(format!("the compiler cannot work: {error}")));
            }
            Err(Halt::failed(Outcome::CompileError, error))
        }
        _ => Err(Halt::failed(Outcome::Timeout, format!("the compiler ran for more than {limit:?}"))),
    }
}

/// Leaves out the warnings that come before the cause, and would crowd it out.
fn from_first_error(diagnostics: &str) -> Option<String> {
    let is_report = |line: &&str| line.starts_with("ptxas info") || line.ends_with("bytes spill loads");
    let lines: Vec<&str> = diagnostics.trim().lines().filter(|line| !is_report(line)).collect();
    // A failed link ends with an error that says nothing; its cause comes before.
    let is_error = |line: &str| ["error: ", "error   :", "error #", "fatal   :"].iter().any(|word| line.contains(word));
    let is_cause = |line: &&str| is_error(line) && !line.contains("ld returned") && !line.contains("linker");
    let first = lines.iter().position(is_cause).unwrap_or(0);
    (!lines.is_empty()).then(|| lines[first..].join("\n"))
}
