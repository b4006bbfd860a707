//! Wrong answers, in all their kinds.

use Outcome::{CompileError, Crash, WrongResult};

use super::*;

#[test]
fn each_kind_of_bad_kernel_costs_one_trial_and_is_named() {
    let harness = Harness::new();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #if V == 1
        #error "tile too large"
        #endif
        void f(int n, float *x, float *y) {
            for (int i = 0; i < n - (V == 2); i++) y[i] = 2 * x[i];
            if (V == 3) y[5] = 1000;
            if (V == 4) x[9] = 0;
            if (V == 5) y[n] += 1;
            if (V == 6) y[-2] = x[-2];
            if (V == 7) *(volatile int *)0 = 1;
            if (V == 8) { fputs("giving up", stderr); exit(0); }
            if (V == 9) { printf("%9000d\n", getchar()); fflush(stdout); }
        }"#;
    let round = Round { known_good: Some(v(0)), ..round(Job::C(harness.kernel("k.c", source)), 0..10) };
    harness.run(&round).expect(&[
        OK,
        (CompileError, "k.c:5:"),
        // The configuration before it left the right value there.
        (WrongResult, "y[63] is unwritten, but should be "),
        (WrongResult, "y[5] is 1000.0, but should be "),
        (WrongResult, "changed the input x[9]"),
        (WrongResult, "out of bounds: y[64], but its length is 64"),
        (WrongResult, "out of bounds: y[-2]"),
        (Crash, "SIGSEGV"),
        (Crash, "exited with status 0\ngiving up"),
        OK,
    ]);
}

#[test]
fn a_baseline_that_proves_nothing_is_a_wrong_result() {
    let harness = Harness::new();
    let source = "void f(int n, const float *x, float *y) {
        static int calls;
        for (int i = 0; i < n; i++) {
            if (V == 1) y[i] += x[i];
            if (V == 2) y[i] = __builtin_nanf(\"\");
            if (V == 3) y[i] = x[i];
        }
    }";
    let job = Job::C(harness.kernel("k.c", source));
    let first = |value| harness.run(&Round { baseline: None, ..round(job.clone(), [value]) });
    first(0).expect(&[(WrongResult, "nothing was written to `y`")]);
    first(1).expect(&[(WrongResult, "if the kernel adds to it")]);
    first(2).expect(&[(WrongResult, "is NaN, so nothing can be checked against it; if the kernel adds to it")]);
    first(3).expect(&[OK]);
}

#[test]
fn a_reference_outranks_the_default() {
    let harness = Harness::new();
    let body = |name: &str, factor: &str| {
        format!("void {name}(int n, const float *x, float *y) {{ while (n--) y[n] = {factor} * x[n]; }}\n")
    };
    let mut apart = harness.kernel("k.c", &body("f", "V"));
    apart.files.insert("check/right.cpp".to_owned(), harness.store(&format!("int V;\n{}", body("right", "2"))));
    apart.reference = Some(Reference { source: "check/right.cpp".to_owned(), function: "right".to_owned() });
    let mut together = harness.kernel("k.c", &(body("f", "V") + &body("right", "2")));
    together.reference = Some(Reference { source: "k.c".to_owned(), function: "right".to_owned() });
    for kernel in [apart, together.clone()] {
        harness.run(&round(Job::C(kernel), [1, 2])).expect(&[(WrongResult, "y[0] is"), OK]);
    }

    together.reference = Some(Reference { source: "k.c".to_owned(), function: "absent".to_owned() });
    harness.run(&round(Job::C(together), [2])).expect(&[(CompileError, "the reference: k.c has no function `absent`")]);
}

#[test]
fn a_reordered_sum_passes_and_a_dropped_term_does_not() {
    let harness = Harness::new();
    let source = "void f(int n, const float *x, float *y) {
        for (int row = 0; row < n; row++) {
            float sum = 0;
            for (int i = V == 2; i < 4096; i++) sum += x[row * 4096 + (V == 1 ? 4095 - i : i)];
            y[row] = sum;
        }
    }";
    let mut kernel = harness.kernel("k.c", source);
    kernel.arguments[1] = buffer("x", 64 * 4096, Access::Read);
    harness.run(&round(Job::C(kernel.clone()), [1, 2])).expect(&[OK, (WrongResult, "tolerance: relative 1.0e-4")]);
    kernel.tolerance.relative = Some(0.0);
    harness.run(&round(Job::C(kernel.clone()), [1])).expect(&[(WrongResult, "y[")]);
    kernel.tolerance.absolute = Some(1.0);
    harness.run(&round(Job::C(kernel), [2])).expect(&[OK]);
}

#[test]
fn integers_must_match_exactly() {
    let harness = Harness::new();
    let source = "void f(int n, const float *x, long long *y) { while (n--) y[n] = -(1LL << 60) - V * (n == 3); }";
    let mut kernel = harness.kernel("k.c", source);
    kernel.arguments[2].element = ElementType::I64;
    let error = "y[3] is -1152921504606846977, but should be -1152921504606846976";
    harness.run(&round(Job::C(kernel), [0, 1])).expect(&[OK, (WrongResult, error)]);
}

#[test]
fn a_buffer_updated_in_place_is_restored_before_every_call() {
    let harness = Harness::new();
    let source = "void f(int n, const float *x, float *y) {
        while (n--) {
            if (y[n] > 1) __builtin_trap();
            y[n] += 10 + x[n];
        }
    }";
    let mut kernel = harness.kernel("k.c", source);
    kernel.arguments[2] = buffer("y", 64, Access::ReadWrite);
    for purpose in [Purpose::Trials, Purpose::Finals] {
        harness.run(&Round { purpose, ..round(Job::C(kernel.clone()), [0, 1]) }).expect(&[OK, OK]);
    }
}

#[test]
fn arguments_beyond_the_machines_memory_are_refused_at_once() {
    let harness = Harness::new();
    for length in [1 << 50, u64::MAX] {
        let mut kernel = harness.kernel("k.c", "void f(int n, const float *x, float *y) { *y = 1; }");
        kernel.arguments[1] = buffer("x", length, Access::Read);
        harness.run(&round(Job::C(kernel), [0])).expect_unfit("MiB of memory");
    }
}

#[test]
fn a_workspace_is_guarded_and_never_compared() {
    let harness = Harness::new();
    let source = "void f(int n, float *work, float *y) { work[V == 2 ? n : V] = V; while (n--) y[n] = 1; }";
    let mut kernel = harness.kernel("k.c", source);
    kernel.arguments[1] = buffer("work", 64, Access::Scratch);
    harness.run(&round(Job::C(kernel), 0..3)).expect(&[OK, OK, (WrongResult, "out of bounds: work[64]")]);
}

#[test]
fn a_reference_in_the_kernels_source_is_built_with_the_default_whichever_candidate_comes_first() {
    let harness = Harness::new();
    let source = "#if V == 9\n#error no\n#endif\nvoid f(int n, const float *x, float *y) { while (n--) y[n] = V; }\n\
                  void right(int n, const float *x, float *y) { f(n, x, y); }";
    let with_default = |default| {
        let reference = Some(Reference { source: "k.c".to_owned(), function: "right".to_owned() });
        Job::C(Kernel { reference, reference_values: Some(v(default)), ..harness.kernel("k.c", source) })
    };
    harness.run(&round(with_default(2), [1])).expect(&[(WrongResult, "y[0] is 1.0, but should be 2.0")]);
    // A default that does not compile costs only its own trial.
    harness.run(&round(with_default(9), [1, 9])).expect(&[OK, (CompileError, "#error no")]);
}

#[test]
fn a_parameter_that_breaks_the_sources_own_names_is_named_with_the_way_out() {
    let harness = Harness::new();
    let mut kernel = harness.kernel("k.c", "void f(int V, const float *x, float *y) { while (V--) y[V] = 1; }");
    harness.run(&round(Job::C(kernel.clone()), [0])).expect(&[(CompileError, r#"no_macros = ["V"]"#)]);
    kernel.no_macros.insert("V".to_owned());
    harness.run(&round(Job::C(kernel), [0])).expect(&[OK]);
}
