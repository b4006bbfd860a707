//! Random faults, by seed. `TUNEFLEET_SEEDS=0..10000` runs a range, and `TUNEFLEET_SEEDS=17` traces one seed.

use std::ops::Range;
use std::panic;

use tunefleet_simulation::{Bug, Rule, chaos};

const DEFAULT_SEEDS: Range<u64> = 0..300;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TUNEFLEET_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("TUNEFLEET_SEEDS is a seed, or a range such as 0..10000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn every_seed_keeps_every_rule() {
    let seeds = seeds();
    assert!(!seeds.is_empty(), "TUNEFLEET_SEEDS names no seed");
    let trace = seeds.end - seeds.start == 1;
    let (mut summaries, mut failed) = (Vec::new(), Vec::new());
    for seed in seeds {
        match panic::catch_unwind(|| chaos::run(seed, None, trace)) {
            Ok(Ok(summary)) => summaries.push(summary),
            Ok(Err(violation)) => failed.push(format!("seed {seed}: {violation}")),
            Err(_) => failed.push(format!("seed {seed}: a panic")),
        }
    }
    let total = |part: fn(&chaos::ChaosSummary) -> u64| summaries.iter().map(part).sum::<u64>();
    eprintln!(
        "{} seeds passed: {} faults, {} commands, {} trials, {} reissued rounds, {} cut-offs, {} dispatch checks, \
         {} virtual hours",
        summaries.len(),
        total(|summary| summary.faults),
        total(|summary| summary.commands),
        total(|summary| summary.trials),
        total(|summary| summary.reissued_rounds),
        total(|summary| summary.cut_offs),
        total(|summary| summary.dispatch_checks),
        total(|summary| summary.seconds as u64) / 3600,
    );
    assert!(failed.is_empty(), "replay one with TUNEFLEET_SEEDS=N:\n{}", failed.join("\n"));
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..5 {
        assert_eq!(chaos::run(seed, None, false).unwrap(), chaos::run(seed, None, false).unwrap());
    }
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, rule) in [
        (Bug::AcknowledgeBeforeCommit, Rule::CommitBeforeAcknowledge),
        (Bug::PublishBeforeCommit, Rule::CommitBeforePublish),
        (Bug::NoFence, Rule::Fenced),
        (Bug::CommitTwice, Rule::CountedOnce),
        (Bug::ForgetFact, Rule::ReloadEqualsLive),
        (Bug::DropResult, Rule::NoResultLost),
        (Bug::Misroute, Rule::OneDeviceClass),
    ] {
        let catches = |&seed: &u64| chaos::run(seed, Some(bug), false).is_err_and(|violation| violation.rule == rule);
        let seed = DEFAULT_SEEDS.into_iter().find(catches).unwrap_or_else(|| panic!("no seed notices {bug:?}"));
        eprintln!("{bug:?} breaks {rule:?} at seed {seed}");
    }
}
