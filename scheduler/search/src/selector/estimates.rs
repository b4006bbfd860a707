//! How each candidate does on each shape: as measured, or else as the family's model predicts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::Space;
use tunefleet_common::value::{Config, Values};

use super::constants::{
    CHOICE_EXCHANGE_CHANCE, EQUAL_SHARE, FAILURE_RATIO, FIT_STEPS, FOLDS, MADE_UP_SHAPES, MAX_CANDIDATES, MAX_MODELS,
    MIN_PREDICTED_LEAD, NEARBY_DOUBLINGS, NEARBY_DRAWS, NUMBER_EXCHANGE_CHANCE, SAFE_CHANCE, SHAPES_PER_MODEL,
    TUNED_WEIGHT, VOTE_POWER,
};
use super::tree::Example;
use super::{Fit, TunedShape};
use crate::family::context::magnitude;
use crate::family::model::{FamilyKernel, LocalModel, Prediction, Shape};
use crate::family::table::{FamilyTable, Member, speed_of_score};

pub(super) struct TunedFamily<'a> {
    pub shapes: &'a [TunedShape],
    pub table: FamilyTable,
    kernel: FamilyKernel,
    spaces: Vec<Option<Space>>,
    /// Each shape's results by their configuration in the joint space, as ratios to its winner's time.
    measured: Vec<HashMap<Config, Option<f64>>>,
    /// Each shape's fraction of the family's weighted time; 0 with no valid result.
    pub shares: Vec<f64>,
    /// How much each shape counts in the choice. A light one still counts a little, since it stands for unseen ones.
    pub stakes: Vec<f64>,
}

impl<'a> TunedFamily<'a> {
    pub(super) fn new(shapes: &'a [TunedShape]) -> Self {
        let member =
            |shape: &TunedShape| Member { sizes: shape.sizes.clone(), space: Arc::clone(&shape.space), origin: 0 };
        let mut table = FamilyTable::new(shapes.iter().map(member).collect(), Vec::new());
        shapes.iter().enumerate().for_each(|(place, shape)| table.set_results(place, &shape.results));
        let (mut kernel, mut rng) = (FamilyKernel::new(&table), ChaCha8Rng::seed_from_u64(0));
        kernel.fit(&table, &mut rng, FIT_STEPS);

        let space = |shape: &TunedShape| {
            let sizes = shape.sizes.iter().chain(&shape.other_sizes).map(|(name, size)| (name.clone(), size.clone()));
            Space::build_unlisted(&shape.space, &sizes.collect()).ok()
        };
        let measured = |(place, shape): (usize, &TunedShape)| {
            let fitting = shape.results.iter().filter(|result| result.config.fits(&shape.space.parameters));
            let ratio = |time_ms: Option<f64>| Some(time_ms? / table.rows[place].best_ms?).filter(|ratio| *ratio > 0.0);
            fitting.map(|result| (table.to_joint(place, &result.config), ratio(result.time_ms))).collect()
        };
        let times = table.rows.iter().map(|row| row.best_ms);
        let longest_ms = times.clone().flatten().fold(0.0, f64::max);
        let mut shares: Vec<f64> = times
            .clone()
            .zip(shapes)
            .map(|(ms, shape)| ms.map_or(0.0, |ms| shape.weight * (ms / longest_ms)))
            .collect();
        let (total, timed) = (shares.iter().sum::<f64>().max(f64::MIN_POSITIVE), times.clone().flatten().count());
        shares.iter_mut().for_each(|share| *share /= total);
        let stake = |(ms, share): (Option<f64>, &f64)| {
            ms.map_or(0.0, |_| (1.0 - EQUAL_SHARE) * share + EQUAL_SHARE / timed as f64)
        };
        Self {
            stakes: times.zip(&shares).map(stake).collect(),
            spaces: shapes.iter().map(space).collect(),
            measured: shapes.iter().enumerate().map(measured).collect(),
            shapes,
            table,
            kernel,
            shares,
        }
    }

    /// Each shape's fold. Shapes that differ only in a flag or a text share one, since either would give the other away.
    pub(super) fn folds(&self) -> Option<Vec<usize>> {
        let axes = &self.table.contexts.axes;
        let extents = |shape: &TunedShape| {
            let numbers = axes.iter().filter(|axis| axis.range.is_some());
            format!("{:?}", numbers.map(|axis| shape.sizes.get(&axis.name)).collect::<Vec<_>>())
        };
        let mut groups: Vec<String> = self.shapes.iter().map(extents).collect();
        groups.sort_unstable();
        groups.dedup();
        groups.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
        let fold_of: HashMap<String, usize> = groups.into_iter().zip((0..FOLDS).cycle()).collect();
        (fold_of.len() >= FOLDS).then(|| self.shapes.iter().map(|shape| fold_of[&extents(shape)]).collect())
    }

    /// What the results of the shapes that pass `is_known` say, with no look at the others'.
    pub(super) fn estimates(&self, is_known: &dyn Fn(usize) -> bool) -> Estimates<'_> {
        let table = &self.table;
        let known: Vec<usize> = (0..table.rows.len()).filter(|&shape| is_known(shape)).collect();
        let (mut models, mut model_of) = (Vec::new(), vec![None::<usize>; table.rows.len()]);
        let each = SHAPES_PER_MODEL.max(known.len().div_ceil(MAX_MODELS));
        for &shape in &known {
            if model_of[shape].is_none() {
                let (context, is_left) =
                    (&table.rows[shape].context, |other| is_known(other) && model_of[other].is_none());
                let served = table.nearest(context, self.kernel.context_weights(), each, is_left);
                served.iter().for_each(|&other| model_of[other] = Some(models.len()));
                models.push(LocalModel::new(table, &self.kernel, context, &served, is_known));
            }
        }
        let mut estimates =
            Estimates { family: self, candidates: self.candidates(&known), fits: Vec::new(), models, model_of };
        estimates.fits = (0..table.rows.len()).map(|shape| estimates.fits_of(shape, &estimates.candidates)).collect();
        estimates
    }

    /// The configurations that win or nearly win for the greatest stakes.
    fn candidates(&self, known: &[usize]) -> Vec<Config> {
        let mut votes: BTreeMap<&Config, f64> = BTreeMap::new();
        for &shape in known {
            for (config, ratio) in self.measured[shape].iter().filter_map(|(config, ratio)| Some((config, (*ratio)?))) {
                *votes.entry(config).or_default() += self.stakes[shape] * ratio.powi(-VOTE_POWER);
            }
        }
        let mut ranked: Vec<(&Config, f64)> = votes.into_iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(MAX_CANDIDATES).map(|(config, _)| config.clone()).collect()
    }

    fn allows(&self, shape: usize, config: &Config) -> bool {
        let own = self.table.to_own(shape, config);
        self.table.to_joint(shape, &own) == *config
            && self.spaces[shape].as_ref().is_some_and(|space| space.contains(&own))
    }

    /// Sizes near a shape's: each may be exchanged for one that another shape has, which keeps the usual alignments.
    fn nearby_sizes(&self, shape: usize, rng: &mut impl Rng) -> Values {
        let mut sizes = self.shapes[shape].sizes.clone();
        for axis in &self.table.contexts.axes {
            let Some(size) = sizes.get_mut(&axis.name) else { continue };
            let aim = magnitude(size)
                .filter(|_| axis.range.is_some())
                .map(|own| own + NEARBY_DOUBLINGS * rng.random_range(-1.0..1.0));
            let draws = (0..NEARBY_DRAWS).filter_map(|_| self.shapes.choose(rng)?.sizes.get(&axis.name));
            let gap = |value| magnitude(value).zip(aim).map_or(0.0, |(theirs, aim)| (theirs - aim).abs());
            let other = draws.chain([&*size]).min_by(|a, b| gap(a).total_cmp(&gap(b))).cloned();
            if let Some(other) = other.filter(|_| {
                rng.random::<f32>() < if aim.is_some() { NUMBER_EXCHANGE_CHANCE } else { CHOICE_EXCHANGE_CHANCE }
            }) {
                *size = other;
            }
        }
        sizes
    }
}

pub(super) struct Estimates<'a> {
    family: &'a TunedFamily<'a>,
    /// The configurations to choose from, in the joint space.
    pub candidates: Vec<Config>,
    /// How each candidate does on each shape. Empty for a shape that is left out.
    pub fits: Vec<Vec<Fit>>,
    models: Vec<LocalModel<'a>>,
    /// The place in `models` of the one that serves each shape. `None` for a shape that is left out.
    model_of: Vec<Option<usize>>,
}

impl Estimates<'_> {
    /// The ratio of the shape's best candidate, or its winner's, which is 1.
    pub(super) fn least_ratio(&self, shape: usize) -> f64 {
        self.fits[shape].iter().filter_map(|fit| fit.ratio()).fold(1.0, f64::min)
    }

    pub(super) fn fits_of(&self, shape: usize, configs: &[Config]) -> Vec<Fit> {
        let fit = |(config, predicted): (&Config, f64)| match self.family.measured[shape].get(config) {
            Some(&Some(ratio)) => Fit::Measured { ratio },
            Some(None) => Fit::Fails,
            None if self.family.allows(shape, config) => Fit::Predicted { ratio: predicted },
            None => Fit::Invalid,
        };
        configs.iter().zip(self.predicted_ratios(shape, configs)).map(fit).collect()
    }

    /// A configuration that was not measured is taken to beat the winner only by what is beyond [`MIN_PREDICTED_LEAD`], as
    /// it may where a shape has measured little more than its default.
    fn predicted_ratios(&self, shape: usize, configs: &[Config]) -> Vec<f64> {
        let (table, Some(model)) = (&self.family.table, self.model_of[shape]) else { return Vec::new() };
        let winner = table.rows[shape].results.first().filter(|result| result.score.is_some());
        let asked: Vec<Config> = configs.iter().chain(winner.map(|winner| &winner.config)).cloned().collect();
        let predictions = self.models[model].means(table.shape(shape), &asked);
        let best = if winner.is_some() { predictions[configs.len()].score } else { highest_score(&predictions) };
        predictions[..configs.len()].iter().map(|prediction| expected_ratio(prediction, best)).collect()
    }

    /// What the tree learns from: the cost of each `chosen` candidate on the tuned shapes, and on made-up ones.
    pub(super) fn examples(&self, chosen: &[usize]) -> Vec<Example> {
        let TunedFamily { table, stakes, shapes, .. } = self.family;
        let configs: Vec<Config> = chosen.iter().map(|&candidate| self.candidates[candidate].clone()).collect();
        let known: Vec<(usize, usize)> =
            (0..shapes.len()).filter_map(|shape| Some((shape, self.model_of[shape]?))).collect();
        let tuned = |&(shape, _): &(usize, usize)| {
            let cost = |(&candidate, predicted): (&usize, f64)| match self.fits[shape][candidate] {
                Fit::Measured { ratio } | Fit::Predicted { ratio } => ratio.min(FAILURE_RATIO),
                Fit::Fails => FAILURE_RATIO,
                // A pick passes over it, so it costs nothing here. The prediction stands for the valid shapes nearby.
                Fit::Invalid => predicted,
            };
            let costs = chosen.iter().zip(self.predicted_ratios(shape, &configs)).map(cost).collect();
            Example { sizes: shapes[shape].sizes.clone(), weight: TUNED_WEIGHT * stakes[shape], costs }
        };
        let (count, mut rng) = (MADE_UP_SHAPES, ChaCha8Rng::seed_from_u64(0));
        let made_up = |step: usize| {
            let (shape, model) = known[step * known.len() / count];
            let sizes = self.family.nearby_sizes(shape, &mut rng);
            let context = table.context_of(shapes.len(), 0, &sizes);
            let predictions = self.models[model].means(Shape { context: &context, sizes: &sizes }, &configs);
            let best = highest_score(&predictions);
            let costs = predictions.iter().map(|prediction| expected_ratio(prediction, best)).collect();
            Example { sizes, weight: (1.0 - TUNED_WEIGHT) / count as f64, costs }
        };
        known.iter().map(tuned).chain((0..count).map(made_up)).collect()
    }

    /// How far the predicted score varies along each parameter, through the shapes' winners.
    pub(super) fn importances(&self) -> Vec<(String, f64)> {
        const MAX_SHAPES: usize = 64;
        const MAX_VALUES: usize = 16;
        let TunedFamily { table, stakes, .. } = self.family;
        let timed: Vec<usize> = (0..stakes.len()).filter(|&shape| stakes[shape] > 0.0).collect();
        let mut importances = Vec::new();
        for (index, parameter) in table.parameters.iter().enumerate().filter(|(_, one)| one.values.len() > 1) {
            let variance = |&shape: &usize| {
                let changed = |position: usize| {
                    let mut config = table.rows[shape].results[0].config.clone();
                    config.0[index] = position as u32;
                    config
                };
                let count = parameter.values.len();
                let configs: Vec<Config> = (0..count).step_by(count.div_ceil(MAX_VALUES)).map(changed).collect();
                let predictions = self.models[self.model_of[shape]?].means(table.shape(shape), &configs);
                let mean = |power| {
                    predictions.iter().map(|one| f64::from(one.score).powi(power)).sum::<f64>() / configs.len() as f64
                };
                Some(stakes[shape] * (mean(2) - mean(1).powi(2)).max(0.0))
            };
            let sampled = timed.iter().step_by(timed.len().div_ceil(MAX_SHAPES).max(1));
            importances.push((parameter.name.clone(), sampled.filter_map(variance).sum::<f64>()));
        }
        let total: f64 = importances.iter().map(|(_, variance)| variance).sum();
        // With no shape that has two results, the model would only repeat its prior.
        importances.retain(|_| total > 0.0 && table.informative_results() > 0);
        importances.iter_mut().for_each(|(_, variance)| *variance /= total);
        importances.sort_by(|a, b| b.1.total_cmp(&a.1));
        importances
    }
}

fn highest_score(predictions: &[Prediction]) -> f32 {
    predictions.iter().map(|prediction| prediction.score).fold(f32::NEG_INFINITY, f32::max)
}

fn expected_ratio(prediction: &Prediction, best_score: f32) -> f64 {
    let lead = prediction.score - best_score;
    let ratio =
        f64::from(if lead > 0.0 { speed_of_score(MIN_PREDICTED_LEAD - lead) } else { speed_of_score(lead).recip() });
    // The classifier's prior leaves a small chance of failure even for a configuration that has always run.
    let risk = f64::from(1.0 - prediction.success_chance / SAFE_CHANCE).max(0.0);
    ratio + risk * (FAILURE_RATIO - ratio)
}
