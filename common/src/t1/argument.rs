//! A kernel's `Arguments`.

use super::draft::{self, Draft, list, quoted, tall_list};
use super::json::{Field, JsonObject, Refusal};
use super::space::Tunables;
use crate::expr::Expr;
use crate::limits;
use crate::spec::{ElementType, is_identifier};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
enum MemoryKind {
    Scalar,
    Vector,
    /// Dynamic shared memory.
    Local,
    /// A `__constant__` variable.
    Symbol,
}

const MEMORIES: [(&str, MemoryKind); 4] = [
    ("Scalar", MemoryKind::Scalar),
    ("Vector", MemoryKind::Vector),
    ("Local", MemoryKind::Local),
    ("Symbol", MemoryKind::Symbol),
];
const ACCESSES: [(&str, &str); 3] = [("ReadOnly", "read"), ("WriteOnly", "write"), ("ReadWrite", "read-write")];

struct ArgumentReader<'a> {
    problem_size: Option<&'a [String]>,
    tunables: &'a Tunables,
    draft: &'a mut Draft,
    has_output: bool,
    has_random_fill: bool,
}

/// One argument's TOML.
#[derive(Default)]
struct ArgumentRow {
    keys: Vec<String>,
    comment: String,
}

impl ArgumentRow {
    fn set(&mut self, key: &str, toml: String) {
        self.keys.push(format!("{key} = {toml}"));
    }
}

pub(super) fn read_all(
    kernel: &mut JsonObject,
    problem_size: Option<&[String]>,
    tunables: &Tunables,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    let mut reader = ArgumentReader { problem_size, tunables, draft, has_output: false, has_random_fill: false };
    let mut rows = Vec::new();
    for (index, field) in kernel.items("Arguments").into_iter().enumerate() {
        if index == limits::ARGUMENTS {
            return Err(field.refusal(format_args!("there are more arguments than the limit of {index}")));
        }
        let mut object = field.object()?;
        let row = reader.argument(&mut object, index)?;
        rows.extend(row.map(|ArgumentRow { keys, comment }| format!("{{ {} }},{comment}", keys.join(", "))));
        object.finish(reader.draft);
    }
    if !reader.has_output {
        reader.draft.obstacle(r#"No argument is written, so nothing can be checked. Give one `access = "write"`."#);
    }
    if reader.has_random_fill && problem_size.is_some() {
        reader.draft.note("Random buffers are uniform from 0 to FillValue, where Kernel Tuner draws normal numbers.");
    }
    draft.set("arguments", tall_list(rows));
    Ok(())
}

impl ArgumentReader<'_> {
    /// `None` for shared memory, which is no argument in CUDA.
    fn argument(&mut self, object: &mut JsonObject, index: usize) -> Result<Option<ArgumentRow>, Refusal> {
        let mut row = ArgumentRow::default();
        let written = object.optional("Name", Field::text)?;
        let name = written.clone().unwrap_or_else(|| format!("argument_{}", index + 1));
        match written {
            Some(name) if is_identifier(&name) => row.set("name", quoted(&name)),
            Some(name) => self.draft.note(format!("`{name}` is no C name, so that argument goes by its position.")),
            None => {}
        }
        let memory = object.required("MemoryType")?.choice(&MEMORIES)?;
        let type_name = object.required("Type")?.text()?;
        let Some((element, lanes)) =
            element(&type_name).filter(|&(_, lanes)| lanes == 1 || memory != MemoryKind::Scalar)
        else {
            let why = "Pass numbers, or a buffer of numbers.";
            self.draft.obstacle(format!("Argument `{name}` is a `{type_name}`, which cannot be passed. {why}"));
            row.set("type", quoted(&type_name));
            return Ok(Some(row));
        };
        row.set("type", quoted(element.as_str()));
        // The type gives its own size, and BAT's files give a wrong one.
        object.take("TypeSize");
        let access = object.optional("AccessType", |field| field.choice(&ACCESSES))?;
        let placement = object.optional("MemType", |field| field.choice(&[("Constant", true), ("Global", false)]))?;
        let is_constant = memory == MemoryKind::Symbol || placement == Some(true);

        if memory == MemoryKind::Scalar || (memory == MemoryKind::Symbol && !object.has("Size") && lanes == 1) {
            if let Some(kind) = object.take("FillType").filter(|kind| kind.json != "Constant") {
                self.draft.leave_out(kind.place);
            }
            let field = object.required("FillValue")?;
            let exact = field.json.as_i64().or(field.json.as_bool().map(i64::from)).map(|whole| whole.to_string());
            row.set("value", exact.map_or_else(|| field.number().map(draft::number), Ok)?);
        } else {
            let length = self.length(&object.required("Size")?, lanes, &name, &mut row)?;
            if memory == MemoryKind::Local {
                self.draft.shared_bytes.push(length.saturating_mul(element.bytes() as u64).to_string());
                self.draft.note(format!("The local argument `{name}` becomes `shared_memory`."));
                return Ok(None);
            }
            let is_filled = self.fill(object, &name, element, &mut row)?;
            let is_output = object.take("Output").is_some_and(|field| field.json != 0 && field.json != false);
            // As in KTT, a buffer may be written unless the file says otherwise.
            let access = match access {
                Some("read") | None if is_output => "read-write",
                None if !is_constant => "read-write",
                // The other tuners fill such a buffer all the same, so their kernels may add to it or write only a part.
                Some("write") if is_filled => {
                    self.draft.note(format!(
                        "`{name}` is WriteOnly but has a fill, so it is \"read-write\" and starts every launch with that. \
                         If the kernel overwrites all of it, \"write\" checks more and tunes sooner."
                    ));
                    "read-write"
                }
                access => access.unwrap_or("read"),
            };
            if access != "read" {
                self.has_output = true;
                row.set("access", quoted(access));
            }
        }
        if is_constant {
            row.set("memory", quoted("constant"));
        }
        Ok(Some(row))
    }

    fn length(&mut self, field: &Field, lanes: u64, name: &str, row: &mut ArgumentRow) -> Result<u64, Refusal> {
        let text = field.expression()?;
        let length = match self.evaluate(&text) {
            Ok(size) => size.saturating_mul(lanes),
            Err(why) => {
                self.draft
                    .obstacle(field.refusal(format_args!("`{text:.200}` is no size: {why}. Write its `length`.")));
                0
            }
        };
        if length == lanes {
            self.draft
                .note(format!("The buffer `{name}` has one element. If that is a placeholder, set its `length`."));
        }
        if length.to_string() != text {
            row.comment = format!("   # Size: {}", draft::one_line(&text));
        }
        row.set("length", draft::number(length as f64));
        Ok(length)
    }

    /// In Kernel Tuner a parameter stands for the list of its values, as in `max(filter_width)`. Failing that,
    /// one with a single value stands for it.
    fn evaluate(&self, text: &str) -> Result<u64, String> {
        let expr = Expr::parse(text).map_err(|error| error.message)?;
        let list_of = |name: &str| match self.tunables.parameters.iter().find(|parameter| parameter.name == name) {
            Some(parameter) => Some(list(parameter.values.iter().map(python))),
            None => self.problem_size.filter(|_| name == "ProblemSize").map(|sides| list(sides.to_vec())),
        };
        let bound = expr.names().filter_map(|name| Some(format!(" for {name} in [{}]", list_of(name)?)));
        let with_lists = Expr::parse(&format!("[({text}\n){}][0]", bound.collect::<String>()));
        let value = with_lists.and_then(|bound| bound.evaluate(&self.tunables.sizes)).or_else(|error| {
            let mut values = self.tunables.sizes.clone();
            let fixed = self.tunables.parameters.iter().filter(|parameter| parameter.values.len() == 1);
            values.extend(fixed.map(|parameter| (parameter.name.clone(), parameter.values[0].clone())));
            expr.evaluate(&values).map_err(|_| error.message)
        })?;
        let size = value.as_f64().filter(|size| *size >= 1.0 && size.fract() == 0.0);
        size.map(|size| size as u64).ok_or_else(|| format!("it gives {value}"))
    }

    /// Sets the fill, and tells whether the file asks for one.
    fn fill(
        &mut self,
        object: &mut JsonObject,
        name: &str,
        element: ElementType,
        row: &mut ArgumentRow,
    ) -> Result<bool, Refusal> {
        let is_given = object.has("FillType") || object.has("FillValue");
        let kind = object.optional("FillType", Field::text)?.unwrap_or_else(|| "Constant".to_owned());
        let number = object.optional("FillValue", Field::number)?;
        let source = object.optional("DataSource", Field::expression)?;
        match (kind.to_lowercase().as_str(), source) {
            ("uninitialized", _) => {
                row.set("fill", draft::number(0.0));
                return Ok(false);
            }
            ("constant", _) => row.set("fill", draft::number(number.unwrap_or(0.0))),
            ("random", _) => {
                self.has_random_fill = true;
                let end = number.map(|end| if element.is_float() { end } else { end.ceil() }).filter(|end| *end != 0.0);
                let range = end.map(|end| list([end.min(0.0), end.max(0.0)].map(draft::number)));
                row.set("fill", range.unwrap_or_else(|| quoted("random")));
                if let Some(seed) = object.optional("RandomSeed", Field::number)? {
                    row.set("seed", draft::number(seed.abs().trunc()));
                }
            }
            ("binaryraw", Some(file)) => row.set("file", quoted(&file.replace('\\', "/"))),
            (_, source) => {
                let source = source.map(|source| format!(" (`{source:.200}`)")).unwrap_or_default();
                let what = format!("The {kind} fill of `{name}`{source} cannot be carried over");
                let fix = "save the data as .npy, and give it as `file`";
                // Integers are often indices, which a random fill would send out of bounds.
                if element.is_float() {
                    self.draft.note(format!("{what}, so it is random. If the values matter, {fix}."));
                } else {
                    self.draft.obstacle(format!("{what}; {fix}."));
                }
                row.set("fill", quoted("random"));
            }
        }
        Ok(is_given)
    }
}

fn python(value: &Value) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::None => "None".to_owned(),
        Value::List(items) => draft::list(items.iter().map(python)),
        other => draft::value(other),
    }
}

/// The element type, and how many make one item: `float4` has four.
fn element(name: &str) -> Option<(ElementType, u64)> {
    let name = name.to_lowercase();
    let floats = [("half", ElementType::F16), ("float", ElementType::F32), ("double", ElementType::F64)];
    if let Some((lanes, element)) = floats.iter().find_map(|(word, element)| Some((name.strip_prefix(word)?, element)))
    {
        let lanes =
            if lanes.is_empty() { 1 } else { lanes.parse().ok().filter(|lanes| [2, 3, 4, 8, 16].contains(lanes))? };
        return Some((*element, lanes));
    }
    let short = match name.as_str() {
        "bool" => "u8".to_owned(),
        "int" => "i32".to_owned(),
        "uint" => "u32".to_owned(),
        sized => sized.replace("uint", "u").replace("int", "i"),
    };
    ElementType::ALL.into_iter().find(|element| element.as_str() == short).map(|element| (element, 1))
}
