//! Drives one search with a recording's times.

use std::collections::VecDeque;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tunefleet_common::recording::Recording;
use tunefleet_common::space::Space;
use tunefleet_common::spec::SearchKind;
use tunefleet_common::value::{Config, Values};
use tunefleet_search::{Ask, Observation, Relative, Search};

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Conditions {
    /// The standard deviation of the noise on each time, as a fraction of it
    #[arg(long, default_value_t = 0.0)]
    noise: f64,
    /// Keep this many trials open
    #[arg(long, default_value_t = 1)]
    open: usize,
    /// Ask for this many at a time
    #[arg(long, default_value_t = 1)]
    batch: usize,
    /// Score random search instead
    #[arg(long)]
    random: bool,
}

pub(crate) struct RecordedSpace {
    pub name: String,
    /// The recording's folder. Recordings in one folder are one kernel, and so are related.
    pub family: PathBuf,
    recording: Recording,
    space: Arc<Space>,
    optimum_ms: f64,
}

impl RecordedSpace {
    /// Reads the wanted files in each of `folder`'s folders, in the order of their names.
    pub(crate) fn load_all(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>, Box<dyn Error>> {
        let mut spaces = Vec::new();
        for family in sorted_paths(folder)?.into_iter().filter(|path| path.is_dir()) {
            for path in sorted_paths(&family)? {
                let name = path.strip_prefix(folder)?.to_string_lossy().replace(".json", "").replace(".gz", "");
                if !is_wanted(&name) {
                    continue;
                }
                let recording = Recording::parse(&fs::read(&path)?).map_err(|error| format!("{name}: {error}"))?;
                let space = Arc::new(Space::build(&recording.space, &Values::new())?);
                let times_ms = space.iter().filter_map(|config| time_ms(&recording, &config));
                let optimum_ms = times_ms.fold(f64::INFINITY, f64::min);
                spaces.push(Self { name, family: family.clone(), recording, space, optimum_ms });
            }
        }
        Ok(spaces)
    }
}

fn sorted_paths(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn time_ms(recording: &Recording, config: &Config) -> Option<f64> {
    recording.entry(config)?.result.as_ref().ok().copied()
}

pub(crate) struct SearchRun<'a> {
    pub recorded: &'a RecordedSpace,
    /// After each trial, the optimal time divided by the best true time so far.
    pub qualities: Vec<f64>,
    /// Each expected gain, with the number of trials that had been told.
    pub forecasts: Vec<(usize, f64)>,
    conditions: Conditions,
    search: Box<dyn Search>,
    pub history: Vec<Observation>,
    open: VecDeque<Config>,
    rng: ChaCha8Rng,
}

impl<'a> SearchRun<'a> {
    pub(crate) fn new(recorded: &'a RecordedSpace, seed: u64, conditions: Conditions) -> Self {
        // With one seed for all, the spaces of one kernel would open with the same trials.
        let seed = recorded.name.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257) ^ u64::from(byte));
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let kind = if conditions.random { SearchKind::Random } else { SearchKind::Auto };
        let search = tunefleet_search::open(kind, Arc::clone(&recorded.space), rng.random());
        let (qualities, forecasts, history, open) = Default::default();
        Self { recorded, qualities, forecasts, conditions, search, history, open, rng }
    }

    /// Tops the open trials up, and settles the oldest.
    pub(crate) fn step(&mut self, relatives: &[Relative]) {
        while self.open.len() < self.conditions.open {
            let ask = Ask { count: self.conditions.batch, open: self.open.make_contiguous(), relatives };
            let proposal = self.search.ask(ask);
            self.forecasts.extend(proposal.expected_gain.map(|gain| (self.history.len(), gain)));
            if proposal.configs.is_empty() {
                break;
            }
            self.open.extend(proposal.configs);
        }
        let mut quality = self.qualities.last().copied().unwrap_or(0.0);
        if let Some(config) = self.open.pop_front() {
            let true_ms = time_ms(&self.recorded.recording, &config);
            quality = quality.max(true_ms.map_or(0.0, |ms| self.recorded.optimum_ms / ms));
            let normal = (0..12).map(|_| self.rng.random::<f64>()).sum::<f64>() - 6.0;
            let observation =
                Observation { config, time_ms: true_ms.map(|ms| ms * (self.conditions.noise * normal).exp()) };
            self.history.push(observation.clone());
            self.search.tell(observation);
        }
        self.qualities.push(quality);
    }

    /// `is_mirrored` turns every parameter's values back to front.
    pub(crate) fn as_relative(&self, key: u64, is_mirrored: bool) -> Relative {
        let (space, mut history) = (&self.recorded.recording.space, self.history.clone());
        for observation in history.iter_mut().filter(|_| is_mirrored) {
            for (position, parameter) in observation.config.0.iter_mut().zip(&space.parameters) {
                *position = parameter.values.len() as u32 - 1 - *position;
            }
        }
        Relative::new(key, Arc::clone(space), history)
    }
}
