//! A broken device or task must not be charged to configurations.

use super::*;

/// Passes unless `V` is odd or the file `flag` exists. `V = 9` makes that file.
fn wedgeable(harness: &Harness, flag: &str) -> Job {
    Job::Command(harness.script(&format!(
        "echo $1 >> @/runs; [ $1 = 9 ] && touch @/{flag}; [ -e @/{flag} ] || [ $(($1 % 2)) = 1 ] && exit 1; echo 1"
    )))
}

fn after_success(job: Job, values: impl IntoIterator<Item = u32>) -> Round {
    Round { known_good: Some(v(0)), ..round(job, values) }
}

#[test]
fn a_command_that_stops_working_is_unfit_and_its_failures_are_not_charged() {
    let harness = Harness::new();
    let ran = harness.run(&after_success(wedgeable(&harness, "moved"), [1, 2].into_iter().chain(9..100)));
    assert!(matches!(&ran.end, RoundEnd::Unfit { error } if error.contains("ran well now fails")), "{ran:?}");
    let outcomes: Vec<_> = ran.measurements.iter().map(|measurement| measurement.verdict.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Crash, Outcome::Ok]);
    assert!(harness.lines("runs").len() < 20, "it kept running a broken task");
    assert_eq!(harness.machine.measurer(0).recheck(), Ok(()));
}

#[test]
fn a_round_that_was_queued_before_the_tasks_first_success_is_judged_by_it() {
    let harness = Harness::new();
    harness.run(&round(wedgeable(&harness, "moved"), [0])).expect(&[OK]);
    harness.run(&round(wedgeable(&harness, "moved"), [9, 2])).expect_unfit("ran well now fails");
}

#[test]
fn one_task_is_never_run_to_judge_another() {
    let harness = Harness::new();
    harness.run(&Round { best_ms: Some(0.1), ..round(wedgeable(&harness, "moved"), [0]) }).expect(&[OK]);
    std::fs::write(harness.path("moved"), "").unwrap();
    harness.run(&round(Job::Command(harness.script("exit 1")), [0, 1])).expect(&[(Outcome::Crash, "status 1"); 2]);
    assert_eq!(harness.machine.measurer(0).recheck(), Ok(()));
    assert_eq!(harness.lines("runs"), ["0"]);
}

#[test]
fn a_compile_error_that_reads_like_a_full_disk_condemns_no_machine() {
    let harness = Harness::new();
    let job = Job::C(harness.kernel("k.c", "#error No space left on device"));
    harness.run(&round(job, [0])).expect_unfit("No space left");
}

#[test]
fn failures_cost_at_most_one_extra_run_for_each_streak() {
    let harness = Harness::new();
    let ran =
        harness.run(&Round { best_ms: Some(0.1), ..after_success(wedgeable(&harness, "wedged"), [1, 2, 3, 5, 7]) });
    assert_eq!(ran.end, RoundEnd::Done);
    assert_eq!(harness.lines("runs"), ["1", "2", "3", "5", "7", "0"]);
}

#[test]
fn a_flaky_command_does_not_make_the_machine_sick() {
    let harness = Harness::new();
    let job = harness.script("echo >> @/runs; [ $(wc -l < @/runs) -gt 3 ] && echo 1");
    harness.run(&after_success(Job::Command(job), [1])).expect(&[(Outcome::Crash, "")]);
}

#[test]
fn a_kernel_that_stops_working_is_unfit_because_the_self_test_passes() {
    let harness = Harness::new();
    let source = "#include <unistd.h>
        void f(int n, float *x, float *y) { if (access(\"@/broken\", F_OK) == 0) _exit(1); *y = 1; }";
    let job = Job::C(harness.kernel("k.c", source));
    harness.run(&round(job.clone(), [0])).expect(&[OK]);
    std::fs::write(harness.path("broken"), "").unwrap();
    harness.run(&after_success(job, [1])).expect_unfit("ran well now fails");
}

#[test]
fn a_compiler_that_breaks_or_runs_out_of_disk_makes_the_machine_sick() {
    let folder = tempfile::tempdir().unwrap();
    let [compiler, complaint] = ["cc", "complaint"].map(|name| folder.path().join(name).display().to_string());
    write_script(&compiler, &format!("cat {complaint} >&2 2>/dev/null && exit 1; exec cc \"$@\""));
    let harness = Harness::with(|host| host.compilers.c = compiler);
    let job = Job::C(harness.kernel("k.c", "void f(int n, float *x, float *y) { *y = 1; }"));
    harness.run(&round(job.clone(), [0])).expect(&[OK]);

    std::fs::write(&complaint, "error: licence expired").unwrap();
    harness.run(&after_success(job.clone(), [1])).expect_sick("licence expired");
    harness.run(&round(job.clone(), [1])).expect_sick("self-test");
    std::fs::write(&complaint, "fatal error: writing x.s: No space left on device").unwrap();
    harness.run(&round(job, [1])).expect_sick("No space left");
    assert!(harness.machine.measurer(0).recheck().is_err());
    std::fs::remove_file(&complaint).unwrap();
    assert_eq!(harness.machine.measurer(0).recheck(), Ok(()));
}

#[test]
fn a_scratch_folder_that_cannot_be_written_makes_the_machine_sick() {
    let harness = Harness::new();
    let (scratch, round) = (harness.path("scratch space"), round(Job::Command(harness.script("echo 1")), [0]));
    std::fs::remove_dir(&scratch).unwrap();
    std::fs::write(&scratch, "").unwrap();
    harness.run(&round).expect_sick("cannot write");
    std::fs::remove_file(&scratch).unwrap();
    harness.run(&round).expect(&[OK]);
}
