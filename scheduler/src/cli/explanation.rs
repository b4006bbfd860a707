//! The text that `explain` shows people.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_core::view::format::{count, percent, settings, time};
use tunefleet_core::view::{Explanation, FailureGroup, TaskExplanation};

use super::output::shell_word;

/// The most lines of one error that are shown. The JSON has the whole text.
const ERROR_LINES: usize = 8;

pub(super) fn text(explanation: &Explanation, folds_families: bool) -> String {
    let mut text = format!("`{}` is {}. {}", explanation.campaign, explanation.state.as_str(), explanation.why);
    // The tasks' own warnings are shown with them.
    for warning in explanation.warnings.iter().filter(|warning| !warning.starts_with("task")) {
        text += &format!("\n  warning: {warning}");
    }
    let mut families: BTreeMap<&str, Vec<&TaskExplanation>> = BTreeMap::new();
    for task in explanation.tasks.iter().filter(|_| folds_families) {
        task.family.iter().for_each(|name| families.entry(name).or_default().push(task));
    }
    // `--task` could not open a family that has a task's name.
    let names: BTreeSet<&str> = explanation.tasks.iter().map(|task| task.name.as_str()).collect();
    families.retain(|name, shapes| shapes.len() > 1 && !names.contains(name));
    for task in &explanation.tasks {
        match task.family.as_deref().and_then(|name| families.get_key_value(name)) {
            Some((name, shapes)) if shapes[0].id == task.id => text += &of_family(name, shapes),
            Some(_) => {}
            None => text += &of_task(task),
        }
    }
    text
}

fn of_task(task: &TaskExplanation) -> String {
    let mut text = format!("\n\n{} ({}) is {}. {}", task.name, task.id, task.state.as_str(), task.why);
    for warning in &task.warnings {
        text += &format!("\n  warning: {warning}");
    }
    for withdrawn in &task.withdrawn {
        text += &format!("\n  withdrawn at {}: {}", time(withdrawn.time_ms), settings(&withdrawn.config));
        text += &indented(&withdrawn.error);
    }
    let is_shown = |error: &String| task.withdrawn.iter().any(|withdrawn| withdrawn.error == *error);
    for failure in task.failures.iter().filter(|failure| failure.count > 1 || !is_shown(&failure.error)) {
        text += &format!("\n  {} × {}:{}", failure.count, failure.outcome, indented(&failure.error));
    }
    text
}

fn of_family(name: &str, shapes: &[&TaskExplanation]) -> String {
    let state = |shape: &&TaskExplanation| match shape.reason {
        Some(reason) => format!("{} ({})", shape.state.as_str(), reason.as_str()),
        None => shape.state.as_str().to_owned(),
    };
    let states: Vec<String> =
        tally(shapes.iter().map(state)).iter().map(|(state, shapes)| format!("{shapes} {state}")).collect();
    let word = shell_word(name);
    let mut text = format!(
        "\n\n{name} is a family of {}: {}. It makes up {} of the latency, and has had {} of the trials. \
         `explain --task {word}` shows each shape.",
        count(shapes.len() as u64, "shape"),
        states.join(", "),
        percent(shapes.iter().map(|shape| shape.latency_share).sum()),
        percent(shapes.iter().map(|shape| shape.trial_share).sum()),
    );
    for (warning, shapes) in tally(shapes.iter().flat_map(|shape| &shape.warnings)) {
        text += &format!("\n  warning, for {}: {warning}", count(shapes, "shape"));
    }
    let failures = shapes.iter().flat_map(|shape| shape.failures.first().map(|failure| (&shape.name, failure)));
    if let Some((shape, FailureGroup { count, outcome, error })) = failures.max_by_key(|(_, failure)| failure.count) {
        text += &format!("\n  {count} × {outcome} in {shape}, the most in one shape:{}", indented(error));
    }
    text
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn indented(error: &str) -> String {
    error.lines().take(ERROR_LINES).flat_map(|line| ["\n    ", line]).collect()
}
