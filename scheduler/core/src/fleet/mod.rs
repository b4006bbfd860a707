//! The measurers that are alive, and what they can do.

mod fair_share;
mod leases;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tunefleet_common::ids::{DeviceClass, MeasurerId};
use tunefleet_common::round::{Lane, MeasurerName};
use tunefleet_common::spec::BackendKind;
use tunefleet_common::wire::{Health, Presence};

pub(crate) use fair_share::{FairShare, ShareCandidate};
pub(crate) use leases::{EndedLease, Leases};

/// A measurer that is silent for this long is taken for dead, and its rounds go to others.
pub const MEASURER_TIMEOUT: Duration = Duration::from_secs(12);
/// Caps on what a measurer may claim to do at once, so that one bad heartbeat cannot flood a queue.
const MAX_ROUNDS_AT_ONCE: u32 = 4;
const MAX_PARALLELISM: u32 = 256;

/// How far a measurer's reports of failures can be believed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ReporterTrust<'a> {
    Trusted,
    /// The measurer has timed nothing with this backend yet, so its machine may be what is broken, and the lane has
    /// another host to ask.
    Unproven {
        host: &'a str,
    },
}

pub(crate) struct LiveMeasurer {
    pub(crate) presence: Presence,
    /// The number of the message that `presence` came in, so that a delayed older one is ignored.
    serial: u64,
    seen_at: Duration,
    /// The backends on which it has timed something.
    proven: BTreeSet<BackendKind>,
}

/// What the live measurers of one lane can do together.
#[derive(Clone, Debug, Default)]
pub(crate) struct LaneCapacity {
    pub(crate) measurers: usize,
    /// How many rounds may be open: those being worked on, and one more for each measurer.
    pub(crate) depth: usize,
    /// The most compilers that any of them runs at once.
    pub(crate) parallelism: u32,
    pub(crate) toolchains: BTreeSet<String>,
    /// In the order of their ids.
    pub(crate) members: Vec<MeasurerName>,
    hosts: BTreeSet<String>,
}

impl LaneCapacity {
    pub(crate) fn is_live(&self, measurer: MeasurerId) -> bool {
        self.members.binary_search_by_key(&measurer, |member| member.id).is_ok()
    }
}

#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) members: BTreeMap<MeasurerId, LiveMeasurer>,
    pub(crate) capacity: BTreeMap<Lane, LaneCapacity>,
    /// How many rounds may be open on each class in all. It is less than the sum over its lanes, since one measurer
    /// serves several.
    pub(crate) class_depth: BTreeMap<DeviceClass, usize>,
    /// Whether `capacity` and `class_depth` must be recomputed.
    is_stale: bool,
}

impl Fleet {
    pub(crate) fn record_heartbeat(&mut self, now: Duration, id: MeasurerId, serial: u64, presence: Presence) {
        let Some(member) = self.members.get_mut(&id) else {
            self.members.insert(id, LiveMeasurer { presence, serial, seen_at: now, proven: BTreeSet::new() });
            self.is_stale = true;
            return;
        };
        member.seen_at = now;
        if serial > member.serial {
            self.is_stale |= (&member.presence.health, &member.presence.offers) != (&presence.health, &presence.offers);
            (member.presence, member.serial) = (presence, serial);
        }
    }

    pub(crate) fn remove(&mut self, id: MeasurerId) {
        self.is_stale |= self.members.remove(&id).is_some();
    }

    /// Starts every measurer's timeout again, after a time in which the scheduler could not have heard a heartbeat.
    pub(crate) fn restart_timeouts(&mut self, now: Duration) {
        self.members.values_mut().for_each(|member| member.seen_at = now);
    }

    pub(crate) fn drop_silent(&mut self, now: Duration) {
        let before = self.members.len();
        self.members.retain(|_, member| now < member.seen_at + MEASURER_TIMEOUT);
        self.is_stale |= self.members.len() < before;
    }

    /// Notes that the measurer has timed something with this backend, so its machine works.
    pub(crate) fn mark_proven(&mut self, id: MeasurerId, backend: BackendKind) {
        if let Some(member) = self.members.get_mut(&id) {
            member.proven.insert(backend);
        }
    }

    pub(crate) fn trust_in(&self, id: MeasurerId, lane: &Lane) -> ReporterTrust<'_> {
        // A replay's failures come from the recording, so another host would report the same.
        let has_others = lane.backend != BackendKind::Replay
            && self.capacity.get(lane).is_some_and(|capacity| capacity.hosts.len() > 1);
        match self.members.get(&id) {
            Some(member) if has_others && !member.proven.contains(&lane.backend) => {
                ReporterTrust::Unproven { host: &member.presence.host }
            }
            _ => ReporterTrust::Trusted,
        }
    }

    /// Recomputes the capacities, if the measurers have changed.
    pub(crate) fn refresh(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        self.capacity.clear();
        self.class_depth.clear();
        for (&id, LiveMeasurer { presence, .. }) in
            self.members.iter().filter(|(_, member)| member.presence.health == Health::Ready)
        {
            let depth = presence.rounds_at_once.clamp(1, MAX_ROUNDS_AT_ONCE) as usize + 1;
            for offer in &presence.offers {
                let capacity = self.capacity.entry(offer.lane.clone()).or_default();
                capacity.measurers += 1;
                capacity.depth += depth;
                capacity.parallelism = capacity.parallelism.max(offer.parallelism.clamp(1, MAX_PARALLELISM));
                capacity.toolchains.insert(offer.toolchain.clone());
                capacity.members.push(MeasurerName { id, host: presence.host.clone(), slot: presence.slot });
                capacity.hosts.insert(presence.host.clone());
            }
            for class in presence.offers.iter().map(|offer| &offer.lane.device).collect::<BTreeSet<_>>() {
                *self.class_depth.entry(class.clone()).or_default() += depth;
            }
        }
        // A lone replay measurer gets one round at a time. Results then arrive in a fixed order, and the run repeats
        // exactly.
        for (_, capacity) in self.capacity.iter_mut().filter(|(lane, _)| lane.backend == BackendKind::Replay) {
            if capacity.measurers == 1 {
                capacity.depth = 1;
            }
        }
    }
}
