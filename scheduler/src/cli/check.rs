//! `tunefleet check`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tunefleet_common::campaign::{self, Loaded};
use tunefleet_common::ids::{FileHash, TaskId};
use tunefleet_common::space::{Size, Space};
use tunefleet_common::spec::{BackendKind, TaskSpec};
use tunefleet_measurer::{CompileFailure, FileSource, Machine};

use super::output::{Format, note};
use super::tables;
use crate::error::Error;
use crate::export::freshness::{self, Freshness};
use crate::measurer_host::{HostOptions, MeasurerHost};

/// With no default to compile, one of this many configurations must compile.
const COMPILE_TRIES: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet check examples/cpu/campaign.toml --compile")]
pub(super) struct Check {
    /// The campaign file
    file: PathBuf,
    /// Only count the configurations, which needs no kernel source
    #[arg(long, env = "TUNEFLEET_SPACE_ONLY", value_parser = super::switch(), conflicts_with = "compile")]
    space_only: bool,
    /// Also compile each kernel's default configuration
    #[arg(long, env = "TUNEFLEET_COMPILE", value_parser = super::switch())]
    compile: bool,
    /// The GPU architecture to compile for, such as sm_90. It needs NVRTC or nvcc, but no GPU [default: the first GPU's, or sm_80]
    #[arg(long, env = "TUNEFLEET_ARCH", value_parser = architecture)]
    arch: Option<String>,
    /// Exit with 1 unless this record, from `export --format best`, has a current winner for every task
    #[arg(long, env = "TUNEFLEET_BEST", value_name = "FILE", conflicts_with = "space_only")]
    best: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct CheckReport {
    tasks: Vec<CheckedTask>,
}

#[derive(Serialize)]
struct CheckedTask {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<TaskId>,
    name: String,
    configurations: Count,
    /// Whether the space is too large to count, so that `configurations` comes from samples.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    best: Option<Freshness>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Count {
    Exact(u128),
    Estimate(f64),
}

impl CheckedTask {
    fn new(name: String, size: Size) -> Self {
        let (configurations, estimated) = match size {
            Size::Exact(count) => (Count::Exact(count), false),
            Size::Estimate(count) => (Count::Estimate(count.round().min(f64::MAX)), true),
        };
        Self { id: None, name, configurations, estimated, aliases: Vec::new(), compiled: None, best: None }
    }
}

/// Reads a campaign file, and shows its warnings.
pub(super) fn load(file: &Path) -> Result<Loaded, Error> {
    let loaded = campaign::load(file)?;
    loaded.warnings.iter().chain(&loaded.lints()).for_each(|warning| note(&format!("warning: {warning}")));
    Ok(loaded)
}

impl Check {
    pub(super) fn run(self) -> Result<(), Error> {
        if self.space_only {
            let tasks = campaign::load_spaces(&self.file)?.into_iter().map(|(name, size)| CheckedTask::new(name, size));
            return self.format.print(&CheckReport { tasks: tasks.collect() }, table);
        }
        let Loaded { spec, files, sizes, .. } = load(&self.file)?;
        let record =
            self.best.as_ref().map(|path| freshness::check(path, &spec)).transpose().map_err(Error::BadInput)?;
        let compiles = |task: &&TaskSpec| {
            self.compile && !matches!(task.job.backend(), BackendKind::Command | BackendKind::Replay)
        };
        let backends: BTreeSet<BackendKind> =
            spec.tasks.iter().filter(compiles).map(|task| task.job.backend()).collect();
        let host =
            MeasurerHost::open(&HostOptions::default(), backends.into_iter().collect(), Arc::new(InMemory(files)))?;

        let (mut tasks, mut failures) = (Vec::new(), Vec::new());
        for (task, size) in spec.tasks.iter().zip(sizes) {
            let compiled = compiles(&task).then(|| compile(host.machine(), task, self.arch.as_deref()));
            tasks.push(CheckedTask {
                id: Some(task.id),
                aliases: task.aliases.clone(),
                best: record.as_ref().map(|record| record[tasks.len()]),
                compiled: compiled.as_ref().map(Result::is_ok),
                ..CheckedTask::new(task.name.clone(), size)
            });
            if let Some(Err(failure)) = compiled {
                if failure.is_machines_fault {
                    return Err(Error::Failed(format!(
                        "task `{}` cannot be compiled here: {}",
                        task.name, failure.error
                    )));
                }
                failures.push(format!(
                    "{}: task `{}` does not compile:\n{}",
                    self.file.display(),
                    task.name,
                    failure.error
                ));
            }
        }
        self.format.print(&CheckReport { tasks }, table)?;
        if failures.is_empty() {
            record.as_deref().map_or(Ok(()), require_current)
        } else {
            Err(Error::BadInput(failures.join("\n")))
        }
    }
}

/// Takes `sm_90`, `sm_90a`, `compute_90`, `90` and `9.0`.
fn architecture(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase().replace('.', "");
    let name = name.strip_prefix("sm_").or(name.strip_prefix("compute_")).unwrap_or(&name);
    let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
    let is_sound = (2..=3).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_sound.then(|| format!("sm_{name}")).ok_or_else(|| "expected an architecture such as sm_90".to_owned())
}

fn require_current(record: &[Freshness]) -> Result<(), Error> {
    match record.iter().filter(|freshness| **freshness != Freshness::Current).count() {
        0 => Ok(()),
        tasks => Err(Error::Failed(format!(
            "the record is stale or missing for {tasks} of {} tasks; tune, and export it again",
            record.len()
        ))),
    }
}

fn compile(machine: &Machine, task: &TaskSpec, arch: Option<&str>) -> Result<(), CompileFailure> {
    let configs: Vec<_> = match (&task.default, Space::build(&task.space, &task.sizes)) {
        (None, Ok(space)) => space.iter().take(COMPILE_TRIES).collect(),
        (default, _) => default.iter().cloned().collect(),
    };
    let mut first_failure = None;
    for config in configs {
        match machine.compile(&task.job, &task.sizes, &config.values(&task.space.parameters), arch) {
            Ok(()) => return Ok(()),
            Err(failure) => drop(first_failure.get_or_insert(failure)),
        }
    }
    first_failure.map_or(Ok(()), Err)
}

fn table(checked: &CheckReport) -> String {
    let rows = checked.tasks.iter().map(|task| {
        let configurations = match task.configurations {
            Count::Exact(count) => count.to_string(),
            Count::Estimate(count) => format!("about {count:.1e}"),
        };
        let compiled = task.compiled.map(|compiled| if compiled { "compiles" } else { "does not compile" }.to_owned());
        let merged = (!task.aliases.is_empty()).then(|| format!("also stands for {}", task.aliases.join(", ")));
        let notes: Vec<String> = task
            .id
            .map(|id| format!("id {id}"))
            .into_iter()
            .chain(compiled)
            .chain(task.best.map(|best| best.describe().to_owned()))
            .chain(merged)
            .collect();
        vec![task.name.clone(), configurations, notes.join("; ")]
    });
    tables::columns(&["task", ">configurations", ""], rows)
}

#[derive(Default)]
pub(super) struct InMemory(BTreeMap<FileHash, Arc<[u8]>>);

impl FileSource for InMemory {
    fn fetch(&self, hash: FileHash) -> io::Result<Vec<u8>> {
        self.0.get(&hash).map(|content| content.to_vec()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}
