//! Reads one argument of a kernel.

use super::data;
use super::document::{Item, Table};
use super::error::Read;
use super::keys::Section;
use super::scope::Scope;
use super::store::{Kind, Store};
use crate::expr::Expr;
use crate::ids::FileHash;
use crate::spec::{
    Access, Argument, ArgumentChecks, BackendKind, Content, ElementType, ExpectedFile, Fill, InputRange, SpaceSpec,
    Tolerance,
};
use crate::suggest;
use crate::value::Value;

const ACCESSES: [(&str, Access); 4] =
    [("read", Access::Read), ("write", Access::Write), ("read-write", Access::ReadWrite), ("scratch", Access::Scratch)];

pub(super) fn read(
    item: Item<'_>,
    backend: BackendKind,
    index: usize,
    scope: &Scope<'_>,
    space: &SpaceSpec,
    store: &Store,
) -> Read<Argument> {
    let table = item.table(Section::Argument(backend))?;
    let name = table.optional("name", Item::string)?.unwrap_or_else(|| format!("argument_{}", index + 1));
    let element = element(table.required("type", r#""f32""#)?)?;
    let content = match (table.get("value"), table.get("file"), table.get("length")) {
        (Some(value), ..) => {
            if let Some(extra) = ["length", "fill", "file", "seed", "access"].into_iter().find_map(|key| table.get(key))
            {
                let problem =
                    extra.key_problem(format!("`{}` is for buffers, and `value` makes this a scalar", extra.key));
                return Err(problem.with_help("drop one of them; `fill` sets a buffer's content"));
            }
            Content::Scalar(if backend == BackendKind::Cuda && names_parameter(value, space) {
                Value::Int(0)
            } else if element.is_float() {
                Value::Float(scope.number(value)?)
            } else {
                scope.numeric(value)?
            })
        }
        (None, Some(file), _) => from_file(table, file, element, scope, store)?,
        (None, None, Some(length)) => {
            let access = table.optional("access", |item| item.choice(&ACCESSES))?.unwrap_or_default();
            let fill = fill(table, index, element, access, scope)?;
            match scope.numeric(length)? {
                Value::Int(length @ 0..) => Content::Buffer { length: length.unsigned_abs(), fill, access },
                other => {
                    return Err(
                        length.problem(format!("`length` must be a positive whole number, and this is {other}"))
                    );
                }
            }
        }
        (None, None, None) => {
            let problem = item.problem(format!("argument `{name}` is neither a scalar nor a buffer"));
            return Err(problem.with_help("give it a `value`, or a `length` in elements, or a `file`"));
        }
    };
    Ok(Argument { name, element, content })
}

/// What the table says about the checks of the `argument` that was read from it, if it says anything.
pub(super) fn checks(
    item: Item<'_>,
    position: usize,
    argument: &Argument,
    scope: &Scope<'_>,
    store: &Store,
) -> Read<Option<ArgumentChecks>> {
    let range = match item.get("fill") {
        Some(fill) if fill.is_list() || fill.is_table() => InputRange::Given,
        Some(fill) if fill.as_text() == Some("non-negative") => InputRange::NonNegative,
        _ => InputRange::Open,
    };
    let expected = item.get("expected").map(|file| {
        let (name, hash, data::Extent { offset, length }) = locate(file, argument.element, scope, store)?;
        match argument.content {
            Content::Buffer { length: wanted, .. } if wanted != length => {
                let problem = file.problem(format!("`{name}` holds {length} elements, but the buffer has {wanted}"));
                Err(problem.with_help("save the whole of the right output, or correct `length`"))
            }
            _ => Ok(ExpectedFile { hash, offset }),
        }
    });
    let tolerance = item.get("tolerance").map(tolerance).transpose()?.unwrap_or_default();
    let checks = ArgumentChecks { position, range, tolerance, expected: expected.transpose()? };
    Ok((checks != ArgumentChecks { position, ..Default::default() }).then_some(checks))
}

/// Stores the file that `file` names, and finds its elements.
fn locate(
    file: Item<'_>,
    element: ElementType,
    scope: &Scope<'_>,
    store: &Store,
) -> Read<(String, FileHash, data::Extent)> {
    let name = scope.path(file, &store.folder)?;
    let stored = store.get(&store.folder.join(&name), Kind::Data, file)?;
    let extent = data::locate(&name, &stored.bytes, element).map_err(|why| file.problem(format!("`{name}` {why}")))?;
    Ok((name, stored.hash, extent))
}

/// Whether a scalar's `value` is an expression that has a parameter in it.
pub(super) fn names_parameter(value: Item<'_>, space: &SpaceSpec) -> bool {
    let is_parameter = |name: &str| space.parameters.iter().any(|parameter| parameter.name == name);
    value.as_text().and_then(|text| Expr::parse(text).ok()).is_some_and(|expr| expr.names().any(is_parameter))
}

fn from_file(
    table: Table<'_>,
    file: Item<'_>,
    element: ElementType,
    scope: &Scope<'_>,
    store: &Store,
) -> Read<Content> {
    if let Some(extra) = table.get("fill").or(table.get("seed")) {
        let problem = extra.key_problem(format!("`{}` and `file` both set the buffer's content", extra.key));
        return Err(problem.with_help("drop one of them"));
    }
    let (name, hash, data::Extent { offset, length }) = locate(file, element, scope, store)?;
    if length == 0 {
        return Err(file.problem(format!("`{name}` holds no elements")));
    }
    if let Some(stated) = table.get("length")
        && scope.number(stated)? != length as f64
    {
        let problem = stated.problem(format!("`length` is {}, but `{name}` holds {length}", scope.numeric(stated)?));
        return Err(problem.with_help("correct it, or leave `length` out"));
    }
    let access = table.optional("access", |item| item.choice(&ACCESSES))?.unwrap_or_default();
    Ok(Content::Buffer { length, fill: Fill::File { hash, offset }, access })
}

fn element(item: Item<'_>) -> Read<ElementType> {
    item.choice(&ElementType::ALL.map(|element| (element.as_str(), element))).map_err(|problem| {
        let written = item.as_text().unwrap_or_default().trim_end_matches(['*', ' ']).trim_end_matches("_t");
        let likely = match written {
            "float" => "f32".to_owned(),
            "double" => "f64".to_owned(),
            "half" => "f16".to_owned(),
            "int" => "i32".to_owned(),
            "unsigned" => "u32".to_owned(),
            "size" => "u64".to_owned(),
            sized => sized.replace("float", "f").replace("uint", "u").replace("int", "i"),
        };
        let names = ElementType::ALL.map(ElementType::as_str);
        problem.with_advice(if names.contains(&&*likely) {
            suggest::advice(&likely, &names)
        } else {
            suggest::choices(&names)
        })
    })
}

fn fill(table: Table<'_>, index: usize, element: ElementType, access: Access, scope: &Scope<'_>) -> Read<Fill> {
    // Each argument has its own stream, or a kernel that swapped two inputs would pass.
    let seed = table.optional("seed", Item::count)?.unwrap_or(index as u64);
    let between = |low, high| Ok(Fill::Random { seed, low: scope.number(low)?, high: scope.number(high)? });
    let random = Fill::default_random(element, seed);
    let Some(item) = table.get("fill") else {
        return Ok(if access == Access::Write { Fill::Constant(0.0) } else { random });
    };
    if item.is_table() {
        let range = item.table(Section::FillRange)?;
        return between(range.required("low", "-1")?, range.required("high", "1")?);
    }
    let choices = r#"write "random", "non-negative", "zeros", a number, or a range such as [-1, 1]"#;
    match item.as_text() {
        Some("random" | "non-negative") => Ok(random),
        Some("zero" | "zeros") => Ok(Fill::Constant(0.0)),
        _ if item.is_list() => match item.list()?[..] {
            [low, high] => between(low, high),
            _ => Err(item.problem("a range has two ends").with_help(choices)),
        },
        _ => scope.number(item).map(Fill::Constant).map_err(|problem| problem.with_help(choices)),
    }
}

pub(super) fn tolerance(item: Item<'_>) -> Read<Tolerance> {
    if !item.is_table() {
        return item.number().map(|bound| Tolerance { relative: Some(bound), absolute: Some(bound) });
    }
    let table = item.table(Section::Tolerance)?;
    Ok(Tolerance {
        relative: table.optional("relative", Item::number)?,
        absolute: table.optional("absolute", Item::number)?,
    })
}
