//! The expected gain from a task's next trial. Allocation, `auto` patience and the early stop all use this estimate.
//!
//! It is a heuristic model of diminishing returns. It assumes that each doubling of a task's trials cuts the best time
//! by about the same fraction, so that one more trial gains a *scale* `s` divided by the trials so far. Each further
//! trial that finds nothing lowers the estimate. With `n` results (plus [`PRIOR_TRIALS`]) and `k` such trials:
//!
//! ```text
//! g(k) = s · n / (n + k)²                          so g(0) = s / n
//!
//! h    = base + 0.25 · progress + spacing          the scale that the history suggests
//! s₀   = (f · n)^0.7 · h^0.3                       or h alone, where the search gives no forecast f
//! s    = s₀² / √(s₀² + (d / 3)²)                   about s₀ when the drift d is small, and far less when it is not
//! ```
//!
//! | Term | Meaning |
//! | --- | --- |
//! | [`base_scale`] | 4%, less for a task whose configurations all take about the same time, and fading during a stall |
//! | [`progress`] | The cut in the best time over the later half of the history, if that half had a real gain |
//! | [`top_spacing`] | How far the eight fastest results are ahead of the ninth, beyond the noise |
//! | `f` | The gain that the search's own model expects from one more trial |
//!
//! A member of a [joint search](super::family) has `s₀ = f · n`: its few results say less than its family's many.
//!
//! For example, with `s` = 0.1 and `n` = 100, the next trial is expected to cut the best time by 0.1%. With 100
//! trials still open, the one after them is expected to cut it by a quarter of that. Once they are settled they count
//! in `n` instead, and `s` is estimated again.

use tunefleet_common::spec::SearchKind;

use super::constants::{
    BASE_FADE_TRIALS, BASE_PER_GAP, BASE_SCALE, MAX_SCALE_TERM, MIN_BASE_SCALE, MIN_RESULTS_FOR_GAP, MODEL_WEIGHT,
    PRIOR_TRIALS, PROGRESS_WEIGHT, SPACING_PER_DRIFT,
};
use super::noise;
use crate::state::Task;

/// A task's expected cut in its best time, as a fraction of it, for each further trial.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GainEstimate {
    /// `s`: the fraction by which the best time is expected to fall while the trials grow e-fold.
    scale: f64,
    /// `n`: the task's results, plus [`PRIOR_TRIALS`].
    trials: f64,
    /// Whether it rests on a whole family's results, and so can be trusted after a single trial.
    pub(super) is_joint: bool,
}

impl GainEstimate {
    pub(crate) fn of(task: &Task, search: SearchKind) -> Self {
        let trials = task.results() as f64 + PRIOR_TRIALS;
        let by_history = base_scale(task) + PROGRESS_WEIGHT * progress(task) + top_spacing(task);
        let scale = match task.forecast.filter(|_| search == SearchKind::Auto) {
            Some(gain) => (gain * trials).powf(MODEL_WEIGHT) * by_history.powf(1.0 - MODEL_WEIGHT),
            None => by_history,
        };
        Self::under_drift(task, scale, false)
    }

    /// The estimate of a joint search's member, which is its forecast alone. `None` while it has none.
    pub(crate) fn of_member(task: &Task) -> Option<Self> {
        Some(Self::under_drift(task, task.forecast? * (task.results() as f64 + PRIOR_TRIALS), true))
    }

    fn under_drift(task: &Task, scale: f64, is_joint: bool) -> Self {
        let trials = task.results() as f64 + PRIOR_TRIALS;
        // Under drift, the configuration that measures fastest is often not the fastest, so small gains are worth less.
        let drift_noise = drift_noise(task);
        Self {
            scale: if drift_noise > 0.0 { scale * scale / scale.hypot(drift_noise) } else { scale },
            trials,
            is_joint,
        }
    }

    /// `g(k)`: the expected gain from the trial that follows `fruitless` trials with no gain.
    pub(crate) fn after(&self, fruitless: u64) -> f64 {
        self.scale * self.trials / (self.trials + fruitless as f64).powi(2)
    }

    /// The inverse of [`Self::after`]: how many fruitless trials bring the gain down to `threshold`. 0 if it is there
    /// already.
    pub(crate) fn trials_until(&self, threshold: f64) -> u64 {
        ((self.scale * self.trials / threshold).sqrt() - self.trials).ceil() as u64
    }
}

/// The fraction by which the scatter of its samples may move one result: twice the task's typical spread.
fn sample_noise(task: &Task) -> f64 {
    2.0 * task.typical_spread()
}

/// The spacing that drift alone would give the fastest results, if their true times were all equal.
fn drift_noise(task: &Task) -> f64 {
    SPACING_PER_DRIFT * noise::drift(task)
}

/// How much slower the geometric mean of the task's times is than its best, as a difference of logarithms, less the noise. `None` until
/// there are enough results to tell.
pub(super) fn mean_log_gap(task: &Task) -> Option<f64> {
    // The best of many drifting times is the luckiest, so it is off by about the widest gap, and not the median one.
    let noise_floor = sample_noise(task).max(task.spot_checks.max_gap().min(2.0 * noise::drift(task)));
    task.time_stats
        .mean_log_gap()
        .filter(|_| task.time_stats.count() >= MIN_RESULTS_FOR_GAP)
        .map(|gap| gap - noise_floor)
}

/// `clamp(0.1 · mean_log_gap, 0.002, 0.04) / (1 + trials since the last real gain / 256)`.
fn base_scale(task: &Task) -> f64 {
    let since_gain = (task.history.len() - task.anchored_at) as f64;
    let uncapped = mean_log_gap(task).map_or(BASE_SCALE, |gap| BASE_PER_GAP * gap);
    uncapped.clamp(MIN_BASE_SCALE, BASE_SCALE) / (1.0 + since_gain / BASE_FADE_TRIALS)
}

/// The fraction by which the best time fell over the later half of the history; 0 if none of that was a real gain.
fn progress(task: &Task) -> f64 {
    let length = task.history.len();
    match (task.best_ms_after(length / 2), task.best_ms_after(length)) {
        (Some(_), _) if task.anchored_at <= length / 2 => 0.0,
        (Some(before), Some(now)) => (1.0 - now / before).clamp(0.0, MAX_SCALE_TERM),
        _ => MAX_SCALE_TERM,
    }
}

/// How far the fastest results lie apart, beyond the noise. A new best tends to win by about that much, and when the
/// fastest are all alike, the search has probably reached the optimum.
fn top_spacing(task: &Task) -> f64 {
    let noise_floor = sample_noise(task).max(drift_noise(task));
    task.time_stats.top_spacing().map_or(MAX_SCALE_TERM, |spacing| (spacing - noise_floor).clamp(0.0, MAX_SCALE_TERM))
}
