//! A task's sizes, and the values that are computed from them.

use std::collections::BTreeSet;
use std::path::Path;

use super::document::{Item, Table};
use super::error::{Problem, Read};
use crate::expr::{ErrorKind, Expr, ExprError};
use crate::limits;
use crate::value::{Value, Values};

pub(super) struct Scope<'a> {
    pub(super) sizes: Values,
    /// The sizes that came from expressions, each after those that it uses.
    computed: Vec<(&'a str, Expr)>,
    parameters: Option<Item<'a>>,
}

impl<'a> Scope<'a> {
    /// The task's `sizes`, with those of one of its shapes added or in their place.
    pub(super) fn read(task: Table<'a>, shape: Values) -> Read<Self> {
        let mut entries = task.entries("sizes")?;
        entries.retain(|entry| !shape.contains_key(entry.key));
        Self::resolve(task, &entries, shape)
    }

    /// The values of one row of `shapes`, whose cells are read as `sizes` are, and may use those.
    pub(super) fn evaluate_row(task: Table<'a>, cells: &[Item<'a>]) -> Read<Values> {
        let is_cell = |name: &str| cells.iter().any(|cell| cell.key == name);
        let has_text = cells.iter().any(|cell| cell.as_text().is_some());
        let mut entries = if has_text { task.entries("sizes")? } else { Vec::new() };
        entries.retain(|entry| !is_cell(entry.key));
        entries.extend(cells);
        let mut sizes = Self::resolve(task, &entries, Values::new())?.sizes;
        sizes.retain(|name, _| is_cell(name));
        Ok(sizes)
    }

    /// The sizes that are computed from a family's `columns`, each with its expression, and after those that it uses.
    pub(super) fn derived_from(&self, columns: &BTreeSet<String>) -> Vec<(String, String)> {
        let mut derived: Vec<(String, String)> = Vec::new();
        for (name, expr) in self.computed.iter().filter(|(name, _)| !columns.contains(*name)) {
            if expr.names().any(|used| columns.contains(used) || derived.iter().any(|(earlier, _)| earlier == used)) {
                derived.push(((*name).to_owned(), expr.text().to_owned()));
            }
        }
        derived
    }

    /// A file's path, in which `{NAME}` stands for a size unless a file in `folder` has those very braces.
    pub(super) fn path(&self, item: Item<'_>, folder: &Path) -> Read<String> {
        let written = item.string()?;
        if !written.contains('{') || folder.join(&written).exists() {
            return Ok(written);
        }
        Ok(self
            .sizes
            .iter()
            .fold(written, |path, (name, size)| path.replace(&format!("{{{name}}}"), &size.to_string())))
    }

    fn resolve(task: Table<'a>, entries: &[Item<'a>], given: Values) -> Read<Self> {
        let mut scope = Self { sizes: given.clone(), computed: Vec::new(), parameters: task.get("parameters") };
        if let Some(extra) = entries.get(limits::SIZES) {
            return Err(extra.key_problem(format!("there are more sizes than the limit of {}", limits::SIZES)));
        }
        let is_size = |name: &str| given.contains_key(name) || entries.iter().any(|entry| entry.key == name);
        // Text such as `float`, `None`, `row-major` or `data/input` also parses as an expression, but is meant as text.
        let is_arithmetic = |expr: &Expr| {
            let has_operator =
                ["*", "+", "%", "//", "<<", ">>", " - ", " / "].iter().any(|sign| expr.text().contains(sign));
            !expr.mentions_none() && (has_operator || expr.names().next().is_none() || expr.names().any(is_size))
        };
        let mut pending = Vec::new();
        for &entry in entries {
            let expr = entry.as_text().and_then(|text| Expr::parse(text).ok());
            match expr.filter(is_arithmetic) {
                Some(expr) => pending.push((entry, expr)),
                None => drop(scope.sizes.insert(entry.key.to_owned(), entry.scalar()?)),
            }
        }
        while let Some((first, _)) = pending.first() {
            let is_ready = |expr: &Expr| expr.names().all(|name| scope.sizes.contains_key(name) || !is_size(name));
            let Some(ready) = pending.iter().position(|(_, expr)| is_ready(expr)) else {
                return Err(first
                    .problem("sizes depend on each other in a circle")
                    .with_help("make one of them a number"));
            };
            let (entry, expr) = pending.remove(ready);
            let value = scope.evaluate(entry, Expr::evaluate)?;
            scope.sizes.insert(entry.key.to_owned(), value);
            scope.computed.push((entry.key, expr));
        }
        Ok(scope)
    }

    pub(super) fn evaluate<T>(&self, item: Item<'_>, how: fn(&Expr, &Values) -> Result<T, ExprError>) -> Read<T> {
        let text = item.text()?;
        Expr::parse(text).and_then(|expr| how(&expr, &self.sizes)).map_err(|error| self.explain(item, text, error))
    }

    fn explain(&self, item: Item<'_>, text: &str, error: ExprError) -> Problem {
        let problem = item.problem_within(&error.message, error.span.clone());
        let name = text.get(error.span).filter(|_| error.kind == ErrorKind::Name);
        match name.zip(self.parameters).and_then(|(name, parameters)| parameters.get(name)) {
            Some(parameter) => {
                problem.with_help(format!("`{}` is a parameter, and only sizes can be used here", parameter.key))
            }
            None => problem.with_advice(error.help),
        }
    }

    /// A number, or an expression that gives one. A float that is whole becomes an integer.
    pub(super) fn numeric(&self, item: Item<'_>) -> Read<Value> {
        let value = if item.as_text().is_some() { self.evaluate(item, Expr::evaluate)? } else { item.scalar()? };
        match value {
            Value::Text(_) | Value::None | Value::List(_) => Err(item.mismatch("a number")),
            Value::Bool(flag) => Ok(Value::Int(flag.into())),
            Value::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                Ok(Value::Int(float as i64))
            }
            number => Ok(number),
        }
    }

    pub(super) fn number(&self, item: Item<'_>) -> Read<f64> {
        self.numeric(item)?.as_f64().ok_or_else(|| item.mismatch("a number"))
    }
}
