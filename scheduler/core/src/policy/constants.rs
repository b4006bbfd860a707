//! The policies' tuned numbers. Each says how it was chosen, in one of these words:
//!
//! - **Chosen on recordings:** picked by comparing replays of the 15 GPU spaces and four TVM runs that
//!   `docs/benchmarks.md` lists. No data was held out, and the comparisons were not kept, so how much any one value
//!   matters is unknown. To judge a change, run that page's benchmarks before and after it.
//! - **From Ansor:** the value in Ansor's rule, which [`ansor`](super::ansor) describes.
//! - **A judgement:** nothing records that the value was fitted or compared with another.
//!
//! The windows behind the statistics (eight fastest results, seven spot checks) are judgements too. They are in
//! `state`, since applying a fact must not depend on a policy.

// The expected gain, in `gain`.

/// The gain scale of a task that shows no other sign of more to gain. Chosen on recordings.
pub(super) const BASE_SCALE: f64 = 0.04;
/// The base scale is halved after this many trials without a real gain. Chosen on recordings.
pub(super) const BASE_HALF_LIFE: f64 = 256.0;
/// The base scale is at most this fraction of the range of the task's times, so a flat task expects little. Chosen on
/// recordings.
pub(super) const BASE_PER_RANGE: f64 = 0.1;
/// The base scale of the flattest task, which may still hide one fast configuration. Chosen on recordings.
pub(super) const MIN_BASE_SCALE: f64 = 0.002;
/// Fewer valid results than this cannot show that a task is flat. Chosen on recordings.
pub(super) const MIN_RESULTS_FOR_RANGE: u64 = 8;
/// The fraction of the gain over the later half of the history that is expected again. Chosen on recordings.
pub(super) const PROGRESS_WEIGHT: f64 = 0.25;
/// The cap on the progress and the spacing, and the value of either while there are too few results to compute it.
/// Chosen on recordings.
pub(super) const MAX_SCALE_TERM: f64 = 0.5;
/// The exponent of the search's forecast in its geometric mean with the history's scale. Chosen on recordings.
pub(super) const MODEL_WEIGHT: f64 = 0.7;
/// Added to a task's count of results, so that dividing by 1 or 2 does not inflate the gain of its first trials. A
/// judgement.
pub(super) const PRIOR_TRIALS: f64 = 4.0;
/// The spacing of the fastest results that drift alone causes, as a fraction of the drift. Reasoned, not fitted: among
/// many equal times with normal errors, the fastest few lie apart by about a third of their own error. With 1 here,
/// tasks retired that still had much to gain. The simulation's `drift` benchmark shows the effect.
pub(super) const SPACING_PER_DRIFT: f64 = 1.0 / 3.0;

// Allocation, in `allocate` and `ansor`.

/// A task with no valid result goes ahead of the others for at least this many trials. A judgement.
pub(super) const MIN_TRIES_AHEAD: u64 = 8;
/// The rounds over which the backward term looks back. From Ansor.
pub(super) const BACKWARD_ROUNDS: usize = 3;
/// The weight of the backward term; the forward term has the rest. From Ansor.
pub(super) const BACKWARD_WEIGHT: f64 = 0.2;
/// A task is assumed able to reach the best FLOP rate in its group, divided by this. From Ansor.
pub(super) const SIMILARITY_SLACK: f64 = 2.0;

// Retiring a task, in `patience`.

/// A trial is worth making if this many like it, for each of the campaign's tasks, would cut the objective by
/// `min_gain`. Chosen on recordings; 200 and 300 have also been in use. More tunes longer.
pub(super) const PAYBACK_TRIALS: f64 = 250.0;
/// Stands in for a smaller `min_gain`, since with 0 `auto` patience would never run out. A judgement.
pub(super) const MIN_GAIN_FLOOR: f64 = 0.001;
/// `auto` never retires a task within this many trials of a real gain or a revival. A judgement.
pub(super) const MIN_TASK_PATIENCE: u64 = 4;
/// Hysteresis: a stalled task becomes active again only at this multiple of the threshold that retired it, since each
/// return costs another round of finals. A judgement.
pub(super) const REVIVAL_FACTOR: f64 = 1.5;
/// A task whose mean time is within this many `min_gain`s of its best is a dead end. A judgement.
pub(super) const DEAD_END_GAINS: f64 = 5.0;
/// The patience of a dead end, however much it weighs. A judgement.
pub(super) const DEAD_END_PATIENCE: u64 = 32;
/// Under `auto`, a task retires if this many trials all fail. A judgement.
pub(super) const TRIES_FOR_A_VALID_RESULT: u64 = 64;
/// With patience `off`, a task still retires if this many trials all fail. A judgement.
pub(super) const TRIES_WITH_PATIENCE_OFF: u64 = 256;
/// With a fixed `round_size`, a failing task gets at least this many rounds, since its search learns only between
/// rounds. A judgement.
pub(super) const ROUNDS_FOR_A_VALID_RESULT: u64 = 4;

// Ending a campaign, in `stop`.

/// Under `auto`, the campaign's patience is at least this for each active task. A judgement.
pub(super) const TRIALS_PER_ACTIVE_TASK: u64 = 50;
/// Under `auto`, the campaign's patience is at least this in all. A judgement.
pub(super) const MIN_CAMPAIGN_PATIENCE: u64 = 200;

// Costs and rounds, in `cost`, `budget` and `round_size`.

/// The device time assumed for a task that has had no trial. A judgement.
pub(super) const GUESSED_TRIAL_SECONDS: f64 = 0.1;
/// The greatest fraction of a time budget that is kept back for finals. A judgement.
pub(super) const MAX_FINALS_FRACTION: f64 = 0.2;
/// How long a round should take: short enough for fair shares, pause and cancel to act soon, and long enough to hide a
/// message's round trip. A judgement.
pub(super) const ROUND_SECONDS: f64 = 5.0;
/// The largest round that is sized automatically. A judgement.
pub(super) const MAX_ROUND_TRIALS: u64 = 256;
/// Under the model-based search, a round holds one trial for every this many results so far. Early rounds stay small,
/// because each result then changes what the model proposes. A judgement.
pub(super) const MODEL_SEARCH_DIVISOR: u64 = 64;
/// The divisor for random and exhaustive search. They learn nothing from results, so rounds may grow faster. A
/// judgement.
pub(super) const BLIND_SEARCH_DIVISOR: u64 = 4;

// Noise, in `noise`, `spot_check` and `finals`.

/// Two times differ if they lie this many standard errors apart. The usual convention, about 95% for normal errors; not
/// fitted.
pub(super) const STANDARD_ERRORS: f64 = 2.0;
/// A gain above this fraction is real, however widely the samples scatter. A judgement.
pub(super) const MAX_NOISE: f64 = 0.25;
/// The first spot check comes after this many results. A judgement.
pub(super) const FIRST_SPOT_CHECK_AFTER: usize = 16;
/// While drift is suspected, spot checks come this many trials apart. A judgement.
pub(super) const DRIFTING_CHECK_INTERVAL: usize = 4;
/// Once a task has had this many spot checks, they go back to the slow schedule. A judgement.
pub(super) const CHECKS_TO_JUDGE_DRIFT: usize = 5;
/// A spot check picks from this many latest results, whose binaries a measurer probably still has cached. The window
/// was added after the CUDA benchmark showed the cost of compiling older ones again; its size is a judgement.
pub(super) const SPOT_CHECK_WINDOW: usize = 64;
/// At most this many of the fastest configurations enter the finals. A judgement.
pub(super) const MAX_FASTEST_FINALISTS: usize = 4;
/// The third and fourth fastest enter the finals only if within this fraction of the best, plus the noise. A judgement.
pub(super) const FINALS_MARGIN: f64 = 0.1;
/// At most this many configurations enter the finals because they ran at a lower clock than the best. A judgement.
pub(super) const MAX_HANDICAPPED_FINALISTS: usize = 8;
