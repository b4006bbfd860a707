//! Each rule on its own, against values worked out from its formula.

mod agreement;
mod allocation;
mod gain;
mod remeasuring;
mod spending;
mod stopping;

use std::collections::BTreeMap;
use std::sync::Arc;

use tunefleet_common::ids::{DeviceClass, RoundId, TaskId};
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Timing, Verdict};
use tunefleet_common::round::Purpose;
use tunefleet_common::spec::{CampaignSpec, CommandJob, Job, Model, SpaceSpec, TaskSpec, Timeouts};
use tunefleet_common::value::{Config, Parameter, Value};

use super::noise;
use crate::fact::Fact;
use crate::state::{Campaign, Task};

const DEVICE_SECONDS: f64 = 0.01;
const COMPILE_SECONDS: f64 = 0.16;

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs(), "found {found}, expected {expected}");
}

fn exact(time_ms: f64) -> Timing {
    Timing { time_ms, spread: 0.0, samples: 1, clock_mhz: None }
}

fn measurement(time_ms: Option<f64>) -> Measurement {
    let verdict = time_ms.map_or(Verdict::Failed(Failure::new(Outcome::Crash, "")), |ms| Verdict::Timed(exact(ms)));
    Measurement::new(verdict, DEVICE_SECONDS, COMPILE_SECONDS)
}

/// The configuration that a task measures as this trial.
fn config(trial: usize) -> Config {
    Config::from_iter([trial as u32])
}

/// A campaign of one model with a task for each weight, and no results.
fn campaign(weights: &[f64], edit: impl FnOnce(&mut CampaignSpec)) -> Campaign {
    let task = |(number, &weight): (usize, &f64)| TaskSpec {
        id: TaskId::of(&[number as u8]),
        name: format!("task-{number}"),
        aliases: Vec::new(),
        history: Vec::new(),
        weights: BTreeMap::from([("model".to_owned(), weight)]),
        target_ms: None,
        group: None,
        flop: None,
        kernel_name: None,
        device: Some(DeviceClass::new("gpu")),
        sizes: BTreeMap::new(),
        client_search: false,
        shape_of: None,
        first_configs: Vec::new(),
        suggested_configs: None,
        recorded_on: None,
        space: Arc::new(SpaceSpec {
            parameters: vec![Parameter { name: "X".to_owned(), values: (0..4096).map(Value::Int).collect() }],
            ..SpaceSpec::default()
        }),
        default: None,
        job: Arc::new(Job::Command(CommandJob {
            command: vec!["kernel".to_owned()],
            files: BTreeMap::new(),
            timeouts: Timeouts { compile_seconds: 1.0, run_seconds: 1.0 },
            persistent: true,
            compile_stage: true,
            inputs: BTreeMap::new(),
        })),
    };
    let mut spec = CampaignSpec {
        families: Default::default(),
        name: "campaign".to_owned(),
        seed: 0,
        share: 1.0,
        budget: Default::default(),
        stop: Default::default(),
        policy: Default::default(),
        models: BTreeMap::from([("model".to_owned(), Model::default())]),
        tasks: weights.iter().enumerate().map(task).collect(),
    };
    edit(&mut spec);
    Campaign::new(Arc::new(spec))
}

/// Gives a task one round with these times. `None` is a failure.
fn run_round(campaign: &mut Campaign, number: usize, times_ms: impl IntoIterator<Item = impl Into<Option<f64>>>) {
    let times_ms: Vec<Option<f64>> = times_ms.into_iter().map(Into::into).collect();
    let (task, first) = (campaign.tasks[number].spec.id, campaign.tasks[number].history.len());
    let (round, configs) = (RoundId::new(0, 0), (first..first + times_ms.len()).map(config).collect());
    campaign.apply(Fact::Issued { round, task, purpose: Purpose::Trials, configs }).unwrap();
    for (trial, time_ms) in (first..).zip(times_ms) {
        let min_gain = campaign.spec.stop.min_gain;
        let gain = time_ms.is_some_and(|ms| noise::is_gain(&campaign.tasks[number], exact(ms), min_gain));
        campaign.apply(Fact::Settled { task, config: config(trial), measurement: measurement(time_ms), gain }).unwrap();
    }
    campaign.apply(Fact::Closed { round, lost: false }).unwrap();
}

/// Spot-checks a trial of the first task.
fn spot_check(campaign: &mut Campaign, trial: usize, time_ms: f64) {
    let (round, task) = (RoundId::new(0, 0), campaign.tasks[0].spec.id);
    let facts = [
        Fact::Issued { round, task, purpose: Purpose::SpotCheck, configs: vec![config(trial)] },
        Fact::SpotChecked { task, trial, measurement: measurement(Some(time_ms)) },
        Fact::Closed { round, lost: false },
    ];
    facts.into_iter().try_for_each(|fact| campaign.apply(fact)).unwrap();
}

/// A campaign of one task, which has had one round with these times.
fn tuned(times_ms: impl IntoIterator<Item = f64>) -> Campaign {
    let mut campaign = campaign(&[1.0], |_| {});
    run_round(&mut campaign, 0, times_ms);
    campaign
}

fn first_task(campaign: &Campaign) -> &Task {
    &campaign.tasks[0]
}
