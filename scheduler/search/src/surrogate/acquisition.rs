//! The acquisition function: expected improvement (EI), weighted by the chance of success and the cost of compiling.
//!
//! ```text
//! EI(x) = E[max(Y − y*, 0)] = s · (z·Φ(z) + φ(z))    for Y ~ N(μ(x), s²)
//!     s = inflation · σ(x)
//!     z = (μ(x) − y*) / s
//!  A(x) = p(x)^SUCCESS_CHANCE_POWER · discount(x) · EI(x)
//! ```
//!
//! `φ` and `Φ` are the standard normal density and distribution function. `p(x)` is from [`super::failures`], and the
//! discount from [`super::compile_cost`]. The inflation grows with the trials: a search first follows the broad trend,
//! and later looks for the lone fast configurations that a smooth model does not expect.
//!
//! A failure has no score. It joins the process as an open trial does, which leaves the mean as it is. So a fast
//! configuration next to a limit, where the optimum often lies, is not taken for a slow one.
//!
//! `y*` is a posterior mean rather than the best measurement, which noise flatters. DiceOptim's manual calls this a
//! plug-in: <https://rdrr.io/cran/DiceOptim/man/EI.html>.

use tunefleet_common::value::Config;

use super::compile_cost::CompileCost;
use super::failures::FailureModel;
use super::prior::{Encoded, Prior};
use super::training::TrainingSet;
use crate::constants::{
    FIRST_FIT_STEPS, FIRST_INFLATION, INCUMBENT_CANDIDATES, INFLATION_HALF_TRIALS, LAST_INFLATION, REFIT_GROWTH,
    REFIT_STEPS, SUCCESS_CHANCE_POWER,
};
use crate::gp::{DualWeights, GaussianProcess, GpKernel};

/// The fitted hyperparameters: the only part of a [`Surrogate`] that is kept from one request to the next.
pub(crate) struct FittedKernel {
    kernel: GpKernel,
    /// The length of the task's history at the last fit.
    trials: usize,
}

/// One task's posterior under one transform. It is built anew for each pool of candidates.
pub(crate) struct Surrogate<'a> {
    prior: Prior<'a>,
    process: GaussianProcess,
    /// The dual weights of the residuals `y − m(x)`.
    residuals: DualWeights,
    failures: FailureModel<'a>,
    compile_cost: CompileCost<'a>,
    /// What the posterior's standard deviations are multiplied by.
    inflation: f32,
    /// The incumbent `y*`.
    best_score: f32,
}

impl<'a> Surrogate<'a> {
    /// `seen` holds the `training` configurations, and then the open ones. `trials` is the length of the task's whole
    /// history. `fit` is updated if that has grown enough since the last fit.
    pub(crate) fn new(
        prior: Prior<'a>,
        seen: Encoded,
        training: &TrainingSet<'_>,
        compile_cost: CompileCost<'a>,
        trials: usize,
        fit: &mut Option<FittedKernel>,
    ) -> Self {
        let residuals = seen.residuals(&training.scores);
        let hyperprior = prior.hyperprior(training.transform);
        let steps = if fit.is_none() { FIRST_FIT_STEPS } else { REFIT_STEPS };
        let fit = fit.get_or_insert_with(|| FittedKernel { kernel: hyperprior.median.clone(), trials: 1 });
        if trials as f32 > fit.trials as f32 * REFIT_GROWTH {
            fit.kernel.fit(&hyperprior, &seen.points.first(residuals.len()), &residuals, steps);
            fit.trials = trials;
        }

        let incumbents = seen.points.first(training.successes.min(INCUMBENT_CANDIDATES));
        let process = GaussianProcess::new(fit.kernel.clone(), seen.points);
        let residuals = process.solve(&residuals);
        let has_failed = |(index, &config)| (config, index >= training.successes);
        let results: Vec<(&Config, bool)> = training.configs.iter().enumerate().map(has_failed).collect();
        let failures = FailureModel::fit(prior.encoding, &results, &process);
        // Noise flatters the best measured score, so the incumbent is the best posterior mean.
        let predictions = process.means(&residuals, &incumbents);
        let scores = predictions.iter().zip(&seen.prior_means).map(|(residual, expected)| expected + residual);
        let best_score = scores.reduce(f32::max).unwrap_or(0.0);
        let growth = trials as f32 / (trials as f32 + INFLATION_HALF_TRIALS);
        let inflation = FIRST_INFLATION + growth * (LAST_INFLATION - FIRST_INFLATION);
        Self { prior, process, residuals, failures, compile_cost, inflation, best_score }
    }

    pub(crate) fn encode(&self, configs: &[Config]) -> Encoded {
        self.prior.encode(&configs.iter().collect::<Vec<_>>())
    }

    /// The kriging believer's step: conditions on `encoded`'s point at `index` as if it had been measured at its
    /// posterior mean. The variance near it shrinks, which spreads a batch out.
    pub(crate) fn add_believed(&mut self, encoded: &Encoded, index: usize) {
        self.process.add(encoded.points.row(index));
    }

    /// The acquisition value `A(x)` of each of `configs`, whose encoding is `encoded`.
    pub(crate) fn acquisitions(&self, encoded: &Encoded, configs: &[Config]) -> Vec<f32> {
        let posterior = self.process.predict([&self.residuals, &self.failures.residuals], &encoded.points, None);
        let acquisition = |(index, variance): (usize, f32)| {
            let (config, [residual, failure]) = (&configs[index], posterior.means[index]);
            let gap = encoded.prior_means[index] + residual - self.best_score;
            self.failures.success_chance(config, failure).powf(SUCCESS_CHANCE_POWER)
                * self.compile_cost.discount(config)
                * expected_improvement(gap, self.inflation * variance.sqrt().max(1e-6))
        };
        posterior.variances().into_iter().enumerate().map(acquisition).collect()
    }
}

/// `E[max(X, 0)]` for `X ~ N(mean, deviation²)`. A rational approximation stands in for `Φ`; the result is within 4% of
/// the closed form up to five deviations from 0.
pub(crate) fn expected_improvement(mean: f32, deviation: f32) -> f32 {
    let z = (mean / deviation).abs();
    let density = 0.398_942_3 * (-0.5 * z * z).exp();
    // φ(z) − z·(1 − Φ(z)) ≈ φ(z) / divisor. The divisor is exact in value and slope at 0, and grows as z², as it must.
    mean.max(0.0) + deviation * density / (1.0 + z * (1.2533 + z * (0.5708 + 0.2 * z) / (1.0 + 0.2 * z)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expected_improvement_is_within_four_per_cent_of_the_closed_form() {
        // z·Φ(z) + φ(z)
        for (z, exact) in [(1.0, 1.083_3), (0.0, 0.398_94), (-1.0, 0.083_315), (-3.0, 3.821_5e-4), (-5.0, 5.346e-8)] {
            let ratio = expected_improvement(2.0 * z, 2.0) / (2.0 * exact);
            assert!((ratio - 1.0).abs() < 0.04, "{z}: {ratio}");
        }
    }
}
