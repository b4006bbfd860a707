//! Earlier names of public items, kept so that programs which use them still compile. `tests/old_paths.rs` holds them.

use tunefleet_common::ids::TaskId;
use tunefleet_common::outcome::Timing;

use crate::state::{Campaign, Task, TrialIndex};

pub use crate::{CommandOutcome as Done, MEASURER_TIMEOUT as MEASURER_SILENCE};

#[doc(hidden)]
impl crate::Scheduler {
    pub fn recall_rounds(&mut self) {
        self.close_open_rounds();
    }
}

#[doc(hidden)]
impl Campaign {
    pub fn position(&self, id: TaskId) -> Option<usize> {
        self.index_of(id).map(|index| index.get())
    }
}

#[doc(hidden)]
impl Task {
    pub fn latest_timing(&self, trial: usize) -> Option<Timing> {
        self.latest_timing_of(TrialIndex::new(trial))
    }

    pub fn toolchain(&self, trial: usize) -> Option<&str> {
        let known = self.toolchains.partition_point(|(from, _)| *from <= trial);
        Some(&self.toolchains[known.checked_sub(1)?].1)
    }

    pub fn ranking(&self) -> Vec<(usize, Timing)> {
        self.ranked_trials().into_iter().map(|ranked| (ranked.trial.get(), ranked.timing)).collect()
    }
}

pub(crate) mod view {
    pub use crate::view::{CampaignReport as Report, FailureCause as Cause, format as words};
}
