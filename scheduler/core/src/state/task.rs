//! One task's history, and what it adds up to.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use tunefleet_common::ids::DeviceClass;
use tunefleet_common::outcome::{Failure, MAX_WARNINGS, Measurement, Outcome, Timing, Verdict};
use tunefleet_common::round::{Lane, MeasurerName};
use tunefleet_common::spec::{BackendKind, TaskSpec};
use tunefleet_common::value::{Config, Values};

use super::clock_bands::ClockBands;
use super::dispatch_checks::DueChecks;
use super::revision::{Remeasurement, Withdrawal, corrected};
use super::spot_checks::SpotChecks;
use super::time_stats::TimeStats;
use super::{CompileTimes, DispatchCheck, Origin, Proposals, TimedTrial, TrialIndex};
use crate::fact::{TaskState, VoidScope};

/// An entry in a cost history.
#[derive(Clone, Debug)]
pub struct Trial {
    pub config: Config,
    /// As it counts now: corrected for a measurer that is off, or the failure for which it was withdrawn.
    pub result: Result<Timing, (Outcome, Arc<str>)>,
    pub device_seconds: f64,
    pub compile_seconds: f64,
    /// Whether it was a real gain.
    pub gain: bool,
    /// Whether it was voided, so that it counts for nothing and its configuration may be measured again.
    pub is_void: bool,
    /// The result as its measurer gave it.
    pub(crate) measured: Result<Timing, (Outcome, Arc<str>)>,
    pub(crate) origin: Origin,
    pub(crate) was_machine_busy: bool,
}

impl Trial {
    pub fn outcome(&self) -> Outcome {
        self.result.as_ref().map_or_else(|(outcome, _)| *outcome, |_| Outcome::Ok)
    }

    /// `None` for a failure, and for a void result.
    pub fn timing(&self) -> Option<Timing> {
        self.result.as_ref().ok().copied().filter(|_| !self.is_void)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match &self.result {
            Ok(timing) => Verdict::Timed(*timing),
            Err((outcome, error)) => Verdict::Failed(Failure::new(*outcome, &**error)),
        }
    }
}

/// A task's fastest configuration so far.
#[derive(Clone, Copy, Debug)]
pub struct Best {
    /// The trial's place in its task's history.
    pub trial: usize,
    pub timing: Timing,
    /// Whether finals were held since this configuration became the best.
    pub after_finals: bool,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub spec: TaskSpec,
    /// Whether the campaign still names this task. An amendment may leave it out.
    pub current: bool,
    pub state: TaskState,
    /// The queue that the task's rounds go to. `None` until the task is bound to a device class.
    pub lane: Option<Lane>,
    /// Reused results, then trials in the order settled.
    pub history: Vec<Trial>,
    /// How many entries at the start of `history` were copied from an identical task.
    pub reused: usize,
    /// The campaign that those entries came from.
    pub reused_from: Option<String>,
    pub best: Option<Best>,
    /// The best time at the last real gain. Gains are counted from here, so that small ones add up.
    pub anchor: Option<Timing>,
    /// The history's length at the last real gain or revival.
    pub anchored_at: usize,
    /// At each new best time, real gain or not: the history's length, and that time in milliseconds.
    pub progress: Vec<(usize, f64)>,
    /// The search's latest estimate of the gain from one more trial.
    pub forecast: Option<f64>,
    /// At the end of each round that settled a trial: the task's trials so far, and its best time in milliseconds.
    pub round_ends: Vec<(u64, Option<f64>)>,
    /// The latest finals' timing of each finalist, by its place in the history; `None` where it failed in the finals.
    pub remeasured: BTreeMap<usize, Option<Timing>>,
    pub remeasurements: u64,
    /// The place in the history of the latest finals' winner.
    pub last_winner: Option<usize>,
    /// The place in the history of the default configuration, once it is settled.
    pub default_trial: Option<usize>,
    /// How many trials count as each outcome, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; 6],
    pub device_seconds: f64,
    pub compile_seconds: f64,
    /// Each toolchain that was used, after the place in the history of its first result.
    pub toolchains: Vec<(usize, String)>,
    /// Issued and unsettled configurations, with how often a measurer vanished while holding them.
    pub open: BTreeMap<Config, u32>,
    /// Configurations that wait for a round, with the same count: those whose round closed without their result, and a
    /// client's new candidates. They hold no budget.
    pub waiting: BTreeMap<Config, u32>,
    pub proposals: Proposals,
    pub open_rounds: usize,
    /// How many finals in a row gave no usable result.
    pub lost_finals: u32,
    /// The latest dispatch check of each configuration that has had one.
    pub dispatch_checks: BTreeMap<Config, DispatchCheck>,
    pub(crate) due_checks: DueChecks,
    /// The spec's `first_configs` that have no result, in order and without the default.
    pub(crate) untried_first: VecDeque<Config>,
    /// How many of those, from the start, are among the task's `configs`.
    pub(super) untried_configs: usize,
    /// The results of its `configs` that are not void, without the default's.
    pub(super) config_trials: Vec<TrialIndex>,
    pub(crate) compile_times: CompileTimes,
    /// The results that were cut off while compiling, and are not void.
    pub(crate) cut_offs: BTreeSet<TrialIndex>,
    /// The most bytes that one of the task's configurations adds to a round's message.
    pub(crate) max_config_bytes: usize,
    pub(crate) time_stats: TimeStats,
    pub(crate) spot_checks: SpotChecks,
    pub(crate) clock_bands: ClockBands,
    /// The history's length at the latest revival.
    pub(crate) revived_at: Option<usize>,
    /// The history's length at the latest finals.
    pub(crate) length_at_finals: usize,
    /// How many trials had each outcome when they were settled. Unlike `outcomes`, these never fall.
    pub(crate) settled_outcomes: [u64; 6],
    /// The first configuration that ever ran well. Without a `reference`, the others are checked against it.
    pub(crate) first_valid: Option<TrialIndex>,
    /// The measurer that the task's next result is taken to come from.
    pub(crate) latest_measurer: Option<Arc<MeasurerName>>,
    /// Each finalist's result in the latest finals that it was in.
    pub(crate) finals: BTreeMap<TrialIndex, Remeasurement>,
    /// Those that the latest finals measured.
    pub(super) last_finalists: Vec<TrialIndex>,
    /// Whether the latest finals measured their winner, rather than being given up.
    pub(super) was_winner_measured: bool,
    /// The check level of the latest finals.
    pub(crate) check_level: u8,
    pub(crate) cross_checks: BTreeMap<TrialIndex, Remeasurement>,
    pub(crate) withdrawals: BTreeMap<TrialIndex, Withdrawal>,
    pub(crate) was_reuse_checked: bool,
    /// How many of the task's own trials, and of its reused results, are void.
    pub(crate) void_trials: usize,
    pub(crate) void_reused: usize,
    /// Why results were voided.
    pub(crate) void_scopes: Vec<VoidScope>,
    /// Configurations that wait to be measured again, because their results are void. They use no patience.
    pub(super) retries: BTreeSet<Config>,
    /// What measurers have said weakens the check of the task's outputs.
    pub(crate) warnings: Vec<String>,
    pub(super) spread_sum: f64,
    pub(super) spread_count: u32,
    errors: HashSet<Arc<str>>,
}

impl Task {
    pub(super) fn new(spec: TaskSpec) -> Self {
        let backend = spec.job.backend();
        let device = if backend == BackendKind::Replay { Some(DeviceClass::any()) } else { spec.device.clone() };
        Self {
            lane: device.map(|device| Lane { backend, device }),
            max_config_bytes: spec.space.max_config_bytes(),
            spec,
            current: true,
            state: TaskState::Active,
            history: Vec::new(),
            reused: 0,
            reused_from: None,
            best: None,
            anchor: None,
            anchored_at: 0,
            progress: Vec::new(),
            forecast: None,
            round_ends: Vec::new(),
            remeasured: BTreeMap::new(),
            remeasurements: 0,
            last_winner: None,
            default_trial: None,
            outcomes: [0; 6],
            device_seconds: 0.0,
            compile_seconds: 0.0,
            toolchains: Vec::new(),
            open: BTreeMap::new(),
            waiting: BTreeMap::new(),
            proposals: Proposals::default(),
            open_rounds: 0,
            lost_finals: 0,
            dispatch_checks: BTreeMap::new(),
            due_checks: DueChecks::default(),
            untried_first: VecDeque::new(),
            untried_configs: 0,
            config_trials: Vec::new(),
            compile_times: CompileTimes::default(),
            cut_offs: BTreeSet::new(),
            time_stats: TimeStats::default(),
            spot_checks: SpotChecks::default(),
            clock_bands: ClockBands::default(),
            revived_at: None,
            length_at_finals: 0,
            settled_outcomes: [0; 6],
            first_valid: None,
            latest_measurer: None,
            finals: BTreeMap::new(),
            last_finalists: Vec::new(),
            was_winner_measured: false,
            check_level: 0,
            cross_checks: BTreeMap::new(),
            withdrawals: BTreeMap::new(),
            was_reuse_checked: false,
            void_trials: 0,
            void_reused: 0,
            void_scopes: Vec::new(),
            retries: BTreeSet::new(),
            warnings: Vec::new(),
            spread_sum: 0.0,
            spread_count: 0,
            errors: HashSet::new(),
        }
    }

    pub fn trials(&self) -> u64 {
        (self.history.len() - self.reused - self.void_trials) as u64
    }

    /// How many entries of the history count: trials and reused results that are not void.
    pub(crate) fn results(&self) -> u64 {
        (self.history.len() - self.void_trials - self.void_reused) as u64
    }

    pub fn trials_since_gain(&self) -> u64 {
        (self.history.len() - self.anchored_at.max(self.reused)) as u64
    }

    pub fn best_ms(&self) -> Option<f64> {
        self.best.map(|best| best.timing.time_ms)
    }

    /// Whether a trial with this timing would become the task's best, by however little.
    pub(crate) fn is_new_best(&self, timing: Timing) -> bool {
        self.best_ms().is_none_or(|best_ms| timing.time_ms < best_ms)
    }

    /// Whether the best time comes from the finals.
    pub fn is_confirmed(&self) -> bool {
        self.was_winner_measured && self.best.is_some_and(|best| best.after_finals)
    }

    /// The best time among the history's first `length` entries.
    pub fn best_ms_after(&self, length: usize) -> Option<f64> {
        let steps = self.progress.partition_point(|&(at, _)| at <= length);
        Some(self.progress[steps.checked_sub(1)?].1)
    }

    /// A trial's timing from the latest finals that it was in, or else its first.
    pub(crate) fn latest_timing_of(&self, trial: TrialIndex) -> Option<Timing> {
        self.remeasured.get(&trial.0).copied().unwrap_or_else(|| self.history[trial].timing())
    }

    pub fn default_ms(&self) -> Option<f64> {
        Some(self.latest_timing_of(self.default_index()?)?.time_ms)
    }

    /// The mean relative spread of the results that had several samples.
    pub fn typical_spread(&self) -> f64 {
        self.spread_sum / f64::from(self.spread_count.max(1))
    }

    pub fn values(&self, config: &Config) -> Values {
        let proposed = self.proposals.candidate(config).map(|candidate| candidate.config.clone());
        proposed.unwrap_or_else(|| config.values(&self.spec.space.parameters))
    }

    /// The result that counts for a configuration, if it has one.
    pub(crate) fn trial_of(&self, config: &Config) -> Option<TrialIndex> {
        self.history.iter().rposition(|trial| !trial.is_void && trial.config == *config).map(TrialIndex)
    }

    /// Whether the trial's compilation was cut off. It counts as a timeout, but is not known to fail.
    pub(crate) fn is_cut_off(&self, trial: TrialIndex) -> bool {
        self.cut_offs.contains(&trial)
    }

    pub(crate) fn toolchain_of(&self, origin: &Origin) -> Option<&str> {
        Some(&self.toolchains[origin.toolchain? as usize].1)
    }

    /// The toolchains behind the task's valid results.
    pub(crate) fn toolchains_in_use(&self) -> BTreeSet<&str> {
        let timed = self.history.iter().filter(|trial| trial.timing().is_some());
        // Nearly every task has one, which its first valid result shows.
        let looked_at = if self.toolchains.len() > 1 { usize::MAX } else { 1 };
        timed.take(looked_at).filter_map(|trial| self.toolchain_of(&trial.origin)).collect()
    }

    /// Where each of its first measurements, finals and dispatch checks came from.
    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        let (finals, checks) = (self.finals.values(), self.dispatch_checks.values());
        let again = finals.map(|result| &result.origin).chain(checks.map(|check| &check.origin));
        self.history.iter().map(|trial| &trial.origin).chain(again)
    }

    /// Where a trial's latest timing came from.
    pub(crate) fn latest_origin_of(&self, trial: TrialIndex) -> &Origin {
        self.finals.get(&trial).map_or(&self.history[trial].origin, |result| &result.origin)
    }

    /// Adds a result to the history, with its time divided by `factor`.
    pub(super) fn append(&mut self, config: Config, measurement: Measurement, gain: bool, origin: Origin, factor: f64) {
        let trial = TrialIndex(self.history.len());
        if self.spec.default.as_ref() == Some(&config) {
            self.default_trial = Some(trial.0);
        }
        if let Some(place) = self.untried_first.iter().position(|first| *first == config) {
            self.untried_first.remove(place);
            if place < self.untried_configs {
                self.untried_configs -= 1;
                self.config_trials.push(trial);
            }
        }
        if measurement.was_cut_off {
            self.cut_offs.insert(trial);
        }
        self.compile_times.add(measurement.compile_seconds);
        self.note_warnings(&measurement);
        let Measurement { verdict, device_seconds, compile_seconds, was_machine_busy, .. } = measurement;
        let measured = match verdict {
            Verdict::Timed(timing) => Ok(timing),
            Verdict::Failed(failure) => Err((failure.outcome, self.intern(&failure.error))),
        };
        let result = measured.clone().map(|timing| corrected(timing, factor));
        if let Ok(timing) = result {
            self.note_timing(trial, timing);
            self.first_valid.get_or_insert(trial);
            if gain {
                (self.anchor, self.anchored_at) = (Some(timing), trial.0 + 1);
            }
        }
        self.history.push(Trial {
            config,
            result,
            device_seconds,
            compile_seconds,
            gain,
            is_void: false,
            measured,
            origin,
            was_machine_busy,
        });
    }

    pub(super) fn note_timing(&mut self, trial: TrialIndex, timing: Timing) {
        self.time_stats.add(timing.time_ms);
        self.clock_bands.add(TimedTrial { trial, timing });
        if timing.samples > 1 {
            self.spread_sum += timing.spread;
            self.spread_count += 1;
        }
        if self.is_new_best(timing) {
            self.best = Some(Best { trial: trial.0, timing, after_finals: false });
            self.progress.push((trial.0 + 1, timing.time_ms));
        }
    }

    pub(super) fn note_warnings(&mut self, measurement: &Measurement) {
        for warning in &measurement.warnings {
            if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(warning) {
                self.warnings.push(warning.clone());
            }
        }
    }

    /// Shares one copy of each error text, since thousands of trials often fail with the same.
    fn intern(&mut self, error: &str) -> Arc<str> {
        if let Some(known) = self.errors.get(error) {
            return Arc::clone(known);
        }
        let error: Arc<str> = error.into();
        self.errors.insert(Arc::clone(&error));
        error
    }

    /// The valid trials by their latest timings, fastest first; the earlier one wins a tie.
    pub(crate) fn ranked_trials(&self) -> Vec<TimedTrial> {
        let timed = |trial| Some(TimedTrial { trial, timing: self.latest_timing_of(trial)? });
        let mut ranking: Vec<TimedTrial> = self.trial_indices().filter_map(timed).collect();
        ranking.sort_by(|a, b| a.timing.time_ms.total_cmp(&b.timing.time_ms));
        ranking
    }
}
