//! What a measurer tells the scheduler about itself. One lock orders its state and its messages, so that a
//! heartbeat never leaves out a round that an earlier message claimed and no earlier message ended.

use std::time::{Duration, Instant};

use tunefleet_common::ids::{MeasurerId, RoundId};
use tunefleet_common::round::{Lane, MeasurerName};
use tunefleet_common::wire::{FromMeasurer, Health, News, Presence, Report};
use uuid::Uuid;

use super::Uplink;

pub(super) struct PresenceReporter<'a> {
    uplink: &'a dyn Uplink,
    id: MeasurerId,
    serial: u64,
    presence: Presence,
    /// When it last became busy or idle.
    since: Instant,
    busy: Duration,
}

impl<'a> PresenceReporter<'a> {
    pub(super) fn new(uplink: &'a dyn Uplink, presence: Presence) -> Self {
        Self {
            uplink,
            id: MeasurerId(Uuid::new_v4()),
            serial: 0,
            presence,
            since: Instant::now(),
            busy: Duration::ZERO,
        }
    }

    pub(super) fn name(&self) -> MeasurerName {
        MeasurerName { id: self.id, host: self.presence.host.clone(), slot: self.presence.slot }
    }

    pub(super) fn announce(&mut self) {
        let is_busy = !self.presence.holding.is_empty();
        let found_empty = std::mem::take(&mut self.presence.found_empty);
        if !self.uplink.is_connected() {
            // The scheduler reads a long idle time as an empty queue, so time without a broker must not count as idle.
            if !is_busy {
                self.since = Instant::now();
            }
            return;
        }
        let (idle, busy) =
            if is_busy { (Duration::ZERO, self.since.elapsed()) } else { (self.since.elapsed(), Duration::ZERO) };
        self.presence.idle_seconds = idle.as_secs_f64();
        self.presence.busy_seconds = (self.busy + busy).as_secs_f64();
        self.send(News::Presence(Presence { found_empty, ..self.presence.clone() }));
    }

    pub(super) fn note_empty<'l>(&mut self, lanes: impl Iterator<Item = &'l Lane>) {
        self.presence.found_empty.extend(lanes.cloned());
    }

    pub(super) fn set_health(&mut self, health: Health) {
        if self.presence.holding.is_empty() {
            self.since = Instant::now();
        }
        self.presence.health = health;
        self.announce();
    }

    pub(super) fn claim(&mut self, round: RoundId) {
        if self.presence.holding.is_empty() {
            self.since = Instant::now();
        }
        self.presence.holding.push(round);
        self.send(News::Claim(round));
    }

    pub(super) fn report(&mut self, report: Report) {
        if report.end.is_some() {
            self.presence.holding.retain(|round| *round != report.round);
            if self.presence.holding.is_empty() {
                self.busy += self.since.elapsed();
                self.since = Instant::now();
            }
        }
        self.send(News::Report(report));
    }

    pub(super) fn send(&mut self, news: News) {
        self.serial += 1;
        self.uplink.send(FromMeasurer { measurer: self.id, serial: self.serial, news });
    }
}
