//! What is assumed of a task before its own results: the prior mean `m(x)`, the linear trends and the hyperprior.
//!
//! With `q(x)` the number of sizes that are not powers of two, `e(x)` the distance from the middle of the ranges, `n`
//! trials so far, and `S` sources (related tasks):
//!
//! ```text
//! S = 0:  m(x) = level − √variance · (NON_POWER_PENALTY · q(x) + EDGE_PENALTY · e(x) / (1 + n / EDGE_FADE_TRIALS))
//! S > 0:  m(x) = level + JOINT_SOURCE_SLOPE · J(x)
//!         J(x) = Σᵢ τᵢ · (gᵢ(x) − centreᵢ) / S
//! ```
//!
//! `gᵢ` is source i's predicted score, `τᵢ` its trust, and `centreᵢ` the mean of `gᵢ` over this task's trials. `variance`
//! is the variance of those trials' scores. `level` lies a little below their mean, because a search seeks out fast
//! configurations, so that unknown ones are probably slower.
//!
//! The constant 1, `q`, `e`, each parameter's offset `zⱼ` from its middle, `J` and each `gᵢ − centreᵢ` are also trends in
//! the kernel. So the Gaussian process corrects each slope from the task's own results. A source that predicts badly
//! loses its influence, and `e` and the `zⱼ` form a bowl whose bottom can move to the edge of a range.

use tunefleet_common::value::Config;

use super::features::{Encoding, Feature};
use super::training::{TrainingSet, mean};
use super::transform::TargetTransform;
use crate::constants::{
    DEFAULT_WEIGHT_VOTES, EDGE_FADE_TRIALS, EDGE_PENALTY, EDGE_SLOPE_VARIANCE, JOINT_SOURCE_SLOPE,
    JOINT_SOURCE_SLOPE_VARIANCE, LEVEL_VARIANCE, MEDIAN_NOISE, NOISE_LOG_DEVIATION, NON_POWER_PENALTY,
    NON_POWER_SLOPE_VARIANCE, OFFSET_SLOPE_VARIANCE, PESSIMISM, PESSIMISM_FADE_TRIALS, SIGNAL_LOG_DEVIATION,
    SINGLE_SOURCE_SLOPE_VARIANCE, SLOPE_LOG_DEVIATION, SOURCE_VARIANCE_TRIALS, SOURCED_BOWL_SHARE, UNEXPLAINED_SHARE,
    WEIGHT_LOG_DEVIATION,
};
use crate::gp::{GpKernel, Hyperprior, Points};

/// A related task's model, as [`Prior`] consults it. Configurations and features are those of the task being tuned.
pub(crate) trait PriorSource {
    /// `gᵢ(x)`: the score that the source predicts for each configuration, up to an additive constant.
    fn predict(&self, configs: &[&Config]) -> Vec<f32>;

    /// The variance of the source's own training scores.
    fn variance(&self) -> f32;

    /// The ARD weight that the source fitted for `feature`, or `None` if its space has no such feature.
    fn weight_of(&self, feature: Feature) -> Option<f32>;

    /// `τᵢ`, from 0 to 1: how much the source counts before this task has results of its own.
    fn trust(&self) -> f32;
}

/// Configurations as input to the Gaussian process.
pub(crate) struct Encoded {
    /// Each configuration's features, followed by its trends.
    pub points: Points,
    /// The prior mean `m(x)` of each configuration.
    pub prior_means: Vec<f32>,
}

impl Encoded {
    /// The residuals `y − m(x)` of the first configurations, whose measured scores are `scores`.
    pub(crate) fn residuals(&self, scores: &[f32]) -> Vec<f32> {
        scores.iter().zip(&self.prior_means).map(|(measured, expected)| measured - expected).collect()
    }
}

pub(crate) struct Prior<'a> {
    pub(super) encoding: &'a Encoding,
    sources: &'a [&'a dyn PriorSource],
    /// Each source's mean prediction over this task's training set. It is subtracted from that source's predictions, so
    /// that the slope is not confounded with `level`.
    centres: Vec<f32>,
    /// The constant term of `m(x)`.
    level: f32,
    /// The variance of this task's scores, shrunk towards that of the sources while it has few trials.
    variance: f32,
    /// `n`, the results that the model has.
    trials: usize,
}

impl<'a> Prior<'a> {
    pub(crate) fn without_sources(encoding: &'a Encoding, variance: f32, trials: usize) -> Self {
        Self { encoding, sources: &[], centres: Vec::new(), level: 0.0, variance, trials }
    }

    /// Returns the prior, and the encoding of the training configurations followed by the `open` ones.
    pub(crate) fn new(
        encoding: &'a Encoding,
        sources: &'a [&'a dyn PriorSource],
        training: &TrainingSet<'_>,
        open: &[Config],
    ) -> (Self, Encoded) {
        let trials = training.configs.len();
        let seen: Vec<&Config> = training.configs.iter().copied().chain(open).collect();
        let mut prior = Self { sources, ..Self::without_sources(encoding, training.variance, trials) };
        let predictions = prior.predictions(&seen);
        prior.centres = predictions.iter().map(|predictions| mean(&predictions[..trials])).collect();
        if !sources.is_empty() {
            let theirs = mean(&sources.iter().map(|source| source.variance()).collect::<Vec<_>>());
            prior.variance += (theirs - prior.variance) / (1.0 + trials as f32 / SOURCE_VARIANCE_TRIALS);
        }
        let mut encoded = prior.encode_with(&seen, &predictions);
        let pessimism = PESSIMISM / (1.0 + trials as f32 / PESSIMISM_FADE_TRIALS);
        prior.level = mean(&encoded.residuals(&training.scores)) - pessimism * prior.variance.sqrt();
        encoded.prior_means.iter_mut().for_each(|mean| *mean += prior.level);
        (prior, encoded)
    }

    fn predictions(&self, configs: &[&Config]) -> Vec<Vec<f32>> {
        self.sources.iter().map(|source| source.predict(configs)).collect()
    }

    pub(crate) fn encode(&self, configs: &[&Config]) -> Encoded {
        self.encode_with(configs, &self.predictions(configs))
    }

    fn encode_with(&self, configs: &[&Config], predictions: &[Vec<f32>]) -> Encoded {
        let mut points = Points::new(self.encoding.features.len() + self.slope_variances().len());
        let (mut prior_means, mut point) = (Vec::with_capacity(configs.len()), Vec::new());
        for (index, config) in configs.iter().enumerate() {
            point.clear();
            self.encoding.encode(config, &mut point);
            let non_power_count = self.encoding.non_power_count(config);
            let edge_distance = self.encoding.edge_distance(config);
            point.extend([1.0, non_power_count, edge_distance - 1.0]);
            point.extend(self.encoding.offsets(config));
            let expected = if self.sources.is_empty() {
                let edge_penalty = EDGE_PENALTY / (1.0 + self.trials as f32 / EDGE_FADE_TRIALS);
                -self.variance.sqrt() * (NON_POWER_PENALTY * non_power_count + edge_penalty * edge_distance)
            } else {
                let each =
                    predictions.iter().zip(&self.centres).map(|(predictions, centre)| predictions[index] - centre);
                let trusted = each.clone().zip(self.sources).map(|(predictions, source)| predictions * source.trust());
                let joint = trusted.sum::<f32>() / self.sources.len() as f32;
                point.push(joint);
                point.extend(each);
                JOINT_SOURCE_SLOPE * joint
            };
            points.push(&point);
            prior_means.push(self.level + expected);
        }
        Encoded { points, prior_means }
    }

    /// The prior median of each trend's slope variance, in the order of the trends: 1, `q`, `e`, each `zⱼ`, `J`,
    /// and each source's.
    fn slope_variances(&self) -> Vec<f32> {
        let unexplained = if self.sources.is_empty() { 1.0 } else { SOURCED_BOWL_SHARE };
        let offsets = self.encoding.ordered_parameters().map(|_| unexplained * OFFSET_SLOPE_VARIANCE);
        let shares =
            [LEVEL_VARIANCE, NON_POWER_SLOPE_VARIANCE, unexplained * EDGE_SLOPE_VARIANCE].into_iter().chain(offsets);
        let mut variances: Vec<f32> = shares.map(|share| share * self.variance).collect();
        if !self.sources.is_empty() {
            variances.push(JOINT_SOURCE_SLOPE_VARIANCE);
            variances.extend(self.sources.iter().map(|_| SINGLE_SOURCE_SLOPE_VARIANCE / self.sources.len() as f32));
        }
        variances
    }

    /// The hyperprior. Each ARD weight's median is a geometric mean of its default and of the sources' fitted weights,
    /// by trust: a feature that mattered to the sources is expected to matter here.
    pub(crate) fn hyperprior(&self, transform: TargetTransform) -> Hyperprior {
        let mut weights = self.encoding.default_weights();
        for (weight, &feature) in weights.iter_mut().zip(&self.encoding.features) {
            let (mut log_sum, mut votes) = (DEFAULT_WEIGHT_VOTES * weight.ln(), DEFAULT_WEIGHT_VOTES);
            for (theirs, trust) in self.sources.iter().filter_map(|one| Some((one.weight_of(feature)?, one.trust()))) {
                log_sum += trust * theirs.ln();
                votes += trust;
            }
            *weight = (log_sum / votes).exp();
        }
        let slopes = self.slope_variances();
        let signal =
            self.variance * transform.signal_ratio() * if self.sources.is_empty() { 1.0 } else { UNEXPLAINED_SHARE };
        let log_deviation = GpKernel {
            signal: SIGNAL_LOG_DEVIATION,
            noise: NOISE_LOG_DEVIATION,
            weights: vec![WEIGHT_LOG_DEVIATION; weights.len()],
            context_weights: Vec::new(),
            slopes: vec![SLOPE_LOG_DEVIATION; slopes.len()],
        };
        Hyperprior {
            median: GpKernel { signal, noise: MEDIAN_NOISE, weights, context_weights: Vec::new(), slopes },
            log_deviation,
        }
    }
}
