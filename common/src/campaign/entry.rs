//! One `[[task]]` of the file, which gives one task, or one for each of its shapes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::document::{Item, Table};
use super::error::{Problem, Read};
use super::history::HistoryFile;
use super::keys::Section;
use super::lints::has_word;
use super::scope::Scope;
use super::shapes::{Shape, Shapes};
use super::sources::Sources;
use super::store::Store;
use crate::expr::evenly_spaced;
use crate::limits;
use crate::spec::{BackendKind, FamilySpec, Job, SpaceSpec, check_task_name};
use crate::value::Values;

pub(super) struct Entry<'a> {
    pub(super) table: Table<'a>,
    pub(super) name: &'a str,
    pub(super) shapes: Option<Shapes<'a>>,
    pub(super) shared: Shared,
}

/// What is the same for every shape, and so is read only for the first that needs it.
#[derive(Default)]
pub(super) struct Shared {
    /// The first shape's. Where parameters' values are computed from sizes, another's may differ.
    pub(super) space: OnceLock<Read<Arc<SpaceSpec>>>,
    pub(super) sources: OnceLock<Read<Sources>>,
    pub(super) command: OnceLock<Read<Arc<Job>>>,
    pub(super) histories: [OnceLock<Read<HistoryFile>>; limits::HISTORIES],
}

/// One task to be read.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) shape: Option<&'a Shape<'a>>,
    /// Whether it is among the heaviest shapes, which get the family's `history`.
    pub(super) is_heavy: bool,
}

pub(super) fn backend(item: Item<'_>) -> Read<BackendKind> {
    item.choice(&BackendKind::ALL.map(|kind| (kind.as_str(), kind)))
}

impl<'a> Entry<'a> {
    pub(super) fn read(item: Item<'a>, store: &Store) -> Read<Self> {
        let table = item.table(Section::Task(item.get("backend").map(backend).transpose()?))?;
        let name = table.required("name", r#""saxpy""#)?.text()?;
        let shapes = table.optional("shapes", |shapes| {
            check_task_name(name).map_err(|error| item.locate(error))?;
            Shapes::read(table, shapes, store)
        })?;
        Ok(Self { table, name, shapes, shared: Shared::default() })
    }

    pub(super) fn task_count(&self) -> usize {
        self.shapes.as_ref().map_or(1, |shapes| shapes.rows.len())
    }

    pub(super) fn instances(&'a self) -> Vec<Instance<'a>> {
        let Some(shapes) = &self.shapes else { return vec![Instance { entry: self, shape: None, is_heavy: true }] };
        let weight = |at: usize| shapes.rows[at].weight + shapes.rows[at].model_weights.values().sum::<f64>();
        let mut by_weight: Vec<usize> = (0..shapes.rows.len()).collect();
        by_weight.sort_by(|&left, &right| weight(right).total_cmp(&weight(left)));
        let heavy: HashSet<usize> = by_weight.into_iter().take(limits::SHAPES_WITH_HISTORY).collect();
        let instance = |(at, shape)| Instance { entry: self, shape: Some(shape), is_heavy: heavy.contains(&at) };
        shapes.rows.iter().enumerate().map(instance).collect()
    }

    pub(super) fn family(&self) -> Read<Option<FamilySpec>> {
        let Some(Shapes { rows, columns, .. }) = &self.shapes else { return Ok(None) };
        let scope = Scope::read(self.table, rows.first().map(|first| first.sizes.clone()).unwrap_or_default())?;
        let lists = self.table.entries("parameters")?.into_iter().filter(|list| super::space::depends_on_sizes(*list));
        let implied = |list: Item<'_>| Some(format!("{} in ({})", list.key, evenly_spaced(list.as_text()?)));
        let implied_constraints = lists.filter_map(implied).collect();
        Ok(Some(FamilySpec { derived_sizes: scope.derived_from(columns), implied_constraints }))
    }

    /// `job` is that of any one of its tasks.
    pub(super) fn unused_columns(&self, job: &Job, store: &Store) -> Option<Problem> {
        let is_in_files = |name: &str| match job {
            Job::Replay(_) => false,
            // A plain command gets a size only as `{NAME}`.
            Job::Command(job) if !job.persistent => false,
            _ if job.kernel().is_some_and(|kernel| has_word(kernel.function.as_bytes(), name)) => true,
            _ => job.file_hashes().into_iter().filter_map(|hash| store.content(hash)).any(|file| has_word(&file, name)),
        };
        self.shapes.as_ref()?.unused_columns(is_in_files, matches!(job, Job::Command(job) if job.persistent))
    }
}

impl<'a> Instance<'a> {
    pub(super) fn name(self) -> String {
        self.shape.map_or_else(|| self.entry.name.to_owned(), |shape| shape.name(self.entry.name))
    }

    /// Runs `read` on its sizes. A problem says which shape it is for.
    pub(super) fn with_scope<T>(self, read: impl FnOnce(Scope<'a>) -> Read<T>) -> Read<T> {
        let sizes = self.shape.map_or_else(Values::new, |shape| shape.sizes.clone());
        Scope::read(self.entry.table, sizes).and_then(read).map_err(|problem| match (&self.entry.shapes, self.shape) {
            (Some(shapes), Some(shape)) => shapes.blame(shape, problem),
            _ => problem,
        })
    }
}
