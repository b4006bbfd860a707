//! What the measurers' `python3` has of the packages that tasks from Python use.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use crate::process::{self, Child, ChildEvent};
use crate::stop::Stop;

const SCRIPT: &str = include_str!("python_survey.py");
const PACKAGES: [&str; 4] = ["numpy", "torch", "triton", "tvm"];
/// PyTorch and TVM each take seconds to import.
const IMPORT_LIMIT: Duration = Duration::from_secs(30);

/// The state of something optional, with what was found or what to do.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Works(String),
    Absent(String),
    Unusable(String),
}

/// The interpreter, named `python`, and then its packages if it works. `scratch` is a folder to work in.
pub(crate) fn take(scratch: &Path) -> Vec<(&'static str, Presence)> {
    let examine = |name| (name, ask(process::command("python3", scratch), name, IMPORT_LIMIT));
    let mut found = vec![examine("python")];
    if matches!(found[0].1, Presence::Works(_)) {
        // Each has a process of its own, so that one that crashes or hangs hides nothing about the others.
        std::thread::scope(|scope| {
            let threads = PACKAGES.map(|name| scope.spawn(move || examine(name)));
            found.extend(threads.into_iter().filter_map(|thread| thread.join().ok()));
        });
    }
    found
}

fn ask(mut python: Command, name: &str, limit: Duration) -> Presence {
    python.args(["-c", SCRIPT, name]);
    let mut child = match Child::spawn(python, &[]) {
        Ok(child) => child,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Presence::Absent("`python3` is not on the PATH; only tasks that run Python need it".to_owned());
        }
        Err(error) => return Presence::Unusable(format!("`python3` cannot be started: {error}")),
    };
    let ended = child.wait(None, limit, &Stop::default());
    serde_json::from_str(&child.stdout.head()).unwrap_or_else(|_| {
        let what = match ended {
            Ok(ChildEvent::Exited(status)) => process::describe(status),
            Ok(_) => format!("did not finish in {} s", limit.as_secs()),
            Err(halt) => format!("failed: {halt}"),
        };
        let trial = if name == "python" { "--version".to_owned() } else { format!("-c 'import {name}'") };
        let stderr = child.stderr.tail();
        let last_line = stderr.trim().lines().last().map(|line| format!(" ({line})")).unwrap_or_default();
        Presence::Unusable(format!("Python {what}{last_line}; try `python3 {trial}`"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_that_hangs_is_given_up() {
        let folder = tempfile::tempdir().unwrap();
        crate::files::write(&folder.path().join("torch.py"), b"import time; time.sleep(3600)").unwrap();
        let found = ask(process::command("python3", folder.path()), "torch", Duration::from_secs(1));
        let expected = "Python did not finish in 1 s; try `python3 -c 'import torch'`";
        assert_eq!(found, Presence::Unusable(expected.to_owned()));
    }
}
