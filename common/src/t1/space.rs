//! `ConfigurationSpace`, and the constants of BAT's `BenchmarkConfig`.

use std::sync::Arc;

use serde_json::Value as Json;

use super::draft::{self, Draft, list, quoted, tall_list};
use super::json::{Field, JsonObject, Refusal};
use crate::expr::Expr;
use crate::limits;
use crate::spec::{SpaceSpec, is_identifier};
use crate::value::{Config, Parameter, Value, Values};

/// What the file's other expressions can name.
pub(super) struct Tunables {
    /// The parameters, in the file's order.
    pub(super) parameters: Vec<Parameter>,
    pub(super) sizes: Values,
    /// The number of valid configurations, or 0 where they cannot be counted.
    pub(super) size: f64,
}

/// One of `TuningParameters`.
struct DeclaredParameter {
    parameter: Parameter,
    /// Its values, as the campaign file gives them.
    toml: String,
    default: Option<Json>,
}

impl Tunables {
    pub(super) fn read(mut space: JsonObject, constants: Option<Field>, draft: &mut Draft) -> Result<Self, Refusal> {
        let declared = parameters(space.required("TuningParameters")?, draft)?;
        let parameters: Vec<Parameter> = declared.iter().map(|one| one.parameter.clone()).collect();
        let sizes = constants.map(|field| sizes(field, &parameters, draft)).transpose()?.unwrap_or_default();
        let conditions = space.items("Conditions").into_iter().map(|field| condition(field, draft));
        let constraints = conditions.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
        space.finish(draft);

        if !constraints.is_empty() {
            draft.space.push(format!("constraints = {}", tall_list(constraints.iter().map(|text| quoted(text) + ","))));
        }
        let table = |name: &str, rows: Vec<(&str, String)>| {
            let rows: String = rows.iter().map(|(key, toml)| format!("\n{key} = {toml}")).collect();
            if rows.is_empty() { String::new() } else { format!("\n[task.{name}]{rows}") }
        };
        let mut tables = vec![
            table("sizes", sizes.iter().map(|(name, size)| (name.as_str(), draft::value(size))).collect()),
            table("parameters", declared.iter().map(|one| (one.parameter.name.as_str(), one.toml.clone())).collect()),
        ];

        let mut spec = SpaceSpec { parameters: parameters.clone(), constraints, entries: None };
        spec.parameters.sort_by(|left, right| left.name.cmp(&right.name));
        let spec = Arc::new(spec);
        let usable = spec.usable(&sizes, None, false);
        let size = usable.as_ref().map_or(0.0, |space| space.size().as_f64());
        match usable {
            Err(error) => draft.obstacle(format!("The space needs mending: {error}")),
            Ok(_) if declared.iter().all(|one| one.default.is_none()) => {}
            Ok(_) => match default(&declared, &spec, &sizes, draft) {
                Ok(rows) => tables.push(table("default", rows)),
                Err(why) => draft.note(format!("The `Default` values are left out, because {why}.")),
            },
        }
        draft.space.extend(tables.into_iter().filter(|table| !table.is_empty()));
        Ok(Self { parameters, sizes, size })
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.parameters.iter().map(|parameter| &parameter.name).chain(self.sizes.keys()).map(String::as_str).collect()
    }
}

fn parameters(field: Field, draft: &mut Draft) -> Result<Vec<DeclaredParameter>, Refusal> {
    let mut declared: Vec<DeclaredParameter> = Vec::new();
    for field in field.items() {
        if declared.len() == limits::PARAMETERS {
            return Err(field.refusal(format_args!("there are more parameters than the limit of {}", declared.len())));
        }
        let mut object = field.object()?;
        let name_field = object.required("Name")?;
        let name = name_field.text()?;
        if !is_identifier(&name) {
            return Err(name_field.mismatch("a macro's name, of ASCII letters, digits and `_`"));
        }
        if declared.iter().any(|other| other.parameter.name == name) {
            return Err(name_field.refusal(format_args!("an earlier parameter is also called `{name}`; keep one")));
        }
        let (mut values, toml) = values(&object.required("Values")?)?;
        values.sort_by(Value::total_cmp);
        values.dedup();
        // The declared type is ignored, since the values show their own.
        object.take("Type");
        // Empty text is a default only where it is a value, as it is for a qualifier that may be left out.
        let has_empty_text = values.contains(&Value::Text(String::new()));
        let default = if has_empty_text { object.take_even_if_empty("Default") } else { object.take("Default") };
        let default = default.map(|field| field.json);
        object.finish(draft);
        declared.push(DeclaredParameter { parameter: Parameter { name, values }, toml, default });
    }
    Ok(declared)
}

/// A plain list becomes a TOML list, and any other expression stays as it was written.
fn values(field: &Field) -> Result<(Vec<Value>, String), Refusal> {
    let text = if field.json.is_array() { field.json.to_string() } else { field.text()? };
    if let Ok(values) = serde_json::from_str::<Vec<Value>>(&text) {
        let toml = list(values.iter().map(draft::value));
        return Ok((values, toml));
    }
    let values = Expr::parse(&text).and_then(|expr| expr.evaluate_list(&Values::new()));
    Ok((values.map_err(|error| field.refusal(format_args!("in `{text:.60}`: {error}")))?, quoted(&text)))
}

/// `None` for a condition whose expression is empty.
fn condition(field: Field, draft: &mut Draft) -> Result<Option<String>, Refusal> {
    if field.json.is_string() {
        return field.text().map(Some);
    }
    let mut object = field.object()?;
    let expression = object.required("Expression")?.filled().as_ref().map(Field::text).transpose()?;
    // The declared parameters are ignored, since the expression names them.
    object.take("Parameters");
    object.finish(draft);
    Ok(expression)
}

fn sizes(field: Field, parameters: &[Parameter], draft: &mut Draft) -> Result<Values, Refusal> {
    let (mut object, mut sizes) = (field.object()?, Values::new());
    for name in object.keys() {
        let Some(Field { place, json }) = object.take(&name) else { continue };
        let is_free = is_identifier(&name) && parameters.iter().all(|parameter| parameter.name != name);
        match json.as_str().map_or_else(|| serde_json::from_value::<Value>(json.clone()), serde_json::from_str) {
            Ok(size) if is_free && size.as_f64().is_some() => drop(sizes.insert(name, size)),
            _ => draft.leave_out(place),
        }
    }
    Ok(sizes)
}

/// The rows of the default's table, or why there is none. Kernel Tuner never reads `Default`, so many are wrong.
fn default<'a>(
    declared: &'a [DeclaredParameter],
    spec: &Arc<SpaceSpec>,
    sizes: &Values,
    draft: &mut Draft,
) -> Result<Vec<(&'a str, String)>, String> {
    let (mut rows, mut positions) = (Vec::new(), std::collections::BTreeMap::new());
    for DeclaredParameter { parameter, default, .. } in declared {
        let Parameter { name, values } = parameter;
        let position = match (default.as_ref().map(|json| position_of(json, parameter).ok_or(json)), values.as_slice())
        {
            (Some(Ok(position)), _) => position,
            (None, [_]) => 0,
            (Some(Err(json)), [only]) => {
                draft.note(format!("The `Default` of {name}, {json}, gives way to its only value, {only}."));
                0
            }
            (Some(Err(json)), _) => return Err(format!("{json} is not a value of {name}")),
            (None, _) => return Err(format!("{name} has none")),
        };
        positions.insert(name, position);
        rows.extend((values.len() > 1).then(|| (name.as_str(), draft::value(&values[position as usize]))));
    }
    let config: Config = positions.into_values().collect();
    spec.usable(sizes, Some(&config), false)
        .map_err(|error| format!("{}; {}", error.message, error.help.unwrap_or_default()))?;
    Ok(rows)
}

/// A default may be in a list of one, or in quotes.
fn position_of(json: &Json, parameter: &Parameter) -> Option<u32> {
    let json = json.as_array().filter(|items| items.len() == 1).map_or(json, |items| &items[0]);
    let unquoted = || parameter.position_of(&serde_json::from_str(json.as_str()?).ok()?);
    parameter.position_of(&serde_json::from_value(json.clone()).ok()?).or_else(unquoted)
}
