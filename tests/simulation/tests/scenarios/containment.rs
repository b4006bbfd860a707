//! What goes wrong in one campaign stays there.

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::SearchKind;
use tunefleet_common::value::Value;
use tunefleet_core::view::Status;
use tunefleet_simulation::{CampaignPlan, Fault, SimKernel, World};

use crate::{flat, task};

/// Runs `plan` beside a campaign that must end as if it were alone.
fn beside_another(plan: CampaignPlan, fault: Fault) -> Status {
    let mut world = World::with_measurers(2);
    world.inject(fault);
    world.submit(&plan);
    let other = world.tune(&CampaignPlan::new("other", [flat("o")]).trials(50));
    assert_eq!((other.trials, other.warnings), (50, Vec::new()));
    world.finish(&plan.name)
}

fn panicking(kernels: impl IntoIterator<Item = SimKernel>, steps: u32) -> Status {
    let plan = CampaignPlan::new("c", kernels).trials(40).with(|plan| plan.policy.search = SearchKind::Auto);
    beside_another(plan, Fault::PanicSearches { campaign: "c".to_owned(), steps })
}

#[test]
fn a_search_that_panics_gives_way_to_random_search() {
    let status = panicking([SimKernel::bowl("a")], 1);
    assert_eq!(status.trials, 40);
    assert!(status.warnings[0].contains("searched at random"), "{:?}", status.warnings);
}

#[test]
fn a_joint_search_that_panics_gives_way_to_its_members_own() {
    let shape = |m| {
        let kernel = SimKernel::bowl(&format!("m{m}")).shape_of("family");
        kernel.with(|spec| spec.sizes = [("M".to_owned(), Value::Int(m))].into())
    };
    let status = panicking([16, 32, 64].map(shape), 1);
    assert_eq!(status.trials, 40);
    assert!(status.tasks.iter().all(|task| task.best_ms.is_some() && task.warnings[0].contains("searched apart")));
}

#[test]
fn a_task_whose_every_search_panics_is_given_up() {
    let status = panicking([SimKernel::bowl("a")], u32::MAX);
    assert!(task(&status, "a").warnings[0].contains("no more trials"), "{status:?}");
}

#[test]
fn times_out_of_range_are_failures_and_the_journal_reloads() {
    let mut world = World::with_measurers(2);
    let kernels = [("huge", f64::MAX / 4.0), ("tiny", 1e-300), ("large", 1e99), ("small", 1e-99)]
        .map(|(name, time_ms)| SimKernel::timed(name, move |_| time_ms).weight(1e15).cost(0.1, 0.0).default_at(0));
    world.tune(&CampaignPlan::new("c", kernels).trials(40));
    world.inject(Fault::KillLeader { seconds: 1.0 });
    let status = world.finish("c");
    for name in ["huge", "tiny"] {
        assert_eq!(Vec::from_iter(task(&status, name).outcomes.keys()), [&Outcome::LaunchError]);
    }
    assert!(status.latency_ms > 1e113 && status.latency_ms < 1e115, "{}", status.latency_ms);
}

#[test]
fn a_full_journal_settles_its_open_rounds_and_then_does_not_grow() {
    let mut world = World::with_measurers(2);
    world.submit(&CampaignPlan::new("c", [flat("a").cost(0.5, 0.0)]).trials(200).round_size(4));
    world.run_until(|world| world.status("c").trials > 10);
    world.inject(Fault::FillJournal { seconds: 600.0 });
    world.run_until(|world| world.status("c").open_rounds == 0);
    world.run_for(1.0);
    let stored = world.facts("c").len();
    world.inject(Fault::KillLeader { seconds: 1.0 });
    world.run_for(300.0);
    assert_eq!(world.facts("c").len(), stored);
    assert!(world.status("c").obstacles[0].contains("is full"));
    let status = world.finish("c");
    assert_eq!((status.trials, status.reissued_rounds), (200, 0));
}
