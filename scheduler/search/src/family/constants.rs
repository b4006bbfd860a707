//! The tuned constants of a family's search. [`crate::constants`] explains the word that each comment starts with. Here
//! **tuned** means on the nine sizes of Triton's matmul, with and without their sizes. The tables of many shapes were not
//! part of that aim.

use crate::surrogate::Coefficient;

// The scores, and the hyperprior.

/// Tuned. All results with less than this fraction of their member's best speed have one score.
pub(super) const MIN_SPEED: f32 = 0.2;
/// Judgement. The variance of the scores before there are any.
pub(super) const FIRST_VARIANCE: f32 = 0.02;
/// Tuned. The prior median of the signal variance, as a multiple of the scores' variance.
pub(super) const SIGNAL_RATIO: f32 = 1.4;
/// Tuned. The prior medians of the configuration's ARD weights, as a multiple of a lone task's.
pub(super) const CONFIG_WEIGHT_RATIO: f32 = 1.8;
/// Tuned. The prior median of the ARD weight that sets any two members apart, however alike their sizes.
pub(super) const MEMBER_WEIGHT: f32 = 0.06;
/// Tuned. The same where the members have no sizes that differ.
pub(super) const UNSIZED_MEMBER_WEIGHT: f32 = 0.1;
/// Tuned. There, the weight of the difference in the logarithm of their times, over [`TIME_SPAN_DOUBLINGS`].
pub(super) const TIME_WEIGHT: f32 = 5.0;
/// Judgement.
pub(super) const TIME_SPAN_DOUBLINGS: f32 = 12.0;
/// Judgement. The weight that sets two origins apart.
pub(super) const ORIGIN_WEIGHT: f32 = 0.3;
/// Judgement. The weight of a text or a flag.
pub(super) const SIZE_CHOICE_WEIGHT: f32 = 0.1;
/// Tuned. The weight of one doubling of a size.
pub(super) const DOUBLING_WEIGHT: f32 = 0.07;
/// Judgement. The weight of one doubling of two sizes' product.
pub(super) const PRODUCT_DOUBLING_WEIGHT: f32 = 0.01;
/// Judgement. The weight of a size's alignment up to 16, and up to 128.
pub(super) const VECTOR_ALIGNMENT_WEIGHT: f32 = 0.3;
pub(super) const TILE_ALIGNMENT_WEIGHT: f32 = 0.05;
/// Judgement. The prior standard deviation of the logarithm of each of those weights.
pub(super) const CONTEXT_LOG_DEVIATION: f32 = 1.2;
/// Judgement. The prior median of the slope variance along each tile's padding, and its logarithm's deviation.
pub(super) const PADDING_SLOPE_VARIANCE: f32 = 0.03;
pub(super) const PADDING_LOG_DEVIATION: f32 = 2.0;
/// Judgement. The prior of the power of each size in a member's time, which orders the members that have none yet.
pub(super) const TIME_POWER: Coefficient = Coefficient { mean: 0.7, deviation: 0.4 };
/// Judgement. The variance, in doublings, that this power law leaves unexplained.
pub(super) const TIME_NOISE_VARIANCE: f32 = 0.25;

// The models.

/// Tuned. The informative results that a family needs before its model is used.
pub(super) const MIN_RESULTS: usize = 5;
/// Cost bound. The results in one local model.
pub(super) const MAX_LOCAL_RESULTS: usize = 192;
/// Judgement. A model that is short of room takes this many from each member, and leaves the farthest members out.
pub(super) const MIN_RESULTS_PER_MEMBER: usize = 16;
/// Cost bound. The results to which the hyperparameters are fitted.
pub(super) const MAX_FITTED_RESULTS: usize = 384;
/// Judgement. In a family that has more, they come from about this many neighbourhoods.
pub(super) const NEIGHBOURHOODS: usize = 4;
/// Cost bound. The hyperparameters are fitted again once the results have grown by this factor.
pub(super) const REFIT_GROWTH: f32 = 1.08;

// The value of a trial.

/// Tuned. Posterior standard deviations are multiplied by this.
pub(super) const INFLATION: f32 = 1.1;
/// Judgement. A member's variances grow where the model fits its results worse than the others'. That evidence is weighed
/// against this many results that fit as usual.
pub(super) const USUAL_FIT_RESULTS: f32 = 3.0;
/// Judgement. They grow only by what is beyond this factor, which chance alone often gives. With 1, the matmul took longer.
pub(super) const MIN_MISFIT: f32 = 1.75;
/// Judgement. They grow by at most this factor.
pub(super) const MAX_MISFIT: f32 = 9.0;
/// Tuned. How much of what the other members would learn is counted. Each needs a trial of its own to gain from it.
pub(super) const KNOWLEDGE_SHARE: f32 = 0.2;
/// Cost bound. That gain is estimated on this many other members.
pub(super) const SAMPLED_OTHERS: usize = 2;
/// Judgement. A member's first trial goes to the highest score plus this times the logarithm of the chance of success.
pub(super) const FIRST_TRIAL_CAUTION: f32 = 0.5;

// The candidates, and who is rated.

/// Cost bound. The random configurations in a thorough rating.
pub(super) const RANDOM_DRAWS: usize = 50;
/// Cost bound. The mutations in a thorough rating.
pub(super) const MUTANT_DRAWS: usize = 100;
/// Judgement. The fastest configurations of this many of the nearest members are candidates.
pub(super) const STRONG_NEIGHBOURS: usize = 32;
/// Judgement. This many from each.
pub(super) const STRONG_PER_NEIGHBOUR: usize = 3;
/// Cost bound. The candidates that a member keeps from one rating to the next.
pub(super) const MAX_LEADERS: usize = 16;
/// Cost bound. The neighbours that are rated along with a member.
pub(super) const RATED_NEIGHBOURS: usize = 7;
/// Cost bound. How often, after one result, the top forecast is checked by a thorough rating.
pub(super) const TOP_CHECKS: usize = 2;
