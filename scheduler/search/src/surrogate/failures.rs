//! Learns where configurations fail, apart from how fast the others are.
//!
//! A kernel usually fails because a product of its parameters passes a limit: the threads of a block, its shared memory,
//! its registers. In the logarithms of the values that limit is a plane, so a logistic regression on them finds it, and
//! carries it on into regions that have had no trial. The Gaussian process then models what the plane leaves unexplained.

use tunefleet_common::value::Config;

use super::features::Encoding;
use super::regression::Regression;
use crate::constants::{
    FAILURE_LEVEL, FAILURE_OTHER_SLOPE, FAILURE_RESIDUAL_SHARE, FAILURE_SIZE_SLOPE, MIN_SUCCESS_CHANCE,
};
use crate::gp::{DualWeights, GaussianProcess};

/// The logistic regression alone.
pub(crate) struct FailureBoundary<'a> {
    encoding: &'a Encoding,
    regression: Regression,
}

impl<'a> FailureBoundary<'a> {
    /// `results` says of each configuration whether it failed.
    pub(crate) fn fit(encoding: &'a Encoding, results: &[(&Config, bool)]) -> Self {
        let inputs: Vec<f32> = results.iter().flat_map(|(config, _)| encoding.linear_inputs(config)).collect();
        let outcomes: Vec<bool> = results.iter().map(|&(_, has_failed)| has_failed).collect();
        let prior = encoding.linear_prior(FAILURE_LEVEL, FAILURE_SIZE_SLOPE, FAILURE_OTHER_SLOPE);
        Self { encoding, regression: Regression::logistic(&prior, &inputs, &outcomes) }
    }

    pub(crate) fn chance_of_failure(&self, config: &Config) -> f32 {
        self.regression.chance(&self.encoding.linear_inputs(config))
    }
}

pub(crate) struct FailureModel<'a> {
    boundary: FailureBoundary<'a>,
    /// The dual weights of the failure indicator (1 or 0) less the boundary's chance of failure.
    pub residuals: DualWeights,
}

impl<'a> FailureModel<'a> {
    /// `results` are those at the first points of `process`, in order.
    pub(crate) fn fit(encoding: &'a Encoding, results: &[(&Config, bool)], process: &GaussianProcess) -> Self {
        let boundary = FailureBoundary::fit(encoding, results);
        let residual =
            |&(config, has_failed): &(&Config, bool)| f32::from(has_failed) - boundary.chance_of_failure(config);
        Self { residuals: process.solve(&results.iter().map(residual).collect::<Vec<_>>()), boundary }
    }

    /// `p(x)`. `residual` is the process's mean of [`Self::residuals`] at `config`.
    pub(crate) fn success_chance(&self, config: &Config, residual: f32) -> f32 {
        let failure_chance = self.boundary.chance_of_failure(config) + FAILURE_RESIDUAL_SHARE * residual;
        (1.0 - failure_chance).clamp(MIN_SUCCESS_CHANCE, 1.0)
    }
}
