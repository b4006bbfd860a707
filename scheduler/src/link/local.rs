//! A link within one process.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use tunefleet_common::round::Lane;
use tunefleet_common::wire::{Assignment, FromMeasurer, Recall};
use tunefleet_measurer::Stop;
use tunefleet_measurer::worker::Uplink;

use super::{Connector, DeliveryTag, Link, LinkEvent, LinkEvents};
use crate::lock;

const STOP_POLL: Duration = Duration::from_millis(20);

/// Both ends of the link. Clones share the queues.
#[derive(Clone, Default)]
pub struct LocalBroker(Arc<LocalQueues>);

#[derive(Default)]
struct LocalQueues {
    rounds: Mutex<HashMap<Lane, VecDeque<Assignment>>>,
    arrived: Condvar,
    reports: Mutex<ReportQueue>,
    recalls: Mutex<Vec<Recall>>,
}

#[derive(Default)]
struct ReportQueue {
    unacknowledged: BTreeMap<u64, FromMeasurer>,
    sent: u64,
    scheduler: Option<LinkEvents>,
}

struct LocalLink(Arc<LocalQueues>);

impl Connector for LocalBroker {
    fn connect(&self, events: LinkEvents) -> Box<dyn Link> {
        let mut reports = lock(&self.0.reports);
        events(LinkEvent::Up);
        for (&number, message) in &reports.unacknowledged {
            events(LinkEvent::Message(message.clone(), DeliveryTag(number)));
        }
        reports.scheduler = Some(events);
        Box::new(LocalLink(Arc::clone(&self.0)))
    }
}

impl Link for LocalLink {
    fn publish(&mut self, assignment: Assignment) {
        lock(&self.0.rounds).entry(assignment.round.lane.clone()).or_default().push_back(assignment);
        self.0.arrived.notify_all();
    }

    fn acknowledge(&mut self, delivery: DeliveryTag) {
        lock(&self.0.reports).unacknowledged.remove(&delivery.0);
    }

    fn recall(&mut self, recall: Recall) {
        lock(&self.0.recalls).push(recall);
    }
}

impl Drop for LocalLink {
    fn drop(&mut self) {
        lock(&self.0.reports).scheduler = None;
    }
}

impl Uplink for LocalBroker {
    fn next_round(&self, lanes: &[Lane], stop: &Stop) -> Option<Assignment> {
        let mut rounds = lock(&self.0.rounds);
        while !stop.requested() {
            if let Some(assignment) = lanes.iter().find_map(|lane| rounds.get_mut(lane)?.pop_front()) {
                return Some(assignment);
            }
            rounds = self.0.arrived.wait_timeout(rounds, STOP_POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    fn send(&self, message: FromMeasurer) {
        let mut reports = lock(&self.0.reports);
        reports.sent += 1;
        let number = reports.sent;
        if let Some(events) = &reports.scheduler {
            events(LinkEvent::Message(message.clone(), DeliveryTag(number)));
        }
        reports.unacknowledged.insert(number, message);
    }

    /// The scheduler is in this process and has the messages already, so there is nothing to wait for.
    fn flush(&self, _limit: Duration) -> bool {
        true
    }

    fn take_recalls(&self) -> Vec<Recall> {
        std::mem::take(&mut lock(&self.0.recalls))
    }

    fn is_connected(&self) -> bool {
        true
    }
}
