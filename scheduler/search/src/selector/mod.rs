//! Chooses a few configurations for a family of shapes, and a rule that maps any sizes to one of them.
//!
//! 1. The family's Gaussian process estimates how each strong configuration does on each tuned shape (`estimates`).
//! 2. A few of them are chosen, to minimise the loss when each shape takes its best of them (`subset`).
//! 3. A decision tree is fitted to the model's predictions on the tuned shapes and on many made-up ones between them
//!    (`tree`). The tree so inherits the model's smoothness, although it has only exact comparisons, which give the
//!    same answer in any language.

mod collinear;
mod constants;
mod estimates;
mod split;
mod subset;
mod tree;

use std::sync::Arc;

use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::Values;

use self::constants::{FAILURE_RATIO, FOLDS};
use self::estimates::{Estimates, TunedFamily};
use self::tree::Tree;
use crate::observation::Observation;

/// One tuned shape of a family.
#[derive(Clone, Debug)]
pub struct TunedShape {
    /// The sizes that a pick is given. Every shape of the family has the same names.
    pub sizes: Values,
    /// Sizes that only its constraints need, such as those computed from `sizes`. The rule never tests them.
    pub other_sizes: Values,
    /// How often it is called.
    pub weight: f64,
    pub space: Arc<SpaceSpec>,
    /// The latest result of each configuration that it has measured.
    pub results: Vec<Observation>,
}

/// A decision tree over the sizes.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// `test` is a Python expression, such as `M * N <= 65536`, `K % 64 == 0` or `TYPE == 'half'`.
    Split { test: String, then: Box<Rule>, otherwise: Box<Rule> },
    /// Every place in [`Selection::configs`], the most promising first.
    Leaf(Vec<usize>),
}

/// How one of the chosen configurations does on one tuned shape. A ratio is its time over that of the shape's winner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    Measured {
        ratio: f64,
    },
    /// It was not measured there, so this is the model's estimate. It is below 1 where the shape is barely tuned.
    Predicted {
        ratio: f64,
    },
    /// It was measured there, and failed.
    Fails,
    /// It is not in the shape's space.
    Invalid,
}

impl Fit {
    fn ratio(self) -> Option<f64> {
        match self {
            Self::Measured { ratio } | Self::Predicted { ratio } => Some(ratio),
            Self::Fails | Self::Invalid => None,
        }
    }
}

/// A loss is the fraction by which the family's weighted time exceeds what each shape's own winner would give, or
/// the configuration that is predicted to beat it.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The chosen configurations, the most useful first.
    pub configs: Vec<Values>,
    pub rule: Rule,
    /// For each shape, in the order given, how each of `configs` does on it.
    pub fits: Vec<Vec<Fit>>,
    /// The loss on the tuned shapes with the best 1, 2, 3 … configurations, where each shape takes its best of them.
    pub losses_by_count: Vec<f64>,
    /// The loss to expect of `rule` on shapes that were not tuned, by cross-validation, with every shape counting
    /// alike. `None` with too few shapes, or where most have a single result, and so nothing to lose against.
    pub unseen_loss: Option<f64>,
    /// Each varying parameter's share of the variation in time around the winners, the greatest first. The shares add up to 1.
    pub importances: Vec<(String, f64)>,
}

/// Chooses at most `max_configs` configurations. `None` if no shape has a valid result. The same results always give the
/// same selection.
pub fn select(shapes: &[TunedShape], max_configs: usize) -> Option<Selection> {
    let reduced = collinear::set_aside(shapes);
    let family = TunedFamily::new(reduced.as_deref().unwrap_or(shapes));
    let everything = family.estimates(&|_| true);
    let (chosen, rule) = choose(&family, &everything, max_configs)?;
    let of_chosen = |fits: &Vec<Fit>| chosen.iter().map(|&candidate| fits[candidate]).collect();
    let config = |&candidate: &usize| everything.candidates[candidate].values(&family.table.parameters);
    Some(Selection {
        configs: chosen.iter().map(config).collect(),
        rule: rule.to_rule(),
        fits: everything.fits.iter().map(of_chosen).collect(),
        losses_by_count: (1..=chosen.len())
            .map(|count| subset::loss(&everything, &family.shares, &chosen[..count]))
            .collect(),
        unseen_loss: cross_validate(&family, &everything, max_configs),
        importances: everything.importances(),
    })
}

/// The places of the chosen candidates, and the tree that picks among them.
fn choose(family: &TunedFamily<'_>, estimates: &Estimates<'_>, max_configs: usize) -> Option<(Vec<usize>, Tree)> {
    let chosen = subset::choose(estimates, &family.stakes, max_configs);
    chosen.first()?;
    let tree = Tree::fit(&family.table.contexts.axes, &estimates.examples(&chosen), chosen.len());
    Some((chosen, tree))
}

/// Repeats the whole selection without each fold of the shapes in turn, and gives the mean loss on those left out.
fn cross_validate(family: &TunedFamily<'_>, everything: &Estimates<'_>, max_configs: usize) -> Option<f64> {
    let compared = family.shapes.iter().filter(|shape| shape.results.len() > 1).count();
    let folds = family.folds().filter(|_| 2 * compared >= family.shapes.len())?;
    let mut ratios = Vec::new();
    for fold in 0..FOLDS {
        let estimates = family.estimates(&|shape| folds[shape] != fold);
        let Some((chosen, tree)) = choose(family, &estimates, max_configs) else { continue };
        let configs: Vec<_> = chosen.iter().map(|&candidate| estimates.candidates[candidate].clone()).collect();
        for shape in (0..folds.len()).filter(|&shape| folds[shape] == fold && family.stakes[shape] > 0.0) {
            let fits = everything.fits_of(shape, &configs);
            let mut ranked = tree.ranking(&family.shapes[shape].sizes).iter().map(|&place| fits[place]);
            // A pick knows the constraints of an unseen shape, but not what fails on it.
            let ratio = ranked.find(|fit| *fit != Fit::Invalid).and_then(Fit::ratio).unwrap_or(FAILURE_RATIO);
            ratios.push((ratio / everything.least_ratio(shape)).max(1.0));
        }
    }
    (!ratios.is_empty()).then(|| ratios.iter().sum::<f64>() / ratios.len() as f64 - 1.0)
}
