//! How each fact changes a campaign.

use std::collections::HashMap;
use std::sync::Arc;

use tunefleet_common::ids::{RoundId, TaskId};
use tunefleet_common::outcome::Measurement;
use tunefleet_common::round::{Lane, Purpose};
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::value::Config;

use super::{Campaign, LogEntry, OpenRound, Origin, RoundTotals, Task, TaskIndex, TrialIndex};
use crate::fact::{Fact, Phase, ReusedResult};

/// A fact that cannot follow from those before it, so the journal is damaged.
#[derive(Debug, thiserror::Error)]
#[error("a record does not fit the ones before it: {0}")]
pub struct BadFact(pub(super) &'static str);

impl Campaign {
    pub fn apply(&mut self, fact: Fact) -> Result<(), BadFact> {
        if matches!(
            fact,
            Fact::Phase(Phase::Finished(_)) | Fact::Defined(_) | Fact::Revived { .. } | Fact::Proposed { .. }
        ) {
            self.reopened_from = None;
        }
        match fact {
            Fact::Defined(spec) => self.define(spec),
            Fact::Phase(phase) => self.phase = phase,
            Fact::Ran { seconds } => self.wall_seconds += seconds,
            Fact::Anchored { objective } => {
                self.anchor = Some(objective);
                self.log_at_anchor = self.log.len();
            }
            Fact::Bound { task, device } => {
                let task = self.task_mut(task)?;
                task.lane = Some(Lane { backend: task.spec.job.backend(), device });
            }
            Fact::Toolchain { task, toolchain } => {
                let task = self.task_mut(task)?;
                task.toolchains.push((task.history.len(), toolchain));
            }
            Fact::Measurer { task, measurer } => self.task_mut(task)?.latest_measurer = measurer.map(Arc::new),
            Fact::Reused { task, from, results } => self.reuse(task, from, results)?,
            Fact::Forecast { task, gain } => self.task_mut(task)?.forecast = Some(gain),
            Fact::Proposed { task, candidates, points, finished } => {
                self.task_mut(task)?.propose(candidates, points, finished)?
            }
            Fact::Issued { round, task, purpose, configs } => self.issue(round, task, purpose, configs)?,
            Fact::Settled { task, config, measurement, gain } => self.settle(task, config, measurement, gain)?,
            Fact::Closed { round, lost } => self.close(round, lost)?,
            Fact::Confirmed { task, results, winner } => self.confirm(task, results, winner)?,
            Fact::SpotChecked { task, trial, measurement } => self.spot_check(task, trial, &measurement)?,
            Fact::Task { task, state } => self.task_mut(task)?.state = state,
            Fact::Revived { task } => {
                let task = self.task_mut(task)?;
                (task.anchored_at, task.revived_at) = (task.history.len(), Some(task.history.len()));
            }
            Fact::Audited { task, level } => self.task_mut(task)?.check_level = level,
            Fact::Withdrawn { task, trial, failure } => self.withdraw(task, trial, failure)?,
            Fact::CrossChecked { task, trial, measurement } => self.cross_check(task, trial, &measurement)?,
            Fact::ReuseChecked { task } => self.task_mut(task)?.was_reuse_checked = true,
            Fact::Corrected { lane, measurer, from, factor } => self.correct(&lane, measurer, from, factor)?,
            Fact::SetAside { lane, measurer } => {
                self.record_mut(&lane, measurer)?.is_set_aside = true;
                self.measurers.entry(lane).or_default().has_set_aside = true;
            }
            Fact::Voided { task, scope, retry } => self.void(task, scope, &retry)?,
            Fact::DispatchRequested { task, configs } => self.request_dispatch_checks(task, configs)?,
            Fact::DispatchChecked { task, winner, results } => self.note_dispatch_checks(task, winner, results)?,
            Fact::DispatchDropped { task, configs } => self.drop_dispatch_checks(task, &configs)?,
            Fact::Reopened(reason) => (self.phase, self.reopened_from) = (Phase::Running, Some(reason)),
        }
        Ok(())
    }

    pub(super) fn require_task(&self, id: TaskId) -> Result<TaskIndex, BadFact> {
        self.index_of(id).ok_or(BadFact("it names an unknown task"))
    }

    pub(super) fn task_mut(&mut self, id: TaskId) -> Result<&mut Task, BadFact> {
        let index = self.require_task(id)?;
        Ok(&mut self.tasks[index])
    }

    pub(super) fn define(&mut self, spec: Arc<CampaignSpec>) {
        self.tasks.iter_mut().for_each(|task| task.current = false);
        self.current.clear();
        for task_spec in &spec.tasks {
            let index = *self.indices.entry(task_spec.id).or_insert(TaskIndex(self.tasks.len()));
            match self.tasks.get_mut(index.0) {
                Some(task) => (task.spec, task.current) = (task_spec.clone(), true),
                None => self.tasks.push(Task::new(task_spec.clone())),
            }
            self.tasks[index].list_untried_first();
            self.current.push(index.0);
        }
        self.trials = self.current_tasks().map(Task::trials).sum();
        self.spec = spec;
    }

    fn reuse(&mut self, task: TaskId, from: String, results: Vec<ReusedResult>) -> Result<(), BadFact> {
        let task = self.task_mut(task)?;
        if !task.history.is_empty() || !results.iter().all(|result| task.has_config(&result.config)) {
            return Err(BadFact("it reuses results that are not the task's"));
        }
        let toolchain = (task.toolchains.len() as u32).checked_sub(1);
        let mut names = HashMap::new();
        for ReusedResult { config, verdict, gain, measurer } in results {
            task.waiting.remove(&config);
            let measurer = measurer.map(|name| Arc::clone(names.entry(name.id).or_insert_with(|| Arc::new(name))));
            let origin = Origin { measurer, serial: None, toolchain };
            task.append(config, Measurement::new(verdict, 0.0, 0.0), gain, origin, 1.0);
        }
        task.reused = task.history.len();
        task.reused_from = Some(from);
        Ok(())
    }

    fn issue(&mut self, round: RoundId, task: TaskId, purpose: Purpose, configs: Vec<Config>) -> Result<(), BadFact> {
        let index = self.require_task(task)?;
        let task = &mut self.tasks[index];
        if task.lane.is_none() || self.rounds.contains_key(&round) {
            return Err(BadFact("it issues a round twice, or for a task with no device"));
        }
        if purpose == Purpose::Trials {
            for config in &configs {
                let losses = task.waiting.remove(config).unwrap_or(0);
                if !task.has_config(config) || task.open.insert(config.clone(), losses).is_some() {
                    return Err(BadFact("it issues a configuration that is open, or not the task's"));
                }
            }
            self.open_trials += configs.len() as u64;
        } else if purpose == Purpose::SpotCheck {
            task.spot_checks.issued.extend(configs.iter().cloned());
            task.spot_checks.last_at = task.history.len();
        }
        task.due_checks.has_open_round |= purpose == Purpose::DispatchCheck;
        task.open_rounds += 1;
        self.rounds.insert(round, OpenRound { task: index.0, purpose, configs });
        Ok(())
    }

    fn settle(&mut self, task: TaskId, config: Config, measurement: Measurement, gain: bool) -> Result<(), BadFact> {
        let index = self.require_task(task)?;
        let task = &mut self.tasks[index];
        if task.open.remove(&config).is_some() {
            self.open_trials -= 1;
        } else if task.waiting.remove(&config).is_none() {
            return Err(BadFact("it settles a trial that was not issued, or was settled before"));
        }
        self.log.push((index.0 as u32, task.history.len() as u32));
        self.trials += u64::from(task.current);
        self.gpu_seconds += measurement.device_seconds;
        task.device_seconds += measurement.device_seconds;
        task.compile_seconds += measurement.compile_seconds;
        task.outcomes[measurement.verdict.outcome() as usize] += 1;
        task.settled_outcomes[measurement.verdict.outcome() as usize] += 1;
        if task.retries.remove(&config) {
            task.anchored_at += 1;
            self.log_at_anchor += 1;
        }
        let entry = LogEntry { task: index, trial: TrialIndex(task.history.len()) };
        let (origin, factor) = self.next_origin(index);
        let task = &mut self.tasks[index];
        if let (Some(name), Some(measurers)) =
            (&origin.measurer, task.lane.as_ref().and_then(|lane| self.measurers.get_mut(lane)))
            && !measurement.was_cut_off
        {
            measurers.record_of(name).add_trial(entry, measurement.verdict.timing().is_some());
        }
        task.append(config, measurement, gain, origin, factor);
        Ok(())
    }

    fn close(&mut self, round: RoundId, lost: bool) -> Result<(), BadFact> {
        let round = self.rounds.remove(&round).ok_or(BadFact("it closes a round that is not open"))?;
        let task = &mut self.tasks[round.task_index()];
        task.open_rounds -= 1;
        if round.purpose == Purpose::DispatchCheck {
            task.due_checks.has_open_round = false;
            task.due_checks.lost_rounds += u32::from(lost);
        }
        if round.purpose != Purpose::Trials {
            task.lost_finals += u32::from(lost && round.purpose == Purpose::Finals);
            return Ok(());
        }
        let mut unsettled = 0;
        for config in round.configs {
            if let Some(losses) = task.open.remove(&config) {
                task.waiting.insert(config, losses + u32::from(lost));
                unsettled += 1;
            }
        }
        self.open_trials -= unsettled;
        self.reissued_rounds += u64::from(unsettled > 0);
        if task.trials() > task.round_totals(0).map_or(0, |RoundTotals { trials, .. }| trials) {
            task.round_ends.push((task.trials(), task.best_ms()));
        }
        Ok(())
    }
}
