//! `tunefleet check`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tunefleet_common::campaign::{self, Loaded};
use tunefleet_common::ids::{FileHash, TaskId};
use tunefleet_common::space::{Size, Space};
use tunefleet_common::spec::{BackendKind, TaskSpec};
use tunefleet_common::value::Values;
use tunefleet_core::view::format::count;
use tunefleet_measurer::{CompileFailure, FileSource, Machine};

use super::output::{Format, note};
use super::tables;
use crate::error::Error;
use crate::export::freshness::{self, Freshness};
use crate::measurer_host::{HostOptions, MeasurerHost};
use crate::report::folding::{self, by_family, size_ranges};

/// With no default to compile, one of this many configurations must compile.
const COMPILE_TRIES: usize = 8;
/// The most shapes of one family that are compiled without `--all`.
const COMPILED_SHAPES: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet check examples/cpu/campaign.toml --compile")]
pub(super) struct Check {
    /// The campaign file
    file: PathBuf,
    /// Only count the configurations, which needs no kernel source
    #[arg(long, env = "TUNEFLEET_SPACE_ONLY", value_parser = super::switch(), conflicts_with = "compile")]
    space_only: bool,
    /// Also compile each kernel's default configuration. A command with `compile_stage` is started for this
    #[arg(long, env = "TUNEFLEET_COMPILE", value_parser = super::switch())]
    compile: bool,
    /// The GPU architecture to compile for, such as sm_90. It needs NVRTC or nvcc, but no GPU [default: the first GPU's, or sm_80]
    #[arg(long, env = "TUNEFLEET_ARCH", value_parser = architecture)]
    arch: Option<String>,
    /// Exit with 1 unless this record, from `export --format best`, has a current winner for every task
    #[arg(long, env = "TUNEFLEET_BEST", value_name = "FILE", conflicts_with = "space_only")]
    best: Option<PathBuf>,
    /// List every shape of a family; with --compile, compile every shape rather than 8 of them
    #[arg(long, env = "TUNEFLEET_ALL", value_parser = super::switch())]
    all: bool,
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
    /// The `[[task]]` whose `shapes` gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    family: Option<String>,
    #[serde(skip_serializing_if = "Values::is_empty")]
    sizes: Values,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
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

impl Count {
    fn as_f64(self) -> f64 {
        match self {
            Self::Exact(count) => count as f64,
            Self::Estimate(count) => count,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Exact(count) => count.to_string(),
            Self::Estimate(count) => format!("about {count:.1e}"),
        }
    }
}

impl CheckedTask {
    fn new(name: String, family: Option<String>, size: Size) -> Self {
        let (configurations, estimated) = match size {
            Size::Exact(count) => (Count::Exact(count), false),
            Size::Estimate(count) => (Count::Estimate(count.round().min(f64::MAX)), true),
        };
        Self {
            id: None,
            name,
            family,
            sizes: Values::new(),
            weight: None,
            configurations,
            estimated,
            aliases: Vec::new(),
            compiled: None,
            best: None,
        }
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
            let spaces = campaign::count_spaces(&self.file)?.into_iter();
            let tasks = spaces.map(|space| CheckedTask::new(space.name, space.shape_of, space.size)).collect();
            return self.format.print(&CheckReport { tasks }, |checked| table(checked, self.all));
        }
        let Loaded { spec, files, sizes, .. } = load(&self.file)?;
        let record =
            self.best.as_ref().map(|path| freshness::check(path, &spec)).transpose().map_err(Error::BadInput)?;
        let samples = samples(&spec.tasks);
        let compiles = |task: &&TaskSpec| {
            self.compile
                && (self.all || samples.contains(&task.id))
                && !task.job.compiles_on_device()
                && task.job.backend() != BackendKind::Replay
        };
        let backends: BTreeSet<BackendKind> =
            spec.tasks.iter().filter(compiles).map(|task| task.job.backend()).collect();
        let host =
            MeasurerHost::open(&HostOptions::default(), backends.into_iter().collect(), Arc::new(InMemory(files)))?;

        let (mut tasks, mut failures) = (Vec::new(), Vec::new());
        let mut failed_families = HashSet::new();
        for (task, size) in spec.tasks.iter().zip(sizes) {
            let compiled = compiles(&task).then(|| compile(host.machine(), task, self.arch.as_deref()));
            tasks.push(CheckedTask {
                id: Some(task.id),
                sizes: task.sizes.clone(),
                weight: Some(task.weight()),
                aliases: task.aliases.clone(),
                best: record.as_ref().map(|record| record[tasks.len()]),
                compiled: compiled.as_ref().map(Result::is_ok),
                ..CheckedTask::new(task.name.clone(), task.shape_of.clone(), size)
            });
            if let Some(Err(failure)) = compiled {
                if failure.is_machines_fault {
                    return Err(Error::Failed(format!(
                        "task `{}` cannot be compiled here: {}",
                        task.name, failure.error
                    )));
                }
                if task.shape_of.as_ref().is_some_and(|family| !failed_families.insert(family)) {
                    continue;
                }
                failures.push(format!(
                    "{}: task `{}` does not compile:\n{}",
                    self.file.display(),
                    task.name,
                    failure.error
                ));
            }
        }
        self.format.print(&CheckReport { tasks }, |checked| table(checked, self.all))?;
        if failures.is_empty() {
            record.as_deref().map_or(Ok(()), require_current)
        } else {
            Err(Error::BadInput(failures.join("\n")))
        }
    }
}

/// Every lone task, and a few shapes of each family, spread evenly from its first to its last.
fn samples(tasks: &[TaskSpec]) -> HashSet<TaskId> {
    let spread = |shapes: Vec<&TaskSpec>| {
        let last = shapes.len() - 1;
        (0..COMPILED_SHAPES).map(|step| shapes[step * last / (COMPILED_SHAPES - 1)].id).collect::<Vec<_>>()
    };
    by_family(tasks, |task| task.shape_of.as_deref()).into_iter().flat_map(spread).collect()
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

fn table(checked: &CheckReport, lists_all: bool) -> String {
    let groups = by_family(&checked.tasks, |task| task.family.as_deref().filter(|_| !lists_all));
    let rows = groups.iter().map(|tasks| match &tasks[0].family {
        Some(family) if !lists_all => family_row(family, tasks),
        _ => task_row(tasks[0]),
    });
    tables::columns(&["task", ">configurations", ""], rows)
}

fn task_row(task: &CheckedTask) -> Vec<String> {
    let compiled = task.compiled.map(|compiled| if compiled { "compiles" } else { "does not compile" }.to_owned());
    let merged = (!task.aliases.is_empty()).then(|| format!("also stands for {}", task.aliases.join(", ")));
    let notes: Vec<String> = task
        .id
        .map(|id| format!("id {id}"))
        .into_iter()
        .chain(task.family.as_ref().and(task.weight).map(|weight| format!("weight {}", folding::weight(weight))))
        .chain(compiled)
        .chain(task.best.map(|best| best.describe().to_owned()))
        .chain(merged)
        .collect();
    vec![task.name.clone(), task.configurations.describe(), notes.join("; ")]
}

fn family_row(family: &str, shapes: &[&CheckedTask]) -> Vec<String> {
    let mut counts: Vec<Count> = shapes.iter().map(|shape| shape.configurations).collect();
    counts.sort_by(|left, right| left.as_f64().total_cmp(&right.as_f64()));
    let mut range = vec![counts[0].describe(), counts[counts.len() - 1].describe()];
    range.dedup();
    let mut notes = vec![count(shapes.len() as u64, "shape")];
    notes.extend(size_ranges(shapes.iter().map(|shape| &shape.sizes)));
    notes.extend(
        shapes
            .iter()
            .map(|shape| shape.weight)
            .sum::<Option<f64>>()
            .map(|sum| format!("weight {}", folding::weight(sum))),
    );
    let compiled: Vec<bool> = shapes.iter().filter_map(|shape| shape.compiled).collect();
    let passed = compiled.iter().filter(|&&compiled| compiled).count();
    notes.extend((!compiled.is_empty()).then(|| format!("{passed} of {} tried compile", compiled.len())));
    let current = shapes.iter().filter(|shape| shape.best == Some(Freshness::Current)).count();
    notes.extend(shapes[0].best.map(|_| format!("{current} with a current winner")));
    vec![family.to_owned(), range.join(" to "), notes.join("; ")]
}

#[derive(Default)]
pub(super) struct InMemory(pub(super) BTreeMap<FileHash, Arc<[u8]>>);

impl FileSource for InMemory {
    fn fetch(&self, hash: FileHash) -> io::Result<Vec<u8>> {
        self.0.get(&hash).map(|content| content.to_vec()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}
