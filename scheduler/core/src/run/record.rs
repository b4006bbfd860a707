//! [`Run::record`]: the only way in which a campaign changes, and so the place where what is derived from it is
//! invalidated.
//!
//! | Derived value | Invalidated by |
//! | --- | --- |
//! | The lists of tasks by lane | A new spec, a task's binding to a class, reused results. These invalidate all the rest too. |
//! | The objective's summary | A new best time, a spot check, finals, a revised result |
//! | The shortlist | A new phase, a task that becomes active, a cross-check, a request for dispatch checks, a revised result, and a review that starts or ends the campaign's stopping. A task that stops being active ages it. |
//! | The measurers that want a cross-check | A cross-check's result, a revised result. A measurer's own trials update its entry. |
//! | A task's search | Reused or revised results |
//! | A joint search's results and forecasts | A member's closed round or late result; reused or revised results |
//! | The last review | A joint search's forecasts, which also end the shortlist; a closed round, a late result, a new phase, a client's candidates, an operator's `retire`, running time under a time budget |

use tunefleet_common::round::Purpose;

use super::Run;
use crate::fact::{Fact, RetireReason, TaskState};
use crate::policy::objective::ObjectiveSummary;
use crate::state::TaskIndex;

/// The derived values that facts have made out of date.
#[derive(Clone, Copy, Default)]
pub(super) struct Stale {
    task_lists: bool,
    objective: bool,
    shortlist: bool,
    review: bool,
    cross_checks: bool,
}

impl Stale {
    pub(super) const ALL: Self = Self { task_lists: true, ..Self::RESULTS };
    pub(super) const SHORTLIST: Self =
        Self { task_lists: false, objective: false, shortlist: true, review: false, cross_checks: false };
    pub(super) const FORECASTS: Self = Self { review: true, ..Self::SHORTLIST };
    const RESULTS: Self =
        Self { task_lists: false, objective: true, shortlist: true, review: true, cross_checks: true };
}

impl Run {
    /// Applies a fact, keeps it for the next commit, and brings the derived values up to date.
    pub(crate) fn record(&mut self, fact: Fact) {
        self.record_all([fact]);
    }

    /// Records several facts and updates the derived values once, so that binding 1,000 tasks sorts them only once.
    pub(crate) fn record_all(&mut self, facts: impl IntoIterator<Item = Fact>) {
        let mut stale = Stale::default();
        for fact in facts {
            self.invalidate(&fact, &mut stale);
            self.invalidate_family(&fact);
            self.facts.push(fact.clone());
            self.campaign.apply(fact).expect("a new fact follows from the state");
        }
        self.refresh(stale);
    }

    /// Asks for a review where no fact does, as when a search turns out to have nothing left to propose.
    pub(super) fn request_review(&mut self) {
        self.needs_review = true;
    }

    /// Notes what `fact` is about to make out of date. It has no catch-all arm, so a new fact must be considered here.
    fn invalidate(&mut self, fact: &Fact, stale: &mut Stale) {
        let index_of = |id| self.campaign.index_of(id).expect("a new fact names a known task");
        match fact {
            Fact::Defined(_) | Fact::Bound { .. } => *stale = Stale::ALL,
            Fact::Reused { task, .. } => {
                *stale = Stale::ALL;
                // The search may already have proposed configurations that are among the reused results.
                let index = index_of(*task);
                self.runtimes[index].close_search();
            }
            Fact::Phase(_) | Fact::Reopened(_) | Fact::DispatchRequested { .. } => {
                (stale.shortlist, stale.review) = (true, true)
            }
            Fact::Ran { .. } => stale.review |= self.campaign.spec.budget.wall_seconds.is_some(),
            Fact::Proposed { .. } | Fact::Closed { .. } | Fact::DispatchDropped { .. } => stale.review = true,
            Fact::Settled { task, config, measurement, .. } => {
                let task = &self.campaign.tasks[index_of(*task)];
                stale.objective |= measurement
                    .verdict
                    .timing()
                    .is_some_and(|timing| task.is_new_best(self.campaign.correct_next(task, timing)));
                // A result is reviewed when its round closes, but a late result's round has closed already.
                stale.review |= task.waiting.contains_key(config);
            }
            Fact::Confirmed { .. } | Fact::SpotChecked { .. } => stale.objective = true,
            Fact::CrossChecked { .. } | Fact::SetAside { .. } => (stale.cross_checks, stale.shortlist) = (true, true),
            Fact::Issued { purpose: Purpose::CrossCheck, .. } | Fact::ReuseChecked { .. } => stale.shortlist = true,
            Fact::Withdrawn { task, .. } | Fact::Voided { task, .. } => {
                *stale = Stale { task_lists: stale.task_lists, ..Stale::RESULTS };
                let index = index_of(*task);
                self.runtimes[index].forget_results(matches!(fact, Fact::Voided { .. }));
            }
            Fact::Corrected { lane, .. } => {
                *stale = Stale { task_lists: stale.task_lists, ..Stale::RESULTS };
                self.lanes
                    .get(lane)
                    .into_iter()
                    .flatten()
                    .for_each(|&index| self.runtimes[index].forget_results(false));
            }
            Fact::Task { state: TaskState::Active, .. } => stale.shortlist = true,
            Fact::Task { task, state } => {
                let index = index_of(*task);
                // Any other reason comes from a review, which need not run again.
                let is_by_operator = |state: TaskState| state.reason() == Some(RetireReason::Operator);
                stale.review |= is_by_operator(*state) && !is_by_operator(self.campaign.tasks[index].state);
                self.age_shortlist(index);
            }
            Fact::Anchored { .. }
            | Fact::Toolchain { .. }
            | Fact::Measurer { .. }
            | Fact::Audited { .. }
            | Fact::DispatchChecked { .. }
            | Fact::Forecast { .. }
            | Fact::Issued { .. }
            | Fact::Revived { .. } => {}
        }
    }

    /// Reused results need no arm here, since they rebuild the task lists.
    fn invalidate_family(&mut self, fact: &Fact) {
        let index_of = |id| self.campaign.index_of(id).expect("a new fact names a known task");
        let (tasks, is_final) = match fact {
            _ if self.families.is_empty() => return,
            Fact::Settled { task, config, .. } => {
                (vec![index_of(*task)], self.campaign.tasks[index_of(*task)].waiting.contains_key(config))
            }
            Fact::Closed { round, .. } => match self.campaign.rounds.get(round) {
                Some(round) if round.purpose == Purpose::Trials => (vec![round.task_index()], true),
                _ => return,
            },
            Fact::Withdrawn { task, .. } | Fact::Voided { task, .. } => (vec![index_of(*task)], true),
            Fact::Corrected { lane, .. } => (self.lanes.get(lane).cloned().unwrap_or_default(), true),
            _ => return,
        };
        tasks.into_iter().for_each(|index| self.note_family_change(index, is_final));
    }

    /// The shortlist and the review are only marked here: the next dispatch redoes them.
    pub(super) fn refresh(&mut self, stale: Stale) {
        if stale.task_lists {
            self.rebuild_task_lists();
        }
        if stale.objective {
            self.objective = ObjectiveSummary::of(&self.campaign);
        }
        if stale.shortlist {
            self.shortlist = None;
        }
        if stale.cross_checks {
            self.list_wanted_checks();
        }
        self.needs_review |= stale.review;
    }

    fn rebuild_task_lists(&mut self) {
        let tasks = &self.campaign.tasks;
        self.runtimes.grow_to(tasks);
        let mut by_name: Vec<TaskIndex> = self.campaign.current_indices().collect();
        by_name.sort_by_key(|&index| &tasks[index].spec.name);
        let is_new = |&index: &TaskIndex| tasks[index].history.is_empty() && self.pending_rounds(index) == 0;
        self.reuse_unchecked = by_name.iter().copied().filter(is_new).collect();
        self.with_configs = by_name.iter().copied().filter(|&index| tasks[index].has_configs()).collect();
        self.lanes.clear();
        self.unbound.clear();
        for &index in &by_name {
            match &tasks[index].lane {
                Some(lane) => self.lanes.entry(lane.clone()).or_default().push(index),
                None => self.unbound.push(index),
            }
        }
        self.rebuild_families(&by_name);
    }
}
