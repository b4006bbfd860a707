//! The `replay` backend.

use super::*;

fn replay(harness: &Harness, pace: f64) -> Job {
    let recording = harness.store(
        r#"{"tune_params_keys": ["V"], "cache": {
            "0": {"V": 0, "time": 2.5, "times": [2, 2, 2, 2, 2, 2, 5.5], "compile_time": 300},
            "1": {"V": 1, "time": 9.0, "times": [8, 9, 10], "compile_time": 100},
            "2": {"V": 2, "time": "CompilationFailedConfig", "compile_time": 50},
            "3": {"V": 3, "time": 4.0}}}"#,
    );
    Job::Replay(ReplayJob { recording, pace })
}

#[test]
fn a_replay_gives_the_recorded_time_and_charges_the_samples_that_the_rules_take() {
    let harness = Harness::new();
    let costs =
        |ran: &RoundResults| ran.measurements.iter().map(|m| (m.device_seconds, m.compile_seconds)).collect::<Vec<_>>();
    let ran = harness.run(&round(replay(&harness, 0.0), 0..4));
    ran.expect(&[OK, OK, (Outcome::CompileError, "CompilationFailedConfig"), OK]);
    assert_eq!([0, 1, 3].map(|position| ran.timing(position).time_ms), [2.5, 9.0, 4.0]);
    assert_eq!(costs(&ran), [(0.010, 0.3), (0.008, 0.1), (0.0, 0.05), (0.004, 0.0)]);

    let finals = harness.run(&Round { purpose: Purpose::Finals, ..round(replay(&harness, 0.0), 0..2) });
    assert_eq!(costs(&finals), [(0.0175, 0.3), (0.027, 0.1)]);
    assert!(finals.timing(1).spread > 0.1);
    harness.run(&round(replay(&harness, 0.0), [4])).expect_unfit("no entry");
}

#[test]
fn pace_waits_and_can_be_stopped() {
    let harness = Harness::new();
    let start = Instant::now();
    harness.run(&round(replay(&harness, 0.5), [1])).expect(&[OK]);
    assert!(start.elapsed() >= Duration::from_millis(54));

    let stop = Stop::default();
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| stop.sleep(Duration::from_millis(50)).map(|()| stop.request()));
        harness.run_until(&round(replay(&harness, 1e300), [0]), &stop)
    });
    assert_eq!((ran.end, ran.measurements), (RoundEnd::HandedBack, vec![]));
}

#[test]
fn only_a_paced_replay_is_cut_off() {
    let harness = Harness::new();
    let limited = |pace| Round { compile_limit_seconds: Some(0.2), ..round(replay(&harness, pace), 0..2) };
    harness.run(&limited(0.0)).expect(&[OK, OK]);
    let ran = harness.run(&limited(0.01));
    assert_eq!(ran.expect(&[(Outcome::Timeout, "cut off"), OK]).measurements[0], Measurement::cut_off(0.2));
}
