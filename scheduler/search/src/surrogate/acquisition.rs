//! The acquisition function: expected improvement (EI), weighted by the chance of success.
//!
//! ```text
//! EI(x) = E[max(Y − y*, 0)] = s · (z·Φ(z) + φ(z))    for Y ~ N(μ(x), s²)
//!     s = DEVIATION_INFLATION · σ(x)
//!     z = (μ(x) − y*) / s
//!  A(x) = p(x)^SUCCESS_CHANCE_POWER · EI(x)
//! ```
//!
//! `φ` and `Φ` are the standard normal density and distribution function. `p(x)` is 1 less a regression of the failure
//! indicator (0 or 1), which uses the same kernel and Cholesky factor as the scores.
//!
//! `y*` is a posterior mean rather than the best measurement, which noise flatters. DiceOptim's manual calls this a
//! plug-in: <https://rdrr.io/cran/DiceOptim/man/EI.html>.

use tunefleet_common::value::Config;

use super::prior::{Encoded, Prior};
use super::training::TrainingSet;
use crate::constants::{
    DEVIATION_INFLATION, FIRST_FIT_STEPS, INCUMBENT_CANDIDATES, MIN_SUCCESS_CHANCE, REFIT_GROWTH, REFIT_STEPS,
    SUCCESS_CHANCE_POWER,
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
    /// The dual weights of the failure indicator: 1 for a failure and 0 for a success, less `failure_rate`.
    failures: DualWeights,
    /// The prior mean of the failure indicator: `failures / (trials + 1)` over the training set.
    failure_rate: f32,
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
        trials: usize,
        fit: &mut Option<FittedKernel>,
    ) -> Self {
        let (told, residuals) = (training.configs.len(), seen.residuals(&training.scores));
        let hyperprior = prior.hyperprior(training.transform);
        let steps = if fit.is_none() { FIRST_FIT_STEPS } else { REFIT_STEPS };
        let fit = fit.get_or_insert_with(|| FittedKernel { kernel: hyperprior.median.clone(), trials: 1 });
        if trials as f32 > fit.trials as f32 * REFIT_GROWTH {
            fit.kernel.fit(&hyperprior, &seen.points.first(told), &residuals, steps);
            fit.trials = trials;
        }

        let incumbents = seen.points.first(training.successes.min(INCUMBENT_CANDIDATES));
        let process = GaussianProcess::new(fit.kernel.clone(), seen.points);
        let residuals = process.solve(&residuals);
        let failure_rate = (told - training.successes) as f32 / (told + 1) as f32;
        let failed = |index| f32::from(index >= training.successes) - failure_rate;
        let failures = process.solve(&(0..told).map(failed).collect::<Vec<_>>());
        // Noise flatters the best measured score, so the incumbent is the best posterior mean.
        let predictions = process.predict([&residuals], &incumbents);
        let scores = predictions.iter().zip(&seen.prior_means).map(|(([residual], _), expected)| expected + residual);
        let best_score = scores.reduce(f32::max).unwrap_or(0.0);
        Self { prior, process, residuals, failures, failure_rate, best_score }
    }

    pub(crate) fn encode(&self, configs: &[Config]) -> Encoded {
        self.prior.encode(&configs.iter().collect::<Vec<_>>())
    }

    /// The kriging believer's step: conditions on `encoded`'s point at `index` as if it had been measured at its
    /// posterior mean. The variance near it shrinks, which spreads a batch out.
    pub(crate) fn add_believed(&mut self, encoded: &Encoded, index: usize) {
        self.process.add(encoded.points.row(index));
    }

    /// The acquisition value `A(x)` of each configuration.
    pub(crate) fn acquisitions(&self, encoded: &Encoded) -> Vec<f32> {
        let predictions = self.process.predict([&self.residuals, &self.failures], &encoded.points);
        let acquisition = |(&([residual, failure], variance), expected): (&([f32; 2], f32), &f32)| {
            let success_chance = (1.0 - self.failure_rate - failure).clamp(MIN_SUCCESS_CHANCE, 1.0);
            success_chance.powf(SUCCESS_CHANCE_POWER)
                * expected_improvement(
                    expected + residual - self.best_score,
                    DEVIATION_INFLATION * variance.sqrt().max(1e-6),
                )
        };
        predictions.iter().zip(&encoded.prior_means).map(acquisition).collect()
    }
}

/// `E[max(X, 0)]` for `X ~ N(mean, deviation²)`. A rational approximation stands in for `Φ`; the result is within 4% of
/// the closed form up to five deviations from 0.
fn expected_improvement(mean: f32, deviation: f32) -> f32 {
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
