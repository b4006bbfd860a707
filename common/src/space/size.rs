//! How many configurations a space has.

use std::fmt;

use serde::Serialize;

/// The number of valid configurations. In JSON it is a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Size {
    Exact(u128),
    Estimate(f64),
}

impl Size {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Exact(count) => count as f64,
            Self::Estimate(count) => count,
        }
    }

    pub(super) fn times(self, other: Self) -> Self {
        let exact = match (self, other) {
            (Self::Exact(0), _) | (_, Self::Exact(0)) => Some(0),
            (Self::Exact(left), Self::Exact(right)) => left.checked_mul(right),
            _ => None,
        };
        exact.map_or_else(|| Self::Estimate((self.as_f64() * other.as_f64()).min(f64::MAX)), Self::Exact)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(count) => count.fmt(f),
            Self::Estimate(count) => f.pad(&format!("about {count:.1e}")),
        }
    }
}
