//! Turns grants into rounds, asking the task's search for configurations where none are at hand.

use std::mem;
use std::sync::Arc;

use tunefleet_common::ids::{MeasurerId, RoundId};
use tunefleet_common::round::{Candidate, Purpose, Round};
use tunefleet_common::value::Config;
use tunefleet_common::wire::Assignment;
use tunefleet_search::Relative;

use super::Run;
use super::task_runtime::{SearchSlot, compilations, observations};
use crate::fact::Fact;
use crate::policy::budget::{self, TimeLeft};
use crate::policy::{finals, listed, reuse, spot_check};
use crate::search_job::{SearchJob, SearchSource, TaskAnswer, TaskJob, Work};
use crate::state::{Task, TaskIndex, TrialIndex};

/// Once this many measurers have vanished while holding a configuration, it gets rounds of its own. If it is what kills
/// them, no other configuration is then blamed with it.
const LOSSES_BEFORE_ISOLATION: u32 = 2;

impl Run {
    /// Takes the configurations for the task's oldest grant. `None` if the search must propose more first, or has no
    /// more.
    pub(crate) fn take_round(&mut self, index: TaskIndex) -> Option<Vec<Config>> {
        let (task, runtime) = (&self.campaign.tasks[index], &mut self.runtimes[index]);
        let size = *runtime.grants.front()? as usize;
        runtime.put_first(task.unsent_first());
        // The grant may be budget that was kept for these, so nothing else takes their place.
        let listed = listed::next_configs(&self.campaign, task, size);
        let is_suspect = |&(config, losses): &(&Config, &u32)| {
            *losses >= LOSSES_BEFORE_ISOLATION && (listed.is_empty() || listed.contains(config))
        };
        let configs = match task.waiting.iter().find(is_suspect) {
            Some((suspect, _)) => vec![suspect.clone()],
            None if !listed.is_empty() => {
                runtime.proposed.retain(|config| !listed.contains(config));
                listed
            }
            // The default and the first configurations go ahead of whatever a client has sent.
            None if task.spec.client_search && !runtime.proposed.is_empty() => {
                runtime.proposed.drain(..size.min(runtime.proposed.len())).collect()
            }
            None if task.waiting.len() + runtime.proposed.len() < size && !runtime.exhausted => return None,
            None => {
                let mut configs: Vec<Config> = task.waiting.keys().take(size).cloned().collect();
                let fresh = runtime.proposed.len().min(size - configs.len());
                configs.extend(runtime.proposed.drain(..fresh));
                configs
            }
        };
        runtime.grants.pop_front();
        if runtime.grants.is_empty() || configs.is_empty() {
            self.withdraw_grants(index);
        }
        if configs.is_empty() {
            self.request_review();
            return None;
        }
        Some(configs)
    }

    /// Whether grants wait on a search that is not at work yet.
    pub(crate) fn needs_search(&self, index: TaskIndex) -> bool {
        let runtime = &self.runtimes[index];
        !runtime.grants.is_empty()
            && !self.is_searched_jointly(index)
            && !matches!(runtime.search, SearchSlot::Running(_))
    }

    pub(crate) fn start_search(&mut self, index: TaskIndex, serial: u64, relatives: Vec<Relative>) -> SearchJob {
        let kind = self.search_kind(index);
        let (task, runtime) = (&self.campaign.tasks[index], &mut self.runtimes[index]);
        let spec = &self.campaign.spec;
        let source = match mem::replace(&mut runtime.search, SearchSlot::Running(serial)) {
            SearchSlot::Idle(search) => SearchSource::Open(search),
            _ => SearchSource::Unopened {
                kind,
                space: Arc::clone(&task.spec.space),
                sizes: task.spec.sizes.clone(),
                seed: task_seed(spec.seed, &task.spec.name),
            },
        };
        let told = mem::replace(&mut runtime.results_told, task.history.len());
        let job = TaskJob {
            task: index,
            serial,
            source,
            new_results: observations(task, told),
            new_compilations: compilations(task, told),
            open: self.chosen_configs(index),
            relatives,
            count: self.missing_configs(index),
        };
        SearchJob { campaign: spec.name.clone(), work: Work::Task(job) }
    }

    /// The task's configurations that are chosen and have no result.
    pub(super) fn chosen_configs(&self, index: TaskIndex) -> Vec<Config> {
        let task = &self.campaign.tasks[index];
        task.open.keys().chain(task.waiting.keys()).chain(&self.runtimes[index].proposed).cloned().collect()
    }

    /// How many configurations the task's grants still lack.
    pub(super) fn missing_configs(&self, index: TaskIndex) -> usize {
        let runtime = &self.runtimes[index];
        runtime.granted_trials() as usize - self.campaign.tasks[index].waiting.len() - runtime.proposed.len()
    }

    pub(crate) fn finish_search(&mut self, TaskAnswer { task, serial, proposal }: TaskAnswer) {
        let Some(runtime) = self.runtimes.get_mut(task) else { return };
        if !matches!(runtime.search, SearchSlot::Running(awaited) if awaited == serial) {
            return;
        }
        let gain = proposal.as_ref().ok().and_then(|(_, proposal)| proposal.expected_gain);
        let proposal = proposal.map(|(search, proposal)| {
            runtime.search = SearchSlot::Idle(search);
            proposal
        });
        runtime.accept(proposal);
        if let Some(gain) = gain.filter(|gain| gain.is_finite()) {
            self.record(Fact::Forecast { task: self.campaign.tasks[task].spec.id, gain });
        }
    }

    pub(crate) fn due_spot_check(&self, index: TaskIndex) -> Option<Config> {
        spot_check::due(&self.campaign.tasks[index], self.campaign.spec.stop.min_gain).cloned()
    }

    pub(crate) fn finalists(&self, index: TaskIndex) -> Vec<Config> {
        let task = &self.campaign.tasks[index];
        configs_of(task, finals::finalists_within(task, budget::finals_seconds(&self.campaign, task)))
    }

    pub(crate) fn reuse_sample(&self, index: TaskIndex) -> Vec<Config> {
        let task = &self.campaign.tasks[index];
        configs_of(task, reuse::sample(task))
    }

    pub(crate) fn issue(
        &mut self,
        id: RoundId,
        index: TaskIndex,
        purpose: Purpose,
        configs: Vec<Config>,
        not_for: Vec<MeasurerId>,
    ) -> Assignment {
        let task = &self.campaign.tasks[index];
        let values_of = |trial: TrialIndex| task.packed(&task.history[trial].config);
        // The first valid result, which is the default where there is one.
        let baseline = task.first_valid.filter(|_| task.spec.job.needs_baseline());
        // With no time to beat, every candidate is audited. A failure that an audit found would otherwise seem to pass.
        let has_failed = |config| task.trial_of(config).is_some_and(|trial| task.history[trial].result.is_err());
        let rechecks_failure = purpose == Purpose::CrossCheck && configs.iter().all(has_failed);
        let round = Round {
            id,
            campaign: self.campaign.spec.name.clone(),
            task: task.spec.id,
            lane: task.lane.clone().expect("only a bound task is granted rounds"),
            purpose,
            job: Arc::clone(&task.spec.job),
            sizes: task.spec.sizes.clone(),
            candidates: configs
                .iter()
                .map(|config| Candidate { config: config.clone(), values: task.packed(config) })
                .collect(),
            best_ms: task.best_ms().filter(|_| !rechecks_failure),
            best_clock_mhz: task.best.and_then(|best| best.timing.clock_mhz),
            max_device_seconds: (purpose == Purpose::Finals)
                .then(|| budget::finals_seconds(&self.campaign, task))
                .flatten(),
            compile_limit_seconds: self.compile_limit(index, purpose, &configs),
            not_for,
            baseline: baseline.map(values_of),
            known_good: task.best.filter(|_| self.trusts_known_good(index)).map(|best| values_of(best.trial_index())),
        };
        // These are needed to name the winner, or were asked for, so they run even when the time for trials is spent.
        let left = if matches!(purpose, Purpose::Finals | Purpose::CrossCheck | Purpose::DispatchCheck) {
            TimeLeft::default()
        } else {
            TimeLeft::of(&self.campaign)
        };
        self.record(Fact::Issued { round: id, task: round.task, purpose, configs });
        Assignment { round, device_seconds_left: left.gpu_seconds, wall_seconds_left: left.wall_seconds }
    }
}

fn configs_of(task: &Task, trials: Vec<TrialIndex>) -> Vec<Config> {
    trials.into_iter().map(|trial| task.history[trial].config.clone()).collect()
}

/// The seed of a task's search. It comes from the task's name, not its id: a replay's id is a hash of the recorded
/// times, which must not steer the search.
pub(super) fn task_seed(campaign_seed: u64, name: &str) -> u64 {
    let mut seed = [0; 8];
    blake3::Hasher::new().update(&campaign_seed.to_le_bytes()).update(name.as_bytes()).finalize_xof().fill(&mut seed);
    u64::from_le_bytes(seed)
}
