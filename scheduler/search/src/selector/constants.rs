//! The selector's constants. All are judgements or cost bounds: none was fitted to data.

/// The configurations from which the few are chosen.
pub(super) const MAX_CANDIDATES: usize = 128;
/// A result votes for its configuration with its speed to this power, so one that is 2% slower counts half.
pub(super) const VOTE_POWER: i32 = 32;
/// In the choice, this fraction of the weight is divided equally among the shapes.
pub(super) const EQUAL_SHARE: f64 = 0.25;
/// Another configuration is added only if it cuts the loss by this much.
pub(super) const MIN_CONFIG_GAIN: f64 = 0.0003;
/// A configuration that fails counts as this many times slower than the best.
pub(super) const FAILURE_RATIO: f64 = 5.0;
/// A prediction beats a measured winner only by its lead in score beyond this.
pub(super) const MIN_PREDICTED_LEAD: f32 = 0.05;
/// A predicted chance of success above this counts as certain.
pub(super) const SAFE_CHANCE: f32 = 0.8;

/// The steps of the hyperparameters' fit.
pub(super) const FIT_STEPS: usize = 20;
/// One local model serves this many shapes, or more where there would otherwise be over [`MAX_MODELS`].
pub(super) const SHAPES_PER_MODEL: usize = 16;
pub(super) const MAX_MODELS: usize = 256;
/// The folds of the cross-validation.
pub(super) const FOLDS: usize = 5;

/// The made-up shapes that the tree learns from.
pub(super) const MADE_UP_SHAPES: usize = 2000;
/// The tuned shapes' part of the examples' weight.
pub(super) const TUNED_WEIGHT: f64 = 0.25;
/// A made-up shape takes each number from another shape with this chance, and each flag or text with the next.
pub(super) const NUMBER_EXCHANGE_CHANCE: f32 = 0.8;
pub(super) const CHOICE_EXCHANGE_CHANCE: f32 = 0.5;
/// It aims up to this many doublings away, and takes the nearest of [`NEARBY_DRAWS`] numbers.
pub(super) const NEARBY_DOUBLINGS: f32 = 1.5;
pub(super) const NEARBY_DRAWS: usize = 16;
/// The tree stays readable.
pub(super) const MAX_LEAVES: usize = 48;
/// A leaf is split only if that cuts the loss by this much.
pub(super) const MIN_SPLIT_GAIN: f64 = 0.0001;
