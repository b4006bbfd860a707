//! One step of a task's search, packed to run on another thread.

use std::sync::Arc;

use tunefleet_common::space::Space;
use tunefleet_common::spec::{SearchKind, SpaceSpec};
use tunefleet_common::value::{Config, Values};
use tunefleet_search::{Ask, Observation, Proposal, Relative, Search};

use crate::state::TaskIndex;

/// The search that a job runs: an existing one, or what is needed to open it. Opening builds the space, which can take
/// a while, so that too happens off the scheduler's thread.
pub(crate) enum SearchSource {
    Unopened { kind: SearchKind, space: Arc<SpaceSpec>, sizes: Values, seed: u64 },
    Open(Box<dyn Search>),
}

/// Says which task a job is for. If the task's search was closed meanwhile, as by an amendment, the serial no longer
/// matches and the result is dropped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SearchJobId {
    pub(crate) campaign: String,
    pub(crate) task: TaskIndex,
    pub(crate) serial: u64,
}

/// A request for a task's next configurations. Call [`Self::run`] on any thread, and give the result to
/// [`Scheduler::handle_search`](crate::Scheduler::handle_search).
pub struct SearchJob {
    pub(crate) job_id: SearchJobId,
    pub(crate) source: SearchSource,
    /// Results that the search has not been told yet.
    pub(crate) new_results: Vec<Observation>,
    /// Configurations that are chosen and have no result, which the search must not propose again.
    pub(crate) open: Vec<Config>,
    pub(crate) relatives: Vec<Relative>,
    /// How many configurations to propose.
    pub(crate) count: usize,
}

pub struct SearchResult {
    pub(crate) job_id: SearchJobId,
    pub(crate) answer: Result<SearchAnswer, String>,
}

pub(crate) struct SearchAnswer {
    /// The search itself, handed back so that the next job need not refit it.
    pub(crate) search: Box<dyn Search>,
    pub(crate) proposal: Proposal,
}

impl SearchJob {
    pub fn run(self) -> SearchResult {
        let search = match self.source {
            SearchSource::Open(search) => Ok(search),
            SearchSource::Unopened { kind, space, sizes, seed } => Space::build(&space, &sizes)
                .map(|space| tunefleet_search::open(kind, Arc::new(space), seed))
                .map_err(|error| error.to_string()),
        };
        let answer = search.map(|mut search| {
            self.new_results.into_iter().for_each(|observation| search.tell(observation));
            let proposal = search.ask(Ask { count: self.count, open: &self.open, relatives: &self.relatives });
            SearchAnswer { search, proposal }
        });
        SearchResult { job_id: self.job_id, answer }
    }
}
