use tunefleet_common::spec::SearchKind;

use super::*;
use crate::policy::gain::GainEstimate;

fn estimate(campaign: &Campaign) -> GainEstimate {
    GainEstimate::of(first_task(campaign), SearchKind::Auto)
}

/// Twelve equal times: the least base, faded by a stall of eleven trials. With the prior trials, `n` is 16.
const FLAT_SCALE: f64 = 0.002 / (1.0 + 11.0 / 256.0);

#[test]
fn a_task_with_one_result_expects_the_most_of_every_term() {
    assert_close(estimate(&tuned([1.0])).after(0), (0.04 + 0.25 * 0.5 + 0.5) / 5.0);
}

#[test]
fn a_flat_task_expects_only_the_least_base() {
    assert_close(estimate(&tuned([1.0; 12])).after(0), FLAT_SCALE / 16.0);
}

#[test]
fn a_late_gain_raises_the_base_the_progress_and_the_spacing() {
    let campaign = tuned([1.0; 11].into_iter().chain([0.8]));
    let gap = -0.8_f64.ln();
    let (base, progress, spacing) = (0.1 * gap * 11.0 / 12.0, 0.2, gap / 8.0);
    assert_close(estimate(&campaign).after(0), (base + 0.25 * progress + spacing) / 16.0);
}

#[test]
fn as_many_fruitless_trials_again_quarter_the_gain() {
    let estimate = estimate(&tuned([1.0; 12]));
    assert_close(estimate.after(16), estimate.after(0) / 4.0);
    assert_eq!(estimate.trials_until(1.001 * estimate.after(16)), 16);
    assert_eq!(estimate.trials_until(2.0 * estimate.after(0)), 0);
}

#[test]
fn a_forecast_counts_only_under_the_search_that_made_it() {
    let mut campaign = tuned([1.0; 12]);
    campaign.apply(Fact::Forecast { task: first_task(&campaign).spec.id, gain: 0.01 }).unwrap();
    assert_close(estimate(&campaign).after(0), 0.16_f64.powf(0.7) * FLAT_SCALE.powf(0.3) / 16.0);
    assert_close(GainEstimate::of(first_task(&campaign), SearchKind::Random).after(0), FLAT_SCALE / 16.0);
}

#[test]
fn drift_discounts_a_small_gain() {
    let mut campaign = tuned([1.0; 12]);
    (0..2).for_each(|trial| spot_check(&mut campaign, trial, 0.06_f64.exp()));
    assert_close(estimate(&campaign).after(0), FLAT_SCALE.powi(2) / FLAT_SCALE.hypot(0.02) / 16.0);
}

#[test]
fn a_gain_at_a_lower_clock_counts_once_and_a_swinging_clock_gives_none() {
    let mut campaign = campaign(&[1.0], |_| {});
    let results = [(2.0, 1500), (2.5, 1200), (2.2, 1200), (2.1, 1500), (2.2, 1200), (1.9, 1500)];
    let gains: Vec<bool> = (0..)
        .zip(results)
        .map(|(trial, (time_ms, clock_mhz))| {
            let timing = Timing { clock_mhz: std::num::NonZeroU32::new(clock_mhz), ..exact(time_ms) };
            let (task, round) = (campaign.tasks[0].spec.id, RoundId::new(0, 0));
            let gain = noise::is_gain(first_task(&campaign), timing, 0.01);
            let measurement = Measurement::new(Verdict::Timed(timing), DEVICE_SECONDS, COMPILE_SECONDS);
            let facts = [
                Fact::Issued { round, task, purpose: Purpose::Trials, configs: vec![config(trial)] },
                Fact::Settled { task, config: config(trial), measurement, gain },
                Fact::Closed { round, lost: false },
            ];
            facts.into_iter().try_for_each(|fact| campaign.apply(fact)).unwrap();
            gain
        })
        .collect();
    assert_eq!(gains, [true, false, true, false, false, true]);
}
