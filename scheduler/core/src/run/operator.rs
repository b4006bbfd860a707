//! An operator's commands to one campaign.

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;

use tunefleet_common::ids::{RoundId, TaskId};
use tunefleet_common::round::Purpose;
use tunefleet_common::spec::{CampaignSpec, TaskSpec};

use super::Run;
use crate::command::{CommandError, CommandOutcome};
use crate::fact::{Fact, Phase, RetireReason, TaskState};
use crate::policy::{budget, finals, patience};
use crate::state::{Campaign, OpenRound, TaskIndex};

impl Run {
    pub(crate) fn create(spec: Arc<CampaignSpec>, serial: u64) -> Self {
        let mut run = Self::new(Campaign::new(Arc::clone(&spec)), serial);
        run.facts.push(Fact::Defined(spec));
        run
    }

    pub(crate) fn amend(&mut self, spec: Arc<CampaignSpec>) -> CommandOutcome {
        self.retry_blocked_work();
        let old = Arc::clone(&self.campaign.spec);
        if old == spec {
            // Winners from before today's checks must pass them.
            if self.campaign.current_tasks().any(finals::are_due) {
                self.reopen();
            }
            return CommandOutcome::Unchanged;
        }
        let objective = self.objective.value;
        self.withdraw_all_grants();
        self.record(Fact::Defined(Arc::clone(&spec)));

        // If the new budget is below the settled and open trials, the open rounds must give their reservations back.
        let is_overdrawn =
            spec.budget.trials.is_some_and(|limit| self.campaign.trials + self.reserved_trials() > limit);
        let old_tasks: HashMap<TaskId, &TaskSpec> = old.tasks.iter().map(|task| (task.id, task)).collect();
        self.close_rounds(|campaign, round| {
            let task = &campaign.tasks[round.task_index()];
            let old_level = old_tasks.get(&task.spec.id).map(|old| old.job.check_level());
            let has_other_checks = round.purpose.is_side_by_side() && old_level != Some(task.spec.job.check_level());
            !task.current || has_other_checks || (is_overdrawn && round.purpose == Purpose::Trials)
        });
        for index in self.campaign.all_indices() {
            let task = &self.campaign.tasks[index];
            // A search that is at work may be about to propose a configuration that is now among the first.
            let has_other_first =
                old_tasks.get(&task.spec.id).is_some_and(|old| old.first_configs != task.spec.first_configs);
            if !task.current || has_other_first || (old.seed, old.policy.search) != (spec.seed, spec.policy.search) {
                self.runtimes[index].close_search();
            }
            // More patience or new first configurations may give it more tries. The review retires it again if not.
            if task.state == TaskState::Retired(RetireReason::NoValidConfig)
                && (old.stop != spec.stop || has_other_first)
            {
                self.set_task_state(index, TaskState::Active);
            }
        }
        // An amendment that changes the objective starts the campaign's patience again. The tolerance is for one that
        // only reorders the tasks, which changes the sum's last digits.
        if (self.objective.value - objective).abs() > 1e-9 * objective {
            self.record(Fact::Anchored { objective: self.objective.value });
        }
        self.reopen();
        CommandOutcome::Changed
    }

    pub(crate) fn pause(&mut self) -> Result<CommandOutcome, CommandError> {
        match self.campaign.phase {
            Phase::Running => Ok(self.change_to(Phase::Paused)),
            Phase::Paused => Ok(CommandOutcome::Unchanged),
            Phase::Finished(_) | Phase::Cancelled => Err(self.refuse("has ended, so there is nothing to pause")),
        }
    }

    pub(crate) fn resume(&mut self) -> Result<CommandOutcome, CommandError> {
        self.retry_blocked_work();
        match self.campaign.phase {
            Phase::Running => Ok(CommandOutcome::Unchanged),
            Phase::Paused | Phase::Cancelled => Ok(self.change_to(Phase::Running)),
            Phase::Finished(_) => {
                Err(self.refuse("has finished; to go on, raise its budget or patience in the file, or revive a task"))
            }
        }
    }

    pub(crate) fn cancel(&mut self) -> CommandOutcome {
        if matches!(self.campaign.phase, Phase::Finished(_) | Phase::Cancelled) {
            return CommandOutcome::Unchanged;
        }
        self.close_rounds(|_, _| true);
        self.change_to(Phase::Cancelled)
    }

    /// Retires a task, or each shape of a family.
    pub(crate) fn retire(&mut self, name: &str) -> Result<CommandOutcome, CommandError> {
        let mut outcome = CommandOutcome::Unchanged;
        for index in find_tasks(&self.campaign, name)? {
            let reason = self.campaign.tasks[index].state.reason();
            if !matches!(reason, Some(RetireReason::Operator | RetireReason::Exhausted)) {
                self.set_task_state(index, TaskState::Draining(RetireReason::Operator));
                self.review_task(index);
                outcome = CommandOutcome::Changed;
            }
        }
        Ok(outcome)
    }

    /// False for a task that is going on anyway, and an error for one that cannot.
    fn needs_revival(&self, index: TaskIndex) -> Result<bool, CommandError> {
        let task = &self.campaign.tasks[index];
        let refuse = |why: &str| Err(CommandError::Refused(format!("task `{}` {why}", task.spec.name)));
        match task.state.reason() {
            None if !matches!(self.campaign.phase, Phase::Finished(_)) => Ok(false),
            Some(RetireReason::Exhausted) => refuse("has no configuration left; widen its parameters"),
            _ if self.objective.on_target[index] => refuse("has met its target; lower the target to go on"),
            _ if patience::default_failed(task) => refuse("has a default that fails; fix it or give a `reference`"),
            _ => Ok(true),
        }
    }

    /// Revives a task, or those shapes of a family that can go on. It is refused where none can.
    pub(crate) fn revive(&mut self, name: &str) -> Result<CommandOutcome, CommandError> {
        let mut named = find_tasks(&self.campaign, name)?;
        if let Some(&first) = named.first().filter(|_| named.iter().all(|&index| self.needs_revival(index).is_err())) {
            self.needs_revival(first)?;
        }
        named.retain(|&index| matches!(self.needs_revival(index), Ok(true)));
        if named.is_empty() {
            return Ok(CommandOutcome::Unchanged);
        }
        for index in named {
            self.record(Fact::Revived { task: self.campaign.tasks[index].spec.id });
            self.set_task_state(index, TaskState::Active);
        }
        self.record(Fact::Anchored { objective: self.objective.value });
        if budget::reached(&self.campaign).is_none() {
            self.reopen();
        }
        Ok(CommandOutcome::Changed)
    }

    /// Lets the next review decide afresh whether the campaign is over.
    pub(super) fn reopen(&mut self) {
        if matches!(self.campaign.phase, Phase::Finished(_)) {
            self.enter(Phase::Running);
        }
        self.request_review();
    }

    fn change_to(&mut self, phase: Phase) -> CommandOutcome {
        self.enter(phase);
        CommandOutcome::Changed
    }

    pub(crate) fn close_rounds(&mut self, should_close: impl Fn(&Campaign, &OpenRound) -> bool) {
        let rounds = self.campaign.rounds.iter().filter(|(_, round)| should_close(&self.campaign, round));
        for id in rounds.map(|(id, _)| *id).collect::<Vec<RoundId>>() {
            self.close_round(id, false);
        }
    }

    pub(super) fn refuse(&self, why: &str) -> CommandError {
        CommandError::Refused(format!("campaign `{}` {why}", self.campaign.spec.name))
    }
}

/// The current task with this name, alias or id, where only one will do.
pub(crate) fn find_task(campaign: &Campaign, wanted: &str) -> Result<TaskIndex, CommandError> {
    match find_tasks(campaign, wanted)?[..] {
        [only] => Ok(only),
        ref shapes => {
            let example = shapes.first().map_or("", |&index| &campaign.tasks[index].spec.name);
            Err(CommandError::NotFound(format!("`{wanted}` is a family; name one of its tasks, such as `{example}`")))
        }
    }
}

/// The current task with this name, alias or id, or else the shapes of the family with this name. Never empty.
pub(crate) fn find_tasks(campaign: &Campaign, wanted: &str) -> Result<Vec<TaskIndex>, CommandError> {
    let is_named = |index: &TaskIndex| {
        let spec = &campaign.tasks[*index].spec;
        spec.name == wanted || spec.aliases.iter().any(|alias| alias == wanted)
    };
    let by_id = || campaign.index_of(wanted.parse::<TaskId>().ok()?).filter(|&index| campaign.tasks[index].current);
    if let Some(index) = campaign.current_indices().find(is_named).or_else(by_id) {
        return Ok(vec![index]);
    }
    let is_shape = |index: &TaskIndex| campaign.tasks[*index].spec.families().contains(&wanted);
    let shapes: Vec<TaskIndex> = campaign.current_indices().filter(is_shape).collect();
    if shapes.is_empty() {
        let families: BTreeSet<&str> = campaign.current_tasks().flat_map(|task| task.spec.families()).collect();
        let tasks = campaign.current_tasks().map(|task| task.spec.name.as_str());
        return Err(CommandError::unknown("task", wanted, families.into_iter().chain(tasks)));
    }
    Ok(shapes)
}
