//! Learns how long configurations take to compile, so that the cheaper of two equal candidates goes first.
//!
//! Compile times grow with tile sizes and unrolling, roughly as a product of powers. So the model is a linear regression
//! of their logarithms on those of the values.

use tunefleet_common::value::Config;

use super::features::Encoding;
use super::regression::{Coefficient, Regression};
use super::training::mean;
use crate::constants::{COMPILE_COST_POWER, COMPILE_NOISE_VARIANCE, COMPILE_SLOPE, MAX_OBSERVATIONS};

pub(crate) struct CompileCost<'a> {
    encoding: &'a Encoding,
    regression: Regression,
}

impl<'a> CompileCost<'a> {
    /// Learns from the latest of `compilations`, each with its positive seconds.
    pub(crate) fn fit(encoding: &'a Encoding, compilations: &[(Config, f32)]) -> Self {
        let latest = &compilations[compilations.len().saturating_sub(MAX_OBSERVATIONS)..];
        let inputs: Vec<f32> = latest.iter().flat_map(|(config, _)| encoding.linear_inputs(config)).collect();
        let logarithms: Vec<f32> = latest.iter().map(|(_, seconds)| seconds.ln()).collect();
        let level = mean(&logarithms);
        let centred: Vec<f32> = logarithms.iter().map(|logarithm| logarithm - level).collect();
        let prior = encoding.linear_prior(Coefficient { mean: 0.0, deviation: 1.0 }, COMPILE_SLOPE, COMPILE_SLOPE);
        Self { encoding, regression: Regression::linear(&prior, &inputs, &centred, COMPILE_NOISE_VARIANCE) }
    }

    /// What a candidate's acquisition value is multiplied by: 1 at the usual compile time, and less for a longer one.
    pub(crate) fn discount(&self, config: &Config) -> f32 {
        (-COMPILE_COST_POWER * self.regression.mean(&self.encoding.linear_inputs(config))).exp()
    }
}
