//! A constraint bound to the columns of a configuration, to be evaluated millions of times.

use std::sync::Arc;

use super::bounds::{self, Bounds};
use super::evaluator::Evaluator;
use super::object::Object;
use super::syntax::{BinaryOp, Node, NodeKind, UnaryOp};
use super::{Expr, ExprError};
use crate::value::Value;

/// How many steps of [`evaluate_i64`] take as long as one step of the general evaluator, or of interval arithmetic.
const SLOW_STEP_COST: u64 = 4;

/// The values that a name can take.
#[derive(Debug)]
pub(crate) struct Domain {
    objects: Vec<Object>,
    /// The values as machine integers. Empty unless every value is an integer or a boolean.
    integers: Vec<i64>,
    is_ascending: bool,
}

impl Domain {
    pub(crate) fn new(values: &[Value]) -> Arc<Self> {
        let objects: Vec<Object> = values.iter().map(Object::from).collect();
        let integers: Vec<i64> = objects.iter().map(Object::as_i64).collect::<Option<_>>().unwrap_or_default();
        Arc::new(Self { objects, is_ascending: integers.is_sorted(), integers })
    }

    fn bounds_from(&self, position: usize) -> Option<Bounds> {
        let (low, high) = (*self.integers.get(position)?, *self.integers.last()?);
        self.is_ascending.then(|| Bounds::between(low.into(), high.into()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    /// Where a configuration holds the position of the value. `None` is for a domain of one value.
    pub(crate) column: Option<usize>,
    pub(crate) domain: Arc<Domain>,
}

impl Binding {
    fn position(&self, positions: &[u32]) -> usize {
        self.column.map_or(0, |column| positions[column] as usize)
    }

    fn integer(&self, positions: &[u32]) -> Option<i64> {
        self.domain.integers.get(self.position(positions)).copied()
    }
}

#[derive(Debug)]
pub(crate) struct Predicate {
    expr: Expr,
    /// The binding of each name, indexed by the name's slot in the expression.
    bindings: Vec<Option<Binding>>,
}

impl Predicate {
    pub(crate) fn new(expr: Expr, bind: impl Fn(&str) -> Option<Binding>) -> Self {
        let mut bindings = vec![None; expr.slots.len()];
        for (slot, _) in &expr.free {
            bindings[*slot] = bind(&expr.slots[*slot]);
        }
        Self { expr, bindings }
    }

    pub(crate) fn text(&self) -> &str {
        self.expr.text()
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        self.bindings.iter().flatten().filter_map(|binding| binding.column)
    }

    /// Whether it is true of a configuration. The steps taken are added to `work`.
    pub(crate) fn holds(&self, positions: &[u32], work: &mut u64) -> Result<bool, ExprError> {
        *work += self.expr.node_count;
        if let Some(integer) = evaluate_i64(&self.expr.root, &|slot| self.bindings[slot].as_ref()?.integer(positions)) {
            return Ok(integer != 0);
        }
        let look_up = |slot: usize| {
            let binding = self.bindings[slot].as_ref()?;
            binding.domain.objects.get(binding.position(positions)).cloned()
        };
        let mut evaluator = Evaluator::new(&look_up);
        let result = evaluator.evaluate(&self.expr.root);
        *work += evaluator.steps.0 * SLOW_STEP_COST;
        Ok(result?.is_true())
    }

    /// The constraint's truth, if interval arithmetic shows that no choice for the remaining columns can change it. For
    /// such a column, `open_from` gives the first position that is still in question.
    pub(crate) fn truth_from_bounds(
        &self,
        positions: &[u32],
        open_from: impl Fn(usize) -> Option<usize>,
        work: &mut u64,
    ) -> Option<bool> {
        *work += self.expr.node_count * SLOW_STEP_COST;
        let look_up = |slot: usize| {
            let binding = self.bindings[slot].as_ref()?;
            match binding.column.and_then(&open_from) {
                Some(position) => binding.domain.bounds_from(position),
                None => binding.integer(positions).map(|integer| Bounds::exactly(integer.into())),
            }
        };
        bounds::of(&self.expr.root, &look_up)?.truth()
    }
}

/// The value in machine integers, which is all that most constraints need. `None` leaves it to the general evaluator.
fn evaluate_i64(node: &Node, name: &impl Fn(usize) -> Option<i64>) -> Option<i64> {
    match &node.kind {
        NodeKind::Constant(object) => object.as_i64(),
        NodeKind::Name(slot) => name(*slot),
        NodeKind::Unary(UnaryOp::Not, operand) => Some((evaluate_i64(operand, name)? == 0).into()),
        NodeKind::Unary(UnaryOp::Minus, operand) => evaluate_i64(operand, name)?.checked_neg(),
        NodeKind::Binary(operator, left, right) => {
            let (a, b) = (evaluate_i64(left, name)?, evaluate_i64(right, name)?);
            match operator {
                BinaryOp::Add => a.checked_add(b),
                BinaryOp::Subtract => a.checked_sub(b),
                BinaryOp::Multiply => a.checked_mul(b),
                BinaryOp::FloorDivide if b > 0 => Some(a.div_euclid(b)),
                BinaryOp::Modulo if b > 0 => Some(a.rem_euclid(b)),
                BinaryOp::Power => a.checked_pow(b.try_into().ok()?),
                BinaryOp::BitAnd => Some(a & b),
                _ => None,
            }
        }
        NodeKind::Compare(first, rest) => {
            let mut left = evaluate_i64(first, name)?;
            for (operator, right) in rest {
                let right = evaluate_i64(right, name)?;
                if !operator.accepts(left.cmp(&right))? {
                    return Some(0);
                }
                left = right;
            }
            Some(1)
        }
        NodeKind::And(parts) => {
            parts.iter().try_fold(1, |last, part| if last == 0 { Some(0) } else { evaluate_i64(part, name) })
        }
        NodeKind::Or(parts) => {
            parts.iter().try_fold(0, |last, part| if last == 0 { evaluate_i64(part, name) } else { Some(last) })
        }
        NodeKind::Conditional { test, then, otherwise } => {
            evaluate_i64(if evaluate_i64(test, name)? != 0 { then } else { otherwise }, name)
        }
        _ => None,
    }
}
