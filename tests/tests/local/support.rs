//! Campaign files, runs in the background, and what is read from their output.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::Value;
use tunefleet_tests::{Finished, Folder, binary, wait_for};

pub(crate) const TUNE: &str = "tune campaign.toml --json";
/// Settings under which only the budget ends a campaign.
pub(crate) const NO_EARLY_STOP: &str = "stop = { task_patience = 'off', campaign_patience = 'off' }\n";
pub(crate) const RANDOM: &str = "policy = { search = 'random', allocator = 'round-robin', round_size = 4 }\n";

pub(crate) fn budget(trials: u64) -> String {
    format!("budget.trials = {trials}\n{NO_EARLY_STOP}")
}

pub(crate) fn write_campaign(folder: &Folder, parts: &[&str]) {
    folder.write("campaign.toml", parts.join("\n"));
}

/// Writes the campaign and tunes it to its end.
#[track_caller]
pub(crate) fn tune(folder: &Folder, parts: &[&str]) -> Value {
    write_campaign(folder, parts);
    folder.run(TUNE).json()
}

/// A time with one minimum, of `least_ms`, and no two entries alike.
pub(crate) fn bowl(least_ms: f64) -> impl Fn(u32, u32) -> Option<f64> {
    move |x, y| Some(least_ms * (1.0 + (f64::from(x) - 13.0).abs() * 0.31 + (f64::from(y) - 6.0).powi(2) * 0.0573))
}

/// A task that replays 400 entries with these times.
pub(crate) fn replay(folder: &Folder, name: &str, time_ms: impl Fn(u32, u32) -> Option<f64>) -> String {
    folder.write_recording(&format!("{name}.json"), 20, time_ms);
    format!("[[task]]\nname = '{name}'\nbackend = 'replay'\nrecording = '{name}.json'\n")
}

/// A task that runs a shell script with `$1` from 1 to `values`. `@/` in the script stands for the folder.
pub(crate) fn script(folder: &Folder, name: &str, values: u32, text: &str) -> String {
    folder.write(&format!("{name}.sh"), text.replace("@/", &format!("{}/", folder.path().display())));
    format!(
        "[[task]]\nname = '{name}'\nbackend = 'command'\ncommand = ['sh', '{name}.sh', '{{V}}']\n\
         files = ['{name}.sh']\nparameters.V = 'range(1, {values} + 1)'\n"
    )
}

#[track_caller]
pub(crate) fn task<'a>(status: &'a Value, name: &str) -> &'a Value {
    let found = status["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name);
    found.unwrap_or_else(|| panic!("no task {name} in {status:#}"))
}

#[track_caller]
pub(crate) fn trials_of(status: &Value) -> u64 {
    status["trials"].as_u64().unwrap()
}

#[track_caller]
pub(crate) fn trials(folder: &Folder) -> Vec<Value> {
    folder.run("export --format trials").json_lines()
}

/// Asserts that there are exactly `count` trials, all different, of which `earlier` are the first.
#[track_caller]
pub(crate) fn assert_continues(all: &[Value], earlier: &[Value], count: usize) {
    let distinct: HashSet<String> = all.iter().map(|trial| format!("{} {}", trial["task"], trial["config"])).collect();
    assert_eq!((all.len(), distinct.len()), (count, count));
    assert_eq!(all[..earlier.len()], *earlier);
}

/// Asserts that each of `wanted`'s fields has that value in `got`.
#[track_caller]
pub(crate) fn assert_has(got: &Value, wanted: Value) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(got.get(key), Some(value), "`{key}` of {got:#}");
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in:\n{text}"));
}

pub(crate) fn lines(folder: &Folder, name: &str) -> Vec<String> {
    fs::read_to_string(folder.path().join(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// The only journal in the default state folder.
pub(crate) fn journal_path(folder: &Folder) -> PathBuf {
    fs::read_dir(folder.path().join(".tunefleet/campaigns")).unwrap().next().unwrap().unwrap().path()
}

/// Runs a shell script, in which `$0` is the binary, after the words of `wrapper`.
pub(crate) fn shell(folder: &Folder, wrapper: &[&str], script: &str) -> Finished {
    let mut command = Command::new("env");
    for (name, value) in folder.command("").get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.args(wrapper).args(["sh", "-c", script]).arg(binary()).current_dir(folder.path());
    command.output().unwrap().into()
}

/// Waits for the processes whose numbers a script wrote to a file to end.
#[track_caller]
pub(crate) fn wait_for_exits(folder: &Folder, name: &str) {
    let is_alive = |pid: &String| {
        fs::read_to_string(Path::new("/proc").join(pid).join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    let pids = lines(folder, name);
    assert!(!pids.is_empty());
    wait_for("the children to end", || (!pids.iter().any(is_alive)).then_some(()));
}

/// `tune` in the background, in a process group of its own as under a shell. Dropping it kills it.
pub(crate) struct Running<'a> {
    folder: &'a Folder,
    child: Child,
}

impl<'a> Running<'a> {
    pub(crate) fn start(folder: &'a Folder) -> Self {
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let child = folder.command(TUNE).process_group(0).stdout(file("stdout")).stderr(file("stderr")).spawn();
        Self { folder, child: child.unwrap() }
    }

    /// The first status that `holds`.
    #[track_caller]
    pub(crate) fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || serde_json::from_str(&self.folder.run("status --json").stdout).ok().filter(&holds))
    }

    /// Signals the whole group, as a terminal does.
    pub(crate) fn signal(self, name: &str) -> Finished {
        shell(self.folder, &[], &format!("kill -s {name} -- -{}", self.child.id())).exits(0);
        self.finish()
    }

    pub(crate) fn finish(mut self) -> Finished {
        let code = wait_for("tune to end", || self.child.try_wait().unwrap()).code();
        let read = |name| fs::read_to_string(self.folder.path().join(name)).unwrap();
        Finished { code, stdout: read("stdout"), stderr: read("stderr") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
