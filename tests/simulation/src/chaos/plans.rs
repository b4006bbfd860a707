//! Random campaigns, and random edits of them.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tunefleet_common::spec::{AllocatorKind, Budget, Patience, Policy, SearchKind, StopRules};

use super::{CLASSES, pick};
use crate::{Behaviour, CampaignPlan, SimKernel};

/// Kernels come from a pool of this many. A seed draws from [`NEIGHBOURS`] consecutive ones, so that its campaigns
/// share tasks.
const KERNEL_POOL: u64 = 2000;
const NEIGHBOURS: u64 = 10;
/// Enough tasks for the core to work from a shortlist.
const MANY_TASKS: usize = 80;
pub(super) const FAMILIES: [&str; 2] = ["wide", "tall"];

pub(super) fn campaign(name: &str, rng: &mut ChaCha8Rng) -> CampaignPlan {
    let mut plan = CampaignPlan::new(name, []);
    (0..rng.random_range(1..=4)).for_each(|_| add_kernel(&mut plan, rng));
    if rng.random_bool(0.02) {
        plan.kernels.extend((2 * KERNEL_POOL..).take(MANY_TASKS).map(kernel));
    }
    plan.share = pick(rng, &[1.0, 1.0, 5.0]);
    (plan.budget, plan.stop, plan.policy) = (budget(plan.kernels.len(), rng), stop_rules(rng), policy(rng));
    plan.targets_ms.extend(rng.random_bool(0.1).then(|| ("model".to_owned(), rng.random_range(1.0..20.0))));
    plan
}

pub(super) fn amend(plan: &mut CampaignPlan, rng: &mut ChaCha8Rng) {
    let position = rng.random_range(0..plan.kernels.len());
    match rng.random_range(0..8) {
        0 | 1 => plan.budget = budget(plan.kernels.len(), rng),
        2 => plan.stop = stop_rules(rng),
        3 => plan.policy = policy(rng),
        4 => plan.kernels[position] = plan.kernels[position].clone().weight(rng.random_range(0.1..50.0)),
        5 if plan.kernels.len() > 1 => drop(plan.kernels.remove(position)),
        6 => plan.kernels[position] = with_first_configs(plan.kernels[position].clone(), rng),
        _ => add_kernel(plan, rng),
    }
}

fn add_kernel(plan: &mut CampaignPlan, rng: &mut ChaCha8Rng) {
    let first = u64::from(rng.get_seed()[0]) * KERNEL_POOL / 256;
    let kernel = kernel(first + rng.random_range(0..NEIGHBOURS)).weight(pick(rng, &[1.0, 1.0, 3.0, 40.0]));
    if plan.kernels.iter().all(|other| other.spec.id != kernel.spec.id) {
        plan.kernels.push(kernel);
    }
}

fn kernel(number: u64) -> SimKernel {
    let rng = &mut ChaCha8Rng::seed_from_u64(number);
    let size = pick(rng, &[1, 5, 30, 64, 128]);
    let failing = pick(rng, &[0.0, 0.0, 0.2, 0.2, 0.7, 1.0]);
    let behaviour = |_| match rng.random_range(1.0..4.0) {
        _ if rng.random_bool(failing) => Behaviour::Fails,
        ms if rng.random_bool(0.03) => Behaviour::Flatters { first_ms: ms / 3.0, later_ms: (ms > 2.5).then_some(ms) },
        ms => Behaviour::Takes(ms),
    };
    let mut table: Vec<Behaviour> = (0..size).map(behaviour).collect();
    if rng.random_bool(0.1) {
        table[rng.random_range(0..size.min(20)) as usize] = Behaviour::KillsMeasurer;
    }
    let mut kernel = SimKernel::new(&format!("kernel-{number}"), size, move |index| table[index as usize])
        .noise(pick(rng, &[0.0, 0.02, 0.1]))
        .drift(pick(rng, &[0.0, 0.05]))
        .cost(pick(rng, &[0.05, 0.5, 2.0]), pick(rng, &[0.0, 0.5]));
    kernel.spec.target_ms = rng.random_bool(0.1).then_some(1.5);
    kernel.spec.kernel_name = rng.random_bool(0.5).then(|| "shared".to_owned());
    if rng.random_bool(0.5) {
        kernel = kernel.default_at(rng.random_range(0..size));
    }
    if rng.random_bool(0.3) {
        kernel = with_first_configs(kernel, rng);
    }
    if rng.random_bool(0.7) {
        kernel = kernel.shape_of(pick(rng, &FAMILIES));
    }
    if rng.random_bool(0.5) {
        kernel = kernel.slow_to_compile(|index| index % 7 == 3);
    }
    match rng.random_range(0..6) {
        0 => kernel.replayed(pick(rng, &[0.0, 1.0])),
        1 => kernel.compiled(),
        2 => kernel.compiled().on(pick(rng, &CLASSES)),
        3 => kernel.on(pick(rng, &CLASSES)),
        _ => kernel,
    }
}

fn with_first_configs(kernel: SimKernel, rng: &mut impl Rng) -> SimKernel {
    let size: usize = kernel.spec.space.parameters.iter().map(|parameter| parameter.values.len()).product();
    let count = pick(rng, &[0, 2, 12]).min(size);
    kernel.first(rand::seq::index::sample(rng, size, count).into_iter().map(|index| index as u32))
}

fn budget(tasks: usize, rng: &mut impl Rng) -> Budget {
    let least = tasks as u64 + NEIGHBOURS;
    Budget {
        trials: (least > 2 * NEIGHBOURS || rng.random_bool(0.7)).then(|| rng.random_range(least..100 + 4 * least)),
        gpu_seconds: rng.random_bool(0.15).then(|| rng.random_range(1.0..100.0)),
        wall_seconds: rng.random_bool(0.15).then(|| rng.random_range(1.0..100.0)),
    }
}

fn stop_rules(rng: &mut impl Rng) -> StopRules {
    let mut patience = |most: u64| {
        let fixed = Patience::Trials(rng.random_range(1..most));
        pick(rng, &[Patience::Auto, Patience::Off, fixed])
    };
    StopRules { task_patience: patience(40), campaign_patience: patience(100), min_gain: pick(rng, &[0.0, 0.01, 0.1]) }
}

fn policy(rng: &mut impl Rng) -> Policy {
    use SearchKind::{Auto, Exhaustive, Random};
    Policy {
        allocator: pick(rng, &[AllocatorKind::Auto, AllocatorKind::Gradient, AllocatorKind::RoundRobin]),
        search: pick(rng, &[Random, Random, Random, Random, Exhaustive, Exhaustive, Auto]),
        round_size: pick(rng, &[None, None, Some(1), Some(4), Some(16)]),
        warm_start: rng.random(),
        reuse: rng.random(),
        ..Policy::default()
    }
}
