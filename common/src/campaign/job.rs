//! Reads each backend's part of a task. A new backend adds a function here and its keys to `keys`.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::document::{Item, Table};
use super::entry::Shared;
use super::error::{Problem, Read};
use super::keys::Section;
use super::scope::Scope;
use super::store::{self, Kind, Store};
use super::{argument, cuda, sources, space};
use crate::spec::{BackendKind, CommandJob, FileSet, Job, Kernel, Reference, SpaceSpec, Timeouts, is_function};
use crate::{limits, suggest};

const KERNEL_TIMEOUTS: Timeouts = Timeouts { compile_seconds: Timeouts::KERNEL_COMPILE_SECONDS, run_seconds: 10.0 };
const NVCC_TIMEOUTS: Timeouts = Timeouts { compile_seconds: Timeouts::NVCC_COMPILE_SECONDS, ..KERNEL_TIMEOUTS };
/// A command often imports a framework and compiles before it measures.
const COMMAND_TIMEOUTS: Timeouts = Timeouts { compile_seconds: 120.0, run_seconds: 120.0 };
/// A persistent command's imports and just-in-time compiling have a limit of their own.
const PERSISTENT_TIMEOUTS: Timeouts =
    Timeouts { compile_seconds: Timeouts::PERSISTENT_COMPILE_SECONDS, run_seconds: 60.0 };

pub(super) fn kernel(
    task: Table<'_>,
    backend: BackendKind,
    scope: &Scope<'_>,
    space: &Arc<SpaceSpec>,
    shared: &Shared,
    store: &Store,
    warnings: &mut Vec<Problem>,
) -> Read<Kernel> {
    let source = task.required("source", r#""saxpy.c""#)?;
    let function = function_key(task)?.map_or_else(|| task.required("kernel", r#""saxpy""#), Ok)?.text()?;
    let reference = task.optional("reference", |item| reference(item, backend, source, function))?;
    let arguments = task.required("arguments", r#"[{ name = "y", type = "f32", length = 1024, access = "write" }]"#)?;
    let arguments = arguments
        .list()?
        .into_iter()
        .enumerate()
        .map(|(index, item)| argument::read(item, backend, index, scope, space, store));
    let arguments: Vec<_> = arguments.collect::<Read<_>>()?;
    let checks = task.list("arguments")?.into_iter().zip(&arguments).enumerate();
    let checks = checks
        .filter_map(|(index, (item, argument))| argument::checks(item, index, argument, scope, store).transpose());
    let argument_checks = checks.collect::<Read<_>>()?;

    let wanted: Vec<Item<'_>> = std::iter::once(source).chain(reference.map(|(source, _)| source)).collect();
    let sources::Sources { files, flags, paths } =
        shared.sources.get_or_init(|| sources::gather(task, &wanted, store, warnings)).clone()?;
    let has_c_reference_in_source = backend == BackendKind::C && paths.get(1) == paths.first();
    Ok(Kernel {
        files,
        source: paths[0].clone(),
        function: function.to_owned(),
        flags,
        arguments,
        argument_checks,
        reference: reference.map(|(_, function)| Reference { source: paths[1].clone(), function: function.to_owned() }),
        tolerance: task.optional("tolerance", argument::tolerance)?.unwrap_or_default(),
        timeouts: timeouts(task, if cuda::uses_nvcc(task) { NVCC_TIMEOUTS } else { KERNEL_TIMEOUTS })?,
        no_macros: task
            .list("no_macros")?
            .into_iter()
            .map(|item| known_name(item, scope, space))
            .collect::<Read<_>>()?,
        reference_values: has_c_reference_in_source.then(|| space::reference_values(task, scope, space)).transpose()?,
    })
}

/// `kernel` or `launcher`, whichever the table has.
fn function_key(table: Table<'_>) -> Read<Option<Item<'_>>> {
    let (kernel, launcher) = (table.get("kernel"), table.get("launcher"));
    if let Some((_, launcher)) = kernel.zip(launcher) {
        let problem = launcher.key_problem("`kernel` and `launcher` both name the function");
        return Err(problem.with_help("keep `kernel` for a __global__ function, or `launcher` for a host function"));
    }
    let Some(item) = launcher else { return Ok(kernel) };
    if !is_function(item.text()?) {
        return Err(item.problem("`launcher` must be the name of a function").with_help("such as `ns::gemm<TILE>`"));
    }
    Ok(launcher)
}

fn known_name(item: Item<'_>, scope: &Scope<'_>, space: &SpaceSpec) -> Read<String> {
    let (name, names) = (item.text()?, space::names(scope, space));
    if names.contains(&name) {
        return Ok(name.to_owned());
    }
    Err(item.problem(format!("`{name}` is not a parameter or a size")).with_advice(suggest::advice(name, &names)))
}

/// The reference's source and function, either of which may be the kernel's.
fn reference<'a>(
    item: Item<'a>,
    backend: BackendKind,
    source: Item<'a>,
    function: &'a str,
) -> Read<(Item<'a>, &'a str)> {
    let (own_source, own_function) = match item.as_text() {
        Some(path) if sources::is_source(Path::new(path)) => (item, function),
        Some(name) => (source, name),
        None => {
            let table = item.table(Section::Reference(backend))?;
            (table.get("source").unwrap_or(source), function_key(table)?.map_or(Ok(function), Item::text)?)
        }
    };
    if own_function == function && own_source.as_text() == source.as_text() {
        let problem = item.problem("the kernel is its own reference, so every answer would pass");
        return Err(problem.with_help("name another function, or drop `reference` to check against the default"));
    }
    Ok((own_source, own_function))
}

fn timeouts(task: Table<'_>, default: Timeouts) -> Read<Timeouts> {
    Ok(Timeouts {
        compile_seconds: task.optional("compile_timeout", Item::seconds)?.unwrap_or(default.compile_seconds),
        run_seconds: task.optional("timeout", Item::seconds)?.unwrap_or(default.run_seconds),
    })
}

pub(super) fn command(
    task: Table<'_>,
    scope: &Scope<'_>,
    space: &SpaceSpec,
    store: &Store,
    warnings: &mut Vec<Problem>,
) -> Read<CommandJob> {
    let (mut files, mut listed) = (FileSet::new(), Vec::new());
    for item in task.list("files")? {
        add_copies(&mut files, item.text()?, item, store)?;
        listed.push(Path::new(item.text()?));
    }
    let names = space::names(scope, space);
    let persistent = task.optional("persistent", Item::boolean)?.unwrap_or(false);
    if let Some(item) = task.get("compile_timeout").filter(|_| !persistent) {
        let problem = item.key_problem("only a command with `persistent = true` has a `compile_timeout`");
        return Err(problem.with_help("`timeout` covers the whole of a plain command's run"));
    }
    let mut command = Vec::new();
    for (index, item) in task.required("command", r#"["python3", "bench.py"]"#)?.list()?.into_iter().enumerate() {
        let (word, path) = (item.text()?, Path::new(item.text()?));
        let origin = listed.iter().find(|written| plain(path).starts_with(plain(written)));
        let is_outside = path.is_absolute() || path.components().any(|component| component == Component::ParentDir);
        let is_on_the_path = index == 0 && !word.contains('/');
        if origin.is_none() && path.is_relative() && !is_on_the_path && store.folder.join(path).is_file() {
            let problem = item.problem(format!("the command runs in a scratch folder, where `{word}` will be missing"));
            warnings.push(problem.with_help("list it in `files`"));
        }
        if persistent && space.parameters.iter().any(|parameter| word.contains(&format!("{{{}}}", parameter.name))) {
            let problem = item.problem("a persistent command starts once, so its arguments cannot hold a parameter");
            return Err(problem.with_help("read it from each request's `config`"));
        }
        warnings.extend(misspelt_placeholder(item, word, &names));
        command.push(match origin.filter(|_| is_outside) {
            Some(written) => store::portable(&place_of_copy(path, written), item)?,
            None => word.to_owned(),
        });
    }
    let timeouts = timeouts(task, if persistent { PERSISTENT_TIMEOUTS } else { COMMAND_TIMEOUTS })?;
    let compile_stage = task.optional("compile_stage", Item::boolean)?.unwrap_or(false);
    Ok(CommandJob { command, files, timeouts, persistent, compile_stage, inputs: FileSet::new() })
}

/// Adds one shape's `inputs` to the job that all the shapes of a command share.
pub(super) fn with_inputs(job: Arc<Job>, task: Table<'_>, scope: &Scope<'_>, store: &Store) -> Read<Arc<Job>> {
    let mut inputs = FileSet::new();
    for item in task.list("inputs")? {
        add_copies(&mut inputs, &scope.path(item, &store.folder)?, item, store)?;
    }
    Ok(match &*job {
        Job::Command(shared) if !inputs.is_empty() => Arc::new(Job::Command(CommandJob { inputs, ..shared.clone() })),
        _ => job,
    })
}

/// Adds the file that `item` names as `written`, or all those in that folder.
fn add_copies(files: &mut FileSet, written: &str, item: Item<'_>, store: &Store) -> Read<()> {
    for path in store.expand(written, item)? {
        let hash = store.get(&store.folder.join(&path), Kind::Data, item)?.hash;
        let copy = store::portable(&place_of_copy(&path, Path::new(written)), item)?;
        if files.insert(copy.clone(), hash).is_some_and(|other| other != hash) {
            return Err(item
                .problem(format!("two different files would be copied to `{copy}`"))
                .with_help("rename one"));
        }
    }
    if files.len() > limits::FILES_PER_TASK {
        return Err(store::too_many_files(item));
    }
    Ok(())
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|component| *component != Component::CurDir).collect()
}

/// Where a file goes in the scratch folder. One from above the campaign's folder loses its `..`, and one whose
/// item in `files` is absolute loses the folders that lead to that item.
fn place_of_copy(path: &Path, written: &Path) -> PathBuf {
    let leading = written.parent().filter(|_| written.is_absolute());
    let mut place = PathBuf::new();
    for component in leading.and_then(|leading| path.strip_prefix(leading).ok()).unwrap_or(path).components() {
        match component {
            Component::Normal(name) => place.push(name),
            Component::ParentDir => drop(place.pop()),
            _ => {}
        }
    }
    place
}

fn misspelt_placeholder(item: Item<'_>, word: &str, names: &[&str]) -> Option<Problem> {
    let placeholders = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    placeholders.filter(|name| !names.contains(name)).find_map(|name| {
        let likely = suggest::closest(name, names.iter().copied())?;
        let problem = item.problem(format!("`{{{name}}}` is not a parameter or a size, so it stays as it is"));
        Some(problem.with_help(format!("did you mean `{{{likely}}}`?")))
    })
}
