use std::panic::{self, AssertUnwindSafe};

use tunefleet_common::wire::{Assignment, FromMeasurer, News};

use super::*;
use crate::worker::{self, Uplink};

/// Hands out the rounds of `queued`, and then panics.
#[derive(Default)]
struct Script {
    queued: Mutex<Vec<Round>>,
    found_empty: Mutex<Vec<Lane>>,
}

impl Uplink for Script {
    fn next_round(&self, _: &[Lane], stop: &Stop) -> Option<Assignment> {
        let Some(round) = self.queued.lock().unwrap().pop() else {
            while self.found_empty.lock().unwrap().is_empty() {
                stop.sleep(Duration::from_millis(20)).ok()?;
            }
            panic!("a planted bug");
        };
        Some(Assignment { round, device_seconds_left: None, wall_seconds_left: None })
    }

    fn send(&self, message: FromMeasurer) {
        if let News::Presence(presence) = message.news {
            self.found_empty.lock().unwrap().extend(presence.found_empty);
        }
    }

    fn flush(&self, _: Duration) -> bool {
        true
    }

    fn is_connected(&self) -> bool {
        true
    }
}

#[test]
fn heartbeats_name_the_lanes_that_were_passed_over_and_end_with_a_panic() {
    let (harness, script) = (Harness::new(), Script::default());
    let lanes: Vec<Lane> = harness.machine.measurer(0).offers().into_iter().map(|offer| offer.lane).collect();
    let job = CommandJob {
        command: vec!["true".into()],
        files: FileSet::new(),
        timeouts: PATIENT,
        persistent: false,
        compile_stage: false,
        inputs: FileSet::new(),
    };
    let place = lanes.iter().position(|lane| lane.backend == BackendKind::Command).unwrap();
    script.queued.lock().unwrap().push(Round { lane: lanes[place].clone(), ..round(Job::Command(job), [1]) });

    let served =
        panic::catch_unwind(AssertUnwindSafe(|| worker::serve(&harness.machine, 1, "h", &script, &Stop::default())));
    assert!(served.is_err());
    assert_eq!(*script.found_empty.lock().unwrap(), lanes[..place]);
}
