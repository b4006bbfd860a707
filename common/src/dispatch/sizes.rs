//! What a size may be, so that every language takes it as the same value.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::expr::portable::order_sizes;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeType {
    /// Of 64 bits. `True` and `False` are 1 and 0.
    Integer,
    Float,
    Text,
    /// A number for some shapes, and text for others.
    Mixed,
}

impl SizeType {
    /// The narrowest type that holds all of the values.
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let types = values.into_iter().map(|value| match value {
            Value::Bool(_) | Value::Int(_) => Self::Integer,
            Value::Float(_) => Self::Float,
            Value::Text(_) => Self::Text,
            Value::None | Value::List(_) => Self::Mixed,
        });
        let wider = |left, right| match (left, right) {
            _ if left == right => left,
            (Self::Integer | Self::Float, Self::Integer | Self::Float) => Self::Float,
            _ => Self::Mixed,
        };
        types.reduce(wider).unwrap_or(Self::Integer)
    }

    /// The value as this type holds it.
    pub(super) fn convert(self, value: &Value) -> Option<Value> {
        const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        match (self, value) {
            (_, Value::Float(float)) if !float.is_finite() => None,
            (Self::Integer | Self::Mixed, Value::Bool(flag)) => Some(Value::Int((*flag).into())),
            (Self::Integer, Value::Float(float)) => {
                (float.fract() == 0.0 && float.abs() <= MAX_EXACT).then_some(Value::Int(*float as i64))
            }
            (Self::Float, _) => value.as_f64().map(Value::Float),
            (Self::Integer | Self::Mixed, Value::Int(_))
            | (Self::Text | Self::Mixed, Value::Text(_))
            | (Self::Mixed, Value::Float(_)) => Some(value.clone()),
            _ => None,
        }
    }

    /// The value that a word of a command line spells.
    pub fn read(self, word: &str) -> Value {
        let flag = || word.to_lowercase().parse().map(Value::Bool).ok();
        let float = || word.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float);
        let number = word.parse().ok().map(Value::Int).or_else(float).or_else(flag);
        number.filter(|_| self != Self::Text).unwrap_or_else(|| Value::Text(word.to_owned()))
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Integer => "an integer of at most 64 bits",
            Self::Float => "a finite number",
            Self::Text => "text",
            Self::Mixed => "a number or text",
        }
    }
}

/// A shape's sizes in the order of their names. Two are equal where Python would call them so.
#[derive(Clone, Debug)]
pub struct ShapeKey(pub(super) Vec<Value>);

impl Ord for ShapeKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let mut orders = self.0.iter().zip(&other.0).map(|(left, right)| order_sizes(left, right));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for ShapeKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ShapeKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ShapeKey {}
