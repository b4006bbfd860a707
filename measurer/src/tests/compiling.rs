//! Kernels as people write them.

use super::*;

fn compile(harness: &Harness, source: &str, text: &str) -> Result<(), String> {
    let job = Job::C(harness.kernel(source, text));
    harness.machine.compile(&job, &Values::new(), &v(0), None).map_err(|failure| failure.error)
}

#[test]
fn sound_signatures_compile_in_both_languages() {
    let harness = Harness::new();
    for (source, text) in [
        ("k.c", "static void f(long n, const float x[8][8], void *y) {} int main(void) { return 0; }"),
        ("k.cpp", "extern \"C\" void f(int n, const float *__restrict x, float *y) {}"),
        ("k.cpp", "struct pair { float a, b; }; void f(unsigned long n, const float x[8][8], pair *y) {}"),
        ("k.cc", "template <class E> void f(int n, const E *x, E *y) {}"),
        ("k.cpp", "void f(int, const float *, float *) {} void f(int, const double *, double *) {}"),
    ] {
        assert_eq!(compile(&harness, source, text), Ok(()), "{text}");
    }
}

#[test]
fn a_signature_that_does_not_match_the_arguments_is_explained() {
    let harness = Harness::new();
    for source in ["k.c", "k.cpp"] {
        for text in [
            "void g(int n, const float *x, float *y) {}",
            "void f(int n, const float *x) {}",
            "void f(const float *x, float *y, int n) {}",
            "void f(int n, const double *x, float *y) {}",
            "typedef int word; void f(int n, const float *x, word *y) {}",
        ] {
            let error = compile(&harness, source, text).expect_err(text);
            assert!(error.starts_with(&format!("{source} has no function `f` that matches `arguments`")), "{error}");
        }
    }
}

#[test]
fn a_missing_symbol_is_named() {
    let error =
        compile(&Harness::new(), "k.c", "void g(void); void f(int n, float *x, float *y) { g(); }").unwrap_err();
    assert!(error.contains("undefined") && !error.contains("scratch"), "{error}");
}

#[test]
fn macros_of_any_name_and_type_reach_the_kernel_with_its_flags_and_headers() {
    let harness = Harness::new();
    let text = r#"
        #include "../lib dir/scale.h"
        #if !FAST || N != 64 || FROM_FLAG != 3
        #error wrong macros
        #endif
        void f(int n, const float *x, float *y) { for (T i = 0; i < N; i++) y[i] = scale(x[i]); }"#;
    for source in ["src/k.c", "src/k.cpp"] {
        let mut kernel = harness.kernel(source, text);
        kernel.files.insert("lib dir/scale.h".to_owned(), harness.store("#define scale(x) ((x) * (SCALE / 2))"));
        kernel.flags = vec!["-DFROM_FLAG=3".to_owned(), "-Wall".to_owned(), "-Werror".to_owned()];
        let mut round = Round { baseline: None, ..round(Job::C(kernel), [0]) };
        round.sizes = ["N", "E", "A", "read", "size_t"].map(|name| (name.to_owned(), Value::Int(64))).into();
        round.candidates[0].values.extend([
            ("T".to_owned(), Value::Text("unsigned int".to_owned())),
            ("FAST".to_owned(), Value::Bool(true)),
            ("SCALE".to_owned(), Value::Float(1.0)),
        ]);
        assert!(harness.run(&round).expect(&[OK]).measurements[0].compile_seconds > 0.0);
    }
}

#[test]
fn a_hung_compiler_has_a_timeout_of_its_own() {
    let harness = Harness::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, harness.path("endless.h"), rustix::fs::Mode::RWXU).unwrap();
    let mut kernel = harness.kernel("k.c", "#include \"@/endless.h\"");
    kernel.timeouts.compile_seconds = 0.2;
    harness.run(&round(Job::C(kernel), [0])).expect(&[(Outcome::Timeout, "the compiler ran for more than 200ms")]);
}

#[test]
fn a_missing_compiler_is_no_configurations_fault() {
    let lanes = |harness: &Harness| {
        harness.machine.measurer(0).offers().iter().map(|offer| offer.lane.backend).collect::<Vec<_>>()
    };
    let harness = Harness::with(|host| host.compilers.cpp = "no-such-compiler".to_owned());
    assert_eq!(lanes(&harness), [BackendKind::C, BackendKind::Command, BackendKind::Replay]);
    harness.run(&round(Job::C(harness.kernel("k.cpp", "")), [0])).expect_unfit("set CXX");

    let harness = Harness::with(|host| host.compilers.c = "no-such-compiler".to_owned());
    assert_eq!(lanes(&harness), [BackendKind::Command, BackendKind::Replay]);
    assert!(matches!(&harness.machine.unavailable()[..], [(BackendKind::C, why)] if why.contains("set CC")));
    harness.run(&round(Job::C(harness.kernel("k.c", "")), [0])).expect_unfit("set CC");
}

#[test]
fn a_compilation_past_the_rounds_limit_is_cut_off_without_a_health_check() {
    let harness = Harness::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, harness.path("endless.h"), rustix::fs::Mode::RWXU).unwrap();
    // The known-good configuration does not compile, so a health check would end the round as unfit.
    let kernel = harness.kernel("k.c", "#if V == 0\n#error\n#endif\n#include \"@/endless.h\"");
    let limited = Round { compile_limit_seconds: Some(0.2), known_good: Some(v(0)), ..round(Job::C(kernel), [1]) };
    let ran = harness.run(&limited);
    assert_eq!(ran.expect(&[(Outcome::Timeout, "cut off")]).measurements, [Measurement::cut_off(0.2)]);
}
