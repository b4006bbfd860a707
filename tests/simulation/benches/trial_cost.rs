//! The core's real time for each trial, at 1,000 tasks and a million trials and at a tenth of both. The bar is 2×.
//!
//! It counts every call into the core, the searches, and the JSON of the facts. Measurers answer at once.

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tunefleet_common::round::{Candidate, Round, RoundEnd};
use tunefleet_common::spec::SearchKind;
use tunefleet_common::wire::{FromMeasurer, News, Report, encode};
use tunefleet_core::fact::Phase;
use tunefleet_core::{Change, Command, Effect, Receipt, Scheduler};
use tunefleet_simulation::{CampaignPlan, SimKernel, SimMachine, result_of};

const MEASURERS: usize = 8;
const TRIALS_PER_TASK: u64 = 1000;
const BAR: f64 = 2.0;
/// Time stands still, so no heartbeat is needed.
const NOW: Duration = Duration::ZERO;

/// Runs the core until it waits for a measurer.
fn step_scheduler(scheduler: &mut Scheduler, queue: &mut VecDeque<Round>) {
    loop {
        scheduler.advance(NOW);
        if let Some(commit) = scheduler.poll_commit() {
            for change in commit.0 {
                if let Change::Append { facts, .. } = change {
                    black_box(encode(&facts));
                }
            }
            scheduler.handle_committed();
        }
        let mut has_searched = false;
        while let Some(effect) = scheduler.poll_effect() {
            match effect {
                Effect::Publish(assignment) => queue.push_back(assignment.round),
                Effect::Search(job) => {
                    scheduler.handle_search(job.run());
                    has_searched = true;
                }
                Effect::Recall(_) | Effect::Acknowledge(_) | Effect::Reply(..) => {}
            }
        }
        if !has_searched {
            return;
        }
    }
}

fn report(round: Round, kernel: &SimKernel, rng: &mut ChaCha8Rng) -> News {
    let measure = |candidate: &Candidate| result_of(kernel, &candidate.config, round.purpose, rng);
    News::Report(Report {
        measurer: None,
        trials: round.candidates.iter().filter_map(measure).collect(),
        round: round.id,
        campaign: round.campaign,
        task: round.task,
        lane: round.lane,
        toolchain: String::new(),
        finals: Vec::new(),
        end: Some(RoundEnd::Done),
    })
}

fn microseconds_per_trial(tasks: u64, round_size: Option<u32>) -> f64 {
    let kernel = |i: u64| SimKernel::bowl(&format!("k{i}")).weight((1 + i % 7) as f64).cost(0.02, 0.0).replayed(0.0);
    let plan = CampaignPlan::new("c", (0..tasks).map(kernel))
        .trials(tasks * TRIALS_PER_TASK)
        .with(|plan| (plan.policy.search, plan.policy.round_size) = (SearchKind::Random, round_size));
    let kernels: HashMap<_, _> = plan.kernels.iter().map(|kernel| (kernel.spec.id, kernel)).collect();
    let mut scheduler = Scheduler::new(Default::default(), 1, NOW);
    scheduler.handle_link(NOW, true);
    let measurers: Vec<_> = (0..MEASURERS).map(|number| SimMachine::of_class("a").introduce(number)).collect();
    for (measurer, presence) in measurers.iter().cloned() {
        scheduler.handle_message(NOW, FromMeasurer { measurer, serial: 0, news: News::Presence(presence) }, Receipt(0));
    }
    scheduler.handle_command(NOW, Command::Submit(plan.spec()), Receipt(0));

    let (mut queue, mut rng, mut spent) = (VecDeque::new(), ChaCha8Rng::seed_from_u64(1), Duration::ZERO);
    step_scheduler(&mut scheduler, &mut queue);
    for (serial, (measurer, _)) in (1..).zip(measurers.iter().cycle()) {
        let Some(round) = queue.pop_front() else { break };
        let kernel = kernels[&round.task];
        let message = FromMeasurer { measurer: *measurer, serial, news: report(round, kernel, &mut rng) };
        let started = Instant::now();
        scheduler.handle_message(NOW, message, Receipt(serial));
        step_scheduler(&mut scheduler, &mut queue);
        spent += started.elapsed();
    }
    let campaign = scheduler.campaign("c").expect("it was submitted");
    assert!(matches!(campaign.phase, Phase::Finished(_)) && campaign.trials == tasks * TRIALS_PER_TASK);
    1e6 * spent.as_secs_f64() / campaign.trials as f64
}

fn main() -> ExitCode {
    let mut is_met = true;
    for (name, round_size) in [("default rounds", None), ("rounds of 64", Some(64))] {
        let [small, large] = [100, 1000].map(|tasks| microseconds_per_trial(tasks, round_size));
        println!("{name}: {small:.2} µs a trial at 100 tasks, {large:.2} µs at 1,000: {:.2}×", large / small);
        is_met &= large <= BAR * small;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
