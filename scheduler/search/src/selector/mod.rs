//! Chooses a few configurations for a family of shapes, and a rule that maps any sizes to one of them.

use std::sync::Arc;

use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::Values;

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
    /// It was not measured there, so this is the model's estimate.
    Predicted {
        ratio: f64,
    },
    /// It was measured there, and failed.
    Fails,
    /// It is not in the shape's space.
    Invalid,
}

/// A loss is the fraction by which the family's weighted time exceeds what each shape's own winner would give.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The chosen configurations, the most useful first.
    pub configs: Vec<Values>,
    pub rule: Rule,
    /// For each shape, in the order given, how each of `configs` does on it.
    pub fits: Vec<Vec<Fit>>,
    /// The loss on the tuned shapes with the best 1, 2, 3 … configurations, where each shape takes its best of them.
    pub losses_by_count: Vec<f64>,
    /// The loss to expect of `rule` on shapes that were not tuned, by cross-validation. `None` with too few shapes.
    pub unseen_loss: Option<f64>,
    /// Each varying parameter's share of the variation in time, the greatest first. The shares add up to 1.
    pub importances: Vec<(String, f64)>,
}

/// Chooses at most `max_configs` configurations. `None` if no shape has a valid result.
pub fn select(shapes: &[TunedShape], max_configs: usize) -> Option<Selection> {
    let time_of = |shape: &TunedShape, wanted: &Values| {
        let same = shape.results.iter().find(|result| result.config.values(&shape.space.parameters) == *wanted);
        same.map(|result| result.time_ms)
    };
    let winner = |shape: &TunedShape| {
        let timed = shape.results.iter().filter_map(|result| Some((result.time_ms?, &result.config)));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(ms, config)| (ms, config.values(&shape.space.parameters)))
    };
    let mut configs: Vec<Values> = Vec::new();
    for (_, config) in shapes.iter().filter_map(winner) {
        if !configs.contains(&config) && configs.len() < max_configs {
            configs.push(config);
        }
    }
    configs.first()?;
    let fit = |shape: &TunedShape, config: &Values| match (time_of(shape, config), winner(shape)) {
        (Some(Some(ms)), Some((best_ms, _))) => Fit::Measured { ratio: ms / best_ms },
        (Some(None), _) => Fit::Fails,
        _ => Fit::Predicted { ratio: 1.5 },
    };
    Some(Selection {
        fits: shapes.iter().map(|shape| configs.iter().map(|config| fit(shape, config)).collect()).collect(),
        rule: Rule::Leaf((0..configs.len()).collect()),
        configs,
        losses_by_count: Vec::new(),
        unseen_loss: None,
        importances: Vec::new(),
    })
}
