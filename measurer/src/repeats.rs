//! How many samples a configuration deserves, and what they add up to.

use std::num::NonZeroUsize;

use tunefleet_common::outcome::Timing;

/// How far above the best the fastest sample must be for a clear loser, after one, two and more samples.
const LOSER_MARGINS: [f64; 3] = [0.25, 0.12, 0.05];
/// The standard error, as a fraction of the time, at which more samples stop being worth their cost.
const WANTED_ERROR: f64 = 0.005;
/// The same for a finalist that cannot win. Only the default's time is shown, in the speed-up. A judgement.
const LOSING_FINALIST_ERROR: f64 = 0.02;
/// The fewest samples whose median survives one disturbance.
const ROBUST_SAMPLES: usize = 3;
/// Turns a median absolute deviation into the standard deviation of a normal distribution.
const MAD_TO_SIGMA: f64 = 1.4826;
/// How much less precise a median is than a mean.
const MEDIAN_ERROR_FACTOR: f64 = 1.2533;

#[derive(Clone, Copy, Debug)]
pub struct Repeats {
    /// What even a loser or a slow kernel gets.
    required_samples: usize,
    min_samples: usize,
    max_samples: usize,
    /// How many samples each finalist gets while it has a close rival.
    final_samples: usize,
    /// Once the samples add up to this time, [`ROBUST_SAMPLES`] of them will do, so that a slow kernel is not run 25 times.
    enough_ms: f64,
}

impl Repeats {
    /// For samples that cost no more than the kernel itself.
    pub const KERNEL: Self =
        Self { required_samples: 1, min_samples: 5, max_samples: 25, final_samples: 31, enough_ms: 2000.0 };
    /// For samples that each cost a process.
    pub(crate) const PROCESS: Self =
        Self { required_samples: 1, min_samples: 3, max_samples: 5, final_samples: 7, enough_ms: 10_000.0 };

    /// These rules, but with no configuration getting fewer than `samples`.
    pub(crate) fn at_least(self, samples: NonZeroUsize) -> Self {
        let required_samples = samples.get();
        Self {
            required_samples,
            min_samples: self.min_samples.max(required_samples),
            final_samples: self.final_samples.max(required_samples),
            ..self
        }
    }

    /// Whether a trial can end with these samples, when the task's best time is `best_ms`.
    pub fn settles_trial(&self, samples_ms: &[f64], best_ms: Option<f64>) -> bool {
        let count = samples_ms.len();
        if count < self.required_samples {
            return false;
        }
        if count >= self.max_samples || self.took_long(samples_ms) {
            return true;
        }
        let spread = spread(samples_ms);
        // Noise only adds time, so a loser is judged by its fastest sample, and by a wider margin if its samples scatter.
        let fastest = samples_ms.iter().copied().fold(f64::INFINITY, f64::min);
        let margin = LOSER_MARGINS[count.min(LOSER_MARGINS.len()) - 1].max(spread);
        if best_ms.is_some_and(|best| fastest > best * (1.0 + margin)) {
            return true;
        }
        self.is_known_to(samples_ms, WANTED_ERROR)
    }

    fn is_known_to(&self, samples_ms: &[f64], error: f64) -> bool {
        let count = samples_ms.len();
        count >= self.min_samples && MEDIAN_ERROR_FACTOR * spread(samples_ms) / (count as f64).sqrt() <= error
    }

    /// Which finalists get another sample, given those that each has. The finals are over when none does.
    ///
    /// Those that may tie with the fastest are sampled in full, and together. Any other, and a fastest with no such rival,
    /// is sampled only until its own time is known.
    pub fn finalists_to_sample(&self, samples_ms: &[&[f64]]) -> Vec<bool> {
        if samples_ms.iter().any(|samples| samples.len() < self.min_samples) {
            return vec![true; samples_ms.len()];
        }
        let timings: Vec<Timing> = samples_ms.iter().map(|samples| summarise(samples)).collect();
        let Some(&fastest) = timings.iter().min_by(|a, b| a.time_ms.total_cmp(&b.time_ms)) else { return Vec::new() };
        let finalists = || samples_ms.iter().zip(&timings);
        let close = || finalists().filter(|(_, timing)| timing.may_tie_with(fastest)).map(|(samples, _)| *samples);
        let is_contested = close().count() > 1;
        let is_settled =
            |samples| self.settles_final(samples) || (!is_contested && self.is_known_to(samples, WANTED_ERROR));
        let samples_close = !close().all(is_settled);
        let wants_more = |(samples, timing): (&&[f64], &Timing)| {
            if timing.may_tie_with(fastest) {
                samples_close
            } else {
                !self.settles_final(samples) && !self.is_known_to(samples, LOSING_FINALIST_ERROR)
            }
        };
        finalists().map(wants_more).collect()
    }

    /// Whether a finalist has been sampled in full.
    pub fn settles_final(&self, samples_ms: &[f64]) -> bool {
        samples_ms.len() >= self.final_samples || (samples_ms.len() >= self.min_samples && self.took_long(samples_ms))
    }

    fn took_long(&self, samples_ms: &[f64]) -> bool {
        samples_ms.len() >= ROBUST_SAMPLES && samples_ms.iter().sum::<f64>() >= self.enough_ms
    }
}

/// The time that some positive samples stand for.
pub fn summarise(samples_ms: &[f64]) -> Timing {
    Timing {
        time_ms: median(samples_ms.to_vec()),
        spread: spread(samples_ms),
        samples: samples_ms.len() as u32,
        clock_mhz: None,
    }
}

/// A robust standard deviation, as a fraction of the median.
pub(crate) fn spread(samples_ms: &[f64]) -> f64 {
    if samples_ms.len() < 2 {
        return 0.0;
    }
    let middle = median(samples_ms.to_vec());
    MAD_TO_SIGMA * (median(samples_ms.iter().map(|sample| (sample - middle).abs()).collect()) / middle)
}

/// 0 for no numbers.
pub(crate) fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_unstable_by(f64::total_cmp);
    match numbers.len() {
        0 => 0.0,
        count => numbers[(count - 1) / 2].midpoint(numbers[count / 2]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples that a trial takes from an endless repetition of `pattern`.
    fn taken(rules: Repeats, pattern: &[f64], best_ms: Option<f64>) -> Vec<f64> {
        let mut samples = Vec::new();
        while !rules.settles_trial(&samples, best_ms) {
            samples.push(pattern[samples.len() % pattern.len()]);
        }
        samples
    }

    #[test]
    fn the_clearer_the_loser_the_fewer_its_runs() {
        let runs = |time_ms| taken(Repeats::KERNEL, &[time_ms], Some(1.0)).len();
        assert_eq!([3.0, 1.3, 1.2, 1.08, 1.02, 0.5].map(runs), [1, 1, 2, 3, 5, 5]);
    }

    #[test]
    fn the_first_configuration_is_a_contender() {
        assert_eq!(taken(Repeats::KERNEL, &[9.0], None).len(), 5);
    }

    #[test]
    fn a_noisy_contender_gets_more_runs_up_to_a_limit() {
        let noisy = [1.0, 1.1, 0.9, 1.2, 0.95];
        assert_eq!(taken(Repeats::KERNEL, &noisy, Some(1.0)).len(), 25);
        assert_eq!(taken(Repeats::PROCESS, &noisy, Some(1.0)).len(), 5);
    }

    #[test]
    fn disturbances_neither_condemn_a_contender_nor_move_its_time() {
        let samples = taken(Repeats::KERNEL, &[1.2, 0.9, 40.0, 0.9, 0.9], Some(1.0));
        assert_eq!(summarise(&samples), Timing { time_ms: 0.9, spread: 0.0, samples: 5, clock_mhz: None });
    }

    #[test]
    fn one_lucky_sample_does_not_make_a_winner() {
        assert_eq!(summarise(&taken(Repeats::KERNEL, &[0.1, 1.0, 1.0, 1.0, 1.0], Some(1.0))).time_ms, 1.0);
    }

    #[test]
    fn slow_kernels_get_a_robust_few() {
        assert_eq!(taken(Repeats::KERNEL, &[5000.0, 6000.0, 7000.0], None).len(), 3);
        assert!(!Repeats::KERNEL.settles_final(&[5000.0; 4]));
        assert!(Repeats::KERNEL.settles_final(&[5000.0; 5]));
        assert!(!Repeats::KERNEL.settles_final(&[1.0; 30]));
    }

    #[test]
    fn only_finalists_that_may_tie_are_sampled_in_full() {
        let taken = |patterns: &[&[f64]]| {
            let mut samples = vec![Vec::new(); patterns.len()];
            loop {
                let wanted = Repeats::KERNEL.finalists_to_sample(&Vec::from_iter(samples.iter().map(Vec::as_slice)));
                if !wanted.contains(&true) {
                    return Vec::from_iter(samples.iter().map(Vec::len));
                }
                for place in (0..patterns.len()).filter(|&place| wanted[place]) {
                    let next = patterns[place][samples[place].len() % patterns[place].len()];
                    samples[place].push(next);
                }
            }
        };
        assert_eq!(taken(&[&[1.0]]), [5]);
        assert_eq!(taken(&[&[1.0], &[1.1], &[3.0]]), [5, 5, 5]);
        assert_eq!(taken(&[&[1.0], &[1.03], &[3.0]]), [31, 31, 5]);
        assert_eq!(taken(&[&[1.0, 1.2, 0.8], &[1.1, 1.3, 0.9]]), [31, 31], "noise widens a tie");
        assert_eq!(taken(&[&[1.0, 1.1, 0.9], &[3.0]]), [31, 5], "a winner's time must be known");
    }

    #[test]
    fn spread_is_relative_and_zero_for_one_sample() {
        assert_eq!(spread(&[3.0]), 0.0);
        assert!((spread(&[9.0, 10.0, 11.0]) - 0.14826).abs() < 1e-9);
    }
}
