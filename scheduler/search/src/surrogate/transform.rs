//! Turns times into the scores that a model learns: a Box-Cox transform of speed, blended with rank and censored.
//!
//! Sort the successes from the fastest, at rank `r = 0`. Those up to rank `R` are uncensored:
//!
//! ```text
//! speed  u = best time / time
//!        b = (u^λ − 1) / λ
//! score  y = (1 − ρ) · b + ρ · b_R · ln(1 + r / RANK_OFFSET) / ln(1 + R / RANK_OFFSET)
//! ```
//!
//! Slower successes get the floor `b_R`. [`TransformShape`] holds `λ`, `ρ` and the share that sets
//! `R`.
//!
//! No one `λ` suits every GPU kernel. Where most configurations are many times too slow, only a logarithm shows a
//! gradient. Near the optimum, those large differences drown the few per cent that matter. So two transforms take
//! turns.

use crate::constants::{MIN_UNCENSORED, NEAR_LOG, RANK_OFFSET, TOP_FOCUSED, TransformShape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetTransform {
    /// Spreads the fast configurations out, and gives all the slow ones one score. See [`TOP_FOCUSED`].
    TopFocused,
    /// Separates nearly all configurations, on nearly a logarithmic scale. See [`NEAR_LOG`].
    NearLog,
}

impl TargetTransform {
    /// The scores of `speeds`, which must descend from 1. The fastest scores 0.
    pub(crate) fn scores(self, speeds: &[f32]) -> Vec<f32> {
        let TransformShape { power, uncensored_share, rank_share, .. } = self.shape();
        let uncensored = ((speeds.len() as f32 * uncensored_share) as usize + 1).max(MIN_UNCENSORED);
        let mut scores: Vec<f32> =
            speeds.iter().take(uncensored).map(|speed| (speed.powf(power) - 1.0) / power).collect();
        let floor = scores.last().copied().unwrap_or(0.0);

        // Part of each score comes from its rank, so that near ties at the top still give a gradient.
        let log_rank = |rank: usize| (rank as f32 / RANK_OFFSET).ln_1p();
        let last_log_rank = log_rank(scores.len().max(2) - 1);
        for (rank, score) in scores.iter_mut().enumerate() {
            *score += rank_share * (floor * log_rank(rank) / last_log_rank - *score);
        }
        scores.resize(speeds.len(), floor);
        scores
    }

    /// See [`TransformShape::signal_ratio`].
    pub(crate) fn signal_ratio(self) -> f32 {
        self.shape().signal_ratio
    }

    fn shape(self) -> TransformShape {
        match self {
            Self::TopFocused => TOP_FOCUSED,
            Self::NearLog => NEAR_LOG,
        }
    }
}
