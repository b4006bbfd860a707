//! One kernel at many shapes: which of them share a compilation.

use super::*;

const DOUBLES: &str = "// Doubles N numbers.\n#if V == 9\n#error no good\n#endif\n\
                       void f(int n, const float *x, float *y) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }";

/// A machine whose C compiler adds a line to `compiled` for each kernel.
fn counting() -> Harness {
    Harness::with(|host| {
        let (script, log) = (host.lock_folder.join("cc"), host.lock_folder.join("compiled"));
        let text = format!("case \"$*\" in *tunefleet-call*) echo >> '{}';; esac\nexec cc \"$@\"", log.display());
        write_script(&script.to_string_lossy(), &text);
        host.compilers.c = format!("sh {}", script.display());
    })
}

fn at(length: u64, mut kernel: Kernel, values: impl IntoIterator<Item = u32>) -> Round {
    kernel.arguments[0].content = Content::Scalar(Value::Int(length as i64));
    kernel.arguments.splice(1.., [buffer("x", length, Access::Read), buffer("y", length, Access::Write)]);
    Round { sizes: [("N".to_owned(), Value::Int(length as i64))].into(), ..round(Job::C(kernel), values) }
}

#[test]
fn run_time_sizes_share_each_compilation_even_between_rounds_that_run_at_once() {
    let harness = counting();
    let kernel = harness.kernel("k.c", DOUBLES);
    std::thread::scope(|scope| {
        for length in [8, 64, 100, 1000] {
            let (harness, round) = (&harness, at(length, kernel.clone(), [0, 1, 2]));
            scope.spawn(move || _ = harness.run(&round).expect(&[OK; 3]));
        }
    });
    assert_eq!(harness.lines("compiled").len(), 3);
}

#[test]
fn a_size_that_the_source_or_a_parameters_value_names_is_compiled_for_each_shape() {
    let harness = counting();
    let direct = harness.kernel("k.c", &DOUBLES.replace("i < n", "i < N"));
    let indirect = harness.kernel("k.c", &DOUBLES.replace("i < n", "i < END"));
    for length in [8, 64] {
        harness.run(&at(length, direct.clone(), [0])).expect(&[OK]);
        let mut round = Round { baseline: None, ..at(length, indirect.clone(), [0]) };
        round.candidates[0].values.insert("END".to_owned(), Value::Text("N".to_owned()));
        harness.run(&round).expect(&[OK]);
    }
    assert_eq!(harness.lines("compiled").len(), 4);
}

#[test]
fn an_argument_named_like_its_size_shares_and_a_reference_is_judged_by_its_own_source() {
    for (bound, no_macros, compilations) in [("n", None, 2), ("N", None, 4), ("N", Some("N"), 2)] {
        let harness = counting();
        let named = |text: &str| {
            if no_macros.is_some() { text.replace("int n", "int N").replace("< n", "< N") } else { text.into() }
        };
        let mut kernel = harness.kernel("k.c", &named(DOUBLES));
        let reference = named(&DOUBLES.replace("i < n", &format!("i < {bound}")));
        kernel.files.insert("right.c".to_owned(), harness.store(&reference));
        kernel.reference = Some(Reference { source: "right.c".to_owned(), function: "f".to_owned() });
        kernel.no_macros.extend(no_macros.map(str::to_owned));
        for length in [8, 64, 100] {
            harness.run(&at(length, kernel.clone(), [1])).expect(&[OK]);
        }
        assert_eq!(harness.lines("compiled").len(), compilations, "{bound} {no_macros:?}");
    }
}

#[test]
fn a_compile_error_is_found_once_for_all_shapes() {
    let harness = counting();
    let kernel = harness.kernel("k.c", DOUBLES);
    harness.run(&at(8, kernel.clone(), [0])).expect(&[OK]);
    for length in [8, 64, 100] {
        let round = Round { known_good: Some(v(0)), ..at(length, kernel.clone(), [9]) };
        harness.run(&round).expect(&[(Outcome::CompileError, "no good")]);
    }
    assert_eq!(harness.lines("compiled").len(), 3, "the good one, the bad one, and one test of the compiler");
}
