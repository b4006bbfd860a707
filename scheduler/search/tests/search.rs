//! Searches on made-up landscapes.

mod landscape;

use std::collections::HashSet;
use std::sync::Arc;

use landscape::{Tuning, bowl, grid, kernel_like, kernel_time, parameter, space_of};
use tunefleet_common::spec::SearchKind;
use tunefleet_common::value::{Config, Value, Values};
use tunefleet_search::{Ask, Compilation, Observation, Relative};

const KINDS: [SearchKind; 3] = [SearchKind::Auto, SearchKind::Random, SearchKind::Exhaustive];
const SEEDS: u64 = 6;

/// The mean, over seeds, of the best time after `trials`. The optimum of each landscape is 1.
fn mean_best(trials: usize, start: impl Fn(u64) -> Tuning) -> f64 {
    (0..SEEDS).map(|seed| start(seed).run(trials, 1).best_ms()).sum::<f64>() / SEEDS as f64
}

fn with_relatives(seed: u64, relatives: &[Relative]) -> Tuning {
    Tuning { relatives: relatives.to_vec(), ..Tuning::new(SearchKind::Auto, kernel_like(), seed, kernel_time) }
}

#[test]
fn each_configuration_comes_once_and_the_end_is_announced() {
    for (kind, batch) in KINDS.into_iter().flat_map(|kind| [(kind, 1), (kind, 7), (kind, 500)]) {
        let mut tuning = Tuning::new(kind, space_of(grid(3, 5), &["p0 <= p1"]), 1, bowl);
        let (mut open, mut proposed) = (Vec::<Config>::new(), HashSet::new());
        loop {
            let proposal = tuning.search.ask(Ask { count: batch, open: &open, relatives: &[] });
            assert!(proposal.configs.iter().all(|config| tuning.space.contains(config)));
            assert!(proposal.configs.iter().all(|config| proposed.insert(config.clone())), "{kind:?} repeats");
            assert_eq!(proposal.exhausted, proposed.len() == 75, "{kind:?}");
            if proposal.exhausted {
                break;
            }
            assert_eq!(proposal.configs.len(), batch);
            std::mem::replace(&mut open, proposal.configs).into_iter().for_each(|config| tuning.measure(config));
        }
    }
}

#[test]
fn a_restart_repeats_nothing_that_is_told_or_open() {
    for kind in KINDS {
        let start = || Tuning::new(kind, space_of(grid(3, 4), &[]), 5, bowl);
        let before = start().run(40, 1).configs();
        let mut after = start();
        before[..35].iter().for_each(|config| after.measure(config.clone()));
        let rest = after.search.ask(Ask { count: 100, open: &before[35..], relatives: &[] });
        assert!(rest.exhausted);
        assert_eq!(rest.configs.len(), 24);
        assert!(rest.configs.iter().all(|config| !before.contains(config)), "{kind:?}");
    }
}

#[test]
fn the_smallest_spaces_end_cleanly() {
    for kind in KINDS {
        for (spec, size) in
            [(space_of(vec![], &[]), 1), (space_of(grid(2, 1), &[]), 1), (space_of(grid(1, 3), &["p0 > 9"]), 0)]
        {
            let mut tuning = Tuning::new(kind, spec, 1, bowl);
            assert!(tuning.search.ask(Ask { count: 0, open: &[], relatives: &[] }).configs.is_empty());
            let proposal = tuning.search.ask(Ask { count: 3, open: &[], relatives: &[] });
            assert_eq!((proposal.configs.len(), proposal.exhausted), (size, true));
        }
    }
}

#[test]
fn trials_depend_on_the_seed_and_not_on_the_keys_of_relatives() {
    let relative = with_relatives(9, &[]).run(30, 1);
    let trials = |seed, key| with_relatives(seed, &[relative.as_relative(key)]).run(30, 3).configs();
    assert_eq!(trials(1, 1), trials(1, 77));
    for kind in [SearchKind::Auto, SearchKind::Random] {
        let trials = |seed| Tuning::new(kind, kernel_like(), seed, kernel_time).run(20, 1).configs();
        assert_eq!(trials(1), trials(1));
        assert_ne!(trials(1), trials(2));
    }
}

#[test]
fn transfer_is_the_same_whichever_search_fitted_the_relative_first() {
    let history = with_relatives(9, &[]).run(60, 1).history;
    let trials = |is_shared: bool| {
        let young = Relative::new(1, kernel_like(), history[..20].to_vec());
        let grown = [young.renewed(history.clone())];
        if is_shared {
            with_relatives(2, &[young]).run(3, 1);
            with_relatives(3, &grown).run(3, 1);
        }
        with_relatives(1, &grown).run(20, 1).configs()
    };
    assert_eq!(trials(true), trials(false));
    assert_ne!(trials(true), with_relatives(1, &[]).run(20, 1).configs());
}

#[test]
fn auto_beats_random_with_a_quarter_of_the_trials() {
    let best = |kind, trials| mean_best(trials, |seed| Tuning::new(kind, kernel_like(), seed, kernel_time));
    let (auto, random) = (best(SearchKind::Auto, 50), best(SearchKind::Random, 200));
    assert!(auto < 1.05 && auto < random, "{auto} against {random}");
}

#[test]
fn large_batches_still_find_the_optimum() {
    for seed in 0..SEEDS {
        let best_ms = with_relatives(seed, &[]).run(128, 16).best_ms();
        assert!(best_ms < 1.05, "{best_ms}");
    }
}

#[test]
fn a_space_too_large_to_list_is_searched() {
    let start = |kind| Tuning::new(kind, space_of(grid(6, 200), &["p0 + p1 < 300"]), 3, bowl);
    assert_eq!(start(SearchKind::Auto).space.listed_len(), None);
    let [auto, random, exhaustive] = KINDS.map(|kind| start(kind).run(100, 2));
    assert!(auto.best_ms() - 1.0 < (random.best_ms() - 1.0) / 4.0, "{} against {}", auto.best_ms(), random.best_ms());
    assert!(exhaustive.configs().is_sorted());
}

#[test]
fn auto_learns_where_configurations_fail() {
    let time = |values: &Values| bowl(values).filter(|_| values["p0"].as_f64() < Some(4.0));
    let trials = |seed| Tuning::new(SearchKind::Auto, space_of(grid(6, 12), &[]), seed, time).run(60, 1).history;
    let later = (0..SEEDS).flat_map(|seed| trials(seed).split_off(10));
    let failures = later.filter(|observation| observation.time_ms.is_none()).count();
    assert!(failures < 75, "{failures} of 300 failed, in a space where two thirds do");
}

#[test]
fn equal_times_and_nothing_but_failures_are_no_trouble() {
    for time in [(|_| None) as fn(&Values) -> Option<f64>, |_| Some(2.0)] {
        let mut tuning = Tuning::new(SearchKind::Auto, kernel_like(), 1, time).run(300, 10);
        assert_eq!(tuning.configs().iter().collect::<HashSet<_>>().len(), 300);
        let gain = tuning.ask(1).expected_gain;
        assert_eq!(gain.is_some(), tuning.best_ms().is_finite());
        assert!(gain.is_none_or(|gain| (0.0..1e-3).contains(&gain)), "{gain:?}");
    }
}

#[test]
fn the_expected_gain_falls_as_the_optimum_nears() {
    assert_eq!(with_relatives(1, &[]).ask(1).expected_gain, None);
    let [early, late] = [8, 120].map(|trials| with_relatives(1, &[]).run(trials, 1).ask(1).expected_gain.unwrap());
    assert!(early > 0.005 && late < early / 10.0, "{early}, then {late}");
}

#[test]
fn a_relative_with_other_values_and_parameters_makes_the_first_trials_good() {
    let mut spec = (*kernel_like()).clone();
    spec.parameters[0].values.drain(..2);
    spec.parameters.push(parameter("verbose", [false, true].map(Value::Bool)));
    let slower = |values: &Values| Some(40.0 * kernel_time(values)?.powf(0.8));
    let relative = [Tuning::new(SearchKind::Auto, Arc::new(spec), 7, slower).run(80, 1).as_relative(1)];
    let (warm, cold) =
        (mean_best(3, |seed| with_relatives(seed, &relative)), mean_best(12, |seed| with_relatives(seed, &[])));
    assert!(warm < 1.05 && warm < cold, "{warm} against {cold}");
}

#[test]
fn a_misleading_relative_loses_its_weight() {
    let upside_down = |values: &Values| Some(1.0 / kernel_time(values).unwrap_or(50.0));
    let relative = [Tuning::new(SearchKind::Auto, kernel_like(), 7, upside_down).run(100, 1).as_relative(1)];
    let best_ms = mean_best(70, |seed| with_relatives(seed, &relative));
    assert!(best_ms < 1.05, "{best_ms}");
}

#[test]
fn relatives_that_say_nothing_change_nothing() {
    let unrelated = Tuning::new(SearchKind::Random, space_of(grid(3, 5), &[]), 1, bowl).run(50, 1).as_relative(1);
    let damaged = vec![Observation { config: Config::from_iter([900]), time_ms: Some(1.0) }; 20];
    let damaged = Relative::new(2, kernel_like(), damaged);
    assert_eq!(
        with_relatives(1, &[unrelated, damaged]).run(20, 1).configs(),
        with_relatives(1, &[]).run(20, 1).configs()
    );
}

#[test]
fn a_limit_on_a_product_is_learned_without_shunning_the_fast_configurations_beside_it() {
    let sizes = |name| parameter(name, (3..10).map(|bits| Value::Int(1 << bits)));
    let time_ms = |values: &Values| {
        let [a, b, c] = ["a", "b", "c"].map(|name| values[name].as_f64().unwrap().log2());
        (a + b + c <= 17.0).then_some(1.0 + 0.2 * (17.0 - a - b - c) + 0.05 * ((a - 7.0).abs() + (b - 6.0).abs()))
    };
    let run = |seed| {
        Tuning::new(SearchKind::Auto, space_of(["a", "b", "c"].map(sizes).into(), &[]), seed, time_ms).run(30, 1)
    };
    let runs: Vec<Tuning> = (0..SEEDS).map(run).collect();
    let failures = runs.iter().flat_map(|run| &run.history).filter(|result| result.time_ms.is_none()).count();
    // 55% of the space fails, and the optimum lies on the limit, so some trials must probe beyond it.
    assert!(failures < 30 * SEEDS as usize / 2, "{failures}");
    assert!(runs.iter().all(|run| run.best_ms() < 1.06), "{:?}", runs.iter().map(Tuning::best_ms).collect::<Vec<_>>());
}

#[test]
fn of_two_equal_candidates_the_one_that_compiles_sooner_is_preferred() {
    let slow_ones = |slow_value: u32| {
        let count = |seed| {
            let parameters = [grid(3, 8), vec![parameter("variant", [0, 1].map(Value::Int))]].concat();
            let time_ms =
                |values: &Values| bowl(&values.clone().into_iter().filter(|(name, _)| name != "variant").collect());
            let mut tuning = Tuning::new(SearchKind::Auto, space_of(parameters, &[]), seed, time_ms);
            for _ in 0..30 {
                let config = tuning.ask(1).configs.remove(0);
                let seconds = if config.0[3] == slow_value { 60.0 } else { 1.0 };
                tuning.search.tell_compilation(Compilation { config: config.clone(), seconds });
                tuning.measure(config);
            }
            tuning.configs().iter().filter(|config| config.0[3] == slow_value).count()
        };
        (0..SEEDS).map(count).sum::<usize>()
    };
    let counts = [0, 1].map(slow_ones);
    assert!(counts.iter().all(|&count| count < 30 * SEEDS as usize * 2 / 5), "{counts:?}");
}

#[test]
fn a_compilation_that_was_cut_off_is_not_proposed_again() {
    for kind in KINDS {
        let mut tuning = Tuning::new(kind, space_of(grid(1, 3), &[]), 1, bowl);
        tuning.search.tell_compilation(Compilation { config: [1].into_iter().collect(), seconds: 10.0 });
        assert_eq!(tuning.ask(3).configs.iter().map(|config| config.0[0]).sum::<u32>(), 2, "{kind:?}");
    }
}
