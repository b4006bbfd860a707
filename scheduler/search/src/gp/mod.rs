//! Gaussian process regression, with zero mean. A point has features `xⱼ` and trends `tᵢ`.
//!
//! ```text
//! k(x, x′) = signal / (1 + d²) + Σᵢ slopesᵢ · tᵢ · t′ᵢ
//!       d² = Σⱼ weightsⱼ · min((xⱼ − x′ⱼ)², 1)
//! ```
//!
//! The first term is a rational-quadratic kernel with `α = 1` and automatic relevance determination (ARD): each feature
//! has its own length scale `ℓⱼ`, and `weightsⱼ = 1 / (2ℓⱼ²)`. The cap of 1 makes all distinct categories equally far
//! apart. For the isotropic form, see
//! <https://scikit-learn.org/stable/modules/generated/sklearn.gaussian_process.kernels.RationalQuadratic.html>.
//!
//! The second term is a linear kernel: a Bayesian linear regression on the trends.
//!
//! With `K = L·Lᵀ` the covariance of the observed points, noise included, `y` their values, and `k*` their covariance
//! with a query `x`:
//!
//! ```text
//! mean(x)     = k*ᵀ · K⁻¹y
//! variance(x) = k(x, x) − ‖L⁻¹k*‖²
//! ```

mod fit;
mod points;
mod simd;
#[cfg(test)]
mod tests;

pub(crate) use self::fit::Hyperprior;
pub(crate) use self::points::Points;
use self::simd::{LANES, Lanes};
use crate::constants::{NOISE_FLOOR, SLOPE_JITTER};

/// The covariance function's hyperparameters, all positive. The same shape also holds their gradient, and their prior.
#[derive(Clone, Debug)]
pub(crate) struct GpKernel {
    /// The variance of the rational-quadratic term.
    pub signal: f32,
    /// The variance of the observation noise, as a share of `signal`.
    pub noise: f32,
    /// The ARD weight of each feature. The larger it is, the more that feature matters.
    pub weights: Vec<f32>,
    /// For each trend, the variance of the slope along it.
    pub slopes: Vec<f32>,
}

impl GpKernel {
    fn noise_variance(&self) -> f32 {
        self.signal * (self.noise + NOISE_FLOOR) + SLOPE_JITTER * self.slopes.iter().sum::<f32>()
    }

    fn variance(&self, point: &[f32]) -> f32 {
        let trends = self.slopes.iter().zip(&point[self.weights.len()..]);
        self.signal + trends.map(|(slope, trend)| slope * trend * trend).sum::<f32>()
    }

    fn covariance(&self, point: &[f32], block: &[Lanes]) -> Lanes {
        let features = self.weights.len();
        let mut covariance = simd::correlate(&self.weights, point, block).map(|correlation| self.signal * correlation);
        for ((slope, trend), column) in self.slopes.iter().zip(&point[features..]).zip(&block[features..]) {
            for lane in 0..LANES {
                covariance[lane] += slope * trend * column[lane];
            }
        }
        covariance
    }
}

/// A Gaussian process conditioned on where its points are, which fixes its variance. Its mean also needs the values
/// there, as [`DualWeights`], so one factorisation serves several outputs.
#[derive(Clone)]
pub(crate) struct GaussianProcess {
    kernel: GpKernel,
    points: Points,
    /// The Cholesky factor `L`, in rows of `points.len()`. Its diagonal holds reciprocals.
    lower: Vec<f32>,
}

/// `K⁻¹y`, for the values `y` at a process's first points.
#[derive(Clone)]
pub(crate) struct DualWeights(Vec<f32>);

impl GaussianProcess {
    pub(crate) fn new(kernel: GpKernel, points: Points) -> Self {
        let (len, noise) = (points.len(), kernel.noise_variance());
        let mut lower = vec![0.0; len * len];
        let mut columns: Vec<Lanes> = Vec::with_capacity(len);
        for (start, block) in (0..).step_by(LANES).zip(points.blocks()) {
            let end = len.min(start + LANES);
            columns.clear();
            for (index, point) in points.rows().enumerate().take(end) {
                let row = index * len;
                let column = simd::subtract(&kernel.covariance(point, block), &lower[row..row + index], &columns);
                if index >= start {
                    lower[row + index] = (column[index - start].max(0.0) + noise).sqrt().recip();
                }
                let mut column = column.map(|value| value * lower[row + index]);
                column[..(index + 1).saturating_sub(start)].fill(0.0);
                for later in start.max(index + 1)..end {
                    lower[later * len + index] = column[later - start];
                }
                columns.push(column);
            }
        }
        Self { kernel, points, lower }
    }

    /// Adds `point`, and factorises the covariance again.
    pub(crate) fn add(&mut self, point: &[f32]) {
        let mut points = self.points.clone();
        points.push(point);
        *self = Self::new(self.kernel.clone(), points);
    }

    /// Solves for `K⁻¹y`, given the `values` of the first points. Any later point counts as observed at its posterior
    /// mean (the kriging believer), so its dual weight is 0.
    pub(crate) fn solve(&self, values: &[f32]) -> DualWeights {
        let mut solved = values.to_vec();
        let row = |index: usize| &self.lower[index * self.points.len()..][..=index];
        for index in 0..solved.len() {
            let known: f32 = row(index).iter().zip(&solved[..index]).map(|(left, right)| left * right).sum();
            solved[index] = (solved[index] - known) * row(index)[index];
        }
        for index in (0..solved.len()).rev() {
            solved[index] *= row(index)[index];
            let value = solved[index];
            solved[..index].iter_mut().zip(row(index)).for_each(|(earlier, entry)| *earlier -= entry * value);
        }
        DualWeights(solved)
    }

    /// The mean of each output at each of `queries`, and the variance.
    pub(crate) fn predict<const N: usize>(&self, outputs: [&DualWeights; N], queries: &Points) -> Vec<([f32; N], f32)> {
        let mut predictions = Vec::with_capacity(queries.len());
        let mut rows = Vec::with_capacity(self.points.len());
        for block in queries.blocks() {
            rows.clear();
            rows.extend(self.points.rows().map(|point| self.kernel.covariance(point, block)));
            let negated_means = outputs.map(|outputs| simd::subtract(&[0.0; LANES], &outputs.0, &rows));
            simd::solve_lower(&self.lower, self.points.len(), 0, &mut rows);
            let explained = simd::sum_of_squares(&rows);
            for lane in 0..LANES.min(queries.len() - predictions.len()) {
                let variance = self.kernel.variance(queries.row(predictions.len())) - explained[lane];
                predictions.push((std::array::from_fn(|output| -negated_means[output][lane]), variance.max(0.0)));
            }
        }
        predictions
    }

    /// Keeps only what the mean needs.
    pub(crate) fn into_mean(self, values: &[f32]) -> PosteriorMean {
        PosteriorMean { outputs: self.solve(values), kernel: self.kernel, rows: self.points.into_rows() }
    }
}

/// A process's posterior mean alone, which needs no Cholesky factor and so far less memory.
pub(crate) struct PosteriorMean {
    pub kernel: GpKernel,
    /// The points, end to end.
    rows: Box<[f32]>,
    outputs: DualWeights,
}

impl PosteriorMean {
    pub(crate) fn at(&self, queries: &Points) -> Vec<f32> {
        let width = self.kernel.weights.len() + self.kernel.slopes.len();
        let mut rows = Vec::with_capacity(self.outputs.0.len());
        let block_means = |block| {
            rows.clear();
            rows.extend(self.rows.chunks_exact(width).map(|point| self.kernel.covariance(point, block)));
            simd::subtract(&[0.0; LANES], &self.outputs.0, &rows).map(|negated| -negated)
        };
        queries.blocks().flat_map(block_means).take(queries.len()).collect()
    }
}
