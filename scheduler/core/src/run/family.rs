//! The searches that several tasks share. A *joint search* serves a family, or the tasks of one kernel on one device, until
//! a member has enough results of its own. It proposes each member's configurations, and forecasts each member's gain.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use tunefleet_common::ids::DeviceClass;
use tunefleet_common::spec::SearchKind;
use tunefleet_search::{FamilySearch, Member, MemberForecast, MemberHistory, Observation};

use super::Run;
use super::issue::task_seed;
use super::record::Stale;
use super::task_runtime::{SearchSlot, compilations, observations};
use crate::fact::{Fact, RetireReason};
use crate::policy::{budget, family, round_size};
use crate::search_job::{FamilyAnswer, FamilyJob, FamilySource, SearchJob, Work};
use crate::state::{Task, TaskIndex};

/// A task's joint search, by its place in [`Run::families`], and the task's place among its members.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Membership {
    family: usize,
    member: usize,
}

pub(super) struct FamilyRuntime {
    name: String,
    /// Sorted by name, each with a number for its device class.
    members: Vec<(TaskIndex, u32)>,
    search: SearchSlot<FamilySearch>,
    /// The members whose results the search has not been told.
    untold: BTreeSet<usize>,
    /// Whether a round has closed since the last forecasts. As for a review, a result alone does not count.
    needs_forecasts: bool,
    has_had_forecasts: bool,
    /// The members whose forecasts were made before their latest results.
    unrated: BTreeSet<usize>,
    /// Whether another member should get its first trial now.
    is_due_to_open: bool,
    /// For how many failures a member with no valid result goes first.
    tries_ahead: u64,
}

impl Run {
    /// Groups the current tasks, which come sorted by name. A search goes on if its members are the same.
    pub(super) fn rebuild_families(&mut self, by_name: &[TaskIndex]) {
        let (tasks, policy) = (&self.campaign.tasks, &self.campaign.spec.policy);
        let mut groups: BTreeMap<_, Vec<(TaskIndex, u32)>> = BTreeMap::new();
        for &index in by_name.iter().filter(|_| policy.search == SearchKind::Auto && policy.warm_start) {
            let task = &tasks[index];
            if let Some(key) = Group::of(task).filter(|_| !self.runtimes[index].has_left_joint_search) {
                let class = self.lanes.keys().position(|lane| Some(lane) == task.lane.as_ref());
                groups.entry(key).or_default().push((index, class.unwrap_or(0) as u32));
            }
        }
        let mut old: BTreeMap<Vec<(TaskIndex, u32)>, _> =
            self.families.drain(..).map(|family| (family.members, family.search)).collect();
        self.runtimes.values_mut().for_each(|runtime| runtime.membership = None);
        for (Group { name, .. }, members) in groups.into_iter().filter(|(_, members)| members.len() > 1) {
            for (member, &(index, _)) in members.iter().enumerate() {
                self.runtimes[index].membership = Some(Membership { family: self.families.len(), member });
            }
            self.families.push(FamilyRuntime {
                name: name.to_owned(),
                search: old.remove(&members).unwrap_or_default(),
                untold: (0..members.len()).collect(),
                unrated: (0..members.len()).collect(),
                needs_forecasts: true,
                has_had_forecasts: false,
                members,
                is_due_to_open: true,
                tries_ahead: 0,
            });
        }
    }

    pub(super) fn close_family_searches(&mut self) {
        self.families.iter_mut().for_each(|family| family.search = SearchSlot::Closed);
    }

    /// Whether the task's next configurations come from a joint search.
    pub(crate) fn is_searched_jointly(&self, index: TaskIndex) -> bool {
        self.runtimes[index].membership.is_some() && !family::has_own_search(&self.campaign.tasks[index])
    }

    /// Notes that the task's results are about to change. With `is_final`, no more are expected from its round.
    pub(super) fn note_family_change(&mut self, index: TaskIndex, is_final: bool) {
        if let Some(Membership { family, member }) = self.runtimes[index].membership {
            self.families[family].untold.insert(member);
            self.families[family].unrated.insert(member);
            self.families[family].needs_forecasts |= is_final;
        }
    }

    /// Whether the task's forecast predates its latest result, and a new one is on its way.
    pub(super) fn awaits_forecast(&self, index: TaskIndex) -> bool {
        let is_unrated = |Membership { family, member }| self.families[family].unrated.contains(&member);
        self.is_searched_jointly(index) && self.runtimes[index].membership.is_some_and(is_unrated)
    }

    /// Brings up to date what [`Self::new_shape`] needs.
    pub(super) fn count_opened_shapes(&mut self) {
        if self.families.is_empty() {
            return;
        }
        let untried = || self.campaign.current_indices().filter(|&index| self.is_first_round(index)).count() as u64;
        let is_reserved = self.unreserved_trials().is_some_and(|left| left <= untried());
        let spent =
            if is_reserved { 1.0 } else { budget::most_spent(&self.campaign).map_or(0.0, |spent| spent.fraction) };
        let is_failing = |task: &&Task| task.best.is_none() && task.results() > 0;
        let tries_ahead =
            family::tries_ahead(self.campaign.current_tasks().filter(is_failing).count() as u64, self.campaign.trials);
        for place in 0..self.families.len() {
            let tries =
                |&(index, _): &(TaskIndex, u32)| self.campaign.tasks[index].results() + self.pending_trials(index);
            let tried = self.families[place].members.iter().map(tries).filter(|&tries| tries > 0);
            let (opened, tries) = tried.fold((0, 0), |(opened, sum), tries| (opened + 1, sum + tries));
            let family = &mut self.families[place];
            // A light family gets few trials, and its shapes must not wait for them for ever.
            let tries =
                tries.max(self.campaign.trials * family.members.len() as u64 / self.campaign.current.len() as u64);
            family.tries_ahead = tries_ahead;
            family.is_due_to_open = family::is_due_to_open(opened, family.members.len(), tries, spent);
        }
    }

    /// Where a member of a joint search stands before its first valid result.
    pub(super) fn new_shape(&self, index: TaskIndex) -> Option<family::NewShape> {
        let FamilyRuntime { is_due_to_open, tries_ahead, .. } = self.families[self.runtimes[index].membership?.family];
        Some(family::NewShape { is_due: is_due_to_open, worth: self.runtimes[index].worth_in_family, tries_ahead })
    }

    /// Whether the campaign's next trials should wait for forecasts. A family's first say where to start. An instant replay
    /// and a lone measurer wait for all, so that each round is chosen from every result, and a replay repeats exactly.
    pub(crate) fn awaits_forecasts(&self, has_lone_measurer: bool) -> bool {
        self.families.iter().any(|family| {
            let is_instant = round_size::pace(&self.campaign.tasks[family.members[0].0].spec.job) == 0.0;
            (is_instant || has_lone_measurer || !family.has_had_forecasts)
                && (family.needs_forecasts || matches!(family.search, SearchSlot::Running(_)))
        })
    }

    /// The joint searches that have work and are not at it.
    pub(crate) fn due_families(&self) -> BTreeSet<usize> {
        let asking = self.granted.iter().filter(|&&index| self.is_searched_jointly(index));
        let asked = asking.filter_map(|&index| Some(self.runtimes[index].membership?.family));
        let stale =
            (0..self.families.len()).filter(|&place| self.families[place].needs_forecasts && self.stopping.is_none());
        stale.chain(asked).filter(|&place| !matches!(self.families[place].search, SearchSlot::Running(_))).collect()
    }

    /// The members of a joint search that is about to be opened, and so needs its guides.
    pub(crate) fn unopened_family(&self, place: usize) -> Option<Vec<TaskIndex>> {
        let family = &self.families[place];
        matches!(family.search, SearchSlot::Closed).then(|| family.members.iter().map(|&(index, _)| index).collect())
    }

    pub(crate) fn start_family_search(
        &mut self,
        place: usize,
        serial: u64,
        guides: Vec<(Member, Vec<Observation>)>,
    ) -> SearchJob {
        let (family, tasks) = (&mut self.families[place], &self.campaign.tasks);
        let mut untold = mem::take(&mut family.untold);
        let source = match mem::replace(&mut family.search, SearchSlot::Running(serial)) {
            SearchSlot::Idle(search) => FamilySource::Open(search),
            _ => {
                untold.extend(0..family.members.len());
                let member = |&(index, origin): &(TaskIndex, u32)| {
                    let spec = &tasks[index].spec;
                    Member { sizes: spec.sizes.clone(), space: Arc::clone(&spec.space), origin }
                };
                let seed = task_seed(self.campaign.spec.seed, &family.name);
                FamilySource::Unopened { members: family.members.iter().map(member).collect(), guides, seed }
            }
        };
        let needs_forecasts = mem::take(&mut family.needs_forecasts);
        let members = &self.families[place].members;
        let request = |&index: &TaskIndex| {
            let membership =
                self.runtimes[index].membership.filter(|one| one.family == place && self.is_searched_jointly(index));
            Some((membership?.member, self.missing_configs(index)))
        };
        let requests: Vec<(usize, usize)> = self.granted.iter().filter_map(request).collect();
        untold.extend(requests.iter().map(|&(member, _)| member));
        let history = |member: usize| {
            let (index, task) = (members[member].0, &tasks[members[member].0]);
            let open = self.chosen_configs(index);
            (member, MemberHistory { results: observations(task, 0), compilations: compilations(task, 0), open })
        };
        let job = FamilyJob {
            serial,
            source,
            histories: untold.into_iter().map(history).collect(),
            requests,
            weights: needs_forecasts.then(|| members.iter().map(|&(index, _)| self.weight_in_family(index)).collect()),
        };
        SearchJob { campaign: self.campaign.spec.name.clone(), work: Work::Family(job) }
    }

    /// What a millisecond of the task is worth, or 0 if its joint search cannot give it trials. A stalled one may return.
    fn weight_in_family(&self, index: TaskIndex) -> f64 {
        let task = &self.campaign.tasks[index];
        let may_get_trials = matches!(task.state.reason(), None | Some(RetireReason::Stalled))
            && self.is_searched_jointly(index)
            && !self.runtimes[index].exhausted;
        if may_get_trials { self.objective.objective_weight(task, self.campaign.spec.policy.objective) } else { 0.0 }
    }

    /// The place of the joint search that is at work in the job with this serial.
    fn family_awaiting(&self, serial: u64) -> Option<usize> {
        self.families
            .iter()
            .position(|family| matches!(family.search, SearchSlot::Running(awaited) if awaited == serial))
    }

    pub(super) fn members_awaiting(&self, serial: u64) -> Vec<TaskIndex> {
        let members = self.family_awaiting(serial).into_iter().flat_map(|place| &self.families[place].members);
        members.map(|&(index, _)| index).collect()
    }

    pub(crate) fn finish_family_search(&mut self, FamilyAnswer { serial, search, proposals, forecasts }: FamilyAnswer) {
        let Some(place) = self.family_awaiting(serial) else { return };
        self.families[place].search = SearchSlot::Idle(search);
        for (member, proposal) in proposals {
            // Results that came meanwhile, such as reused ones, may be among the proposals. The search is asked again.
            let index = self.families[place].members[member].0;
            let task = &self.campaign.tasks[index];
            let chosen = self.chosen_configs(index);
            let is_new = |config| task.trial_of(config).is_none() && !chosen.contains(config);
            if self.is_searched_jointly(index) && proposal.iter().flat_map(|proposal| &proposal.configs).all(is_new) {
                self.runtimes[index].accept(proposal);
            }
        }
        let Some(forecasts) = forecasts else { return };
        let FamilyRuntime { unrated, untold, has_had_forecasts, .. } = &mut self.families[place];
        *has_had_forecasts = true;
        unrated.retain(|member| untold.contains(member));
        let mut facts = Vec::new();
        for MemberForecast { member, gain, worth } in forecasts {
            let index = self.families[place].members[member].0;
            let task = &self.campaign.tasks[index];
            self.runtimes[index].worth_in_family = worth;
            let is_news = |&gain: &f64| gain.is_finite() && family::is_worth_storing(gain, task.forecast);
            if let Some(gain) = gain.filter(is_news).filter(|_| self.is_searched_jointly(index)) {
                facts.push(Fact::Forecast { task: task.spec.id, gain });
            }
        }
        self.record_all(facts);
        self.refresh(Stale::FORECASTS);
    }
}

/// What the tasks of one joint search have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    /// The family's name, or else the kernel's.
    name: &'a str,
    is_family: bool,
    /// Outside a family, only one device's tasks share a search. Devices differ too much for that, and guide each other as
    /// related tasks.
    device: Option<&'a DeviceClass>,
    parameters: Vec<&'a str>,
}

impl<'a> Group<'a> {
    fn of(Task { spec, lane, .. }: &'a Task) -> Option<Self> {
        let name = spec.family().or(spec.kernel_name.as_deref()).filter(|_| !spec.client_search)?;
        let is_family = spec.family().is_some();
        let device = spec.recorded_on.as_ref().or(lane.as_ref().map(|lane| &lane.device)).filter(|_| !is_family);
        let parameters: Vec<&str> = spec.space.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        (!parameters.is_empty()).then_some(Self { name, is_family, device, parameters })
    }
}
