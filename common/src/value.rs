//! Parameter values, and configurations made of them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::limits;

/// One value of a parameter or a size. Floats are finite. A size is never null or a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// Python's None, which is `null` in JSON.
    None,
    /// A short list or tuple, with no list inside it.
    List(#[schemars(schema_with = "flat_list")] Vec<Value>),
}

fn flat_list(_: &mut SchemaGenerator) -> Schema {
    let items = json_schema!({ "type": ["boolean", "integer", "number", "string", "null"] });
    json_schema!({ "type": "array", "items": items, "maxItems": limits::VALUE_ITEMS })
}

impl Value {
    /// The value as a number, where it is one. Booleans are 0 and 1, as in Python.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(flag) => Some(f64::from(u8::from(*flag))),
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            Self::Text(_) | Self::None | Self::List(_) => None,
        }
    }

    /// The value as a C compiler is given it, on one line. Booleans are numbers, which work in `#if` and need no header.
    /// A list is its items with commas between them, which suits an initialiser, a call and template arguments.
    pub fn c_token(&self) -> String {
        match self {
            Self::Bool(flag) => u8::from(*flag).to_string(),
            Self::List(items) => items.iter().map(Self::c_token).collect::<Vec<_>>().join(", "),
            other => other.to_string().replace(['\n', '\r'], " "),
        }
    }

    /// Whether it is a number, a boolean or text.
    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::None | Self::List(_))
    }

    /// The number, boolean, `None` or list that this text spells, in JSON or Python. KTT writes every value as text, and a
    /// recording holds `None` and lists so. They stay text there, because the ids of replayed tasks depend on that.
    pub(crate) fn spelt_out(&self) -> Option<Self> {
        let Self::Text(text) = self else { return None };
        let is_python = matches!(text.as_str(), "None" | "True" | "False") || text.starts_with(['[', '(']);
        let as_python = || Expr::parse(&format!("[{text}]")).ok()?.evaluate_list(&Values::new()).ok()?.pop();
        let spelt = serde_json::from_str(text).ok().or_else(|| is_python.then(as_python)?);
        spelt.filter(|value| !matches!(value, Self::Text(_)))
    }

    /// What the value spells, or else the value itself.
    pub(crate) fn typed(&self) -> Self {
        self.spelt_out().unwrap_or_else(|| self.clone())
    }

    /// As [`as_f64`](Self::as_f64), and also for text that spells a number, such as `"16"`.
    pub fn spelt_number(&self) -> Option<f64> {
        self.as_f64().or_else(|| self.spelt_out()?.as_f64())
    }

    /// The value as a campaign file writes it.
    pub(crate) fn to_toml(&self, quote: fn(&str) -> String) -> String {
        match self {
            Self::Text(text) => quote(text),
            Self::None => "{}".to_owned(),
            Self::List(items) => {
                format!("[{}]", items.iter().map(|item| item.to_toml(quote)).collect::<Vec<_>>().join(", "))
            }
            number => number.to_string(),
        }
    }

    /// Numbers in ascending order, then text, `None` and lists. `1` and `1.0` stay apart, as they do for a compiler.
    pub(crate) fn total_cmp(&self, other: &Self) -> Ordering {
        fn tie_break(value: &Value) -> (u8, i64, &str) {
            match value {
                Value::Bool(_) => (0, 0, ""),
                Value::Int(int) => (1, *int, ""),
                Value::Float(_) => (2, 0, ""),
                Value::Text(text) => (3, 0, text),
                Value::None => (4, 0, ""),
                Value::List(_) => (5, 0, ""),
            }
        }
        if let (Self::List(left), Self::List(right)) = (self, other) {
            let difference = left.iter().zip(right).map(|(left, right)| left.total_cmp(right)).find(|o| o.is_ne());
            return difference.unwrap_or_else(|| left.len().cmp(&right.len()));
        }
        let number = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY) + 0.0;
        number(self).total_cmp(&number(other)).then_with(|| tie_break(self).cmp(&tie_break(other)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(int) => int.fmt(f),
            // The debug form keeps the point of `1.0`, which makes it a float to a compiler.
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) => text.fmt(f),
            Self::None => f.pad("None"),
            Self::List(items) => {
                let shown = |item: &Self| match item {
                    Self::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
                    other => other.to_string(),
                };
                f.pad(&format!("[{}]", items.iter().map(shown).collect::<Vec<_>>().join(", ")))
            }
        }
    }
}

/// Values by name: a configuration as people and kernels see it, or a task's sizes.
pub type Values = BTreeMap<String, Value>;

/// A tunable parameter. Its values are distinct; numbers come in ascending order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parameter {
    pub name: String,
    pub values: Vec<Value>,
}

impl Parameter {
    /// The parameter that has these values, and the position in it of each of them.
    pub(crate) fn sorted(name: String, unsorted: &[Value]) -> (Self, Vec<u32>) {
        let mut values = unsorted.to_vec();
        values.sort_by(Value::total_cmp);
        values.dedup_by(|left, right| left.total_cmp(right).is_eq());
        let position = |value| values.partition_point(|other| other.total_cmp(value).is_lt()) as u32;
        let positions = unsorted.iter().map(position).collect();
        (Self { name, values }, positions)
    }

    /// Where every value is text that spells a number of its own: the parameter that has those numbers, and the position
    /// in it of each value. As text, `"128"` comes before `"16"`.
    pub fn as_numbers(&self) -> Option<(Self, Vec<u32>)> {
        let number = |value: &Value| value.spelt_out().filter(|spelt| spelt.as_f64().is_some());
        let numbers: Vec<Value> = self.values.iter().map(number).collect::<Option<_>>()?;
        Some(Self::sorted(self.name.clone(), &numbers)).filter(|(sorted, _)| sorted.values.len() == numbers.len())
    }

    /// The position of `wanted` among the parameter's values. Where no value is exactly that, `2.0` matches `2`, and texts
    /// such as `"16"`, `"None"` and `"[1, 2]"` match what they spell.
    pub fn position_of(&self, wanted: &Value) -> Option<u32> {
        let position = self.values.iter().position(|value| value == wanted).or_else(|| {
            let wanted = wanted.typed();
            let is_same =
                |value: Value| value.as_f64().map_or(value == wanted, |number| wanted.as_f64() == Some(number));
            self.values.iter().map(Value::typed).position(is_same)
        });
        position.map(|position| position as u32)
    }
}

/// A configuration in compact form: for each of the task's parameters, the position of its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Config(pub Box<[u32]>);

impl Config {
    /// Whether each position names a value of `parameters`.
    pub fn fits(&self, parameters: &[Parameter]) -> bool {
        self.0.len() == parameters.len()
            && self.0.iter().zip(parameters).all(|(&position, parameter)| (position as usize) < parameter.values.len())
    }

    /// Each parameter's name and value. Positions that do not [fit](Self::fits) are left out.
    pub fn values(&self, parameters: &[Parameter]) -> Values {
        let named = |(&position, parameter): (&u32, &Parameter)| {
            Some((parameter.name.clone(), parameter.values.get(position as usize)?.clone()))
        };
        self.0.iter().zip(parameters).filter_map(named).collect()
    }
}

impl FromIterator<u32> for Config {
    fn from_iter<I: IntoIterator<Item = u32>>(positions: I) -> Self {
        Self(positions.into_iter().collect())
    }
}
