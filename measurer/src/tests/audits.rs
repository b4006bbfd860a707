//! Wrong kernels that pass one call on the task's own inputs, and right ones that further inputs must not fail.

use Outcome::WrongResult;

use super::*;

/// A kernel over 64 floats for which the user gave no range. `V = 0` is its reference.
fn kernel(harness: &Harness, body: &str) -> Kernel {
    let source =
        format!("#include <math.h>\n#include <stdio.h>\nvoid f(int n, const float *x, float *y) {{\n{body}\n}}");
    let mut kernel = harness.kernel("k.c", &source);
    kernel.arguments[1] = open_input("x", 64);
    kernel
}

fn open_input(name: &str, length: u64) -> Argument {
    let fill = Fill::default_random(ElementType::F32, name.len() as u64);
    Argument { content: Content::Buffer { length, fill, access: Access::Read }, ..buffer(name, length, Access::Read) }
}

/// Measures `V = 1` alone, so that it is a contender or the leading finalist.
fn audit(harness: &Harness, kernel: Kernel, purpose: Purpose) -> RoundResults {
    harness.run(&Round { purpose, known_good: Some(v(0)), ..round(Job::C(kernel), [1]) })
}

#[track_caller]
fn expect_of_contender(body: &str, wanted: (Outcome, &str)) {
    let harness = Harness::new();
    audit(&harness, kernel(&harness, body), Purpose::Trials).expect(&[wanted]);
}

#[test]
fn a_missing_abs_shows_on_negative_inputs_which_the_error_names() {
    let body = "while (n--) y[n] = V ? x[n] : fabsf(x[n]);";
    expect_of_contender(body, (WrongResult, "the input was `x` with fill = [-1, 1], seed = "));
}

#[test]
fn a_maximum_that_lacks_its_abs_or_starts_at_zero_fails_the_finals() {
    for maximum in
        ["m = 0; while (n--) m = fmaxf(m, V ? x[n] : fabsf(x[n]))", "m = V ? 0 : -9; while (n--) m = fmaxf(m, x[n])"]
    {
        let harness = Harness::new();
        let kernel = kernel(&harness, &format!("float {maximum}; for (int i = 0; i < 64; i++) y[i] = m;"));
        audit(&harness, kernel, Purpose::Finals).expect(&[(WrongResult, "the input was `x` with fill = [-1, ")]);
    }
}

/// A kernel that looks `x`, of the C type `index`, up in a table of 256 floats.
fn lookup(harness: &Harness, index: &str, element: ElementType, body: &str) -> Kernel {
    let source = format!("#include <string.h>\nvoid f(const float *table, const {index} *x, float *y) {{\n{body}\n}}");
    let mut kernel = harness.kernel("k.c", &source);
    let content = Content::Buffer { length: 64, fill: Fill::default_random(element, 1), access: Access::Read };
    kernel.arguments[0] = open_input("table", 256);
    kernel.arguments[1] = Argument { element, content, ..open_input("x", 64) };
    kernel
}

#[test]
fn a_byte_that_is_read_as_signed_fails() {
    let harness = Harness::new();
    let body = "for (int i = 0; i < 64; i++) y[i] = V ? (signed char)x[i] : x[i];";
    let kernel = lookup(&harness, "unsigned char", ElementType::U8, body);
    audit(&harness, kernel, Purpose::Trials).expect(&[(WrongResult, "if `x` cannot be that large")]);
}

#[test]
fn a_probe_on_which_the_reference_reads_out_of_bounds_is_dropped() {
    let staged = "static float copy[768]; memcpy(copy + 256, table, 1024);
                  for (int i = 0; i < 64; i++) y[i] = (V ? copy + 256 : table)[(int)(x[i] * 256)];";
    let unsigned = "for (int i = 0; i < 64; i++) y[i] = V ? table[(unsigned)x[i]] : table[x[i]];";
    for (index, element, body) in [("float", ElementType::F32, staged), ("int", ElementType::I32, unsigned)] {
        let harness = Harness::new();
        audit(&harness, lookup(&harness, index, element, body), Purpose::Finals).expect(&[OK]);
    }
}

#[test]
fn a_range_that_the_user_gave_is_never_left() {
    let harness = Harness::new();
    let mut kernel = kernel(&harness, "while (n--) y[n] = V ? x[n] : fabsf(x[n]);");
    kernel.argument_checks = vec![ArgumentChecks { position: 1, range: InputRange::Given, ..Default::default() }];
    audit(&harness, kernel, Purpose::Finals).expect(&[OK]);
}

#[test]
fn transposed_terms_show_in_a_long_sum_under_a_coarse_tolerance() {
    let harness = Harness::new();
    let body = "for (int row = 0; row < n; row++) {
        double sum = 0;
        for (int k = 0; k < 8192; k++) sum += x[row * 8192 + k] * x[64 * 8192 + (V ? k ^ 1 : k)];
        y[row] = sum;
    }";
    let mut kernel = kernel(&harness, body);
    kernel.arguments[1] = open_input("x", 65 * 8192);
    kernel.tolerance.relative = Some(2e-2);
    audit(&harness, kernel, Purpose::Trials).expect(&[(WrongResult, "fill = [-1, 1]")]);
}

#[test]
fn a_kernel_that_saves_its_work_for_later_calls_fails() {
    let only_once = "static int done; if (V && done++) return; while (n--) y[n] = x[n] + 1;";
    expect_of_contender(only_once, (WrongResult, "its first call was right, but not those that were timed"));
    let remembers = "static float kept[64]; static int calls;
        if (!V || !calls++) for (int i = 0; i < n; i++) kept[i] = x[i] + 1;
        while (n--) y[n] = kept[n];";
    expect_of_contender(remembers, (WrongResult, "the input was `x` with fill = [0, 1]"));
    let skips_a_result = "if (V && y[0] == y[0] && fabsf(y[0]) < 9) return; while (n--) y[n] = x[n] + 1;";
    expect_of_contender(skips_a_result, (WrongResult, "outputs that start with numbers in them"));
}

#[test]
fn a_finalist_that_is_wrong_in_one_call_of_eight_fails() {
    let harness = Harness::new();
    let body =
        "static unsigned calls; int lost = V && ++calls % 8 == 0; while (n--) y[n] = lost && n == 9 ? 0 : x[n] + 1;";
    audit(&harness, kernel(&harness, body), Purpose::Finals).expect(&[(WrongResult, "y[9] is 0.0")]);
}

#[test]
fn a_mask_loosens_the_check_of_no_other_element() {
    expect_of_contender("while (n--) y[n] = n % 8 ? -1e9f : x[n] * (V ? 1.01f : 1);", (WrongResult, "y[0] is"));
}

#[test]
fn the_reference_decides_what_is_in_the_domain() {
    for body in [
        "while (n--) y[n] = V ? logf(fabsf(x[n]) + 1e-9f) : logf(x[n] + 1e-9f);",
        "while (n--) { if (x[n] < 0 && !V) __builtin_trap(); y[n] = V ? fabsf(x[n]) : x[n]; }",
        "while (n--) { while (*(volatile float *)&x[n] < 0) {} y[n] = x[n]; }",
    ] {
        let harness = Harness::new();
        audit(&harness, kernel(&harness, body), Purpose::Finals).expect(&[OK]);
    }
}

#[test]
fn an_input_that_must_be_positive_does_not_shield_the_others() {
    let harness = Harness::new();
    let source = "#include <math.h>\nvoid f(const float *scale, const float *x, float *y) {
        float total = 0;
        for (int i = 0; i < 64; i++) total += sqrtf(scale[i]);
        for (int i = 0; i < 64; i++) y[i] = total * (V ? x[i] : fmaxf(x[i], 0));
    }";
    let mut kernel = harness.kernel("k.c", source);
    (kernel.arguments[0], kernel.arguments[1]) = (open_input("scale", 64), open_input("x", 64));
    audit(&harness, kernel, Purpose::Trials).expect(&[(WrongResult, "if `x` cannot be negative")]);
}

#[test]
fn a_right_kernel_whose_divisor_nearly_cancels_on_both_signs_passes() {
    let harness = Harness::new();
    let body = "for (int row = 0; row < n; row++) {
        float sum = 0;
        for (int k = 0; k < 512; k++) sum += x[row * 512 + (V ? 511 - k : k)];
        y[row] = 1 / sum;
    }";
    let mut kernel = kernel(&harness, body);
    kernel.arguments[0].content = Content::Scalar(Value::Int(4096));
    (kernel.arguments[1], kernel.arguments[2]) = (open_input("x", 4096 * 512), buffer("y", 4096, Access::Write));
    audit(&harness, kernel, Purpose::Finals).expect(&[OK]);
}

#[test]
fn a_loser_is_not_audited() {
    let harness = Harness::new();
    let kernel = kernel(&harness, "while (n--) y[n] = V ? x[n] : fabsf(x[n]);");
    harness.run(&Round { best_ms: Some(1e-9), ..round(Job::C(kernel), [1]) }).expect(&[OK]);
}

#[test]
fn checks_that_prove_little_get_a_warning() {
    let warnings = |body: &str, absolute| {
        let harness = Harness::new();
        let mut kernel = kernel(&harness, body);
        kernel.tolerance.absolute = absolute;
        audit(&harness, kernel, Purpose::Trials).expect(&[OK]).measurements[0].warnings.join("\n")
    };
    assert_eq!(warnings("while (n--) y[n] = x[n] / 1000;", None), "");
    assert!(warnings("while (n--) y[n] = x[n] / 1000;", Some(0.01)).starts_with("all zeros would pass as `y`"));
    assert!(warnings("while (n--) y[n] = n;", None).starts_with("`y` does not depend on the inputs"));
}

#[test]
fn a_dispatch_check_audits_even_a_slow_configuration() {
    let harness = Harness::new();
    let body = "for (volatile int spin = 100000 * V; spin; spin--) {} while (n--) y[n] = V ? fabsf(x[n]) : x[n];";
    let job = Job::C(kernel(&harness, body));
    let run = |purpose| harness.run(&Round { purpose, ..round(job.clone(), [0, 1]) });
    run(Purpose::Finals).expect(&[OK, OK]);
    run(Purpose::DispatchCheck).expect(&[OK, (WrongResult, "fill = [-1, 1]")]);
}
