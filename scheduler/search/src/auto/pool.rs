//! Gathers the candidates that the model scores. It never lists the space, so its cost is the same for any size.

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::Space;
use tunefleet_common::value::Config;

use crate::config_set::ConfigSet;
use crate::constants::{LONG_VALUE_LIST, MAX_NEIGHBOURS};

pub(crate) struct CandidatePool<'a> {
    space: &'a Space,
    taken: &'a ConfigSet,
    rng: &'a mut ChaCha8Rng,
    /// The index and the number of values of each parameter that has several.
    varying: Vec<(usize, u32)>,
    /// Every configuration offered to this pool so far, valid or not.
    seen: ConfigSet,
    /// The candidates accepted since the last [`Self::drain`].
    fresh: Vec<Config>,
}

impl<'a> CandidatePool<'a> {
    pub(crate) fn new(space: &'a Space, taken: &'a ConfigSet, rng: &'a mut ChaCha8Rng) -> Self {
        let counts = space.parameters().iter().map(|parameter| parameter.values.len() as u32);
        let varying = counts.enumerate().filter(|&(_, count)| count > 1).collect();
        Self { space, taken, rng, varying, seen: ConfigSet::default(), fresh: Vec::new() }
    }

    /// Takes the valid, untried candidates that were added since the last call. No candidate is returned twice.
    pub(crate) fn drain(&mut self) -> Vec<Config> {
        std::mem::take(&mut self.fresh)
    }

    pub(crate) fn add(&mut self, config: &Config) {
        if self.seen.insert(config) && !self.taken.contains(config) && self.space.contains(config) {
            self.fresh.push(config.clone());
        }
    }

    pub(crate) fn add_random(&mut self, draws: usize) {
        let drawn = (0..draws).map_while(|_| self.space.sample(self.rng));
        self.fresh.extend(drawn.filter(|config| self.seen.insert(config) && !self.taken.contains(config)));
    }

    /// Adds the configurations that differ from `centre` in one parameter.
    pub(crate) fn add_neighbours(&mut self, centre: &Config) {
        if self.varying.iter().map(|&(_, count)| count as usize - 1).sum::<usize>() > MAX_NEIGHBOURS {
            return (0..MAX_NEIGHBOURS).for_each(|_| self.add_changed(centre, 1));
        }
        let mut config = centre.clone();
        for (index, count) in self.varying.clone() {
            for position in 0..count {
                config.0[index] = position;
                self.add(&config);
            }
            config.0[index] = centre.0[index];
        }
    }

    /// Adds `draws` mutations, each of two or three parameters of one of `centres`, mostly of the first few.
    /// Constraints often allow no smaller move: with `X * Y == 256`, neither can change alone.
    pub(crate) fn add_mutants(&mut self, centres: &[&Config], draws: usize) {
        for _ in 0..draws {
            let place = self.rng.random::<f32>().powi(2) * centres.len() as f32;
            let changes = self.rng.random_range(2..=3);
            let Some(centre) = centres.get(place as usize) else { return };
            self.add_changed(centre, changes);
        }
    }

    fn add_changed(&mut self, centre: &Config, changes: usize) {
        let mut config = centre.clone();
        for _ in 0..changes {
            let Some(&(index, count)) = self.varying.choose(self.rng) else { return };
            let step = if count > LONG_VALUE_LIST {
                let length = ((count as f32).powf(self.rng.random()) as u32).min(count - 1);
                if self.rng.random() { length } else { count - length }
            } else {
                self.rng.random_range(1..count)
            };
            config.0[index] = (config.0[index] + step) % count;
        }
        self.add(&config);
    }
}
