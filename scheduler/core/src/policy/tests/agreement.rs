use tunefleet_common::ids::MeasurerId;
use tunefleet_common::round::MeasurerName;

use super::*;
use crate::policy::{agreement, reuse};

fn id(number: u64) -> MeasurerId {
    MeasurerId(format!("{number:032x}").parse().unwrap())
}

fn switch_to(campaign: &mut Campaign, number: u64) {
    let measurer = Some(MeasurerName { id: id(number), host: format!("host-{number}"), slot: 0 });
    campaign.apply(Fact::Measurer { task: campaign.tasks[0].spec.id, measurer }).unwrap();
}

/// The factor that measurer 0 needs, after its trials of 1 ms took these times on two peers in turn.
fn correction(peers_ms: &[f64]) -> Option<f64> {
    let mut campaign = campaign(&[1.0], |_| {});
    switch_to(&mut campaign, 0);
    run_round(&mut campaign, 0, vec![1.0; peers_ms.len()]);
    for (trial, &time_ms) in peers_ms.iter().enumerate() {
        switch_to(&mut campaign, 1 + trial as u64 % 2);
        let (task, measurement) = (campaign.tasks[0].spec.id, measurement(Some(time_ms)));
        campaign.apply(Fact::CrossChecked { task, trial, measurement }).unwrap();
    }
    let lane = campaign.measurers.values().next().unwrap();
    agreement::bias(lane, &lane.records[&id(0)]).map(|bias| bias.factor)
}

#[test]
fn a_measurer_is_corrected_after_four_like_gaps_with_two_peers() {
    assert_close(correction(&[1.25; 4]).unwrap(), 0.8);
    assert_eq!(correction(&[1.25; 3]), None);
    assert_eq!((correction(&[1.08; 4]), correction(&[1.08; 5]).is_some()), (None, true), "near the tolerance");
    assert_eq!(correction(&[1.04; 5]), None, "within the tolerance");
    assert_eq!(correction(&[1.25, 1.0, 1.25, 1.0, 1.25]), None, "only one peer differs");
}

#[test]
fn reused_results_have_moved_if_two_are_off_or_one_is_far_off() {
    let campaign = tuned([1.0; 3]);
    let moved = |again: [Option<f64>; 3]| {
        let results: Vec<_> = first_task(&campaign).trial_indices().zip(again.map(measurement)).collect();
        reuse::moved(first_task(&campaign), &results)
    };
    assert_eq!(moved([1.05, 0.95, 1.15].map(Some)), None);
    assert_eq!(moved([1.0, 1.16, 1.15].map(Some)), Some(1));
    assert_eq!(moved([1.0, 1.0, 1.3].map(Some)), Some(2));
    assert_eq!(moved([None, Some(1.0), Some(1.0)]), Some(0));
}
