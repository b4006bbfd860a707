//! How many rounds a campaign could keep open, which an autoscaler turns into measurers. Work that cannot run asks for none.

use std::time::Duration;

use super::Run;
use crate::policy::round_size;
use crate::state::TaskIndex;

/// The most rounds that one task adds, which would be endless with patience `off`.
const MAX_RUNNABLE_ROUNDS: u64 = 16;
/// Only a measurer can show that such work runs again. So after this long without one, it asks for a single round.
const RETRY_INTERVAL: Duration = Duration::from_secs(3600);

/// How many rounds one task could have open at once.
pub(crate) struct RunnableRounds {
    pub(crate) task: TaskIndex,
    pub(crate) rounds: u64,
}

impl Run {
    /// Roughly how many rounds each task could have open at once, given measurers enough.
    pub(crate) fn runnable_rounds(&self, now: Duration) -> impl Iterator<Item = RunnableRounds> {
        let mut trials_left = self.unreserved_trials().unwrap_or(u64::MAX);
        let is_due = move |last_tried: Duration| now >= last_tried + RETRY_INTERVAL;
        // A client is asked for candidates only once a measurer is alive. So tasks that wait for clients demand one
        // round between them, which makes an autoscaler start one measurer.
        let mut for_clients = u64::from(self.clients_found_gone_at.is_none_or(is_due));
        let mut for_retries = 1;
        self.campaign.current_indices().map(move |index| {
            let runtime = &self.runtimes[index];
            let rounds = if self.waits_for_client(index) {
                std::mem::take(&mut for_clients)
            } else if runtime.is_stuck() {
                if self.has_work(index) && is_due(runtime.not_before) { std::mem::take(&mut for_retries) } else { 0 }
            } else {
                let size = round_size::wanted(&self.campaign.tasks[index], &self.campaign.spec.policy, 1);
                let allowed = if self.wants_trials(index) { self.trials_within_patience(index) } else { 0 };
                let trials = allowed.min(trials_left).min(size * MAX_RUNNABLE_ROUNDS);
                trials_left -= trials;
                self.pending_rounds(index) as u64 + trials.div_ceil(size) + u64::from(self.wants_remeasuring(index))
            };
            RunnableRounds { task: index, rounds }
        })
    }

    /// Call it while measurers serve the campaign, since only then are its clients asked for anything.
    pub(crate) fn note_whether_clients_are_gone(&mut self, now: Duration) {
        self.clients_found_gone_at = self.waits_only_for_silent_clients(now).then_some(now);
    }

    /// Somebody has attended to the campaign, so what could not run gets a measurer and a round at once.
    pub(crate) fn retry_blocked_work(&mut self) {
        self.clients_found_gone_at = None;
        for index in self.campaign.all_indices() {
            self.runtimes[index].forget_refusals();
        }
    }
}
