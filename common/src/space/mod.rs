//! Search spaces: counting, listing and sampling the configurations that meet a task's constraints.
//!
//! Each constraint is split at its outermost `and` into *rules*. Parameters that rules link form a *group*, and the
//! space is the Cartesian product of its groups. A group's valid values are found by backtracking, with interval
//! arithmetic to prune branches early. A *column* is a parameter's index, and a *position* is the index of one of its
//! values.
//!
//! A constraint that raises an error, such as a division by zero, is false for that configuration. So one constraint
//! can guard another, and their order never matters.

mod backtrack;
mod decomposition;
mod filter;
mod group;
mod iter;
mod nearest;
mod plan;
pub(crate) mod rows;
mod size;
mod verdict_cache;

use std::sync::Arc;

use rand::Rng;
pub use size::Size;

#[doc(hidden)]
pub use crate::compat::Remark;
use crate::expr::{ErrorKind, ExprError};
use crate::limits;
pub use crate::spec::SpaceError;
use crate::spec::SpaceSpec;
use crate::value::{Config, Parameter, Values};
use decomposition::{Decomposition, Listing};
use filter::Filtered;

/// A constraint, or one side of its `and`, that the user should look at.
#[derive(Clone, Debug, PartialEq)]
pub struct ConstraintNote {
    /// The constraint's text.
    pub constraint: String,
    /// The error that it raised for some configuration, if any.
    pub error: Option<ExprError>,
}

#[derive(Clone, Debug)]
enum Members {
    /// The configurations that [`SpaceSpec::entries`] lists, where there are no constraints.
    Entries,
    /// Those of them that meet the constraints.
    Filtered(Arc<Filtered>),
    /// Every combination of values that meets the constraints.
    Constrained(Arc<Decomposition>),
}

/// The valid configurations of a task. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Space {
    spec: Arc<SpaceSpec>,
    members: Members,
    size: Size,
}

impl Space {
    /// Builds the space, which may turn out empty. The work is bounded, and the same on every machine.
    pub fn build(spec: &Arc<SpaceSpec>, sizes: &Values) -> Result<Self, SpaceError> {
        Self::build_with(spec, sizes, Listing::Affordable)
    }

    /// The same configurations, at a small cost in time and memory, for a caller that holds the spaces of many shapes.
    /// Only a small space is listed, and the [size](Self::size) of any other is no more than an upper bound.
    pub fn build_unlisted(spec: &Arc<SpaceSpec>, sizes: &Values) -> Result<Self, SpaceError> {
        Self::build_with(spec, sizes, Listing::Small)
    }

    fn build_with(spec: &Arc<SpaceSpec>, sizes: &Values, listing: Listing) -> Result<Self, SpaceError> {
        let rules = spec.checked_rules(sizes)?;
        let (size, members) = match &spec.entries {
            Some(entries) if rules.is_empty() => (Size::Exact(entries.len() as u128), Members::Entries),
            Some(entries) => {
                let filtered = Filtered::new(entries, &decomposition::bind(&spec.parameters, rules, sizes))?;
                (Size::Exact(filtered.kept.len() as u128), Members::Filtered(Arc::new(filtered)))
            }
            None => {
                let decomposition = Decomposition::shared(&spec.parameters, rules, sizes, listing);
                (decomposition.size(), Members::Constrained(decomposition))
            }
        };
        Ok(Self { spec: spec.clone(), members, size })
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.spec.parameters
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// The number of configurations, if they are few enough for [`Self::get`].
    pub fn listed_len(&self) -> Option<usize> {
        match (&self.members, self.size) {
            (Members::Entries, _) => Some(self.entries().len()),
            (Members::Filtered(filtered), _) => Some(filtered.kept.len()),
            (_, Size::Exact(count)) if count <= limits::LISTED_CONFIGURATIONS as u128 => Some(count as usize),
            _ => None,
        }
    }

    /// The configuration that [`Self::iter`] gives at `index`.
    ///
    /// # Panics
    /// Unless `index` is below [`Self::listed_len`].
    pub fn get(&self, index: usize) -> Config {
        assert!(self.listed_len().is_some_and(|length| index < length), "index {index} is not listed");
        let decomposition = match &self.members {
            Members::Entries => return self.entries()[index].clone(),
            Members::Filtered(filtered) => return self.entries()[filtered.kept[index]].clone(),
            Members::Constrained(decomposition) => decomposition,
        };
        let (mut config, mut rest) = (self.first_values(), index);
        for group in decomposition.groups.iter().rev() {
            group.plan.write(group.rows.row(rest % group.rows.len()), &mut config.0);
            rest /= group.rows.len();
        }
        config
    }

    pub fn contains(&self, config: &Config) -> bool {
        match &self.members {
            Members::Entries => self.entries().binary_search(config).is_ok(),
            Members::Filtered(filtered) => {
                self.entries().binary_search(config).is_ok_and(|index| filtered.kept.binary_search(&index).is_ok())
            }
            Members::Constrained(decomposition) => config.fits(self.parameters()) && decomposition.allows(&config.0),
        }
    }

    /// A random configuration, or `None` if none is known. The choice is uniform, except within a group of
    /// linked parameters that is both too large to list and tightly constrained.
    pub fn sample(&self, rng: &mut impl Rng) -> Option<Config> {
        match &self.members {
            _ if self.size.as_f64() == 0.0 => None,
            Members::Entries | Members::Filtered(_) => Some(self.get(rng.random_range(0..self.listed_len()?))),
            Members::Constrained(decomposition) => {
                let mut config = self.first_values();
                decomposition.groups.iter().for_each(|group| group.sample(rng, &mut config.0));
                Some(config)
            }
        }
    }

    /// Each configuration once, in a fixed order. Where the size is only an estimate it may end early: it gives up on
    /// finding the next valid configuration after as much work as a whole listing may take.
    pub fn iter(&self) -> Box<dyn Iterator<Item = Config> + Send + '_> {
        match (&self.members, self.listed_len()) {
            (Members::Constrained(decomposition), None) => {
                Box::new(iter::through(&decomposition.groups, self.parameters().len()))
            }
            (_, length) => Box::new((0..length.unwrap_or(0)).map(|index| self.get(index))),
        }
    }

    /// The constraint that is most to blame, if constraints leave no known configuration.
    pub fn blocking_constraint(&self) -> Option<&ConstraintNote> {
        match &self.members {
            Members::Filtered(filtered) => filtered.strictest.as_ref().filter(|_| filtered.kept.is_empty()),
            _ => self.decomposition()?.blocking_constraint(),
        }
    }

    /// Constraints that excluded configurations through an error that looks like a mistake.
    pub fn erroring_constraints(&self) -> impl Iterator<Item = &ConstraintNote> {
        let notes = self
            .decomposition()
            .into_iter()
            .flat_map(|decomposition| &decomposition.groups)
            .filter_map(|group| group.note.as_ref());
        let of_list = if let Members::Filtered(filtered) = &self.members { filtered.strictest.as_ref() } else { None };
        notes.chain(of_list).filter(|note| note.error.as_ref().is_some_and(|error| error.kind != ErrorKind::Undefined))
    }

    fn decomposition(&self) -> Option<&Decomposition> {
        match &self.members {
            Members::Entries | Members::Filtered(_) => None,
            Members::Constrained(decomposition) => Some(decomposition),
        }
    }

    fn entries(&self) -> &[Config] {
        self.spec.entries.as_deref().unwrap_or_default()
    }

    fn first_values(&self) -> Config {
        Config(vec![0; self.parameters().len()].into())
    }
}
