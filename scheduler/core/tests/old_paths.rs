//! Programs that use the earlier names of public items still compile, and get the same answers.

use std::time::Duration;

use tunefleet_common::ids::TaskId;
use tunefleet_common::outcome::Timing;
use tunefleet_core::state::{Campaign, Campaigns, Task};
use tunefleet_core::view::{Cause, Report, words};
use tunefleet_core::{CommandError, Done, MEASURER_SILENCE, Scheduler};

const _: fn(&Campaign, TaskId) -> Option<usize> = Campaign::position;
const _: fn(&Task, usize) -> Option<Timing> = Task::latest_timing;
const _: fn(&Task, usize) -> Option<&str> = Task::toolchain;
const _: fn(&Task) -> Vec<(usize, Timing)> = Task::ranking;
const _: fn(Report) -> Vec<Cause> = |report| report.failures;

#[test]
fn the_old_names_work() {
    let mut scheduler = Scheduler::new(Campaigns::default(), 0, Duration::ZERO);
    scheduler.recall_rounds();
    assert!(matches!(scheduler.report("none"), Err::<Report, _>(CommandError::NotFound(_))));
    assert_eq!(serde_json::to_string(&Done::Created).unwrap(), r#""created""#);
    assert_eq!(MEASURER_SILENCE, Duration::from_secs(12));
    assert_eq!(words::count(2, "trial"), "2 trials");
}
