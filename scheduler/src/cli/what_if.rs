//! `tunefleet what-if`.

use std::path::PathBuf;

use tunefleet_common::limits;
use tunefleet_common::spec::{AllocatorKind, Patience, StopRules};
use tunefleet_core::view::format::{count, percent, time};

use super::output::{Format, note};
use super::tables;
use crate::error::Error;
use crate::whatif::{self, ReplaySettings, WhatIfReport};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet what-if ansor.json --weights 1,3,2 --task-patience 256")]
pub(super) struct WhatIf {
    /// An AutoTVM or Ansor log, a MetaSchedule database or its folder, a CSV trace, or the results of Kernel Tuner, KTT or BAT; plain or gzip
    log: PathBuf,
    /// auto, gradient (Ansor's rule) or round-robin
    #[arg(long, env = "TUNEFLEET_ALLOCATOR", value_name = "NAME", default_value = "auto", value_parser = allocator)]
    allocator: AllocatorKind,
    /// Trials in a round [default: the log's own, or 64]
    #[arg(long, env = "TUNEFLEET_ROUND_SIZE", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::ROUND_SIZE)))]
    round_size: Option<u32>,
    /// Trials without a real gain before a task retires
    #[arg(long, env = "TUNEFLEET_TASK_PATIENCE", value_name = "N|auto|off", default_value = "auto", value_parser = patience)]
    task_patience: Patience,
    /// The same for the whole run
    #[arg(long, env = "TUNEFLEET_CAMPAIGN_PATIENCE", value_name = "N|auto|off", default_value = "off", value_parser = patience)]
    campaign_patience: Patience,
    /// The fraction that a gain must exceed to be real
    #[arg(long, env = "TUNEFLEET_MIN_GAIN", value_name = "X", default_value_t = StopRules::default().min_gain, value_parser = fraction)]
    min_gain: f64,
    /// One weight for each task in the log's order (1,3,2), or some by name (task_0=3), or a file that holds them
    #[arg(long, env = "TUNEFLEET_WEIGHTS", value_name = "LIST")]
    weights: Option<String>,
    /// Only the tasks whose target contains this text
    #[arg(long, env = "TUNEFLEET_TARGET", value_name = "TEXT")]
    target: Option<String>,
    /// Only this run, counted from 1, of a log that several were appended to
    #[arg(long, env = "TUNEFLEET_RUN", value_name = "N")]
    run: Option<usize>,
    #[command(flatten)]
    format: Format,
}

impl WhatIf {
    pub(super) fn run(self) -> Result<(), Error> {
        let mut log = whatif::read(&self.log).map_err(Error::BadInput)?;
        log.choose_target(self.target.as_deref())
            .and_then(|()| log.choose_run(self.run))
            .and_then(|()| log.apply_weights(self.weights.as_deref()))
            .map_err(|why| Error::BadInput(format!("{}: {why}", self.log.display())))?;
        log.notices.iter().for_each(|notice| note(notice));
        let stop = StopRules {
            task_patience: self.task_patience,
            campaign_patience: self.campaign_patience,
            min_gain: self.min_gain,
        };
        let settings = ReplaySettings {
            allocator: self.allocator,
            round_size: self.round_size.unwrap_or_else(|| log.round_size()),
            stop,
        };
        self.format.print(&WhatIfReport::of(&log, &settings), report)
    }
}

fn report(study: &WhatIfReport) -> String {
    let (log, replay) = (&study.log, &study.status);
    let part = |trials: u64| percent(trials as f64 / log.trials as f64);
    let tasks = log.tasks.iter().zip(&replay.tasks).map(|(logged, task)| {
        let share = logged.best_ms.map(|best_ms| percent(task.weight * best_ms / log.latency_ms));
        vec![
            logged.name.clone(),
            share.unwrap_or_else(|| "no result".to_owned()),
            logged.trials.to_string(),
            logged.trials_after_last_gain.to_string(),
            task.trials.to_string(),
            tables::state(task),
        ]
    });
    let lost = |latency_lost: f64, tasks_lost: u64| {
        percent(latency_lost)
            + &if tasks_lost > 0 { format!(" and {}", count(tasks_lost, "task")) } else { String::new() }
    };
    let sweep = study.patience_sweep.iter().map(|compare| {
        vec![
            compare.task_patience.map_or("auto".to_owned(), |trials| trials.to_string()),
            compare.trials.to_string(),
            format!("{} ({})", compare.trials_saved, part(compare.trials_saved)),
            lost(compare.latency_lost, compare.tasks_lost),
        ]
    });
    let idle: u64 = log.tasks.iter().map(|task| task.trials_after_last_gain).sum();
    let asked = log.compare(None, replay);
    let totals = format!(
        "The log has {} of {} and ends at {}. {idle} trials ({}) came after their task's last real gain.\n\
         This replay, in rounds of {}, saves {} ({}) and loses {} of the latency.\n{}",
        count(log.trials, "trial"),
        count(log.tasks.len() as u64, "task"),
        time(log.latency_ms),
        part(idle),
        study.round_size,
        count(asked.trials_saved, "trial"),
        part(asked.trials_saved),
        lost(asked.latency_lost, asked.tasks_lost),
        study.notices.last().map_or("", String::as_str),
    );
    [
        tables::columns(
            &["task", ">of latency", ">logged trials", ">after last gain", ">replayed", "in the replay"],
            tasks,
        ),
        tables::columns(&[">task patience", ">trials", ">trials saved", ">latency lost"], sweep),
        totals,
    ]
    .join("\n\n")
}

fn allocator(name: &str) -> Result<AllocatorKind, String> {
    serde_json::from_value(name.into()).map_err(|_| "write auto, gradient or round-robin".to_owned())
}

fn patience(text: &str) -> Result<Patience, String> {
    match (text, text.parse()) {
        ("auto", _) => Ok(Patience::Auto),
        ("off", _) => Ok(Patience::Off),
        (_, Ok(trials @ 1..)) => Ok(Patience::Trials(trials)),
        _ => Err("write a number of trials from 1, auto or off".to_owned()),
    }
}

fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|fraction| (0.0..1.0).contains(fraction))
        .ok_or_else(|| "write a fraction below 1, such as 0.01 for 1%".to_owned())
}
