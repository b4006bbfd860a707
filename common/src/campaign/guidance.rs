//! Decides how much a history can tell a task's search, and warns of whatever it cannot.

use std::collections::BTreeSet;

use super::document::Item;
use super::error::Problem;
use crate::spec::History;
use crate::value::{Parameter, Value, Values};

/// The search fits no model to a history with fewer successful measurements.
const MIN_TIMES: usize = 6;
/// A warning shows this many of a parameter's values.
const SHOWN_VALUES: usize = 6;

pub(super) enum Guidance {
    /// The search fits a model to it.
    Model,
    /// Only this configuration is of use.
    Fastest(Values),
    None,
}

/// `item` names the history's file, and `ours` are the task's parameters.
pub(super) fn assess(history: &History, item: Item<'_>, ours: &[Parameter], warnings: &mut Vec<Problem>) -> Guidance {
    let mut warn = |message: &str, help: String| {
        warnings.push(item.problem(format!("`{}` {message}", history.file)).with_help(help));
    };
    let theirs = &history.space.parameters;
    let tuned = || ours.iter().filter(|own| own.values.len() > 1);
    let is_shared = |own: &Parameter| theirs.iter().any(|their| their.name == own.name);
    let timed: Vec<_> = history.results.iter().filter_map(|(config, time_ms)| Some((config, (*time_ms)?))).collect();
    let Some(&(fastest, least_ms)) = timed.iter().min_by(|left, right| left.1.total_cmp(&right.1)) else {
        warn("guides nothing, and is left out", "every configuration in it failed".to_owned());
        return Guidance::None;
    };

    let (mut is_relevant, mut gaps) = (false, Vec::new());
    for own in tuned() {
        let Some(column) = theirs.iter().position(|their| their.name == own.name) else {
            let near = theirs.iter().find(|their| their.name.eq_ignore_ascii_case(&own.name));
            gaps.extend(near.map(|near| format!("it has `{}`, where the task has `{}`", near.name, own.name)));
            continue;
        };
        let used: BTreeSet<u32> = history.results.iter().map(|(config, _)| config.0[column]).collect();
        let values: Vec<&Value> = used.iter().map(|&position| &theirs[column].values[position as usize]).collect();
        if values.len() > 1 && tells_apart(&values, &own.values) {
            is_relevant = true;
        } else if values.len() > 1 {
            let (name, theirs, ours) = (&own.name, shown(values), shown(own.values.iter().collect()));
            gaps.push(format!("its `{name}` is {theirs}, which says nothing of the task's {ours}"));
        }
    }

    if timed.len() < MIN_TIMES && (is_relevant || (gaps.is_empty() && tuned().any(is_shared))) {
        let help = format!("a model needs {MIN_TIMES} times, and it has {}", timed.len());
        warn("is too short to guide a search, so only its fastest configuration is tried first", help);
        return Guidance::Fastest(fastest.values(theirs));
    }
    let why = if !is_relevant && gaps.is_empty() {
        "it varies none of the parameters that this task tunes".to_owned()
    } else if !is_relevant {
        gaps.join("; ")
    } else if history.results.iter().all(|(_, time_ms)| *time_ms == Some(least_ms)) {
        "all of its times are equal".to_owned()
    } else {
        if !gaps.is_empty() {
            warn("guides only some of the parameters", gaps.join("; "));
        }
        return Guidance::Model;
    };
    warn("guides nothing, and is left out", why);
    Guidance::None
}

/// Whether times for `theirs` can favour one of `ours` over another. The search gives a number the time of the nearest one,
/// and matches anything else exactly.
fn tells_apart(theirs: &[&Value], ours: &[Value]) -> bool {
    let numbers: Vec<f64> = theirs.iter().filter_map(|value| value.spelt_number()).collect();
    let nearest = |ours: Option<f64>| {
        let ours = ours?;
        numbers.iter().copied().min_by(|left, right| (left - ours).abs().total_cmp(&(right - ours).abs()))
    };
    let our_numbers = || ours.iter().filter_map(Value::spelt_number);
    let is_ours = |value: &Value| ours.binary_search_by(|own| own.total_cmp(value)).is_ok();
    nearest(our_numbers().reduce(f64::min)) != nearest(our_numbers().reduce(f64::max))
        || theirs.iter().any(|value| is_ours(value) && (value.spelt_number().is_none() || our_numbers().count() < 2))
}

fn shown(values: Vec<&Value>) -> String {
    let more = (values.len() > SHOWN_VALUES).then(|| "...".to_owned());
    let first = values.iter().take(SHOWN_VALUES).map(|value| value.to_toml(|text| format!("{text:?}")));
    format!("[{}]", first.chain(more).collect::<Vec<_>>().join(", "))
}
