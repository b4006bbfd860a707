//! Goes on after a search has panicked. A joint search gives way to its members' own, and a task's own to random search.
//! None of this is stored, so the next scheduler tries the usual search again.

use tunefleet_common::spec::SearchKind;

use super::Run;
use super::record::Stale;
use super::task_runtime::SearchSlot;
use crate::state::TaskIndex;

/// A task whose searches have panicked this often is given up.
const MAX_PANICS: u32 = 3;

impl Run {
    pub(crate) fn abandon_search(&mut self, serial: u64) {
        let members = self.members_awaiting(serial);
        if !members.is_empty() {
            members.into_iter().for_each(|index| self.runtimes[index].has_left_joint_search = true);
            return self.refresh(Stale::ALL);
        }
        let mut runtimes = self.runtimes.values_mut();
        let Some(runtime) =
            runtimes.find(|own| matches!(own.search, SearchSlot::Running(awaited) if awaited == serial))
        else {
            return;
        };
        runtime.search_panics += 1;
        if runtime.search_panics < MAX_PANICS {
            runtime.close_search();
        } else {
            runtime.accept(Err("even a random search failed; this is a bug".to_owned()));
        }
    }

    pub(super) fn search_kind(&self, index: TaskIndex) -> SearchKind {
        if self.runtimes[index].search_panics == 0 { self.campaign.spec.policy.search } else { SearchKind::Random }
    }

    pub(crate) fn search_warning(&self, index: TaskIndex) -> Option<String> {
        let runtime = &self.runtimes[index];
        let consequence = match runtime.search_panics {
            0 if !runtime.has_left_joint_search => return None,
            0 => "it is searched apart from related tasks",
            1..MAX_PANICS => "it is searched at random",
            _ => "it gets no more trials",
        };
        Some(format!("its search failed, so {consequence}; this is a bug, and the scheduler's log has the place"))
    }
}
