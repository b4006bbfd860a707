//! The rules for what is measured on request or again: first configurations, cut-offs and dispatch checks.

use tunefleet_common::ids::TaskId;
use tunefleet_common::outcome::Measurement;
use tunefleet_common::round::{Purpose, Round};
use tunefleet_common::spec::Patience;
use tunefleet_common::value::Config;
use tunefleet_core::fact::{Fact, Phase, RetireReason, StopReason, TaskState};

use super::{CampaignLedger, ResultEntry, Rule, RuleResult, require};

impl CampaignLedger {
    /// Called before the fact is entered in the rest of the ledger.
    pub(super) fn check_requests(&mut self, fact: &Fact) -> RuleResult {
        match fact {
            Fact::Defined(_) | Fact::Revived { .. } => self.reopened_from = None,
            Fact::Reopened(reason) => {
                require(self.phase == Phase::Finished(*reason), Rule::DispatchChecks, || {
                    format!("it was {:?}", self.phase)
                })?;
                self.reopened_from = Some(*reason);
            }
            Fact::Phase(Phase::Finished(reason)) => {
                let old = self.reopened_from.take();
                require(old.is_none_or(|old| old == *reason), Rule::DispatchChecks, || {
                    format!("it ended for {old:?}")
                })?;
                let has_untried = |task: &TaskId| {
                    self.tasks[task].state == TaskState::Active && !self.untried_listed(task).is_empty()
                };
                let is_early = old.is_none()
                    && *reason != StopReason::Budget
                    && self.spec.tasks.iter().any(|spec| has_untried(&spec.id));
                require(!is_early, Rule::ListedConfigs, || "some are untried".into())?;
                let mut waiting = self.tasks.values().filter(|task| task.is_current && task.has_valid_result);
                require(waiting.all(|task| task.requested.is_empty()), Rule::DispatchChecks, || "some are due".into())?;
            }
            Fact::Issued { task, purpose: Purpose::Trials, configs, .. } => {
                require(self.reopened_from.is_none(), Rule::DispatchChecks, || "it had finished".into())?;
                return self.check_order(task, configs);
            }
            Fact::Confirmed { task, results, winner: Some(winner) } => {
                return self.check_winner(task, results, *winner);
            }
            Fact::DispatchRequested { task, configs } => self.task(task)?.requested.extend(configs.iter().cloned()),
            Fact::DispatchDropped { task, configs } => self.task(task)?.requested.retain(|due| !configs.contains(due)),
            Fact::DispatchChecked { task, winner, results } => {
                let entry = self.task(task)?;
                let stands = entry.results.get(*winner).is_some_and(|won| !won.is_void && !won.is_failure);
                require(stands, Rule::WinnerStands, || "the winner is void or failed".into())?;
                let has_winner = results[0].1.verdict.timing().is_some();
                for (config, _) in results.iter().filter(|(_, result)| has_winner || result.verdict.timing().is_none())
                {
                    entry.requested.remove(config);
                }
            }
            Fact::Reused { results, .. } => {
                let cut_off = Measurement::cut_off(0.0).verdict;
                let has_none = results.iter().all(|result| result.verdict != cut_off);
                return require(has_none, Rule::CutOffsAreProvisional, || "one is reused".into());
            }
            Fact::Task { task, state: TaskState::Retired(reason) } => return self.check_retirement(task, *reason),
            _ => {}
        }
        Ok(())
    }

    /// The default, then the first configurations.
    fn first_configs(&self, task: &TaskId) -> Vec<Config> {
        let spec = self.spec.tasks.iter().filter(|spec| spec.id == *task);
        spec.flat_map(|spec| spec.default.iter().chain(&spec.first_configs)).cloned().collect()
    }

    /// The default and the `configs`, for a task that has `configs`.
    pub(super) fn listed(&self, task: &TaskId) -> Vec<Config> {
        let spec = self.spec.tasks.iter().filter(|spec| spec.id == *task && !spec.listed_configs().is_empty());
        spec.flat_map(|spec| spec.default.iter().chain(spec.listed_configs())).cloned().collect()
    }

    fn untried_listed(&self, task: &TaskId) -> Vec<Config> {
        self.listed(task).into_iter().filter(|config| !self.tasks[task].known.contains(config)).collect()
    }

    fn check_winner(&mut self, task: &TaskId, results: &[(usize, Measurement)], winner: usize) -> RuleResult {
        let listed = self.listed(task);
        let entry = self.task(task)?;
        let times = || results.iter().filter_map(|(trial, again)| Some((*trial, again.verdict.timing()?.time_ms)));
        let Some((_, winner_ms)) = times().find(|&(trial, _)| trial == winner) else { return Ok(()) };
        let is_listed = |result: &ResultEntry| !result.is_failure && listed.contains(&result.config);
        let is_beaten = times().any(|(trial, time_ms)| time_ms < winner_ms && is_listed(&entry.results[trial]));
        require(!is_beaten, Rule::ListedConfigs, || "one is faster than the winner".into())
    }

    fn check_order(&mut self, task: &TaskId, configs: &[Config]) -> RuleResult {
        let mut first = self.first_configs(task);
        // A shape takes its `configs` in the order that its family's results suggest.
        let shape = self.spec.tasks.iter().find(|spec| spec.id == *task && spec.family().is_some());
        let unordered = shape.map_or(Vec::new(), |spec| {
            spec.listed_configs().iter().filter(|config| spec.default.as_ref() != Some(config)).cloned().collect()
        });
        let entry = self.task(task)?;
        let is_new = |config: &Config| !entry.issued.contains(config) && !entry.known.contains(config);
        first.retain(is_new);
        for config in configs.iter().filter(|config| is_new(config)) {
            let is_next = first
                .first()
                .is_none_or(|next| next == config || (unordered.contains(next) && unordered.contains(config)));
            require(is_next, Rule::FirstConfigsFirst, || format!("{config:?} goes before {:?}", first[0]))?;
            first.retain(|other| other != config);
        }
        Ok(())
    }

    fn check_retirement(&mut self, task: &TaskId, reason: RetireReason) -> RuleResult {
        let is_by_rule = matches!(reason, RetireReason::Stalled | RetireReason::Target | RetireReason::Exhausted);
        require(!is_by_rule || self.untried_listed(task).is_empty(), Rule::ListedConfigs, || {
            "some are untried".into()
        })?;
        let (first, patience) = (self.first_configs(task), self.spec.stop.task_patience);
        let default = self.spec.tasks.iter().find(|spec| spec.id == *task).and_then(|spec| spec.default.clone());
        let entry = self.task(task)?;
        let has_tried_all = first.iter().all(|config| entry.known.contains(config) || Some(config) == default.as_ref());
        let stalls_by_itself = reason == RetireReason::Stalled && patience == Patience::Auto;
        require(has_tried_all || !stalls_by_itself, Rule::FirstConfigsFirst, || "some are untried".into())?;
        let has_cut_offs = entry.results.iter().any(|result| result.is_cut_off && !result.is_void);
        require(!has_cut_offs || reason != RetireReason::Exhausted, Rule::CutOffsAreProvisional, || {
            "some remain".into()
        })
    }
}

/// A remeasurement, and a trial of a task with no valid result, get the whole timeout.
pub(super) fn check_compile_limit(round: &Round) -> RuleResult {
    let may_have_one = round.purpose == Purpose::Trials && round.best_ms.is_some();
    require(may_have_one || round.compile_limit_seconds.is_none(), Rule::CutOffsAreProvisional, || format!("{round:?}"))
}
