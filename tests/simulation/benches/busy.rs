//! How much of the time 1,000 paced measurers are busy, in virtual time. The bar is 95%.

use std::process::ExitCode;

use tunefleet_common::spec::SearchKind;
use tunefleet_simulation::{CampaignPlan, Fault, SimKernel, SimMachine, SimSettings, World};

const MEASURERS: usize = 1000;
const BAR: f64 = 0.95;
const SECONDS: f64 = 60.0;

/// From the submission on, so the ramp-up counts.
fn busy_part(tasks: usize, search: SearchKind, search_seconds: f64) -> f64 {
    let mut world = World::new(SimSettings { commit_seconds: 0.01, search_seconds, ..SimSettings::default() });
    (0..MEASURERS).for_each(|_| world.inject(Fault::Join(SimMachine::of_class("a"))));
    let kernel = |i: usize| {
        SimKernel::bowl(&format!("k{i}")).weight((1 + i % 7) as f64).cost(0.2 + 0.1 * (i % 5) as f64, 2.7).replayed(1.0)
    };
    world.submit(&CampaignPlan::new("c", (0..tasks).map(kernel)).with(|plan| plan.policy.search = search));
    world.run_for(SECONDS);
    world.busy_seconds() / (MEASURERS as f64 * SECONDS)
}

fn main() -> ExitCode {
    let mut is_met = true;
    for (tasks, search, search_seconds) in
        [(10, SearchKind::Random, 0.001), (200, SearchKind::Random, 0.001), (200, SearchKind::Auto, 0.2)]
    {
        let part = busy_part(tasks, search, search_seconds);
        println!("{tasks:4} tasks, {search:?} search of {search_seconds} s or more: busy {:.1}%", 100.0 * part);
        is_met &= part >= BAR;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
