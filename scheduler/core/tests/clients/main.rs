//! Tasks whose candidates come from a client.

mod harness;

use harness::ClientHarness;
use serde_json::json;
use tunefleet_common::ids::FileHash;
use tunefleet_common::round::Purpose;
use tunefleet_common::spec::ClientCandidate;
use tunefleet_core::fact::{RetireReason, StopReason};
use tunefleet_core::view::{BestRecord, CampaignState, TrialLine};
use tunefleet_core::{Command, CommandOutcome};

const OPEN: &str = "search = 'client'";
const OWN: &str = "parameters = { X = 'list(range(100, 200))' }";

fn campaign(name: &str, settings: &str, tasks: &[(&str, &str)]) -> String {
    let task = |(name, keys): &(&str, &str)| {
        format!("[[task]]\nname = '{name}'\nbackend = 'command'\ncommand = ['{name}']\n{keys}\n")
    };
    let tasks: String = tasks.iter().map(task).collect();
    format!("name = '{name}'\npolicy.round_size = 4\npolicy.search = 'random'\n{settings}\n{tasks}")
}

fn trials(harness: &ClientHarness, campaign: &str) -> Vec<u64> {
    harness.status(campaign).tasks.iter().map(|task| task.trials).collect()
}

#[test]
fn the_budget_is_exact_however_much_is_sent_and_finals_follow() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "budget.trials = 10", &[("a", OPEN)]));
    assert_eq!(harness.grants("c"), [("a".to_owned(), 4)]);
    harness.propose("c", "a", (1..=50).rev());
    harness.measure();
    let status = harness.status("c");
    assert_eq!((status.trials, status.stop_reason), (10, Some(StopReason::Budget)));
    assert_eq!((status.tasks[0].best_ms, status.tasks[0].confirmed), (Some(41.0), true));
    assert_eq!(harness.grants("c"), []);
}

#[test]
fn repeats_are_measured_once_even_after_a_restart() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "", &[("a", OPEN)]));
    assert_eq!(harness.propose("c", "a", [5, 6, 5]), CommandOutcome::Changed);
    assert_eq!(harness.propose("c", "a", [5, 6]), CommandOutcome::Unchanged);
    harness.measure();
    harness.restart();
    assert_eq!(harness.propose("c", "a", [6]), CommandOutcome::Unchanged);
    harness.propose("c", "a", [6, 7]);
    harness.measure();
    assert_eq!(trials(&harness, "c"), [3]);
}

#[test]
fn a_new_scheduler_reissues_candidates_with_their_files_and_another_campaign_reuses_them() {
    let mut harness = ClientHarness::new();
    let candidate = json!({"config": {"X": 3}, "files": {"lib/k.so": FileHash::of(b"k")}});
    let wanted: ClientCandidate = serde_json::from_value(candidate.clone()).unwrap();
    harness.submit(&campaign("c", "", &[("a", OPEN)]));
    harness.answer("c", "a", json!({"candidates": [candidate], "finished": true})).unwrap();
    harness.restart();
    harness.measure();
    assert_eq!(
        harness.measured.iter().map(|round| round.purpose).collect::<Vec<_>>(),
        [Purpose::Trials, Purpose::Finals]
    );
    assert!(harness.measured.iter().all(|round| ClientCandidate::unpack(&round.candidates[0].values) == wanted));
    let line = TrialLine::page(harness.scheduler.campaign("c").unwrap(), None, 0, 9).unwrap().remove(0);
    assert_eq!((&line.config, &line.files), (&wanted.config, &wanted.files));

    harness.submit(&campaign("later", "", &[("a", OPEN)]));
    harness.restart();
    assert_eq!(harness.propose("later", "a", [3]), CommandOutcome::Unchanged);
    let winner = BestRecord::of(harness.scheduler.campaign("later").unwrap(), None).unwrap().tasks.remove(0);
    assert_eq!((winner.files, trials(&harness, "later")), (wanted.files, vec![0]));
}

#[test]
fn a_vanished_client_blocks_no_task_and_no_campaign_and_may_come_back() {
    let mut harness = ClientHarness::new();
    let heavy = format!("{OPEN}\nweight = 1e6");
    harness.submit(&campaign("c", "budget.trials = 60\nstop.task_patience = 'off'", &[("a", &heavy), ("b", OWN)]));
    harness.submit(&campaign("other", "budget.trials = 20", &[("x", OWN)]));
    harness.measure();
    assert_eq!(harness.status("other").state, CampaignState::Finished);
    harness.run_for(3);
    // One trial is kept, so that the model's latency can be complete.
    assert_eq!(trials(&harness, "c"), [0, 59]);
    let status = harness.status("c");
    assert!(status.tasks[0].waits_for_client && status.obstacles[0].contains("its client"), "{status:?}");
    assert!(harness.scheduler.explain("c", Some("a")).unwrap().tasks[0].why.contains("its client"));

    assert_eq!(harness.grants("c"), [("a".to_owned(), 1)]);
    harness.propose("c", "a", [7]);
    harness.measure();
    assert!(harness.status("c").complete && harness.status("c").state == CampaignState::Finished);
}

#[test]
fn a_prompt_client_gets_the_trials_that_its_weight_deserves() {
    let mut harness = ClientHarness::new();
    let heavy = format!("{OPEN}\nweight = 1e6");
    let settings = "budget.trials = 80\nstop.task_patience = 'off'";
    harness.submit(&campaign("c", settings, &[("heavy", &heavy), ("light", OPEN), ("own", OWN)]));
    let mut values = 100..;
    while let Some((task, count)) = harness.grants("c").into_iter().next() {
        harness.propose("c", &task, values.by_ref().take(count as usize));
        harness.measure();
    }
    assert_eq!(trials(&harness, "c"), [72, 4, 4]);
}

#[test]
fn a_client_s_task_stalls_at_its_patience_and_a_paused_campaign_grants_nothing() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "stop.task_patience = 6", &[("a", OPEN)]));
    harness.command(Command::Pause { campaign: "c".to_owned() }).unwrap();
    assert_eq!(harness.grants("c"), []);
    harness.propose("c", "a", 1..=30);
    assert!(harness.queue.is_empty());
    harness.command(Command::Resume { campaign: "c".to_owned() }).unwrap();
    harness.measure();
    assert_eq!((trials(&harness, "c"), harness.status("c").tasks[0].reason), (vec![7], Some(RetireReason::Stalled)));
}

#[test]
fn a_finished_search_retires_its_task_until_a_new_candidate_comes() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "", &[("a", OPEN), ("b", OPEN)]));
    harness.propose("c", "a", [5]);
    for task in ["a", "b"] {
        assert_eq!(harness.answer("c", task, json!({"finished": true})), Ok(CommandOutcome::Changed));
        assert_eq!(harness.answer("c", task, json!({"finished": true})), Ok(CommandOutcome::Unchanged));
    }
    harness.measure();
    let status = harness.status("c");
    let reasons: Vec<_> = status.tasks.iter().map(|task| task.reason).collect();
    assert_eq!(reasons, [Some(RetireReason::Exhausted), Some(RetireReason::NoValidConfig)]);
    assert_eq!(status.stop_reason, Some(StopReason::AllRetired));
    harness.propose("c", "a", [4]);
    harness.measure();
    assert_eq!((harness.status("c").state, trials(&harness, "c")), (CampaignState::Running, vec![2, 0]));
}

#[test]
fn a_long_wait_for_a_client_is_downtime() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "budget.wall_time = '100s'", &[("a", OPEN)]));
    harness.run_for(500);
    let status = harness.status("c");
    assert_eq!((status.state, status.wall_seconds), (CampaignState::Running, 62.0));
}

#[test]
fn a_listed_space_starts_with_its_default_and_a_faulty_answer_changes_nothing() {
    let mut harness = ClientHarness::new();
    let listed = format!("{OPEN}\n{OWN}\nconstraints = ['X != 150']\ndefault = {{ X = 199 }}");
    harness.submit(&campaign("c", "", &[("listed", &listed), ("open", OPEN), ("own", OWN)]));
    let file = FileHash::of(b"");
    for (task, candidate, cause) in [
        ("listed", json!({"config": {"X": 150}}), "candidate 2: it breaks the constraint `X != 150`"),
        ("listed", json!({"config": {"X": 7}}), "7 is not a value of `X`"),
        ("listed", json!({"config": {}}), "leaves out `X`"),
        ("listed", json!({"config": {"X": 101, "Y": 1}}), "`Y` is not a parameter"),
        ("listed", json!({"config": {"X": 101}, "files": {"a": file}}), "takes files"),
        ("open", json!({"config": {"file:a": 1}}), "ASCII letters"),
        ("open", json!({"config": {"X": "x".repeat(70_000)}}), "put the rest in a file"),
        ("open", json!({"config": {"X": 1}, "files": {"../a": file}}), "plain paths"),
        ("open", json!({"config": {"X": 1}, "files": {"a": file, "a/b": file}}), "a file and a folder"),
        ("own", json!({"config": {"X": 101}}), "the scheduler's"),
    ] {
        let error = harness.answer("c", task, json!({"candidates": [{"config": {"X": 100}}, candidate]})).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(harness.propose("c", "listed", [199]), CommandOutcome::Unchanged);
    assert_eq!(harness.propose("c", "listed", [100]), CommandOutcome::Changed);
    harness.run_for(3);
    let lines = TrialLine::page(harness.scheduler.campaign("c").unwrap(), Some("listed"), 0, 9).unwrap();
    assert_eq!(lines.iter().map(|line| line.time_ms).collect::<Vec<_>>(), [Some(199.0), Some(100.0)]);
    assert_eq!(trials(&harness, "c")[1], 0);
}

#[test]
fn tasks_that_wait_for_their_client_ask_for_one_measurer_in_all() {
    let mut harness = ClientHarness::new();
    harness.submit(&campaign("c", "", &[("a", OPEN), ("b", OPEN), ("c", OPEN)]));
    assert_eq!(harness.scheduler.demand().iter().map(|demand| demand.rounds).sum::<u64>(), 1);
}

#[test]
fn a_client_that_has_gone_keeps_no_measurer_until_it_returns() {
    let (mut harness, spec) = (ClientHarness::new(), campaign("c", "", &[("a", OPEN)]));
    let demand = |harness: &ClientHarness| harness.scheduler.demand().iter().map(|demand| demand.rounds).sum::<u64>();
    harness.submit(&spec);
    harness.run_for(30);
    assert_eq!(demand(&harness), 1);
    harness.run_for(40);
    assert_eq!(demand(&harness), 0);
    harness.wait_with_no_measurer(60);
    assert_eq!(demand(&harness), 0);
    harness.submit(&spec);
    assert_eq!(demand(&harness), 1);
    // However long a measurer takes to start, the client has not been asked yet.
    harness.wait_with_no_measurer(600);
    assert_eq!(demand(&harness), 1);
}
