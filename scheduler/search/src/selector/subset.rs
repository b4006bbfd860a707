//! Chooses the few candidates that serve a family best, where each shape takes its best of them. That is the k-median
//! problem, solved here by greedy additions and then by exchanges.

use super::constants::{FAILURE_RATIO, MIN_CONFIG_GAIN};
use super::estimates::Estimates;

/// What a shape costs that no chosen configuration can serve. It is so high that covering every shape comes first.
const UNSERVED_RATIO: f64 = 1000.0;
const MAX_EXCHANGE_PASSES: usize = 3;

/// The places of the chosen candidates, the most useful first. It stops early where another would gain next to nothing.
pub(super) fn choose(estimates: &Estimates<'_>, stakes: &[f64], max_configs: usize) -> Vec<usize> {
    let all: Vec<usize> = (0..estimates.candidates.len()).collect();
    let mut chosen = greedy(estimates, stakes, &all, max_configs, MIN_CONFIG_GAIN);
    for _ in 0..MAX_EXCHANGE_PASSES {
        let before = chosen.clone();
        for place in 0..chosen.len() {
            let current = chosen.remove(place);
            let options = [&[current], all.as_slice()].concat();
            chosen.insert(place, best_addition(estimates, stakes, &chosen, &options).map_or(current, |(best, _)| best));
        }
        if chosen == before {
            break;
        }
    }
    greedy(estimates, stakes, &chosen, max_configs, 0.0)
}

fn greedy(estimates: &Estimates<'_>, stakes: &[f64], options: &[usize], count: usize, min_gain: f64) -> Vec<usize> {
    let mut chosen = Vec::new();
    while chosen.len() < count
        && let Some((best, gain)) = best_addition(estimates, stakes, &chosen, options)
        && gain > min_gain
    {
        chosen.push(best);
    }
    chosen
}

/// The one of `options` that cuts the weighted cost of `chosen` the most, and that cut. The first wins a tie.
fn best_addition(
    estimates: &Estimates<'_>,
    stakes: &[f64],
    chosen: &[usize],
    options: &[usize],
) -> Option<(usize, f64)> {
    let mut gains = vec![0.0; options.len()];
    for (shape, fits) in estimates.fits.iter().enumerate().filter(|(_, fits)| !fits.is_empty()) {
        let now = best_ratio(estimates, shape, chosen).unwrap_or(UNSERVED_RATIO);
        for (gain, &option) in gains.iter_mut().zip(options) {
            *gain += fits[option].ratio().map_or(0.0, |ratio| stakes[shape] * (now - ratio).max(0.0));
        }
    }
    options.iter().copied().zip(gains).rev().max_by(|a, b| a.1.total_cmp(&b.1))
}

fn best_ratio(estimates: &Estimates<'_>, shape: usize, chosen: &[usize]) -> Option<f64> {
    chosen.iter().filter_map(|&candidate| estimates.fits[shape][candidate].ratio()).reduce(f64::min)
}

/// The family's loss with only `chosen`. A shape that none of them can serve counts as [`FAILURE_RATIO`] times slower.
pub(super) fn loss(estimates: &Estimates<'_>, shares: &[f64], chosen: &[usize]) -> f64 {
    let excess = |shape: usize| {
        best_ratio(estimates, shape, chosen).unwrap_or(FAILURE_RATIO) / estimates.least_ratio(shape) - 1.0
    };
    shares.iter().enumerate().map(|(shape, share)| share * excess(shape)).sum()
}
