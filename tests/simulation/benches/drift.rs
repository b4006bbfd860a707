//! Where the trials go under the default policy, when times drift from one trial to the next.

use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_simulation::{CampaignPlan, Fault, SimKernel, SimMachine, SimSettings, World};

const SEEDS: u64 = 20;

/// Each task's trials and its confirmed time.
fn tune(seed: u64, drift: f64) -> Vec<(f64, f64)> {
    let kernels = [
        SimKernel::timed("flat", |_| 1.0).weight(10.0),
        SimKernel::timed("plateau", |index| 1.0 + (index % 64.0 - 32.0).max(0.0) / 16.0).weight(10.0),
        SimKernel::bowl(&format!("bowl-{seed}")).weight(10.0),
    ];
    let plan = CampaignPlan::new("c", kernels.map(|kernel| kernel.noise(0.003).drift(drift))).patience(Patience::Auto);
    let mut world = World::new(SimSettings { seed, ..SimSettings::default() });
    world.inject(Fault::Join(SimMachine::of_class("a")));
    let status = world.tune(
        &plan.with(|plan| (plan.stop.campaign_patience, plan.policy.search) = (Patience::Auto, SearchKind::Auto)),
    );
    status.tasks.iter().map(|task| (task.trials as f64, task.best_ms.unwrap_or(f64::NAN))).collect()
}

fn main() {
    for drift in [0.0, 0.02, 0.05, 0.1] {
        let runs: Vec<_> = (0..SEEDS).map(|seed| tune(seed, drift)).collect();
        let mean = |part: fn(&[(f64, f64)]) -> f64| runs.iter().map(|run| part(run)).sum::<f64>() / SEEDS as f64;
        println!(
            "drift {:2.0}%: {:4.0} trials for the flat task, {:4.0} for the plateau, {:4.0} for the bowl, which ends at {:.3} ms",
            100.0 * drift,
            mean(|run| run[0].0),
            mean(|run| run[1].0),
            mean(|run| run[2].0),
            mean(|run| run[2].1),
        );
    }
}
