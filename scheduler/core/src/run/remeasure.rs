//! Takes in the results of finals, spot checks and cross-checks.

use tunefleet_common::outcome::{Measurement, Verdict};
use tunefleet_common::round::{Measured, Purpose};
use tunefleet_common::wire::Report;

use super::Run;
use crate::fact::{Fact, VoidScope};
use crate::fleet::LaneCapacity;
use crate::policy::{finals, reuse};
use crate::state::{OpenRound, TaskIndex, TimedTrial, TrialIndex};
use crate::view::format::{settings, time};

impl Run {
    /// Records what a closed round of remeasurements found. False when it gave nothing that can be used.
    pub(super) fn note_remeasurements(
        &mut self,
        round: &OpenRound,
        report: &Report,
        capacity: Option<&LaneCapacity>,
    ) -> bool {
        if round.purpose == Purpose::DispatchCheck {
            return self.note_dispatch_checks(round, report);
        }
        let index = round.task_index();
        let task = &self.campaign.tasks[index];
        let usable: Vec<(TrialIndex, &Measured)> = (round.configs.iter())
            .filter_map(|config| {
                let measured = report.finals.iter().find(|measured| measured.config == *config)?;
                Some((task.trial_of(config)?, measured)).filter(|_| measured.measurement.is_sound())
            })
            .collect();
        let stating = usable.iter().find(|(_, measured)| measured.stated_toolchain.is_some());
        let Some((_, representative)) = stating.or(usable.first()) else { return false };
        let (is_reuse_check, reused_toolchain) =
            (reuse::awaits_check(task), task.latest_toolchain().map(str::to_owned));
        self.note_origin(index, report, representative);
        let results: Vec<_> =
            usable.into_iter().map(|(trial, measured)| (trial, measured.measurement.clone())).collect();
        match round.purpose {
            Purpose::Trials | Purpose::DispatchCheck => {}
            Purpose::SpotCheck => {
                results.into_iter().for_each(|(trial, again)| self.note_spot_check(index, trial, again))
            }
            Purpose::CrossCheck if is_reuse_check => self.judge_reuse(index, results, reused_toolchain),
            Purpose::CrossCheck => self.note_cross_checks(index, results, capacity),
            Purpose::Finals if capacity.is_some_and(|capacity| self.are_finals_in_doubt(index, &results, capacity)) => {
                self.runtimes[index].has_repeated_finals = true;
                self.note_cross_checks(index, results, capacity);
            }
            Purpose::Finals => return self.confirm(index, results),
        }
        true
    }

    fn note_spot_check(&mut self, index: TaskIndex, trial: TrialIndex, measurement: Measurement) {
        let task = self.campaign.tasks[index].spec.id;
        self.record(Fact::SpotChecked { task, trial: trial.get(), measurement: measurement.clone() });
        self.withdraw_if_wrong(index, trial, &measurement);
    }

    fn judge_reuse(
        &mut self,
        index: TaskIndex,
        results: Vec<(TrialIndex, Measurement)>,
        reused_toolchain: Option<String>,
    ) {
        let task = &self.campaign.tasks[index];
        let show =
            |verdict: &Verdict| verdict.timing().map_or(verdict.outcome().to_string(), |timing| time(timing.time_ms));
        let has_moved = |(trial, again): &(TrialIndex, Measurement)| {
            let first = &task.history[*trial];
            let config = settings(&task.values(&first.config));
            format!("{config} gave {} then, and {} now", show(&first.verdict()), show(&again.verdict))
        };
        let doubt = match (reused_toolchain.as_deref(), task.latest_toolchain()) {
            (Some(then), Some(now)) if then != now => Some(format!("the toolchain was `{then}`, and is now `{now}`")),
            _ => reuse::moved(task, &results).map(|place| has_moved(&results[place])),
        };
        let id = task.spec.id;
        for (trial, again) in &results {
            self.record(Fact::CrossChecked { task: id, trial: trial.get(), measurement: again.clone() });
        }
        match doubt {
            Some(why) => _ = self.void(index, VoidScope::Reused(why)),
            None => {
                self.record(Fact::ReuseChecked { task: id });
                results.iter().for_each(|(trial, again)| self.withdraw_if_wrong(index, *trial, again));
            }
        }
    }

    /// Records the finals and their winner, and withdraws the finalists that failed. False when the results cannot be
    /// used.
    fn confirm(&mut self, index: TaskIndex, results: Vec<(TrialIndex, Measurement)>) -> bool {
        let task = &self.campaign.tasks[index];
        let result_of = |wanted: TrialIndex| results.iter().find(|(trial, _)| *trial == wanted).map(|(_, again)| again);
        // Without a result for the best so far, there is nothing to compare with.
        let Some(leader) = task.best.map(|best| best.trial_index()) else { return false };
        let Some(leader_again) = result_of(leader) else { return false };
        if finals::faster_elsewhere(task).is_some_and(|rival| result_of(rival).is_none()) {
            return false;
        }
        // Finals that measured no challenger would be due again for ever.
        let challengers = finals::listed_challengers(task);
        if !challengers.is_empty() && challengers.iter().all(|&challenger| result_of(challenger).is_none()) {
            return false;
        }
        let timed = |(trial, again): &(TrialIndex, Measurement)| {
            task.history[*trial].timing()?;
            Some(TimedTrial { trial: *trial, timing: again.verdict.timing()? })
        };
        let timings: Vec<TimedTrial> = results.iter().filter_map(timed).collect();
        // If the best failed this time, nobody wins: the search goes on, and new finals follow.
        let winner = leader_again.verdict.timing().and_then(|_| finals::winner(task, &timings));
        self.record_finals(index, results.iter().map(|(trial, again)| (trial.get(), again.clone())).collect(), winner);
        for (trial, again) in &results {
            if let Verdict::Failed(failure) = &again.verdict {
                self.withdraw(index, *trial, failure, *trial == leader);
            }
        }
        true
    }

    pub(super) fn record_finals(
        &mut self,
        index: TaskIndex,
        results: Vec<(usize, Measurement)>,
        winner: Option<TrialIndex>,
    ) {
        let task = &self.campaign.tasks[index];
        let (id, level) = (task.spec.id, task.spec.job.check_level());
        let audited = (task.check_level != level).then_some(Fact::Audited { task: id, level });
        self.record_all(
            [Fact::Confirmed { task: id, results, winner: winner.map(TrialIndex::get) }].into_iter().chain(audited),
        );
    }
}
