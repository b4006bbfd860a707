//! The description of a search space.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::expr::{Expr, ExprError};
use crate::limits;
use crate::value::{Config, Parameter, Value, Values};

/// Which configurations a task has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SpaceSpec {
    /// The tunable parameters, sorted by name.
    pub parameters: Vec<Parameter>,
    /// Python expressions over the parameters and the task's sizes.
    pub constraints: Vec<String>,
    /// A recording's entries or a task's `configs`, sorted. Where they are given, no other configuration is valid, and
    /// nor is one of them that breaks a constraint.
    #[serde(default, with = "super::entries")]
    #[schemars(with = "Option<super::entries::Packed>")]
    pub entries: Option<Vec<Config>>,
}

/// Why a description is not that of a space.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SpaceError {
    #[error("there are more {what} than the limit of {limit}")]
    TooMany { what: &'static str, limit: usize },
    #[error("parameter `{name}` {problem}")]
    Parameter { name: String, problem: String },
    #[error("constraint {}: {error}", index + 1)]
    Constraint { index: usize, error: ExprError },
    #[error("the entries {0}")]
    Entries(&'static str),
}

impl SpaceSpec {
    /// Checks the description, and gives its constraints, split at each outermost `and`.
    pub(crate) fn checked_rules(&self, sizes: &Values) -> Result<Vec<Expr>, SpaceError> {
        for (what, count, limit) in [
            ("parameters", self.parameters.len(), limits::PARAMETERS),
            ("constraints", self.constraints.len(), limits::CONSTRAINTS),
        ] {
            if count > limit {
                return Err(SpaceError::TooMany { what, limit });
            }
        }
        for parameter in &self.parameters {
            if let Some(problem) = self.problem_with(parameter, sizes) {
                return Err(SpaceError::Parameter { name: parameter.name.clone(), problem });
            }
        }
        self.check_entries()?;
        let parameter_names = self.parameters.iter().map(|parameter| &parameter.name);
        let known: Vec<&str> = parameter_names.chain(sizes.keys()).map(String::as_str).collect();
        let mut rules = Vec::new();
        for (index, text) in self.constraints.iter().enumerate() {
            let parts = Expr::parse(text).and_then(|expr| expr.check_names(&known).and_then(|()| expr.conjuncts()));
            rules.extend(parts.map_err(|error| SpaceError::Constraint { index, error })?);
            if rules.len() > limits::CONSTRAINTS {
                return Err(SpaceError::TooMany { what: "constraints", limit: limits::CONSTRAINTS });
            }
        }
        Ok(rules)
    }

    fn problem_with(&self, Parameter { name, values }: &Parameter, sizes: &Values) -> Option<String> {
        let mut seen = HashSet::new();
        if values.is_empty() {
            Some("has no values".to_owned())
        } else if values.len() > limits::VALUES_PER_PARAMETER {
            Some(format!("has more values than the limit of {}", limits::VALUES_PER_PARAMETER))
        } else if sizes.contains_key(name) {
            Some("is also a size; rename one of them".to_owned())
        } else if self.parameters.iter().filter(|other| other.name == *name).count() > 1 {
            Some("is given twice".to_owned())
        } else if values.iter().filter_map(Value::as_f64).any(|number| !number.is_finite()) {
            Some("has a value that is not finite".to_owned())
        } else {
            let repeated = values.iter().find(|value| !seen.insert(format!("{value:?}")));
            repeated.map(|value| format!("has the value {value} twice"))
        }
    }

    fn check_entries(&self) -> Result<(), SpaceError> {
        match &self.entries {
            Some(entries) if !entries.iter().all(|entry| entry.fits(&self.parameters)) => {
                Err(SpaceError::Entries("name values that the parameters do not have"))
            }
            Some(entries) if !entries.is_sorted_by(|left, right| left < right) => {
                Err(SpaceError::Entries("are not sorted and distinct"))
            }
            _ => Ok(()),
        }
    }
}
