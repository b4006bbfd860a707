//! Reads one task: a `[[task]]`, or one of its shapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::{Item, Table};
use super::entry::{Instance, backend};
use super::error::{Problem, Read};
use super::scope::Scope;
use super::store::{Kind, Store};
use super::{configs, cuda, history, job, space};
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
pub(super) fn read(task: Instance<'_>, campaign: &str, store: &Store) -> Read<LoadedTask> {
    task.with_scope(|scope| read_in_scope(task, &scope, campaign, store))
}

fn read_in_scope(task: Instance<'_>, scope: &Scope<'_>, campaign: &str, store: &Store) -> Read<LoadedTask> {
    let (table, shared) = (task.entry.table, &task.entry.shared);
    let backend = backend(table.required("backend", r#""c""#)?)?;
    let mut recorded_on = None;
    let mut device = table.optional("device", Item::text)?.map(DeviceClass::new);
    let mut warnings = Vec::new();
    let (space, job, kernel_name) = match backend {
        BackendKind::C => {
            let space = space::read(task.entry, scope)?;
            let kernel = job::kernel(table, backend, scope, &space, shared, store, &mut warnings)?;
            let function = kernel.function.clone();
            (space, Arc::new(Job::C(kernel)), Some(function))
        }
        BackendKind::Cuda => {
            let space = space::read(task.entry, scope)?;
            let kernel = job::kernel(table, backend, scope, &space, shared, store, &mut warnings)?;
            let function = kernel.function.clone();
            let job = cuda::read(table, kernel, scope, &space)?;
            (space, Arc::new(Job::Cuda(Box::new(job))), Some(function))
        }
        BackendKind::Command => {
            let space = space::read(task.entry, scope)?;
            let read = || Ok(Arc::new(Job::Command(job::command(table, scope, &space, store, &mut warnings)?)));
            let job = shared.command.get_or_init(read).clone()?;
            (space, job::with_inputs(job, table, scope, store)?, None)
        }
        BackendKind::Replay => {
            warnings.extend(
                table.get("device").map(|item| item.problem("any measurer serves a replay, so `device` is ignored")),
            );
            device = Some(DeviceClass::any());
            let (hash, recording) = recording(table, scope, store)?;
            let objective = recording.objective_warning("this recording");
            warnings.extend(table.get("recording").zip(objective).map(|(item, text)| item.problem(text)));
            recorded_on = recording.device_name.as_deref().map(DeviceClass::new);
            let replay = ReplayJob { recording: hash, pace: table.optional("pace", Item::number)?.unwrap_or(0.0) };
            (
                space::shared_if_equal(shared, recording.space.clone()),
                Arc::new(Job::Replay(replay)),
                recording.kernel_name.clone(),
            )
        }
    };
    let histories = history::read(task, scope, &space.parameters, &job, store, &mut warnings)?;
    let mut spec = TaskSpec {
        id: TaskId::of(&[]),
        name: task.name(),
        aliases: Vec::new(),
        weights: weights(task, campaign)?,
        target_ms: table.optional("target", Item::milliseconds)?,
        group: table.optional("group", Item::string)?,
        flop: table.optional("flop", |item| scope.number(item))?,
        kernel_name,
        device,
        default: table.optional("default", |item| space::default(item, &space.parameters))?,
        history: histories.measured,
        sizes: scope.sizes.clone(),
        space,
        job,
        client_search: table.optional("search", client_search)?.unwrap_or(false),
        shape_of: task.shape.map(|_| task.entry.name.to_owned()),
        first_configs: Vec::new(),
        suggested_configs: None,
        recorded_on,
    };
    let space = spec.check().map_err(|error| table.item.locate(error))?;
    spec.id = spec.content_id();
    let listed = configs::first(task, &spec, &space, &mut warnings)?;
    let mut suggested = Vec::new();
    if !spec.client_search {
        for (item, winners) in &histories.winners {
            suggested.extend(winners.nearest(task, *item, &spec, &space, &mut warnings));
        }
        suggested.extend(histories.fastest.iter().filter_map(|values| space.nearest(values, spec.default.as_ref())));
    }
    (spec.first_configs, spec.suggested_configs) = configs::in_order(listed, suggested);
    warnings.extend(space.erroring_constraints().filter_map(|note| {
        let message = format!("`{}` raises an error for some configurations, which are left out", note.constraint);
        Some(table.get("constraints")?.problem(message).with_help(note.error.as_ref()?.to_string()))
    }));
    Ok(LoadedTask { spec, size: space.size(), warnings })
}

/// The task's name and the size of its space. Of its files, only a recording is read.
pub(super) fn read_space(task: Instance<'_>, store: &Store) -> Read<(String, Size)> {
    let table = task.entry.table;
    task.with_scope(|scope| {
        let is_replay =
            table.get("recording").is_some() || table.optional("backend", backend)? == Some(BackendKind::Replay);
        let spec =
            if is_replay { recording(table, &scope, store)?.1.space.clone() } else { space::read(task.entry, &scope)? };
        let default = table.optional("default", |item| space::default(item, &spec.parameters))?;
        let space = spec.usable(&scope.sizes, default.as_ref(), is_replay).map_err(|error| table.item.locate(error))?;
        Ok((task.name(), space.size()))
    })
}

fn client_search(item: Item<'_>) -> Read<bool> {
    item.choice(&[("client", true)]).map_err(|problem| {
        problem.with_help(r#"a task's `search` can only be "client"; the others belong in `[policy]`"#)
    })
}

fn recording(task: Table<'_>, scope: &Scope<'_>, store: &Store) -> Read<(FileHash, Arc<Recording>)> {
    let item = task.required("recording", r#""cache.json""#)?;
    let path = scope.path(item, &store.folder)?;
    let stored = store.get(&store.folder.join(&path), Kind::Data, item)?;
    let recording = Recording::cached(stored.hash, &stored.bytes);
    Ok((stored.hash, recording.map_err(|error| item.problem(format!("cannot use the recording `{path}`: {error}")))?))
}

/// The task's own weights, times those of its shape.
fn weights(task: Instance<'_>, campaign: &str) -> Read<BTreeMap<String, f64>> {
    let calls = task.shape.map_or(1.0, |shape| shape.weight);
    let own = match task.entry.table.get("weight") {
        Some(item) if item.is_table() => {
            return item
                .entries()?
                .into_iter()
                .map(|entry| Ok((entry.key.to_owned(), entry.number()? * calls)))
                .collect();
        }
        plain => plain.map_or(Ok(1.0), Item::number)?,
    };
    let mut weights = task.shape.map(|shape| shape.model_weights.clone()).unwrap_or_default();
    if calls > 0.0 {
        *weights.entry(campaign.to_owned()).or_default() += calls;
    }
    weights.values_mut().for_each(|weight| *weight *= own);
    Ok(weights)
}
