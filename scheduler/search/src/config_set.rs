//! A compact set of configurations, such as those that must not be proposed again.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hasher};

use tunefleet_common::value::Config;

/// A set of configurations that keeps eight bytes of each. A clash of fingerprints can only hide an untried
/// configuration: among a million trials of one task, the chance is one in 30 million.
#[derive(Default)]
pub(crate) struct ConfigSet(HashSet<u64, BuildHasherDefault<Unhashed>>);

impl ConfigSet {
    /// Adds `config`, and returns whether it was new.
    pub(crate) fn insert(&mut self, config: &Config) -> bool {
        self.0.insert(fingerprint(config))
    }

    pub(crate) fn extend<'a>(&mut self, configs: impl IntoIterator<Item = &'a Config>) {
        self.0.extend(configs.into_iter().map(fingerprint));
    }

    pub(crate) fn contains(&self, config: &Config) -> bool {
        self.0.contains(&fingerprint(config))
    }
}

pub(crate) fn fingerprint(config: &Config) -> u64 {
    config.0.iter().fold(0, |state, &position| scramble(state ^ u64::from(position)))
}

/// SplitMix64's step: a bijection in which each bit of the input reaches every bit of the output.
pub(crate) fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// Fingerprints are hashes already.
#[derive(Default)]
struct Unhashed(u64);

impl Hasher for Unhashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |state, &byte| scramble(state ^ u64::from(byte)));
    }

    fn write_u64(&mut self, fingerprint: u64) {
        self.0 = fingerprint;
    }
}
