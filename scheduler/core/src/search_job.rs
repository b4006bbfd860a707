//! One step of a search, packed to run on another thread.

use std::sync::Arc;

use tunefleet_common::space::Space;
use tunefleet_common::spec::{SearchKind, SpaceSpec};
use tunefleet_common::value::{Config, Values};
use tunefleet_search::{
    Ask, Compilation, FamilySearch, Member, MemberForecast, MemberHistory, Observation, Proposal, Relative, Search,
};

use crate::state::TaskIndex;

/// A request for next configurations. Call [`Self::run`] on any thread, and give the result to
/// [`Scheduler::handle_search`](crate::Scheduler::handle_search).
pub struct SearchJob {
    pub(crate) campaign: String,
    pub(crate) work: Work,
}

pub(crate) enum Work {
    Task(TaskJob),
    Family(FamilyJob),
}

pub struct SearchResult {
    pub(crate) campaign: String,
    pub(crate) answer: Answer,
}

pub(crate) enum Answer {
    Task(TaskAnswer),
    Family(FamilyAnswer),
    /// The job with this serial panicked.
    Panicked {
        serial: u64,
    },
}

impl SearchJob {
    pub fn campaign(&self) -> &str {
        &self.campaign
    }

    /// The result to give the scheduler if [`Self::run`] panics.
    pub fn result_of_panic(&self) -> SearchResult {
        let (Work::Task(TaskJob { serial, .. }) | Work::Family(FamilyJob { serial, .. })) = self.work;
        SearchResult { campaign: self.campaign.clone(), answer: Answer::Panicked { serial } }
    }

    pub fn run(self) -> SearchResult {
        let answer = match self.work {
            Work::Task(job) => Answer::Task(job.run()),
            Work::Family(job) => Answer::Family(job.run()),
        };
        SearchResult { campaign: self.campaign, answer }
    }
}

/// The search that a job runs: an existing one, or what is needed to open it. Opening builds the space, which can take
/// a while, so that too happens off the scheduler's thread.
pub(crate) enum SearchSource {
    Unopened { kind: SearchKind, space: Arc<SpaceSpec>, sizes: Values, seed: u64 },
    Open(Box<dyn Search>),
}

pub(crate) struct TaskJob {
    pub(crate) task: TaskIndex,
    /// If the search was closed meanwhile, as by an amendment, this no longer matches and the answer is dropped.
    pub(crate) serial: u64,
    pub(crate) source: SearchSource,
    /// What the search has not been told yet.
    pub(crate) new_results: Vec<Observation>,
    pub(crate) new_compilations: Vec<Compilation>,
    /// Configurations that are chosen and have no result, which the search must not propose again.
    pub(crate) open: Vec<Config>,
    pub(crate) relatives: Vec<Relative>,
    /// How many configurations to propose.
    pub(crate) count: usize,
}

pub(crate) struct TaskAnswer {
    pub(crate) task: TaskIndex,
    pub(crate) serial: u64,
    /// With the search itself, which is handed back so that the next job need not refit it.
    pub(crate) proposal: Result<(Box<dyn Search>, Proposal), String>,
}

impl TaskJob {
    fn run(self) -> TaskAnswer {
        let search = match self.source {
            SearchSource::Open(search) => Ok(search),
            SearchSource::Unopened { kind, space, sizes, seed } => Space::build(&space, &sizes)
                .map(|space| tunefleet_search::open(kind, Arc::new(space), seed))
                .map_err(|error| error.to_string()),
        };
        let proposal = search.map(|mut search| {
            self.new_results.into_iter().for_each(|observation| search.tell(observation));
            self.new_compilations.into_iter().for_each(|compilation| search.tell_compilation(compilation));
            let proposal = search.ask(Ask { count: self.count, open: &self.open, relatives: &self.relatives });
            (search, proposal)
        });
        TaskAnswer { task: self.task, serial: self.serial, proposal }
    }
}

pub(crate) enum FamilySource {
    Unopened { members: Vec<Member>, guides: Vec<(Member, Vec<Observation>)>, seed: u64 },
    Open(Box<FamilySearch>),
}

/// A step of a joint search. Members are named by their places in it.
pub(crate) struct FamilyJob {
    pub(crate) serial: u64,
    pub(crate) source: FamilySource,
    pub(crate) histories: Vec<(usize, MemberHistory)>,
    /// Each member that needs configurations, and how many.
    pub(crate) requests: Vec<(usize, usize)>,
    /// Each member's weight, where forecasts are wanted.
    pub(crate) weights: Option<Vec<f64>>,
}

pub(crate) struct FamilyAnswer {
    pub(crate) serial: u64,
    pub(crate) search: Box<FamilySearch>,
    pub(crate) proposals: Vec<(usize, Result<Proposal, String>)>,
    pub(crate) forecasts: Option<Vec<MemberForecast>>,
}

impl FamilyJob {
    fn run(self) -> FamilyAnswer {
        let mut search = match self.source {
            FamilySource::Open(search) => search,
            FamilySource::Unopened { members, guides, seed } => Box::new(FamilySearch::new(members, guides, seed)),
        };
        self.histories.into_iter().for_each(|(member, history)| search.update(member, history));
        let propose = |(member, count)| (member, search.propose(member, count).map_err(|error| error.to_string()));
        let proposals = self.requests.into_iter().map(propose).collect();
        let forecasts = self.weights.map(|weights| search.forecasts(&weights));
        FamilyAnswer { serial: self.serial, search, proposals, forecasts }
    }
}
