//! Why an expression has no value.

use std::ops::Range;

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    Name,
    /// The operation does not apply to such operands.
    Type,
    /// It has no result for these values: a division by zero, an index out of range.
    Undefined,
    /// One of this evaluator's limits was reached, such as that on steps or on an integer's size. Python has no such
    /// limit.
    Limit,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct ExprError {
    pub kind: ErrorKind,
    pub message: String,
    pub help: Option<String>,
    /// The byte range at fault in the expression's text.
    pub span: Range<usize>,
}

impl ExprError {
    pub(super) fn syntax(message: impl Into<String>, span: Range<usize>) -> Self {
        Self { kind: ErrorKind::Syntax, message: message.into(), help: None, span }
    }

    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// An error that has no place in the text yet.
pub(super) struct UnplacedError(ErrorKind, String);

impl UnplacedError {
    pub(super) fn wrong_type(message: impl Into<String>) -> Self {
        Self(ErrorKind::Type, message.into())
    }

    pub(super) fn undefined(message: impl Into<String>) -> Self {
        Self(ErrorKind::Undefined, message.into())
    }

    pub(super) fn limit(message: impl Into<String>) -> Self {
        Self(ErrorKind::Limit, message.into())
    }

    pub(super) fn overflow() -> Self {
        Self::limit("this integer is over the limit of 128 bits")
    }

    pub(super) fn too_deep() -> Self {
        Self::limit(format!("this is nested deeper than the limit of {}", limits::EXPRESSION_DEPTH))
    }

    pub(super) fn at(self, span: &Range<usize>) -> ExprError {
        ExprError { kind: self.0, message: self.1, help: None, span: span.clone() }
    }
}

/// The work that one evaluation has done.
#[derive(Default)]
pub(super) struct StepCounter(pub(super) u64);

impl StepCounter {
    pub(super) fn take(&mut self, count: usize) -> Result<(), UnplacedError> {
        self.0 += count as u64;
        if self.0 > limits::EXPRESSION_STEPS {
            return Err(UnplacedError::limit(format!(
                "this takes more than the limit of {} steps",
                limits::EXPRESSION_STEPS
            )));
        }
        Ok(())
    }

    /// Counts a sequence's items against the limits before it is made.
    pub(super) fn make(&mut self, length: u128) -> Result<usize, UnplacedError> {
        let length = checked_length(length)?;
        self.take(length).map(|()| length)
    }
}

pub(super) fn checked_length(length: u128) -> Result<usize, UnplacedError> {
    let fitting = usize::try_from(length).ok().filter(|&length| length <= limits::LIST_ITEMS);
    fitting
        .ok_or_else(|| UnplacedError::limit(format!("this is longer than the limit of {} items", limits::LIST_ITEMS)))
}
