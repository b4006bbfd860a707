//! The family's Gaussian process, conditioned on the results of the shapes around one.

use rand::Rng;
use tunefleet_common::value::{Config, Values};

use super::constants::{
    CONFIG_WEIGHT_RATIO, CONTEXT_LOG_DEVIATION, FIRST_VARIANCE, INFLATION, MAX_FITTED_RESULTS, MAX_LOCAL_RESULTS,
    MAX_MISFIT, MIN_MISFIT, MIN_RESULTS_PER_MEMBER, NEIGHBOURHOODS, PADDING_LOG_DEVIATION, PADDING_SLOPE_VARIANCE,
    REFIT_GROWTH, SIGNAL_RATIO, USUAL_FIT_RESULTS,
};
use super::table::{FamilyTable, Scored};
use crate::constants::{FIRST_FIT_STEPS, MAX_OPEN, REFIT_STEPS};
use crate::gp::{DualWeights, GaussianProcess, GpKernel, Hyperprior, Points};
use crate::surrogate::{Encoded, FailureModel, Prior, TargetTransform, expected_improvement, mean};

/// A shape to predict for: a member, or one that was never tuned.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub context: &'a [f32],
    pub sizes: &'a Values,
}

impl FamilyTable {
    pub(crate) fn shape(&self, member: usize) -> Shape<'_> {
        Shape { context: &self.rows[member].context, sizes: &self.rows[member].member.sizes }
    }

    fn is_informative(&self, member: usize) -> bool {
        self.rows[member].informative_results() > 0
    }
}

/// The results that one model learns from, each with its member.
struct Sample<'a>(Vec<(usize, &'a Scored)>);

impl<'a> Sample<'a> {
    /// Takes up to `room` results from `members`, which come in order of importance. The first may fill half of it.
    fn new(table: &'a FamilyTable, members: &[usize], room: usize) -> Self {
        let count = |member: &usize| table.rows[*member].results.len();
        let fits = |level: usize| members.iter().map(|member| count(member).min(level)).sum::<usize>() <= room;
        let least = MIN_RESULTS_PER_MEMBER;
        let level = (least..=room).take_while(|&level| fits(level)).last().unwrap_or(least);
        let share = |(place, &member): (usize, &usize)| {
            let limit = if place == 0 { level.max(room / 2) } else { level };
            table.rows[member].results.iter().take(limit).map(move |result| (member, result))
        };
        let mut results: Vec<_> = members.iter().enumerate().flat_map(share).take(room).collect();
        results.sort_by_key(|(_, result)| result.score.is_none());
        Self(results)
    }

    fn scores(&self) -> Vec<f32> {
        self.0.iter().map_while(|(_, result)| result.score).collect()
    }
}

/// The hyperparameters, which the whole family shares.
#[derive(Clone)]
pub(crate) struct FamilyKernel {
    kernel: GpKernel,
    /// The variance of the scores at the last fit, which scales the prior.
    variance: f32,
    /// The informative results at the last fit.
    results: usize,
}

impl FamilyKernel {
    pub(crate) fn new(table: &FamilyTable) -> Self {
        let variance = FIRST_VARIANCE;
        Self {
            kernel: hyperprior(table, &Prior::without_sources(&table.encoding, variance, 0)).median,
            variance,
            results: 0,
        }
    }

    pub(crate) fn context_weights(&self) -> &[f32] {
        &self.kernel.context_weights
    }

    /// Fits again if the family's results have grown enough.
    pub(crate) fn refit(&mut self, table: &FamilyTable, rng: &mut impl Rng) {
        let results = table.informative_results();
        if results as f32 > self.results as f32 * REFIT_GROWTH {
            self.fit(table, rng, if results > 2 * self.results { FIRST_FIT_STEPS } else { REFIT_STEPS });
        }
    }

    /// A large family is fitted on a few random neighbourhoods.
    pub(crate) fn fit(&mut self, table: &FamilyTable, rng: &mut impl Rng, steps: usize) {
        let results = table.informative_results();
        if results == 0 {
            return;
        }
        let (room, mut members) = (MAX_FITTED_RESULTS, Vec::new());
        let informative: Vec<usize> = (0..table.rows.len()).filter(|&member| table.is_informative(member)).collect();
        let each = (room * informative.len()).div_ceil(NEIGHBOURHOODS * results);
        for _ in 0..2 * NEIGHBOURHOODS {
            let centre = &table.rows[informative[rng.random_range(0..informative.len())]].context;
            let is_free = |member| table.is_informative(member) && !members.contains(&member);
            members.extend(table.nearest(centre, self.context_weights(), each, is_free));
        }
        let sample = Sample::new(table, &members, room);
        let scores = sample.scores();
        let level = mean(&scores);
        let squares: f32 = scores.iter().map(|score| (score - level).powi(2)).sum();
        self.variance = (squares + 2.0 * FIRST_VARIANCE) / (scores.len() + 2) as f32;
        let prior = Prior::without_sources(&table.encoding, self.variance, results);
        let timed = sample.0[..scores.len()].iter().map(|(member, result)| (table.shape(*member), &result.config));
        let encoded = encode(table, &prior, timed);
        self.kernel.fit(&hyperprior(table, &prior), &encoded.points, &centred(encoded.residuals(&scores)), steps);
        self.results = results;
    }
}

fn centred(mut values: Vec<f32>) -> Vec<f32> {
    let level = mean(&values);
    values.iter_mut().for_each(|value| *value -= level);
    values
}

fn hyperprior(table: &FamilyTable, prior: &Prior<'_>) -> Hyperprior {
    let mut hyperprior = prior.hyperprior(TargetTransform::TopFocused);
    hyperprior.median.signal *= SIGNAL_RATIO;
    hyperprior.median.weights.iter_mut().for_each(|weight| *weight *= CONFIG_WEIGHT_RATIO);
    hyperprior.median.context_weights = table.default_context_weights();
    hyperprior.log_deviation.context_weights = vec![CONTEXT_LOG_DEVIATION; hyperprior.median.context_weights.len()];
    let tiles = table.padding.len();
    hyperprior.median.slopes.extend(vec![PADDING_SLOPE_VARIANCE; tiles]);
    hyperprior.log_deviation.slopes.extend(vec![PADDING_LOG_DEVIATION; tiles]);
    hyperprior
}

fn encode<'a>(table: &FamilyTable, prior: &Prior<'_>, pairs: impl Iterator<Item = (Shape<'a>, &'a Config)>) -> Encoded {
    let (shapes, configs): (Vec<Shape<'_>>, Vec<&Config>) = pairs.unzip();
    let Encoded { points: alone, prior_means } = prior.encode(&configs);
    let (mut points, mut point) = (None, Vec::new());
    for (index, shape) in shapes.iter().enumerate() {
        let (features, trends) = alone.row(index).split_at(table.encoding.features.len());
        point.clear();
        point.extend(features.iter().chain(shape.context).chain(trends));
        table.padding.encode(shape.sizes, configs[index], &mut point);
        points.get_or_insert_with(|| Points::new(point.len())).push(&point);
    }
    Encoded { points: points.unwrap_or_else(|| Points::new(1)), prior_means }
}

/// What the model expects of one configuration on one shape.
#[derive(Clone, Copy)]
pub(crate) struct Prediction {
    /// Its score, up to a constant for each shape.
    pub score: f32,
    pub success_chance: f32,
    /// The expected gain in score over the shape's baseline, if it does not fail.
    pub improvement: f32,
    /// The expected gain in score on another shape, from knowing this result.
    pub knowledge: f32,
}

pub(crate) struct LocalModel<'a> {
    table: &'a FamilyTable,
    prior: Prior<'a>,
    process: GaussianProcess,
    residuals: DualWeights,
    failures: FailureModel<'a>,
    /// The member of each of the process's points that has a score.
    scored_members: Vec<usize>,
}

impl<'a> LocalModel<'a> {
    /// A model for the shapes near `context`. It has the results of `audience` and their open trials, and then those of
    /// the nearest members that pass `is_known`.
    pub(crate) fn new(
        table: &'a FamilyTable,
        kernel: &FamilyKernel,
        context: &[f32],
        audience: &[usize],
        is_known: impl Fn(usize) -> bool,
    ) -> Self {
        let room = MAX_LOCAL_RESULTS;
        let is_other = |member| table.is_informative(member) && is_known(member) && !audience.contains(&member);
        let members = [audience, &table.nearest(context, kernel.context_weights(), room / 2, is_other)].concat();
        let sample = Sample::new(table, &members, room);
        let open =
            audience.iter().flat_map(|&member| table.rows[member].open.iter().map(move |config| (member, config)));
        let pairs = sample.0.iter().map(|&(member, result)| (member, &result.config)).chain(open.take(MAX_OPEN));

        let prior = Prior::without_sources(&table.encoding, kernel.variance, kernel.results);
        let encoded = encode(table, &prior, pairs.map(|(member, config)| (table.shape(member), config)));
        let residuals = centred(encoded.residuals(&sample.scores()));
        let process = GaussianProcess::new(kernel.kernel.clone(), encoded.points);
        let scored_members = sample.0[..residuals.len()].iter().map(|&(member, _)| member).collect();
        let results: Vec<_> = sample.0.iter().map(|(_, result)| (&result.config, result.score.is_none())).collect();
        let failures = FailureModel::fit(&table.encoding, &results, &process);
        Self { table, prior, residuals: process.solve(&residuals), process, failures, scored_members }
    }

    fn encode(&self, shape: Shape<'_>, configs: &[Config]) -> Encoded {
        encode(self.table, &self.prior, configs.iter().map(|config| (shape, config)))
    }

    /// What a member's variances are multiplied by. A dual weight is large where a result contradicts the others, so this is
    /// above 1 for a shape that is unlike the rest, which then gets the trials to find its own way.
    fn misfit(&self, member: usize) -> f32 {
        let squares = || self.residuals.values().iter().map(|weight| weight * weight).zip(&self.scored_members);
        let usual = squares().map(|(square, _)| square).sum::<f32>() / self.scored_members.len().max(1) as f32;
        let own =
            squares().filter(|&(_, &other)| other == member).map(|(square, _)| square / usual.max(f32::MIN_POSITIVE));
        let (count, sum) =
            own.fold((USUAL_FIT_RESULTS, USUAL_FIT_RESULTS), |(count, sum), square| (count + 1.0, sum + square));
        (sum / count / MIN_MISFIT).clamp(1.0, MAX_MISFIT)
    }

    /// Predictions with no `improvement`, which cost far less.
    pub(crate) fn means(&self, shape: Shape<'_>, configs: &[Config]) -> Vec<Prediction> {
        let Encoded { points, prior_means } = self.encode(shape, configs);
        let (scores, failures) =
            (self.process.means(&self.residuals, &points), self.process.means(&self.failures.residuals, &points));
        let predict = |index: usize| Prediction {
            score: prior_means[index] + scores[index],
            success_chance: self.failures.success_chance(&configs[index], failures[index]),
            improvement: 0.0,
            knowledge: 0.0,
        };
        (0..configs.len()).map(predict).collect()
    }

    /// Compares each of `configs` with `baseline`, on one shape. `others` stand for the rest of the family.
    pub(crate) fn compare(
        &self,
        member: usize,
        baseline: &Config,
        configs: &[Config],
        others: &[usize],
    ) -> Vec<Prediction> {
        let shape = self.table.shape(member);
        let base = self.encode(shape, std::slice::from_ref(baseline));
        let score_of = |base: &Encoded| base.prior_means[0] + self.process.mean_at(&self.residuals, base.points.row(0));
        let base_score = score_of(&base);
        let Encoded { points, prior_means } = self.encode(shape, configs);
        let outputs = [&self.residuals, &self.failures.residuals];
        let own = self.process.predict(outputs, &points, Some(base.points.row(0)));
        let noise = self.process.kernel().noise_variance();
        let deviations: Vec<f32> = own.variances().iter().map(|variance| (variance + noise).sqrt().max(1e-6)).collect();
        let inflation = INFLATION * self.misfit(member).sqrt();
        let predict = |(index, &[residual, unexplained]): (usize, &[f32; 2])| {
            let score = prior_means[index] + residual;
            Prediction {
                score,
                success_chance: self.failures.success_chance(&configs[index], unexplained),
                improvement: expected_improvement(score - base_score, inflation * deviations[index]),
                knowledge: 0.0,
            }
        };
        let mut predictions: Vec<Prediction> = own.means.iter().enumerate().map(predict).collect();
        for &other in others {
            let (other, best) = (self.table.shape(other), self.table.rows[other].fastest().next());
            let base = self.encode(other, std::slice::from_ref(best.unwrap_or(baseline)));
            let Encoded { points, prior_means } = self.encode(other, configs);
            let theirs = self.process.predict(outputs, &points, Some(base.points.row(0)));
            let scores: Vec<f32> =
                theirs.means.iter().zip(prior_means).map(|([residual, _], prior)| prior + residual).collect();
            let same = score_of(&self.encode(other, std::slice::from_ref(baseline)));
            let likely =
                scores.iter().zip(&predictions).filter(|(_, one)| one.success_chance > 0.5).map(|(score, _)| *score);
            let to_beat = likely.fold(score_of(&base).max(same), f32::max);
            for (index, covariance) in own.covariances_with(&theirs).into_iter().enumerate() {
                let shift = (INFLATION * covariance / deviations[index]).max(1e-6);
                predictions[index].knowledge +=
                    expected_improvement(-(scores[index] - to_beat).abs(), shift) / others.len() as f32;
            }
        }
        predictions
    }
}
