//! The search of a family and its selector, on a made-up tiled kernel.

use std::collections::HashSet;
use std::sync::Arc;

use tunefleet_common::expr::Expr;
use tunefleet_common::space::Space;
use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::{Config, Parameter, Value, Values};
use tunefleet_search::selector::{Fit, Rule, Selection, TunedShape, select};
use tunefleet_search::{Compilation, FamilySearch, Member, MemberHistory, Observation};

fn space_with(tiles: &[i64], constraints: &[&str]) -> Arc<SpaceSpec> {
    let parameter = |name: &str, values: &[i64]| Parameter {
        name: name.to_owned(),
        values: values.iter().copied().map(Value::Int).collect(),
    };
    let parameters = vec![parameter("idle", &[0, 1]), parameter("stages", &[1, 2, 3, 4, 5]), parameter("tile", tiles)];
    Arc::new(SpaceSpec {
        parameters,
        constraints: constraints.iter().map(|&text| text.into()).collect(),
        entries: None,
    })
}

fn member(m: i64) -> Member {
    let space = space_with(&[8, 16, 32, 64, 128, 256, 512], &[]);
    Member { sizes: [("M".to_owned(), Value::Int(m))].into(), space, origin: 0 }
}

/// `count` sizes from 16 up to 16,384.
fn members(count: i32) -> Vec<Member> {
    (0..count).map(|step| member((16.0 * 1024_f64.powf(f64::from(step) / f64::from(count - 1))) as i64)).collect()
}

/// The best tile grows with `M`. Large tiles with many stages fail, and `idle` does nothing.
fn time_ms(sizes: &Values, config: &Values) -> Option<f64> {
    let number = |value: &Value| value.as_f64().unwrap_or(0.0);
    let (m, tile, stages) = (number(&sizes["M"]), number(&config["tile"]), number(&config["stages"]));
    let penalty = 0.15 * (tile / (2.0 * m.sqrt())).log2().powi(2) + 0.03 * (stages - 3.0).powi(2);
    (tile * stages <= 1024.0).then_some(m * (1.0 + penalty))
}

fn time_of(member: &Member, config: &Config) -> Option<f64> {
    time_ms(&member.sizes, &config.values(&member.space.parameters))
}

fn configs_of(member: &Member) -> Vec<Config> {
    Space::build(&member.space, &member.sizes).expect("the space is well formed").iter().collect()
}

fn optimum_ms(member: &Member) -> f64 {
    configs_of(member).iter().filter_map(|config| time_of(member, config)).fold(f64::INFINITY, f64::min)
}

fn all_results(member: &Member) -> Vec<Observation> {
    configs_of(member).into_iter().map(|config| Observation { time_ms: time_of(member, &config), config }).collect()
}

struct Tuning {
    members: Vec<Member>,
    search: FamilySearch,
    histories: Vec<MemberHistory>,
}

impl Tuning {
    fn new(members: Vec<Member>, guides: Vec<(Member, Vec<Observation>)>, seed: u64) -> Self {
        let histories = vec![MemberHistory::default(); members.len()];
        Self { search: FamilySearch::new(members.clone(), guides, seed), members, histories }
    }

    /// Measures the member's next configuration, and returns its time over the optimum.
    fn step(&mut self, member: usize) -> f64 {
        let config = self.search.propose(member, 1).expect("the space is well formed").configs.remove(0);
        let time_ms = time_of(&self.members[member], &config);
        self.histories[member].results.push(Observation { config, time_ms });
        self.search.update(member, self.histories[member].clone());
        time_ms.unwrap_or(f64::INFINITY) / optimum_ms(&self.members[member])
    }
}

#[test]
fn a_shapes_first_trial_is_near_its_optimum_once_other_sizes_are_explored() {
    let firsts = |seed| {
        let mut tuning = Tuning::new(members(21), Vec::new(), seed);
        (0..48).for_each(|trial| _ = tuning.step([10, 2, 18, 6, 14, 20][trial % 6]));
        [4, 8, 12, 16].map(|member| tuning.step(member))
    };
    let ratios: Vec<f64> = (0..4).flat_map(firsts).collect();
    // The next tile is 15% slower than the best.
    assert!(ratios.iter().sum::<f64>() / 16.0 < 1.06, "{ratios:?}");
}

#[test]
fn guides_from_elsewhere_make_the_very_first_trial_good() {
    let guide = |m| (Member { origin: 1, ..member(m) }, all_results(&member(m)));
    let mut tuning = Tuning::new(vec![member(64), member(4096)], [32, 128, 2048, 8192].map(guide).into(), 1);
    let firsts = [tuning.step(0), tuning.step(1)];
    assert!(firsts.iter().all(|&ratio| ratio < 1.2), "{firsts:?}");
}

#[test]
fn a_strong_result_raises_the_forecast_of_a_neighbour_that_lacks_it() {
    let mut tuning = Tuning::new(vec![member(1000), member(1100), member(1200)], Vec::new(), 1);
    let results = all_results(&member(1000));
    let slow = results.iter().find(|result| *result.config.0 == [0, 0, 1]).expect("it is in the space");
    let strong = results.iter().find(|result| *result.config.0 == [0, 2, 3]).expect("it is in the space");
    for (member, results) in [results.clone(), vec![slow.clone()], vec![strong.clone()]].into_iter().enumerate() {
        tuning.search.update(member, MemberHistory { results, ..MemberHistory::default() });
    }
    let forecasts = tuning.search.forecasts(&[1.0; 3]);
    let gain = |member| forecasts.iter().find(|one| one.member == member).and_then(|one| one.gain).unwrap();
    assert!(gain(1) > 0.2 && gain(2) < 0.03 && gain(0) == 0.0, "{forecasts:?}");
    assert!(tuning.step(1) < 1.05);
}

#[test]
fn the_most_typical_shape_goes_first() {
    let forecasts = Tuning::new(members(9), Vec::new(), 1).search.forecasts(&[1.0; 9]);
    assert_eq!(forecasts.iter().map(|one| (one.member, one.gain)).collect::<Vec<_>>(), [(4, None)]);
}

#[test]
fn members_with_other_values_and_constraints_get_each_of_their_own_configurations_once() {
    let with = |m, tiles: &[i64]| Member { space: space_with(tiles, &["tile <= M"]), ..member(m) };
    let members = vec![with(20, &[8, 16, 32]), with(100, &[12, 16, 48, 64, 96, 128]), with(4000, &[64, 512])];
    let (mut tuning, mut proposed) = (Tuning::new(members.clone(), Vec::new(), 1), vec![HashSet::new(); 3]);
    for member in (0..3).cycle().take(3 * 20) {
        let proposal = tuning.search.propose(member, 3).unwrap();
        assert!(proposal.configs.iter().all(|config| proposed[member].insert(config.clone())));
        assert_eq!(proposal.exhausted, proposed[member].len() == configs_of(&members[member]).len());
        // The batch stays open, and the last one is measured but for a compilation that is cut off.
        let history = &mut tuning.histories[member];
        let mut settled = std::mem::replace(&mut history.open, proposal.configs);
        history.compilations.extend(settled.pop().map(|config| Compilation { config, seconds: 10.0 }));
        let result = |config| Observation { time_ms: time_of(&members[member], &config), config };
        history.results.extend(settled.into_iter().map(result));
        tuning.search.update(member, history.clone());
        tuning.search.forecasts(&[1.0; 3]);
    }
    for (member, proposed) in members.iter().zip(proposed) {
        assert_eq!(proposed, configs_of(member).into_iter().collect());
    }
}

#[test]
fn absurd_sizes_times_and_weights_give_finite_forecasts() {
    let sizes = [Value::Int(i64::MAX), Value::Int(i64::MIN), Value::Int(0), Value::Float(1e308), Value::Float(1e-308)];
    let odd = |size: Value| Member { sizes: [("M".to_owned(), size)].into(), ..member(1) };
    let members: Vec<Member> = sizes.into_iter().map(odd).collect();
    let mut tuning = Tuning::new(members.clone(), Vec::new(), 1);
    for (trial, member) in (0..5).cycle().take(40).enumerate() {
        let config = tuning.search.propose(member, 1).unwrap().configs.remove(0);
        let time_ms = [Some(f64::MAX), Some(f64::MIN_POSITIVE), None, Some(1.0)][trial % 4];
        tuning.histories[member].results.push(Observation { config, time_ms });
        tuning.search.update(member, tuning.histories[member].clone());
        let forecasts = tuning.search.forecasts(&[1e15, 1e-12, 1.0, 1e15, 0.0]);
        assert!(forecasts.iter().filter_map(|one| one.gain).all(f64::is_finite), "{forecasts:?}");
    }
    let shapes: Vec<_> =
        members.iter().zip(tuning.histories).map(|(one, history)| tuned(one, history.results)).collect();
    let selection = select(&shapes, 3).unwrap();
    members.iter().for_each(|member| _ = pick(&selection, &member.sizes));
}

fn tuned(member: &Member, results: Vec<Observation>) -> TunedShape {
    let (sizes, space) = (member.sizes.clone(), Arc::clone(&member.space));
    TunedShape {
        weight: 1.0 / sizes["M"].as_f64().unwrap_or(1.0).abs().max(1.0),
        sizes,
        other_sizes: Values::new(),
        space,
        results,
    }
}

fn pick<'a>(selection: &'a Selection, sizes: &Values) -> &'a Values {
    let mut rule = &selection.rule;
    loop {
        match rule {
            Rule::Leaf(ranking) => return &selection.configs[ranking[0]],
            Rule::Split { test, then, otherwise } => {
                let holds = Expr::parse(test).and_then(|test| test.holds(sizes)).expect("the test is an expression");
                rule = if holds { then } else { otherwise };
            }
        }
    }
}

#[test]
fn the_rule_serves_unseen_sizes_about_as_well_as_it_says() {
    let mut tuning = Tuning::new(members(20), Vec::new(), 1);
    (0..120).for_each(|trial| _ = tuning.step(trial * 7 % 20));
    let shapes: Vec<_> =
        tuning.members.iter().zip(tuning.histories).map(|(one, history)| tuned(one, history.results)).collect();
    for (max_configs, max_loss) in [(1, 0.8), (3, 0.12), (8, 0.04)] {
        let selection = select(&shapes, max_configs).unwrap();
        let ratio = |one: &Member| time_ms(&one.sizes, pick(&selection, &one.sizes)).unwrap() / optimum_ms(one);
        let loss = members(47).iter().map(ratio).sum::<f64>() / 47.0 - 1.0;
        assert!(selection.configs.len() <= max_configs && loss < max_loss, "{max_configs}: {loss}");
        let expected = selection.unseen_loss.unwrap();
        assert!((expected - loss).abs() < 0.05 + 0.4 * loss, "{max_configs}: expected {expected}, found {loss}");
        assert!(selection.losses_by_count.is_sorted_by(|fewer, more| fewer >= more));
        assert_eq!(selection.importances.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["tile", "stages", "idle"]);
    }
}

#[test]
fn a_selection_covers_every_shape_and_tells_failures_from_constraints() {
    let member = |m| Member { space: space_with(&[8, 512], &["tile <= M"]), ..member(m) };
    let result = |tile, time_ms| Observation { config: [0, 0, tile].into_iter().collect(), time_ms };
    let shapes = [
        TunedShape { weight: 1e-9, ..tuned(&member(16), vec![result(0, Some(1.0))]) },
        tuned(&member(1024), vec![result(0, None), result(1, Some(2.0))]),
        tuned(&member(2048), vec![result(0, Some(6.0)), result(1, Some(3.0))]),
    ];
    let selection = select(&shapes, 8).unwrap();
    assert_eq!(
        selection.configs.iter().map(|config| &config["tile"]).collect::<Vec<_>>(),
        [&Value::Int(512), &Value::Int(8)]
    );
    let measured = |ratio| Fit::Measured { ratio };
    assert_eq!(
        selection.fits,
        [[Fit::Invalid, measured(1.0)], [measured(1.0), Fit::Fails], [measured(1.0), measured(2.0)]]
    );
    assert_eq!(selection.unseen_loss, None);
    assert!(select(&[tuned(&member(16), vec![result(0, None)])], 8).is_none() && select(&[], 8).is_none());
}

#[test]
fn a_rule_may_ask_for_a_text_whatever_it_holds() {
    let kinds = ["it's", "back\\slash\n"];
    let shape = |place: usize| {
        let result = |tile: u32| Observation {
            config: [0, 0, tile].into_iter().collect(),
            time_ms: Some(if tile as usize == place { 1.0 } else { 2.0 }),
        };
        let mut shape = tuned(&member(64), vec![result(0), result(1)]);
        shape.sizes.insert("KIND".to_owned(), Value::Text(kinds[place].to_owned()));
        shape
    };
    let shapes = [shape(0), shape(1)];
    let selection = select(&shapes, 2).unwrap();
    assert_eq!(shapes.map(|shape| pick(&selection, &shape.sizes)["tile"].clone()), [Value::Int(8), Value::Int(16)]);
}

#[test]
fn many_sizes_that_follow_from_others_do_not_hide_the_one_that_matters() {
    let shape = |(m, is_wide): (i64, bool)| {
        let result = |tile: u32| Observation {
            config: [0, 0, tile].into_iter().collect(),
            time_ms: Some(if tile == u32::from(is_wide) { 1.0 } else { 2.0 }),
        };
        let mut shape = tuned(&member(m), vec![result(0), result(1)]);
        shape.sizes.extend((1..=20).map(|stride| (format!("STRIDE_{stride}"), Value::Int(stride * m * m))));
        shape.sizes.insert("WIDE".to_owned(), Value::Bool(is_wide));
        shape
    };
    let shapes = [(64, false), (64, true), (256, false), (256, true), (1024, false), (1024, true)].map(shape);
    let selection = select(&shapes, 2).unwrap();
    let tiles = [false, true].map(|is_wide| pick(&selection, &shape((128, is_wide)).sizes)["tile"].clone());
    assert_eq!(tiles, [Value::Int(8), Value::Int(16)]);
}

#[test]
fn a_lone_default_loses_to_what_wins_on_the_neighbours_and_shows_no_loss_to_estimate() {
    let lone = |m| tuned(&member(m), all_results(&member(m))[..1].to_vec());
    let explored = |m| tuned(&member(m), all_results(&member(m)));
    let shapes = [lone(1024), lone(1040), lone(1056), lone(1072), explored(992), explored(1120)];
    let selection = select(&shapes, 4).unwrap();
    assert_eq!(pick(&selection, &shapes[0].sizes)["tile"], Value::Int(64));
    assert!(matches!(selection.fits[0][0], Fit::Predicted { ratio } if ratio < 0.7), "{:?}", selection.fits);
    assert_eq!(selection.unseen_loss, None);
}
