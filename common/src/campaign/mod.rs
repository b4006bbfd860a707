//! Turns a campaign file into a [`CampaignSpec`]. `docs/campaign.md` describes the file.

mod argument;
mod cuda;
mod data;
mod document;
mod duration;
mod error;
mod history;
mod includes;
mod job;
mod keys;
mod lints;
mod parallel;
#[cfg(test)]
mod schema_tests;
mod scope;
mod settings;
mod sources;
mod space;
mod store;
mod task;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use document::{Document, Item, Table};
pub use error::CampaignError;
use error::{Problem, Read};
use store::Store;

use crate::ids::FileHash;
use crate::space::Size;
use crate::spec::{CampaignSpec, TaskSpec};
use crate::{limits, text};

/// A campaign that is ready to run or to submit.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub spec: CampaignSpec,
    /// The content of every file that a task names.
    pub files: BTreeMap<FileHash, Arc<[u8]>>,
    /// The number of configurations in each task's space, in the order of `spec.tasks`.
    pub sizes: Vec<Size>,
    /// Likely mistakes that do not stop it from running, one line each.
    pub warnings: Vec<String>,
}

/// Reads and checks a campaign file and every file that it names. Equal tasks are merged.
pub fn load(path: &Path) -> Result<Loaded, CampaignError> {
    with_file(path, |top, text, store| {
        let mut spec = settings::read(top, path)?;
        // The name is checked first, because a task with a plain `weight` uses it as its model's name.
        spec.check_name().map_err(|error| top.item.locate(error))?;
        let items = task_items(top)?;
        let tasks = parallel::try_map(&items, |item| task::read(*item, &spec.name, &store))?;

        let (mut positions, mut sizes, mut warnings) = (HashMap::new(), Vec::new(), Vec::new());
        for task in tasks {
            warnings.extend(task.warnings);
            for model in task.spec.weights.keys() {
                spec.models.entry(model.clone()).or_default();
            }
            let position = *positions.entry(task.spec.id).or_insert(spec.tasks.len());
            match spec.tasks.get_mut(position) {
                Some(first) => merge(first, task.spec),
                None => {
                    spec.tasks.push(task.spec);
                    sizes.push(task.size);
                }
            }
        }
        spec.check_settings().map_err(|error| top.item.locate(error))?;
        warnings.extend(mixed_weights(&items, &spec));
        warnings.extend(history::unused(&items, &spec.policy));

        let line_starts: Vec<usize> =
            std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let warnings = warnings.iter().map(|warning| warning.one_line(path, &line_starts)).collect();
        Ok(Loaded { spec, files: store.into_files(), sizes, warnings })
    })
}

/// Each task's name and the size of its space, in the file's order. Needs no kernel source, and merges nothing.
pub fn load_spaces(path: &Path) -> Result<Vec<(String, Size)>, CampaignError> {
    with_file(path, |top, _, store| {
        settings::read(top, path)?;
        parallel::try_map(&task_items(top)?, |item| task::read_space(*item, &store))
    })
}

fn with_file<T>(path: &Path, read: impl FnOnce(Table<'_>, &str, Store) -> Read<T>) -> Result<T, CampaignError> {
    let unreadable = |cause: &dyn std::error::Error| {
        let advice =
            if path.is_dir() { Some("name the campaign file in it".to_owned()) } else { store::similar_file(path) };
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        CampaignError(format!("cannot read the campaign {}: {cause}{advice}", path.display()))
    };
    let bytes = text::read_at_most(path, limits::CAMPAIGN_FILE_BYTES).map_err(|error| unreadable(&error))?;
    let text = text::decode(&bytes).map_err(|error| unreadable(&error))?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let store = Store::new(folder.canonicalize().map_err(|error| unreadable(&error))?);
    Document::parse(&text)
        .and_then(|document| read(document.top()?, &text, store))
        .map_err(|problem| problem.render(path, &text))
}

/// The tasks, once they are known to be neither too few nor too many, and to have distinct names.
fn task_items(top: Table<'_>) -> Read<Vec<Item<'_>>> {
    let items = top.list("task")?;
    CampaignSpec::check_task_count(items.len()).map_err(|error| top.item.locate(error))?;
    let mut seen = HashMap::new();
    for item in items.iter().filter_map(|task| task.get("name")) {
        let name = item.text()?;
        if let Some(first) = seen.insert(name, item) {
            let problem = item.problem(format!("the task on line {} is also called `{name}`", first.line()));
            return Err(problem.with_help("give each task its own name; equal tasks merge whatever they are called"));
        }
    }
    Ok(items)
}

fn merge(first: &mut TaskSpec, equal: TaskSpec) {
    first.aliases.push(equal.name);
    for (model, weight) in equal.weights {
        *first.weights.entry(model).or_default() += weight;
    }
    first.target_ms = first.target_ms.into_iter().chain(equal.target_ms).reduce(f64::min);
    first.group = first.group.take().or(equal.group);
    first.flop = first.flop.or(equal.flop);
    if first.history.is_empty() {
        first.history = equal.history;
    }
}

/// Warns of a task with a plain `weight` where others have one for each model: most often it was overlooked.
fn mixed_weights(tasks: &[Item<'_>], spec: &CampaignSpec) -> Option<Problem> {
    let plain = tasks.iter().find(|task| !task.get("weight").is_some_and(Item::is_table))?;
    let is_named = tasks.iter().any(|task| task.get("weight").and_then(|weight| weight.get(&spec.name)).is_some());
    let problem = plain.problem(format!("this task names no model, so it counts for a model called `{}`", spec.name));
    (spec.models.len() > 1 && !is_named).then(|| problem.with_help("write `weight = { MODEL = 1 }`"))
}
