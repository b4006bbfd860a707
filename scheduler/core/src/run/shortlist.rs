//! An optimisation for campaigns of many tasks, which would otherwise rank them all for every round.
//!
//! Idle tasks get no results, so their order of priority seldom changes. The next 32 grants must therefore go to the
//! top 33 of them, or to tasks with work under way. Only those are ranked, until the shortlist is rebuilt.

use std::collections::BTreeMap;

use tunefleet_common::round::Lane;

use super::Run;
use crate::fleet::LaneCapacity;
use crate::policy::allocate::{Allocator, Priority};
use crate::policy::stop;
use crate::state::TaskIndex;

/// A campaign with no more tasks than this needs no shortlist.
const MAX_TASKS_WITHOUT_SHORTLIST: usize = 64;
/// A shortlist lasts for this many grants and retirements, each of which may take one task off the top.
const CHANGES_PER_SHORTLIST: usize = 32;
const SHORTLIST_LENGTH: usize = CHANGES_PER_SHORTLIST + 1;

pub(super) struct Shortlist {
    /// The shortlisted tasks of each lane, in the order of [`Run::lanes`].
    lanes: BTreeMap<Lane, Vec<TaskIndex>>,
    /// The tasks that had no trial when the shortlist was built.
    untried: Vec<TaskIndex>,
    changes_left: usize,
    /// Whether every task has been reviewed since it was drawn up.
    pub(super) is_reviewed: bool,
}

/// A task that competes for a place on the shortlist.
struct ShortlistEntry {
    priority: Priority,
    /// Where it stands in its lane's list, which is by name. The earlier place wins a tie.
    place: usize,
}

impl Shortlist {
    pub(super) fn tasks(&self) -> impl Iterator<Item = TaskIndex> {
        self.lanes.values().flatten().copied()
    }
}

impl Run {
    pub(crate) fn ensure_shortlist(&mut self, capacity: &BTreeMap<Lane, LaneCapacity>) {
        if self.shortlist.is_some() {
            return;
        }
        self.count_opened_shapes();
        if self.campaign.current.len() <= MAX_TASKS_WITHOUT_SHORTLIST {
            return;
        }
        let shorten = |(lane, indices): (&Lane, &Vec<TaskIndex>)| {
            (lane.clone(), self.shorten(indices, capacity.get(lane).map_or(1, |capacity| capacity.parallelism)))
        };
        let is_untried = |index: &TaskIndex| stop::is_untried(&self.campaign.tasks[*index]);
        self.shortlist = Some(Shortlist {
            lanes: self.lanes.iter().map(shorten).collect(),
            untried: self.campaign.current_indices().filter(is_untried).collect(),
            changes_left: CHANGES_PER_SHORTLIST,
            is_reviewed: false,
        });
    }

    fn shorten(&self, indices: &[TaskIndex], parallelism: u32) -> Vec<TaskIndex> {
        let allocator = Allocator::new(&self.campaign, parallelism);
        let (mut kept, mut ranked) = (Vec::new(), Vec::new());
        for (place, &index) in indices.iter().enumerate() {
            let is_under_way = self.pending_rounds(index) > 0 || !self.campaign.tasks[index].waiting.is_empty();
            if is_under_way || self.wants_remeasuring(index) {
                kept.push(place);
            } else if self.wants_trials(index) && self.trials_within_patience(index) > 0 {
                ranked.push(ShortlistEntry { priority: allocator.priority(&self.allocation_input(index)), place });
            }
        }
        if ranked.len() > SHORTLIST_LENGTH {
            ranked.select_nth_unstable_by(SHORTLIST_LENGTH, |a, b| {
                b.priority.order(a.priority).then(a.place.cmp(&b.place))
            });
        }
        kept.extend(ranked.into_iter().take(SHORTLIST_LENGTH).map(|entry| entry.place));
        kept.sort_unstable();
        kept.into_iter().map(|place| indices[place]).collect()
    }

    /// The lane's tasks that have a round open or may get the next one.
    pub(super) fn listed_tasks(&self, lane: &Lane) -> &[TaskIndex] {
        self.shortlist.as_ref().map_or(&self.lanes, |list| &list.lanes).get(lane).map_or(&[], Vec::as_slice)
    }

    /// How many tasks pass `test`, which only untried tasks may pass. With a shortlist, no others are looked at.
    pub(super) fn count_untried(&self, test: impl Fn(TaskIndex) -> bool) -> usize {
        match &self.shortlist {
            Some(list) => list.untried.iter().filter(|&&index| test(index)).count(),
            None => self.campaign.current_indices().filter(|&index| test(index)).count(),
        }
    }

    /// Counts a grant to this task, or its retirement, against the shortlist's life. If the task is not on the list,
    /// the list is dropped at once.
    pub(super) fn age_shortlist(&mut self, index: TaskIndex) {
        self.shortlist.take_if(|list| {
            list.changes_left -= 1;
            list.changes_left == 0 || list.tasks().all(|listed| listed != index)
        });
    }
}
