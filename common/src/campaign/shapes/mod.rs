//! Reads a task's `shapes`: rows in the campaign file, or a CSV trace. Equal rows merge, and their weights add up.

mod header;
mod names;
mod number;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::document::{Item, Table};
use super::error::{Problem, Read};
use super::keys::Section;
use super::scope::Scope;
use super::store::Store;
use crate::spec::is_identifier;
use crate::text::csv::Row;
use crate::value::{Value, Values};
use crate::{limits, suggest, text};

pub(super) struct Shapes<'a> {
    pub(super) item: Item<'a>,
    /// In the order in which they first appear.
    pub(super) rows: Vec<Shape<'a>>,
    /// The sizes that any row gives.
    pub(super) columns: BTreeSet<String>,
    /// Those of them that are not the same in every row.
    pub(super) varying: Vec<String>,
    /// A trace's columns that were not asked for by name, and that none of the task's own lines uses.
    unnamed: Vec<String>,
    /// The trace's path, as it is written.
    file: &'a str,
}

pub(super) struct Shape<'a> {
    /// Only the row's own.
    pub(super) sizes: Values,
    /// The calls for which no model is named.
    pub(super) weight: f64,
    pub(super) model_weights: BTreeMap<String, f64>,
    origin: Origin<'a>,
}

/// Where a shape first appears.
enum Origin<'a> {
    Inline(Item<'a>),
    Line(usize),
}

#[derive(Default)]
struct ShapeList<'a> {
    shapes: Vec<Shape<'a>>,
    by_label: HashMap<String, usize>,
}

impl<'a> ShapeList<'a> {
    /// The position of the shape with these sizes, which is added with no weight if it is new.
    fn position_of(&mut self, sizes: Values, origin: Origin<'a>) -> usize {
        *self.by_label.entry(label(&sizes)).or_insert_with(|| {
            self.shapes.push(Shape { sizes, weight: 0.0, model_weights: BTreeMap::new(), origin });
            self.shapes.len() - 1
        })
    }
}

/// A fault in a trace. The caller adds the file's name.
struct TraceError {
    place: String,
    problem: String,
    help: Option<String>,
}

impl TraceError {
    fn on(line: usize, problem: impl Into<String>) -> Self {
        Self { place: format!("line {line}"), problem: problem.into(), help: None }
    }

    fn at(row: &Row, column: usize, problem: String) -> Self {
        Self { place: format!("line {}, column {}", row.line, column + 1), problem, help: None }
    }

    fn with_help(self, help: &str) -> Self {
        Self { help: Some(help.to_owned()), ..self }
    }
}

fn is_weight_name(name: &str) -> bool {
    ["weight", "count", "calls"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// `K=64,M=1`. No two sets of sizes have one label.
fn label(sizes: &Values) -> String {
    let shown = |value: &Value| match value {
        Value::Text(text) if !is_identifier(text) || text.parse::<bool>().is_ok() => {
            format!("'{}'", text.escape_debug())
        }
        other => other.to_string(),
    };
    sizes.iter().map(|(name, value)| format!("{name}={}", shown(value))).collect::<Vec<_>>().join(",")
}

impl Shape<'_> {
    /// Its task's name, such as `matmul[K=64,M=1]`. One past the limit on names ends in a hash instead.
    pub(super) fn name(&self, family: &str) -> String {
        let name = format!("{family}[{}]", label(&self.sizes));
        if name.len() <= limits::NAME_BYTES {
            return name;
        }
        let end = format!("~{:.12}]", blake3::hash(name.as_bytes()).to_hex().as_str());
        format!("{}{end}", &name[..name.floor_char_boundary(limits::NAME_BYTES - end.len())])
    }
}

impl<'a> Shapes<'a> {
    pub(super) fn read(task: Table<'a>, item: Item<'a>, store: &Store) -> Read<Self> {
        let used = names::used_by(task);
        let (mut file, mut are_chosen) = ("", true);
        let list = if item.is_list() {
            inline(task, item, &used)?
        } else {
            let (path, wanted) = trace_settings(item, &used)?;
            (file, are_chosen) = (path.text()?, wanted.columns.is_some());
            let bytes = store.peek(&store.folder.join(file), path)?;
            let unreadable = |error| path.problem(format!("cannot read `{file}` as CSV: {error}"));
            let bytes = text::gunzip(&bytes).map_err(unreadable)?;
            trace::read(&text::decode(&bytes).map_err(unreadable)?, &wanted).map_err(|error| {
                path.problem(format!("{file}, {}: {}", error.place, error.problem)).with_advice(error.help)
            })?
        };
        if list.shapes.is_empty() {
            return Err(item.problem("there is no shape to tune").with_help("add a row whose weight is above 0"));
        }
        let columns: BTreeSet<&String> = list.shapes.iter().flat_map(|shape| shape.sizes.keys()).collect();
        let columns: BTreeSet<String> = columns.into_iter().cloned().collect();
        let unnamed = columns.iter().filter(|name| !are_chosen && !used.contains(*name)).cloned().collect();
        let varies =
            |name: &&String| list.shapes.windows(2).any(|pair| pair[0].sizes.get(*name) != pair[1].sizes.get(*name));
        let varying = columns.iter().filter(varies).cloned().collect();
        let shapes = Self { item, rows: list.shapes, columns, varying, unnamed, file };
        shapes.check_columns(task).map(|()| shapes)
    }

    /// A row may leave out only a size for which `sizes` has a value.
    fn check_columns(&self, task: Table<'_>) -> Read<()> {
        let has_fallback = |name: &str| task.get("sizes").and_then(|sizes| sizes.get(name)).is_some();
        for name in self.columns.iter().filter(|name| !has_fallback(name)) {
            let Some(shape) = self.rows.iter().find(|shape| !shape.sizes.contains_key(name)) else { continue };
            let item = if let Origin::Inline(item) = shape.origin { item } else { self.item };
            let likely = suggest::closest(name, shape.sizes.keys().map(String::as_str).chain(["weight"]));
            let help = match likely {
                Some(likely) => format!("are `{name}` and `{likely}` meant to be one name?"),
                None => "add it, or give it a value for all such rows in `sizes`".to_owned(),
            };
            return Err(item.problem(format!("this shape has no `{name}`, which another has")).with_help(help));
        }
        Ok(())
    }

    /// Says which shape was being read when the problem arose.
    pub(super) fn blame(&self, shape: &Shape<'_>, problem: Problem) -> Problem {
        let place = match shape.origin {
            Origin::Inline(item) => format!("line {}", item.line()),
            Origin::Line(line) => format!("line {line} of {}", self.file),
        };
        problem.with_note(format!("this is for the shape {}, on {place}", label(&shape.sizes)))
    }

    /// Warns of two texts in one column that differ only in case, such as `half` and `HALF`.
    pub(super) fn mixed_case(&self) -> Option<Problem> {
        let mut first_spellings = HashMap::new();
        self.rows.iter().flat_map(|shape| &shape.sizes).find_map(|(name, size)| {
            let Value::Text(text) = size else { return None };
            let first = *first_spellings.entry((name, text.to_lowercase())).or_insert(text);
            let problem =
                || self.item.problem(format!("`{name}` is both `{first}` and `{text}`, which are separate shapes"));
            (first != text).then(|| problem().with_help("if they mean the same, spell them alike"))
        })
    }

    /// Warns of a column that nothing uses, such as a timestamp, which would make each row a shape of its own.
    /// `is_in_files` looks for a name in the task's files. A persistent command is sent every size, and its
    /// program may not be among them.
    pub(super) fn unused_columns(&self, is_in_files: impl Fn(&str) -> bool, is_persistent: bool) -> Option<Problem> {
        let mut unused: Vec<&str> = self.unnamed.iter().map(String::as_str).filter(|name| !is_in_files(name)).collect();
        let may_be_read_elsewhere = is_persistent && unused.len() == self.columns.len();
        let is_whole = |name: &str| self.rows.iter().all(|shape| matches!(shape.sizes[name], Value::Int(_)));
        let is_constant = |name: &str| self.varying.iter().all(|varying| varying != name);
        unused.retain(|name| !(is_whole(name) && (may_be_read_elsewhere || is_constant(name))));
        let first = unused.first()?;
        let message = format!(
            "the task never mentions `{}` of {}, yet rows that differ there are separate shapes",
            unused.join("`, `"),
            self.file
        );
        Some(self.item.problem(message).with_help(header::leave_out(first)))
    }
}

/// The item that names the trace, and which of its columns to take.
fn trace_settings<'a: 'w, 'w>(item: Item<'a>, used: &'w BTreeSet<String>) -> Read<(Item<'a>, header::Wanted<'w>)> {
    if item.as_text().is_some() {
        return Ok((item, header::Wanted { used, columns: None, weight: None }));
    }
    let forms = r#"write `shapes = "trace.csv"`, or `shapes = [{ M = 1 }, { M = 2 }]`"#;
    if item.get("file").is_none() {
        return Err(item.mismatch("a list of rows or a file's name").with_help(forms));
    }
    let table = item.table(Section::Trace)?;
    let columns = table.optional("columns", |columns| columns.list()?.into_iter().map(Item::text).collect())?;
    let wanted = header::Wanted { used, columns, weight: table.optional("weight", Item::text)? };
    Ok((table.required("file", r#""trace.csv""#)?, wanted))
}

fn inline<'a>(task: Table<'a>, item: Item<'a>, used: &BTreeSet<String>) -> Read<ShapeList<'a>> {
    let mut list = ShapeList::default();
    for row in item.list()? {
        let is_weight = |cell: &Item<'_>| is_weight_name(cell.key) && !used.contains(cell.key);
        let (weights, cells): (Vec<_>, Vec<_>) = row.entries()?.into_iter().partition(is_weight);
        if cells.is_empty() {
            return Err(row.problem("this shape has no size").with_help("write one such as `{ M = 64 }`"));
        }
        let (weight, mut model_weights) = match weights[..] {
            [] => (1.0, Vec::new()),
            [models] if models.is_table() => {
                if task.get("weight").is_some_and(Item::is_table) {
                    let problem = models.problem("both the task and this shape have a weight for each model");
                    return Err(problem.with_help("make one of them a plain number"));
                }
                (0.0, models.entries()?.into_iter().map(|model| Ok((model.key, calls(model)?))).collect::<Read<_>>()?)
            }
            [weight] => (calls(weight)?, Vec::new()),
            [first, second, ..] => {
                return Err(second.key_problem(format!("`{}` is already the weight", first.key)).with_help("keep one"));
            }
        };
        model_weights.retain(|(_, weight)| *weight > 0.0);
        if weight == 0.0 && model_weights.is_empty() {
            continue;
        }
        let position = list.position_of(Scope::evaluate_row(task, &cells)?, Origin::Inline(row));
        if position == limits::TASKS {
            return Err(row.problem(format!("there are more shapes than the limit of {}", limits::TASKS)));
        }
        let shape = &mut list.shapes[position];
        shape.weight += weight;
        for (model, weight) in model_weights {
            *shape.model_weights.entry(model.to_owned()).or_default() += weight;
        }
    }
    Ok(list)
}

fn calls(item: Item<'_>) -> Read<f64> {
    Some(item.number()?).filter(|calls| *calls >= 0.0).ok_or_else(|| item.mismatch("a number that is not negative"))
}
