use tunefleet_common::spec::{AllocatorKind, Patience, SearchKind};
use tunefleet_core::fact::{RetireReason, StopReason, TaskState};
use tunefleet_core::{Command, CommandOutcome};
use tunefleet_simulation::{Behaviour, CampaignPlan, SimKernel, World};

use crate::{flat, improving, task, task_states};

#[test]
fn two_heavy_tasks_that_only_jitter_retire_and_the_others_get_their_trials() {
    for patience in [Patience::Trials(100), Patience::Auto] {
        for allocator in [AllocatorKind::Gradient, AllocatorKind::Auto] {
            let heavy = ["mask-1", "mask-2"].map(|name| flat(name).weight(20.0).noise(0.03));
            let light = ["conv-1", "conv-2", "conv-3"]
                .map(|name| SimKernel::timed(name, |trial| 0.998_f64.powf(trial)).weight(8.0).noise(0.01));
            let plan = CampaignPlan::new("c", heavy.into_iter().chain(light)).trials(2000).patience(patience);
            let status = World::with_measurers(4).tune(&plan.with(|plan| plan.policy.allocator = allocator));
            let most_wasted = task(&status, "mask-1").trials.max(task(&status, "mask-2").trials);
            for task in &status.tasks {
                let context = format!("{patience:?}, {allocator:?}: {task:#?}");
                if task.name.starts_with("mask") {
                    // `auto` may stop giving them trials before a fixed patience runs out.
                    let is_spared = allocator == AllocatorKind::Auto && patience != Patience::Auto && task.trials < 100;
                    let has_retired = task.reason == Some(RetireReason::Stalled) && task.trials <= 300;
                    assert!(has_retired || is_spared, "{context}");
                } else {
                    assert!(task.trials > most_wasted && task.best_ms < Some(0.75), "{context}");
                }
            }
        }
    }
}

#[test]
fn gains_of_one_in_a_million_do_not_reset_patience() {
    let plan =
        CampaignPlan::new("c", [SimKernel::timed("k", |trial| 1.0 - 1e-6 * trial)]).patience(Patience::Trials(50));
    for measurers in [1, 16] {
        let status = World::with_measurers(measurers).tune(&plan);
        assert_eq!((status.trials, status.stop_reason), (51, Some(StopReason::AllRetired)));
    }
}

#[test]
fn small_gains_add_up() {
    let plan =
        CampaignPlan::new("c", [SimKernel::timed("k", |trial| 0.999_f64.powf(trial))]).patience(Patience::Trials(20));
    assert_eq!(World::with_measurers(1).tune(&plan.trials(500)).trials, 500);
}

#[test]
fn a_task_with_no_valid_result_neither_captures_the_trials_nor_blocks_the_end() {
    for allocator in [AllocatorKind::Auto, AllocatorKind::Gradient, AllocatorKind::RoundRobin] {
        let hopeless = SimKernel::new("hopeless", 4096, |_| Behaviour::Fails).weight(100.0);
        let plan = CampaignPlan::new("c", [hopeless, improving("fine")]).with(|plan| plan.policy.allocator = allocator);
        let status = World::with_measurers(2).tune(&plan.clone().trials(600));
        let hopeless = task(&status, "hopeless");
        assert!(hopeless.trials <= 300 && !status.complete, "{status:#?}");
        assert_eq!((hopeless.best_ms, hopeless.error.as_deref()), (None, Some("too many registers")));
        assert_eq!(Some(status.latency_ms), task(&status, "fine").best_ms);

        let plan = plan.with(|plan| (plan.kernels[1], plan.stop.campaign_patience) = (flat("k"), Patience::Trials(40)));
        assert_eq!(World::with_measurers(2).tune(&plan).stop_reason, Some(StopReason::Stalled));
    }
}

#[test]
fn a_task_with_no_valid_result_has_bounded_tries() {
    for patience in [Patience::Auto, Patience::Off, Patience::Trials(30)] {
        let plan = CampaignPlan::new("c", [SimKernel::new("k", 4096, |_| Behaviour::Fails)]).patience(patience);
        let status = World::with_measurers(1).tune(&plan);
        assert!(status.trials <= 1000 && status.tasks[0].reason == Some(RetireReason::NoValidConfig), "{status:#?}");
    }
}

#[test]
fn noise_does_not_keep_a_campaign_alive() {
    for patience in [Patience::Trials(150), Patience::Auto] {
        let plan = CampaignPlan::new("c", ["x", "y", "z"].map(|name| flat(name).noise(0.1))).with(|plan| {
            (plan.stop.campaign_patience, plan.policy.search) = (patience, SearchKind::Random);
        });
        let status = World::with_measurers(3).tune(&plan);
        assert!(status.stop_reason == Some(StopReason::Stalled) && status.trials < 1200, "{status:#?}");
    }
}

#[test]
fn a_task_stops_at_its_target() {
    let plan = CampaignPlan::new("c", [improving("aimed").with(|spec| spec.target_ms = Some(0.5)), improving("free")]);
    let status = World::with_measurers(1).tune(&plan.round_size(1).trials(200));
    let aimed = task(&status, "aimed");
    assert!(aimed.reason == Some(RetireReason::Target) && (36..=38).contains(&aimed.trials), "{aimed:#?}");
    assert_eq!(status.trials, 200);
}

#[test]
fn a_model_that_meets_its_target_leaves_the_trials_to_the_other() {
    let of_model = |model: &str| improving(model).with(|spec| spec.weights = [(model.to_owned(), 1.0)].into());
    let plan = CampaignPlan::new("c", [of_model("near"), of_model("far")])
        .with(|plan| plan.targets_ms = [("near".to_owned(), 0.8), ("far".to_owned(), 0.1)].into());
    let status = World::with_measurers(1).tune(&plan.round_size(1));
    assert_eq!(status.stop_reason, Some(StopReason::Target));
    assert!(status.models.iter().all(|model| model.target_met));
    assert!(task(&status, "near").trials <= 15 && task(&status, "far").trials <= 117, "{status:#?}");
}

#[test]
fn a_late_gain_makes_a_draining_task_active_again() {
    let kernel = SimKernel::timed("k", |trial| if trial == 30.0 { 0.5 } else { 1.0 }).cost(1.0, 0.0);
    let plan = CampaignPlan::new("c", [kernel]).round_size(40).trials(40);
    let mut world = World::with_measurers(1);
    world.submit(&plan);
    world.run_for(25.0);
    let status = world.tune(&plan.patience(Patience::Trials(20)).with(|plan| plan.stop.min_gain = 0.02));
    assert_eq!(status.tasks[0].best_ms, Some(0.5));
    assert_eq!(task_states(&world, "c")[..2], [TaskState::Draining(RetireReason::Stalled), TaskState::Active]);
}

#[test]
fn an_operator_retires_a_task_for_good_and_revives_it_with_fresh_patience() {
    let mut world = World::with_measurers(1);
    world.submit(&CampaignPlan::new("c", [improving("rising"), flat("flat")]).patience(Patience::Trials(20)));
    world.run_for(3.0);
    world.command(Command::Retire { campaign: "c".into(), task: "rising".into() }).unwrap();
    let status = world.finish("c");
    assert_eq!((task(&status, "rising").reason, task(&status, "flat").trials), (Some(RetireReason::Operator), 21));

    assert_eq!(
        world.command(Command::Revive { campaign: "c".into(), task: "flat".into() }),
        Ok(CommandOutcome::Changed)
    );
    assert_eq!(world.finish("c").trials, status.trials + 20);
}
