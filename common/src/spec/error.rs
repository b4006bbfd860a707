//! A broken rule, and where a campaign file would show it.

use std::fmt;
use std::ops::Range;

use super::SpaceError;

/// One step down into a campaign file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    Name(String),
    Index(usize),
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl From<usize> for Key {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// Why a campaign cannot run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct SpecError {
    /// The keys that lead from the top of the file to the fault, as in `task[0].weight`.
    pub(crate) place: Vec<Key>,
    /// If `place` names an expression, the byte range at fault within it.
    pub(crate) within: Option<Range<usize>>,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl SpecError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { place: Vec::new(), within: None, message: message.into(), help: None }
    }

    /// Prefixes `key` to the error's place. Callers add keys from the innermost outwards.
    pub(crate) fn under(mut self, key: impl Into<Key>) -> Self {
        self.place.insert(0, key.into());
        self
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl From<SpaceError> for SpecError {
    fn from(error: SpaceError) -> Self {
        match &error {
            SpaceError::TooMany { what, .. } => Self::new(error.to_string()).under(*what),
            SpaceError::Parameter { name, .. } => Self::new(error.to_string()).under(name.as_str()).under("parameters"),
            SpaceError::Entries(_) => Self::new(error.to_string()).under("recording"),
            SpaceError::Constraint { index, error } => {
                let unplaced =
                    Self { within: Some(error.span.clone()), help: error.help.clone(), ..Self::new(&error.message) };
                unplaced.under(*index).under("constraints")
            }
        }
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, key) in self.place.iter().enumerate() {
            match key {
                Key::Name(name) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, name.escape_debug())?,
                Key::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if self.place.is_empty() { "" } else { ": " }, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

pub(super) type Checked<T = ()> = Result<T, SpecError>;

/// Refuses the value of `key` unless it meets a rule that reads "`key` must ...".
pub(super) fn require(holds: bool, key: &str, rule: impl fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(SpecError::new(format!("`{}` must {rule}", key.escape_debug())).under(key)) }
}

pub(super) fn require_at_most(count: usize, limit: usize, key: &str) -> Checked {
    require(count <= limit, key, format_args!("hold at most {limit} items, which is the limit, and not {count}"))
}
