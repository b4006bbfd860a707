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
//! Where several tasks share a process, a point also has context features `cⱼ`, which describe its task. The first term
//! is then multiplied by a second kernel of the same form on them, and points whose first context feature is equal
//! share an offset of variance [`OFFSET_VARIANCE`].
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
use crate::constants::{NOISE_FLOOR, OFFSET_VARIANCE, SLOPE_JITTER};

/// The covariance function's hyperparameters, all positive. The same shape also holds their gradient, and their prior.
#[derive(Clone, Debug)]
pub(crate) struct GpKernel {
    /// The variance of the rational-quadratic term.
    pub signal: f32,
    /// The variance of the observation noise, as a share of `signal`.
    pub noise: f32,
    /// The ARD weight of each feature. The larger it is, the more that feature matters.
    pub weights: Vec<f32>,
    /// The ARD weight of each context feature. Empty for the model of one task.
    pub context_weights: Vec<f32>,
    /// For each trend, the variance of the slope along it.
    pub slopes: Vec<f32>,
}

impl GpKernel {
    pub(crate) fn noise_variance(&self) -> f32 {
        let unbounded = self.slopes.iter().sum::<f32>() + self.offset_variance();
        self.signal * (self.noise + NOISE_FLOOR) + SLOPE_JITTER * unbounded
    }

    fn offset_variance(&self) -> f32 {
        if self.context_weights.is_empty() { 0.0 } else { OFFSET_VARIANCE }
    }

    /// Where a point's trends begin.
    fn first_trend(&self) -> usize {
        self.weights.len() + self.context_weights.len()
    }

    fn variance(&self, point: &[f32]) -> f32 {
        let trends = self.slopes.iter().zip(&point[self.first_trend()..]);
        self.signal + self.offset_variance() + trends.map(|(slope, trend)| slope * trend * trend).sum::<f32>()
    }

    fn context_correlation(&self, point: &[f32], block: &[Lanes]) -> Lanes {
        simd::correlate(&self.context_weights, &point[self.weights.len()..], &block[self.weights.len()..])
    }

    fn covariance(&self, point: &[f32], block: &[Lanes]) -> Lanes {
        let mut covariance = simd::correlate(&self.weights, point, block).map(|correlation| self.signal * correlation);
        if !self.context_weights.is_empty() {
            let (context, task) = (self.context_correlation(point, block), self.weights.len());
            for lane in 0..LANES {
                let offset = if block[task][lane] == point[task] { OFFSET_VARIANCE } else { 0.0 };
                covariance[lane] = covariance[lane] * context[lane] + offset;
            }
        }
        simd::add_trends(covariance, &self.slopes, &point[self.first_trend()..], &block[self.first_trend()..])
    }

    /// The covariance of `point` with each of `others`.
    fn covariances(&self, point: &[f32], others: &Points) -> Vec<f32> {
        others.blocks().flat_map(|block| self.covariance(point, block)).take(others.len()).collect()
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

impl DualWeights {
    pub(crate) fn values(&self) -> &[f32] {
        &self.0
    }
}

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

    pub(crate) fn kernel(&self) -> &GpKernel {
        &self.kernel
    }

    /// The mean of one output at each of `queries`, which costs far less than the variance.
    pub(crate) fn means(&self, outputs: &DualWeights, queries: &Points) -> Vec<f32> {
        means(&self.kernel, self.points.rows(), outputs, queries)
    }

    /// The same at one point, which would otherwise cost as much as a whole block.
    pub(crate) fn mean_at(&self, outputs: &DualWeights, point: &[f32]) -> f32 {
        self.kernel
            .covariances(point, &self.points)
            .iter()
            .zip(&outputs.0)
            .map(|(covariance, weight)| covariance * weight)
            .sum()
    }

    /// The posterior at each of `queries`. With a `baseline` point, variances are those of the difference from it.
    pub(crate) fn predict<'a, const N: usize>(
        &'a self,
        outputs: [&DualWeights; N],
        queries: &'a Points,
        baseline: Option<&'a [f32]>,
    ) -> Posterior<'a, N> {
        let baseline_row = baseline.map(|baseline| self.kernel.covariances(baseline, &self.points)).unwrap_or_default();
        let (mut means, mut whitened) = (Vec::with_capacity(queries.len()), Vec::new());
        for block in queries.blocks() {
            let mut rows: Vec<Lanes> = self.points.rows().map(|point| self.kernel.covariance(point, block)).collect();
            let negated_means = outputs.map(|outputs| simd::subtract(&[0.0; LANES], &outputs.0, &rows));
            let lanes = 0..LANES.min(queries.len() - means.len());
            means.extend(lanes.map(|lane| std::array::from_fn(|output| -negated_means[output][lane])));
            for (row, shared) in rows.iter_mut().zip(&baseline_row) {
                row.iter_mut().for_each(|covariance| *covariance -= shared);
            }
            simd::solve_lower(&self.lower, self.points.len(), 0, &mut rows);
            whitened.push(rows);
        }
        Posterior { means, kernel: &self.kernel, queries, baseline, whitened }
    }

    /// Keeps only what the mean needs.
    pub(crate) fn into_mean(self, values: &[f32]) -> PosteriorMean {
        PosteriorMean { outputs: self.solve(values), kernel: self.kernel, rows: self.points.into_rows() }
    }
}

/// A process's posterior at some points.
pub(crate) struct Posterior<'a, const N: usize> {
    /// The mean of each output at each point.
    pub means: Vec<[f32; N]>,
    kernel: &'a GpKernel,
    queries: &'a Points,
    baseline: Option<&'a [f32]>,
    /// `L⁻¹k*` for each block of the points.
    whitened: Vec<Vec<Lanes>>,
}

impl<const N: usize> Posterior<'_, N> {
    pub(crate) fn variances(&self) -> Vec<f32> {
        let priors = self.queries.rows().map(|query| self.kernel.variance(query)).collect();
        self.conditioned(self, priors).into_iter().map(|variance| variance.max(0.0)).collect()
    }

    /// The covariance of each point with the one at the same place in `other`. Both have a baseline, or neither.
    pub(crate) fn covariances_with(&self, other: &Self) -> Vec<f32> {
        let blocks: Vec<&[Lanes]> = other.queries.blocks().collect();
        let prior = |(index, query)| self.kernel.covariance(query, blocks[index / LANES])[index % LANES];
        self.conditioned(other, self.queries.rows().enumerate().map(prior).collect())
    }

    fn conditioned(&self, other: &Self, mut covariances: Vec<f32>) -> Vec<f32> {
        if let Some((ours, theirs)) = self.baseline.zip(other.baseline) {
            let mut alone = Points::new(theirs.len());
            alone.push(theirs);
            let between = self.kernel.covariances(ours, &alone)[0];
            let crossed = self.kernel.covariances(ours, other.queries).into_iter();
            let crossed = crossed.zip(self.kernel.covariances(theirs, self.queries));
            covariances.iter_mut().zip(crossed).for_each(|(covariance, (a, b))| *covariance += between - a - b);
        }
        let explained = self.whitened.iter().zip(&other.whitened).flat_map(|(a, b)| simd::sum_of_products(a, b));
        covariances.iter_mut().zip(explained).for_each(|(covariance, explained)| *covariance -= explained);
        covariances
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
        let width = self.kernel.first_trend() + self.kernel.slopes.len();
        means(&self.kernel, self.rows.chunks_exact(width), &self.outputs, queries)
    }
}

fn means<'a>(
    kernel: &GpKernel,
    points: impl Iterator<Item = &'a [f32]> + Clone,
    outputs: &DualWeights,
    queries: &Points,
) -> Vec<f32> {
    let mut rows = Vec::with_capacity(outputs.0.len());
    let block_means = |block| {
        rows.clear();
        rows.extend(points.clone().take(outputs.0.len()).map(|point| kernel.covariance(point, block)));
        simd::subtract(&[0.0; LANES], &outputs.0, &rows).map(|negated| -negated)
    };
    queries.blocks().flat_map(block_means).take(queries.len()).collect()
}
