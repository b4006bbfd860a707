//! The model of a related task, fitted in that task's own space. It depends on no task that learns from it, so all of
//! those share one copy.

use tunefleet_common::value::{Config, Parameter};

use super::features::{Encoding, Feature};
use super::prior::Prior;
use super::training::TrainingSet;
use super::transform::TargetTransform;
use crate::constants::{
    MIN_SOURCE_SUCCESSES, MIN_SOURCE_TRIALS, SOURCE_FASTEST_KEPT, SOURCE_FIRST_FIT_STEPS, SOURCE_REFIT_STEPS,
};
use crate::gp::{GaussianProcess, PosteriorMean};
use crate::observation::Observation;

/// A related task's posterior mean under each target transform.
pub(crate) struct SourceModel {
    encoding: Encoding,
    /// The related task's fastest configurations, best first; never empty.
    pub(crate) fastest: Vec<Config>,
    top_focused: FittedMean,
    near_log: FittedMean,
}

/// The model under one target transform.
struct FittedMean {
    mean: PosteriorMean,
    /// The variance of the training scores.
    variance: f32,
    trials: usize,
}

impl SourceModel {
    /// Fits a model to `history`, starting from the hyperparameters of `earlier` if there is one. `None` if the history
    /// is too short, or does not fit `parameters`.
    pub(crate) fn fit(parameters: &[Parameter], history: &[Observation], earlier: Option<&Self>) -> Option<Self> {
        let [top_focused, near_log] = [TargetTransform::TopFocused, TargetTransform::NearLog]
            .map(|transform| TrainingSet::select(history, transform));
        let is_sound = top_focused.configs.iter().all(|config| config.fits(parameters));
        if history.len() < MIN_SOURCE_TRIALS || top_focused.successes < MIN_SOURCE_SUCCESSES || !is_sound {
            return None;
        }
        let encoding = Encoding::new(parameters);
        let fit = |training: &TrainingSet<'_>| {
            FittedMean::new(&encoding, training, earlier.map(|source_model| source_model.under(training.transform)))
        };
        let fastest = top_focused.fastest(SOURCE_FASTEST_KEPT).iter().map(|&config| config.clone()).collect();
        Some(Self { top_focused: fit(&top_focused), near_log: fit(&near_log), fastest, encoding })
    }

    fn under(&self, transform: TargetTransform) -> &FittedMean {
        match transform {
            TargetTransform::TopFocused => &self.top_focused,
            TargetTransform::NearLog => &self.near_log,
        }
    }

    /// The predicted score of each configuration, up to an additive constant.
    pub(crate) fn predict(&self, transform: TargetTransform, configs: &[&Config]) -> Vec<f32> {
        let FittedMean { mean, variance, trials } = self.under(transform);
        let encoded = Prior::without_sources(&self.encoding, *variance, *trials).encode(configs);
        mean.at(&encoded.points).iter().zip(&encoded.prior_means).map(|(mean, prior)| mean + prior).collect()
    }

    pub(crate) fn variance(&self, transform: TargetTransform) -> f32 {
        self.under(transform).variance
    }

    /// The fitted ARD weight of `feature`, or `None` if this space has no such feature.
    pub(crate) fn weight_of(&self, transform: TargetTransform, feature: Feature) -> Option<f32> {
        let position = self.encoding.features.iter().position(|&known| known == feature)?;
        Some(self.under(transform).mean.kernel.weights[position])
    }
}

impl FittedMean {
    fn new(encoding: &Encoding, training: &TrainingSet<'_>, earlier: Option<&Self>) -> Self {
        let (prior, seen) = Prior::new(encoding, &[], training, &[]);
        // A task that learns from this one asks only for scores, so here a failure counts as the slowest result.
        let mut scores = training.scores.clone();
        scores.resize(training.configs.len(), scores.last().copied().unwrap_or(0.0));
        let values = seen.residuals(&scores);
        let hyperprior = prior.hyperprior(training.transform);
        let (mut kernel, steps) = match earlier {
            Some(earlier) => (earlier.mean.kernel.clone(), SOURCE_REFIT_STEPS),
            None => (hyperprior.median.clone(), SOURCE_FIRST_FIT_STEPS),
        };
        kernel.fit(&hyperprior, &seen.points, &values, steps);
        Self {
            mean: GaussianProcess::new(kernel, seen.points).into_mean(&values),
            variance: training.variance,
            trials: scores.len(),
        }
    }
}
