//! Counting, listing and sampling spaces.
#![cfg(test)]

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tunefleet_common::expr::Expr;
use tunefleet_common::space::{Size, Space, SpaceError};
use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::{Config, Parameter, Value, Values};

fn sizes() -> Values {
    Values::from([("N".to_owned(), Value::Int(720))])
}

/// `names` holds one letter for each parameter.
fn spec(names: &str, values: &str, constraints: &[&str]) -> SpaceSpec {
    let values = Expr::parse(values).unwrap().evaluate_list(&sizes()).unwrap();
    let parameters = names.chars().map(|name| Parameter { name: name.into(), values: values.clone() }).collect();
    SpaceSpec { parameters, constraints: constraints.iter().map(|&text| text.into()).collect(), entries: None }
}

fn build(spec: SpaceSpec) -> Space {
    Space::build(&Arc::new(spec), &sizes()).unwrap()
}

fn distinct_samples(space: &Space, count: usize) -> BTreeSet<Config> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let samples: BTreeSet<Config> = (0..count).map(|_| space.sample(&mut rng).unwrap()).collect();
    assert!(samples.iter().all(|config| space.contains(config)));
    samples
}

fn random_expression(depth: u32, rng: &mut ChaCha8Rng) -> String {
    let patterns = match depth {
        0 => "a;b;c;d;a;b;c;0;1;2;6;-3",
        1 => "@;@ * @;@ * @ * @;@ + @;@ - @;@ // @;@ % @;-@;min(@, @);max(@, @);@ ** @;@ / @;prod([@, @]);@ & @",
        _ => {
            "@ == @;@ != @;@ <= @;@ > @;@ < @ <= @;@ and @;@ or @;@ or @ or @;not @;@ if @ else @;@ % @ == 0;@ * @ == 12"
        }
    };
    let patterns: Vec<&str> = patterns.split(';').collect();
    let pattern = patterns[rng.random_range(0..patterns.len())];
    let part = |c: char| if c == '@' { format!("({})", random_expression(depth - 1, rng)) } else { c.to_string() };
    pattern.chars().map(part).collect()
}

#[test]
fn pruning_finds_exactly_what_trying_every_combination_finds() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for case in 0..400 {
        let values = ["[-3, 0, 2, 6]", "[1, 2, 3, 6]", "[0, 1, 4]"][case % 3];
        let texts: Vec<String> =
            (0..=case / 3 % 3).map(|_| random_expression(rng.random_range(2..4), &mut rng)).collect();
        let space = build(spec("abcd", values, &texts.iter().map(String::as_str).collect::<Vec<_>>()));
        let rules: Vec<Expr> = texts.iter().map(|text| Expr::parse(&format!("bool({text})")).unwrap()).collect();
        let mut wanted = Vec::new();
        for config in build(spec("abcd", values, &[])).iter() {
            let values = config.values(space.parameters());
            let is_valid = rules.iter().all(|rule| rule.evaluate(&values) == Ok(Value::Bool(true)));
            assert_eq!(space.contains(&config), is_valid, "{texts:?} at {values:?}");
            wanted.extend(is_valid.then_some(config));
        }
        let mut found: Vec<Config> = space.iter().collect();
        found.sort();
        assert_eq!(found, wanted, "{texts:?} over {values}");
        assert_eq!(space.size(), Size::Exact(wanted.len() as u128));
    }
}

#[test]
fn constraints_guard_each_other_in_any_order() {
    let listing = |constraints: &[&str]| build(spec("abc", "range(5)", constraints)).iter().collect::<Vec<_>>();
    let guarded = listing(&["b != 0", "a % b == 0", "c < a"]);
    assert_eq!(guarded.len(), 1 + 2 * 2 + 2 * 3 + 3 * 4);
    assert_eq!(listing(&["c < a", "a % b == 0", "b != 0"]), guarded);
}

#[test]
fn a_listed_space_is_sampled_evenly() {
    let space = build(spec("ab", "range(4)", &["a <= b"]));
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let samples: Vec<Config> = (0..10_000).filter_map(|_| space.sample(&mut rng)).collect();
    assert_eq!(space.listed_len(), Some(10));
    for config in space.iter() {
        assert!((880..1120).contains(&samples.iter().filter(|sample| **sample == config).count()));
    }
}

#[test]
fn independent_tilings_are_counted_exactly() {
    let space =
        build(spec("abcdefghijkl", "range(1, N + 1)", &["a*b*c == N and d*e*f == N", "g*h*i == N", "j*k*l == N"]));
    // 720 = 2^4 * 3^2 * 5 splits into three factors in 15 * 6 * 3 ways.
    assert_eq!(space.size(), Size::Exact(270u128.pow(4)));
    assert_eq!(space.listed_len(), None);
    assert_eq!(distinct_samples(&space, 100).len(), 100);
    let first: BTreeSet<Config> = space.iter().take(1000).filter(|config| space.contains(config)).collect();
    assert_eq!(first.len(), 1000);
}

#[test]
fn long_value_lists_are_cut_short_without_loss() {
    // 2^12 splits into five factors in (16 choose 4) ways.
    assert_eq!(build(spec("abcde", "range(1, 4097)", &["a*b*c*d*e == 4096"])).size(), Size::Exact(1820));
    let pairs = (-40..40).flat_map(|a| (-40..40).map(move |b| (a, b)));
    let wanted = pairs.filter(|(a, b)| a * b < -100 || (b * b > 900 && a + b < 5)).count();
    let space = build(spec("ab", "range(-40, 40)", &["a*b < -100 or b*b > 900 and a + b < 5"]));
    assert_eq!(space.listed_len(), Some(wanted));
}

#[test]
fn one_huge_tight_group_is_estimated_and_sampled() {
    let names = "abcdefghijklmnopqrst";
    let product = names.chars().map(String::from).collect::<Vec<_>>().join("*");
    let space = build(spec(names, "range(1, 33)", &[&format!("{product} == 2**12 * 3**6")]));
    assert!(matches!(space.size(), Size::Estimate(count) if count > 1e10), "{}", space.size());
    assert_eq!(distinct_samples(&space, 20).len(), 20);
    assert_eq!(space.iter().take(50).filter(|config| space.contains(config)).collect::<BTreeSet<_>>().len(), 50);
}

#[test]
fn an_estimate_is_close() {
    let space = build(spec("abcdefgh", "range(40)", &["a + b + c + d + e + f + g + h <= 155"]));
    let share = space.size().as_f64() / 40f64.powi(8);
    assert!((0.44..0.55).contains(&share), "{share}");
}

#[test]
fn an_empty_space_names_its_obstacle() {
    for (constraint, raises) in [("a * b > 100", false), ("N < 0", false), ("a < 'two'", true)] {
        let space = build(spec("ab", "range(5)", &["a <= 4", constraint]));
        assert_eq!((space.size(), space.iter().count()), (Size::Exact(0), 0));
        assert_eq!(space.sample(&mut ChaCha8Rng::seed_from_u64(1)), None);
        let blocking_constraint = space.blocking_constraint().unwrap();
        assert_eq!(
            (blocking_constraint.constraint.as_str(), blocking_constraint.error.is_some()),
            (constraint, raises)
        );
    }
}

#[test]
fn no_parameters_make_one_configuration() {
    assert_eq!(build(spec("", "[]", &[])).iter().collect::<Vec<_>>(), [Config::from_iter([])]);
}

#[test]
fn a_misspelt_name_is_an_error_and_not_an_empty_space() {
    let error = Space::build(&Arc::new(spec("ab", "[1]", &["a > 0", "a or z"])), &sizes()).unwrap_err();
    assert!(matches!(error, SpaceError::Constraint { index: 1, .. }), "{error}");
}

#[test]
fn entries_are_the_space_and_are_stored_compactly() {
    let all = spec("abcdefghijklmno", "range(3)", &[]);
    let entries: Vec<Config> = build(all.clone()).iter().step_by(2).take(18_000).collect();
    let recorded = SpaceSpec { entries: Some(entries.clone()), ..all };
    let json = serde_json::to_string(&recorded).unwrap();
    assert!(json.len() < 80_000, "{}", json.len());
    assert_eq!(serde_json::from_str::<SpaceSpec>(&json).unwrap(), recorded);

    let space = build(recorded);
    assert_eq!(space.iter().collect::<Vec<_>>(), entries);
    assert!(space.contains(&entries[7]) && !space.contains(&Config([2; 15].into())));
}

#[test]
fn damaged_entries_are_refused() {
    for entries in [r#"[8], "rows": "!""#, r#"[8], "rows": "AgE=""#, r#"[16], "rows": "AQ==""#, r#"[200], "rows": """#]
    {
        let json = format!(r#"{{"parameters": [], "constraints": [], "entries": {{"bits": {entries}}}}}"#);
        assert!(serde_json::from_str::<SpaceSpec>(&json).unwrap_err().to_string().contains("the entries are"));
    }
}

#[test]
fn an_unlisted_space_has_the_same_configurations() {
    let parameter = |name: &str| Parameter { name: name.into(), values: (1..=16).map(Value::Int).collect() };
    for constraint in ["a * b * c <= M", "a * b * c == M", "a * b * c < 0"] {
        let parameters = ["a", "b", "c", "d"].map(parameter).into();
        let spec = Arc::new(SpaceSpec { parameters, constraints: vec![constraint.into()], entries: None });
        let sizes = [("M".to_owned(), Value::Int(60))].into();
        let (listed, unlisted) = (Space::build(&spec, &sizes).unwrap(), Space::build_unlisted(&spec, &sizes).unwrap());
        assert!(listed.iter().eq(unlisted.iter()), "{constraint}");
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let samples: Vec<_> = (0..50).filter_map(|_| unlisted.sample(&mut rng)).collect();
        assert!(samples.iter().all(|config| listed.contains(config) && unlisted.contains(config)));
        assert_eq!(samples.is_empty(), listed.listed_len() == Some(0));
    }
}
