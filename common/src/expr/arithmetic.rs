//! Python's operators on numbers.

use std::cmp::Ordering;

use super::error::{StepCounter, UnplacedError};
use super::object::Object;
use super::syntax::{BinaryOp, UnaryOp};

#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// The integer that it equals.
    pub(super) fn whole(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => (float.fract() == 0.0 && float.abs() < i128::MAX as f64).then_some(float as i128),
        }
    }

    /// Exact, even for an integer that no float can hold.
    pub(super) fn order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => left.cmp(&right),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right).unwrap_or(Ordering::Equal),
            (Self::Float(_), Self::Int(_)) => other.order(self).reverse(),
            (Self::Int(_), Self::Float(float)) if float >= i128::MAX as f64 => Ordering::Less,
            (Self::Int(_), Self::Float(float)) if float < i128::MIN as f64 => Ordering::Greater,
            (Self::Int(int), Self::Float(float)) => int.cmp(&(float.floor() as i128)).then(if float.fract() == 0.0 {
                Ordering::Equal
            } else {
                Ordering::Less
            }),
        }
    }
}

pub(super) fn checked(int: Option<i128>) -> Result<Object, UnplacedError> {
    int.map(Object::Int).ok_or_else(UnplacedError::overflow)
}

pub(super) fn unary(operator: UnaryOp, operand: &Object) -> Result<Object, UnplacedError> {
    match operator {
        UnaryOp::Not => Ok(Object::Bool(!operand.is_true())),
        UnaryOp::Invert => Ok(Object::Int(!operand.integer()?)),
        UnaryOp::Plus | UnaryOp::Minus => match (operand.number()?, operator == UnaryOp::Minus) {
            (Number::Int(int), negate) => checked(if negate { int.checked_neg() } else { Some(int) }),
            (Number::Float(float), negate) => Ok(Object::Float(if negate { -float } else { float })),
        },
    }
}

pub(super) fn binary(
    operator: BinaryOp,
    left: &Object,
    right: &Object,
    steps: &mut StepCounter,
) -> Result<Object, UnplacedError> {
    match (operator, left.as_number(), right.as_number()) {
        (_, Some(Number::Int(a)), Some(Number::Int(b))) => {
            let result = on_integers(operator, a, b)?;
            let keeps_booleans = matches!(operator, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor)
                && matches!((left, right), (Object::Bool(_), Object::Bool(_)));
            Ok(if keeps_booleans { Object::Bool(result.is_true()) } else { result })
        }
        (BinaryOp::Add, None, _) | (BinaryOp::Add, _, None) => left.concatenate(right, steps),
        (BinaryOp::Multiply, None, _) => left.repeat(right, steps),
        (BinaryOp::Multiply, _, None) => right.repeat(left, steps),
        (BinaryOp::Modulo, None, _) if matches!(left, Object::Text(_)) => {
            Err(UnplacedError::limit("formatting a string with `%` is not supported"))
        }
        _ => on_floats(operator, left.number()?.as_f64(), right.number()?.as_f64()),
    }
}

fn division_by_zero() -> UnplacedError {
    UnplacedError::undefined("division by zero")
}

/// The quotient rounded down, and the remainder with the divisor's sign.
pub(super) fn floor_divide(dividend: i128, divisor: i128) -> Option<(i128, i128)> {
    let (quotient, remainder) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?);
    let rounded_up = remainder != 0 && (remainder < 0) != (divisor < 0);
    Some(if rounded_up { (quotient - 1, remainder + divisor) } else { (quotient, remainder) })
}

pub(crate) fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn on_integers(operator: BinaryOp, a: i128, b: i128) -> Result<Object, UnplacedError> {
    checked(match operator {
        BinaryOp::Divide | BinaryOp::FloorDivide | BinaryOp::Modulo if b == 0 => return Err(division_by_zero()),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight if b < 0 => {
            return Err(UnplacedError::undefined("negative shift count"));
        }
        BinaryOp::Divide => return Ok(Object::Float(true_divide(a, b))),
        BinaryOp::Power if b < 0 => return on_floats(operator, a as f64, b as f64),
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        BinaryOp::FloorDivide => floor_divide(a, b).map(|(quotient, _)| quotient),
        BinaryOp::Modulo => floor_divide(a, b).map(|(_, remainder)| remainder),
        // Only 0, 1 and -1 survive a larger exponent, and for them its parity decides.
        BinaryOp::Power => a.checked_pow(b.min(128 + b % 2) as u32),
        BinaryOp::ShiftLeft if a == 0 => Some(0),
        BinaryOp::ShiftLeft => (b < 127).then(|| a.checked_mul(1 << b)).flatten(),
        BinaryOp::ShiftRight => Some(a >> b.min(127)),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
    })
}

/// Rounds once, where converting both integers to floats first would round three times.
fn true_divide(a: i128, b: i128) -> f64 {
    let (dividend, divisor) = (a.unsigned_abs(), b.unsigned_abs());
    if a == 0 || dividend.max(divisor) <= 1 << f64::MANTISSA_DIGITS {
        return a as f64 / b as f64;
    }
    let (mut quotient, mut remainder, mut scale) = (dividend / divisor, dividend % divisor, 1.0);
    while quotient < 1 << 64 {
        remainder *= 2;
        quotient = quotient * 2 + remainder / divisor;
        remainder %= divisor;
        scale /= 2.0;
    }
    let magnitude = (quotient | u128::from(remainder != 0)) as f64 * scale;
    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
}

fn on_floats(operator: BinaryOp, a: f64, b: f64) -> Result<Object, UnplacedError> {
    Object::float(match operator {
        BinaryOp::Divide | BinaryOp::FloorDivide | BinaryOp::Modulo if b == 0.0 => return Err(division_by_zero()),
        BinaryOp::Power if a == 0.0 && b < 0.0 => return Err(division_by_zero()),
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Divide => a / b,
        BinaryOp::FloorDivide => floor_divide_floats(a, b).0,
        BinaryOp::Modulo => floor_divide_floats(a, b).1,
        BinaryOp::Power => a.powf(b),
        _ => return Err(UnplacedError::wrong_type("bit operations need integers, not floats")),
    })
}

/// The quotient comes from the exact remainder, so that `1 // 0.1` is 9 although `1 / 0.1` is 10.
fn floor_divide_floats(a: f64, b: f64) -> (f64, f64) {
    let mut remainder = a % b;
    let mut quotient = (a - remainder) / b;
    if remainder == 0.0 {
        remainder = 0f64.copysign(b);
    } else if (remainder < 0.0) != (b < 0.0) {
        remainder += b;
        quotient -= 1.0;
    }
    let nearest = quotient.floor() + if quotient - quotient.floor() > 0.5 { 1.0 } else { 0.0 };
    (if quotient == 0.0 { 0f64.copysign(a / b) } else { nearest }, remainder)
}
