use tunefleet_common::spec::Patience;

use super::*;
use crate::fact::{RetireReason, StopReason, TaskState};
use crate::policy::gain::GainEstimate;
use crate::policy::objective::ObjectiveSummary;
use crate::policy::{patience, stop};

fn task_patience(campaign: &Campaign, share: f64) -> Option<u64> {
    let task = first_task(campaign);
    patience::of_task(task, share, GainEstimate::of(task, campaign.spec.policy.search), &campaign.spec)
}

fn stop_reason(campaign: &Campaign, patience: Option<u64>) -> Option<StopReason> {
    stop::due(campaign, &ObjectiveSummary::of(campaign), patience)
}

fn stall(campaign: &mut Campaign) {
    let (task, state) = (first_task(campaign).spec.id, TaskState::Retired(RetireReason::Stalled));
    campaign.apply(Fact::Task { task, state }).unwrap();
}

#[test]
fn the_threshold_falls_with_the_number_of_tasks_and_never_to_zero() {
    assert_close(patience::min_useful_gain(&campaign(&[1.0; 4], |_| {}).spec), 1e-5);
    assert_close(patience::min_useful_gain(&campaign(&[1.0], |spec| spec.stop.min_gain = 0.0).spec), 4e-6);
}

#[test]
fn auto_patience_lasts_until_the_gain_meets_the_threshold_and_a_stalled_task_needs_more() {
    // One result: s = 0.665 and n = 5, so k = √(share · s · n / θ) − n with θ = 0.00004.
    let mut campaign = tuned([1.0]);
    assert_eq!([1.0, 0.25, 1e-9].map(|share| task_patience(&campaign, share)), [Some(284), Some(140), Some(4)]);
    stall(&mut campaign);
    assert_eq!(task_patience(&campaign, 1.0), Some(231));
}

#[test]
fn a_dead_end_has_32_trials_however_much_it_weighs() {
    let campaign = tuned([1.0; 8]);
    assert!(patience::is_dead_end(first_task(&campaign), &campaign.spec));
    assert_eq!(task_patience(&campaign, 1.0), Some(32));
    let varied = tuned([1.0, 1.2].repeat(4));
    assert!(task_patience(&varied, 1.0) > Some(32));
}

#[test]
fn a_task_with_no_valid_result_always_has_a_limit() {
    for (setting, round_size, failing, working) in [
        (Patience::Trials(7), None, 7, Some(7)),
        (Patience::Off, None, 256, None),
        (Patience::Auto, None, 64, Some(284)),
        (Patience::Auto, Some(64), 256, Some(284)),
    ] {
        let mut campaign =
            campaign(&[1.0], |spec| (spec.stop.task_patience, spec.policy.round_size) = (setting, round_size));
        assert_eq!(task_patience(&campaign, 0.0), Some(failing));
        run_round(&mut campaign, 0, [1.0]);
        assert_eq!(task_patience(&campaign, 1.0), working);
    }
}

#[test]
fn a_campaigns_auto_patience_grows_with_its_tasks_and_outlasts_a_useful_trial() {
    assert_eq!(stop::patience(&campaign(&[1.0; 10], |_| {}), 0.0), Some(500));
    let campaign = tuned([1.0; 300]);
    assert_eq!([0.0, 0.001].map(|gain| stop::patience(&campaign, gain)), [Some(200), Some(301)]);
}

#[test]
fn a_campaign_does_not_stall_before_every_task_is_tried() {
    let mut campaign = campaign(&[1.0, 1.0], |_| {});
    run_round(&mut campaign, 0, [1.0; 5]);
    assert_eq!(stop_reason(&campaign, Some(3)), None);
    run_round(&mut campaign, 1, [1.0]);
    assert_eq!(stop_reason(&campaign, Some(3)), Some(StopReason::Stalled));
}

#[test]
fn a_met_target_is_named_before_a_spent_budget_and_that_before_retirement() {
    for (target_ms, trials, reason) in
        [(1.0, 1, StopReason::Target), (0.5, 1, StopReason::Budget), (0.5, 2, StopReason::AllRetired)]
    {
        let mut campaign = campaign(&[1.0], |spec| {
            spec.models.insert("model".to_owned(), Model { target_ms: Some(target_ms) });
            spec.budget.trials = Some(trials);
        });
        run_round(&mut campaign, 0, [1.0]);
        stall(&mut campaign);
        assert_eq!(stop_reason(&campaign, Some(0)), Some(reason));
    }
}
