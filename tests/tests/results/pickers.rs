//! The three pickers against each other, and against the campaign's own evaluator, on random expressions.

use std::fs;
use std::process::Command;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value as Json, json};
use tunefleet_common::dispatch::{DispatchFile, Picker};
use tunefleet_common::expr::Expr;
use tunefleet_common::expr::portable::Term;
use tunefleet_common::value::{Value, Values};
use tunefleet_tests::{Finished, Folder, repository};

/// The sizes are `M`, `K`, `F` and `S`, and the parameters `B`, `TILE`, `OPT` and `KIND`.
#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "M", "M", "M", "K", "K", "K", "F", "B", "B", "TILE[1]", "0", "1", "2", "3", "-1", "-7", "63", "0.1", "2.5", "-0.5",
    "1e300", "True", "2**62", "2**53",
];
/// `@` is a number, `$` a sequence and `?` a comparison operator, though any may turn out otherwise.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "@ + @", "@ - @", "@ * @", "@ / @", "@ // @", "@ % @", "@ // @", "@ % @", "@ ** 2", "2 ** @", "@ ** @", "@ << @",
    "@ >> @", "@ & @", "@ | @", "@ ^ @", "-@", "+@", "~@", "(not @)", "@ ? @", "@ ? @ ? @", "@ and @", "@ or @",
    "@ if @ else @", "(@ in $)", "(@ not in $)", "abs(@)", "int(@)", "float(@)", "bool(@)", "round(@)", "min(@, @)",
    "max(@, @, @)", "min($)", "max($)", "sum($)", "math.prod($)", "all($)", "any($)", "any(@ // x for x in (K, B))",
    "all(@ % x == 0 for x in TILE if x <= M)", "pow(@, @)", "[M, K, B][-2]", "math.ceil(@ / @)", "math.floor(@)",
    "math.log2(@)", "math.log(@, 3)", "math.sqrt(@)", "math.isqrt(@)", "math.gcd(@, @)", "(S ? 'half')", "(S ? KIND)",
    "(S in ['', 'é', @])", "(S or @)", "(OPT is None and @)", "((OPT if @ else M) == None)", "S * 2", "('a' in S)",
];
#[rustfmt::skip]
const SEQUENCES: &[&str] = &[
    "[]", "[@]", "(@, @, @)", "TILE", "range(@)", "range(@, @, 3)", "[x * @ for x in TILE]", "[x for x in range(5) if x < @]",
    "[x + y for x, y in [(M, 1), (B, K)]]", "[@ for M in [K, 2]]",
];
const INTEGERS: &[i64] =
    &[0, 1, -1, 2, 3, -5, 16, 63, 64, 100, 4096, 1 << 31, (1 << 53) + 1, -(1 << 62), i64::MAX, i64::MIN];
const FLOATS: &[f64] = &[0.0, 0.5, 1.5, -2.5, 0.1, 3.0, 1e-310, 9007199254740992.0, 9223372036854775808.0, -1e300];
const TEXTS: &[&str] = &["half", "", "é", "a\"b\\"];

fn expand(symbol: char, depth: u32, rng: &mut ChaCha8Rng) -> String {
    let choices = match symbol {
        '@' if depth == 0 || rng.random_bool(0.15) => ATOMS,
        '@' => NUMBERS,
        '$' => SEQUENCES,
        '?' => &["<", "<=", "==", "!=", ">", ">="],
        _ => return symbol.to_string(),
    };
    let text: String = choices.choose(rng).unwrap().chars().map(|c| expand(c, depth.saturating_sub(1), rng)).collect();
    if symbol == '@' && rng.random_bool(0.5) { format!("({text})") } else { text }
}

fn values(object: Json) -> Values {
    serde_json::from_value(object).unwrap()
}

fn random_shape(rng: &mut ChaCha8Rng) -> Values {
    let mut integer = || if rng.random_bool(0.5) { rng.random_range(-9..70) } else { *INTEGERS.choose(rng).unwrap() };
    values(json!({"M": integer(), "K": integer(), "F": FLOATS.choose(rng), "S": TEXTS.choose(rng)}))
}

/// A random expression with its parameters filled in, checked against the whole expression on these shapes.
fn random_term(shapes: &[Values], rng: &mut ChaCha8Rng) -> Option<Term> {
    let config = values(json!({"B": 16, "TILE": [2, 8], "OPT": null, "KIND": "a\"b\\"}));
    let expr = Expr::parse(&expand('@', rng.random_range(1..=3), rng)).ok()?;
    let term = Term::specialise(&expr, &config).ok()?;
    let reread = Term::parse(&term.to_string(), &["M", "K", "F", "S"]).unwrap();
    let plain = |value| if let Value::Bool(flag) = value { Value::Int(flag.into()) } else { value };
    for shape in shapes {
        let (own, whole) =
            (reread.evaluate(shape), expr.evaluate(&config.clone().into_iter().chain(shape.clone()).collect()));
        assert!(own.is_none() || own.map(plain) == whole.ok().map(plain), "`{}` as `{term}` at {shape:?}", expr.text());
    }
    Some(term)
}

/// A family whose pick tells which of the term's values it has, down to the last bit, or that it has none.
fn family_of(term: &Term, shapes: &[Values]) -> Json {
    let results = shapes.iter().filter_map(|shape| term.evaluate(shape));
    let tests = results.filter_map(|value| Term::one_of(&["from"], &[vec![value]]).ok()).map(|test| test.to_string());
    let tests: Vec<String> = tests.chain(["from".to_owned(), "not from".to_owned()]).collect();
    let configs: Vec<Json> =
        (0..).zip(&tests).map(|(id, test)| json!({"values": {"id": id}, "requires": [test]})).collect();
    let places: Vec<usize> = (0..configs.len()).collect();
    json!({
        "sizes": {"F": "float", "K": "integer", "M": "integer", "S": "text"}, "fixed_sizes": {},
        "derived_sizes": [["from", term.to_string()]], "configs": configs, "default": null,
        "rule": {"if": term.to_string(), "then": places, "else": places.iter().rev().collect::<Vec<_>>()},
        "exact": [{"sizes": shapes[0], "config": 0}, {"sizes": shapes[1], "config": null}, {"sizes": shapes[2], "config": 1}],
    })
}

fn run(folder: &Folder, program: &str, arguments: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(folder.path()).env("PYTHONPATH", repository().join("python"));
    Finished::from(command.output().unwrap()).exits(0).stdout
}

fn python_answers(folder: &Folder, shapes: &[Values]) -> String {
    folder.write("shapes.json", json!(shapes).to_string());
    let script = "import json, tunefleet\n\
                  table = tunefleet.Dispatch.load('dispatch.json')\n\
                  for family in table.families:\n \
                   for sizes in json.load(open('shapes.json', 'rb')):\n  \
                    try: print(table.pick(family, **sizes)['id'])\n  \
                    except tunefleet.NoConfiguration: print(-1)\n";
    folder.write("pick.py", script);
    run(folder, "python3", "pick.py")
}

fn c_answers(folder: &Folder, file: &DispatchFile, shapes: &[Values]) -> String {
    folder.write("dispatch.h", folder.run("pick dispatch.json --emit c").exits(0).stdout);
    let row = |shape: &Values| {
        let [f, k, m, s] = ["F", "K", "M", "S"].map(|name| json!(shape[name]));
        format!("{{{f}, (long long){}u, (long long){}u, {s}}},", k.as_i64().unwrap() as u64, m.as_i64().unwrap() as u64)
    };
    let rows: String = shapes.iter().map(row).collect();
    let calls: String = file.families.keys().map(|name| format!("ASK({name})\n")).collect();
    let program = format!(
        "#include <stdio.h>\n#include \"dispatch.h\"\nstatic const f000_sizes shapes[] = {{{rows}}};\n\
         #define ASK(f) for (int i = 0; i < {}; i++) {{ \
         f##_sizes s = {{shapes[i].F, shapes[i].K, shapes[i].M, shapes[i].S}}; printf(\"%d\\n\", f##_pick(s)); }}\n\
         int main(void) {{\n{calls}}}\n",
        shapes.len()
    );
    folder.write("main.c", program);
    run(
        folder,
        "cc",
        "-std=c99 -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error main.c -lm",
    );
    run(folder, folder.path().join("a.out").to_str().unwrap(), "")
}

#[test]
fn rust_python_and_c_give_the_same_answers_and_never_allow_what_a_constraint_forbids() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let shapes: Vec<Values> = (0..40).map(|_| random_shape(rng)).collect();
    let terms: Vec<Term> = (0..4000).filter_map(|_| random_term(&shapes, rng)).collect();
    assert!(terms.len() > 3000, "only {} expressions are portable", terms.len());
    let varied = terms.iter().filter(|term| term.constant_truth().is_none()).take(400);
    let families: serde_json::Map<_, _> =
        varied.enumerate().map(|(number, term)| (format!("f{number:03}"), family_of(term, &shapes))).collect();
    let text =
        json!({"format": "tunefleet-dispatch", "version": 1, "campaign": "c", "device": "any", "families": families});
    let file = DispatchFile::parse(&text.to_string()).unwrap();
    assert_eq!(DispatchFile::parse(&file.to_json()).unwrap(), file);

    let folder = Folder::default();
    folder.write("dispatch.json", file.to_json());
    let (python, c) = (python_answers(&folder, &shapes), c_answers(&folder, &file, &shapes));
    let (mut python, mut c, mut answered) = (python.lines(), c.lines(), 0);
    for table in file.families.values() {
        let picker = Picker::new(table).unwrap();
        for shape in &shapes {
            let rust =
                picker.pick(shape).unwrap().inspect(|_| answered += 1).map_or("-1".to_owned(), |id| id.to_string());
            assert_eq!([python.next(), c.next()], [Some(&*rust); 2], "`{}` at {shape:?}", table.derived_sizes[0].1);
        }
    }
    assert!(answered > 8000, "only {answered} picks have an answer");
}

/// Names and values that would end a comment, be keywords or collide, if they were written as they are.
fn odd_file() -> String {
    let family = json!({
        "sizes": {"class": "integer", "a-b": "mixed", "a_b": "text", "M": "integer"}, "fixed_sizes": {"M": 3},
        "derived_sizes": [], "default": 0, "rule": {"if": "a_b == '*/ ??/ \\n' or M > 3", "then": [1], "else": []},
        "configs": [
            {"values": {"int": "float", "BLOCK": 1, "x": null, "tile": [1, 2], "r": 1, "y0": true}, "requires": []},
            {"values": {"int": "\"); exit(3); /*\\", "BLOCK": i64::MIN, "x": 2, "tile": [], "r": 0.5, "y0": false},
             "requires": ["class % 2 == 0"]},
        ],
        "exact": [{"sizes": {"class": 1, "a-b": "x", "a_b": "??!"}, "config": 1}, {"sizes": {"class": 1, "a-b": 2, "a_b": "??!"}, "config": null}],
    });
    let bare = json!({
        "sizes": {}, "fixed_sizes": {}, "derived_sizes": [], "configs": [{"values": {}, "requires": []}],
        "default": null, "rule": [0], "exact": [],
    });
    let families = json!({"odd": family, "ODD": bare, "1 */ é\n#error": bare});
    json!({"format": "tunefleet-dispatch", "version": 1, "campaign": "*/", "device": "any", "families": families})
        .to_string()
}

#[test]
fn the_header_compiles_without_warnings_and_keeps_odd_names_as_text() {
    let folder = Folder::default();
    folder.write("odd.json", odd_file());
    folder.write("odd.h", folder.run("pick odd.json --emit c").exits(0).stdout);
    let program = r#"
        #include <stdio.h>
        #define BLOCK 64
        #define M 5
        #include "odd.h"
        #include "odd.h"
        #define COUNT(index, ...) +1
        int main(void) {
            odd_2_sizes sizes = {{TUNEFLEET_TEXT, 0, 0, "x"}, "?\?!", 1};
            odd_2_fixed fixed = {4};
            const int exact = odd_2_pick(sizes);
            sizes.a_b = tunefleet_real(2.0);
            printf("%d %d %d ", exact, odd_2_pick(sizes), odd_2_pick_with(sizes, fixed));
            sizes.class_ = 2;
            printf("%d %d %d %s", odd_2_pick_with(sizes, fixed), 0 ODD_2_CONFIGS(COUNT), BLOCK, odd_2_values(1)->int_);
            return odd_2_values(-1) != 0;
        }"#;
    folder.write("main.c", program);
    for (compiler, language) in [("cc", "-std=c99"), ("c++", "-std=c++11 -x c++")] {
        let warnings = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wfloat-equal -Werror";
        run(&folder, compiler, &format!("{language} {warnings} main.c"));
        let printed = run(&folder, folder.path().join("a.out").to_str().unwrap(), "");
        assert_eq!(printed, "1 -1 0 1 2 64 \"); exit(3); /*\\");
    }
    assert!(fs::read_to_string(folder.path().join("odd.h")).unwrap().is_ascii());
}

#[test]
fn a_damaged_file_is_refused_with_its_name_and_a_later_one_asks_for_an_upgrade() {
    let (folder, good) = (Folder::default(), odd_file());
    let deep = format!("{}[]{}", r#"{"if":"M","else":[],"then":"#.repeat(5000), "}".repeat(5000));
    let damage = [
        (r#""version":1"#, r#""version":2"#, "upgrade"),
        ("tunefleet-dispatch", "best", "not a dispatch file"),
        (r#""then":[1]"#, r#""then":[2]"#, "no configuration 2"),
        (r#""then":[1]"#, &format!(r#""then":{deep}"#), "export --format dispatch"),
        (r#""default":0"#, r#""default":9"#, "no configuration 9"),
        (r#""requires":["class"#, r#""require":["class"#, "requires"),
        ("class % 2", "klass % 2", "klass"),
        ("class % 2", "__import__('os').abort()", "__import__"),
        ("class % 2", "sum(x for x in range(10**9))", "cannot compute"),
        ("class % 2", &"-".repeat(9000), "--"),
        (r#""M":3"#, r#""M":"three""#, "must be an integer"),
        (r#""a_b":"text""#, r#""a_b":[]"#, "damaged"),
    ];
    let load = "import sys, tunefleet\ntry: tunefleet.Dispatch.load('bad.json')\nexcept tunefleet.DispatchError as e: print(e)";
    folder.write("load.py", load);
    for (from, to, words) in damage {
        assert!(good.contains(from), "{from}");
        folder.write("bad.json", good.replace(from, to));
        for said in [folder.run("pick bad.json --family odd M=1").exits(2).stderr, run(&folder, "python3", "load.py")] {
            assert!(said.contains("bad.json: ") && said.contains(words), "{to:.40}: {said}");
        }
    }
    (0..good.len()).filter_map(|length| good.get(..length)).for_each(|cut| assert!(DispatchFile::parse(cut).is_err()));
}
