//! How far a float may be from the right one, where the user has not said.

use tunefleet_common::spec::ElementType;

use super::element;
use crate::repeats::median;

/// How many elements of an output are looked at to find its typical magnitude.
const MAGNITUDE_SAMPLES: usize = 4096;
/// Values this close to each other, as a fraction, may be one sentinel. `score - 1e4` is not always the same number.
const SENTINEL_WIDTH: f64 = 0.005;
/// A sentinel is at least this many times the size of the real values.
const SENTINEL_FACTOR: f64 = 8.0;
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
/// then pass anything in the rest. So where the median is one of many nearly equal values, and far smaller ones exist,
/// those are used in its place.
pub(super) fn typical_magnitude(element: ElementType, bytes: &[u8]) -> f64 {
    if !element.is_float() {
        return 0.0;
    }
    let elements = bytes.chunks_exact(element.bytes());
    let magnitudes = |step: usize| {
        let magnitudes = elements.clone().step_by(step).map(|bytes| element::float(element, bytes).abs());
        magnitudes.filter(|magnitude| magnitude.is_normal())
    };
    // An odd step does not keep landing in one column of a matrix.
    let step_for = |count: usize| (count / MAGNITUDE_SAMPLES) | 1;
    let mut sample: Vec<f64> = magnitudes(step_for(elements.len())).collect();
    for _ in 0..MAX_SENTINELS {
        sample.sort_unstable_by(f64::total_cmp);
        let Some(&middle) = sample.get(sample.len() / 2) else { break };
        let alike = sample.iter().filter(|magnitude| (*magnitude / middle - 1.0).abs() <= SENTINEL_WIDTH).count();
        if alike < 2 || 4 * alike < sample.len() {
            break;
        }
        // The real values may be too few for the sample to have met any.
        let smaller = || magnitudes(1).filter(|magnitude| magnitude * SENTINEL_FACTOR < middle);
        match smaller().count() {
            0 => break,
            count => sample = smaller().step_by(step_for(count)).collect(),
        }
    }
    median(sample)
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
        ] {
            assert!((4.0..=12.0).contains(&scale), "{scale}");
        }
    }

    #[test]
    fn rounding_residues_do_not_set_the_scale_and_equal_values_do() {
        assert!(typical(|index, score| if index % 3 == 0 { 1e-7 * score } else { score }) > 4.0);
        assert_eq!(typical(|_, _| 720.0), 720.0);
    }
}
