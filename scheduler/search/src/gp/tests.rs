//! Checks the blocked, single-precision arithmetic against the textbook's, in double precision.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// More than two blocks, and no multiple of one.
const COUNT: usize = 2 * LANES + 9;

fn sample() -> (GpKernel, Points, Vec<f32>) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut points, mut values) = (Points::new(7), Vec::new());
    for _ in 0..COUNT {
        let (category, task) = (rng.random_range(0..4) as f32, rng.random_range(0..3) as f32);
        let point = [rng.random(), rng.random(), category, task, task / 2.0, 1.0, rng.random()];
        values.push((5.0 * point[0]).sin() + 0.2 * category + task * point[1] + point[6] + 0.1 * rng.random::<f32>());
        points.push(&point);
    }
    (
        GpKernel {
            signal: 0.7,
            noise: 0.05,
            weights: vec![2.0, 1.0, 0.3],
            context_weights: vec![0.1, 0.8],
            slopes: vec![0.5, 0.2],
        },
        points,
        values,
    )
}

/// The mean and variance of each value given those before it, by Gaussian elimination.
fn one_step_predictions(kernel: &GpKernel, points: &Points, values: &[f32]) -> Vec<(f64, f64)> {
    let covariance = |a: &[f32], b: &[f32]| {
        let distance: f32 = (0..3).map(|at| kernel.weights[at] * (a[at] - b[at]).powi(2).min(1.0)).sum();
        let apart: f32 = (3..5).map(|at| kernel.context_weights[at - 3] * (a[at] - b[at]).powi(2).min(1.0)).sum();
        let linear = kernel.slopes[0] + kernel.slopes[1] * a[6] * b[6] + OFFSET_VARIANCE * f32::from(a[3] == b[3]);
        f64::from(kernel.signal / (1.0 + distance) / (1.0 + apart) + linear)
    };
    let mut matrix: Vec<Vec<f64>> = points.rows().map(|a| points.rows().map(|b| covariance(a, b)).collect()).collect();
    let mut means = vec![0.0; COUNT];
    for index in 0..COUNT {
        matrix[index][index] += f64::from(kernel.noise_variance());
        let pivot = matrix[index].clone();
        for later in index + 1..COUNT {
            let factor = pivot[later] / pivot[index];
            means[later] += factor * (f64::from(values[index]) - means[index]);
            matrix[later].iter_mut().zip(&pivot).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    (0..COUNT).map(|index| (means[index], matrix[index][index])).collect()
}

#[test]
fn predictions_match_the_textbook() {
    let (kernel, points, values) = sample();
    let (mean, variance) = one_step_predictions(&kernel, &points, &values)[COUNT - 1];
    let process = GaussianProcess::new(kernel.clone(), points.first(COUNT - 1));
    let posterior = process.predict([&process.solve(&values[..COUNT - 1])], &points, None);
    let ([our_mean], our_variance) = (posterior.means[COUNT - 1], posterior.variances()[COUNT - 1]);
    assert!((f64::from(our_mean) - mean).abs() < 1e-3);
    assert!((f64::from(our_variance + kernel.noise_variance()) - variance).abs() < 1e-4);
    assert_eq!(process.into_mean(&values[..COUNT - 1]).at(&points)[COUNT - 1], our_mean);
}

#[test]
fn the_variance_of_a_difference_follows_from_the_covariances() {
    let (kernel, points, values) = sample();
    let process = GaussianProcess::new(kernel, points.first(LANES));
    let (outputs, baseline, mut copies) = (process.solve(&values[..LANES]), points.row(COUNT - 1), Points::new(7));
    (0..COUNT).for_each(|_| copies.push(baseline));
    let [plain, at_baseline] = [&points, &copies].map(|queries| process.predict([&outputs], queries, None));
    let relative = process.predict([&outputs], &points, Some(baseline));
    let (variances, covariances) = (plain.variances(), plain.covariances_with(&at_baseline));
    for (index, (ours, with_itself)) in
        relative.variances().into_iter().zip(relative.covariances_with(&relative)).enumerate()
    {
        let expected = variances[index] + variances[COUNT - 1] - 2.0 * covariances[index];
        assert!((ours - expected).abs() < 1e-4 && (ours - with_itself).abs() < 1e-4, "{index}: {ours}, {expected}");
    }
}

#[test]
fn the_gradient_matches_finite_differences() {
    let (kernel, points, values) = sample();
    let mut gradient = GaussianProcess::new(kernel.clone(), points.clone()).likelihood_gradient(&values);
    for (index, &mut slope) in gradient.hyperparameters_mut().enumerate() {
        let log_likelihood = |step: f32| {
            let mut moved = kernel.clone();
            *moved.hyperparameters_mut().nth(index).unwrap() *= step.exp();
            let predictions = one_step_predictions(&moved, &points, &values).into_iter().zip(&values);
            predictions
                .map(|((mean, variance), &value)| -0.5 * (variance.ln() + (f64::from(value) - mean).powi(2) / variance))
                .sum::<f64>()
        };
        let expected = (log_likelihood(0.02) - log_likelihood(-0.02)) / 0.04;
        assert!((f64::from(slope) - expected).abs() < 0.03 + 0.01 * expected.abs(), "{index}: {slope}, {expected}");
    }
}
