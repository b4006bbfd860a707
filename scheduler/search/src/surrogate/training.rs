//! Chooses which observations a model learns from, and turns their times into scores.

use tunefleet_common::value::Config;

use super::transform::TargetTransform;
use crate::config_set::fingerprint;
use crate::constants::{FASTEST_KEPT, LATEST_KEPT, MAX_OBSERVATIONS, PADDING_VARIANCE};
use crate::observation::Observation;

/// At most [`MAX_OBSERVATIONS`] of a task's results: the fastest, the latest and a fixed sample of the rest.
pub(crate) struct TrainingSet<'a> {
    /// The measured configurations, fastest first and failures last.
    pub configs: Vec<&'a Config>,
    /// The score `y` of each of `configs` that has a time.
    pub scores: Vec<f32>,
    /// How many of `configs` have a time.
    pub successes: usize,
    /// The variance of `scores`, padded so that it is never 0.
    pub variance: f32,
    pub transform: TargetTransform,
}

impl<'a> TrainingSet<'a> {
    pub(crate) fn select(history: &'a [Observation], transform: TargetTransform) -> Self {
        let time = |index: usize| history[index].time_ms.filter(|&ms| ms > 0.0).unwrap_or(f64::INFINITY);
        let by_time = |left: &usize, right: &usize| time(*left).total_cmp(&time(*right)).then(left.cmp(right));
        let mut chosen: Vec<usize> = (0..history.len()).collect();
        if chosen.len() > MAX_OBSERVATIONS {
            chosen.select_nth_unstable_by(FASTEST_KEPT, by_time);
            let priority =
                |&index: &usize| (index + LATEST_KEPT < history.len(), fingerprint(&history[index].config), index);
            let mut rest: Vec<_> = chosen.split_off(FASTEST_KEPT).iter().map(priority).collect();
            chosen
                .extend(rest.select_nth_unstable(MAX_OBSERVATIONS - FASTEST_KEPT).0.iter().map(|&(_, _, index)| index));
        }
        chosen.sort_unstable_by(by_time);

        let successes = chosen.partition_point(|&index| time(index).is_finite());
        let speeds: Vec<f32> =
            chosen[..successes].iter().map(|&index| (time(chosen[0]) / time(index)) as f32).collect();
        let scores = transform.scores(&speeds);
        let (count, mean) = (scores.len().max(1) as f32, mean(&scores));
        let squares: f32 = scores.iter().map(|score| (score - mean).powi(2)).sum();
        let variance = (squares + PADDING_VARIANCE / count) / count;
        Self {
            configs: chosen.iter().map(|&index| &history[index].config).collect(),
            scores,
            successes,
            variance,
            transform,
        }
    }

    pub(crate) fn fastest(&self, count: usize) -> &[&'a Config] {
        &self.configs[..self.successes.min(count)]
    }
}

/// The arithmetic mean, or 0 for no values.
pub(crate) fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len().max(1) as f32
}
