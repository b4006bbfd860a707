//! Reads a task's `configs`: its whole space, or the configurations to try first in a space that it already has.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;

use super::document::{Item, Table};
use super::entry::Instance;
use super::error::{Problem, Read};
use super::space;
use crate::limits;
use crate::space::Space;
use crate::spec::{BackendKind, SpaceSpec, TaskSpec, check_definition};
use crate::value::{Config, Parameter, Value};

/// The space that holds just these configurations. A name that a row leaves out is `None` there, as in Triton's lists.
pub(super) fn space(task: Table<'_>, list: Item<'_>) -> Read<SpaceSpec> {
    let rows = rows(list, limits::CONFIGS)?;
    let mut names = BTreeSet::new();
    for row in &rows {
        for entry in row.entries()? {
            if names.insert(entry.key) && names.len() > limits::PARAMETERS {
                return Err(
                    entry.key_problem(format!("there are more parameters than the limit of {}", limits::PARAMETERS))
                );
            }
        }
    }
    if names.is_empty() {
        return Err(list.problem("`configs` holds no configuration").with_help("write `configs = [{ BLOCK = 64 }]`"));
    }
    let backend = task.optional("backend", super::entry::backend)?;
    let is_compiled = matches!(backend, Some(BackendKind::C | BackendKind::Cuda));
    let mut columns = Vec::new();
    for name in names {
        let values = rows.iter().map(|row| match row.get(name) {
            Some(entry) => value(entry),
            None if is_compiled => {
                let problem = row.problem(format!("this configuration has no `{name}`, which another has"));
                Err(problem.with_help("add it: a kernel gets every parameter as a macro"))
            }
            None => Ok(Value::None),
        });
        columns.push(Parameter::sorted(name.to_owned(), &values.collect::<Read<Vec<_>>>()?));
    }
    let config = |row: usize| columns.iter().map(|(_, positions)| positions[row]).collect();
    let entries: BTreeSet<Config> = (0..rows.len()).map(config).collect();
    let parameters = columns.into_iter().map(|(parameter, _)| parameter).collect();
    Ok(SpaceSpec { parameters, constraints: Vec::new(), entries: Some(entries.into_iter().collect()) })
}

fn value(entry: Item<'_>) -> Read<Value> {
    let value = if entry.as_text() == Some("None") { Value::None } else { entry.value()? };
    check_definition(entry.key, std::slice::from_ref(&value)).map_err(|error| entry.locate(error))?;
    Ok(value)
}

fn rows(list: Item<'_>, limit: usize) -> Read<Vec<Item<'_>>> {
    let rows = list.list()?;
    match rows.get(limit) {
        Some(extra) => Err(extra.problem(format!("`configs` has more configurations than the limit of {limit}"))),
        None => Ok(rows),
    }
}

/// The configurations to try first, in their order. A shape goes without those that are not in its own space.
pub(super) fn first(
    task: Instance<'_>,
    spec: &TaskSpec,
    space: &Space,
    warnings: &mut Vec<Problem>,
) -> Read<Vec<Config>> {
    let table = task.entry.table;
    let parameters = table.entries("parameters")?;
    let has_other_space = !parameters.is_empty() || table.get("recording").is_some();
    let Some(list) = table.get("configs").filter(|_| has_other_space) else { return Ok(Vec::new()) };
    if spec.client_search {
        let problem = list.key_problem("a client's search chooses every configuration, so none can be tried first");
        return Err(problem.with_help("drop `configs`, and propose them from the client"));
    }
    let varies_by_shape = |name: &str| {
        let own = parameters.iter().find(|parameter| parameter.key == name);
        task.shape.is_some() && own.is_none_or(|parameter| space::depends_on_sizes(*parameter))
    };
    let mut configs = Vec::new();
    for row in rows(list, limits::FIRST_CONFIGS)? {
        space::check_names(row, space.parameters())?;
        let position = |parameter: &Parameter| match row.get(&parameter.name) {
            Some(entry) if varies_by_shape(&parameter.name) => Ok(parameter.position_of(&entry.value()?)),
            _ => space::position_in(row, parameter).map(Some),
        };
        let positions = space.parameters().iter().map(position).collect::<Read<Vec<_>>>()?;
        match positions.into_iter().collect::<Option<Config>>().filter(|config| space.contains(config)) {
            Some(config) => configs.push(config),
            None if task.shape.is_some() => {}
            None => warnings.push(row.problem("this configuration is not valid for the task, so it is not tried")),
        }
    }
    Ok(configs)
}

/// A task's `first_configs`, each once, and how many at their end a history suggested.
pub(super) fn in_order(
    mut configs: Vec<Config>,
    suggested: impl IntoIterator<Item = Config>,
) -> (Vec<Config>, Option<NonZeroUsize>) {
    let mut seen = HashSet::new();
    configs.retain(|config| seen.insert(config.clone()));
    let listed = configs.len();
    let room = limits::FIRST_CONFIGS.saturating_sub(listed);
    configs.extend(suggested.into_iter().filter(|config| seen.insert(config.clone())).take(room));
    let suggested = NonZeroUsize::new(configs.len() - listed);
    (configs, suggested)
}
