//! Checks the invariants from outside. It sees stored facts, traffic and what measurers really did, and keeps its own
//! ledgers: nothing here calls the core.

mod facts;
mod requests;
mod traffic;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tunefleet_common::ids::{DeviceClass, RoundId, TaskId};
use tunefleet_common::outcome::Measurement;
use tunefleet_common::round::{MeasurerName, Purpose};
use tunefleet_common::spec::{BackendKind, CampaignSpec};
use tunefleet_common::value::Config;
use tunefleet_core::fact::{Phase, StopReason, TaskState};
use tunefleet_core::view::Status;

use traffic::SchedulerKnowledge;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A configuration is settled once, after it was issued, and is never issued while open or settled.
    CountedOnce,
    /// Settled and open trials never exceed the budget, and a campaign that ends on it has spent it all.
    Budget,
    CommitBeforePublish,
    CommitBeforeAcknowledge,
    /// No commit is stored after one with a later token.
    Fenced,
    NoResultLost,
    /// Every stored result is one that a measurer made, or the failure of a configuration that kills them.
    NoInnocentBlamed,
    ShallowQueues,
    OpenTrialsUnderPatience,
    /// Only active tasks of running campaigns get trials, and nothing retires or finishes with rounds open.
    Lifecycle,
    /// A real gain beats the last one by `min_gain`, and a task stalls only once its patience has run out.
    RealGains,
    OneDeviceClass,
    /// No winner is a void result or a failure.
    WinnerStands,
    /// A task's first configurations go before its search's, and `auto` patience does not stall it without them.
    FirstConfigsFirst,
    /// Only a budget or an operator leaves listed configurations untried, and none beats the winner in its finals.
    ListedConfigs,
    /// Only a search's proposals are cut off, and a cut-off is never final: not reused, and no end to a space.
    CutOffsAreProvisional,
    /// Requested dispatch checks are made before a campaign finishes, and reopening it for them adds no trial.
    DispatchChecks,
    ReloadEqualsLive,
    /// What users are shown agrees with the facts.
    TrueStatus,
    /// Once the faults end, so does every campaign.
    Finishes,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub seconds: f64,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken at {:.3} s: {}", self.rule, self.seconds, self.detail)
    }
}

#[derive(Default)]
pub(crate) struct Checker {
    pub(crate) now: Duration,
    violation: Option<Violation>,
    ledgers: BTreeMap<String, CampaignLedger>,
    /// Every round that was ever stored.
    rounds: HashMap<RoundId, RoundEntry>,
    /// Open rounds of running campaigns, by the lane that they wait in.
    queued: BTreeMap<(BackendKind, DeviceClass), BTreeSet<RoundId>>,
    /// The lanes that got rounds in the commit at hand.
    lanes_to_check: BTreeSet<(BackendKind, DeviceClass)>,
    /// What measurers really found, and on which class.
    measured: HashMap<(TaskId, Config), Vec<(Measurement, DeviceClass)>>,
    /// The configurations that really did kill a measurer.
    killers: HashSet<(TaskId, Config)>,
    /// What each scheduler has heard, by its token.
    knowledge: BTreeMap<u64, SchedulerKnowledge>,
    latest_token: u64,
    /// A logical clock that rises with each stored fact. It orders a round against the events that let the core drop
    /// its results.
    epoch: u64,
}

/// The checker's own record of one campaign.
struct CampaignLedger {
    spec: Arc<CampaignSpec>,
    phase: Phase,
    tasks: HashMap<TaskId, TaskEntry>,
    trials: u64,
    open_trials: u64,
    open_rounds: u64,
    gpu_seconds: f64,
    /// Whether an amendment set the budget below what was spent already.
    is_overspent: bool,
    /// Whether any times are corrected, so that gains are not judged by the times as measured.
    has_corrections: bool,
    /// Why it had finished, while it runs for dispatch checks alone.
    reopened_from: Option<StopReason>,
    /// The epoch at which the campaign was last amended or ended. Results of earlier rounds may be dropped.
    invalidated_at: u64,
}

struct TaskEntry {
    backend: BackendKind,
    device: Option<DeviceClass>,
    is_current: bool,
    state: TaskState,
    issued: HashSet<Config>,
    open: HashMap<Config, RoundId>,
    known: HashSet<Config>,
    /// Its reused results and trials, in order.
    results: Vec<ResultEntry>,
    /// Who its next result is said to come from.
    measurer: Option<MeasurerName>,
    open_rounds: u64,
    trials: u64,
    since_gain: u64,
    /// The time at the last real gain, unless finals have replaced it.
    gain_ms: Option<f64>,
    has_valid_result: bool,
    /// The configurations whose dispatch checks were requested, and are not in.
    requested: HashSet<Config>,
    invalidated_at: u64,
}

struct ResultEntry {
    config: Config,
    measurer: Option<MeasurerName>,
    is_reused: bool,
    is_failure: bool,
    is_void: bool,
    is_cut_off: bool,
}

struct RoundEntry {
    task: TaskId,
    purpose: Purpose,
    configs: Vec<Config>,
    device: Option<DeviceClass>,
    is_open: bool,
    /// The epoch at which the round was issued.
    issued_at: u64,
    /// Whether its task had no valid result, so that a failure may wait for a second opinion.
    may_need_second_opinion: bool,
}

type RuleResult = Result<(), (Rule, String)>;

fn require(holds: bool, rule: Rule, detail: impl FnOnce() -> String) -> RuleResult {
    if holds { Ok(()) } else { Err((rule, detail())) }
}

impl Checker {
    pub(crate) fn verdict(&self) -> Result<(), Violation> {
        self.violation.clone().map_or(Ok(()), Err)
    }

    /// Keeps the first violation, since the others may follow from it.
    pub(crate) fn fail(&mut self, rule: Rule, detail: String) {
        self.violation.get_or_insert(Violation { rule, seconds: self.now.as_secs_f64(), detail });
    }

    fn note(&mut self, checked: RuleResult) {
        if let Err((rule, detail)) = checked {
            self.fail(rule, detail);
        }
    }

    pub(crate) fn has_ended(&self, campaign: &str) -> bool {
        self.ledgers.get(campaign).is_some_and(|ledger| matches!(ledger.phase, Phase::Finished(_) | Phase::Cancelled))
    }

    pub(crate) fn have_all_finished(&self) -> bool {
        self.ledgers.values().all(|ledger| matches!(ledger.phase, Phase::Finished(_)))
    }

    pub(crate) fn check_status(&mut self, status: &Status) {
        let is_true = self.ledgers.get(&status.campaign).is_some_and(|ledger| {
            let timed = || status.tasks.iter().filter_map(|task| Some(task.weight * task.best_ms?));
            let latency_ms: f64 = timed().sum();
            status.trials == ledger.trials
                && status.open_rounds == ledger.open_rounds
                && (status.gpu_seconds - ledger.gpu_seconds).abs() < 1e-6
                && (status.latency_ms - latency_ms).abs() <= 1e-9 * latency_ms
                && status.complete == (timed().count() == status.tasks.len())
                && status
                    .tasks
                    .iter()
                    .all(|task| ledger.tasks.get(&task.id).is_some_and(|own| own.trials == task.trials))
        });
        self.note(require(is_true, Rule::TrueStatus, || format!("{status:?}")));
    }
}
