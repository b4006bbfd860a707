//! What a log's run wasted, and what each patience would have saved and lost.

use std::collections::BTreeMap;

use serde::Serialize;
use tunefleet_common::spec::{Patience, StopRules};
use tunefleet_core::view::Status;

use super::TuningLog;
use super::replay::{ReplaySettings, ReplayedRound, Replayer};

/// Patience values to try, in rounds.
const PATIENCE_ROUNDS: [u64; 6] = [1, 2, 4, 8, 16, 32];
const CAVEAT: &str = "A replay cannot know what trials beyond the log would have found: a task that is dealt all \
                      its records is done, although it might have gone on improving.";

#[derive(Debug, Serialize)]
pub(crate) struct WhatIfReport {
    /// The replay with the settings asked for.
    #[serde(flatten)]
    pub(crate) status: Status,
    pub(crate) rounds: Vec<ReplayedRound>,
    pub(crate) round_size: u32,
    pub(crate) log: OriginalRun,
    pub(crate) patience_sweep: Vec<PatienceResult>,
    pub(crate) notices: Vec<String>,
}

/// The run as it happened.
#[derive(Debug, Serialize)]
pub(crate) struct OriginalRun {
    pub(crate) trials: u64,
    pub(crate) latency_ms: f64,
    pub(crate) tasks: Vec<OriginalTask>,
}

#[derive(Debug, Serialize)]
pub(crate) struct OriginalTask {
    pub(crate) name: String,
    pub(crate) trials: u64,
    pub(crate) best_ms: Option<f64>,
    pub(crate) trials_after_last_gain: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct PatienceResult {
    /// The patience that was tried, in trials; `None` for `auto`.
    pub(crate) task_patience: Option<u64>,
    pub(crate) trials: u64,
    pub(crate) trials_saved: u64,
    /// How much higher the replay's latency is than the log's, as a fraction of it, over the tasks that still have a
    /// valid result. With several targets, it is the greatest such loss.
    pub(crate) latency_lost: f64,
    /// Tasks that would have retired before their first valid result.
    pub(crate) tasks_lost: u64,
}

impl WhatIfReport {
    pub(crate) fn of(log: &TuningLog, settings: &ReplaySettings) -> Self {
        let replayer = Replayer::new(log);
        let with = |task_patience: Patience| {
            let stop = StopRules { task_patience, campaign_patience: Patience::Off, ..settings.stop };
            replayer.run(&ReplaySettings { stop, ..settings.clone() }).0
        };
        let whole = with(Patience::Trials(u64::MAX));
        let totals = whole.tasks.iter().map(|task| OriginalTask {
            name: task.name.clone(),
            trials: task.trials,
            best_ms: task.best_ms,
            trials_after_last_gain: task.trials_since_gain,
        });
        let logged = OriginalRun { trials: whole.trials, latency_ms: whole.latency_ms, tasks: totals.collect() };

        let longest = logged.tasks.iter().map(|task| task.trials).max().unwrap_or(0);
        let fixed = PATIENCE_ROUNDS.into_iter().map(|rounds| rounds * u64::from(settings.round_size));
        let tried = fixed
            .enumerate()
            .take_while(|&(index, trials)| index == 0 || trials < longest)
            .map(|(_, trials)| Some(trials));
        let compare =
            |patience: Option<u64>| logged.compare(patience, &with(patience.map_or(Patience::Auto, Patience::Trials)));
        let patience_sweep = tried.chain([None]).map(compare).collect();

        let (status, rounds) = replayer.run(settings);
        let notices = log.notices.iter().cloned().chain([CAVEAT.to_owned()]).collect();
        Self { status, rounds, round_size: settings.round_size, log: logged, patience_sweep, notices }
    }
}

impl OriginalRun {
    pub(crate) fn compare(&self, task_patience: Option<u64>, replay: &Status) -> PatienceResult {
        // Each target's latency in the log, and what the replay loses of it.
        let mut targets: BTreeMap<&String, (f64, f64)> = BTreeMap::new();
        let mut tasks_lost = 0;
        for (logged, task) in self.tasks.iter().zip(&replay.tasks) {
            let Some(logged_ms) = logged.best_ms else { continue };
            tasks_lost += u64::from(task.best_ms.is_none());
            for (target, weight) in &task.weights {
                let (latency_ms, lost_ms) = targets.entry(target).or_default();
                *latency_ms += weight * logged_ms;
                *lost_ms += weight * (task.best_ms.unwrap_or(logged_ms) - logged_ms);
            }
        }
        let latency_lost = targets.values().map(|(latency_ms, lost_ms)| lost_ms / latency_ms).fold(0.0, f64::max);
        PatienceResult {
            task_patience,
            trials: replay.trials,
            trials_saved: self.trials - replay.trials,
            latency_lost,
            tasks_lost,
        }
    }
}
