//! Finds the `tunefleet` program, and makes sure that it was built from the current source.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Finished, repository};

/// The program that `TUNEFLEET_BIN` names, or else this workspace's, brought up to date.
///
/// Cargo builds a program only for the tests of its own package, so `cargo test -p tunefleet-tests` would otherwise
/// run whichever one an earlier build left behind.
pub fn binary() -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(build);
    let path = std::env::var_os("TUNEFLEET_BIN").map_or_else(|| BUILT.clone(), PathBuf::from);
    assert!(path.is_file(), "{} is missing", path.display());
    path
}

fn build() -> PathBuf {
    // This test is TARGET/PROFILE/deps/NAME.
    let test = std::env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).unwrap().file_name().unwrap();
    let profile = if folder == "debug" { "dev".as_ref() } else { folder };

    let mut cargo = Command::new(env!("CARGO"));
    // `--workspace` and a test target select the features that `cargo test --workspace` does, so after that command
    // nothing is compiled again.
    cargo.args(["build", "--workspace", "--bin=tunefleet", "--test=usage", "--message-format=json-render-diagnostics"]);
    cargo.arg("--profile").arg(profile).current_dir(repository());
    // Cargo sets these for the running test. Build scripts that watch them would take them for a change.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let messages = Finished::from(cargo.output().unwrap()).json_lines();
    let programs = messages.iter().filter(|message| message["target"]["name"] == "tunefleet");
    programs.map(|message| &message["executable"]).find_map(Value::as_str).expect("Cargo names the program").into()
}
