//! Reads a task's parameters, constraints and default.

use std::sync::Arc;

use super::configs;
use super::document::{Item, Table};
use super::entry::{Entry, Shared};
use super::error::Read;
use super::scope::Scope;
use crate::expr::Expr;
use crate::limits;
use crate::space::Space;
use crate::spec::SpaceSpec;
use crate::suggest;
use crate::value::{Config, Parameter, Value, Values};

pub(super) fn read(entry: &Entry<'_>, scope: &Scope<'_>) -> Read<Arc<SpaceSpec>> {
    if entry.table.entries("parameters")?.into_iter().any(depends_on_sizes) {
        return Ok(shared_if_equal(&entry.shared, Arc::new(read_one(entry.table, scope)?)));
    }
    entry.shared.space.get_or_init(|| read_one(entry.table, scope).map(Arc::new)).clone()
}

/// The first shape's space where `space` equals it, so that a family holds one copy.
pub(super) fn shared_if_equal(shared: &Shared, space: Arc<SpaceSpec>) -> Arc<SpaceSpec> {
    match shared.space.get_or_init(|| Ok(space.clone())) {
        Ok(first) if Arc::ptr_eq(first, &space) || *first == space => first.clone(),
        _ => space,
    }
}

pub(super) fn depends_on_sizes(parameter: Item<'_>) -> bool {
    parameter.as_text().and_then(|text| Expr::parse(text).ok()).is_some_and(|expr| expr.names().next().is_some())
}

fn read_one(task: Table<'_>, scope: &Scope<'_>) -> Read<SpaceSpec> {
    let entries = task.entries("parameters")?;
    if let Some(extra) = entries.get(limits::PARAMETERS) {
        return Err(extra.key_problem(format!("there are more parameters than the limit of {}", limits::PARAMETERS)));
    }
    let mut parameters = entries.into_iter().map(|entry| parameter(entry, scope)).collect::<Read<Vec<_>>>()?;
    parameters.sort_by(|left, right| left.name.cmp(&right.name));
    let constraints = task.list("constraints")?.into_iter().map(Item::string).collect::<Read<_>>()?;
    match task.get("configs").filter(|_| parameters.is_empty()) {
        Some(list) => Ok(SpaceSpec { constraints, ..configs::space(task, list)? }),
        None => Ok(SpaceSpec { parameters, constraints, entries: None }),
    }
}

fn parameter(entry: Item<'_>, scope: &Scope<'_>) -> Read<Parameter> {
    let mut values = if entry.is_list() {
        entry.list()?.into_iter().map(Item::value).collect::<Read<_>>()?
    } else if let Some(text) = entry.as_text() {
        let is_one_word = text.chars().all(|c| c.is_alphanumeric() || c == '_');
        scope.evaluate(entry, Expr::evaluate_list).map_err(|problem| {
            if is_one_word { problem.with_help("put a single value in square brackets") } else { problem }
        })?
    } else {
        vec![entry.value()?]
    };
    values.sort_by(Value::total_cmp);
    values.dedup();
    Ok(Parameter { name: entry.key.to_owned(), values })
}

pub(super) fn default(item: Item<'_>, parameters: &[Parameter]) -> Read<Config> {
    check_names(item, parameters)?;
    parameters.iter().map(|parameter| position_in(item, parameter)).collect()
}

/// Refuses a configuration that has a name which is no parameter's.
pub(super) fn check_names(config: Item<'_>, parameters: &[Parameter]) -> Read<()> {
    let names: Vec<&str> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    let Some(unknown) = config.entries()?.into_iter().find(|entry| !names.contains(&entry.key)) else { return Ok(()) };
    let problem = unknown.key_problem(format!("`{}` is not a parameter of this task", unknown.key));
    Err(problem.with_advice(suggest::advice(unknown.key, &names)))
}

/// The position of the parameter's value in a configuration. One that is left out is its only value, or else `None`.
pub(super) fn position_in(config: Item<'_>, parameter: &Parameter) -> Read<u32> {
    match (config.get(&parameter.name), parameter.values.as_slice()) {
        // Having no values is the parameter's fault, and is reported there.
        (_, []) | (None, [_]) => Ok(0),
        (Some(entry), _) => position_of(entry, parameter),
        (None, [first, ..]) => parameter.position_of(&Value::None).ok_or_else(|| {
            let what = if config.key == "default" { "the default" } else { "this configuration" };
            let problem = config.problem(format!("{what} leaves out `{}`, which has several values", parameter.name));
            problem.with_help(format!("add one, such as `{} = {}`", parameter.name, as_toml(first)))
        }),
    }
}

fn position_of(entry: Item<'_>, parameter: &Parameter) -> Read<u32> {
    let wanted = entry.value()?;
    parameter.position_of(&wanted).ok_or_else(|| {
        let choices: Vec<String> = parameter.values.iter().map(as_toml).collect();
        let problem = entry.problem(format!("{} is not a value of `{}`", as_toml(&wanted), entry.key));
        problem.with_advice(suggest::choices(&choices.iter().map(String::as_str).collect::<Vec<_>>()))
    })
}

fn as_toml(value: &Value) -> String {
    value.to_toml(|text| format!("{text:?}"))
}

/// The names of a task's parameters and sizes.
pub(super) fn names<'a>(scope: &'a Scope<'_>, space: &'a SpaceSpec) -> Vec<&'a str> {
    let parameters = space.parameters.iter().map(|parameter| &parameter.name);
    parameters.chain(scope.sizes.keys()).map(String::as_str).collect()
}

/// The configuration that a reference is compiled under: the default, or else the first of the space. A space that
/// has neither is refused later.
pub(super) fn reference_values(task: Table<'_>, scope: &Scope<'_>, spec: &Arc<SpaceSpec>) -> Read<Values> {
    let config = match task.optional("default", |item| default(item, &spec.parameters))? {
        Some(default) => Some(default),
        None => Space::build(spec, &scope.sizes).ok().and_then(|space| space.iter().next()),
    };
    Ok(config.map(|config| config.values(&spec.parameters)).unwrap_or_default())
}
