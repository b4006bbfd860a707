use tunefleet_common::spec::AllocatorKind;
use tunefleet_simulation::{CampaignPlan, SimKernel, World};

use crate::{flat, improving, rounds, task};

const ROUND_SIZE: usize = 8;
const ROUNDS: usize = 400;

struct Layer {
    weight: f64,
    flop: f64,
    group: Option<&'static str>,
    time_ms: fn(f64) -> f64,
}

fn layers(with_groups: bool) -> [Layer; 4] {
    let conv = with_groups.then_some("conv");
    [
        Layer { weight: 1.0, flop: 9e9, group: conv, time_ms: |trial| 1.1 + 3.0 / (1.0 + trial / 30.0) },
        Layer { weight: 2.0, flop: 2e8, group: conv, time_ms: |trial| 0.7 + 1.0 / (1.0 + trial / 90.0) },
        Layer { weight: 5.0, flop: 1e8, group: None, time_ms: |trial| 0.3 + 0.9 * (-trial / 70.0).exp() },
        Layer { weight: 3.0, flop: 1e8, group: None, time_ms: |trial| 2.3 - trial / 4000.0 },
    ]
}

/// The rule as the paper states it, in whole rounds: alpha 0.2, beta 2, and a window of three rounds.
fn ansor(layers: &[Layer]) -> Vec<usize> {
    let cost = |i: usize, rounds: usize| (layers[i].time_ms)((rounds * ROUND_SIZE - 1) as f64);
    let mut order: Vec<usize> = (0..layers.len()).collect();
    let mut t = vec![1; layers.len()];
    while order.len() < ROUNDS {
        let gradient = |i: usize| {
            let now = cost(i, t[i]);
            let backward = if t[i] > 3 { (now - cost(i, t[i] - 3)) / 3.0 } else { 0.0 };
            let similar =
                (0..layers.len()).filter(|&k| layers[i].group.is_some() && layers[k].group == layers[i].group);
            let best_rate = similar.map(|k| layers[k].flop / cost(k, t[k])).reduce(f64::max);
            let by_similarity = best_rate.map_or(f64::INFINITY, |rate| 2.0 * layers[i].flop / rate - now);
            layers[i].weight * (0.2 * backward + 0.8 * (-now / t[i] as f64).min(by_similarity))
        };
        let steepest =
            (0..layers.len()).min_by(|&a, &b| gradient(a).total_cmp(&gradient(b))).expect("there are layers");
        t[steepest] += 1;
        order.push(steepest);
    }
    order
}

/// One replaying measurer has one round open at a time, as Ansor does.
fn order(kernels: impl Iterator<Item = SimKernel>, allocator: AllocatorKind) -> Vec<usize> {
    let plan = CampaignPlan::new("c", kernels.map(|kernel| kernel.replayed(0.0))).round_size(ROUND_SIZE as u32);
    let mut world = World::with_measurers(1);
    world.tune(&plan.trials((ROUNDS * ROUND_SIZE) as u64).with(|plan| plan.policy.allocator = allocator));
    rounds(&world, "c").into_iter().map(|(_, task, _)| task).collect()
}

fn kernels(layers: &[Layer]) -> impl Iterator<Item = SimKernel> {
    layers.iter().enumerate().map(|(i, layer)| {
        SimKernel::timed(&format!("layer-{i:03}"), layer.time_ms)
            .weight(layer.weight)
            .with(|spec| (spec.flop, spec.group) = (Some(layer.flop), layer.group.map(str::to_owned)))
    })
}

#[test]
fn the_gradient_allocator_is_ansors_rule() {
    let (plain, grouped) = (layers(false), layers(true));
    assert_ne!(ansor(&plain), ansor(&grouped), "the similarity term must matter here");
    for layers in [plain, grouped] {
        assert_eq!(order(kernels(&layers), AllocatorKind::Gradient), ansor(&layers));
    }
}

#[test]
fn a_campaign_of_many_tasks_is_allocated_by_the_same_rule() {
    let layer = |i: usize| Layer { weight: 1.0 + f64::sqrt(i as f64), ..layers(false)[i % 4] };
    let layers: Vec<Layer> = (0..120).map(layer).collect();
    assert_eq!(order(kernels(&layers), AllocatorKind::Gradient), ansor(&layers));
}

#[test]
fn round_robin_takes_turns_whatever_the_weights() {
    let expected: Vec<usize> = (0..ROUNDS).map(|round| round % 4).collect();
    assert_eq!(order(kernels(&layers(true)), AllocatorKind::RoundRobin), expected);
}

#[test]
fn the_order_of_the_file_changes_nothing() {
    for allocator in [AllocatorKind::Auto, AllocatorKind::Gradient, AllocatorKind::RoundRobin] {
        let twins = || ["x", "y", "z"].into_iter().map(flat);
        let backwards: Vec<usize> = order(twins().rev(), allocator).into_iter().map(|task| 2 - task).collect();
        assert_eq!(order(twins(), allocator), backwards);
    }
}

#[test]
fn the_task_that_weighs_more_gets_more() {
    for allocator in [AllocatorKind::Auto, AllocatorKind::Gradient] {
        let plan = CampaignPlan::new("c", [improving("heavy").weight(1e4), improving("light")]).trials(200);
        let status = World::with_measurers(2).tune(&plan.with(|plan| plan.policy.allocator = allocator));
        assert!(task(&status, "heavy").trials > 2 * task(&status, "light").trials, "{status:#?}");
    }
}
