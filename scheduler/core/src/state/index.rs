//! Typed indices into a campaign's tasks and a task's history, so that neither can be mistaken for the other.

use std::ops::{Index, IndexMut};

use super::{Task, Trial};

/// A task's place in [`Campaign::tasks`](super::Campaign::tasks). Tasks are only ever appended, so it stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskIndex(pub(super) usize);

/// A result's place in its task's [`history`](Task::history). Results are only ever appended, so it stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TrialIndex(pub(super) usize);

impl TaskIndex {
    pub(crate) fn get(self) -> usize {
        self.0
    }
}

impl TrialIndex {
    pub(crate) fn new(place: usize) -> Self {
        Self(place)
    }

    /// The plain number, which is what a fact stores.
    pub(crate) fn get(self) -> usize {
        self.0
    }
}

/// One value for each of a campaign's tasks, current or not.
#[derive(Clone, Debug, Default)]
pub(crate) struct PerTask<T>(Vec<T>);

impl<T: Default> PerTask<T> {
    /// A default value for each of these tasks.
    pub(crate) fn new(tasks: &[Task]) -> Self {
        let mut values = Self(Vec::new());
        values.grow_to(tasks);
        values
    }

    /// Adds a default value for each task that has none yet.
    pub(crate) fn grow_to(&mut self, tasks: &[Task]) {
        self.0.resize_with(tasks.len(), T::default);
    }

    /// `None` for an index that came from another campaign with more tasks.
    pub(crate) fn get_mut(&mut self, index: TaskIndex) -> Option<&mut T> {
        self.0.get_mut(index.0)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}

impl<T> Index<TaskIndex> for PerTask<T> {
    type Output = T;

    fn index(&self, index: TaskIndex) -> &T {
        &self.0[index.0]
    }
}

impl<T> IndexMut<TaskIndex> for PerTask<T> {
    fn index_mut(&mut self, index: TaskIndex) -> &mut T {
        &mut self.0[index.0]
    }
}

impl Index<TaskIndex> for Vec<Task> {
    type Output = Task;

    fn index(&self, index: TaskIndex) -> &Task {
        &self[index.0]
    }
}

impl IndexMut<TaskIndex> for Vec<Task> {
    fn index_mut(&mut self, index: TaskIndex) -> &mut Task {
        &mut self[index.0]
    }
}

impl Index<TrialIndex> for Vec<Trial> {
    type Output = Trial;

    fn index(&self, index: TrialIndex) -> &Trial {
        &self[index.0]
    }
}

impl IndexMut<TrialIndex> for Vec<Trial> {
    fn index_mut(&mut self, index: TrialIndex) -> &mut Trial {
        &mut self[index.0]
    }
}
