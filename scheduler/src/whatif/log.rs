//! A finished run, whichever tuner wrote it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use tunefleet_common::limits;
use tunefleet_common::outcome::Outcome;

/// TVM's own default, for a log that does not show its round size.
const USUAL_ROUND_SIZE: u32 = 64;
/// TVM stores a failure as 1e10 seconds.
const FAILURE_MS: f64 = 1e12;

/// The line where reading failed, and why.
pub(super) type LineError = (usize, String);

#[derive(Clone, Debug)]
pub(super) struct LoggedTask {
    pub(super) name: String,
    /// The TVM target that the task was tuned for; empty where the log does not say.
    pub(super) target: String,
    pub(super) weight: Option<f64>,
    pub(super) flop: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LoggedTrial {
    pub(super) task: usize,
    pub(super) result: Result<f64, Outcome>,
}

#[derive(Debug, Default)]
pub(crate) struct TuningLog {
    pub(super) name: String,
    /// The log's tasks, in the order first measured.
    pub(super) tasks: Vec<LoggedTask>,
    pub(super) records: Vec<LoggedTrial>,
    /// Notes for the user on how the log was read, such as a line that was left out.
    pub(crate) notices: Vec<String>,
    /// Rows of a trace that hold neither a failure nor a time.
    pub(super) timeless_rows: usize,
    /// Whether the tuner finished each task before the next, as AutoTVM does, so that the log shows no rounds.
    pub(super) is_task_by_task: bool,
    /// How many records each task has.
    lengths: Vec<usize>,
    positions: HashMap<(String, String), usize>,
}

impl TuningLog {
    pub(super) fn new(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self { name: name.split('.').next().unwrap_or_default().to_owned(), ..Self::default() }
    }

    /// Adds a record of the task that `key` and the target identify.
    pub(super) fn push(
        &mut self,
        key: &str,
        task: LoggedTask,
        result: Result<f64, Outcome>,
    ) -> Result<&LoggedTask, String> {
        let position = *self.positions.entry((key.to_owned(), task.target.clone())).or_insert(self.tasks.len());
        if position >= limits::TASKS {
            return Err(format!("there are more tasks than the limit of {}", limits::TASKS));
        }
        if position == self.tasks.len() {
            self.tasks.push(task);
            self.lengths.push(0);
        }
        // A replay makes each record a value of one parameter.
        self.lengths[position] += 1;
        if self.lengths[position] > limits::VALUES_PER_PARAMETER {
            let limit = limits::VALUES_PER_PARAMETER;
            return Err(format!("one task has more trials than the limit of {limit}; cut the log short"));
        }
        let result = result.and_then(|time_ms| {
            if time_ms > 0.0 && time_ms < FAILURE_MS { Ok(time_ms) } else { Err(Outcome::LaunchError) }
        });
        self.records.push(LoggedTrial { task: position, result });
        Ok(&self.tasks[position])
    }

    /// The log cut into spans of consecutive records of one task. Each is usually one round.
    fn same_task_spans(&self) -> impl Iterator<Item = &[LoggedTrial]> {
        self.records.chunk_by(|a, b| a.task == b.task)
    }

    /// The log's round size: the commonest length of a span. The last span may have been cut short, so it is left out.
    pub(crate) fn round_size(&self) -> u32 {
        if self.is_task_by_task {
            return USUAL_ROUND_SIZE;
        }
        let mut lengths: Vec<usize> = self.same_task_spans().map(<[LoggedTrial]>::len).collect();
        lengths.pop();
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        lengths.into_iter().for_each(|length| *counts.entry(length).or_default() += 1);
        let commonest = counts.into_iter().max_by_key(|&(length, count)| (count, Reverse(length)));
        let shown = commonest
            .filter(|&(length, count)| length > 1 && count > 1)
            .and_then(|(length, _)| u32::try_from(length).ok());
        shown.filter(|size| *size <= limits::ROUND_SIZE).unwrap_or(USUAL_ROUND_SIZE)
    }

    /// The record at which each run starts. A run opens with one round of each task in order, so that order
    /// coming back after other rounds marks an appended run. A round robin's runs cannot be told apart.
    fn run_starts(&self) -> Vec<usize> {
        const MIN_TASKS: usize = 4;
        let tasks = self.tasks.len();
        let order: Vec<usize> = self.same_task_spans().map(|span| span[0].task).collect();
        let opens = |at: usize| order.get(at..at + tasks).is_some_and(|pass| pass.iter().copied().eq(0..tasks));
        let (mut starts, mut record) = (vec![0], 0);
        for (at, span) in self.same_task_spans().enumerate() {
            if tasks >= MIN_TASKS && at > tasks && opens(at) && !opens(at - tasks) {
                starts.push(record);
            }
            record += span.len();
        }
        starts
    }

    /// Keeps the records of one run, counted from 1, or else notes that there are several.
    pub(crate) fn choose_run(&mut self, run: Option<usize>) -> Result<(), String> {
        let starts = self.run_starts();
        match run {
            Some(run) => {
                let start = run.checked_sub(1).and_then(|index| starts.get(index));
                let start = start.ok_or_else(|| format!("--run must be from 1 to {}, the runs in this log", starts.len()))?;
                self.records = self.records[*start..starts.get(run).copied().unwrap_or(self.records.len())].to_vec();
            }
            None if starts.len() > 1 => self.notices.push(format!(
                "The log seems to hold {} runs; the second starts after record {}. They are replayed as one; --run picks one.",
                starts.len(),
                starts[1]
            )),
            None => {}
        }
        Ok(())
    }

    /// Keeps the tasks whose target contains `wanted`, or else names each task after its target where they differ.
    pub(crate) fn choose_target(&mut self, wanted: Option<&str>) -> Result<(), String> {
        let known = self.targets().join("`, `");
        if let Some(wanted) = wanted {
            let kept: Vec<usize> =
                (0..self.tasks.len()).filter(|&task| self.tasks[task].target.contains(wanted)).collect();
            if kept.is_empty() {
                return Err(format!("no target contains `{wanted}`; the log has `{known}`"));
            }
            let renumber =
                |record: &LoggedTrial| Some(LoggedTrial { task: kept.binary_search(&record.task).ok()?, ..*record });
            self.records = self.records.iter().filter_map(renumber).collect();
            self.tasks = kept.iter().map(|&task| self.tasks[task].clone()).collect();
        }
        let targets = self.targets();
        if targets.len() > 1 {
            let known = targets.join("`, `");
            self.notices
                .push(format!("The log mixes the targets `{known}`. Each is a model of its own; --target picks one."));
            for task in &mut self.tasks {
                task.name += &format!("@{}", targets.partition_point(|target| *target < task.target) + 1);
            }
        }
        Ok(())
    }

    pub(super) fn targets(&self) -> Vec<String> {
        self.tasks.iter().map(|task| task.target.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
