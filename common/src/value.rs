//! Parameter values, and configurations made of them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One value of a parameter or a size. Floats are finite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Value {
    /// The value as a number, where it is one. Booleans are 0 and 1, as in Python.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(flag) => Some(f64::from(u8::from(*flag))),
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            Self::Text(_) => None,
        }
    }

    /// The value as a C compiler is given it, on one line. Booleans are numbers, which work in `#if` and need no header.
    pub fn c_token(&self) -> String {
        match self {
            Self::Bool(flag) => u8::from(*flag).to_string(),
            other => other.to_string().replace(['\n', '\r'], " "),
        }
    }

    /// Numbers in ascending order, then text. `1` and `1.0` stay apart, as they do for a compiler.
    pub(crate) fn total_cmp(&self, other: &Self) -> Ordering {
        fn tie_break(value: &Value) -> (u8, i64, &str) {
            match value {
                Value::Bool(_) => (0, 0, ""),
                Value::Int(int) => (1, *int, ""),
                Value::Float(_) => (2, 0, ""),
                Value::Text(text) => (3, 0, text),
            }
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
        }
    }
}

/// Values by name: a configuration as people and kernels see it, or a task's sizes.
pub type Values = BTreeMap<String, Value>;

/// A tunable parameter. Its values are distinct; numbers come in ascending order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub values: Vec<Value>,
}

impl Parameter {
    /// The position of `wanted` among the parameter's values. `2.0` matches `2`.
    pub(crate) fn position_of(&self, wanted: &Value) -> Option<u32> {
        let same_number = |value: &Value| value.as_f64().is_some() && value.as_f64() == wanted.as_f64();
        let exact = self.values.iter().position(|value| value == wanted);
        exact.or_else(|| self.values.iter().position(same_number)).map(|position| position as u32)
    }
}

/// A configuration in compact form: for each of the task's parameters, the position of its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
