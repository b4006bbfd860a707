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
        let lists = self.weights.iter().chain(&self.context_weights).chain(&self.slopes);
        [self.signal, self.noise].into_iter().chain(lists.copied())
    }

    pub(super) fn hyperparameters_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        let lists = self.weights.iter_mut().chain(&mut self.context_weights).chain(&mut self.slopes);
        [&mut self.signal, &mut self.noise].into_iter().chain(lists)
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
        let (features, first_trend) = (kernel.weights.len(), kernel.first_trend());
        let solved = self.solve(values).0;
        let reversed_upper = self.reversed_upper();
        let mut gap_sums = vec![[0.0; LANES]; features];
        let mut context_sums = vec![[0.0; LANES]; kernel.context_weights.len()];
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
                let context = kernel.context_correlation(point, block);
                let term: Lanes = std::array::from_fn(|lane| pull[lane] * correlation[lane] * context[lane]);
                let times = |factor: &Lanes| std::array::from_fn(|lane| term[lane] * factor[lane]);
                simd::add_gaps(&mut gap_sums, &times(&correlation), point, block);
                simd::add_gaps(&mut context_sums, &times(&context), &point[features..], &block[features..]);
                (0..LANES).for_each(|lane| signal_sum[lane] += term[lane]);
                let trends = point[first_trend..].iter().zip(&block[first_trend..]);
                for (sum, (trend, column)) in slope_sums.iter_mut().zip(trends) {
                    (0..LANES).for_each(|lane| sum[lane] += pull[lane] * trend * column[lane]);
                }
            }
        }
        let total = |sum: &Lanes| sum.iter().sum::<f32>();
        let of_weights = |weights: &[f32], sums: &[Lanes]| {
            weights.iter().zip(sums).map(|(weight, sum)| -kernel.signal * weight * total(sum)).collect()
        };
        GpKernel {
            signal: kernel.signal * (total(&signal_sum) + (kernel.noise + NOISE_FLOOR) * trace),
            noise: kernel.signal * kernel.noise * trace,
            weights: of_weights(&kernel.weights, &gap_sums),
            context_weights: of_weights(&kernel.context_weights, &context_sums),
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
