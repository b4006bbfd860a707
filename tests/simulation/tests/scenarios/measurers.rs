//! Measurers that are off, and an operator who voids one.

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Patience, SearchKind};
use tunefleet_common::value::Value;
use tunefleet_core::view::{CampaignState, HistoryEntry, Status};
use tunefleet_core::{Command, CommandError, CommandOutcome};
use tunefleet_simulation::{Behaviour, CampaignPlan, Fault, SimKernel, SimMachine, SimSettings, World};

const TASKS: u32 = 12;

/// The true time of a task's configuration. The optimum takes 1 ms, and the others are 2% apart.
fn true_ms(task: u32, size: u32, config: u32) -> f64 {
    1.0 + 0.02 * f64::from((37 * config + 11 * task) % size)
}

fn kernels(size: u32) -> impl Iterator<Item = SimKernel> {
    (0..TASKS).map(move |task| {
        SimKernel::new(&format!("k{task}"), size, move |config| Behaviour::Takes(true_ms(task, size, config)))
    })
}

/// A fleet in which the measurers at these places are faulty.
fn fleet(seed: u64, count: usize, faulty: &[usize], fault: impl Fn(SimMachine) -> SimMachine) -> World {
    let mut world = World::new(SimSettings { seed, ..SimSettings::default() });
    for place in 0..count {
        let machine = SimMachine::of_class("a");
        world.inject(Fault::Join(if faulty.contains(&place) { fault(machine) } else { machine }));
    }
    world.run_for(1.0);
    world
}

#[track_caller]
fn assert_optimal(status: &Status, size: u32, case: &str) {
    for (number, task) in (0..).zip(&status.tasks) {
        let Value::Int(config) = task.best_config.as_ref().expect("it has a winner")["B"] else { panic!() };
        assert!(task.confirmed && true_ms(number, size, config as u32) <= 1.01, "{case}: {task:#?}");
    }
    assert!((status.latency_ms / f64::from(TASKS) - 1.0).abs() <= 0.02, "{case}: {}", status.latency_ms);
}

fn named_off(world: &World) -> Vec<String> {
    world
        .leader()
        .expect("a leader")
        .measurers()
        .into_iter()
        .filter(|view| view.off.is_some())
        .map(|view| view.host)
        .collect()
}

#[test]
fn one_measurer_of_four_that_is_30_percent_off_is_named_and_changes_no_winner() {
    for seed in 0..72 {
        let (place, reads, size) =
            (seed as usize % 4, [0.7, 1.3][seed as usize / 4 % 2], [4, 16, 64][seed as usize / 8 % 3]);
        let mut world = fleet(seed, 4, &[place], |machine| SimMachine { reads, ..machine });
        let search = [SearchKind::Exhaustive, SearchKind::Random][seed as usize % 2];
        let status = world.tune(&CampaignPlan::new("c", kernels(size)).with(|plan| plan.policy.search = search));
        assert_optimal(&status, size, &format!("seed {seed}"));
        assert_eq!(named_off(&world), [format!("host-{place}")], "seed {seed}");
        assert!((world.leader().unwrap().measurers()[place].time_ratio.unwrap() - reads).abs() < 1e-6);
        assert!(status.warnings[0].contains(&format!("`host-{place}` (slot 0) reads 30%")), "{:?}", status.warnings);
    }
}

#[test]
fn two_of_eight_that_are_off_alike_are_both_named() {
    for seed in 0..12 {
        let mut world =
            fleet(seed, 8, &[2, 5], |machine| SimMachine { reads: [0.7, 1.3][seed as usize % 2], ..machine });
        assert_optimal(&world.tune(&CampaignPlan::new("c", kernels(64))), 64, &format!("seed {seed}"));
        assert_eq!(named_off(&world), ["host-2", "host-5"], "seed {seed}");
    }
}

#[test]
fn of_two_measurers_one_is_corrected_to_the_other_and_a_majority_that_comes_later_decides() {
    for place in 0..2 {
        let mut world = fleet(0, 2, &[place], |machine| SimMachine { reads: 1.3, ..machine });
        world.submit(&CampaignPlan::new("c", kernels(64)));
        world.run_for(10.0);
        assert_eq!(named_off(&world).len(), 1);
        (0..2).for_each(|_| world.inject(Fault::Join(SimMachine::of_class("a"))));
        assert_optimal(&world.finish("c"), 64, &format!("place {place}"));
        assert_eq!(named_off(&world), [format!("host-{place}")]);
    }
}

#[test]
fn a_measurer_that_goes_off_midway_keeps_its_earlier_times() {
    let mut world = fleet(0, 4, &[], |machine| machine);
    world.submit(&CampaignPlan::new("c", kernels(64)));
    world.run_for(6.0);
    world.inject(Fault::Skew { measurer: 1, reads: 1.3 });
    assert_optimal(&world.finish("c"), 64, "midway");
    assert_eq!(named_off(&world), ["host-1"]);
    let campaign = world.leader().unwrap().campaign("c").unwrap();
    let first = (0..TASKS).flat_map(|task| HistoryEntry::page(campaign, &format!("k{task}"), 0, 4).unwrap());
    assert!(first.into_iter().all(|entry| entry.trial.measured_ms.is_none()));
}

#[test]
fn a_measurer_that_joins_for_the_finals_does_not_set_the_latency() {
    let mut world = fleet(0, 1, &[], |machine| machine);
    world.submit(&CampaignPlan::new("c", kernels(16)).trials(192));
    world.run_until(|world| world.status("c").trials == 192);
    world.inject(Fault::Join(SimMachine { reads: 0.7, ..SimMachine::of_class("a") }));
    assert_optimal(&world.finish("c"), 16, "late");
}

#[test]
fn a_measurer_that_alone_fails_configurations_is_set_aside_and_they_are_measured_again() {
    for (seed, every) in [(0, 2), (1, 3), (2, 5), (3, 8)] {
        let mut world = fleet(seed, 4, &[2], |machine| SimMachine { fails_every: Some(every), ..machine });
        let status = world.tune(
            &CampaignPlan::new("c", kernels(64)).trials(768).with(|plan| plan.policy.search = SearchKind::Random),
        );
        assert_optimal(&status, 64, &format!("every {every}"));
        assert_eq!(named_off(&world), ["host-2"]);
        assert!(status.tasks.iter().all(|task| task.outcomes == [(Outcome::Ok, 64)].into()), "{status:#?}");
    }
}

#[test]
fn a_noisy_healthy_fleet_is_seldom_blamed_and_pays_little() {
    let (mut blamed, mut checks) = (0, [0; 2]);
    for seed in 0..40 {
        let mut world = fleet(seed, 4, &[], |machine| machine);
        let half_failing =
            SimKernel::new("f", 64, |config| if config % 2 == 0 { Behaviour::Fails } else { Behaviour::Takes(1.0) });
        let noisy = kernels(64).map(|kernel| kernel.noise(0.05).drift([0.01, 0.05][seed as usize % 2]));
        world.tune(&CampaignPlan::new("c", noisy.chain([half_failing])));
        blamed += named_off(&world).len();
        let is_check = |(_, fact): &&(f64, _)| matches!(fact, tunefleet_core::fact::Fact::CrossChecked { .. });
        checks[seed as usize % 2] += world.facts("c").iter().filter(is_check).count();
    }
    let per_trial = checks.map(|checks| checks as f64 / (20.0 * 832.0));
    eprintln!("{blamed} of 160 blamed; cross-checks for each trial at 1% and 5% drift: {per_trial:.3?}");
    assert!(per_trial[0] < 0.07 && per_trial[1] < 0.1);
    assert!(blamed <= 2, "{blamed} of 160 measurers");
}

#[test]
fn void_reaches_copies_in_later_campaigns_gives_the_trials_back_and_erases_nothing() {
    let mut world = fleet(0, 1, &[0], |machine| SimMachine { reads: 0.7, ..machine });
    let plan = |name| CampaignPlan::new(name, kernels(16)).trials(192).patience(Patience::Trials(20));
    world.tune(&plan("first"));
    assert_eq!(world.tune(&plan("copy")).trials, 0);
    world.inject(Fault::Terminate { measurer: 0 });
    world.run_for(1.0);

    let void = |host: &str| Command::Void { host: host.into() };
    assert!(matches!(world.command(void("host-9")), Err(CommandError::NotFound(text)) if text.contains("`host-0`")));
    assert_eq!(world.command(void("host-0")), Ok(CommandOutcome::Changed));
    assert_eq!(world.command(void("host-0")), Ok(CommandOutcome::Unchanged));
    for name in ["first", "copy"] {
        let status = world.status(name);
        assert_eq!((status.state, status.trials, status.latency_ms), (CampaignState::Running, 0, 0.0));
    }
    world.inject(Fault::Join(SimMachine::of_class("a")));
    for name in ["first", "copy"] {
        let status = world.finish(name);
        assert_optimal(&status, 16, name);
        assert_eq!((status.trials, status.tasks[0].voided), (192, 16));
        let history = HistoryEntry::page(world.leader().unwrap().campaign(name).unwrap(), "k0", 0, 99).unwrap();
        assert_eq!(history.iter().map(|entry| entry.voided).collect::<Vec<_>>(), [[true; 16], [false; 16]].concat());
    }
}
