//! The tuned constants of the default search. Those of a family's search and of the selector are in their own modules.
//! Each comment starts with how its value was chosen:
//!
//! - **Tuned**: by an evolution strategy over many constants at once, and then adjusted by hand. Its aim was the mean loss of the
//!   first 40 to 70 trials on the spaces of `docs/benchmarks.md`: the 15, Triton's matmul, and that matmul cut so that its
//!   optimum is at the upper or the lower ends. The aim is noisy and flat, so a value within a third of this may do as well.
//! - **Judgement**: picked while the search was developed on the spaces of `docs/benchmarks.md`, and not
//!   fitted. No sweep of it is recorded, so a nearby value may do as well or better.
//! - **Cost bound**: also a judgement that was not fitted, whose purpose is to limit the CPU time of a proposal.
//!
//! A change to any of them changes the trials that a seed gives. Judge it with this crate's `quality` and `cost`
//! benchmarks, and then with `bench/score.py`.

use crate::surrogate::Coefficient;

// The forecast. `bench/fit_forecast.py` gives 0.325, 0.404 and -0.925 on the 15 public spaces. That fit follows the large,
// early gains, and is many times too high for the smallest forecasts, which decide when to stop. So these fall faster.

/// Judgement, from the fit. `a` in the forecast `a · acquisitionᵇ · trialsᶜ`.
pub(crate) const FORECAST_SCALE: f64 = 1.5;
/// Judgement, from the fit. `b` in the forecast.
pub(crate) const FORECAST_ACQUISITION_POWER: f64 = 0.6;
/// Judgement, from the fit. `c` in the forecast.
pub(crate) const FORECAST_TRIALS_POWER: f64 = -1.1;
/// Judgement. No trial is forecast to cut more than this fraction off the best time.
pub(crate) const MAX_FORECAST: f64 = 0.5;

// The initial design, for a task with no related tasks.

/// Tuned. The results that a task needs before its surrogate is used.
pub(crate) const INITIAL_TRIALS: usize = 5;
/// Judgement. Each initial trial is the best of this many random draws.
pub(crate) const INITIAL_DRAWS: usize = 32;
/// Tuned. In that choice, a size that is not a power of two costs as much as this many parameter values repeated from
/// earlier trials.
pub(crate) const INITIAL_NON_POWER_COST: f32 = 5.0;
/// Tuned. The same for a value at the end of a wide range.
pub(crate) const INITIAL_EDGE_COST: f32 = 30.0;
/// Tuned. The same for a certain failure.
pub(crate) const INITIAL_FAILURE_COST: f32 = 0.5;

// Features, and the prior medians of their ARD weights. A `Rank` feature has the relative weight 1.

/// Tuned. Relative weights are multiplied by this, and divided by the number of varying parameters.
pub(crate) const TOTAL_FEATURE_WEIGHT: f32 = 1.0;
/// Tuned. The relative weight of a `Choice` feature.
pub(crate) const CHOICE_WEIGHT: f32 = 0.5;
/// Tuned. The relative weight of an `Identity` feature.
pub(crate) const IDENTITY_WEIGHT: f32 = 0.08;
/// Tuned. The relative weight of a `PowerOfTwo` feature.
pub(crate) const POWER_OF_TWO_WEIGHT: f32 = 0.55;
/// Tuned. The relative weight of a `TrailingZeros` feature.
pub(crate) const TRAILING_ZEROS_WEIGHT: f32 = 0.7;
/// Tuned. The relative weight of a `Product` or `Ratio` feature, before it is divided by the number of sizes.
pub(crate) const PAIR_WEIGHT: f32 = 9.0;
/// Judgement. The relative weight of the `Rank` of a parameter that is in no such pair, which must stand in for them.
pub(crate) const UNPAIRED_RANK_WEIGHT: f32 = 3.0;
/// Cost bound. A space with more sizes gets no `Product` or `Ratio` features: ten sizes already give 90.
pub(crate) const MAX_MULTIPLIED_SIZES: usize = 10;
/// Judgement. A size whose values span this many doublings has a wide range.
pub(crate) const WIDE_RANGE_DOUBLINGS: f32 = 5.0;
/// Judgement. Any other ordered parameter counts as spanning this many.
pub(crate) const UNSIZED_DOUBLINGS: f32 = 2.0;

// The target transforms.

/// The numbers that define one target transform.
pub(crate) struct TransformShape {
    /// `λ`, the Box-Cox power. Towards 0 the transform becomes the logarithm.
    pub power: f32,
    /// The share of the successes, from the fastest on, that keep scores of their own. The slower ones tie.
    pub uncensored_share: f32,
    /// `ρ`, the share of a score that comes from the result's rank rather than its time.
    pub rank_share: f32,
    /// The assumed variance of the score over the whole space, as a multiple of that among the trials.
    pub signal_ratio: f32,
}

/// Tuned in its power. Spreads the fast results out, and ties the slowest 40%.
pub(crate) const TOP_FOCUSED: TransformShape =
    TransformShape { power: 2.6, uncensored_share: 0.6, rank_share: 0.6, signal_ratio: 1.0 };
/// Tuned in its signal ratio. Nearly logarithmic, and ties only the slowest 10%.
pub(crate) const NEAR_LOG: TransformShape =
    TransformShape { power: 0.2, uncensored_share: 0.9, rank_share: 0.5, signal_ratio: 3.7 };
/// Judgement. At least this many of the fastest results keep scores of their own.
pub(crate) const MIN_UNCENSORED: usize = 5;
/// Judgement. Rank `r` counts as `ln(1 + r / RANK_OFFSET)`, so a smaller offset spreads the first ranks further.
pub(crate) const RANK_OFFSET: f32 = 3.0;
/// Judgement. With transfer priors, only the top-focused transform is used for this many trials: they lead straight to
/// fast configurations, which the near-logarithmic transform barely separates.
pub(crate) const TOP_FOCUSED_ONLY_TRIALS: usize = 12;

// The training set.

/// Cost bound. The results in one model, whose Cholesky factorisation takes cubic time.
pub(crate) const MAX_OBSERVATIONS: usize = 256;
/// Judgement. Of a longer history, this many of the fastest results are kept.
pub(crate) const FASTEST_KEPT: usize = 96;
/// Judgement. This many of the latest results are kept too. A fixed sample of the rest fills the model.
pub(crate) const LATEST_KEPT: usize = 64;
/// Cost bound. Only this many of the latest open trials join the model.
pub(crate) const MAX_OPEN: usize = 128;
/// Judgement. The variance of `n` scores is increased by this divided by `n²`, so that a few equal times do not make the
/// model certain.
pub(crate) const PADDING_VARIANCE: f32 = 0.02;

// The prior mean, and the hyperprior.

/// Tuned. The prior mean falls by this many standard deviations of the scores for each size that is not a power of
/// two. Unused where there are related tasks.
pub(crate) const NON_POWER_PENALTY: f32 = 0.65;
/// Judgement. The variance of the slope along that count, as a share of the scores' variance.
pub(crate) const NON_POWER_SLOPE_VARIANCE: f32 = 0.05;
/// Tuned. The prior mean also falls by this many for each value at the end of a wide range.
pub(crate) const EDGE_PENALTY: f32 = 0.2;
/// Tuned. That penalty has halved after this many trials.
pub(crate) const EDGE_FADE_TRIALS: f32 = 30.0;
/// Tuned. The variance of the slope along the distance from the middle, as a share of the scores' variance.
pub(crate) const EDGE_SLOPE_VARIANCE: f32 = 0.25;
/// Tuned. The same along each ordered parameter.
pub(crate) const OFFSET_SLOPE_VARIANCE: f32 = 0.22;
/// Tuned. An unknown configuration is expected to score this many standard deviations below the mean of the trials.
pub(crate) const PESSIMISM: f32 = 0.7;
/// Tuned. That gap has halved after this many trials.
pub(crate) const PESSIMISM_FADE_TRIALS: f32 = 60.0;
/// Tuned. The variance of that level, as a share of the scores' variance.
pub(crate) const LEVEL_VARIANCE: f32 = 0.13;
/// Tuned. The prior median of the noise variance, as a share of the signal variance.
pub(crate) const MEDIAN_NOISE: f32 = 0.015;
/// Judgement. The prior standard deviation of the logarithm of the signal variance.
pub(crate) const SIGNAL_LOG_DEVIATION: f32 = 0.7;
/// Judgement. The prior standard deviation of the logarithm of the noise share.
pub(crate) const NOISE_LOG_DEVIATION: f32 = 1.2;
/// Tuned. The prior standard deviation of the logarithm of each ARD weight.
pub(crate) const WEIGHT_LOG_DEVIATION: f32 = 1.5;
/// Judgement. The prior standard deviation of the logarithm of each slope variance.
pub(crate) const SLOPE_LOG_DEVIATION: f32 = 0.5;

// Transfer from related tasks, which are called sources.

/// Judgement. A related task with fewer trials gets no model.
pub(crate) const MIN_SOURCE_TRIALS: usize = 6;
/// Judgement. A related task with fewer successful trials gets no model.
pub(crate) const MIN_SOURCE_SUCCESSES: usize = 3;
/// Judgement. This many of a source's fastest configurations become candidates.
pub(crate) const SOURCE_FASTEST_KEPT: usize = 16;
/// Judgement. A source with `n` trials is trusted in proportion to `n / (n + HALF_TRUST_TRIALS)`.
pub(crate) const HALF_TRUST_TRIALS: f32 = 2.0;
/// Judgement. The prior mean of the slope of this task's score along the sources' joint prediction.
pub(crate) const JOINT_SOURCE_SLOPE: f32 = 0.9;
/// Judgement. The prior variance of that slope.
pub(crate) const JOINT_SOURCE_SLOPE_VARIANCE: f32 = 0.07;
/// Judgement. Each source also has a slope of its own, whose variance is this over the number of sources.
pub(crate) const SINGLE_SOURCE_SLOPE_VARIANCE: f32 = 0.3;
/// Judgement. The share of the scores' variance that the sources are expected to leave unexplained.
pub(crate) const UNEXPLAINED_SHARE: f32 = 0.45;
/// Judgement. The scores' variance is estimated as a weighted mean of the task's own and the sources'. The sources'
/// variance has the weight of this many of the task's own trials.
pub(crate) const SOURCE_VARIANCE_TRIALS: f32 = 10.0;
/// Judgement. In the prior median of an ARD weight, the default counts as this many fully trusted sources.
pub(crate) const DEFAULT_WEIGHT_VOTES: f32 = 1.0;
/// Cost bound. A source's model is worth fitting again once its history has grown by this factor.
pub(crate) const RENEWAL_GROWTH: f32 = 1.1;
/// Judgement. With sources, the variances of the bowl's slopes are multiplied by this: the sources know its shape.
pub(crate) const SOURCED_BOWL_SHARE: f32 = 0.2;

// Fitting the hyperparameters by resilient propagation (Rprop). Step sizes are in a hyperparameter's logarithm.

/// Cost bound. The steps of a task's first fit, which starts at the prior medians.
pub(crate) const FIRST_FIT_STEPS: usize = 12;
/// Cost bound. The steps of each later fit, which starts where the last one ended.
pub(crate) const REFIT_STEPS: usize = 5;
/// Cost bound. A task's hyperparameters are fitted again once its history has grown by this factor.
pub(crate) const REFIT_GROWTH: f32 = 1.04;
/// Cost bound. The steps of a source model's first fit.
pub(crate) const SOURCE_FIRST_FIT_STEPS: usize = 16;
/// Cost bound. The steps of each later fit of a source model.
pub(crate) const SOURCE_REFIT_STEPS: usize = 6;
/// Judgement. The step size that each fit starts with.
pub(crate) const RPROP_FIRST_STEP: f32 = 0.25;
/// Judgement. A step size grows by this factor while its derivative keeps its sign.
pub(crate) const RPROP_GROWTH: f32 = 1.3;
/// Judgement. A step size shrinks by this factor when its derivative changes sign.
pub(crate) const RPROP_SHRINK: f32 = 0.5;
/// Judgement. No step size grows past this.
pub(crate) const RPROP_MAX_STEP: f32 = 1.0;
/// Judgement. Jitter: this share of the signal variance is added to the noise, so that the Cholesky factorisation is
/// stable in single precision.
pub(crate) const NOISE_FLOOR: f32 = 2e-4;
/// Judgement. Jitter for the linear part of the kernel, as a share of the sum of the slope variances.
pub(crate) const SLOPE_JITTER: f32 = 2e-5;
/// Tuned on families. The variance of the offset in score that each task has where several share a process.
pub(crate) const OFFSET_VARIANCE: f32 = 0.15;

// The acquisition function.

/// Cost bound. The incumbent is the highest posterior mean among this many of the fastest results.
pub(crate) const INCUMBENT_CANDIDATES: usize = 32;
/// Tuned. Posterior standard deviations are multiplied by this at first.
pub(crate) const FIRST_INFLATION: f32 = 1.0;
/// Tuned. The factor that they approach in a long search. Kernels' times have heavier tails than a normal distribution.
pub(crate) const LAST_INFLATION: f32 = 1.9;
/// Judgement. It is half-way there after this many trials.
pub(crate) const INFLATION_HALF_TRIALS: f32 = 30.0;
/// Judgement. The chance of success is raised to this power, since a smooth model blurs the edge of a failing region.
pub(crate) const SUCCESS_CHANCE_POWER: f32 = 2.0;
/// Judgement. The floor on the chance of success, so that no region is ruled out for good.
pub(crate) const MIN_SUCCESS_CHANCE: f32 = 0.02;

// The failure boundary, whose coefficients are log odds of failing.

/// Judgement. The prior at the middle of the ranges.
pub(crate) const FAILURE_LEVEL: Coefficient = Coefficient { mean: -1.0, deviation: 3.0 };
/// Tuned. The prior for each doubling of a size. Larger values use more of everything that is limited.
pub(crate) const FAILURE_SIZE_SLOPE: Coefficient = Coefficient { mean: 0.15, deviation: 1.0 };
/// Judgement. The prior for half the range of any other parameter.
pub(crate) const FAILURE_OTHER_SLOPE: Coefficient = Coefficient { mean: 0.0, deviation: 1.0 };
/// Tuned. How much of the Gaussian process's correction to the boundary is believed.
pub(crate) const FAILURE_RESIDUAL_SHARE: f32 = 0.7;
/// Cost bound. The steps of a logistic regression's fit.
pub(crate) const NEWTON_STEPS: usize = 6;

// The cost of compiling, whose coefficients are in the natural logarithm of its time.

/// Judgement. A candidate's value is divided by its compile time to this power: at 0.25, one that takes 16 times as long
/// must promise twice as much. It is well below 1 because budgets count trials and GPU time, and compiling is neither.
pub(crate) const COMPILE_COST_POWER: f32 = 0.25;
/// Judgement. The prior for each doubling of a size, or half the range of any other parameter.
pub(crate) const COMPILE_SLOPE: Coefficient = Coefficient { mean: 0.0, deviation: 0.3 };
/// Judgement. The variance that the regression is expected to leave unexplained.
pub(crate) const COMPILE_NOISE_VARIANCE: f32 = 0.25;

// The candidates over which the acquisition function is maximised.

/// Cost bound. The random configurations in each pool.
pub(crate) const RANDOM_DRAWS: usize = 100;
/// Cost bound. The mutations of the fastest measured configurations in each pool.
pub(crate) const MUTANT_DRAWS: usize = 150;
/// Cost bound. The mutations of the best candidates, in the hill-climbing step.
pub(crate) const CLIMBING_DRAWS: usize = 64;
/// Judgement. Mutations start from this many of the best configurations.
pub(crate) const MUTATED_CENTRES: usize = 8;
/// Judgement. This many of the best configurations have their one-parameter neighbours added.
pub(crate) const SCANNED_CENTRES: usize = 3;
/// Cost bound. A configuration with more one-parameter neighbours adds only a sample of this size.
pub(crate) const MAX_NEIGHBOURS: usize = 96;
/// Judgement. In a parameter with more values than this, a mutation's step length is log-uniform, so most steps are
/// short.
pub(crate) const LONG_VALUE_LIST: u32 = 16;
/// Cost bound. This many of the best candidates are carried over to the next pool.
pub(crate) const MAX_CARRIED_OVER: usize = 64;
/// Judgement. A batch is chosen in parts, each from a new pool. A part has at most this many candidates, and at most
/// half of the batch.
pub(crate) const PICKS_PER_POOL: usize = 8;
