//! A measurer that speaks the real protocol, and looks its results up instead of running anything.

use std::mem;
use std::time::Duration;

use rand::Rng;
use tunefleet_common::ids::{DeviceClass, MeasurerId, RoundId};
use tunefleet_common::outcome::{Failure, Measurement, Outcome, Timing, Verdict};
use tunefleet_common::round::{Lane, Measured, MeasurerName, Offer, Purpose, RoundEnd};
use tunefleet_common::spec::{BackendKind, Job};
use tunefleet_common::value::Config;
use tunefleet_common::wire::{Assignment, FromMeasurer, Health, News, PRESENCE_INTERVAL, Presence, Recall, Report};

use crate::broker::BrokerEvent;
use crate::world::SimEvent;
use crate::{Behaviour, SimKernel, World, index_of};

/// How long after a configuration killed a measurer its machine is back.
const REBOOT_SECONDS: f64 = 5.0;
const INSTANT_SECONDS: f64 = 1e-4;
const REPLAY_BATCH: Duration = Duration::from_secs(1);
const FIRST_YIELD_SECONDS: f64 = 0.01;
const MAX_YIELD_SECONDS: f64 = 2.0;
const TRIAL_SAMPLES: u32 = 4;
const FINAL_SAMPLES: u32 = 32;

/// What a measurer runs on. It offers every backend.
#[derive(Clone, Debug)]
pub struct SimMachine {
    pub class: DeviceClass,
    pub parallelism: u32,
    /// Every configuration fails on it, and it has no self-test to show why.
    pub is_broken: bool,
    /// Its times as a multiple of the true ones.
    pub reads: f64,
    /// It alone fails the configurations whose numbers are multiples of this.
    pub fails_every: Option<u32>,
    /// It lacks what the task with this name needs, and gives its rounds back as unfit.
    pub lacks: Option<&'static str>,
}

impl SimMachine {
    pub fn of_class(class: &str) -> Self {
        Self {
            class: DeviceClass::new(class),
            parallelism: 1,
            is_broken: false,
            reads: 1.0,
            fails_every: None,
            lacks: None,
        }
    }

    fn lanes(&self) -> Vec<Lane> {
        let device = |backend| if backend == BackendKind::Replay { DeviceClass::any() } else { self.class.clone() };
        BackendKind::ALL.into_iter().map(|backend| Lane { backend, device: device(backend) }).collect()
    }

    /// The id and first heartbeat of the measurer with this number.
    pub fn introduce(&self, number: usize) -> (MeasurerId, Presence) {
        let offer = |lane| Offer { lane, parallelism: self.parallelism, toolchain: "model".into() };
        let presence = Presence {
            host: format!("host-{number}"),
            slot: 0,
            offers: self.lanes().into_iter().map(offer).collect(),
            rounds_at_once: 1,
            health: Health::Ready,
            holding: Vec::new(),
            idle_seconds: 0.0,
            found_empty: Default::default(),
            busy_seconds: 0.0,
        };
        (MeasurerId(format!("{number:032x}").parse().expect("32 digits make a UUID")), presence)
    }
}

pub(crate) enum MeasurerEvent {
    Heartbeat,
    Start(Box<Assignment>),
    /// The candidate at hand is measured, unless the round that began with this message has been recalled since.
    Step {
        claim: u64,
    },
    Recall(RoundId),
    /// Its pause after handing back a round is over.
    Fetch,
    Terminate,
}

pub(crate) struct SimMeasurer {
    id: MeasurerId,
    pub(crate) machine: SimMachine,
    /// The lane that was served last comes last.
    pub(crate) lanes: Vec<Lane>,
    presence: Presence,
    serial: u64,
    work: Option<RoundInProgress>,
    /// When it last became busy or idle.
    since: Duration,
    busy: Duration,
    yield_seconds: f64,
    pub(crate) is_alive: bool,
    pub(crate) frozen_until: Duration,
    pub(crate) sick_until: Duration,
}

struct RoundInProgress {
    assignment: Assignment,
    /// The serial of the last message before its claim, which tells it from another delivery of the same round.
    claim: u64,
    done: usize,
    device_seconds: f64,
    unsent: Vec<Measured>,
    sent_at: Duration,
}

impl SimMeasurer {
    pub(crate) fn busy_seconds(&self, now: Duration) -> f64 {
        (self.busy + if self.work.is_some() { now - self.since } else { Duration::ZERO }).as_secs_f64()
    }
}

/// One measurement, or `None` where the configuration kills its measurer.
pub fn result_of(kernel: &SimKernel, config: &Config, purpose: Purpose, rng: &mut impl Rng) -> Option<Measured> {
    let time_ms = match ((kernel.behaviour)(index_of(config)), purpose) {
        (Behaviour::KillsMeasurer, _) => return None,
        (Behaviour::Fails, _) => None,
        (Behaviour::Takes(ms), _) | (Behaviour::Flatters { first_ms: ms, .. }, Purpose::Trials) => Some(ms),
        (Behaviour::Flatters { later_ms, .. }, _) => later_ms,
    };
    // Finalists are measured side by side, so drift does not set them apart.
    let (samples, drift) = if purpose.is_side_by_side() { (FINAL_SAMPLES, 0.0) } else { (TRIAL_SAMPLES, kernel.drift) };
    // The sum of three uniform numbers is roughly normal, with a variance of 1.
    let bell: f64 = (0..3).map(|_| rng.random_range(-1.0..1.0)).sum();
    let error = bell * drift.hypot(kernel.noise / f64::from(samples).sqrt());
    let verdict = match time_ms {
        Some(ms) => {
            Verdict::Timed(Timing { time_ms: ms * (1.0 + error), spread: kernel.noise, samples, clock_mhz: None })
        }
        None => Verdict::Failed(Failure::new(Outcome::CompileError, "too many registers")),
    };
    let (device_seconds, compile_seconds) = (kernel.device_seconds, kernel.compile_seconds_of(config));
    Some(Measured::new(config.clone(), Measurement::new(verdict, device_seconds, compile_seconds)))
}

impl World {
    pub(crate) fn join(&mut self, machine: SimMachine) {
        let index = self.measurers.len();
        let (id, presence) = machine.introduce(index);
        self.measurers.push(SimMeasurer {
            id,
            lanes: machine.lanes(),
            machine,
            presence,
            serial: 0,
            work: None,
            since: self.events.now,
            busy: Duration::ZERO,
            yield_seconds: 0.0,
            is_alive: true,
            frozen_until: Duration::ZERO,
            sick_until: Duration::ZERO,
        });
        self.handle_measurer_event(index, MeasurerEvent::Heartbeat);
        self.fetch(index);
    }

    pub(crate) fn kill(&mut self, index: usize) {
        self.measurers[index].is_alive = false;
        self.measurers[index].work = None;
        self.broker.idle.retain(|&other| other != index);
    }

    pub(crate) fn hand_over(&mut self, index: usize, assignment: Assignment) {
        self.events
            .after(2.0 * self.settings.hop_seconds, SimEvent::Measurer(index, MeasurerEvent::Start(assignment.into())));
    }

    pub(crate) fn deliver_recall(&mut self, Recall { measurer, round }: Recall) {
        if let Some(index) = self.measurers.iter().position(|known| known.id == measurer) {
            self.events.after(self.settings.hop_seconds, SimEvent::Measurer(index, MeasurerEvent::Recall(round)));
        }
    }

    pub(crate) fn handle_measurer_event(&mut self, index: usize, event: MeasurerEvent) {
        let work = self.measurers[index].work.as_ref();
        match event {
            _ if !self.measurers[index].is_alive => {}
            MeasurerEvent::Heartbeat => self.heartbeat(index),
            MeasurerEvent::Start(assignment) => self.start(index, *assignment),
            MeasurerEvent::Step { claim } if work.is_some_and(|work| work.claim == claim) => self.step(index),
            MeasurerEvent::Recall(round) if work.is_some_and(|work| work.assignment.round.id == round) => {
                self.report(index, Some(RoundEnd::HandedBack));
                self.fetch(index);
            }
            MeasurerEvent::Step { .. } | MeasurerEvent::Recall(_) => {}
            MeasurerEvent::Fetch => self.fetch(index),
            MeasurerEvent::Terminate => {
                self.report(index, Some(RoundEnd::HandedBack));
                self.send(index, News::Goodbye);
                self.kill(index);
            }
        }
    }

    fn heartbeat(&mut self, index: usize) {
        let (now, measurer) = (self.events.now, &mut self.measurers[index]);
        if measurer.presence.health != Health::Ready && now >= measurer.sick_until {
            (measurer.presence.health, measurer.since) = (Health::Ready, now);
            self.fetch(index);
        }
        self.announce(index);
        self.events.at(now + PRESENCE_INTERVAL, SimEvent::Measurer(index, MeasurerEvent::Heartbeat));
    }

    fn announce(&mut self, index: usize) {
        let (now, is_connected) = (self.events.now, self.broker_is_up());
        let measurer = &mut self.measurers[index];
        let found_empty = mem::take(&mut measurer.presence.found_empty);
        if is_connected {
            let presence = Presence {
                holding: measurer.work.iter().map(|work| work.assignment.round.id).collect(),
                idle_seconds: if measurer.work.is_none() { (now - measurer.since).as_secs_f64() } else { 0.0 },
                busy_seconds: measurer.busy_seconds(now),
                found_empty,
                ..measurer.presence.clone()
            };
            self.send(index, News::Presence(presence));
        } else if measurer.work.is_none() {
            measurer.since = now;
        }
    }

    fn start(&mut self, index: usize, assignment: Assignment) {
        let (now, measurer) = (self.events.now, &mut self.measurers[index]);
        let id = assignment.round.id;
        let passed_over = measurer.lanes.iter().take_while(|lane| **lane != assignment.round.lane);
        measurer.presence.found_empty.extend(passed_over.cloned());
        measurer.lanes.sort_by_key(|lane| *lane == assignment.round.lane);
        measurer.since = now;
        let is_for_others = assignment.round.not_for.contains(&measurer.id);
        let pause_seconds = measurer.yield_seconds;
        measurer.yield_seconds =
            if is_for_others { (2.0 * pause_seconds).clamp(FIRST_YIELD_SECONDS, MAX_YIELD_SECONDS) } else { 0.0 };
        measurer.work = Some(RoundInProgress {
            assignment,
            claim: measurer.serial,
            done: 0,
            device_seconds: 0.0,
            unsent: Vec::new(),
            sent_at: now,
        });
        self.send(index, News::Claim(id));
        if is_for_others {
            self.report(index, Some(RoundEnd::HandedBack));
            let pause_seconds = pause_seconds * self.rng.random::<f64>();
            self.events.after(pause_seconds, SimEvent::Measurer(index, MeasurerEvent::Fetch));
        } else {
            self.plan_step(index);
        }
    }

    fn plan_step(&mut self, index: usize) {
        let measurer = &self.measurers[index];
        let Some(RoundInProgress { assignment: Assignment { round, .. }, done, claim, .. }) = &measurer.work else {
            return;
        };
        let kernel = &self.kernels[&round.task];
        let pace = if let Job::Replay(replay) = &*round.job { replay.pace } else { 1.0 };
        let limit = round.compile_limit_seconds.unwrap_or(f64::INFINITY);
        let compile_seconds = kernel.compile_seconds_of(&round.candidates[*done].config).min(limit);
        let seconds = pace * (kernel.device_seconds + compile_seconds / f64::from(measurer.machine.parallelism));
        self.events
            .after(seconds.max(INSTANT_SECONDS), SimEvent::Measurer(index, MeasurerEvent::Step { claim: *claim }));
    }

    fn step(&mut self, index: usize) {
        let (now, measurer) = (self.events.now, &mut self.measurers[index]);
        let Some(work) = &mut measurer.work else { return };
        let Assignment { round, device_seconds_left, wall_seconds_left } = &work.assignment;
        let is_replay = round.lane.backend == BackendKind::Replay;
        if !is_replay && (now < measurer.sick_until || (measurer.machine.is_broken && round.known_good.is_some())) {
            let error = "the device is wedged".to_owned();
            measurer.presence.health = Health::SetAside { error: error.clone() };
            measurer.sick_until = measurer.sick_until.max(now + Duration::from_secs(30));
            self.announce(index);
            return self.report(index, Some(RoundEnd::Sick { error }));
        }
        if measurer.machine.lacks == Some(&self.kernels[&round.task].spec.name) {
            self.report(index, Some(RoundEnd::Unfit { error: "no such program".to_owned() }));
            return self.fetch(index);
        }
        let config = &round.candidates[work.done].config;
        let Some(mut measured) = result_of(&self.kernels[&round.task], config, round.purpose, &mut self.rng) else {
            self.checker.killed_by(round.task, config);
            self.events.after(REBOOT_SECONDS, SimEvent::Join(measurer.machine.clone()));
            return self.kill(index);
        };
        let (machine, verdict) = (&measurer.machine, &mut measured.measurement.verdict);
        match verdict {
            _ if machine.is_broken => *verdict = Verdict::Failed(Failure::new(Outcome::LaunchError, "no device")),
            _ if is_replay => {}
            _ if machine.fails_every.is_some_and(|every| index_of(config).is_multiple_of(every)) => {
                *verdict = Verdict::Failed(Failure::new(Outcome::WrongResult, "a bit flipped"));
            }
            Verdict::Timed(timing) => timing.time_ms *= machine.reads,
            Verdict::Failed(_) => {}
        }
        if let Some(limit) = round.compile_limit_seconds.filter(|&limit| measured.measurement.compile_seconds > limit) {
            measured.measurement = Measurement::cut_off(limit);
        }
        let class = if is_replay { DeviceClass::any() } else { measurer.machine.class.clone() };
        self.checker.measured(round, &measured, class);
        work.done += 1;
        work.device_seconds += measured.measurement.device_seconds;
        work.unsent.push(measured);
        let is_out_of_time = device_seconds_left.is_some_and(|left| work.device_seconds >= left)
            || wall_seconds_left.is_some_and(|left| (now - measurer.since).as_secs_f64() >= left);
        let is_done = work.done == round.candidates.len();
        if round.purpose == Purpose::Trials && (!is_replay || now >= work.sent_at + REPLAY_BATCH) {
            self.report(index, None);
        }
        if is_done || is_out_of_time {
            self.report(index, Some(if is_done { RoundEnd::Done } else { RoundEnd::HandedBack }));
            self.fetch(index);
        } else {
            self.plan_step(index);
        }
    }

    fn report(&mut self, index: usize, end: Option<RoundEnd>) {
        let (now, measurer) = (self.events.now, &mut self.measurers[index]);
        let Some(work) = &mut measurer.work else { return };
        let (round, results) = (&work.assignment.round, mem::take(&mut work.unsent));
        let (trials, finals) =
            if round.purpose == Purpose::Trials { (results, Vec::new()) } else { (Vec::new(), results) };
        let report = Report {
            round: round.id,
            campaign: round.campaign.clone(),
            task: round.task,
            lane: round.lane.clone(),
            toolchain: "model".into(),
            measurer: Some(MeasurerName { id: measurer.id, host: measurer.presence.host.clone(), slot: 0 }),
            trials,
            finals,
            end,
        };
        work.sent_at = now;
        if report.end.is_some() {
            measurer.busy += now - measurer.since;
            (measurer.work, measurer.since) = (None, now);
        }
        self.send(index, News::Report(report));
    }

    fn send(&mut self, index: usize, news: News) {
        let measurer = &mut self.measurers[index];
        measurer.serial += 1;
        let message = FromMeasurer { measurer: measurer.id, serial: measurer.serial, news };
        self.transmit(BrokerEvent::News { sender: index, message });
    }
}
