//! Reads one `[[task]]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::{Item, Table};
use super::error::{Problem, Read};
use super::keys::Section;
use super::scope::Scope;
use super::store::{Kind, Store};
use super::{cuda, job, space};
use crate::ids::{DeviceClass, FileHash, TaskId};
use crate::recording::Recording;
use crate::space::Size;
use crate::spec::{BackendKind, Job, ReplayJob, TaskSpec};

pub(super) struct LoadedTask {
    pub(super) spec: TaskSpec,
    pub(super) size: Size,
    pub(super) warnings: Vec<Problem>,
}

/// Reads and checks one task. A plain `weight = 3` counts for a model that is named after the `campaign`.
pub(super) fn read(item: Item<'_>, campaign: &str, store: &Store) -> Read<LoadedTask> {
    let (table, name) = open(item)?;
    let backend = backend(table.required("backend", r#""c""#)?)?;
    let scope = Scope::read(table)?;
    let mut device = table.optional("device", Item::text)?.map(DeviceClass::new);
    let mut warnings = Vec::new();
    let (space, job, kernel_name) = match backend {
        BackendKind::C => {
            let space = Arc::new(space::read(table, &scope)?);
            let kernel = job::kernel(table, backend, &scope, &space, store, &mut warnings)?;
            let function = kernel.function.clone();
            (space, Job::C(kernel), Some(function))
        }
        BackendKind::Cuda => {
            let space = Arc::new(space::read(table, &scope)?);
            let kernel = job::kernel(table, backend, &scope, &space, store, &mut warnings)?;
            let function = kernel.function.clone();
            let job = cuda::read(table, kernel, &scope, &space)?;
            (space, Job::Cuda(Box::new(job)), Some(function))
        }
        BackendKind::Command => {
            let space = space::read(table, &scope)?;
            let command = job::command(table, &scope, &space, store, &mut warnings)?;
            (space.into(), Job::Command(command), None)
        }
        BackendKind::Replay => {
            warnings.extend(
                table.get("device").map(|item| item.problem("any measurer serves a replay, so `device` is ignored")),
            );
            device = Some(DeviceClass::any());
            let (hash, recording) = recording(table, store)?;
            let replay = ReplayJob { recording: hash, pace: table.optional("pace", Item::number)?.unwrap_or(0.0) };
            (recording.space.clone(), Job::Replay(replay), recording.kernel_name.clone())
        }
    };
    let mut spec = TaskSpec {
        id: TaskId::of(&[]),
        name,
        aliases: Vec::new(),
        weights: weights(table, campaign)?,
        target_ms: table.optional("target", Item::milliseconds)?,
        group: table.optional("group", Item::string)?,
        flop: table.optional("flop", |item| scope.number(item))?,
        kernel_name,
        device,
        default: table.optional("default", |item| space::default(item, &space.parameters))?,
        history: super::history::read(table, &space.parameters, &job, store, &mut warnings)?,
        sizes: scope.sizes,
        space,
        job: Arc::new(job),
        client_search: table.optional("search", client_search)?.unwrap_or(false),
        shape_of: None,
        first_configs: Vec::new(),
    };
    let space = spec.check().map_err(|error| item.locate(error))?;
    spec.id = spec.content_id();
    warnings.extend(space.erroring_constraints().filter_map(|note| {
        let message = format!("`{}` raises an error for some configurations, which are left out", note.constraint);
        Some(table.get("constraints")?.problem(message).with_help(note.error.as_ref()?.to_string()))
    }));
    Ok(LoadedTask { spec, size: space.size(), warnings })
}

/// The task's name and the size of its space. Of its files, only a recording is read.
pub(super) fn read_space(item: Item<'_>, store: &Store) -> Read<(String, Size)> {
    let (table, name) = open(item)?;
    let scope = Scope::read(table)?;
    let is_replay =
        table.get("recording").is_some() || table.optional("backend", backend)? == Some(BackendKind::Replay);
    let spec = if is_replay { recording(table, store)?.1.space.clone() } else { space::read(table, &scope)?.into() };
    let default = table.optional("default", |item| space::default(item, &spec.parameters))?;
    let space = spec.usable(&scope.sizes, default.as_ref()).map_err(|error| item.locate(error))?;
    Ok((name, space.size()))
}

fn open(item: Item<'_>) -> Read<(Table<'_>, String)> {
    let table = item.table(Section::Task(item.get("backend").map(backend).transpose()?))?;
    Ok((table, table.required("name", r#""saxpy""#)?.string()?))
}

fn backend(item: Item<'_>) -> Read<BackendKind> {
    item.choice(&BackendKind::ALL.map(|kind| (kind.as_str(), kind)))
}

fn client_search(item: Item<'_>) -> Read<bool> {
    item.choice(&[("client", true)]).map_err(|problem| {
        problem.with_help(r#"a task's `search` can only be "client"; the others belong in `[policy]`"#)
    })
}

fn recording(task: Table<'_>, store: &Store) -> Read<(FileHash, Arc<Recording>)> {
    let item = task.required("recording", r#""cache.json""#)?;
    let path = item.text()?;
    let stored = store.get(&store.folder.join(path), Kind::Data, item)?;
    let recording = Recording::cached(stored.hash, &stored.bytes);
    Ok((stored.hash, recording.map_err(|error| item.problem(format!("cannot use the recording `{path}`: {error}")))?))
}

fn weights(task: Table<'_>, campaign: &str) -> Read<BTreeMap<String, f64>> {
    match task.get("weight") {
        Some(item) if item.is_table() => {
            item.entries()?.into_iter().map(|entry| Ok((entry.key.to_owned(), entry.number()?))).collect()
        }
        plain => Ok([(campaign.to_owned(), plain.map_or(Ok(1.0), Item::number)?)].into()),
    }
}
