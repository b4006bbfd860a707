//! Repeats, and the device to ourselves.

use super::*;

#[test]
fn losers_run_once_and_the_best_so_far_is_followed_within_a_round() {
    let harness = Harness::new();
    let job = Job::Command(harness.script("echo $1 | tee -a @/runs"));
    harness.run(&Round { best_ms: Some(10.0), ..round(job, [20, 10, 5, 9]) }).expect(&[OK; 4]);
    assert_eq!(harness.lines("runs"), ["20", "10", "10", "10", "5", "5", "5", "9"]);
}

#[test]
fn min_samples_holds_for_a_loser_and_for_a_finalist() {
    let harness = Harness::with(|host| host.min_samples = 40.try_into().unwrap());
    let job = Job::C(harness.kernel("k.c", "void f(int n, float *x, float *y) { *y = *x; }"));
    for purpose in [Purpose::Trials, Purpose::Finals] {
        let ran = harness.run(&Round { purpose, best_ms: Some(1e-12), ..round(job.clone(), [1]) });
        assert_eq!(ran.expect(&[OK]).timing(0).samples, 40);
    }
}

#[test]
fn a_spot_check_is_sampled_as_a_contender_however_slow_it_has_become() {
    let harness = Harness::new();
    let job = Job::Command(harness.script("echo $1"));
    let ran = harness.run(&Round { purpose: Purpose::SpotCheck, best_ms: Some(10.0), ..round(job, [20]) });
    assert_eq!(ran.expect(&[OK]).timing(0).samples, 3);
}

#[test]
fn finalists_are_interleaved_so_that_drift_cannot_pick_the_winner() {
    let harness = Harness::new();
    // Each run takes longer than the one before, and by more than the finalists differ.
    let job = harness.script("echo $1 >> @/runs; [ $1 = 0 ] && exit 1; echo $(($1 + 2 * $(wc -l < @/runs)))");
    let ran = harness.run(&Round { purpose: Purpose::Finals, ..round(Job::Command(job), [105, 100, 0]) });
    ran.expect(&[(Outcome::Crash, ""), OK, OK]);
    assert!(ran.timing(1).time_ms < ran.timing(2).time_ms, "{ran:?}");
    assert_eq!([ran.timing(1).samples, ran.timing(2).samples], [7, 7]);
    assert!(harness.lines("runs").windows(3).all(|runs| runs[0] != runs[1] || runs[1] != runs[2]));
}

#[test]
fn a_tiny_kernel_is_timed_in_batches() {
    let harness = Harness::new();
    let source = r#"#include <stdio.h>
        void f(int n, float *x, float *y) {
            static long calls;
            if (++calls == 100) fclose(fopen("@/batched", "w"));
            *y = *x;
        }"#;
    let ran = harness.run(&Round { purpose: Purpose::Finals, ..round(Job::C(harness.kernel("k.c", source)), [0]) });
    assert!(ran.expect(&[OK]).timing(0).samples >= 5);
    assert!(std::fs::exists(harness.path("batched")).unwrap());
}

#[test]
fn a_kernels_time_is_for_one_call() {
    let harness = Harness::new();
    let source = "#include <unistd.h>\nvoid f(int n, float *x, float *y) { usleep(20000); *y = 1; }";
    let ran = harness.run(&Round { best_ms: Some(1.0), ..round(Job::C(harness.kernel("k.c", source)), [0]) });
    let (timing, device_ms) = (ran.expect(&[OK]).timing(0), ran.measurements[0].device_seconds * 1e3);
    assert_eq!(timing.samples, 1);
    assert!(20.0 <= timing.time_ms && timing.time_ms < device_ms, "{ran:?}");
}

/// Machines that share only a lock folder behave as separate processes do.
#[test]
fn nothing_compiles_or_is_timed_during_a_timing_on_any_machine_of_the_host() {
    let shared = tempfile::tempdir().unwrap();
    let [compiler, log] = ["cc", "log"].map(|name| shared.path().join(name).display().to_string());
    write_script(
        &compiler,
        &format!("echo compiling >> {log}; cc \"$@\"; status=$?; echo compiled >> {log}; exit $status"),
    );
    let rigs = [(); 2].map(|()| {
        Harness::with(|host| {
            host.lock_folder = shared.path().to_owned();
            host.compilers.c.clone_from(&compiler);
        })
    });
    let timed = format!("echo start >> {log}; sleep 0.01; echo end >> {log}");
    let source = format!("#include <stdlib.h>\nvoid f(int n, float *x, float *y) {{ *y = system(\"{timed}\"); }}");
    std::thread::scope(|scope| {
        for harness in &rigs {
            for job in
                [Job::C(harness.kernel("k.c", &source)), Job::Command(harness.script(&format!("{timed}; echo 1")))]
            {
                scope.spawn(move || {
                    harness.run(&Round { best_ms: Some(0.01), ..round(job, 0..4) }).expect(&[OK; 4]);
                });
            }
        }
    });
    let (mut compilers, mut timings) = (0, 0);
    for line in std::fs::read_to_string(log).unwrap().lines() {
        match line {
            "compiling" => compilers += 1,
            "compiled" => compilers -= 1,
            "start" => timings += 1,
            _ => timings -= 1,
        }
        assert!(timings == 0 || (timings, compilers) == (1, 0));
    }
}
