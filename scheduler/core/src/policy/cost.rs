//! What a trial costs, in each of the resources that a budget can limit.

use super::constants::GUESSED_TRIAL_SECONDS;
use crate::state::Task;

/// What a budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Trials,
    GpuTime,
    WallTime,
}

/// The mean cost of one of a task's trials.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) device_seconds: f64,
    pub(crate) compile_seconds: f64,
}

impl Cost {
    pub(crate) fn of(task: &Task) -> Self {
        // Allocation divides by the cost, and a recording may give none.
        const MIN_SECONDS: f64 = 1e-6;
        match task.trials() as f64 {
            0.0 => Self { device_seconds: GUESSED_TRIAL_SECONDS, compile_seconds: 0.0 },
            trials => Self {
                device_seconds: (task.device_seconds / trials).max(MIN_SECONDS),
                compile_seconds: task.compile_seconds / trials,
            },
        }
    }

    /// The mean over those of the tasks that have had a trial, if any has.
    pub(crate) fn mean_of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Option<Self> {
        let (mut count, mut device_seconds, mut compile_seconds) = (0.0, 0.0, 0.0);
        for cost in tasks.filter(|task| task.trials() > 0).map(Self::of) {
            count += 1.0;
            device_seconds += cost.device_seconds;
            compile_seconds += cost.compile_seconds;
        }
        (count > 0.0).then(|| Self { device_seconds: device_seconds / count, compile_seconds: compile_seconds / count })
    }

    /// The time that the trial adds to a round, on a measurer that runs `parallelism` compilers at once.
    pub(crate) fn round_seconds(self, parallelism: u32) -> f64 {
        self.device_seconds + self.compile_seconds / f64::from(parallelism.max(1))
    }

    pub(crate) fn in_units_of(self, resource: Resource, parallelism: u32) -> f64 {
        match resource {
            Resource::Trials => 1.0,
            Resource::GpuTime => self.device_seconds,
            Resource::WallTime => self.round_seconds(parallelism),
        }
    }
}
