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
/// After `t` trials without a real gain, the base scale is divided by `1 + t / this`. Chosen on recordings.
pub(super) const BASE_FADE_TRIALS: f64 = 256.0;
/// The base scale is at most this fraction of the gap between the task's best time and the geometric mean of its times,
/// so a flat task expects little. Chosen on recordings.
pub(super) const BASE_PER_GAP: f64 = 0.1;
/// The base scale of the flattest task, which may still hide one fast configuration. Chosen on recordings.
pub(super) const MIN_BASE_SCALE: f64 = 0.002;
/// Fewer valid results than this cannot show that a task is flat. Chosen on recordings.
pub(super) const MIN_RESULTS_FOR_GAP: u64 = 8;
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

// Families, in `family`.

/// For this many trials, a family explores on a few of its shapes. Chosen on the recordings of Triton's matmul.
pub(super) const FAMILY_WARM_UP_TRIALS: u64 = 24;
/// Meanwhile it tries another shape after every so many trials. Chosen on the same recordings.
pub(super) const TRIALS_PER_FIRST_SHAPE: u64 = 8;
/// After that, every second trial is a new shape's first. Chosen on the tables of many shapes.
pub(super) const TRIALS_PER_LATER_SHAPE: u64 = 2;
/// A small budget hurries this, so that every shape has had a trial when this fraction of it is spent. A judgement.
pub(super) const OPENED_BY_FRACTION: f64 = 0.8;
/// Shapes with no valid result go first while they have had less than one in this many of the campaign's trials. A
/// judgement.
pub(super) const FAILING_SHAPES_DIVISOR: u64 = 3;
/// A member with this many results gets a search of its own. A judgement.
pub(super) const OWN_SEARCH_RESULTS: u64 = 48;

// Retiring a task, in `patience`.

/// The 250 in `θ = ε / (250 · T)`: a trial is worth making if, at its expected gain, 250 trials for each task would cut
/// the objective by `min_gain`. Chosen on recordings; 200 and 300 have also been in use. A greater number tunes longer.
pub(super) const PAYBACK_TRIALS: f64 = 250.0;
/// Stands in for a smaller `min_gain`, since with 0 `auto` patience would never run out. A judgement.
pub(super) const MIN_GAIN_FLOOR: f64 = 0.001;
/// `auto` never retires a task within this many trials of a real gain or a revival. A judgement.
pub(super) const MIN_TASK_PATIENCE: u64 = 4;
/// Hysteresis: a stalled task becomes active again only at this multiple of the threshold that retired it, since each
/// return costs another round of finals. A judgement.
pub(super) const REACTIVATION_FACTOR: f64 = 1.5;
/// A task whose geometric mean time is within this many `min_gain`s of its best is a dead end. A judgement.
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
/// The same, where even the shortest finals need more than that. A judgement.
pub(super) const MAX_SHORTEST_FINALS_FRACTION: f64 = 0.5;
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

// Listed configurations, in `listed`.

/// A shape orders its listed configurations by their times on this many of its family's shapes. A judgement.
pub(super) const NEAREST_SHAPES: usize = 4;
/// One that none of those has tried ranks as if it took this many times as long as their fastest. A judgement.
pub(super) const UNTRIED_RATIO: f64 = 1.1;

// Noise, in `noise`, `spot_check` and `finals`.

/// Two times differ if they lie this many standard errors apart. The usual convention, about 95% for normal errors; not
/// fitted.
pub(super) const STANDARD_ERRORS: f64 = 2.0;
/// A gain above this fraction is real, however widely the samples scatter. A judgement. Measurers use the same
/// limit in `Timing::may_tie_with`, so that any winner of a tie has been audited.
pub(super) const MAX_NOISE: f64 = tunefleet_common::outcome::WIDEST_TIE;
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
/// At most this many listed configurations enter repeated finals because they beat the winner's new time. A judgement.
pub(super) const MAX_LISTED_CHALLENGERS: usize = 8;
/// The samples that a finalist gets from a measurer, for a kernel and for a command. Only the estimate of the finals'
/// cost uses them.
pub(super) const FINAL_KERNEL_SAMPLES: f64 = 31.0;
pub(super) const FINAL_COMMAND_SAMPLES: f64 = 7.0;
/// A slow kernel gets only as many as add up to this time, and at least [`MIN_FINAL_SAMPLES`]. The measurer's rule too.
pub(super) const ENOUGH_KERNEL_MS: f64 = 2000.0;
pub(super) const MIN_FINAL_SAMPLES: f64 = 5.0;
/// When time is short, finalists are dropped until each can have this many samples. The fewest whose median survives
/// one disturbance.
pub(super) const SAMPLES_WORTH_A_PLACE: f64 = 3.0;

// Comparing measurers, in `agreement`. The simulation's `measurers` scenarios show the effect of these.

/// Two measurers agree if their times are within this fraction. The finals sort out smaller differences. A judgement.
pub(super) const MIN_BIAS: f64 = 0.05;
/// On a noisy fleet they agree within this multiple of the lower quartile of the other measurers' gaps. For normal
/// errors that is about two standard deviations. Chosen in the simulation, for few false alarms.
pub(super) const BIAS_PER_QUARTILE: f64 = 6.0;
/// A measurer is off when this many of its latest [`COMPARISON_WINDOW`] comparisons disagree alike. A judgement.
pub(super) const COMPARISONS_FOR_A_VERDICT: usize = 4;
pub(super) const COMPARISON_WINDOW: usize = 5;
/// A new measurer is compared with this many others, so that one with the same fault does not clear it. A judgement.
pub(super) const FIRST_PEERS: usize = 2;
/// After that it is compared each time that its results double, within these intervals. A judgement.
pub(super) const MIN_COMPARISON_INTERVAL: u32 = 16;
pub(super) const MAX_COMPARISON_INTERVAL: u32 = 128;
/// The cross-checks that doubts about one measurer may cost, before more of its results earn it more. A judgement.
pub(super) const SPARE_CROSS_CHECKS: u32 = 6;
/// A measurer is set aside when this many of its failures have passed elsewhere. A judgement.
pub(super) const LONE_FAILURES_FOR_A_VERDICT: usize = 3;

// Checking reused results, in `reuse`.

/// How many reused times are measured again. A judgement.
pub(super) const REUSE_SAMPLE: usize = 6;
/// A reused time has moved if it is off by this fraction, plus the noise. A judgement.
pub(super) const MIN_MOVE: f64 = 0.1;
