//! Persistent commands with `compile_stage = true`. The machine has two compile jobs.

use std::path::Path;

use Outcome::{CompileError, Crash, Timeout, WrongResult};

use super::amd::publish_topology;
use super::persistent::{TIME_IS_V, living, process};
use super::*;

/// A program with the given arms of a `case` over `STAGE ACTION V`. It succeeds at whatever they leave out.
/// `meet NAME COUNT` waits until that many processes have reached it, and so passes only if they run at once.
fn staged(harness: &Harness, arms: &str) -> CommandJob {
    let body = format!(
        r#"field() {{ value=${{line##*\"$1\":\"}}; echo "${{value%%\"*}}"; }}
        meet() {{
            echo $$ >> @/$1
            for _ in $(seq 3000); do [ $(wc -l < @/$1) -ge $2 ] && return; sleep 0.02; done
            exit 9
        }}
        [ $action = start ] && stage=$(field stage) && cache=$(field cache) && echo $$ >> @/$stage
        v=${{v:-1}}
        case "$stage $action $v" in
        {arms}
        'measure start '*) reply '"target": {{"arch": 90}}';;
        *) {TIME_IS_V};;
        esac"#
    );
    CommandJob { compile_stage: true, ..process(harness, &body) }
}

fn trials(job: &CommandJob, values: impl IntoIterator<Item = u32>) -> Round {
    round(Job::Command(job.clone()), values)
}

/// How many measuring processes and compile processes have started.
fn starts(harness: &Harness) -> (usize, usize) {
    (harness.lines("measure").len(), harness.lines("compile").len())
}

fn was_asked(harness: &Harness, request: &str) -> bool {
    harness.lines("requests").iter().any(|line| line == request)
}

#[test]
fn processes_start_together_and_compile_together_for_the_target_into_one_cache() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"*' start '*) meet starting 3; reply '"target": {"for": "'$stage'"}';;
        'compile compile '*) meet compiling 2; echo "${line##*\"target\":}" > "$cache/$v"; reply '"cached": false';;
        'measure prepare '*) cat "$cache/$v" >> @/targets; reply '"can_audit": false';;"#,
    );
    let ran = harness.run(&trials(&job, 1..=8));
    assert!(ran.expect(&[OK; 8]).measurements.iter().all(|measurement| measurement.compile_seconds > 0.0));
    assert_eq!(harness.lines("targets"), [r#"{"for":"measure"}}"#; 8]);
    assert_eq!(starts(&harness), (1, 2));
}

#[test]
fn forty_shapes_share_their_processes_and_fetch_their_inputs_once() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"*' start '*) reply '"target": 1';; *) [ -f "$(field inputs)/x" ] && reply '"time_ms": 1' || exit;;"#,
    );
    for size in 0..40 {
        let job =
            CommandJob { inputs: FileSet::from([("x".to_owned(), harness.store(&size.to_string()))]), ..job.clone() };
        let sizes = Values::from([("N".to_owned(), Value::Int(size))]);
        harness.run(&Round { sizes, ..trials(&job, 1..=4) }).expect(&[OK; 4]);
    }
    assert!(matches!(starts(&harness), (1, 1..=2)), "{:?}", starts(&harness));
    assert!(harness.store.fetches.load(Ordering::Relaxed) <= 40 + 3, "the script is fetched by at most each process");
}

#[test]
fn compile_errors_take_no_device_time_and_cause_no_restart() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"'compile compile 1') reply '"cached": true';;
        'compile compile '*) reply '"outcome": "compile_error", "error": "out of shared memory"';;"#,
    );
    assert_eq!(harness.run(&trials(&job, [1])).expect(&[OK]).measurements[0].compile_seconds, 0.0);
    let ran = harness.run(&Round { known_good: Some(v(1)), ..trials(&job, 2..42) });
    for measurement in &ran.expect(&[(CompileError, "shared memory"); 40]).measurements {
        assert!(measurement.device_seconds == 0.0 && measurement.compile_seconds > 0.0, "{measurement:?}");
    }
    assert!((2..42).all(|value| !was_asked(&harness, &format!("prepare {value}"))));
    assert!(matches!(starts(&harness), (1, 1..=2)), "{:?}", starts(&harness));
}

#[test]
fn wrong_results_cause_no_restart_unless_a_good_configuration_fails_too() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"'measure prepare 1') reply "\"outcome\": \"${spoiled:-ok}\"";;
        'measure prepare '*) [ $v = 99 ] && spoiled=wrong_result; reply '"outcome": "wrong_result"';;"#,
    );
    let after_success = |values| Round { known_good: Some(v(1)), ..trials(&job, values) };
    harness.run(&after_success(2..32)).expect(&[(WrongResult, ""); 30]);
    assert_eq!(starts(&harness).0, 1);
    harness.run(&after_success(99..100)).expect(&[(WrongResult, "")]);
    assert_eq!(starts(&harness).0, 2);
}

#[test]
fn a_crash_in_either_stage_costs_one_trial_and_replaces_only_that_process() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        "'compile compile 2') echo LLVM ERROR >&2; kill -ABRT $$;; 'measure prepare 4') kill -SEGV $$;;",
    );
    let run = |value| harness.run(&trials(&job, [value]));
    assert_eq!(run(2).expect(&[(CompileError, "LLVM ERROR")]).measurements[0].device_seconds, 0.0);
    run(3).expect(&[OK]);
    assert_eq!(starts(&harness), (1, 2));
    run(4).expect(&[(Crash, "SIGSEGV")]);
    run(5).expect(&[OK]);
    assert_eq!(starts(&harness), (3, 2), "the crash had a second try, in a process that nothing else had used");
}

#[test]
fn no_start_is_charged_even_when_it_follows_a_crash() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"*' start '*) sleep 0.5; reply '"target": 1';;
        'measure measure 2') [ -f @/crashed ] && reply '"time_ms": 1' || { touch @/crashed; exit 1; };;"#,
    );
    for value in [1, 2] {
        let start = Instant::now();
        let ran = harness.run(&trials(&job, [value]));
        let Measurement { device_seconds, compile_seconds, .. } = ran.expect(&[OK]).measurements[0];
        // However slow the machine is, what is charged and the start fit in the round side by side.
        assert!(device_seconds + compile_seconds + 0.5 <= start.elapsed().as_secs_f64(), "{ran:?}");
    }
    assert_eq!(starts(&harness), (2, 1));
}

#[test]
fn a_start_that_fails_makes_the_task_unfit_and_costs_no_trial() {
    for stage in ["measure", "compile"] {
        for failure in [r#"reply '"error": "No module named torch"'"#, "echo No module named torch >&2; exit 1"] {
            let harness = Harness::new();
            let job = staged(&harness, &format!("'{stage} start '*) {failure};;"));
            harness.run(&trials(&job, 1..=8)).expect_unfit("No module named torch");
            let finals = Round { purpose: Purpose::Finals, ..trials(&job, 1..=3) };
            harness.run(&finals).expect_unfit("process did not start");
        }
    }
}

#[test]
fn a_slow_compilation_is_cut_off_at_the_rounds_limit_and_fails_at_the_timeout() {
    let harness = Harness::new();
    let mut job = staged(&harness, "'compile compile 2') sleep 1000;;");
    let ran = harness.run(&Round { compile_limit_seconds: Some(0.2), ..trials(&job, [2]) });
    assert_eq!(ran.measurements, [Measurement::cut_off(0.2)]);
    job.timeouts.compile_seconds = 0.2;
    let ran = harness.run(&Round { compile_limit_seconds: Some(5.0), ..trials(&job, [2]) });
    let timed_out = &ran.expect(&[(Timeout, "\"compile\" in 200ms")]).measurements[0];
    assert!(!timed_out.was_cut_off && timed_out.device_seconds == 0.0 && timed_out.compile_seconds >= 0.2);
    assert_eq!(living(&harness), 1, "only the measuring process is left");
}

#[test]
fn a_stop_ends_a_start_or_a_compilation_and_nothing_outlives_the_machine() {
    for hanging in ["'measure start '*", "'compile start '*", "'compile compile '*"] {
        let (harness, stop) = (Harness::new(), Stop::default());
        let job = staged(&harness, &format!("{hanging}) echo $$ >> @/hung; sleep 1000;;"));
        let ran = std::thread::scope(|scope| {
            scope.spawn(|| stop.request_after(|| eventually("it hangs", || !harness.lines("hung").is_empty())));
            harness.run_until(&trials(&job, 1..=4), &stop)
        });
        assert_eq!((ran.end, ran.measurements), (RoundEnd::HandedBack, Vec::new()));
        let is_gone = |pid: &String| !Path::new("/proc").join(pid).exists();
        assert!(harness.lines("hung").iter().all(is_gone));
        let pids = harness.lines("starts");
        drop(harness);
        eventually("the processes end", || pids.iter().all(is_gone));
    }
}

#[test]
fn on_the_cpu_nothing_starts_or_compiles_during_a_timing_even_with_several_rounds() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"'measure prepare 7') exit 1;;
        'measure measure '*) touch @/timing; sleep 0.01; rm @/timing; reply '"time_ms": 1';;
        *' start '* | 'compile '*) sleep 0.01; [ -f @/timing ] && echo $v >> @/disturbed; reply '"target": 1';;"#,
    );
    let mut wanted = [OK; 12];
    wanted[6] = (Crash, "status 1");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                harness.run(&trials(&job, 1..=12)).expect(&wanted);
                harness.run(&Round { purpose: Purpose::Finals, ..trials(&job, 1..=3) }).expect(&[OK; 3]);
            });
        }
    });
    assert_eq!(harness.lines("disturbed"), [""; 0]);
}

#[test]
fn a_cache_that_outgrows_its_limit_is_replaced() {
    let harness = Harness::new();
    let job = staged(
        &harness,
        r#"'compile compile '*) echo "$cache" >> @/caches; [ $v = 1 ] && truncate -s 5G "$cache/sparse"; reply '"cached": false';;"#,
    );
    for value in 1..=3 {
        harness.run(&trials(&job, [value])).expect(&[OK]);
    }
    let caches = harness.lines("caches");
    assert!(caches[0] != caches[1] && caches[1] == caches[2], "{caches:?}");
    assert_eq!(starts(&harness), (2, 2));
}

#[test]
fn checking_a_configuration_compiles_it_and_measures_nothing() {
    let harness = Harness::new();
    let job = staged(&harness, r#"'compile compile 2') reply '"outcome": "compile_error", "error": "a typo"';;"#);
    let check = |value| harness.machine.compile(&Job::Command(job.clone()), &Values::new(), &v(value), None);
    check(1).unwrap();
    assert!(check(2).is_err_and(|failure| failure.error.contains("a typo") && !failure.is_machines_fault));
    assert!(was_asked(&harness, "compile 1") && !was_asked(&harness, "prepare 1"));
}

#[test]
fn gpus_share_the_compile_processes_which_see_none_of_them() {
    let harness = Harness::with(|host| publish_topology(&host.amd.root));
    let job = staged(
        &harness,
        r#"'measure start '*) reply "\"target\": $ROCR_VISIBLE_DEVICES";;
        'compile compile '*)
            echo "${line##*\"target\":} $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES [${CUDA_VISIBLE_DEVICES-unset}]" >> @/seen
            reply '"cached": false';;"#,
    );
    for slot in 0..2 {
        let end = harness.machine.measurer(slot).run(&trials(&job, [1]), &Stop::default(), &mut drop);
        assert_eq!(end, RoundEnd::Done);
    }
    assert_eq!(harness.lines("seen"), ["0} -1 -1 []", "1} -1 -1 []"]);
    assert_eq!(starts(&harness), (2, 1));
}

#[test]
fn a_gpu_measures_while_the_next_compiles_and_is_free_while_processes_start() {
    let harness = Harness::with(|host| publish_topology(&host.amd.root));
    let job = staged(
        &harness,
        r#"'measure start '*) flock -n @/tunefleet-amd-gpu-129.lock true && reply '"target": 1' || reply '"error": "held"';;
        'compile compile 2' | 'measure prepare 1') meet overlap 2; reply '"cached": false';;
        'measure prepare 3') reply '"outcome": "timeout"';;"#,
    );
    harness.run(&trials(&job, 1..=4)).expect(&[OK, OK, (Timeout, ""), OK]);
    harness.run(&trials(&job, [5])).expect(&[OK]);
    assert_eq!(starts(&harness).0, 2);
}

#[test]
fn a_compile_process_that_died_while_it_was_idle_blames_nobody() {
    let harness = Harness::new();
    let job = staged(&harness, r#"'compile compile 1') reply '"cached": false'; exit;;"#);
    harness.run(&trials(&job, [1])).expect(&[OK]);
    eventually("the compile process ends", || living(&harness) == 1);
    harness.run(&trials(&job, [2])).expect(&[OK]);
    assert_eq!(starts(&harness), (1, 2));
}
