//! Turns a campaign file into a [`CampaignSpec`]. `docs/campaign.md` describes the file.

mod argument;
mod configs;
mod cuda;
mod data;
mod document;
mod duration;
mod entry;
mod error;
mod guidance;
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
mod shapes;
mod sources;
mod space;
mod store;
mod task;
mod total_size;
mod vllm;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use document::{Document, Item, Table};
use entry::{Entry, Instance};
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
        let entries = parallel::try_map(&items, |item| Entry::read(*item, &store))?;
        let instances = instances(&entries)?;
        total_size::check(&instances, &store)?;
        let tasks = parallel::try_map(&instances, |task| task::read(*task, &spec.name, &store))?;
        let mut warnings = warnings_of(&instances, &tasks, &store);
        let unused = instances.iter().zip(&tasks).find_map(|(at, task)| history::unused(*at, &task.spec, &spec.policy));

        let (mut positions, mut sizes, mut overlapping) = (HashMap::new(), Vec::new(), HashSet::new());
        for (Instance { entry, .. }, task) in instances.iter().zip(tasks) {
            for model in task.spec.weights.keys() {
                spec.models.entry(model.clone()).or_default();
            }
            let position = *positions.entry(task.spec.id).or_insert(spec.tasks.len());
            match spec.tasks.get_mut(position) {
                Some(first) => {
                    warnings.extend(overlap(entry, first).filter(|_| overlapping.insert(entry.name)));
                    merge(first, task.spec);
                }
                None => {
                    spec.tasks.push(task.spec);
                    sizes.push(task.size);
                }
            }
        }
        let families: HashSet<&str> = spec.tasks.iter().filter_map(|task| task.shape_of.as_deref()).collect();
        for entry in entries.iter().filter(|entry| families.contains(entry.name)) {
            spec.families.extend(entry.family()?.map(|family| (entry.name.to_owned(), family)));
        }
        spec.check_settings().map_err(|error| top.item.locate(error))?;
        warnings.extend(mixed_weights(&items, &spec));
        warnings.extend(unused);

        let line_starts: Vec<usize> =
            std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let warnings = warnings.iter().map(|warning| warning.one_line(path, &line_starts)).collect();
        Ok(Loaded { spec, files: store.into_files(), sizes, warnings })
    })
}

/// Each task's name and the size of its space, in the file's order. Needs no kernel source, and merges nothing.
pub fn load_spaces(path: &Path) -> Result<Vec<(String, Size)>, CampaignError> {
    Ok(count_spaces(path)?.into_iter().map(|space| (space.name, space.size)).collect())
}

/// One task's space, as [`count_spaces`] finds it.
#[derive(Clone, Debug)]
pub struct CountedSpace {
    pub name: String,
    /// The `[[task]]` whose `shapes` gave it.
    pub shape_of: Option<String>,
    pub size: Size,
}

/// As [`load_spaces`], with each task's family.
pub fn count_spaces(path: &Path) -> Result<Vec<CountedSpace>, CampaignError> {
    with_file(path, |top, _, store| {
        settings::read(top, path)?;
        let entries = parallel::try_map(&task_items(top)?, |item| Entry::read(*item, &store))?;
        let instances = instances(&entries)?;
        let spaces = parallel::try_map(&instances, |task| task::read_space(*task, &store))?;
        let family = |task: &Instance<'_>| task.shape.map(|_| task.entry.name.to_owned());
        Ok(instances
            .iter()
            .zip(spaces)
            .map(|(task, (name, size))| CountedSpace { name, shape_of: family(task), size })
            .collect())
    })
}

/// Every task that the file gives, once they are known to be few enough, and to have distinct names.
fn instances<'a>(entries: &'a [Entry<'a>]) -> Read<Vec<Instance<'a>>> {
    let lone: HashSet<&str> = entries.iter().filter(|entry| entry.shapes.is_none()).map(|entry| entry.name).collect();
    let mut instances = Vec::new();
    for entry in entries {
        let item = entry.shapes.as_ref().map_or(entry.table.item, |shapes| shapes.item);
        if instances.len() + entry.task_count() > limits::TASKS {
            return Err(item.problem(format!("this takes the campaign past the limit of {} tasks", limits::TASKS)));
        }
        for task in entry.instances() {
            if task.shape.is_some() && !lone.is_empty() && lone.contains(task.name().as_str()) {
                let problem =
                    item.problem(format!("one of these shapes is called `{}`, as another task is", task.name()));
                return Err(problem.with_help("rename that task"));
            }
            instances.push(task);
        }
    }
    Ok(instances)
}

/// The tasks' warnings. A family gives those about one place in the file once, for the first shape that has any.
fn warnings_of(instances: &[Instance<'_>], tasks: &[task::LoadedTask], store: &Store) -> Vec<Problem> {
    let (mut warnings, mut places, mut entries) = (Vec::new(), HashSet::new(), HashSet::new());
    for (Instance { entry, .. }, task) in instances.iter().zip(tasks) {
        if entries.insert(entry.name) {
            warnings.extend(entry.unused_columns(&task.spec.job, store));
            warnings.extend(entry.shapes.as_ref().and_then(shapes::Shapes::mixed_case));
        }
        warnings.extend(task.warnings.iter().filter(|warning| !places.contains(&warning.start())).cloned());
        places.extend(task.warnings.iter().map(Problem::start));
    }
    warnings
}

/// A warning if one of the entry's shapes is about to merge into another family's task.
fn overlap(entry: &Entry<'_>, equal: &TaskSpec) -> Option<Problem> {
    let other = equal.shape_of.as_ref().filter(|other| *other != entry.name)?;
    let message = format!("shapes that `{other}` also has, such as `{}`, are tuned once for both", equal.name);
    Some(
        entry
            .shapes
            .as_ref()?
            .item
            .problem(message)
            .with_help("`status` lists them under the first family, and exports under both"),
    )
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
    let listed = if first.listed_configs().is_empty() { equal.listed_configs() } else { first.listed_configs() };
    let suggested = [&*first, &equal].into_iter().flat_map(|task| &task.first_configs[task.listed_configs().len()..]);
    (first.first_configs, first.suggested_configs) = configs::in_order(listed.to_vec(), suggested.cloned());
    first.aliases.push(equal.name);
    for (model, weight) in equal.weights {
        *first.weights.entry(model).or_default() += weight;
    }
    first.target_ms = first.target_ms.into_iter().chain(equal.target_ms).reduce(f64::min);
    first.group = first.group.take().or(equal.group);
    first.flop = first.flop.or(equal.flop);
    first.shape_of = first.shape_of.take().or(equal.shape_of);
    for history in equal.history {
        if first.history.len() < limits::HISTORIES && first.history.iter().all(|known| known.hash != history.hash) {
            first.history.push(history);
        }
    }
}

/// Warns of a task with a plain `weight` where others have one for each model: most often it was overlooked.
fn mixed_weights(tasks: &[Item<'_>], spec: &CampaignSpec) -> Option<Problem> {
    let names_models = |item: &Item<'_>| item.get("weight").is_some_and(Item::is_table);
    let rows_name_models = |task: &Item<'_>| {
        task.get("shapes").and_then(|shapes| shapes.list().ok()).is_some_and(|rows| rows.iter().all(names_models))
    };
    let plain = tasks.iter().find(|task| !names_models(task) && !rows_name_models(task))?;
    let is_named = tasks.iter().any(|task| task.get("weight").and_then(|weight| weight.get(&spec.name)).is_some());
    let problem = plain.problem(format!("this task names no model, so it counts for a model called `{}`", spec.name));
    (spec.models.len() > 1 && !is_named).then(|| problem.with_help("write `weight = { MODEL = 1 }`"))
}
