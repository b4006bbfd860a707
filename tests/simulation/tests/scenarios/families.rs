use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_common::value::Value;
use tunefleet_core::Command;
use tunefleet_core::fact::StopReason;
use tunefleet_simulation::{Behaviour, CampaignPlan, SimKernel, World};

use crate::{improving, rounds, task};

/// Of 256 configurations, number 40 is the fastest, at 1 ms.
fn usual_ms(index: u32) -> f64 {
    1.0 + 0.1 * f64::from(index / 64).powi(2) + (f64::from(index % 64) / 40.0 - 1.0).powi(2)
}

fn shape(m: i64, time_ms: fn(u32) -> f64) -> SimKernel {
    SimKernel::new(&format!("m{m}"), 256, move |index| Behaviour::Takes(time_ms(index)))
        .shape_of("family")
        .with(|spec| spec.sizes = [("M".to_owned(), Value::Int(m))].into())
}

fn shapes(count: i64) -> impl Iterator<Item = SimKernel> {
    (1..=count).map(|step| shape(16 * step, usual_ms))
}

fn searched(kernels: impl IntoIterator<Item = SimKernel>) -> CampaignPlan {
    CampaignPlan::new("c", kernels).with(|plan| plan.policy.search = SearchKind::Auto)
}

fn self_stopping(plan: CampaignPlan) -> CampaignPlan {
    plan.with(|plan| (plan.stop.task_patience, plan.stop.campaign_patience) = (Patience::Auto, Patience::Auto))
}

#[test]
fn a_few_trials_a_shape_find_what_takes_a_lone_task_many() {
    let latency_ms = |is_joint| {
        let plan = searched(shapes(40)).trials(120).with(|plan| plan.policy.warm_start = is_joint);
        World::with_measurers(1).tune(&plan).latency_ms / 40.0
    };
    let (joint, apart) = (latency_ms(true), latency_ms(false));
    assert!(joint < 1.01 && apart > 1.05, "{joint} and {apart}");
}

#[test]
fn every_shape_gets_a_trial_however_tight_the_budget() {
    for (trials, measurers) in [(70, 1), (71, 1), (70, 16), (75, 4), (100, 16)] {
        let status = World::with_measurers(measurers).tune(&searched(shapes(70)).trials(trials));
        assert!(status.complete && status.trials == trials, "{trials} trials on {measurers}: {status:#?}");
    }
    let in_time =
        searched(shapes(30).map(|shape| shape.cost(1.0, 0.0))).with(|plan| plan.budget.gpu_seconds = Some(120.0));
    assert!(World::with_measurers(2).tune(&in_time).complete);
}

#[test]
fn a_light_familys_shapes_do_not_wait_behind_a_heavy_task() {
    let mut world = World::with_measurers(1);
    world.submit(&searched(shapes(6).chain([improving("heavy").weight(1e9)])));
    world.run_until(|world| world.status("c").trials >= 60);
    assert!(world.status("c").complete, "{:?}", rounds(&world, "c"));
}

#[test]
fn a_light_shape_retires_after_one_good_trial_and_can_be_revived() {
    let weighted = shapes(24).enumerate().map(|(place, shape)| shape.weight(if place % 4 == 0 { 1.0 } else { 1e-4 }));
    let mut world = World::with_measurers(1);
    let status = world.tune(&self_stopping(searched(weighted)));
    assert_eq!(status.stop_reason, Some(StopReason::AllRetired));
    let light = || status.tasks.iter().filter(|task| task.weight < 1.0);
    assert!(light().filter(|task| task.trials == 1).count() >= 12, "{status:#?}");
    assert!(light().all(|task| task.best_ms.unwrap() < 1.1) && status.latency_ms < 6.03, "{status:#?}");

    let name = light().find(|task| task.trials == 1).unwrap().name.clone();
    world.command(Command::Revive { campaign: "c".into(), task: name.clone() }).unwrap();
    assert!(task(&world.finish("c"), &name).trials >= 5);
}

#[test]
fn a_shape_that_is_unlike_the_rest_finds_its_own_optimum() {
    let unlike = shape(100, |index| usual_ms(255 - index));
    let status = World::with_measurers(1).tune(&self_stopping(searched(shapes(12).chain([unlike]))));
    assert!(task(&status, "m100").best_ms.unwrap() < 1.02 && status.latency_ms < 13.1, "{status:#?}");
}

#[test]
fn an_earlier_campaigns_shapes_guide_a_new_family_from_its_first_trial() {
    let mut world = World::with_measurers(1);
    world.tune(&searched(shapes(6)).trials(90).with(|plan| plan.name = "earlier".into()));
    let status = world.tune(&searched([24, 40, 56, 72].map(|m| shape(m, usual_ms))).trials(4));
    assert!(status.complete && status.latency_ms < 4.1, "{status:#?}");
}

#[test]
fn a_light_shape_tries_its_familys_best_guess_beside_its_default() {
    let weighted =
        shapes(12).enumerate().map(|(place, shape)| shape.default_at(255).weight(if place < 3 { 1.0 } else { 1e-9 }));
    let status = World::with_measurers(1).tune(&self_stopping(searched(weighted)));
    assert!(status.tasks.iter().all(|task| task.best_ms.unwrap() < 1.1), "{status:#?}");
}

#[test]
fn a_shape_on_which_little_runs_is_not_starved() {
    let fussy =
        SimKernel::new("fussy", 256, |index| if index % 16 == 5 { Behaviour::Takes(1.0) } else { Behaviour::Fails })
            .shape_of("family")
            .with(|spec| spec.sizes = [("M".to_owned(), Value::Int(1))].into());
    assert!(World::with_measurers(1).tune(&searched(shapes(60).chain([fussy])).trials(300)).complete);
}
