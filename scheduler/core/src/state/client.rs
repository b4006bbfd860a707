//! What a task's client has proposed.

use std::collections::HashSet;

use tunefleet_common::ids::FileHash;
use tunefleet_common::spec::{ClientCandidate, FileSet};
use tunefleet_common::value::{Config, Values};

use super::{BadFact, Task};

#[derive(Clone, Debug, Default)]
pub struct Proposals {
    /// The candidates of an open-ended task, which is one that lists no parameters. Each one's [`Config`] is its place
    /// here.
    candidates: Vec<ClientCandidate>,
    fingerprints: HashSet<blake3::Hash>,
    files: HashSet<FileHash>,
    /// The proposed configurations of a task that lists its parameters.
    points: HashSet<Config>,
    /// Whether the client has said that no more will come.
    pub finished: bool,
}

impl Proposals {
    pub fn candidate(&self, config: &Config) -> Option<&ClientCandidate> {
        let [position] = *config.0 else { return None };
        self.candidates.get(position as usize)
    }

    pub fn files(&self) -> &HashSet<FileHash> {
        &self.files
    }

    pub(crate) fn has_candidate(&self, fingerprint: &blake3::Hash) -> bool {
        self.fingerprints.contains(fingerprint)
    }

    pub(crate) fn has_point(&self, point: &Config) -> bool {
        self.points.contains(point)
    }
}

pub(crate) fn fingerprint(config: &Values) -> blake3::Hash {
    blake3::hash(format!("{config:?}").as_bytes())
}

impl Task {
    /// Whether a configuration is one of the task's.
    pub(super) fn has_config(&self, config: &Config) -> bool {
        config.fits(&self.spec.space.parameters) || self.proposals.candidate(config).is_some()
    }

    /// The files that came with a configuration.
    pub fn files(&self, config: &Config) -> FileSet {
        self.proposals.candidate(config).map(|candidate| candidate.files.clone()).unwrap_or_default()
    }

    /// What a measurer is sent for a configuration.
    pub(crate) fn packed(&self, config: &Config) -> Values {
        self.proposals.candidate(config).map_or_else(|| self.values(config), ClientCandidate::pack)
    }

    /// Adds a client's proposals to `waiting`, where they hold no budget until they go into a round.
    pub(super) fn propose(
        &mut self,
        candidates: Vec<ClientCandidate>,
        points: Vec<Config>,
        finished: bool,
    ) -> Result<(), BadFact> {
        let unfit = BadFact("it proposes a configuration twice, or one that is not the task's");
        let proposals = &mut self.proposals;
        for candidate in candidates {
            if !self.spec.is_open_ended() || !proposals.fingerprints.insert(fingerprint(&candidate.config)) {
                return Err(unfit);
            }
            self.waiting.insert(Config::from_iter([proposals.candidates.len() as u32]), 0);
            self.max_config_bytes = self.max_config_bytes.max(candidate.bytes());
            proposals.files.extend(candidate.files.values());
            proposals.candidates.push(candidate);
        }
        for point in points {
            if !point.fits(&self.spec.space.parameters) || !proposals.points.insert(point.clone()) {
                return Err(unfit);
            }
            self.waiting.insert(point, 0);
        }
        proposals.finished = finished;
        Ok(())
    }
}
