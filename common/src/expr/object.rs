//! The values that exist while an expression is evaluated, and how they compare.

use std::cmp::Ordering;
use std::sync::Arc;

use super::arithmetic::Number;
use super::error::{StepCounter, UnplacedError};
use super::sequence::IntRange;
use super::syntax::ComparisonOp;
use crate::limits;
use crate::value::Value;

#[derive(Clone, Debug)]
pub(super) enum Object {
    Bool(bool),
    Int(i128),
    /// A float, which is always finite.
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Object]>),
    Tuple(Arc<[Object]>),
    /// A parameter's value that is a list. JSON does not tell a list from a tuple, so this can equal either.
    ListOrTuple(Arc<[Object]>),
    Range(IntRange),
    None,
}

impl From<&Value> for Object {
    fn from(value: &Value) -> Self {
        match value {
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(int) => Self::Int((*int).into()),
            Value::Float(float) => Self::Float(*float),
            Value::Text(text) => Self::Text(text.as_str().into()),
            Value::None => Self::None,
            Value::List(items) => Self::ListOrTuple(items.iter().map(Self::from).collect()),
        }
    }
}

impl Object {
    pub(super) fn float(float: f64) -> Result<Self, UnplacedError> {
        if float.is_finite() {
            Ok(Self::Float(float))
        } else {
            Err(UnplacedError::limit("this is not a finite real number"))
        }
    }

    pub(super) fn to_value(&self) -> Result<Value, UnplacedError> {
        match self {
            Self::Bool(flag) => Ok(Value::Bool(*flag)),
            Self::Int(int) => i64::try_from(*int)
                .map(Value::Int)
                .map_err(|_| UnplacedError::limit(format!("{int} does not fit in 64 bits"))),
            Self::Float(float) => Ok(Value::Float(*float)),
            Self::Text(text) => Ok(Value::Text(text.to_string())),
            Self::None => Ok(Value::None),
            _ => Err(UnplacedError::wrong_type(format!("expected a single value, found {}", self.type_name()))),
        }
    }

    /// As [`Self::to_value`], for one of a parameter's values, which may also be a short list of single values.
    pub(super) fn to_parameter_value(&self) -> Result<Value, UnplacedError> {
        match self {
            Self::List(items) | Self::Tuple(items) if items.len() > limits::VALUE_ITEMS => {
                Err(UnplacedError::limit(format!("one value has more items than the limit of {}", limits::VALUE_ITEMS)))
            }
            Self::List(items) | Self::Tuple(items) => {
                items.iter().map(Self::to_value).collect::<Result<_, _>>().map(Value::List)
            }
            single => single.to_value(),
        }
    }

    /// The items of both, if they are sequences that can be compared or joined.
    pub(super) fn paired_items<'a>(&'a self, other: &'a Self) -> Option<(&'a [Self], &'a [Self])> {
        match (self, other) {
            (Self::List(left) | Self::ListOrTuple(left), Self::List(right) | Self::ListOrTuple(right))
            | (Self::Tuple(left) | Self::ListOrTuple(left), Self::Tuple(right))
            | (Self::Tuple(left), Self::ListOrTuple(right)) => Some((left, right)),
            _ => None,
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "a string",
            Self::List(_) | Self::ListOrTuple(_) => "a list",
            Self::Tuple(_) => "a tuple",
            Self::Range(_) => "a range",
            Self::None => "None",
        }
    }

    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Bool(flag) => *flag,
            Self::Int(int) => *int != 0,
            Self::Float(float) => *float != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) | Self::Tuple(items) | Self::ListOrTuple(items) => !items.is_empty(),
            Self::None => false,
            Self::Range(range) => range.length() > 0,
        }
    }

    pub(super) fn as_number(&self) -> Option<Number> {
        match self {
            Self::Bool(flag) => Some(Number::Int((*flag).into())),
            Self::Int(int) => Some(Number::Int(*int)),
            Self::Float(float) => Some(Number::Float(*float)),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Result<Number, UnplacedError> {
        self.as_number()
            .ok_or_else(|| UnplacedError::wrong_type(format!("expected a number, found {}", self.type_name())))
    }

    pub(super) fn integer(&self) -> Result<i128, UnplacedError> {
        match self.as_number() {
            Some(Number::Int(int)) => Ok(int),
            Some(Number::Float(_)) => {
                Err(UnplacedError::wrong_type("expected an integer, found a float (`//` divides to one)"))
            }
            None => Err(UnplacedError::wrong_type(format!("expected an integer, found {}", self.type_name()))),
        }
    }

    /// The integer or boolean that it is, if that fits a machine word.
    pub(super) fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Bool(flag) => Some((*flag).into()),
            Self::Int(int) => i64::try_from(*int).ok(),
            _ => None,
        }
    }

    pub(super) fn compare(
        &self,
        operator: ComparisonOp,
        other: &Self,
        steps: &mut StepCounter,
    ) -> Result<bool, UnplacedError> {
        Ok(match operator {
            ComparisonOp::Equal | ComparisonOp::NotEqual => {
                self.equals(other, 0, steps)? == (operator == ComparisonOp::Equal)
            }
            ComparisonOp::In | ComparisonOp::NotIn => other.contains(self, steps)? == (operator == ComparisonOp::In),
            _ => operator.accepts(self.order(other, steps)?) == Some(true),
        })
    }

    fn equals(&self, other: &Self, depth: usize, steps: &mut StepCounter) -> Result<bool, UnplacedError> {
        steps.take(1)?;
        if depth > limits::EXPRESSION_DEPTH {
            return Err(UnplacedError::too_deep());
        }
        if let Some((left, right)) = self.paired_items(other) {
            return Ok(left.len() == right.len() && first_difference(left, right, depth + 1, steps)?.is_none());
        }
        Ok(match (self, other) {
            (Self::Text(left), Self::Text(right)) => steps.take(left.len()).map(|()| left == right)?,
            (Self::None, Self::None) => true,
            (Self::Range(left), Self::Range(right)) => left.has_same_items(right),
            _ => self.as_number().zip(other.as_number()).is_some_and(|(left, right)| left.order(right).is_eq()),
        })
    }

    pub(super) fn order(&self, other: &Self, steps: &mut StepCounter) -> Result<Ordering, UnplacedError> {
        steps.take(1)?;
        if let Some((left, right)) = self.paired_items(other) {
            return match first_difference(left, right, 0, steps)? {
                Some(at) if left[at].nesting_exceeds(limits::EXPRESSION_DEPTH, steps)? => {
                    Err(UnplacedError::too_deep())
                }
                Some(at) => left[at].order(&right[at], steps),
                None => Ok(left.len().cmp(&right.len())),
            };
        }
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => steps.take(left.len()).map(|()| left.cmp(right)),
            _ => self.as_number().zip(other.as_number()).map(|(left, right)| left.order(right)).ok_or_else(|| {
                UnplacedError::wrong_type(format!("cannot compare {} with {}", self.type_name(), other.type_name()))
            }),
        }
    }

    fn nesting_exceeds(&self, depth: usize, steps: &mut StepCounter) -> Result<bool, UnplacedError> {
        let (Self::List(items) | Self::Tuple(items)) = self else { return Ok(false) };
        steps.take(items.len())?;
        for item in items.iter() {
            if depth == 0 || item.nesting_exceeds(depth - 1, steps)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn contains(&self, item: &Self, steps: &mut StepCounter) -> Result<bool, UnplacedError> {
        match (self, item) {
            (Self::Text(text), Self::Text(part)) => steps.take(text.len()).map(|()| text.contains(&**part)),
            (Self::Range(range), _) => Ok(item.as_number().and_then(Number::whole).is_some_and(|int| range.has(int))),
            (Self::List(items) | Self::Tuple(items) | Self::ListOrTuple(items), _) => {
                for candidate in items.iter() {
                    if candidate.equals(item, 0, steps)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            _ => {
                Err(UnplacedError::wrong_type(format!("cannot look for {} in {}", item.type_name(), self.type_name())))
            }
        }
    }
}

fn first_difference(
    left: &[Object],
    right: &[Object],
    depth: usize,
    steps: &mut StepCounter,
) -> Result<Option<usize>, UnplacedError> {
    for (at, (left, right)) in left.iter().zip(right).enumerate() {
        if !left.equals(right, depth, steps)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}
