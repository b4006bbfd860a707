//! How far a float may be from the right one, where the user has not said.

use std::collections::BTreeSet;

use tunefleet_common::spec::ElementType;

use super::element;
use crate::repeats::median;

/// How many elements of an output are looked at to find its typical magnitude.
const MAGNITUDE_SAMPLES: usize = 4096;
/// Masks are negative and at least this large, as -100 and -1e4 are, or else larger than real values get.
const MIN_NEGATIVE_MASK: f64 = 50.0;
const MIN_POSITIVE_MASK: f64 = 1e8;
/// In an output of fewer elements, large values may stand apart by chance.
const MIN_MASKED_ELEMENTS: usize = 16;
/// The least ratio between a sentinel and the largest real value.
const MIN_GAP: f64 = 2.0;
/// An output may hold several, as where two masks add up.
const MAX_SENTINELS: usize = 4;

/// The default relative tolerance. It leaves room for a long sum in another order, but not for a term that was left out.
pub(super) fn default_relative(element: ElementType) -> f64 {
    match element {
        ElementType::F64 => 1e-10,
        ElementType::F32 => 1e-4,
        ElementType::F16 => 5e-3,
        ElementType::Bf16 => 2e-2,
        _ => 0.0,
    }
}

/// The median magnitude of an output's real values, which scales its absolute tolerance.
///
/// A median ignores a few huge values. But most of an output can be a mask such as -1e9, and a tolerance of 1e5 would
/// then pass anything in the rest. So where the median looks like a sentinel, and a gap parts it from smaller values,
/// those are used in its place. An output that saturates, as `tanh` does at 1, has no such gap.
pub(super) fn typical_magnitude(element: ElementType, bytes: &[u8]) -> f64 {
    if !element.is_float() {
        return 0.0;
    }
    let elements = bytes.chunks_exact(element.bytes());
    let values = |step: usize| elements.clone().step_by(step).map(|bytes| element::float(element, bytes));
    // An odd step does not keep landing in one column of a matrix.
    let step_for = |count: usize| (count / MAGNITUDE_SAMPLES) | 1;
    let mut sample: Vec<f64> = values(step_for(elements.len())).filter(|value| value.is_normal()).collect();
    for _ in 0..MAX_SENTINELS {
        sample.sort_unstable_by(|a, b| a.abs().total_cmp(&b.abs()));
        let Some(middle) = sentinel_magnitude(&sample) else { break };
        // The real values may be too few for the sample to have met any.
        let below = |limit: f64| values(1).filter(move |value| value.is_normal() && value.abs() < limit);
        let least = least_of_cluster(middle, below(middle));
        match below(least).count() {
            // An additive mask has only zeros beside it, and they say nothing of the scale.
            0 if values(1).any(|value| value == 0.0) && is_gap(1.0, least, middle) => return 1.0,
            0 => break,
            count => sample = below(least).step_by(step_for(count)).collect(),
        }
    }
    median(sample.into_iter().map(f64::abs).collect())
}

/// The median magnitude of a sample in that order, if a quarter of it is that one number, or its larger half is masks.
fn sentinel_magnitude(sample: &[f64]) -> Option<f64> {
    let larger_half = &sample[sample.len() / 2..];
    let middle = larger_half.first()?.abs();
    let equal = sample.iter().filter(|value| value.abs() == middle).count();
    let is_mask = |value: &f64| !(-MIN_NEGATIVE_MASK..MIN_POSITIVE_MASK).contains(value);
    let is_constant = equal >= 2 && 4 * equal >= sample.len();
    (is_constant || (sample.len() >= MIN_MASKED_ELEMENTS && larger_half.iter().all(is_mask))).then_some(middle)
}

/// The least magnitude that is reached from `middle` through the `smaller` values without crossing a gap.
fn least_of_cluster(middle: f64, smaller: impl Iterator<Item = f64>) -> f64 {
    // Rounding down to four binary digits leaves a few thousand distinct magnitudes at most. Such bits sort as numbers.
    let rounded: BTreeSet<u64> = smaller.map(|value| value.abs().to_bits() >> 49 << 49).collect();
    let mut least = middle;
    for next in rounded.into_iter().rev().map(f64::from_bits) {
        if is_gap(next, least, middle) {
            break;
        }
        least = next;
    }
    least
}

/// Values thin out towards zero, so the further below `middle` a step lies, the wider it must be to count.
fn is_gap(below: f64, above: f64, middle: f64) -> bool {
    above / below >= MIN_GAP.max(middle / above)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 100,000 floats, each of which `value` gives from its index and a score from 4 to 12.
    fn typical(value: impl Fn(usize, f32) -> f32) -> f64 {
        let values = (0..100_000).map(|index| value(index, 4.0 + (index * 7919 % 1000) as f32 / 125.0));
        typical_magnitude(ElementType::F32, &values.flat_map(f32::to_le_bytes).collect::<Vec<_>>())
    }

    #[test]
    fn no_mask_sets_the_scale_of_the_scores() {
        for scale in [
            typical(|_, score| score),
            typical(|index, score| if index % 3 == 0 { score } else { -1e9 }),
            typical(|index, score| if index % 3 == 0 { score } else { score - 1e4 }),
            typical(|index, score| [score, -1e9, -2e9, f32::MIN, f32::MIN][index % 5]),
            typical(|index, score| if index == 1 { score } else { -1e9 }),
            typical(|index, score| if index % 2 == 0 { score } else { -1e9 }),
            typical(|index, score| if index % 3 == 0 { score } else { score - 100.0 }),
            typical(|index, score| if index % 3 == 0 { score } else { 300.0 * score - 1e4 }),
            typical(|index, score| if index % 3 == 0 { score } else { -1e9 * (index % 64) as f32 }),
            typical(|index, score| if index % 3 == 0 { score } else { 1e9 * score }),
        ] {
            assert!((4.0..=12.0).contains(&scale), "{scale}");
        }
    }

    #[test]
    fn a_mask_beside_zeros_leaves_a_scale_of_one() {
        assert_eq!(typical(|index, _| if index % 3 == 0 { 0.0 } else { -1e9 }), 1.0);
    }

    #[test]
    fn a_saturated_output_and_a_large_negative_one_have_no_sentinel() {
        assert_eq!(typical(|_, score| (3.0 * (score - 8.001)).clamp(-1.0, 1.0)), 1.0);
        assert!(typical(|_, score| -1e4 * (score - 3.9999)) > 3e4);
    }

    #[test]
    fn rounding_residues_do_not_set_the_scale_and_equal_values_do() {
        assert!(typical(|index, score| if index % 3 == 0 { 1e-7 * score } else { score }) > 4.0);
        assert_eq!(typical(|_, _| 720.0), 720.0);
    }
}
