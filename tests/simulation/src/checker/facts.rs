//! The rules that each stored fact must keep.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tunefleet_common::ids::{DeviceClass, RoundId, TaskId};
use tunefleet_common::limits::TIMES_MS;
use tunefleet_common::outcome::{Measurement, Outcome};
use tunefleet_common::round::Purpose;
use tunefleet_common::spec::{BackendKind, CampaignSpec, Patience};
use tunefleet_common::value::Config;
use tunefleet_core::fact::{Fact, Phase, RetireReason, StopReason, TaskState, VoidScope};

use super::{CampaignLedger, Checker, ResultEntry, RoundEntry, Rule, RuleResult, TaskEntry, require};

impl Checker {
    pub(crate) fn committed(&mut self, token: u64) {
        let latest = self.latest_token;
        self.note(require(token >= latest, Rule::Fenced, || format!("token {token} wrote after {latest}")));
        self.latest_token = token;
        self.knowledge.entry(token).or_default().commit();
    }

    pub(crate) fn deleted(&mut self, campaign: &str) {
        self.ledgers.remove(campaign);
    }

    pub(crate) fn stored(&mut self, campaign: &str, fact: &Fact) {
        let ledger = self.ledgers.remove_entry(campaign).or_else(|| match fact {
            Fact::Defined(spec) => Some((campaign.to_owned(), CampaignLedger::new(spec))),
            _ => None,
        });
        let Some((name, mut ledger)) = ledger else {
            return self.fail(Rule::Lifecycle, format!("{fact:?} comes before `{campaign}` is defined"));
        };
        let checked = self.enter(&mut ledger, fact);
        self.ledgers.insert(name, ledger);
        self.note(checked.map_err(|(rule, detail)| (rule, format!("{detail}, in `{campaign}` at {fact:?}"))));
    }

    fn enter(&mut self, ledger: &mut CampaignLedger, fact: &Fact) -> RuleResult {
        self.epoch += 1;
        ledger.check_requests(fact)?;
        match fact {
            Fact::Defined(spec) => ledger.define(spec, self.epoch),
            Fact::Phase(phase) => {
                // Rounds of a paused campaign no longer hold a place in their queues.
                for queue in self.queued.values_mut().filter(|_| *phase == Phase::Paused) {
                    queue.retain(|round| !ledger.tasks.contains_key(&self.rounds[round].task));
                }
                return ledger.enter_phase(*phase, self.epoch);
            }
            Fact::Bound { task, device } => {
                let old = ledger.task(task)?.device.replace(device.clone());
                return require(old.is_none(), Rule::OneDeviceClass, || format!("it was bound to {old:?}"));
            }
            Fact::Reused { task, results, .. } => {
                let entry = ledger.task(task)?;
                for result in results {
                    let mut made = self.measured.get(&(*task, result.config.clone())).into_iter().flatten();
                    let is_own_class = made.any(|(_, class)| Some(class) == entry.device.as_ref());
                    let is_timed = result.verdict.timing().is_some();
                    require(is_own_class || !is_timed, Rule::OneDeviceClass, || "it ran elsewhere".into())?;
                    require(entry.known.insert(result.config.clone()), Rule::CountedOnce, || "it is known".into())?;
                    entry.has_valid_result |= is_timed;
                    let (config, measurer) = (result.config.clone(), result.measurer.clone());
                    entry.results.push(ResultEntry {
                        config,
                        measurer,
                        is_reused: true,
                        is_failure: !is_timed,
                        is_void: false,
                        is_cut_off: false,
                    });
                }
            }
            Fact::Issued { round, task, purpose, configs } => {
                return self.issue(ledger, *round, *task, *purpose, configs);
            }
            Fact::Settled { task, config, measurement, gain } => {
                ledger.settle(task, config, measurement, *gain)?;
                return self.check_origin(*task, config, measurement, &ledger.task(task)?.device);
            }
            Fact::Closed { round, .. } => return self.close(ledger, round),
            Fact::Confirmed { task, results, winner } => {
                let entry = ledger.task(task)?;
                let stands = winner
                    .is_none_or(|trial| entry.results.get(trial).is_some_and(|won| !won.is_void && !won.is_failure));
                require(stands, Rule::WinnerStands, || "the winner is void or failed".into())?;
                ledger.gpu_seconds += results.iter().map(|(_, result)| result.device_seconds).sum::<f64>();
                let entry = ledger.task(task)?;
                entry.gain_ms = None;
                entry.has_valid_result &= results.iter().all(|(_, result)| result.verdict.timing().is_some());
            }
            Fact::SpotChecked { measurement, .. } | Fact::CrossChecked { measurement, .. } => {
                ledger.gpu_seconds += measurement.device_seconds
            }
            Fact::DispatchChecked { task, results, .. } => {
                ledger.gpu_seconds += results.iter().map(|(_, result)| result.device_seconds).sum::<f64>();
                let device = &ledger.task(task)?.device;
                return results
                    .iter()
                    .try_for_each(|(config, result)| self.check_origin(*task, config, result, device));
            }
            Fact::Reopened(_) => ledger.phase = Phase::Running,
            Fact::Measurer { task, measurer } => ledger.task(task)?.measurer.clone_from(measurer),
            Fact::Corrected { .. } => ledger.has_corrections = true,
            Fact::Withdrawn { task, trial, .. } => {
                let entry = ledger.task(task)?;
                (entry.gain_ms, entry.has_valid_result) = (None, false);
                let mut results = entry.results.iter().enumerate();
                let was_last_valid = results.all(|(at, result)| at == *trial || result.is_failure || result.is_void);
                for round in self.rounds.values_mut().filter(|round| round.task == *task && round.is_open) {
                    round.may_need_second_opinion |= was_last_valid;
                }
            }
            Fact::Voided { task, scope, .. } => return ledger.void(task, scope, self.epoch),
            Fact::Task { task, state } => return ledger.set_task_state(task, *state, self.epoch),
            Fact::Revived { task } => ledger.task(task)?.since_gain = 0,
            _ => {}
        }
        Ok(())
    }

    fn issue(
        &mut self,
        ledger: &mut CampaignLedger,
        id: RoundId,
        task: TaskId,
        purpose: Purpose,
        configs: &[Config],
    ) -> RuleResult {
        require(!self.rounds.contains_key(&id), Rule::CountedOnce, || "the id is taken".into())?;
        require(ledger.phase == Phase::Running, Rule::Lifecycle, || format!("the campaign is {:?}", ledger.phase))?;
        ledger.open_rounds += 1;
        let listed = ledger.listed(&task);
        let is_listed = configs.iter().all(|config| listed.contains(config));
        let patience = if is_listed { Patience::Off } else { ledger.spec.stop.task_patience };
        let entry = ledger.task(&task)?;
        entry.open_rounds += 1;
        let (backend, device) = (entry.backend, entry.device.clone());
        let round = RoundEntry {
            task,
            purpose,
            configs: configs.to_vec(),
            device: device.clone(),
            is_open: true,
            issued_at: self.epoch,
            may_need_second_opinion: !entry.has_valid_result,
        };
        self.rounds.insert(id, round);
        require(entry.is_current && !configs.is_empty(), Rule::Lifecycle, || "there is nothing to do".into())?;
        if purpose == Purpose::Trials {
            entry.reserve(id, configs, patience)?;
            ledger.open_trials += configs.len() as u64;
            ledger.check_budget()?;
        }
        let lane = (backend, device.ok_or((Rule::OneDeviceClass, "the task is not bound".into()))?);
        self.queued.entry(lane.clone()).or_default().insert(id);
        self.lanes_to_check.insert(lane);
        Ok(())
    }

    /// Waits for the end of a commit, which lists its facts by campaign and not by time.
    pub(crate) fn check_queues(&mut self) {
        while let Some(lane) = self.lanes_to_check.pop_first() {
            let (rounds, measurers) = (self.queued[&lane].len(), self.knowledge[&self.latest_token].measurers(&lane));
            let detail = || format!("{lane:?} has {rounds} rounds for {measurers} measurers");
            self.note(require(rounds <= 2 * measurers, Rule::ShallowQueues, detail));
        }
    }

    fn close(&mut self, ledger: &mut CampaignLedger, id: &RoundId) -> RuleResult {
        let round = self.rounds.get_mut(id).filter(|round| round.is_open);
        let round = round.ok_or((Rule::CountedOnce, "the round is not open".into()))?;
        round.is_open = false;
        for queue in self.queued.values_mut() {
            queue.remove(id);
        }
        let entry = ledger.task(&round.task)?;
        let before = entry.open.len();
        entry.open.retain(|_, holder| holder != id);
        entry.open_rounds -= 1;
        ledger.open_trials -= (before - entry.open.len()) as u64;
        ledger.open_rounds -= 1;
        Ok(())
    }

    fn check_origin(
        &self,
        task: TaskId,
        config: &Config,
        result: &Measurement,
        device: &Option<DeviceClass>,
    ) -> RuleResult {
        let key = (task, config.clone());
        if result.verdict.outcome() == Outcome::Crash && self.killers.contains(&key) {
            return Ok(());
        }
        let gives_result = |made: &Measurement| match made.verdict.timing() {
            Some(timing) if !TIMES_MS.contains(&timing.time_ms) => result.verdict.outcome() == Outcome::LaunchError,
            _ => made == result,
        };
        let made = || self.measured.get(&key).into_iter().flatten().filter(|(made, _)| gives_result(made));
        require(made().next().is_some(), Rule::NoInnocentBlamed, || "no measurer found this".into())?;
        let is_own_class = made().any(|(_, class)| Some(class) == device.as_ref());
        require(is_own_class, Rule::OneDeviceClass, || format!("it was not measured on {device:?}"))
    }
}

impl CampaignLedger {
    fn new(spec: &Arc<CampaignSpec>) -> Self {
        Self {
            spec: Arc::clone(spec),
            phase: Phase::Running,
            tasks: HashMap::new(),
            trials: 0,
            open_trials: 0,
            open_rounds: 0,
            gpu_seconds: 0.0,
            is_overspent: false,
            has_corrections: false,
            reopened_from: None,
            invalidated_at: 0,
        }
    }

    pub(super) fn task(&mut self, id: &TaskId) -> Result<&mut TaskEntry, (Rule, String)> {
        self.tasks.get_mut(id).ok_or_else(|| (Rule::Lifecycle, "the task is unknown".into()))
    }

    fn define(&mut self, spec: &Arc<CampaignSpec>, epoch: u64) {
        self.tasks.values_mut().for_each(|task| task.is_current = false);
        self.trials = 0;
        for task in &spec.tasks {
            let backend = task.job.backend();
            let entry = self.tasks.entry(task.id).or_insert_with(|| TaskEntry {
                backend,
                device: if backend == BackendKind::Replay { Some(DeviceClass::any()) } else { task.device.clone() },
                is_current: true,
                state: TaskState::Active,
                issued: HashSet::new(),
                open: HashMap::new(),
                known: HashSet::new(),
                results: Vec::new(),
                measurer: None,
                open_rounds: 0,
                trials: 0,
                since_gain: 0,
                gain_ms: None,
                has_valid_result: false,
                requested: HashSet::new(),
                invalidated_at: 0,
            });
            entry.is_current = true;
            self.trials += entry.trials;
        }
        self.is_overspent = spec.budget.trials.is_some_and(|limit| self.trials > limit);
        (self.spec, self.invalidated_at) = (Arc::clone(spec), epoch);
    }

    fn check_budget(&self) -> RuleResult {
        let fits = self.spec.budget.trials.is_none_or(|limit| self.trials + self.open_trials <= limit);
        require(fits, Rule::Budget, || format!("{} are settled and {} open", self.trials, self.open_trials))
    }

    fn enter_phase(&mut self, phase: Phase, epoch: u64) -> RuleResult {
        self.phase = phase;
        if matches!(phase, Phase::Running | Phase::Paused) {
            return Ok(());
        }
        self.invalidated_at = epoch;
        require(self.open_rounds == 0, Rule::Lifecycle, || "rounds are open".into())?;
        let budget = &self.spec.budget;
        let is_exact = self.is_overspent || budget.trials == Some(self.trials);
        let is_timed = budget.gpu_seconds.or(budget.wall_seconds).is_some();
        let ends_on_trials = phase == Phase::Finished(StopReason::Budget) && !is_timed;
        require(is_exact || !ends_on_trials, Rule::Budget, || format!("{} trials of {budget:?}", self.trials))
    }

    fn settle(&mut self, task: &TaskId, config: &Config, measurement: &Measurement, gain: bool) -> RuleResult {
        let is_live = matches!(self.phase, Phase::Running | Phase::Paused);
        let (min_gain, has_corrections) = (self.spec.stop.min_gain, self.has_corrections);
        let entry = self.task(task)?;
        let is_new = entry.issued.contains(config) && entry.known.insert(config.clone());
        require(is_new, Rule::CountedOnce, || "it was not issued, or is settled".into())?;
        let is_wanted = is_live && entry.is_current && !matches!(entry.state, TaskState::Retired(_));
        require(is_wanted, Rule::Lifecycle, || "the task or the campaign has ended".into())?;
        let time_ms = measurement.verdict.timing().map(|timing| timing.time_ms);
        let measurer = entry.measurer.clone();
        entry.results.push(ResultEntry {
            config: config.clone(),
            measurer,
            is_reused: false,
            is_failure: time_ms.is_none(),
            is_void: false,
            is_cut_off: measurement.was_cut_off,
        });
        entry.trials += 1;
        entry.since_gain += 1;
        entry.has_valid_result |= time_ms.is_some();
        if gain {
            let is_real = time_ms.is_some_and(|ms| entry.gain_ms.is_none_or(|last| ms < last * (1.0 - min_gain)));
            require(is_real || has_corrections, Rule::RealGains, || {
                format!("the last gain was at {:?}", entry.gain_ms)
            })?;
            (entry.gain_ms, entry.since_gain) = (time_ms, 0);
        }
        self.open_trials -= u64::from(entry.open.remove(config).is_some());
        self.trials += 1;
        self.gpu_seconds += measurement.device_seconds;
        self.check_budget()
    }

    /// A void result gives its trial back, and its configuration may be measured once more.
    fn void(&mut self, task: &TaskId, scope: &VoidScope, epoch: u64) -> RuleResult {
        let entry = self.task(task)?;
        let mut trials = 0;
        for (place, result) in entry.results.iter_mut().enumerate().filter(|(_, result)| !result.is_void) {
            let measurer = result.measurer.as_ref();
            result.is_void = match scope {
                VoidScope::Host(host) => measurer.is_some_and(|name| name.host == *host),
                VoidScope::FailuresOf(id) => result.is_failure && measurer.is_some_and(|name| name.id == *id),
                VoidScope::Failure(trial) => result.is_failure && place == *trial,
                VoidScope::CutOff(trials) => result.is_failure && trials.contains(&place),
                VoidScope::Reused(_) => result.is_reused,
            };
            if result.is_void {
                entry.known.remove(&result.config);
                entry.issued.insert(result.config.clone());
                trials += u64::from(!result.is_reused);
            }
        }
        entry.trials -= trials;
        (entry.gain_ms, entry.has_valid_result, entry.invalidated_at) = (None, false, epoch);
        self.trials -= if entry.is_current { trials } else { 0 };
        Ok(())
    }

    fn set_task_state(&mut self, task: &TaskId, state: TaskState, epoch: u64) -> RuleResult {
        let patience = self.spec.stop.task_patience;
        let entry = self.task(task)?;
        entry.state = state;
        if let TaskState::Retired(_) = state {
            entry.invalidated_at = epoch;
            require(entry.open_rounds == 0, Rule::Lifecycle, || "rounds are open".into())?;
        }
        let has_run_out = match patience {
            Patience::Trials(patience) => entry.since_gain >= patience,
            Patience::Auto => true,
            Patience::Off => false,
        };
        let stalls = state.reason() == Some(RetireReason::Stalled);
        require(has_run_out || !stalls, Rule::RealGains, || format!("{} trials since a gain", entry.since_gain))
    }
}

impl TaskEntry {
    fn reserve(&mut self, round: RoundId, configs: &[Config], patience: Patience) -> RuleResult {
        require(self.state == TaskState::Active, Rule::Lifecycle, || format!("the task is {:?}", self.state))?;
        let is_alone = self.open.is_empty();
        for config in configs {
            let is_new = !self.known.contains(config) && self.open.insert(config.clone(), round).is_none();
            require(is_new, Rule::CountedOnce, || format!("{config:?} is open or settled"))?;
            self.issued.insert(config.clone());
        }
        let Patience::Trials(patience) = patience else { return Ok(()) };
        let open = self.open.len() as u64;
        let fits = open < patience || (is_alone && open == patience);
        require(fits, Rule::OpenTrialsUnderPatience, || format!("{open} are open, and the patience is {patience}"))
    }
}
