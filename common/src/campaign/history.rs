//! Reads a task's `history`, and keeps as much of each file as a search can learn from.

use std::collections::HashMap;
use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::document::Item;
use super::entry::Instance;
use super::error::{Problem, Read};
use super::guidance::{self, Guidance};
use super::scope::Scope;
use super::store::Store;
use super::vllm::Winners;
use crate::ids::FileHash;
use crate::limits;
use crate::recording::{Recording, RecordingError};
use crate::spec::{History, Job, Policy, SearchKind, SpaceSpec, TaskSpec};
use crate::value::{Config, Parameter, Value, Values};

/// A configuration and its time in milliseconds. `None` is a failure.
type TimedConfig = (Config, Option<f64>);

#[derive(Clone)]
pub(super) enum HistoryFile {
    Measured(FileHash, Arc<Recording>),
    Winners(Arc<Winners>),
}

#[derive(Default)]
pub(super) struct Histories<'a> {
    pub(super) measured: Vec<History>,
    /// vLLM's files, each with the item that names it.
    pub(super) winners: Vec<(Item<'a>, Arc<Winners>)>,
    /// The fastest configuration of each file that is too short for a model.
    pub(super) fastest: Vec<Values>,
}

pub(super) fn read<'a>(
    task: Instance<'a>,
    scope: &Scope<'_>,
    ours: &[Parameter],
    job: &Job,
    store: &Store,
    warnings: &mut Vec<Problem>,
) -> Read<Histories<'a>> {
    let Some(item) = task.entry.table.get("history") else { return Ok(Histories::default()) };
    let items = if item.is_list() { item.list()? } else { vec![item] };
    if let Some(extra) = items.get(limits::HISTORIES) {
        return Err(extra.problem(format!("`history` has more files than the limit of {}", limits::HISTORIES)));
    }
    let mut histories = Histories::default();
    for (item, shared) in items.into_iter().zip(&task.entry.shared.histories) {
        let file = scope.path(item, &store.folder)?;
        let is_shared = task.shape.is_some() && file == item.text()?;
        let open = || open(&file, item, store);
        let history = match if is_shared { shared.get_or_init(open).clone()? } else { open()? } {
            HistoryFile::Winners(found) => {
                require_overlap(&file, item, found.names().collect(), ours)?;
                histories.winners.push((item, found));
                continue;
            }
            HistoryFile::Measured(..) if is_shared && !task.is_heavy => continue,
            HistoryFile::Measured(hash, recording) => {
                warnings.extend(recording.objective_warning(&format!("`{file}`")).map(|text| item.problem(text)));
                select(&file, item, hash, &recording, ours)?
            }
        };
        match guidance::assess(&history, item, ours, warnings) {
            Guidance::Model if histories.measured.iter().all(|other| other.hash != history.hash) => {
                if matches!(job, Job::Replay(replay) if replay.recording == history.hash) {
                    warnings.push(item.problem("this is the task's own recording, so its search knows the answers"));
                }
                histories.measured.push(history);
            }
            Guidance::Fastest(values) => histories.fastest.push(values),
            Guidance::Model | Guidance::None => {}
        }
    }
    Ok(histories)
}

/// A warning if the task has a `history` that its search ignores: only `search = "auto"` has a model to guide.
pub(super) fn unused(task: Instance<'_>, spec: &TaskSpec, policy: &Policy) -> Option<Problem> {
    let is_ignored = spec.client_search || (policy.search != SearchKind::Auto && !spec.history.is_empty());
    let item = task.entry.table.get("history").filter(|_| is_ignored)?;
    Some(item.problem("`history` has no effect on this search").with_help(r#"it guides only `search = "auto"`"#))
}

fn open(file: &str, item: Item<'_>, store: &Store) -> Read<HistoryFile> {
    let bytes = store.peek(&store.folder.join(file), item)?;
    let hash = FileHash::of(&bytes);
    let refuse = |error: String| item.problem(format!("cannot use the history `{file}`: {error}"));
    match Recording::cached(hash, &bytes) {
        Ok(recording) => Ok(HistoryFile::Measured(hash, recording)),
        Err(error @ RecordingError::UnknownFormat) => match Winners::parse(&bytes) {
            Some(winners) => winners.map(Arc::new).map(HistoryFile::Winners).map_err(refuse),
            None => Err(refuse(format!(r#"{error}, or vLLM's {{"M": config}}"#))),
        },
        Err(error) => Err(refuse(error.to_string())),
    }
}

/// Refuses a file that tunes other parameters than the task does.
fn require_overlap(file: &str, item: Item<'_>, theirs: Vec<&str>, ours: &[Parameter]) -> Read<()> {
    if theirs.is_empty() || ours.iter().any(|own| theirs.contains(&own.name.as_str())) {
        return Ok(());
    }
    let problem = item.problem(format!("`{file}` varies none of the parameters that this task tunes"));
    Err(problem.with_help(format!("parameters are matched by name, and it has {}", theirs.join(", "))))
}

fn select(file: &str, item: Item<'_>, hash: FileHash, recording: &Recording, ours: &[Parameter]) -> Read<History> {
    let own = |their: &Parameter| ours.iter().find(|own| own.name == their.name);
    let (theirs, moved): (Vec<Parameter>, Vec<Vec<u32>>) =
        recording.space.parameters.iter().map(|their| respelt(their, own(their))).unzip();
    let move_config = |config: &Config| config.0.iter().zip(&moved).map(|(&at, moved)| moved[at as usize]).collect();
    let varies = |parameter: &&Parameter| parameter.values.len() > 1;
    let tuned: Vec<Parameter> = ours.iter().filter(varies).cloned().collect();
    require_overlap(file, item, theirs.iter().filter(varies).map(|their| their.name.as_str()).collect(), &tuned)?;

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

/// The recording's parameter with its values written as the task's `own` parameter writes them, and where each has moved
/// to. One side may have `"16"`, `"1"` or `"None"` where the other has 16, `true` or `None`.
fn respelt(their: &Parameter, own: Option<&Parameter>) -> (Parameter, Vec<u32>) {
    let meaning = |value: &Value| match value.spelt_number() {
        Some(number) => number.to_string(),
        None => format!("{:?}", value.typed()),
    };
    let own_values = own.map_or(&[][..], |own| &own.values);
    let by_meaning: HashMap<String, &Value> = own_values.iter().map(|value| (meaning(value), value)).collect();
    let is_all_text = own.is_some() && own_values.iter().all(|value| matches!(value, Value::Text(_)));
    let respell = |value: &Value| match by_meaning.get(&meaning(value)) {
        _ if own_values.binary_search_by(|own| own.total_cmp(value)).is_ok() => value.clone(),
        Some(&own) => own.clone(),
        None if is_all_text => Value::Text(value.to_string()),
        None => value.typed(),
    };
    Parameter::sorted(their.name.clone(), &their.values.iter().map(respell).collect::<Vec<_>>())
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
