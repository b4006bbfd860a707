//! Counts results, once each, and closes rounds.

use std::time::Duration;

use tunefleet_common::ids::RoundId;
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Verdict};
use tunefleet_common::round::{Measured, Purpose, RoundEnd};
use tunefleet_common::value::Config;
use tunefleet_common::wire::Report;

use super::Run;
use super::task_runtime::UnconfirmedFailure;
use crate::fact::{Fact, Phase, TaskState, VoidScope};
use crate::fleet::{LaneCapacity, ReporterTrust};
use crate::policy::objective::ObjectiveSummary;
use crate::policy::{finals, noise, reuse};
use crate::state::TaskIndex;

/// A configuration is settled as a crash once this many measurers have vanished while holding it. The last three had it
/// in a round of its own.
const LOSSES_BEFORE_FAILURE: u32 = 5;
/// After this many lost finals the task gives up on them, and its best configuration keeps its first time.
const MAX_LOST_FINALS: u32 = 3;
/// How often an unproven host may repeat a failure before it counts without a second opinion.
const MAX_UNCONFIRMED_REPORTS: u32 = 3;
/// Stands between a measurer's toolchain and the one that a command states.
const STATED_SEPARATOR: &str = "; ";

impl Run {
    /// Settles the report's trials. A repeated or malformed result changes nothing, nor does one for a task that has
    /// ended.
    pub(crate) fn settle_trials(
        &mut self,
        report: &Report,
        trust: ReporterTrust<'_>,
        capacity: Option<&LaneCapacity>,
        now: Duration,
    ) {
        let Some(index) = self.campaign.index_of(report.task) else { return };
        let task = &self.campaign.tasks[index];
        let is_live = matches!(self.campaign.phase, Phase::Running | Phase::Paused);
        let is_wanted = task.current && !matches!(task.state, TaskState::Retired(_));
        if !is_live || !is_wanted || task.lane.as_ref() != Some(&report.lane) {
            return;
        }
        if report.trials.iter().any(|trial| trial.measurement.verdict.timing().is_some()) {
            self.last_timed_at.insert(report.lane.clone(), now);
        }
        for measured @ Measured { config, measurement, .. } in &report.trials {
            if !measurement.is_sound()
                || !self.has_budget_for(index, config)
                || self.needs_second_opinion(index, config, measurement, trust, now)
            {
                continue;
            }
            self.note_origin(index, report, measured);
            self.settle(index, config.clone(), measurement.clone());
        }
        if let Some(name) = report.measurer.as_ref().filter(|_| !report.trials.is_empty()) {
            self.update_wanted_check(&report.lane, name.id);
            capacity.into_iter().for_each(|capacity| self.void_failures_of(&report.lane, name.id, capacity));
        }
    }

    fn has_budget_for(&self, index: TaskIndex, config: &Config) -> bool {
        let task = &self.campaign.tasks[index];
        if !task.waiting.contains_key(config) {
            return task.open.contains_key(config);
        }
        // A late result's reservation was given up with its round, and may have gone to another.
        self.unreserved_trials().is_none_or(|left| {
            let is_listed = task.unissued_listed().any(|listed| listed == config);
            left > if is_listed { 0 } else { self.all_ungranted_listed() }
        })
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
        let gain = measurement
            .verdict
            .timing()
            .is_some_and(|timing| noise::is_gain(task, self.campaign.correct_next(task, timing), min_gain));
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

    /// Notes the measurer and the toolchain behind the task's next results, where they differ from the last.
    pub(super) fn note_origin(&mut self, index: TaskIndex, report: &Report, measured: &Measured) {
        let task = &self.campaign.tasks[index];
        let (id, latest) = (task.spec.id, task.latest_toolchain().unwrap_or(""));
        let toolchain = match &measured.stated_toolchain {
            Some(stated) if report.toolchain.is_empty() => stated.clone(),
            Some(stated) => format!("{}{STATED_SEPARATOR}{stated}", report.toolchain),
            // A command that fails states nothing, which does not mean that its toolchain has changed.
            None if measured.measurement.verdict.timing().is_none() && is_offered(latest, &report.toolchain) => {
                latest.to_owned()
            }
            None => report.toolchain.clone(),
        };
        // A replay's results are the recording's, whoever looks them up.
        let measurer = report.measurer.as_ref().filter(|_| finals::is_remeasurable(task));
        let is_new_measurer = task.latest_measurer.as_deref() != measurer;
        if toolchain != latest {
            self.record(Fact::Toolchain { task: id, toolchain });
        }
        if is_new_measurer {
            self.record(Fact::Measurer { task: id, measurer: measurer.cloned() });
        }
    }

    /// Closes a round that its measurer has ended.
    pub(crate) fn end_round(
        &mut self,
        report: &Report,
        end: &RoundEnd,
        capacity: Option<&LaneCapacity>,
        now: Duration,
    ) {
        let Some(round) = self.campaign.rounds.get(&report.round) else { return };
        let (index, purpose) = (round.task_index(), round.purpose);
        // Finals count only when whole, since their times are compared with each other.
        let remeasuring = (purpose != Purpose::Trials && (purpose == Purpose::SpotCheck || *end == RoundEnd::Done))
            .then(|| round.clone());
        let is_useless = remeasuring.is_some_and(|round| !self.note_remeasurements(&round, report, capacity));
        self.hold_turn_for_client(index, now);
        let runtime = &mut self.runtimes[index];
        let has_failed = match end {
            RoundEnd::Done => {
                (runtime.refusals, runtime.last_error) = (0, None);
                is_useless
            }
            RoundEnd::Unfit { error } => {
                runtime.note_refusal(error, report.measurer.as_ref(), capacity, now);
                true
            }
            RoundEnd::HandedBack => {
                runtime.note_handed_back(report.measurer.as_ref(), capacity, now);
                false
            }
            RoundEnd::Sick { .. } => false,
        };
        self.close_round(report.round, has_failed && !matches!(purpose, Purpose::Trials | Purpose::SpotCheck));
    }

    /// `lost` says that a measurer vanished with the round, which its configurations may have caused, or that its
    /// remeasurements gave nothing.
    pub(crate) fn close_round(&mut self, id: RoundId, lost: bool) {
        let Some(index) = self.campaign.rounds.get(&id).map(|round| round.task_index()) else { return };
        self.record(Fact::Closed { round: id, lost });
        self.note_cross_check_closed(id, lost);
        self.drop_hopeless_dispatch_checks(index);

        let task = &self.campaign.tasks[index];
        if lost && reuse::awaits_check(task) {
            self.runtimes[index].lost_reuse_checks += 1;
            if self.runtimes[index].lost_reuse_checks >= MAX_LOST_FINALS {
                self.void(index, VoidScope::Reused("they could not be measured again".to_owned()));
            }
        } else if task.lost_finals >= MAX_LOST_FINALS {
            self.record_finals(index, Vec::new(), task.best.map(|best| best.trial_index()));
        }
        let waiting = self.campaign.tasks[index].waiting.iter();
        let killers = waiting.filter(|(_, losses)| lost && **losses >= LOSSES_BEFORE_FAILURE);
        for config in killers.map(|(config, _)| config.clone()).collect::<Vec<_>>() {
            let task = &self.campaign.tasks[index];
            if task.latest_measurer.is_some() {
                self.record(Fact::Measurer { task: task.spec.id, measurer: None });
            }
            let error =
                format!("{LOSSES_BEFORE_FAILURE} measurers in turn vanished while they held this configuration");
            let verdict = Verdict::Failed(Failure::new(Outcome::Crash, error));
            self.settle(index, config, Measurement::new(verdict, 0.0, 0.0));
        }
    }
}

/// Whether a stored toolchain is the one that a measurer offers, apart from what a command has added to it.
pub(crate) fn is_offered(stored: &str, offered: &str) -> bool {
    stored
        .strip_prefix(offered)
        .is_some_and(|stated| offered.is_empty() || stated.is_empty() || stated.starts_with(STATED_SEPARATOR))
}
