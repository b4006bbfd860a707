//! Fits a kernel's hyperparameters: a maximum a posteriori estimate, by gradient ascent on their logarithms.
//!
//! For a hyperparameter `θ`, with `a = K⁻¹y`, the derivative of the log posterior density is
//!
//! ```text
//! ½ · trace((a·aᵀ − K⁻¹) · ∂K/∂ln θ) − ln(θ / median) / log_deviation²
//! ```

use super::simd::{self, LANES, Lanes};
use super::{GaussianProcess, GpKernel, Points};
use crate::constants::{NOISE_FLOOR, RPROP_FIRST_STEP, RPROP_GROWTH, RPROP_MAX_STEP, RPROP_SHRINK};

/// An independent log-normal prior on each of a kernel's hyperparameters.
pub(crate) struct Hyperprior {
    /// The median of each hyperparameter.
    pub median: GpKernel,
    /// The standard deviation of each hyperparameter's logarithm.
    pub log_deviation: GpKernel,
}

impl GpKernel {
    fn hyperparameters(&self) -> impl Iterator<Item = f32> {
        [self.signal, self.noise].into_iter().chain(self.weights.iter().chain(&self.slopes).copied())
    }

    pub(super) fn hyperparameters_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        [&mut self.signal, &mut self.noise].into_iter().chain(self.weights.iter_mut().chain(&mut self.slopes))
    }

    /// Takes `steps` of resilient propagation (Rprop), which adapts each step size from the signs of the derivatives
    /// and so needs no line search. Near the optimum, a step is cut to the derivative times the prior's variance.
    pub(crate) fn fit(&mut self, hyperprior: &Hyperprior, points: &Points, values: &[f32], steps: usize) {
        let mut moves = vec![(RPROP_FIRST_STEP, 0.0f32); self.hyperparameters().count()];
        for _ in 0..steps {
            let gradient = GaussianProcess::new(self.clone(), points.clone()).likelihood_gradient(values);
            let priors = hyperprior.median.hyperparameters().zip(hyperprior.log_deviation.hyperparameters());
            for (((value, slope), (median, log_deviation)), (step, last_derivative)) in
                self.hyperparameters_mut().zip(gradient.hyperparameters()).zip(priors).zip(&mut moves)
            {
                let slope = slope - (*value / median).ln() / (log_deviation * log_deviation);
                if slope * *last_derivative < 0.0 {
                    (*step, *last_derivative) = (*step * RPROP_SHRINK, 0.0);
                } else if slope.is_finite() {
                    if *last_derivative != 0.0 {
                        *step = (*step * RPROP_GROWTH).min(RPROP_MAX_STEP);
                    }
                    *value *= (slope * log_deviation * log_deviation).clamp(-*step, *step).exp();
                    *last_derivative = slope;
                }
            }
        }
    }
}

impl GaussianProcess {
    /// The gradient of the log marginal likelihood, with respect to the logarithm of each hyperparameter.
    pub(super) fn likelihood_gradient(&self, values: &[f32]) -> GpKernel {
        let (kernel, len) = (&self.kernel, self.points.len());
        let features = kernel.weights.len();
        let solved = self.solve(values).0;
        let reversed_upper = self.reversed_upper();
        let mut gap_sums = vec![[0.0; LANES]; features];
        let mut slope_sums = vec![[0.0; LANES]; kernel.slopes.len()];
        let (mut signal_sum, mut trace) = ([0.0; LANES], 0.0);
        for (start, block) in (0..).step_by(LANES).zip(self.points.blocks()) {
            let mut own = [0.0; LANES];
            own.iter_mut().zip(&solved[start..]).for_each(|(lane, &value)| *lane = value);
            for (index, inverse) in (start..).zip(self.inverse_block(&reversed_upper, start)) {
                // Pairs below this block stand for their mirror images too.
                let share = if index < start + LANES { 0.5 } else { 1.0 };
                let pull: Lanes = std::array::from_fn(|lane| share * (solved[index] * own[lane] - inverse[lane]));
                if index < len.min(start + LANES) {
                    trace += pull[index - start];
                }
                let point = self.points.row(index);
                let correlation = simd::correlate(&kernel.weights, point, block);
                simd::add_gaps(
                    &mut gap_sums,
                    &std::array::from_fn(|lane| pull[lane] * correlation[lane].powi(2)),
                    point,
                    block,
                );
                (0..LANES).for_each(|lane| signal_sum[lane] += pull[lane] * correlation[lane]);
                for ((sum, trend), column) in slope_sums.iter_mut().zip(&point[features..]).zip(&block[features..]) {
                    (0..LANES).for_each(|lane| sum[lane] += pull[lane] * trend * column[lane]);
                }
            }
        }
        let total = |sum: &Lanes| sum.iter().sum::<f32>();
        GpKernel {
            signal: kernel.signal * (total(&signal_sum) + (kernel.noise + NOISE_FLOOR) * trace),
            noise: kernel.signal * kernel.noise * trace,
            weights: kernel.weights.iter().zip(&gap_sums).map(|(w, sum)| -kernel.signal * w * total(sum)).collect(),
            slopes: kernel.slopes.iter().zip(&slope_sums).map(|(slope, sum)| slope * total(sum)).collect(),
        }
    }

    /// The factor's transpose with rows and columns in reverse order, which is lower triangular again.
    fn reversed_upper(&self) -> Vec<f32> {
        let len = self.points.len();
        let mut reversed = vec![0.0; len * len];
        for row in 0..len {
            for column in 0..=row {
                reversed[(len - 1 - column) * len + len - 1 - row] = self.lower[row * len + column];
            }
        }
        reversed
    }

    /// The inverse covariance, from row `start` down, in the block of columns that begins at `start`.
    fn inverse_block(&self, reversed_upper: &[f32], start: usize) -> Vec<Lanes> {
        let len = self.points.len();
        let mut rows = vec![[0.0; LANES]; len];
        rows[start..].iter_mut().take(LANES).enumerate().for_each(|(lane, row)| row[lane] = 1.0);
        simd::solve_lower(&self.lower, len, start, &mut rows);
        rows.reverse();
        rows.truncate(len - start);
        simd::solve_lower(reversed_upper, len, 0, &mut rows);
        rows.reverse();
        rows
    }
}
