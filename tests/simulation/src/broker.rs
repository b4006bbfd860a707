//! A modelled broker: a queue of rounds for each lane, and one queue of measurers' messages, each kept until it is
//! acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use rand::Rng;
use tunefleet_common::round::Lane;
use tunefleet_common::wire::{Assignment, FromMeasurer, Recall};

use crate::driver::{DriverEvent, Input};
use crate::world::SimEvent;
use crate::{Bug, World};

const MAX_DELAY_SECONDS: f64 = 8.0;
/// A scheduler may take this long to notice that its link is down.
const MAX_NOTICE_SECONDS: f64 = 3.0;

#[derive(Clone)]
pub(crate) enum BrokerEvent {
    Round(Assignment),
    Recall(Recall),
    News {
        sender: usize,
        message: FromMeasurer,
    },
    Cut {
        node: usize,
        until: Duration,
    },
    /// An outage may have ended.
    Reconnect,
}

#[derive(Default)]
pub(crate) struct SimBroker {
    down_until: Duration,
    queues: BTreeMap<Lane, VecDeque<Assignment>>,
    /// Measurers that wait for a round, the longest first.
    pub(crate) idle: VecDeque<usize>,
    news: VecDeque<FromMeasurer>,
    /// Messages that measurers hold while the broker is down, each with its sender.
    unsent: Vec<(usize, FromMeasurer)>,
    unacknowledged: BTreeMap<u64, (usize, FromMeasurer)>,
    deliveries: u64,
}

impl World {
    pub(crate) fn broker_is_up(&self) -> bool {
        self.events.now >= self.broker.down_until
    }

    /// Sends a message over a network that may lose, repeat or delay it.
    pub(crate) fn transmit(&mut self, event: BrokerEvent) {
        if self.happens(self.settings.duplication) {
            let delay = self.rng.random_range(0.0..MAX_DELAY_SECONDS);
            self.events.after(delay, SimEvent::Broker(event.clone()));
        }
        if !self.happens(self.settings.loss) {
            let is_delayed = self.happens(self.settings.delay);
            let delay = if is_delayed { self.rng.random_range(0.0..MAX_DELAY_SECONDS) } else { 0.0 };
            self.events.after(self.settings.hop_seconds + delay, SimEvent::Broker(event));
        }
    }

    pub(crate) fn handle_broker_event(&mut self, event: BrokerEvent) {
        match event {
            BrokerEvent::Round(_) | BrokerEvent::Recall(_) if !self.broker_is_up() => {}
            BrokerEvent::Recall(recall) => self.deliver_recall(recall),
            BrokerEvent::Round(assignment) => {
                let lane = assignment.round.lane.clone();
                self.broker.queues.entry(lane.clone()).or_default().push_back(assignment);
                if let Some(place) = self.broker.idle.iter().position(|&index| self.serves(index, &lane)) {
                    let index = self.broker.idle.remove(place).expect("the place was just found");
                    self.fetch(index);
                }
            }
            BrokerEvent::News { sender, message } if !self.broker_is_up() => self.broker.unsent.push((sender, message)),
            BrokerEvent::News { message, .. } => {
                self.broker.news.push_back(message);
                self.deliver();
            }
            BrokerEvent::Cut { node, until } => {
                self.drivers[node].cut_until = until;
                self.disconnect(node);
                self.events.at(until, SimEvent::Broker(BrokerEvent::Reconnect));
            }
            BrokerEvent::Reconnect if !self.broker_is_up() => {}
            BrokerEvent::Reconnect => {
                let unsent = mem::take(&mut self.broker.unsent).into_iter();
                let from_live_senders = unsent.filter(|(sender, _)| self.measurers[*sender].is_alive);
                self.broker.news.extend(from_live_senders.map(|(_, message)| message));
                (0..self.drivers.len()).for_each(|node| self.connect(node));
                mem::take(&mut self.broker.idle).into_iter().for_each(|index| self.fetch(index));
            }
        }
    }

    fn serves(&self, index: usize, lane: &Lane) -> bool {
        let suits = |own: &Lane| own == lane || (self.has_bug(Bug::Misroute) && own.backend == lane.backend);
        self.measurers[index].lanes.iter().any(suits)
    }

    /// Gives a measurer the next round of its lanes, or lets it wait for one.
    pub(crate) fn fetch(&mut self, index: usize) {
        let has_round = |lane: &&Lane| self.broker.queues.get(lane).is_some_and(|queue| !queue.is_empty());
        let lanes = self.measurers[index].lanes.iter().chain(self.broker.queues.keys());
        let lane = lanes.filter(has_round).find(|lane| self.serves(index, lane) && self.broker_is_up()).cloned();
        match lane.and_then(|lane| self.broker.queues.get_mut(&lane)?.pop_front()) {
            Some(assignment) => self.hand_over(index, assignment),
            None => self.broker.idle.push_back(index),
        }
    }

    /// Deals the queued messages out to the connected schedulers in turn. As with a real broker, a deposed one that is
    /// still connected gets some too.
    fn deliver(&mut self) {
        let consumers: Vec<usize> = (0..self.drivers.len()).filter(|&node| self.drivers[node].is_connected).collect();
        while !consumers.is_empty()
            && let Some(message) = self.broker.news.pop_front()
        {
            self.broker.deliveries += 1;
            let delivery = self.broker.deliveries;
            let node = consumers[delivery as usize % consumers.len()];
            self.broker.unacknowledged.insert(delivery, (node, message.clone()));
            self.feed(node, Input::Message(message, delivery));
        }
    }

    pub(crate) fn acknowledge(&mut self, delivery: u64, token: u64) {
        if let Some((_, message)) = self.broker.unacknowledged.remove(&delivery) {
            self.checker.acknowledged(delivery, token, &message);
        }
    }

    pub(crate) fn connect(&mut self, node: usize) {
        let driver = &self.drivers[node];
        if driver.has_term() && !driver.is_connected && self.events.now >= driver.cut_until && self.broker_is_up() {
            self.drivers[node].is_connected = true;
            self.feed(node, Input::Link(true));
        }
        self.deliver();
    }

    pub(crate) fn disconnect(&mut self, node: usize) {
        if !mem::take(&mut self.drivers[node].is_connected) {
            return;
        }
        let all = mem::take(&mut self.broker.unacknowledged);
        let (own, others): (BTreeMap<_, _>, _) = all.into_iter().partition(|(_, (holder, _))| *holder == node);
        self.broker.unacknowledged = others;
        own.into_values().rev().for_each(|(_, message)| self.broker.news.push_front(message));
        let notice = self.rng.random_range(0.0..MAX_NOTICE_SECONDS);
        self.events.after(notice, SimEvent::Driver(node, DriverEvent::NoticeLink));
        self.events.after(0.0, SimEvent::Broker(BrokerEvent::Reconnect));
    }

    pub(crate) fn restart_broker(&mut self, seconds: f64, wipe: bool) {
        self.broker.down_until = self.events.later(seconds);
        (0..self.drivers.len()).for_each(|node| self.disconnect(node));
        if wipe {
            self.broker.queues.clear();
            self.broker.news.clear();
        }
        self.events.after(seconds, SimEvent::Broker(BrokerEvent::Reconnect));
    }
}
