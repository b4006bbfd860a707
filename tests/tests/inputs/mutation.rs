//! Seeded damage to a sound file.

use std::panic::{self, AssertUnwindSafe};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "0", "1", "2", "-1", "0.5", "1e308", "1e-320", "4294967295", "9223372036854775807", "18446744073709551615", "NaN",
    "inf", "null", "true", "[]", "{}", "\"\"", "é", "x",
];
const MARKS: &[u8] = b"\"'\\[]{}(),:=#.-\n\r\0\xff";

/// One change. Most swap a whole word or number, so that the file still parses and reaches the deeper checks.
fn mutate(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
    let (mut words, mut start) = (Vec::new(), 0);
    for run in bytes.chunk_by(|left, right| is_word(left) == is_word(right)) {
        words.extend(is_word(&run[0]).then(|| start..start + run.len()));
        start += run.len();
    }
    let numbers: Vec<_> = words.iter().filter(|word| bytes[word.start].is_ascii_digit()).cloned().collect();
    let (Some(word), Some(other)) = (words.choose(rng).cloned(), words.choose(rng).cloned()) else { return };
    let at = rng.random_range(0..bytes.len());
    let stretch = at..bytes.len().min(at + rng.random_range(1..40));
    let odd_word = WORDS.choose(rng).unwrap().as_bytes().to_vec();
    let (place, new) = match rng.random_range(0..12) {
        0..=4 => (numbers.choose(rng).cloned().unwrap_or(word), odd_word),
        5 | 6 => (word, odd_word),
        7 => (word, bytes[other].to_vec()),
        8 => (at..at + 1, vec![*MARKS.choose(rng).unwrap()]),
        9 => (stretch, Vec::new()),
        10 => (at..at, bytes[stretch].to_vec()),
        _ => (at..bytes.len(), Vec::new()),
    };
    bytes.splice(place, new);
}

/// Gives `read` the sample and then `count` damaged copies. It says whether a file was accepted, and both answers
/// must come up. `TUNEFLEET_FUZZ_FACTOR` multiplies the count, for a longer hunt.
#[track_caller]
pub(crate) fn fuzz(sample: &[u8], count: u64, mut read: impl FnMut(&[u8]) -> bool) {
    assert!(read(sample), "the sample must be sound");
    let count = count * std::env::var("TUNEFLEET_FUZZ_FACTOR").map_or(1, |factor| factor.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..count {
        let (mut rng, mut bytes) = (ChaCha8Rng::seed_from_u64(seed), sample.to_vec());
        (0..=seed % 2).for_each(|_| mutate(&mut bytes, &mut rng));
        match panic::catch_unwind(AssertUnwindSafe(|| read(&bytes))) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(_) => panic!("seed {seed} gave:\n{}", String::from_utf8_lossy(&bytes)),
        }
    }
    assert!((1..count).contains(&accepted), "{accepted} of {count} were accepted");
}
