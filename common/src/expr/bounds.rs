//! Interval arithmetic: the range of an integer expression while some of its names still range over their values.
//!
//! `None` means that nothing is known. Bounds also guarantee that the evaluation raises no error.

use std::cmp::Ordering;

use super::arithmetic::floor_divide;
use super::syntax::{BinaryOp, ComparisonOp, Node, NodeKind, UnaryOp};

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    low: i128,
    high: i128,
    /// A positive divisor of every value. It shows early that `3 * b * c` is never 1024.
    factor: i128,
}

impl Bounds {
    pub(super) fn exactly(int: i128) -> Self {
        Self { low: int, high: int, factor: int.checked_abs().unwrap_or(1).max(1) }
    }

    pub(super) fn between(low: i128, high: i128) -> Self {
        if low == high { Self::exactly(low) } else { Self { low, high, factor: 1 } }
    }

    fn of_truth(truth: Option<bool>) -> Self {
        truth.map_or(Self::between(0, 1), |truth| Self::exactly(truth.into()))
    }

    fn union(self, other: Self) -> Self {
        Self::between(self.low.min(other.low), self.high.max(other.high))
    }

    fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub(super) fn truth(self) -> Option<bool> {
        if self.low > 0 || self.high < 0 { Some(true) } else { self.single().map(|_| false) }
    }

    fn excludes(self, other: Self) -> bool {
        self.high < other.low || self.factor > 1 && other.single().is_some_and(|int| int % self.factor != 0)
    }

    /// For an operation that is monotonic in each operand.
    fn corners(self, other: Self, operation: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let (a, b) = (operation(self.low, other.low)?, operation(self.low, other.high)?);
        let (c, d) = (operation(self.high, other.low)?, operation(self.high, other.high)?);
        Some(Self::between(a.min(b).min(c).min(d), a.max(b).max(c).max(d)))
    }

    fn apply(self, operator: BinaryOp, other: Self) -> Option<Self> {
        match operator {
            BinaryOp::Add => Some(Self::between(self.low.checked_add(other.low)?, self.high.checked_add(other.high)?)),
            BinaryOp::Subtract => self.corners(other, i128::checked_sub),
            BinaryOp::Multiply => {
                let product = self.corners(other, i128::checked_mul)?;
                Some(Self { factor: self.factor.checked_mul(other.factor)?.max(product.factor), ..product })
            }
            BinaryOp::FloorDivide if other.low > 0 => self.corners(other, |a, b| Some(floor_divide(a, b)?.0)),
            BinaryOp::Modulo if other.low > 0 => Some(match (self.single(), other.single()) {
                (Some(a), Some(b)) => Self::exactly(a.rem_euclid(b)),
                (Some(a), None) if a % other.factor != 0 => Self::between(1, other.high - 1),
                _ => Self::between(0, other.high - 1),
            }),
            BinaryOp::Power if self.low > 0 && other.low >= 0 => {
                self.corners(other, |base, exponent| base.checked_pow(exponent.try_into().ok()?))
            }
            _ => None,
        }
    }

    /// The outer `None` is for an operator that is not understood.
    fn compare(self, operator: ComparisonOp, other: Self) -> Option<Option<bool>> {
        let at_ends = [operator.accepts(self.low.cmp(&other.high))?, operator.accepts(self.high.cmp(&other.low))?];
        let is_equality = matches!(operator, ComparisonOp::Equal | ComparisonOp::NotEqual);
        Some(if is_equality && (self.single().is_none() || other.single().is_none()) {
            (self.excludes(other) || other.excludes(self)).then_some(operator == ComparisonOp::NotEqual)
        } else {
            (at_ends[0] == at_ends[1]).then_some(at_ends[0])
        })
    }
}

pub(super) fn of(node: &Node, name: &impl Fn(usize) -> Option<Bounds>) -> Option<Bounds> {
    match &node.kind {
        NodeKind::Constant(object) => Some(Bounds::exactly(object.as_i64()?.into())),
        NodeKind::Name(slot) => name(*slot),
        NodeKind::Unary(UnaryOp::Minus, operand) => Bounds::exactly(0).apply(BinaryOp::Subtract, of(operand, name)?),
        NodeKind::Unary(UnaryOp::Not, operand) => {
            Some(Bounds::of_truth(of(operand, name)?.truth().map(|truth| !truth)))
        }
        NodeKind::Binary(operator, left, right) => of(left, name)?.apply(*operator, of(right, name)?),
        NodeKind::Compare(first, rest) => {
            let (mut left, mut all_hold) = (of(first, name)?, Some(true));
            for (operator, right) in rest {
                let right = of(right, name)?;
                match left.compare(*operator, right)? {
                    Some(false) => return Some(Bounds::exactly(0)),
                    Some(true) => {}
                    None => all_hold = None,
                }
                left = right;
            }
            Some(Bounds::of_truth(all_hold))
        }
        NodeKind::And(parts) => first_that_is(false, parts, name),
        NodeKind::Or(parts) => first_that_is(true, parts, name),
        NodeKind::Conditional { test, then, otherwise } => match of(test, name)?.truth() {
            Some(truth) => of(if truth { then } else { otherwise }, name),
            None => Some(of(then, name)?.union(of(otherwise, name)?)),
        },
        NodeKind::Call(function, arguments) => match arguments.as_slice() {
            [Node { kind: NodeKind::List(items) | NodeKind::Tuple(items), .. }] if function.is_product() => items
                .iter()
                .try_fold(Bounds::exactly(1), |total, item| total.apply(BinaryOp::Multiply, of(item, name)?)),
            [first, rest @ ..] if !rest.is_empty() => {
                let pick = if function.extreme()? == Ordering::Less { i128::min } else { i128::max };
                rest.iter()
                    .try_fold(of(first, name)?, |best, item| best.corners(of(item, name)?, |a, b| Some(pick(a, b))))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The bounds of `and` (for `false`) or `or` (for `true`).
fn first_that_is(truth: bool, parts: &[Node], name: &impl Fn(usize) -> Option<Bounds>) -> Option<Bounds> {
    let mut early: Option<Bounds> = None;
    for (position, part) in parts.iter().enumerate() {
        let bounds = of(part, name)?;
        let with_early = |bounds: Bounds| early.map_or(bounds, |early| early.union(bounds));
        if bounds.truth() == Some(truth) || position + 1 == parts.len() {
            return Some(with_early(bounds));
        }
        if bounds.truth().is_none() {
            // `and` ends early only with a zero, and `or` never does.
            let low = if bounds.low == 0 { 1 } else { bounds.low };
            early = Some(with_early(if truth { Bounds::between(low, bounds.high) } else { Bounds::exactly(0) }));
        }
    }
    None
}
