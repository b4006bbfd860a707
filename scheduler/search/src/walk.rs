//! Random and exhaustive search: a walk through the space that takes no notice of results.

use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::Space;
use tunefleet_common::value::Config;

use crate::config_set::{ConfigSet, scramble};
use crate::observation::{Compilation, Observation};
use crate::search::{Ask, Proposal, Search};

/// After this many repeats in a row, what is left of an unlisted space is taken in order.
const MAX_REPEATS: usize = 1000;

type Configs<'a> = Box<dyn Iterator<Item = Config> + Send + 'a>;

self_cell::self_cell!(
    /// A space together with the iterator that borrows it.
    struct Listing {
        owner: Arc<Space>,
        #[not_covariant]
        dependent: Configs,
    }
);

/// Visits each configuration once. After a restart it takes the same path, and skips those already measured.
pub(crate) struct SpaceWalk {
    path: Box<dyn Iterator<Item = Config> + Send>,
    upcoming: Option<Config>,
    /// The configurations that must not be proposed again: those measured, open or already proposed.
    pub taken: ConfigSet,
}

impl SpaceWalk {
    pub(crate) fn random(space: Arc<Space>, seed: u64) -> Self {
        if let Some(len) = space.listed_len() {
            return Self::along((0..len).map(move |step| space.get(shuffled(step, len, seed))));
        }
        let (mut rng, mut drawn) = (ChaCha8Rng::seed_from_u64(seed), ConfigSet::default());
        let rest = in_order(Arc::clone(&space));
        let draw = move || (0..MAX_REPEATS).map_while(|_| space.sample(&mut rng)).find(|config| drawn.insert(config));
        Self::along(std::iter::from_fn(draw).chain(rest))
    }

    pub(crate) fn exhaustive(space: Arc<Space>) -> Self {
        Self::along(in_order(space))
    }

    fn along(path: impl Iterator<Item = Config> + Send + 'static) -> Self {
        Self { path: Box::new(path.fuse()), upcoming: None, taken: ConfigSet::default() }
    }

    fn is_exhausted(&mut self) -> bool {
        let mut steps = self.upcoming.take().into_iter().chain(&mut self.path);
        self.upcoming = steps.find(|config| !self.taken.contains(config));
        self.upcoming.is_none()
    }

    /// Fills `proposal` up to `count` with the next free configurations, and says whether any are left.
    pub(crate) fn complete(&mut self, mut proposal: Proposal, count: usize) -> Proposal {
        while !self.is_exhausted() && proposal.configs.len() < count {
            self.taken.extend(&self.upcoming);
            proposal.configs.extend(self.upcoming.take());
        }
        proposal.exhausted = self.upcoming.is_none();
        proposal
    }
}

impl Search for SpaceWalk {
    fn tell(&mut self, observation: Observation) {
        self.taken.insert(&observation.config);
    }

    fn tell_compilation(&mut self, compilation: Compilation) {
        self.taken.insert(&compilation.config);
    }

    fn ask(&mut self, ask: Ask<'_>) -> Proposal {
        self.taken.extend(ask.open);
        self.complete(Proposal::default(), ask.count)
    }
}

fn in_order(space: Arc<Space>) -> impl Iterator<Item = Config> + Send {
    let mut listing = Listing::new(space, |space| space.iter());
    std::iter::from_fn(move || listing.with_dependent_mut(|_, configs| configs.next()))
}

/// The place of `index` in a shuffle of `0..len`, which needs no memory: a Feistel network permutes a range of
/// up to four times the length, and is applied until the result falls inside.
fn shuffled(index: usize, len: usize, seed: u64) -> usize {
    let half_bits = (usize::BITS - len.leading_zeros()).div_ceil(2);
    let mask = (1 << half_bits) - 1;
    let mut place = index as u64;
    loop {
        let (mut high, mut low, mut key) = (place >> half_bits, place & mask, seed);
        for _ in 0..6 {
            key = scramble(key);
            (high, low) = (low, high ^ (scramble(key ^ low) & mask));
        }
        place = high << half_bits | low;
        if place < len as u64 {
            return place as usize;
        }
    }
}
