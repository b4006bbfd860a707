//! The inner loops. Each works on a block of points side by side, one in each SIMD lane, which the compiler turns into
//! vector code. No sum is reordered, so every instruction set gives the same bits.

use multiversion::multiversion;

pub(crate) const LANES: usize = 64;

/// One number for each point of a block.
pub(crate) type Lanes = [f32; LANES];

/// `start − Σᵢ coefficientsᵢ · rowsᵢ`.
#[inline(always)]
fn less_combination(mut start: Lanes, coefficients: &[f32], rows: &[Lanes]) -> Lanes {
    for (&coefficient, row) in coefficients.iter().zip(rows) {
        for lane in 0..LANES {
            start[lane] -= coefficient * row[lane];
        }
    }
    start
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn subtract(start: &Lanes, coefficients: &[f32], rows: &[Lanes]) -> Lanes {
    less_combination(*start, coefficients, rows)
}

/// Solves `L x = rows` in place. Row `i` of `L` starts at `i * stride`; its diagonal entry is stored inverted.
/// Rows before `first` must be zero.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn solve_lower(lower: &[f32], stride: usize, first: usize, rows: &mut [Lanes]) {
    for index in first..rows.len() {
        let coefficients = &lower[index * stride..][..=index];
        let mut row = less_combination(rows[index], &coefficients[first..index], &rows[first..index]);
        for value in &mut row {
            *value *= coefficients[index];
        }
        rows[index] = row;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn sum_of_products(left: &[Lanes], right: &[Lanes]) -> Lanes {
    let mut sum = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            sum[lane] += left[lane] * right[lane];
        }
    }
    sum
}

/// The squared gap between two values of a feature. Ordered features lie in 0..=1; categories are whole numbers.
#[inline(always)]
fn gap(left: f32, right: f32) -> f32 {
    let square = (left - right) * (left - right);
    if square < 1.0 { square } else { 1.0 }
}

/// The rational-quadratic correlation `1 / (1 + d²)` of `point` with each point of `block`. It is a mixture of Gaussian
/// kernels of every length scale, so broad trends and fine detail share one set of weights.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn correlate(weights: &[f32], point: &[f32], block: &[Lanes]) -> Lanes {
    let mut distance = [0.0; LANES];
    for ((&weight, &value), column) in weights.iter().zip(point).zip(block) {
        for lane in 0..LANES {
            distance[lane] += weight * gap(value, column[lane]);
        }
    }
    for value in &mut distance {
        *value = 1.0 / (1.0 + *value);
    }
    distance
}

/// Adds, for each feature, the gap between `point` and each point of `block`, times that pair's `factor`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn add_gaps(sums: &mut [Lanes], factor: &Lanes, point: &[f32], block: &[Lanes]) {
    let factor = *factor;
    for ((sum, &value), column) in sums.iter_mut().zip(point).zip(block) {
        for lane in 0..LANES {
            sum[lane] += factor[lane] * gap(value, column[lane]);
        }
    }
}

/// Adds the linear kernel between `point` and each point of `block` to `covariance`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn add_trends(mut covariance: Lanes, slopes: &[f32], point: &[f32], block: &[Lanes]) -> Lanes {
    for ((slope, trend), column) in slopes.iter().zip(point).zip(block) {
        for lane in 0..LANES {
            covariance[lane] += slope * trend * column[lane];
        }
    }
    covariance
}
