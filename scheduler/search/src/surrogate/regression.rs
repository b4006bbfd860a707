//! Bayesian linear and logistic regression on a few inputs, with an independent normal prior on each coefficient.
//!
//! Both are fitted by Newton's method, which for a linear regression is exact in one step. For the logistic one, the
//! inverse of the last Hessian is the posterior covariance (Laplace's approximation).

use crate::constants::NEWTON_STEPS;

/// The normal prior of one coefficient.
#[derive(Clone, Copy)]
pub(crate) struct Coefficient {
    pub mean: f32,
    pub deviation: f32,
}

/// The posterior of a regression's coefficients.
pub(crate) struct Regression {
    coefficients: Vec<f32>,
    /// The Cholesky factor of the posterior precision, row by row.
    lower: Vec<f32>,
}

impl Regression {
    /// `inputs` holds one row for each of `values`, end to end.
    pub(crate) fn linear(prior: &[Coefficient], inputs: &[f32], values: &[f32], noise_variance: f32) -> Self {
        Self::fit(prior, inputs, 1, |row, linear| ((values[row] - linear) / noise_variance, noise_variance.recip()))
    }

    pub(crate) fn logistic(prior: &[Coefficient], inputs: &[f32], outcomes: &[bool]) -> Self {
        Self::fit(prior, inputs, NEWTON_STEPS, |row, linear| {
            let chance = sigmoid(linear);
            // The floor keeps a step short where the outcome is confidently mispredicted, so that it cannot overshoot.
            let error = f32::from(outcomes[row]) - chance;
            (error, (chance * (1.0 - chance)).max(0.25 * error.abs()))
        })
    }

    /// `derivatives` gives the slope and the negated curvature of a row's log likelihood, at a linear prediction.
    fn fit(
        prior: &[Coefficient],
        inputs: &[f32],
        steps: usize,
        derivatives: impl Fn(usize, f32) -> (f32, f32),
    ) -> Self {
        let width = prior.len();
        let mut fit = Self { coefficients: prior.iter().map(|one| one.mean).collect(), lower: Vec::new() };
        for _ in 0..steps {
            let (mut gradient, mut hessian) = (vec![0.0; width], vec![0.0; width * width]);
            for (index, (one, coefficient)) in prior.iter().zip(&fit.coefficients).enumerate() {
                hessian[index * width + index] = one.deviation.powi(-2);
                gradient[index] = (one.mean - coefficient) * one.deviation.powi(-2);
            }
            for (index, row) in inputs.chunks_exact(width).enumerate() {
                let (slope, curvature) = derivatives(index, fit.mean(row));
                for (first, &input) in row.iter().enumerate().filter(|(_, input)| **input != 0.0) {
                    gradient[first] += slope * input;
                    let entries = hessian[first * width..].iter_mut().zip(&row[..=first]);
                    entries.for_each(|(entry, other)| *entry += curvature * input * other);
                }
            }
            fit.lower = cholesky(hessian, width);
            let mut step = fit.solve_lower(&gradient);
            for index in (0..width).rev() {
                let known: f32 = (index + 1..width).map(|later| fit.lower[later * width + index] * step[later]).sum();
                step[index] = (step[index] - known) / fit.lower[index * width + index];
                fit.coefficients[index] += step[index];
            }
        }
        fit
    }

    fn solve_lower(&self, values: &[f32]) -> Vec<f32> {
        let mut solved = Vec::with_capacity(values.len());
        for (index, (row, value)) in self.lower.chunks_exact(values.len()).zip(values).enumerate() {
            solved.push((value - dot(row, &solved)) / row[index]);
        }
        solved
    }

    /// The posterior mean of the linear prediction.
    pub(crate) fn mean(&self, row: &[f32]) -> f32 {
        dot(&self.coefficients, row)
    }

    /// The chance of a true outcome, drawn towards a half where the coefficients are uncertain (the probit approximation).
    pub(crate) fn chance(&self, row: &[f32]) -> f32 {
        let solved = self.solve_lower(row);
        sigmoid(self.mean(row) / (1.0 + std::f32::consts::FRAC_PI_8 * dot(&solved, &solved)).sqrt())
    }
}

/// Factorises in place, reading only the lower triangle.
fn cholesky(mut matrix: Vec<f32>, width: usize) -> Vec<f32> {
    for row in 0..width {
        for column in 0..=row {
            let rest = matrix[row * width + column] - dot(&matrix[row * width..][..column], &matrix[column * width..]);
            matrix[row * width + column] =
                if column == row { rest.max(1e-6).sqrt() } else { rest / matrix[column * width + column] };
        }
    }
    matrix
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn sigmoid(linear: f32) -> f32 {
    1.0 / (1.0 + (-linear).exp())
}
