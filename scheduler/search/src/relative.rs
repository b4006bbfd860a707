//! A related task, as other tasks' searches see it.

use std::sync::{Arc, LazyLock};

use tunefleet_common::spec::SpaceSpec;

use crate::constants::RENEWAL_GROWTH;
use crate::observation::Observation;
use crate::surrogate::SourceModel;

/// The most relatives that one request should name. Each adds to the cost of every proposal.
pub const MAX_RELATIVES: usize = 8;

type DeferredFit = Box<dyn FnOnce() -> Option<SourceModel> + Send>;

/// A related task's history, for transfer learning. Its parameters and values may overlap only in part with those of
/// the task that learns from it, and its times are on another scale. The first search that needs its model fits it, and
/// all clones share that model.
#[derive(Clone)]
pub struct Relative {
    key: u64,
    pub(crate) space: Arc<SpaceSpec>,
    trials: usize,
    source_model: Arc<LazyLock<Option<SourceModel>, DeferredFit>>,
}

impl Relative {
    /// `key` identifies this relative from one request to the next. Its value has no effect on which trials are chosen.
    pub fn new(key: u64, space: Arc<SpaceSpec>, history: Vec<Observation>) -> Self {
        Self::after(None, key, space, history)
    }

    /// The same task with a longer history. Its model is fitted from where this one's ended, which is quicker.
    pub fn renewed(&self, history: Vec<Observation>) -> Self {
        Self::after(Some(self.clone()), self.key, Arc::clone(&self.space), history)
    }

    fn after(earlier: Option<Self>, key: u64, space: Arc<SpaceSpec>, history: Vec<Observation>) -> Self {
        let (trials, spec) = (history.len(), Arc::clone(&space));
        let fit: DeferredFit = Box::new(move || {
            SourceModel::fit(&spec.parameters, &history, earlier.as_ref().and_then(Self::source_model))
        });
        Self { key, space, trials, source_model: Arc::new(LazyLock::new(fit)) }
    }

    pub fn key(&self) -> u64 {
        self.key
    }

    /// The length of the history that it was made from.
    pub fn trials(&self) -> usize {
        self.trials
    }

    /// Whether the task's history, now `trials` long, has grown enough to be worth [`Self::renewed`].
    pub fn is_outgrown_by(&self, trials: usize) -> bool {
        trials as f32 > self.trials as f32 * RENEWAL_GROWTH
    }

    /// The model of this history, fitted on first use. `None` if the history is too short, or does not fit its space.
    pub(crate) fn source_model(&self) -> Option<&SourceModel> {
        LazyLock::force(&self.source_model).as_ref()
    }
}
