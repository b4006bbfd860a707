use tunefleet_common::spec::{Policy, SearchKind};

use super::*;
use crate::policy::budget::{self, TimeLeft};
use crate::policy::cost::Resource;
use crate::policy::round_size;

#[test]
fn a_time_budget_keeps_back_the_finals_cost_but_at_most_a_fifth() {
    // Whole finals of a command are five finalists, with seven starts each.
    for (limit, kept_back) in [(2.0, 5.0 * 7.0 * DEVICE_SECONDS), (0.2, 0.04)] {
        let mut campaign = campaign(&[1.0], |spec| spec.budget.gpu_seconds = Some(limit));
        run_round(&mut campaign, 0, [1.0; 10]);
        assert_close(TimeLeft::of(&campaign).gpu_seconds.unwrap(), limit - 10.0 * DEVICE_SECONDS - kept_back);
        assert_eq!(budget::reached(&campaign), None);
        run_round(&mut campaign, 0, [1.0; 7]);
        assert_eq!(budget::reached(&campaign), (limit < 1.0).then_some(Resource::GpuTime));
    }
}

#[test]
fn rounds_grow_with_the_history_up_to_five_seconds_and_fill_the_compilers() {
    let size = |results: usize, search, parallelism| {
        let policy = Policy { search, ..Policy::default() };
        round_size::wanted(first_task(&tuned(vec![1.0; results])), &policy, parallelism)
    };
    assert_eq!(size(0, SearchKind::Auto, 8), 1);
    assert_eq!(size(1, SearchKind::Auto, 8), 8);
    assert_eq!(size(640, SearchKind::Auto, 1), 10);
    assert_eq!(size(40, SearchKind::Random, 1), 10);
    assert_eq!(size(640, SearchKind::Random, 1), 29, "5 s of trials of 0.17 s");
    assert_eq!(size(2000, SearchKind::Random, 64), 256);
}

#[test]
fn only_a_command_with_a_compile_stage_fills_the_compilers_and_is_cut_off() {
    let size_and_limit = |compile_stage, compile_seconds| {
        let mut campaign = campaign(&[1.0], |spec| {
            let Job::Command(job) = Arc::make_mut(&mut spec.tasks[0].job) else { unreachable!() };
            (job.compile_stage, job.timeouts.compile_seconds) = (compile_stage, compile_seconds);
        });
        run_round(&mut campaign, 0, [1.0; 8]);
        let task = first_task(&campaign);
        (round_size::wanted(task, &Policy::default(), 8), crate::policy::cut_off::limit_seconds(&campaign, task))
    };
    assert_eq!(size_and_limit(false, 300.0), (1, None));
    assert_eq!(size_and_limit(true, 300.0), (8, Some(10.0)));
    assert_eq!(size_and_limit(true, 301.0), (8, None));
}
