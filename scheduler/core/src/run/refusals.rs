//! Measurers that gave a task's round back as impossible to run. That concerns the one task, and ends with it.

use std::time::Duration;

use tunefleet_common::ids::MeasurerId;
use tunefleet_common::round::MeasurerName;
use tunefleet_common::spec::BackendKind;

use super::task_runtime::MAX_REFUSALS_BLAMED_ON_MEASURERS;
use super::{Run, TaskRuntime};
use crate::fleet::LaneCapacity;
use crate::state::TaskIndex;

/// For this long, a task's rounds are meant for others than the measurer that refused one. A judgement.
const REFUSAL_MEMORY: Duration = Duration::from_secs(60);

pub(super) struct Refusal {
    by: MeasurerName,
    at: Duration,
}

impl Run {
    /// Whether the task's rounds should name a known-good configuration, whose failure keeps others from being charged.
    ///
    /// A command may need more than the self-test covers, such as a file, a licence or an AMD GPU. So its failures count
    /// only if another of the campaign's commands has worked on that class meanwhile.
    pub(super) fn trusts_known_good(&self, index: TaskIndex) -> bool {
        let runtime = &self.runtimes[index];
        let command_lane = self.campaign.tasks[index].lane.as_ref().filter(|lane| lane.backend == BackendKind::Command);
        let is_unexplained = |lane| self.last_timed_at.get(lane).is_none_or(|&at| at <= runtime.first_refused_at);
        runtime.refusals < MAX_REFUSALS_BLAMED_ON_MEASURERS || command_lane.is_some_and(is_unexplained)
    }
}

impl TaskRuntime {
    pub(super) fn note_refusal(
        &mut self,
        error: &str,
        by: Option<&MeasurerName>,
        capacity: Option<&LaneCapacity>,
        now: Duration,
    ) {
        // A host's other slots, and rounds that were queued already, add nothing to what its first refusal said.
        if !self.is_avoiding(by, capacity, now) {
            if self.refusals == 0 {
                self.first_refused_at = now;
            }
            self.back_off(now, self.refusals);
            self.refusals += 1;
        }
        self.last_error = Some(error.to_owned());
        self.refused_by.retain(|refusal| now < refusal.at + REFUSAL_MEMORY && Some(&refusal.by) != by);
        self.refused_by.extend(by.map(|by| Refusal { by: by.clone(), at: now }));
    }

    pub(super) fn forget_refusals(&mut self) {
        if self.refusals > 0 {
            (self.refusals, self.not_before) = (0, Duration::ZERO);
        }
        self.refused_by.clear();
    }

    /// A round that comes back from a measurer that it was not meant for cost its campaign nothing, so fair shares would
    /// give that campaign the next turn too. A short wait leaves the turn to work that this measurer can do.
    pub(super) fn note_handed_back(
        &mut self,
        by: Option<&MeasurerName>,
        capacity: Option<&LaneCapacity>,
        now: Duration,
    ) {
        if self.is_avoiding(by, capacity, now) && self.not_before <= now {
            self.back_off(now, 0);
        }
    }

    /// The measurers that should leave the task to others: those on hosts that refused it lately, or else only those
    /// that refused it themselves. It is never all of them.
    pub(crate) fn measurers_to_avoid(&self, capacity: &LaneCapacity, now: Duration) -> Vec<MeasurerId> {
        let recent = || self.refused_by.iter().filter(|refusal| now < refusal.at + REFUSAL_MEMORY);
        let matching = |is_same: fn(&MeasurerName, &MeasurerName) -> bool| {
            let members = capacity.members.iter().filter(|member| recent().any(|refusal| is_same(&refusal.by, member)));
            Some(members.map(|member| member.id).collect::<Vec<_>>()).filter(|some| some.len() < capacity.measurers)
        };
        if recent().next().is_none() {
            return Vec::new();
        }
        matching(|a, b| a.host == b.host).or_else(|| matching(|a, b| a.id == b.id)).unwrap_or_default()
    }

    fn is_avoiding(&self, measurer: Option<&MeasurerName>, capacity: Option<&LaneCapacity>, now: Duration) -> bool {
        measurer.zip(capacity).is_some_and(|(name, capacity)| self.measurers_to_avoid(capacity, now).contains(&name.id))
    }
}
