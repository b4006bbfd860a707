//! Numbers as the bytes of an element type.

use half::{bf16, f16};
use tunefleet_common::ids::FileHash;
use tunefleet_common::spec::{ElementType, Fill};
use tunefleet_common::value::Value;

use crate::halt::Halt;

/// An element's bits, in the low bytes of a word.
pub(super) fn bits(element: ElementType, number: f64) -> u64 {
    match element {
        ElementType::F16 => f16::from_f64(number).to_bits().into(),
        ElementType::Bf16 => bf16::from_f64(number).to_bits().into(),
        ElementType::F32 => (number as f32).to_bits().into(),
        ElementType::F64 => number.to_bits(),
        _ => number.floor() as i128 as u64,
    }
}

/// Unlike [`bits`], exact for integers beyond 2^53.
pub(crate) fn scalar_bits(element: ElementType, value: &Value) -> u64 {
    match value {
        Value::Int(int) if !element.is_float() => *int as u64,
        _ => bits(element, value.as_f64().unwrap_or_default()),
    }
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The value of one element of a float type.
pub(super) fn float(element: ElementType, bytes: &[u8]) -> f64 {
    match (element, bytes) {
        (ElementType::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
        (ElementType::F16, _) => f16::from_bits(word(bytes) as u16).to_f64(),
        (ElementType::Bf16, _) => bf16::from_bits(word(bytes) as u16).to_f64(),
        _ => f64::from_bits(word(bytes)),
    }
}

pub(super) fn show(element: ElementType, bytes: &[u8]) -> String {
    let unused_bits = 64 - 8 * bytes.len();
    match element {
        ElementType::F64 => format!("{:?}", float(element, bytes)),
        ElementType::F16 | ElementType::Bf16 | ElementType::F32 => format!("{:?}", float(element, bytes) as f32),
        ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => word(bytes).to_string(),
        _ => ((word(bytes) << unused_bits) as i64 >> unused_bits).to_string(),
    }
}

/// The byte that fills an output before a check: a NaN in every float type, and an unlikely integer.
pub(super) fn poison(element: ElementType) -> u8 {
    if element.is_float() { 0xFF } else { 0xA5 }
}

/// Gives a stored file.
pub(crate) type Fetch<'a> = &'a dyn Fn(&FileHash) -> Result<Vec<u8>, Halt>;

pub(super) fn fill(element: ElementType, fill: &Fill, buffer: &mut [u8], fetch: Fetch<'_>) -> Result<(), Halt> {
    match *fill {
        Fill::Constant(number) => fill_with(element, buffer, |_| number),
        Fill::Random { seed, low, high } => {
            fill_with(element, buffer, |index| (low + (high - low) * uniform(seed, index)).min(high.next_down()));
        }
        Fill::File { hash, offset } => {
            let file = fetch(&hash)?;
            let data = file.get(offset as usize..).filter(|data| data.len() == buffer.len());
            buffer
                .copy_from_slice(data.ok_or_else(|| Halt::Unfit("an input file does not fit its buffer".to_owned()))?);
        }
    }
    Ok(())
}

fn fill_with(element: ElementType, buffer: &mut [u8], number: impl Fn(u64) -> f64) {
    let width = element.bytes();
    for (index, slot) in (0..).zip(buffer.chunks_exact_mut(width)) {
        slot.copy_from_slice(&bits(element, number(index)).to_le_bytes()[..width]);
    }
}

/// Moves each float up or down, at random, by `fraction` of itself.
pub(super) fn perturb(element: ElementType, buffer: &mut [u8], seed: u64, fraction: f64) {
    let width = element.bytes();
    for (index, slot) in (0..).zip(buffer.chunks_exact_mut(width)) {
        let factor = if uniform(!seed, index) < 0.5 { 1.0 - fraction } else { 1.0 + fraction };
        slot.copy_from_slice(&bits(element, factor * float(element, slot)).to_le_bytes()[..width]);
    }
}

/// A number in [0, 1) from SplitMix64, spelled out because inputs must never change with a library's release.
fn uniform(seed: u64, index: u64) -> f64 {
    let mut state = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    state = (state ^ state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    state = (state ^ state >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((state ^ state >> 31) >> 11) as f64 / (1_u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn numbers_survive_each_type() {
        use ElementType::*;
        for (element, number, shown) in [
            (I8, -3.0, "-3"),
            (I64, -3.0, "-3"),
            (U16, 65535.0, "65535"),
            (F16, 1.5, "1.5"),
            (Bf16, -2.0, "-2.0"),
            (F32, 0.1, "0.1"),
            (F64, 0.1, "0.1"),
        ] {
            assert_eq!(show(element, &bits(element, number).to_le_bytes()[..element.bytes()]), shown);
        }
        assert_eq!(scalar_bits(I64, &Value::Int(i64::MAX - 1)), i64::MAX as u64 - 1);
    }

    #[test]
    fn random_integers_cover_their_range_without_its_end() {
        let mut buffer = [0; 1000];
        fill(ElementType::I8, &Fill::Random { seed: 1, low: -2.0, high: 2.0 }, &mut buffer, &|_| unreachable!())
            .unwrap();
        assert_eq!(buffer.iter().map(|&byte| byte as i8).collect::<BTreeSet<_>>(), BTreeSet::from([-2, -1, 0, 1]));
    }

    #[test]
    fn the_random_stream_is_the_published_one() {
        assert_eq!(uniform(0, 0), (0xE220_A839_7B1D_CDAF_u64 >> 11) as f64 / 2_f64.powi(53));
    }
}
