//! Reads a task's `history`, and keeps as much of each file as a search can learn from.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::document::{Item, Table};
use super::error::{Problem, Read};
use super::store::Store;
use crate::ids::FileHash;
use crate::limits;
use crate::recording::Recording;
use crate::spec::{History, Job, Policy, SearchKind, SpaceSpec};
use crate::value::{Config, Parameter, Value};

/// A history with fewer successful measurements is left out, since the search would fit no model to it.
const MIN_TIMES: usize = 6;

/// A configuration and its time in milliseconds. `None` is a failure.
type TimedConfig = (Config, Option<f64>);

pub(super) fn read(
    task: Table<'_>,
    ours: &[Parameter],
    job: &Job,
    store: &Store,
    warnings: &mut Vec<Problem>,
) -> Read<Vec<History>> {
    let Some(item) = task.get("history") else { return Ok(Vec::new()) };
    let items = if item.is_list() { item.list()? } else { vec![item] };
    if let Some(extra) = items.get(limits::HISTORIES) {
        return Err(extra.problem(format!("`history` has more files than the limit of {}", limits::HISTORIES)));
    }
    let mut histories: Vec<History> = Vec::new();
    for item in items {
        let history = read_one(item, ours, store)?;
        let times = history.results.iter().filter(|(_, time_ms)| time_ms.is_some()).count();
        if times < MIN_TIMES {
            let problem = item.problem(format!("`{}` is too short to guide a search, and is left out", history.file));
            warnings.push(problem.with_help(format!("it needs {MIN_TIMES} times, and has {times}")));
        } else if histories.iter().all(|other| other.hash != history.hash) {
            if matches!(job, Job::Replay(replay) if replay.recording == history.hash) {
                warnings.push(item.problem("this is the task's own recording, so its search knows the answers"));
            }
            histories.push(history);
        }
    }
    Ok(histories)
}

/// A warning if a task has a `history` that its search ignores: only `search = "auto"` has a model to guide.
pub(super) fn unused(tasks: &[Item<'_>], policy: &Policy) -> Option<Problem> {
    let mut unguided = tasks.iter().filter(|task| policy.search != SearchKind::Auto || task.get("search").is_some());
    let item = unguided.find_map(|task| task.get("history"))?;
    Some(item.problem("`history` has no effect on this search").with_help(r#"it guides only `search = "auto"`"#))
}

fn read_one(item: Item<'_>, ours: &[Parameter], store: &Store) -> Read<History> {
    let file = item.text()?;
    let bytes = store.peek(&store.folder.join(file), item)?;
    let hash = FileHash::of(&bytes);
    let recording = Recording::cached(hash, &bytes)
        .map_err(|error| item.problem(format!("cannot use the history `{file}`: {error}")))?;
    let own = |their: &Parameter| ours.iter().find(|own| own.name == their.name);
    let (theirs, moved): (Vec<Parameter>, Vec<Vec<u32>>) =
        recording.space.parameters.iter().map(|their| respelt(their, own(their))).unzip();
    let move_config = |config: &Config| config.0.iter().zip(&moved).map(|(&at, moved)| moved[at as usize]).collect();
    let varies = |parameter: &&Parameter| parameter.values.len() > 1;
    let varied: Vec<&Parameter> = theirs.iter().filter(varies).collect();
    if !varied.is_empty() && !varied.iter().any(|their| own(their).filter(varies).is_some()) {
        let names: Vec<&str> = varied.iter().map(|their| their.name.as_str()).collect();
        let problem = item.problem(format!("`{file}` varies none of the parameters that this task tunes"));
        return Err(problem.with_help(format!("parameters are matched by name, and it has {}", names.join(", "))));
    }

    // Configurations that the task could take say the most, so they are kept first.
    let is_offered = |their: &Parameter, value: &Value| {
        own(their).is_none_or(|own| own.values.binary_search_by(|offered| offered.total_cmp(value)).is_ok())
    };
    let offered: Vec<Vec<bool>> =
        theirs.iter().map(|their| their.values.iter().map(|value| is_offered(their, value)).collect()).collect();
    let (inside, outside): (Vec<TimedConfig>, Vec<TimedConfig>) = recording
        .entries()
        .map(|(config, entry)| (move_config(config), entry.result.as_ref().ok().copied()))
        .partition(|(config, _): &TimedConfig| {
            config.0.iter().zip(&offered).all(|(&position, offered)| offered[position as usize])
        });
    let mut results = subsample(inside, limits::HISTORY_RESULTS);
    results.extend(subsample(outside, limits::HISTORY_RESULTS - results.len()));
    let space = Arc::new(SpaceSpec { parameters: theirs, ..SpaceSpec::default() });
    Ok(History { file: file.to_owned(), hash, space, results })
}

/// A recording holds `None` and lists as text. Where the task's `own` parameter has such values, this gives the
/// recording's parameter with them too, and where each of its values has moved to.
fn respelt(their: &Parameter, own: Option<&Parameter>) -> (Parameter, Vec<u32>) {
    let own = own.filter(|own| !own.values.iter().all(Value::is_scalar));
    let respell = |value: &Value| own.filter(|own| !own.values.contains(value)).and_then(|_| value.spelt_out());
    let values: Vec<Value> = their.values.iter().map(|value| respell(value).unwrap_or_else(|| value.clone())).collect();
    Parameter::sorted(their.name.clone(), &values)
}

/// Keeps `count` results: the `count / 4` fastest, then a fixed random sample of the rest, failures included.
fn subsample(mut results: Vec<TimedConfig>, count: usize) -> Vec<TimedConfig> {
    let time_ms = |result: &TimedConfig| result.1.unwrap_or(f64::INFINITY);
    results.sort_by(|left, right| time_ms(left).total_cmp(&time_ms(right)));
    let fastest = results.len().min(count / 4);
    results[fastest..].shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    results.truncate(count);
    results
}
