use super::*;
use crate::policy::{finals, spot_check as schedule};
use crate::state::{TimedTrial, TrialIndex};

/// A task whose first trial is its default.
fn with_default(times_ms: impl IntoIterator<Item = f64>) -> Campaign {
    let mut campaign = campaign(&[1.0], |spec| spec.tasks[0].default = Some(config(0)));
    run_round(&mut campaign, 0, times_ms);
    campaign
}

#[test]
fn noise_is_two_standard_errors_or_the_drift_and_is_capped() {
    let mut campaign = tuned([1.0; 2]);
    let timing = |spread| Timing { time_ms: 1.0, spread, samples: 4, clock_mhz: None };
    assert_close(noise::between(first_task(&campaign), timing(0.03), timing(0.04)), 0.05);
    assert_close(noise::between(first_task(&campaign), timing(9.0), timing(9.0)), 0.25);
    (0..2).for_each(|trial| spot_check(&mut campaign, trial, 0.1_f64.exp()));
    assert_close(noise::between(first_task(&campaign), timing(0.03), timing(0.04)), 0.1);
    assert_close(noise::side_by_side(first_task(&campaign), timing(0.03), timing(0.04)), 0.05);
}

#[test]
fn small_gains_add_up_to_a_real_one() {
    let campaign = tuned([1.0, 0.994, 0.988, 0.982]);
    let gains: Vec<bool> = first_task(&campaign).history.iter().map(|trial| trial.gain).collect();
    assert_eq!(gains, [true, false, true, false]);
}

#[test]
fn spot_checks_come_at_each_doubling_and_sooner_once_one_differs() {
    for (second_ms, interval) in [(1.0, 16), (1.1, 4)] {
        let mut campaign = tuned([2.0; 15]);
        assert_eq!(schedule::due(first_task(&campaign), 0.01), None);
        run_round(&mut campaign, 0, [1.0]);
        assert_eq!(schedule::due(first_task(&campaign), 0.01), Some(&config(15)));
        spot_check(&mut campaign, 15, second_ms);
        run_round(&mut campaign, 0, vec![1.5; interval - 1]);
        assert_eq!(schedule::due(first_task(&campaign), 0.01), None);
        run_round(&mut campaign, 0, [3.0]);
        assert_eq!(schedule::due(first_task(&campaign), 0.01), Some(&config(16)), "the fastest that is unchecked");
    }
}

#[test]
fn the_finals_hold_the_best_the_runner_up_close_rivals_and_the_default() {
    let finalists = |times_ms: &[f64]| -> Vec<usize> {
        let campaign = with_default(times_ms.iter().copied());
        finals::finalists(first_task(&campaign)).into_iter().map(TrialIndex::get).collect()
    };
    assert_eq!(finalists(&[9.0, 1.04, 1.03, 1.02, 1.01, 1.0]), [5, 4, 3, 2, 0]);
    assert_eq!(finalists(&[9.0, 1.0, 2.0, 2.1]), [1, 2, 0]);
}

#[test]
fn the_fastest_finalist_wins_unless_an_incumbent_ties() {
    // Trial 0 is the default and trial 1 the best before the finals. The noise is 2.8%.
    let campaign = with_default([2.0, 1.0, 1.05]);
    let winner = |times_ms: [f64; 3]| {
        let result = |(trial, time_ms)| TimedTrial {
            trial: TrialIndex::new(trial),
            timing: Timing { time_ms, spread: 0.02, samples: 4, clock_mhz: None },
        };
        let results: Vec<TimedTrial> = times_ms.into_iter().enumerate().map(result).collect();
        finals::winner(first_task(&campaign), &results).map(TrialIndex::get)
    };
    assert_eq!(winner([2.0, 1.1, 1.0]), Some(2));
    assert_eq!(winner([2.0, 1.02, 1.0]), Some(1));
    assert_eq!(winner([1.02, 1.01, 1.0]), Some(0));
}

#[test]
fn a_finalist_that_its_measurer_did_not_audit_wins_no_tie() {
    // The task's trials scattered so widely that its noise alone would call 10% a tie.
    let mut campaign = with_default([2.0, 1.0]);
    let (round, task) = (RoundId::new(0, 0), first_task(&campaign).spec.id);
    let verdict = Verdict::Timed(Timing { spread: 0.5, samples: 5, ..exact(1.05) });
    campaign.apply(Fact::Issued { round, task, purpose: Purpose::Trials, configs: vec![config(2)] }).unwrap();
    let measurement = Measurement::new(verdict, 0.0, 0.0);
    campaign.apply(Fact::Settled { task, config: config(2), measurement, gain: false }).unwrap();
    let winner = |incumbent_ms| {
        let result =
            |trial, ms| TimedTrial { trial: TrialIndex::new(trial), timing: Timing { samples: 31, ..exact(ms) } };
        finals::winner(first_task(&campaign), &[result(1, incumbent_ms), result(2, 1.0)]).map(TrialIndex::get)
    };
    assert_eq!([1.04, 1.1].map(winner), [Some(1), Some(2)]);
}
