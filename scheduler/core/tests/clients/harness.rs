//! A scheduler with one instant measurer, on which a configuration's time is its value `X`.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tunefleet_common::campaign;
use tunefleet_common::ids::DeviceClass;
use tunefleet_common::outcome::{Measurement, Timing, Verdict};
use tunefleet_common::round::{Candidate, Lane, Measured, Offer, Purpose, Round, RoundEnd};
use tunefleet_common::spec::BackendKind;
use tunefleet_common::wire::{FromMeasurer, Health, News, Presence, Report};
use tunefleet_core::state::Campaigns;
use tunefleet_core::view::Status;
use tunefleet_core::{Change, Command, CommandError, CommandOutcome, Effect, Receipt, Scheduler};

pub(crate) struct ClientHarness {
    pub(crate) scheduler: Scheduler,
    pub(crate) queue: VecDeque<Round>,
    pub(crate) measured: Vec<Round>,
    /// Each campaign's facts, as stored.
    journal: Vec<(String, String)>,
    now: Duration,
    serial: u64,
}

impl ClientHarness {
    pub(crate) fn new() -> Self {
        let scheduler = Scheduler::new(Campaigns::default(), 0, Duration::ZERO);
        let (queue, measured, journal) = Default::default();
        let mut harness = Self { scheduler, queue, measured, journal, now: Duration::ZERO, serial: 0 };
        harness.restart();
        harness
    }

    /// A new scheduler on the same journal. The queued rounds are lost.
    pub(crate) fn restart(&mut self) {
        let mut campaigns = Campaigns::default();
        for (campaign, fact) in &self.journal {
            campaigns.apply(campaign, serde_json::from_str(fact).unwrap()).unwrap();
        }
        self.queue.clear();
        self.scheduler = Scheduler::new(campaigns, self.serial, self.now);
        self.scheduler.close_open_rounds();
        self.scheduler.handle_link(self.now, true);
        self.heartbeat();
    }

    #[expect(clippy::disallowed_methods, reason = "the test writes a campaign file; the core reads none")]
    pub(crate) fn submit(&mut self, text: &str) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("campaign.toml");
        std::fs::write(&path, text).unwrap();
        self.command(Command::Submit(Arc::new(campaign::load(&path).unwrap().spec))).unwrap();
    }

    pub(crate) fn answer(&mut self, campaign: &str, task: &str, answer: Json) -> Result<CommandOutcome, CommandError> {
        let answer = serde_json::from_value(answer).unwrap();
        self.command(Command::Answer { campaign: campaign.to_owned(), task: task.to_owned(), answer })
    }

    pub(crate) fn propose(
        &mut self,
        campaign: &str,
        task: &str,
        values: impl IntoIterator<Item = u64>,
    ) -> CommandOutcome {
        let candidates: Vec<Json> = values.into_iter().map(|x| json!({"config": {"X": x}})).collect();
        self.answer(campaign, task, json!({ "candidates": candidates })).unwrap()
    }

    pub(crate) fn grants(&self, campaign: &str) -> Vec<(String, u64)> {
        self.scheduler.grants(campaign).unwrap().grants.into_iter().map(|grant| (grant.task, grant.count)).collect()
    }

    pub(crate) fn status(&self, campaign: &str) -> Status {
        self.scheduler.status(campaign).unwrap()
    }

    pub(crate) fn command(&mut self, command: Command) -> Result<CommandOutcome, CommandError> {
        self.scheduler.handle_command(self.now, command, Receipt(0));
        self.run_until_idle().unwrap()
    }

    /// Measures whatever is issued, with no time passing.
    pub(crate) fn measure(&mut self) {
        while let Some(round) = self.queue.pop_front() {
            let measure = |candidate: &Candidate| {
                let timing = Timing {
                    time_ms: candidate.values["X"].as_f64().unwrap(),
                    spread: 0.0,
                    samples: 1,
                    clock_mhz: None,
                };
                let measurement = Measurement::new(Verdict::Timed(timing), 0.1, 0.0);
                Measured::new(candidate.config.clone(), measurement)
            };
            let results = round.candidates.iter().map(measure).collect();
            let (trials, finals) = if round.purpose == Purpose::Trials { (results, vec![]) } else { (vec![], results) };
            let (campaign, task, lane) = (round.campaign.clone(), round.task, round.lane.clone());
            let (toolchain, end) = (String::new(), Some(RoundEnd::Done));
            self.send(News::Report(Report {
                round: round.id,
                campaign,
                task,
                lane,
                toolchain,
                measurer: None,
                trials,
                finals,
                end,
            }));
            self.measured.push(round);
        }
    }

    pub(crate) fn run_for(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.measure();
            self.now += Duration::from_secs(1);
            self.heartbeat();
        }
        self.measure();
    }

    pub(crate) fn wait_with_no_measurer(&mut self, seconds: u64) {
        self.send(News::Goodbye);
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.run_until_idle();
        }
    }

    fn heartbeat(&mut self) {
        let lane = Lane { backend: BackendKind::Command, device: DeviceClass::new("gpu") };
        let offer = Offer { lane, parallelism: 1, toolchain: String::new() };
        self.send(News::Presence(Presence {
            host: "host".to_owned(),
            slot: 0,
            offers: vec![offer],
            rounds_at_once: 1,
            health: Health::Ready,
            holding: Vec::new(),
            idle_seconds: 0.0,
            found_empty: Default::default(),
            busy_seconds: 0.0,
        }));
    }

    fn send(&mut self, news: News) {
        self.serial += 1;
        let measurer = serde_json::from_value(json!("00000000-0000-0000-0000-000000000001")).unwrap();
        self.scheduler.handle_message(self.now, FromMeasurer { measurer, serial: self.serial, news }, Receipt(0));
        self.run_until_idle();
    }

    fn run_until_idle(&mut self) -> Option<Result<CommandOutcome, CommandError>> {
        let (mut reply, mut has_searched) = (None, true);
        while std::mem::take(&mut has_searched) {
            self.scheduler.advance(self.now);
            if let Some(commit) = self.scheduler.poll_commit() {
                for change in commit.0 {
                    let Change::Append { campaign, facts } = change else { continue };
                    self.journal.extend(facts.iter().map(|fact| (campaign.clone(), json!(fact).to_string())));
                }
                self.scheduler.handle_committed();
            }
            while let Some(effect) = self.scheduler.poll_effect() {
                match effect {
                    Effect::Publish(assignment) => self.queue.push_back(assignment.round),
                    Effect::Reply(_, answer) => reply = Some(answer),
                    Effect::Search(job) => {
                        self.scheduler.handle_search(job.run());
                        has_searched = true;
                    }
                    _ => {}
                }
            }
        }
        reply
    }
}
