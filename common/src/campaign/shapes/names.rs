//! The names that a task's own lines use, which tell a trace's sizes from its other columns.

use std::collections::BTreeSet;

use crate::campaign::document::{Item, Table};
use crate::expr::Expr;

/// The keys under which text is an expression, in a task, an argument or a reference.
const EXPRESSION_KEYS: &str =
    "sizes parameters constraints flop value length fill block grid problem_size grid_div shared_memory no_macros";
/// The keys under which `{NAME}` stands for a size.
const PLACEHOLDER_KEYS: [&str; 5] = ["command", "recording", "history", "file", "expected"];

pub(super) fn used_by(task: Table<'_>) -> BTreeSet<String> {
    let inner = task.list("arguments").unwrap_or_default().into_iter().chain(task.get("reference"));
    let mut names = BTreeSet::new();
    for table in inner.chain([task.item]) {
        let expressions = EXPRESSION_KEYS.split(' ').filter_map(|key| table.get(key)).flat_map(texts);
        for expr in expressions.filter_map(|text| Expr::parse(text).ok()) {
            names.extend(expr.names().map(str::to_owned));
        }
        for text in PLACEHOLDER_KEYS.iter().filter_map(|key| table.get(key)).flat_map(texts) {
            names.extend(text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())));
        }
    }
    names.extend(task.entries("sizes").unwrap_or_default().iter().map(|size| size.key.to_owned()));
    for parameter in task.entries("parameters").unwrap_or_default() {
        names.remove(parameter.key);
    }
    names
}

/// Every text in a value, however deep.
fn texts(item: Item<'_>) -> Vec<&str> {
    let inner = if item.is_list() { item.list() } else { item.entries() };
    item.as_text().into_iter().chain(inner.unwrap_or_default().into_iter().flat_map(texts)).collect()
}
