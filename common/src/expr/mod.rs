//! A bounded evaluator for Python expressions, with Python's arithmetic.
//!
//! Where Python would go on to an integer beyond 128 bits, an infinity or a complex number, this reports an error.
//! It never gives another answer than Python's.

mod arithmetic;
mod bounds;
mod error;
mod evaluator;
mod functions;
mod lexer;
mod object;
mod parser;
pub mod portable;
mod predicate;
mod sequence;
mod syntax;

use std::ops::Range;

pub(crate) use arithmetic::gcd;
pub use error::{ErrorKind, ExprError};
pub(crate) use predicate::{Binding, Domain, Predicate};

use crate::suggest;
use crate::value::{Value, Values};
use evaluator::Evaluator;
use object::Object;
use syntax::{Node, NodeKind};

/// The text with one space between its tokens, and no comments.
pub(crate) fn evenly_spaced(text: &str) -> String {
    let spaced = |tokens: Vec<lexer::Token<'_>>| tokens.iter().map(|token| token.text).collect::<Vec<_>>().join(" ");
    lexer::tokens(text).map_or_else(|_| text.to_owned(), spaced)
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expr {
    text: String,
    root: Node,
    /// Every identifier, at the slot that nodes know it by.
    slots: Vec<String>,
    /// The slots that no comprehension binds, with the place of each one's first use.
    free: Vec<(usize, Range<usize>)>,
    node_count: u64,
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self, ExprError> {
        parser::parse(text)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The names that it needs values for, in order of first use.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.free.iter().map(|(slot, _)| self.slots[*slot].as_str())
    }

    pub(crate) fn mentions_none(&self) -> bool {
        lexer::tokens(&self.text).is_ok_and(|tokens| tokens.iter().any(|token| token.text == "None"))
    }

    /// Refuses a name that is not among `known`, even in a branch that is never taken.
    pub fn check_names(&self, known: &[&str]) -> Result<(), ExprError> {
        let Some((slot, span)) = self.free.iter().find(|(slot, _)| !known.contains(&self.slots[*slot].as_str())) else {
            return Ok(());
        };
        let name = &self.slots[*slot];
        let help = match name.as_str() {
            "true" => Some("did you mean `True`?".to_owned()),
            "false" => Some("did you mean `False`?".to_owned()),
            "none" | "null" => Some("did you mean `None`?".to_owned()),
            _ => suggest::advice(name, known),
        };
        Err(ExprError { kind: ErrorKind::Name, message: format!("unknown name `{name}`"), help, span: span.clone() })
    }

    /// Its value, which must be a single number, boolean, string or `None`.
    pub fn evaluate(&self, values: &Values) -> Result<Value, ExprError> {
        self.object(values)?.to_value().map_err(|fault| fault.at(&self.root.span))
    }

    /// Its truth, as `if` would take it.
    pub fn holds(&self, values: &Values) -> Result<bool, ExprError> {
        self.object(values).map(|object| object.is_true())
    }

    /// The items of the list, tuple or range that it gives. An item may itself be a short list.
    pub fn evaluate_list(&self, values: &Values) -> Result<Vec<Value>, ExprError> {
        let items = match self.object(values)? {
            list @ (Object::List(_) | Object::Tuple(_) | Object::ListOrTuple(_) | Object::Range(_)) => {
                list.items(&mut error::StepCounter::default())
            }
            other => Err(error::UnplacedError::wrong_type(format!("expected a list, found {}", other.type_name()))),
        };
        items
            .and_then(|items| items.iter().map(Object::to_parameter_value).collect())
            .map_err(|fault| fault.at(&self.root.span))
    }

    /// The parts of `a and b and c`, each of which can be checked alone.
    pub(crate) fn conjuncts(self) -> Result<Vec<Self>, ExprError> {
        let NodeKind::And(parts) = &self.root.kind else { return Ok(vec![self]) };
        let mut conjuncts = Vec::new();
        for part in parts {
            conjuncts.extend(Self::parse(&self.text[part.span.clone()])?.conjuncts()?);
        }
        Ok(conjuncts)
    }

    fn object(&self, values: &Values) -> Result<Object, ExprError> {
        self.check_names(&values.keys().map(String::as_str).collect::<Vec<_>>())?;
        let objects: Vec<_> = self.slots.iter().map(|name| values.get(name).map(Object::from)).collect();
        Evaluator::new(&|slot| objects[slot].clone()).evaluate(&self.root)
    }
}
