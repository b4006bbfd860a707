//! The expressions of a dispatch file: the part of Python that Rust, Python and C can all evaluate alike.
//!
//! A term's values are numbers, text and `None`. It gives Python's answer or none. It has none where Python raises an
//! error, and also for an integer beyond 64 bits, for `/` on an integer beyond 2^53, and for anything but a comparison
//! or a truth test on text. `python/tunefleet/portable.py` and `dispatch/arithmetic.h` follow this file.

mod c;
mod lower;

use std::cmp::Ordering;
use std::fmt;

use super::Expr;
use super::arithmetic::{self, Number};
use super::error::StepCounter;
use super::functions::Builtin;
use super::object::Object;
use super::syntax::{BinaryOp, ComparisonOp, UnaryOp};
use crate::value::{Value, Values};

/// An expression that needs only the sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Term(Tree);

#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Constant(Value),
    Name(String),
    Apply(Op, Vec<Tree>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// For `in` and `not in`, the operands are the item and then the list's.
    Compare(ComparisonOp),
    And,
    Or,
    /// The operands are the test and the two branches.
    If,
    Call(&'static str),
}

impl Term {
    /// Reads an expression that is portable as it is written, and uses only the `known` names.
    pub fn parse(text: &str, known: &[&str]) -> Result<Self, String> {
        let expr = Expr::parse(text).and_then(|expr| expr.check_names(known).map(|()| expr));
        lower::as_written(&expr.map_err(|error| error.to_string())?).map(Self)
    }

    /// What is left of `expr` once the `fixed` names have their values. The error says what is not portable.
    pub fn specialise(expr: &Expr, fixed: &Values) -> Result<Self, String> {
        let term = Self(lower::partially_evaluated(expr, fixed)?);
        Self::parse(&term.to_string(), &expr.names().collect::<Vec<_>>()).map(|_| term)
    }

    /// True where the sizes `names` have the values of one of the `rows`.
    pub fn one_of(names: &[&str], rows: &[Vec<Value>]) -> Result<Self, String> {
        let term = Self(lower::one_of(names, rows)?);
        Self::parse(&term.to_string(), names).map(|_| term)
    }

    /// The sizes that it uses, as often as it does.
    pub fn names(&self) -> Vec<&str> {
        self.0.names()
    }

    /// Its truth, if it needs no size.
    pub fn constant_truth(&self) -> Option<bool> {
        self.0.constant_truth()
    }

    /// `None` where it has no value. So has a name that `sizes` lacks.
    pub fn evaluate(&self, sizes: &Values) -> Option<Value> {
        self.0.evaluate(sizes)?.to_value().ok()
    }

    /// Whether it has a value, and that is true.
    pub fn holds(&self, sizes: &Values) -> bool {
        self.0.evaluate(sizes).is_some_and(|object| object.is_true())
    }
}

/// A total order of sizes in which `2` equals `2.0`: numbers, and then text by its bytes.
pub(crate) fn order_sizes(left: &Value, right: &Value) -> Ordering {
    let by_kind = || left.as_f64().is_none().cmp(&right.as_f64().is_none());
    Object::from(left).order(&Object::from(right), &mut StepCounter::default()).unwrap_or_else(|_| by_kind())
}

impl Tree {
    fn names(&self) -> Vec<&str> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Apply(_, parts) => parts.iter().flat_map(Self::names).collect(),
        }
    }

    fn constant_truth(&self) -> Option<bool> {
        if let Self::Constant(value) = self { Some(Object::from(value).is_true()) } else { None }
    }

    fn evaluate(&self, sizes: &Values) -> Option<Object> {
        match self {
            Self::Constant(value) => Some(value.into()),
            Self::Name(name) => sizes.get(name).map(Object::from),
            Self::Apply(op @ (Op::And | Op::Or), parts) => {
                let mut last = None;
                for part in parts {
                    if last.insert(part.evaluate(sizes)?).is_true() == (*op == Op::Or) {
                        break;
                    }
                }
                last
            }
            Self::Apply(Op::If, parts) => {
                parts[if parts[0].evaluate(sizes)?.is_true() { 1 } else { 2 }].evaluate(sizes)
            }
            Self::Apply(op, parts) => {
                let operands = parts.iter().map(|part| part.evaluate(sizes)).collect::<Option<Vec<_>>>()?;
                apply(*op, &operands).filter(|result| result.to_value().is_ok())
            }
        }
    }
}

fn apply(op: Op, operands: &[Object]) -> Option<Object> {
    let steps = &mut StepCounter::default();
    let is_inexact_as_float =
        |operand: &Object| operand.as_i64().is_none_or(|int| int.unsigned_abs() > 1 << f64::MANTISSA_DIGITS);
    let is_integer = |operand: &Object| matches!(operand.as_number(), Some(Number::Int(_)));
    match (op, operands) {
        (Op::Compare(test @ (ComparisonOp::In | ComparisonOp::NotIn)), [item, list @ ..]) => {
            item.compare(test, &Object::List(list.into()), steps).ok().map(Object::Bool)
        }
        (Op::Compare(test), [left, right]) => left.compare(test, right, steps).ok().map(Object::Bool),
        (Op::Unary(operator), [operand]) => arithmetic::unary(operator, operand).ok(),
        (Op::Call("bool"), [operand]) => Some(Object::Bool(operand.is_true())),
        _ if operands.iter().any(|operand| operand.as_number().is_none()) => None,
        (Op::Binary(BinaryOp::Divide), _)
            if operands.iter().all(is_integer) && operands.iter().any(is_inexact_as_float) =>
        {
            None
        }
        (Op::Binary(operator), [left, right]) => arithmetic::binary(operator, left, right, steps).ok(),
        (Op::Call(name), _) => Builtin::named(name, 0..0).ok()?.call(operands, steps).ok(),
        _ => None,
    }
}

/// How an operator is written.
struct Spelling {
    python: &'static str,
    /// Python's, the loosest lowest.
    precedence: u8,
    /// The function in `dispatch/arithmetic.h`, after its `tunefleet_`.
    c: &'static str,
}

const ATOM: u8 = 13;
const SIGN: u8 = 11;

impl Op {
    fn spelling(self) -> Spelling {
        let (python, precedence, c) = match self {
            Self::If => ("if", 0, "if"),
            Self::Or => ("or", 1, "or"),
            Self::And => ("and", 2, "and"),
            Self::Unary(UnaryOp::Not) => ("not ", 3, "not"),
            Self::Compare(ComparisonOp::Equal) => ("==", 4, "eq"),
            Self::Compare(ComparisonOp::NotEqual) => ("!=", 4, "ne"),
            Self::Compare(ComparisonOp::Less) => ("<", 4, "lt"),
            Self::Compare(ComparisonOp::LessOrEqual) => ("<=", 4, "le"),
            Self::Compare(ComparisonOp::Greater) => (">", 4, "gt"),
            Self::Compare(ComparisonOp::GreaterOrEqual) => (">=", 4, "ge"),
            Self::Compare(ComparisonOp::In) => ("in", 4, "bool"),
            Self::Compare(ComparisonOp::NotIn) => ("not in", 4, "not"),
            Self::Binary(BinaryOp::BitOr) => ("|", 5, "bit_or"),
            Self::Binary(BinaryOp::BitXor) => ("^", 6, "bit_xor"),
            Self::Binary(BinaryOp::BitAnd) => ("&", 7, "bit_and"),
            Self::Binary(BinaryOp::ShiftLeft) => ("<<", 8, "shift_left"),
            Self::Binary(BinaryOp::ShiftRight) => (">>", 8, "shift_right"),
            Self::Binary(BinaryOp::Add) => ("+", 9, "add"),
            Self::Binary(BinaryOp::Subtract) => ("-", 9, "sub"),
            Self::Binary(BinaryOp::Multiply) => ("*", 10, "mul"),
            Self::Binary(BinaryOp::Divide) => ("/", 10, "div"),
            Self::Binary(BinaryOp::FloorDivide) => ("//", 10, "floor_div"),
            Self::Binary(BinaryOp::Modulo) => ("%", 10, "mod"),
            Self::Unary(UnaryOp::Plus) => ("+", SIGN, "plus"),
            Self::Unary(UnaryOp::Minus) => ("-", SIGN, "negate"),
            Self::Unary(UnaryOp::Invert) => ("~", SIGN, "invert"),
            Self::Binary(BinaryOp::Power) => ("**", 12, "pow"),
            Self::Call(name) => (name, ATOM, name),
        };
        Spelling { python, precedence, c }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.python(0))
    }
}

impl Tree {
    /// As Python, in brackets if it binds less tightly than `floor`.
    fn python(&self, floor: u8) -> String {
        let (text, precedence) = match self {
            Self::Constant(value) => (literal(value), if value.to_string().starts_with('-') { SIGN } else { ATOM }),
            Self::Name(name) => (name.clone(), ATOM),
            Self::Apply(op, parts) => (application(*op, parts), op.spelling().precedence),
        };
        if precedence < floor { format!("({text})") } else { text }
    }
}

fn application(op: Op, parts: &[Tree]) -> String {
    let Spelling { python: symbol, precedence, .. } = op.spelling();
    let joined = |parts: &[Tree], floor, between: &str| {
        parts.iter().map(|part| part.python(floor)).collect::<Vec<_>>().join(between)
    };
    match op {
        Op::If => format!("{} if {} else {}", parts[1].python(1), parts[0].python(1), parts[2].python(0)),
        Op::Unary(_) => format!("{symbol}{}", parts[0].python(precedence)),
        Op::Call(_) => format!("{symbol}({})", joined(parts, 0, ", ")),
        Op::Compare(ComparisonOp::In | ComparisonOp::NotIn) => {
            format!("{} {symbol} [{}]", parts[0].python(precedence + 1), joined(&parts[1..], 0, ", "))
        }
        Op::And | Op::Or | Op::Compare(_) | Op::Binary(BinaryOp::Power) => {
            joined(parts, precedence + 1, &format!(" {symbol} "))
        }
        Op::Binary(_) => format!("{} {symbol} {}", parts[0].python(precedence), parts[1].python(precedence + 1)),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::Text(text) => {
            format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n").replace('\t', r"\t"))
        }
        other => other.to_string(),
    }
}
