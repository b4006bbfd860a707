//! Drives the real core with a log: a task's next trial is its next record, and nothing later is seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tunefleet_common::ids::{DeviceClass, FileHash, MeasurerId, TaskId};
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Timing, Verdict};
use tunefleet_common::round::{Lane, Measured, Offer, Round, RoundEnd};
use tunefleet_common::spec::{
    AllocatorKind, BackendKind, Budget, CampaignSpec, Job, Model, Objective, Policy, ReplayJob, SearchKind, SpaceSpec,
    StopRules, TaskSpec,
};
use tunefleet_common::value::{Parameter, Value};
use tunefleet_common::wire::{FromMeasurer, Health, News, Presence, Report};
use tunefleet_core::state::Campaigns;
use tunefleet_core::view::Status;
use tunefleet_core::{Command, Effect, Receipt, Scheduler};
use uuid::Uuid;

use super::TuningLog;

/// The one parameter: which of the task's records, from 0.
const RECORD: &str = "record";

#[derive(Clone, Debug)]
pub(crate) struct ReplaySettings {
    pub(crate) allocator: AllocatorKind,
    pub(crate) round_size: u32,
    pub(crate) stop: StopRules,
}

#[derive(Debug, Serialize)]
pub(crate) struct ReplayedRound {
    task: String,
    trials: usize,
}

pub(super) struct Replayer<'a> {
    log: &'a TuningLog,
    tasks: Vec<TaskSpec>,
    /// Each task's position in the log, and its results.
    results: BTreeMap<TaskId, (usize, Vec<Result<f64, Outcome>>)>,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(log: &'a TuningLog) -> Self {
        let mut results = vec![Vec::new(); log.tasks.len()];
        log.records.iter().for_each(|record| results[record.task].push(record.result));
        let tasks: Vec<TaskSpec> =
            results.iter().enumerate().map(|(position, results)| task_spec(log, position, results.len())).collect();
        Self { results: tasks.iter().map(|task| task.id).zip(results.into_iter().enumerate()).collect(), tasks, log }
    }

    pub(super) fn run(&self, settings: &ReplaySettings) -> (Status, Vec<ReplayedRound>) {
        let now = Duration::ZERO;
        let mut scheduler = Scheduler::new(Campaigns::default(), 0, now);
        let mut serial = 0;
        let mut send = |scheduler: &mut Scheduler, news: News| {
            serial += 1;
            scheduler.handle_message(
                now,
                FromMeasurer { measurer: MeasurerId(Uuid::nil()), serial, news },
                Receipt(serial),
            );
        };
        scheduler.handle_link(now, true);
        scheduler.handle_command(now, Command::Submit(Arc::new(self.spec(settings))), Receipt(0));
        send(&mut scheduler, News::Presence(presence()));

        let mut rounds = Vec::new();
        loop {
            scheduler.advance(now);
            if scheduler.poll_commit().is_some() {
                scheduler.handle_committed();
            }
            match std::iter::from_fn(|| scheduler.poll_effect())
                .find(|effect| matches!(effect, Effect::Search(_) | Effect::Publish(_)))
            {
                Some(Effect::Search(job)) => scheduler.handle_search(job.run()),
                Some(Effect::Publish(assignment)) => {
                    let round = assignment.round;
                    rounds.push(ReplayedRound { task: self.name(round.task), trials: round.candidates.len() });
                    send(&mut scheduler, News::Report(self.measure(round)));
                }
                _ => break,
            }
        }
        let mut status = scheduler.statuses().remove(0);
        status.tasks.iter_mut().for_each(|task| task.name = self.name(task.id));
        (status, rounds)
    }

    fn name(&self, task: TaskId) -> String {
        self.log.tasks[self.results[&task].0].name.clone()
    }

    fn spec(&self, settings: &ReplaySettings) -> CampaignSpec {
        let models: BTreeMap<String, Model> = self
            .tasks
            .iter()
            .flat_map(|task| task.weights.keys())
            .map(|name| (name.clone(), Model::default()))
            .collect();
        CampaignSpec {
            families: Default::default(),
            name: self.log.name.clone(),
            seed: 0,
            share: 1.0,
            budget: Budget::default(),
            stop: settings.stop.clone(),
            policy: Policy {
                allocator: settings.allocator,
                search: SearchKind::Exhaustive,
                round_size: Some(settings.round_size),
                // Times on different targets do not add up.
                objective: if models.len() > 1 { Objective::Geomean } else { Objective::Sum },
                ..Policy::default()
            },
            models,
            tasks: self.tasks.clone(),
        }
    }

    fn measure(&self, round: Round) -> Report {
        let results = &self.results[&round.task].1;
        let trials = round.candidates.into_iter().map(|candidate| {
            let verdict = match results[candidate.config.0[0] as usize] {
                Ok(time_ms) => Verdict::Timed(Timing { time_ms, spread: 0.0, samples: 1, clock_mhz: None }),
                Err(outcome) => Verdict::Failed(Failure::new(outcome, "it failed in the log")),
            };
            Measured::new(candidate.config, Measurement::new(verdict, 0.0, 0.0))
        });
        Report {
            measurer: None,
            round: round.id,
            campaign: round.campaign,
            task: round.task,
            lane: round.lane,
            toolchain: String::new(),
            trials: trials.collect(),
            finals: Vec::new(),
            end: Some(RoundEnd::Done),
        }
    }
}

fn task_spec(log: &TuningLog, position: usize, records: usize) -> TaskSpec {
    let task = &log.tasks[position];
    let model = if task.target.is_empty() { &log.name } else { &task.target };
    let parameter = Parameter { name: RECORD.to_owned(), values: (0..records as i64).map(Value::Int).collect() };
    TaskSpec {
        id: TaskId::of(format!("{}\n{}", task.name, task.target).as_bytes()),
        // The core breaks ties by name, and Ansor by the order of the tasks.
        name: format!("{position:08}"),
        aliases: Vec::new(),
        history: Vec::new(),
        weights: BTreeMap::from([(model.clone(), task.weight.unwrap_or(1.0))]),
        target_ms: None,
        group: None,
        flop: task.flop,
        kernel_name: None,
        device: None,
        sizes: BTreeMap::new(),
        client_search: false,
        shape_of: None,
        first_configs: Vec::new(),
        suggested_configs: None,
        recorded_on: None,
        space: Arc::new(SpaceSpec { parameters: vec![parameter], ..SpaceSpec::default() }),
        default: None,
        job: Arc::new(Job::Replay(ReplayJob { recording: FileHash::of(&[]), pace: 0.0 })),
    }
}

fn presence() -> Presence {
    let lane = Lane { backend: BackendKind::Replay, device: DeviceClass::any() };
    Presence {
        host: String::new(),
        slot: 0,
        offers: vec![Offer { lane, parallelism: 1, toolchain: String::new() }],
        rounds_at_once: 1,
        health: Health::Ready,
        holding: Vec::new(),
        idle_seconds: 0.0,
        found_empty: Default::default(),
        busy_seconds: 0.0,
    }
}
