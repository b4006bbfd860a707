//! What a user should know before trusting a winner or a time.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_common::ids::MeasurerId;
use tunefleet_common::round::Lane;

use super::family::faster_than_winner;
use super::format::{count, percent};
use crate::fact::Phase;
use crate::policy::{finals, listed, noise};
use crate::state::{Campaign, MeasurerRecord, Task, TrialIndex};

/// A speed-up that is less certain than this gets a warning.
const MAX_QUIET_UNCERTAINTY: f64 = 0.25;
/// A warning that several tasks share names this many of them.
const NAMED_TASKS: usize = 3;
/// The most warnings that a campaign's status lists. Each task still has all of its own.
const MAX_LISTED: usize = 32;

pub(super) fn of_task(task: &Task) -> Vec<String> {
    let mut warnings = task.warnings.clone();
    let Some(best) = task.best else { return warnings };
    let was_busy = |trial: TrialIndex| {
        task.finals.get(&trial).map_or(task.history[trial].was_machine_busy, |result| result.was_machine_busy)
    };
    if [Some(best.trial_index()), task.default_index()].into_iter().flatten().any(was_busy) {
        warnings.push(
            "the machine was too busy to trust these times: other processes held every core. \
             Tune again when it is quiet, with `reuse = false` under a new name"
                .to_owned(),
        );
    } else if best.after_finals && noise::of_speedup(task).is_some_and(|error| error > MAX_QUIET_UNCERTAINTY) {
        warnings.push("the times are too noisy to trust the speed-up; is something else using the device?".to_owned());
    }
    if best.after_finals && finals::lacks_checks(task) {
        warnings
            .push("the winner has not passed today's checks of its output; `tune` or `submit` runs them".to_owned());
    } else if best.after_finals && !task.is_confirmed() {
        warnings.push("the finals could not be held, so the winner is not confirmed".to_owned());
    }
    if faster_than_winner(task).is_some() {
        warnings.push(
            "`export --measure` found a faster configuration than the winner, which `explain` names. \
             Only the formats `dispatch`, `c` and `vllm` use it"
                .to_owned(),
        );
    }
    warnings
}

/// How a measurer is off, if it is.
pub(super) fn of_measurer(record: &MeasurerRecord) -> Option<String> {
    let factor = record.factor();
    let reads = (factor != 1.0).then(|| {
        let side = if factor < 1.0 { "lower" } else { "higher" };
        format!("reads {} {side} than the others, so its times are corrected", percent((factor - 1.0).abs()))
    });
    let fails =
        record.is_set_aside.then(|| "fails configurations that pass elsewhere, so its failures are void".to_owned());
    [reads, fails].into_iter().flatten().reduce(|reads, fails| format!("{reads}, and {fails}"))
}

pub(super) fn mixed_toolchains<'a>(lane: &Lane, toolchains: impl Iterator<Item = &'a str>) -> Option<String> {
    let toolchains: Vec<&str> = toolchains.collect();
    (toolchains.len() > 1).then(|| {
        format!("mixed toolchains serve {lane}, and their times may not be comparable: `{}`", toolchains.join("`, `"))
    })
}

/// What a campaign that has ended still needs to try every listed configuration. A retired task would get no more.
fn untried_listed(campaign: &Campaign) -> Option<String> {
    if !matches!(campaign.phase, Phase::Finished(_) | Phase::Cancelled) {
        return None;
    }
    let unfinished = campaign.current_tasks().filter(|task| listed::is_waiting(task));
    let untried: Vec<u64> = unfinished.map(Task::untried_listed_count).collect();
    (!untried.is_empty()).then(|| {
        format!(
            "the campaign ended before it had tried every listed configuration of {}, and one of those may be faster \
             than the winner. Trying them all takes a budget with room for {}",
            count(untried.len() as u64, "task"),
            count(untried.iter().sum(), "more trial"),
        )
    })
}

/// The campaign's own warnings, then its tasks', each once with the tasks that it is about.
pub(super) fn of_campaign<'a>(
    campaign: &Campaign,
    tasks: impl Iterator<Item = (&'a str, &'a [String])>,
) -> Vec<String> {
    let records = campaign.measurers.values().flat_map(|lane| lane.records.values());
    let off: BTreeMap<MeasurerId, String> = records
        .filter_map(|record| Some((record.name.id, format!("measurer {} {}", record.name, of_measurer(record)?))))
        .collect();
    let mut warnings: Vec<String> = untried_listed(campaign).into_iter().chain(off.into_values()).collect();

    let mut mixed = BTreeSet::new();
    for task in campaign.current_tasks().filter(|task| task.toolchains.len() > 1) {
        mixed.extend(task.lane.as_ref().and_then(|lane| mixed_toolchains(lane, task.toolchains_in_use().into_iter())));
    }
    warnings.extend(mixed);

    let mut names_of: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, texts) in tasks {
        texts.iter().for_each(|text| names_of.entry(text).or_default().push(name));
    }
    warnings.extend(names_of.into_iter().map(|(text, names)| match names.len() {
        1 => format!("task `{}`: {text}", names[0]),
        ..=NAMED_TASKS => format!("tasks `{}`: {text}", names.join("`, `")),
        all => format!("tasks `{}` and {} more: {text}", names[..NAMED_TASKS].join("`, `"), all - NAMED_TASKS),
    }));
    if warnings.len() > MAX_LISTED {
        let unlisted = warnings.split_off(MAX_LISTED).len();
        warnings.push(format!("and {unlisted} more, which `explain` shows with their tasks"));
    }
    warnings
}
