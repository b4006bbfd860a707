//! Typed readers for the public fields that hold plain numbers and tuples.
//!
//! Those fields' types are part of the public interface, so they cannot change. Outside `state`, read them through
//! the methods here, which give a [`TaskIndex`], a [`TrialIndex`] or a named struct.

use tunefleet_common::outcome::Timing;

use super::{Best, Campaign, OpenRound, Task, TaskIndex, TrialIndex};

/// A trial and its most recent timing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimedTrial {
    pub(crate) trial: TrialIndex,
    pub(crate) timing: Timing,
}

/// Where a task stood when one of its rounds closed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundTotals {
    /// The task's trials so far, this round's included.
    pub(crate) trials: u64,
    pub(crate) best_ms: Option<f64>,
}

/// One entry of a campaign's log of settled trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogEntry {
    pub(crate) task: TaskIndex,
    pub(crate) trial: TrialIndex,
}

impl Campaign {
    /// Every task that the campaign ever named, in the order first seen.
    pub(crate) fn all_indices(&self) -> impl Iterator<Item = TaskIndex> + use<> {
        (0..self.tasks.len()).map(TaskIndex)
    }

    /// The tasks that the campaign names now, in the file's order.
    pub(crate) fn current_indices(&self) -> impl Iterator<Item = TaskIndex> {
        self.current.iter().copied().map(TaskIndex)
    }

    /// Every settled trial, in the order settled.
    pub(crate) fn log_entries(&self) -> impl Iterator<Item = LogEntry> {
        self.log
            .iter()
            .map(|&(task, trial)| LogEntry { task: TaskIndex(task as usize), trial: TrialIndex(trial as usize) })
    }
}

impl OpenRound {
    pub(crate) fn task_index(&self) -> TaskIndex {
        TaskIndex(self.task)
    }
}

impl Best {
    pub(crate) fn trial_index(self) -> TrialIndex {
        TrialIndex(self.trial)
    }
}

impl Task {
    pub(crate) fn trial_indices(&self) -> impl Iterator<Item = TrialIndex> + use<> {
        (0..self.history.len()).map(TrialIndex)
    }

    /// The trial of the default configuration, once it is settled.
    pub(crate) fn default_index(&self) -> Option<TrialIndex> {
        self.default_trial.map(TrialIndex)
    }

    /// The winner of the latest finals.
    pub(crate) fn last_winner_index(&self) -> Option<TrialIndex> {
        self.last_winner.map(TrialIndex)
    }

    /// The trials that were the fastest so far when they were settled.
    pub(crate) fn improving_trials(&self) -> impl DoubleEndedIterator<Item = TrialIndex> {
        self.progress.iter().map(|&(history_length, _)| TrialIndex(history_length - 1))
    }

    /// Where the task stood `rounds_ago` rounds before its latest closed round, if it has had that many.
    pub(crate) fn round_totals(&self, rounds_ago: usize) -> Option<RoundTotals> {
        self.round_ends.iter().nth_back(rounds_ago).map(|&(trials, best_ms)| RoundTotals { trials, best_ms })
    }

    /// The toolchain that the task's next result is taken to come from.
    pub(crate) fn latest_toolchain(&self) -> Option<&str> {
        self.toolchains.last().map(|(_, name)| name.as_str())
    }
}
