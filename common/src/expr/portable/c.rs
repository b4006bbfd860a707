//! A term as calls of the functions in `dispatch/arithmetic.h`.

use super::{Op, Term, Tree};
use crate::dispatch::c_text;
use crate::expr::syntax::ComparisonOp;

impl Term {
    /// A C expression of type `tunefleet_value`. `variable` gives that of a size.
    pub(crate) fn to_c(&self, variable: &dyn Fn(&str) -> String) -> String {
        self.0.to_c(variable)
    }
}

impl Tree {
    fn to_c(&self, variable: &dyn Fn(&str) -> String) -> String {
        let (op, parts) = match self {
            Self::Constant(value) => return c_text::boxed(value),
            Self::Name(name) => return variable(name),
            Self::Apply(op, parts) => (*op, parts.iter().map(|part| part.to_c(variable)).collect::<Vec<_>>()),
        };
        let function = op.spelling().c;
        match op {
            Op::And | Op::Or => balanced(function, &parts),
            Op::Compare(ComparisonOp::In | ComparisonOp::NotIn) => {
                let item = &parts[0];
                let mut tests: Vec<String> =
                    parts[1..].iter().map(|other| format!("tunefleet_eq({item}, {other})")).collect();
                if tests.is_empty() {
                    tests.push(format!("tunefleet_ne({item}, {item})"));
                }
                format!("tunefleet_{function}({})", balanced("bit_or", &tests))
            }
            _ => format!("tunefleet_{function}({})", parts.join(", ")),
        }
    }
}

/// Joins the parts with an associative function of two arguments. Compilers limit how deeply calls may nest.
fn balanced(function: &str, parts: &[String]) -> String {
    if parts.len() < 2 {
        return parts.concat();
    }
    let (left, right) = parts.split_at(parts.len() / 2);
    format!("tunefleet_{function}({}, {})", balanced(function, left), balanced(function, right))
}
