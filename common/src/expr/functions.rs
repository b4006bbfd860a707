//! The functions that an expression may call.

use std::cmp::Ordering;
use std::ops::Range;

use super::arithmetic::{self, Number, checked};
use super::error::{ErrorKind, ExprError, StepCounter, UnplacedError};
use super::object::Object;
use super::sequence::IntRange;
use super::syntax::BinaryOp;
use crate::suggest;

/// Those of Python's `math` module may be written with or without `math.`.
const NAMES: [&str; 24] = [
    "abs", "all", "any", "bool", "ceil", "float", "floor", "gcd", "int", "isqrt", "len", "list", "log", "log2", "max",
    "min", "pow", "prod", "range", "round", "sorted", "sqrt", "sum", "tuple",
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Builtin(&'static str);

impl Builtin {
    pub(super) fn named(name: &str, span: Range<usize>) -> Result<Self, ExprError> {
        NAMES.into_iter().find(|known| *known == name).map(Self).ok_or_else(|| ExprError {
            kind: ErrorKind::Name,
            message: format!("unknown function `{name}`"),
            help: suggest::advice(name, &NAMES),
            span,
        })
    }

    /// The truth value that ends the reading of a generator: `true` for `any`, and `false` for `all`.
    pub(super) fn stops_at(self) -> Option<bool> {
        matches!(self.0, "all" | "any").then_some(self.0 == "any")
    }

    pub(super) fn is_product(self) -> bool {
        self.0 == "prod"
    }

    /// Which way the result lies from the other arguments, for `min` and `max`.
    pub(super) fn extreme(self) -> Option<Ordering> {
        matches!(self.0, "min" | "max").then_some(if self.0 == "min" { Ordering::Less } else { Ordering::Greater })
    }

    pub(super) fn call(self, arguments: &[Object], steps: &mut StepCounter) -> Result<Object, UnplacedError> {
        let range = |start, stop, step| IntRange::new(start, stop, step).map(Object::Range);
        if let Some(side) = self.extreme() {
            return match arguments {
                [items] => extreme(&items.items(steps)?, side, steps),
                _ => extreme(arguments, side, steps),
            };
        }
        match (self.0, arguments) {
            ("abs", [x]) => match x.number()? {
                Number::Int(int) => checked(int.checked_abs()),
                Number::Float(float) => Ok(Object::Float(float.abs())),
            },
            ("all", [items]) => Ok(Object::Bool(items.items(steps)?.iter().all(Object::is_true))),
            ("any", [items]) => Ok(Object::Bool(items.items(steps)?.iter().any(Object::is_true))),
            ("bool", [x]) => Ok(Object::Bool(x.is_true())),
            ("ceil", [x]) => to_integer(x, f64::ceil),
            ("floor", [x]) => to_integer(x, f64::floor),
            ("float", [Object::Text(text)]) => Object::float(read_number(text, steps)?),
            ("float", [x]) => Object::float(x.number()?.as_f64()),
            ("gcd", _) => {
                let gcd =
                    arguments.iter().try_fold(0, |gcd, x| Ok(arithmetic::gcd(gcd, x.integer()?.unsigned_abs())))?;
                checked(gcd.try_into().ok())
            }
            ("int", [Object::Text(text)]) => read_number(text, steps).map(Object::Int),
            ("int", [x]) => to_integer(x, f64::trunc),
            ("isqrt", [x]) => x.integer()?.checked_isqrt().map(Object::Int).ok_or_else(outside_domain),
            ("len", [items]) => items.length(steps).map(Object::Int),
            ("list", [items]) => items.items(steps).map(Object::List),
            ("tuple", [items]) => items.items(steps).map(Object::Tuple),
            ("log", [x]) => logarithm(x, f64::ln),
            ("log", [x, base]) => {
                arithmetic::binary(BinaryOp::Divide, &logarithm(x, f64::ln)?, &logarithm(base, f64::ln)?, steps)
            }
            ("log2", [x]) => logarithm(x, f64::log2),
            ("pow", [base, exponent]) => arithmetic::binary(BinaryOp::Power, base, exponent, steps),
            ("prod", [items]) => fold(items, Object::Int(1), BinaryOp::Multiply, steps),
            ("range", [stop]) => range(0, stop.integer()?, 1),
            ("range", [start, stop]) => range(start.integer()?, stop.integer()?, 1),
            ("range", [start, stop, step]) => range(start.integer()?, stop.integer()?, step.integer()?),
            ("round", [x]) => to_integer(x, f64::round_ties_even),
            ("round", [x, digits]) => round_to(x.number()?, digits.integer()?),
            ("sorted", [items]) => Ok(Object::List(sorted(&items.items(steps)?, steps)?.into())),
            ("sqrt", [x]) => Object::float(x.number()?.as_f64().sqrt()).map_err(|_| outside_domain()),
            ("sum", [items]) => fold(items, Object::Int(0), BinaryOp::Add, steps),
            ("sum", [_, Object::Text(_)]) => Err(UnplacedError::wrong_type("`sum` does not add strings")),
            ("sum", [items, start]) => fold(items, start.clone(), BinaryOp::Add, steps),
            (name, _) => {
                Err(UnplacedError::wrong_type(format!("`{name}` does not take {} arguments", arguments.len())))
            }
        }
    }
}

fn outside_domain() -> UnplacedError {
    UnplacedError::undefined("the argument is outside the function's domain")
}

fn logarithm(x: &Object, function: fn(f64) -> f64) -> Result<Object, UnplacedError> {
    Object::float(function(x.number()?.as_f64())).map_err(|_| outside_domain())
}

fn read_number<T: std::str::FromStr>(text: &str, steps: &mut StepCounter) -> Result<T, UnplacedError> {
    steps.take(text.len())?;
    text.trim().parse().map_err(|_| UnplacedError::undefined("this string is not such a number"))
}

fn to_integer(x: &Object, rounding: fn(f64) -> f64) -> Result<Object, UnplacedError> {
    match x.number()? {
        Number::Int(int) => Ok(Object::Int(int)),
        Number::Float(float) => checked(Number::Float(rounding(float)).whole()),
    }
}

fn round_to(x: Number, digits: i128) -> Result<Object, UnplacedError> {
    match x {
        _ if !(0..=30).contains(&digits) => Err(UnplacedError::limit("`round` takes from 0 to 30 digits")),
        Number::Int(int) => Ok(Object::Int(int)),
        // Formatting rounds the exact binary value, as Python does; scaling by a power of ten would not.
        Number::Float(float) => Object::float(format!("{float:.*}", digits as usize).parse().unwrap_or(float)),
    }
}

fn fold(items: &Object, start: Object, operator: BinaryOp, steps: &mut StepCounter) -> Result<Object, UnplacedError> {
    items.items(steps)?.iter().try_fold(start, |total, item| arithmetic::binary(operator, &total, item, steps))
}

fn extreme(items: &[Object], side: Ordering, steps: &mut StepCounter) -> Result<Object, UnplacedError> {
    let (first, rest) =
        items.split_first().ok_or_else(|| UnplacedError::undefined("there are no items to choose from"))?;
    rest.iter().try_fold(first, |best, item| Ok(if item.order(best, steps)? == side { item } else { best })).cloned()
}

/// A merge sort, because the standard library's sorts cannot stop at a comparison that fails.
fn sorted(items: &[Object], steps: &mut StepCounter) -> Result<Vec<Object>, UnplacedError> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let mut right = sorted(right, steps)?.into_iter().peekable();
    let mut merged = Vec::with_capacity(items.len());
    for item in sorted(left, steps)? {
        while right.peek().map(|next| next.order(&item, steps)).transpose()? == Some(Ordering::Less) {
            merged.extend(right.next());
        }
        merged.push(item);
    }
    merged.extend(right);
    Ok(merged)
}
