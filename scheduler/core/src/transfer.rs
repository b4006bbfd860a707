//! Transfer between tasks, in one campaign or across several. Related tasks' histories guide a search (a warm start),
//! and an identical task's results are reused outright.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{History, Policy, SearchKind, TaskSpec};
use tunefleet_search::{MAX_RELATIVES, Observation, Relative};

use crate::fact::{Fact, ReusedResult, VoidScope};
use crate::fleet::Fleet;
use crate::run::{Run, is_offered};
use crate::state::{Task, TaskIndex, TrialIndex};

/// A task whose history could guide a search. The fields are in order of importance, so the closest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RelatedTask<'a> {
    overlap: Reverse<usize>,
    has_other_sizes: bool,
    results: Reverse<u64>,
    name: &'a str,
    campaign: &'a str,
    index: TaskIndex,
}

/// The histories that may guide a task's search, the closest first.
pub(crate) fn relatives(runs: &mut BTreeMap<String, Run>, campaign: &str, index: TaskIndex) -> Vec<Relative> {
    let mut relatives = runs.get_mut(campaign).map(|run| imported_relatives(run, index)).unwrap_or_default();
    let own = &runs[campaign].campaign;
    let spec = &own.tasks[index].spec;
    if own.spec.policy.search != SearchKind::Auto || !own.spec.policy.warm_start {
        return relatives;
    }
    let mut found = Vec::new();
    for (name, run) in runs.iter() {
        for other_index in run.campaign.all_indices() {
            let other = &run.campaign.tasks[other_index];
            let is_own_campaign = name == campaign;
            let is_itself = is_own_campaign && other_index == index;
            if !is_itself && other.best.is_some() && is_related(spec, &other.spec, is_own_campaign) {
                found.push(RelatedTask {
                    overlap: Reverse(name_overlap_permille(spec, &other.spec)),
                    has_other_sizes: other.spec.sizes != spec.sizes,
                    results: Reverse(other.results()),
                    name: &other.spec.name,
                    campaign: name,
                    index: other_index,
                });
            }
        }
    }
    found.retain(|related| related.overlap.0 > 0);
    found.sort_unstable();
    let chosen: Vec<(String, TaskIndex)> = found
        .into_iter()
        .take(MAX_RELATIVES - relatives.len())
        .map(|related| (related.campaign.to_owned(), related.index))
        .collect();
    relatives.extend(chosen.into_iter().filter_map(|(name, index)| Some(relative(runs.get_mut(&name)?, index))));
    relatives
}

/// The other tuners' measurements that guide a task's search.
pub(crate) fn imported_histories<'a>(policy: &Policy, task: &'a TaskSpec) -> &'a [History] {
    if policy.search == SearchKind::Auto && !task.client_search { &task.history } else { &[] }
}

/// The task's imported histories, in the form that the search takes. They are cached in its runtime, so that a model is
/// fitted to each only once.
fn imported_relatives(run: &mut Run, index: TaskIndex) -> Vec<Relative> {
    let kept = &mut run.runtimes[index].imported_relatives;
    let relative = |history: &History| {
        let mut hasher = DefaultHasher::new();
        history.hash.hash(&mut hasher);
        // The top bit keeps these keys apart from those of tasks, which never have it.
        let key = hasher.finish() | (1 << 63);
        let observations = history.results.iter().cloned().map(|(config, time_ms)| Observation { config, time_ms });
        let known = kept.iter().find(|relative| relative.key() == key).cloned();
        known.unwrap_or_else(|| Relative::new(key, Arc::clone(&history.space), observations.collect()))
    };
    let histories = imported_histories(&run.campaign.spec.policy, &run.campaign.tasks[index].spec);
    *kept = histories.iter().take(MAX_RELATIVES).map(relative).collect();
    kept.clone()
}

fn relative(run: &mut Run, index: TaskIndex) -> Relative {
    run.runtimes[index].as_relative((run.serial << 32) | index.get() as u64, &run.campaign.tasks[index])
}

/// Whether two tasks are identical, have the same kernel name or group, or are one task of a campaign before and after an edit.
fn is_related(a: &TaskSpec, b: &TaskSpec, is_one_campaign: bool) -> bool {
    let share = |a: &Option<String>, b: &Option<String>| a.is_some() && a == b;
    a.id == b.id
        || share(&a.kernel_name, &b.kernel_name)
        || share(&a.group, &b.group)
        || (is_one_campaign && a.name == b.name)
}

/// The Jaccard index of the two tasks' parameter names, in thousandths: 1,000 when they are all the same.
fn name_overlap_permille(a: &TaskSpec, b: &TaskSpec) -> usize {
    let (a, b) = (&a.space.parameters, &b.space.parameters);
    let shared = a.iter().filter(|parameter| b.iter().any(|other| other.name == parameter.name)).count();
    1000 * shared / (a.len() + b.len() - shared).max(1)
}

/// The facts that copy an identical task's results into this new one. Of the identical tasks that were measured on the
/// same class, with a toolchain that a live measurer has, the longest history is taken.
pub(crate) fn reuse_facts(
    runs: &BTreeMap<String, Run>,
    campaign: &str,
    index: TaskIndex,
    fleet: &Fleet,
) -> Option<Vec<Fact>> {
    let own = &runs[campaign].campaign;
    let task = &own.tasks[index];
    if !own.spec.policy.reuse || !task.history.is_empty() || !task.open.is_empty() || !task.waiting.is_empty() {
        return None;
    }
    let toolchains = &fleet.capacity.get(task.lane.as_ref()?)?.toolchains;
    let identical_tasks = || runs.iter().filter_map(|(name, run)| Some((name, run.campaign.task(task.spec.id)?)));
    // Results that one campaign has found to have moved need not be tested again.
    let has_moved = |name: &String| {
        identical_tasks().any(|(_, other)| {
            other.reused_from.as_ref() == Some(name)
                && other.void_scopes.iter().any(|scope| matches!(scope, VoidScope::Reused(_)))
        })
    };
    let is_comparable = |identical: &Task| {
        let used = identical.toolchains_in_use();
        identical.best.is_some()
            && identical.lane == task.lane
            && used.len() <= 1
            && used.iter().all(|stored| toolchains.iter().any(|offered| is_offered(stored, offered)))
    };
    let (from, identical) = identical_tasks()
        .filter(|(name, identical)| is_comparable(identical) && !has_moved(name))
        .max_by_key(|(_, identical)| identical.results())?;
    // Identical tasks may have different timeouts. If so, a configuration that timed out there may finish here.
    let keeps_timeouts = identical.spec.job == task.spec.job;
    let is_kept = |&index: &TrialIndex| {
        let trial = &identical.history[index];
        !trial.is_void && (keeps_timeouts || trial.outcome() != Outcome::Timeout)
    };
    let toolchain = identical.toolchains_in_use().pop_first();
    let toolchain = toolchain.map(|toolchain| Fact::Toolchain { task: task.spec.id, toolchain: toolchain.to_owned() });
    let copy = |index: TrialIndex| {
        let trial = &identical.history[index];
        // A withdrawn result is copied as its failure, which came from the measurer that withdrew it.
        let origin = identical.withdrawals.get(&index).map_or(&trial.origin, |withdrawal| &withdrawal.origin);
        let measurer = origin.measurer.as_deref().cloned();
        ReusedResult { config: trial.config.clone(), verdict: trial.verdict(), gain: trial.gain, measurer }
    };
    let mut results: Vec<ReusedResult> = identical.trial_indices().filter(is_kept).map(copy).collect();
    let proposed = task.spec.client_search.then(|| copy_proposals(identical, &mut results));
    let reused = Fact::Reused { task: task.spec.id, from: from.clone(), results };
    let forecast = identical.forecast.map(|gain| Fact::Forecast { task: task.spec.id, gain });
    Some([toolchain, proposed, Some(reused), forecast].into_iter().flatten().collect())
}

/// The client's proposals behind the reused results. A client's candidate is identified by its place in its task's
/// list, so each result is renumbered for the new task.
fn copy_proposals(identical: &Task, results: &mut [ReusedResult]) -> Fact {
    let (mut candidates, mut points) = (Vec::new(), Vec::new());
    for result in results {
        match identical.proposals.candidate(&result.config) {
            Some(candidate) => {
                result.config = [candidates.len() as u32].into_iter().collect();
                candidates.push(candidate.clone());
            }
            None => points.push(result.config.clone()),
        }
    }
    Fact::Proposed { task: identical.spec.id, candidates, points, finished: false }
}
