//! Counts results, once each, and closes rounds.

use std::time::Duration;

use tunefleet_common::ids::RoundId;
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Verdict};
use tunefleet_common::round::{Measured, Purpose, RoundEnd};
use tunefleet_common::value::Config;
use tunefleet_common::wire::Report;

use super::Run;
use super::task_runtime::UnconfirmedFailure;
use crate::fact::{Fact, Phase, TaskState};
use crate::fleet::ReporterTrust;
use crate::policy::objective::ObjectiveSummary;
use crate::policy::{finals, noise};
use crate::state::{TaskIndex, TimedTrial, TrialIndex};

/// A configuration is settled as a crash once this many measurers have vanished while holding it. The last three had it
/// in a round of its own.
const LOSSES_BEFORE_FAILURE: u32 = 5;
/// After this many lost finals the task gives up on them, and its best configuration keeps its first time.
const MAX_LOST_FINALS: u32 = 3;
/// How often an unproven host may repeat a failure before it counts without a second opinion.
const MAX_UNCONFIRMED_REPORTS: u32 = 3;

impl Run {
    /// Settles the report's trials. A repeated or malformed result changes nothing, nor does one for a task that has
    /// ended.
    pub(crate) fn settle_trials(&mut self, report: &Report, trust: ReporterTrust<'_>, now: Duration) {
        let Some(index) = self.campaign.index_of(report.task) else { return };
        let task = &self.campaign.tasks[index];
        let is_live = matches!(self.campaign.phase, Phase::Running | Phase::Paused);
        let is_wanted = task.current && !matches!(task.state, TaskState::Retired(_));
        if !is_live || !is_wanted || task.lane.as_ref() != Some(&report.lane) {
            return;
        }
        for Measured { config, measurement, .. } in &report.trials {
            if !measurement.is_sound()
                || !self.has_budget_for(index, config)
                || self.needs_second_opinion(index, config, measurement, trust, now)
            {
                continue;
            }
            if self.campaign.tasks[index].toolchain_names().next_back().unwrap_or("") != report.toolchain {
                self.record(Fact::Toolchain { task: report.task, toolchain: report.toolchain.clone() });
            }
            self.settle(index, config.clone(), measurement.clone());
        }
    }

    fn has_budget_for(&self, index: TaskIndex, config: &Config) -> bool {
        let (campaign, task) = (&self.campaign, &self.campaign.tasks[index]);
        if !task.waiting.contains_key(config) {
            return task.open.contains_key(config);
        }
        // A late result's reservation was given up with its round, and may have gone to another.
        campaign.spec.budget.trials.is_none_or(|limit| campaign.trials + self.reserved_trials() < limit)
    }

    /// Whether to leave this failure uncounted for now, so that another host can try the configuration.
    ///
    /// After a failure, a measurer normally tests its machine with the task's known-good configuration. While the task
    /// has none, a broken task and a broken machine look alike, and only another host can tell them apart.
    fn needs_second_opinion(
        &mut self,
        index: TaskIndex,
        config: &Config,
        measurement: &Measurement,
        trust: ReporterTrust<'_>,
        now: Duration,
    ) -> bool {
        let runtime = &mut self.runtimes[index];
        let may_be_the_machine = measurement.verdict.timing().is_none() && self.campaign.tasks[index].best.is_none();
        if let ReporterTrust::Unproven { host } = trust
            && may_be_the_machine
        {
            let first_report = || UnconfirmedFailure { host: host.to_owned(), reports: 0 };
            let failure = runtime.unconfirmed_failures.entry(config.clone()).or_insert_with(first_report);
            if failure.host == host && failure.reports < MAX_UNCONFIRMED_REPORTS {
                let earlier_reports = failure.reports;
                failure.reports += 1;
                runtime.back_off(now, earlier_reports);
                return true;
            }
        }
        runtime.unconfirmed_failures.remove(config);
        false
    }

    fn settle(&mut self, index: TaskIndex, config: Config, measurement: Measurement) {
        let task = &self.campaign.tasks[index];
        let min_gain = self.campaign.spec.stop.min_gain;
        let (id, best_before) = (task.spec.id, task.best_ms());
        let gain = measurement.verdict.timing().is_some_and(|timing| noise::is_gain(task, timing, min_gain));
        self.record(Fact::Settled { task: id, config, measurement, gain });
        if self.campaign.tasks[index].best_ms() == best_before {
            return;
        }
        let ObjectiveSummary { value: objective, noise, .. } = self.objective;
        let is_real = self.campaign.anchor.is_none_or(|anchor| objective < anchor * (1.0 - min_gain.max(noise)));
        // A task's first valid result adds to the objective, so the anchor must move up to the new total.
        if is_real || best_before.is_none() {
            self.record(Fact::Anchored { objective });
        }
    }

    /// Closes a round that its measurer has ended.
    pub(crate) fn end_round(&mut self, id: RoundId, end: &RoundEnd, remeasured: &[Measured], now: Duration) {
        let Some(round) = self.campaign.rounds.get(&id) else { return };
        let (index, is_finals) = (round.task_index(), round.purpose == Purpose::Finals);
        if round.purpose == Purpose::SpotCheck
            && let Some(measured) = remeasured.iter().find(|measured| round.configs.contains(&measured.config))
        {
            self.note_spot_check(index, measured);
        }
        self.hold_turn_for_client(index, now);
        let runtime = &mut self.runtimes[index];
        let mut failed_finals = false;
        match end {
            RoundEnd::Done => {
                (runtime.refusals, runtime.last_error) = (0, None);
                failed_finals = is_finals && !self.confirm(index, remeasured);
            }
            RoundEnd::Unfit { error } => {
                runtime.back_off(now, runtime.refusals);
                runtime.refusals += 1;
                runtime.last_error = Some(error.clone());
                failed_finals = is_finals;
            }
            RoundEnd::HandedBack | RoundEnd::Sick { .. } => {}
        }
        self.close_round(id, failed_finals);
    }

    /// `lost` says that a measurer vanished with the round, which its configurations may have caused.
    pub(crate) fn close_round(&mut self, id: RoundId, lost: bool) {
        let Some(index) = self.campaign.rounds.get(&id).map(|round| round.task_index()) else { return };
        self.record(Fact::Closed { round: id, lost });

        let task = &self.campaign.tasks[index];
        if task.lost_finals >= MAX_LOST_FINALS {
            let winner = task.best.map(|best| best.trial_index().get());
            self.record(Fact::Confirmed { task: task.spec.id, results: Vec::new(), winner });
        }
        let waiting = self.campaign.tasks[index].waiting.iter();
        let killers = waiting.filter(|(_, losses)| lost && **losses >= LOSSES_BEFORE_FAILURE);
        for config in killers.map(|(config, _)| config.clone()).collect::<Vec<_>>() {
            let error =
                format!("{LOSSES_BEFORE_FAILURE} measurers in turn vanished while they held this configuration");
            let verdict = Verdict::Failed(Failure::new(Outcome::Crash, error));
            self.settle(index, config, Measurement::new(verdict, 0.0, 0.0));
        }
    }

    fn note_spot_check(&mut self, index: TaskIndex, Measured { config, measurement, .. }: &Measured) {
        let task = &self.campaign.tasks[index];
        let trial = task.trial_indices().find(|&trial| task.history[trial].config == *config);
        if let Some(trial) = trial.filter(|_| measurement.is_sound()) {
            self.record(Fact::SpotChecked { task: task.spec.id, trial: trial.get(), measurement: measurement.clone() });
        }
    }

    /// Records the finals and their winner. False when the remeasurements cannot be used.
    fn confirm(&mut self, index: TaskIndex, remeasured: &[Measured]) -> bool {
        let task = &self.campaign.tasks[index];
        let result_of = |trial: TrialIndex| {
            let measured = remeasured.iter().find(|measured| measured.config == task.history[trial].config)?;
            measured.measurement.is_sound().then(|| (trial, measured.measurement.clone()))
        };
        let finalists = finals::finalists(task);
        // The first finalist is the best so far. Without a result for it, there is nothing to compare with.
        let Some((_, best_again)) = finalists.first().copied().and_then(result_of) else { return false };
        let results: Vec<_> = finalists.into_iter().filter_map(result_of).collect();
        let timed = |(trial, measurement): &(TrialIndex, Measurement)| {
            Some(TimedTrial { trial: *trial, timing: measurement.verdict.timing()? })
        };
        let timings: Vec<TimedTrial> = results.iter().filter_map(timed).collect();
        // If the best failed this time, nobody wins: new finals follow, around the next fastest configuration.
        let winner = best_again.verdict.timing().and_then(|_| finals::winner(task, &timings)).map(TrialIndex::get);
        let results = results.into_iter().map(|(trial, measurement)| (trial.get(), measurement)).collect();
        self.record(Fact::Confirmed { task: task.spec.id, results, winner });
        true
    }
}
