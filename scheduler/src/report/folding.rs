//! What the tables and the pages share in folding a family into one row.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tunefleet_common::value::{Value, Values};
use tunefleet_core::view::format::{number, settings};
use tunefleet_core::view::{FamilyStatus, Status, TaskStatus};

/// One row of a table of tasks.
pub(crate) enum Folded<'a> {
    Task(&'a TaskStatus),
    Family(&'a FamilyStatus, Vec<&'a TaskStatus>),
}

/// The campaign's rows, in the file's order. A family takes one row, unless it `is_open` or has only one shape.
pub(crate) fn fold<'a>(status: &'a Status, is_open: impl Fn(&str) -> bool) -> Vec<Folded<'a>> {
    let folded = status.families.iter().filter(|family| family.shapes > 1 && !is_open(&family.name));
    let folded: HashMap<&str, &FamilyStatus> = folded.map(|family| (family.name.as_str(), family)).collect();
    let family_of = |task: &TaskStatus| folded.get(task.family.as_deref()?).copied();
    let groups = by_family(&status.tasks, |task| family_of(task).map(|family| family.name.as_str()));
    let row = |tasks: Vec<&'a TaskStatus>| match family_of(tasks[0]) {
        Some(family) => Folded::Family(family, tasks),
        None => Folded::Task(tasks[0]),
    };
    groups.into_iter().map(row).collect()
}

impl Folded<'_> {
    /// Its part of the campaign's latency. `None` while it has a task with no valid result.
    pub(crate) fn latency_ms(&self) -> Option<f64> {
        match self {
            Self::Task(task) => Some(task.weight * task.best_ms?),
            Self::Family(family, _) => family.complete.then_some(family.latency_ms),
        }
    }
}

/// Each distinct winner as `A=1 B=2`, with the number of shapes that it wins. The commonest comes first.
pub(crate) fn winners<'a>(configs: impl Iterator<Item = &'a Values>) -> Vec<(String, u64)> {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    configs.for_each(|config| *counts.entry(settings(config)).or_default() += 1);
    let mut winners: Vec<_> = counts.into_iter().collect();
    winners.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    winners
}

/// Such as `retired`, or `12 active, 88 retired`.
pub(crate) fn family_state(family: &FamilyStatus) -> String {
    match (family.shapes - family.retired, family.retired) {
        (0, _) => "retired".to_owned(),
        (_, 0) => "active".to_owned(),
        (active, retired) => format!("{active} active, {retired} retired"),
    }
}

pub(crate) fn weight(weight: f64) -> String {
    if weight.fract() == 0.0 { weight.to_string() } else { number(weight) }
}

/// The items of each family together, where its first item stood. An item of no family is alone.
pub(crate) fn by_family<'a, T>(items: &'a [T], family: impl Fn(&'a T) -> Option<&'a str>) -> Vec<Vec<&'a T>> {
    let (mut groups, mut positions) = (Vec::<Vec<&T>>::new(), HashMap::new());
    for item in items {
        let position = family(item).map_or(groups.len(), |name| *positions.entry(name).or_insert(groups.len()));
        match groups.get_mut(position) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

/// The sizes that differ among the shapes, as `M 1 to 4096, TYPE 2 values`, the most varied first. `None` if none does.
pub(crate) fn size_ranges<'a>(shapes: impl Iterator<Item = &'a Values>) -> Option<String> {
    const MAX_SHOWN: usize = 4;
    let mut columns: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    shapes.flatten().for_each(|(name, size)| columns.entry(name).or_default().push(size));
    let describe = |(name, sizes): (&&str, &Vec<&Value>)| {
        let distinct = sizes.iter().map(|size| size.to_string()).collect::<BTreeSet<_>>().len();
        let numbers = sizes.iter().map(|size| size.as_f64()).collect::<Option<Vec<f64>>>().unwrap_or_default();
        let ends = numbers.iter().copied().reduce(f64::min).zip(numbers.iter().copied().reduce(f64::max));
        let range = ends.map_or_else(|| format!("{distinct} values"), |(low, high)| format!("{low} to {high}"));
        (distinct > 1).then(|| (distinct, format!("{name} {range}")))
    };
    let mut ranges: Vec<(usize, String)> = columns.iter().filter_map(describe).collect();
    ranges.sort_by_key(|(distinct, _)| std::cmp::Reverse(*distinct));
    let mut ranges: Vec<String> = ranges.into_iter().map(|(_, range)| range).collect();
    if ranges.len() > MAX_SHOWN {
        ranges.splice(MAX_SHOWN.., ["…".to_owned()]);
    }
    (!ranges.is_empty()).then(|| ranges.join(", "))
}
