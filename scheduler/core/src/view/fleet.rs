//! The measurers, the work that waits for them, and the work that none of them can do.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::ids::{DeviceClass, MeasurerId, RoundId};
use tunefleet_common::round::{Lane, Offer};
use tunefleet_common::spec::BackendKind;
use tunefleet_common::wire::Health;

use super::warnings;
use crate::fleet::LiveMeasurer;
use crate::run::{Run, RunnableRounds};
use crate::scheduler::Scheduler;
use crate::state::{MeasurerRecord, Task, TaskIndex};

/// A live measurer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MeasurerView {
    pub id: MeasurerId,
    /// The machine or pod.
    pub host: String,
    /// Its number among the measurers of one process.
    pub slot: u32,
    /// `idle`, `busy` or `set_aside`.
    pub state: String,
    /// Why the measurer is set aside, if it is.
    pub error: Option<String>,
    pub offers: Vec<Offer>,
    /// The rounds that it holds.
    pub rounds: Vec<RoundId>,
    /// The time that it has spent on rounds since it started.
    pub busy_seconds: f64,
    /// How its results differ from those of its class's other measurers, if they do.
    #[serde(default)]
    pub off: Option<String>,
    /// Its times as a multiple of theirs, once it has been compared with them.
    #[serde(default)]
    pub time_ratio: Option<f64>,
    /// One for each of its lanes that has several toolchains.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl MeasurerView {
    /// The class of its GPU or CPU, or `any` for one that only replays.
    pub fn device_class(&self) -> &str {
        self.offers.first().map_or("", |offer| offer.lane.device.as_str())
    }
}

/// How many measurers the campaigns could keep busy on a lane, whether or not any is alive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub backend: BackendKind,
    /// `None` for tasks that take any class.
    pub device: Option<DeviceClass>,
    pub rounds: u64,
    pub measurers: usize,
}

pub(crate) fn is_off(record: &MeasurerRecord) -> bool {
    warnings::of_measurer(record).is_some()
}

impl Scheduler {
    pub fn measurers(&self) -> Vec<MeasurerView> {
        // Where campaigns differ about a measurer, one that found it off is shown.
        let mut records: BTreeMap<MeasurerId, &MeasurerRecord> = BTreeMap::new();
        let lanes = self.campaigns().flat_map(|campaign| campaign.measurers.values());
        for record in self.evicted_records.values().chain(lanes.flat_map(|lane| lane.records.values())) {
            if is_off(record) {
                records.insert(record.name.id, record);
            } else if !record.comparisons.is_empty() {
                records.entry(record.name.id).or_insert(record);
            }
        }
        let view = |(id, LiveMeasurer { presence, .. }): (&MeasurerId, &LiveMeasurer)| {
            let rounds = self.leases.held_by(*id);
            let (state, error) = match &presence.health {
                Health::SetAside { error } => ("set_aside", Some(error.clone())),
                Health::Ready => (if rounds.is_empty() { "idle" } else { "busy" }, None),
            };
            MeasurerView {
                id: *id,
                host: presence.host.clone(),
                slot: presence.slot,
                state: state.to_owned(),
                error,
                offers: presence.offers.clone(),
                rounds,
                busy_seconds: presence.busy_seconds,
                off: records.get(id).and_then(|record| warnings::of_measurer(record)),
                time_ratio: records
                    .get(id)
                    .filter(|record| !record.comparisons.is_empty())
                    .map(|record| record.factor()),
                warnings: presence.offers.iter().filter_map(|offer| self.mixed_toolchains(&offer.lane)).collect(),
            }
        };
        let mut views: Vec<MeasurerView> = self.fleet.members.iter().map(view).collect();
        views.sort_by(|a, b| (&a.host, a.slot).cmp(&(&b.host, b.slot)));
        views
    }

    pub(super) fn mixed_toolchains(&self, lane: &Lane) -> Option<String> {
        let capacity = self.fleet.capacity.get(lane).filter(|_| lane.backend != BackendKind::Replay)?;
        warnings::mixed_toolchains(lane, capacity.toolchains.iter().map(String::as_str))
    }

    pub fn demand(&self) -> Vec<Demand> {
        let mut rounds: BTreeMap<(BackendKind, Option<DeviceClass>), u64> =
            self.fleet.capacity.keys().map(|lane| ((lane.backend, Some(lane.device.clone())), 0)).collect();
        for run in self.runs.values().filter(|run| run.is_running()) {
            for RunnableRounds { task: index, rounds: runnable } in run.runnable_rounds(self.now) {
                let task = &run.campaign.tasks[index];
                // With no broker or a full journal, more measurers would get nothing. Those that are at work should stay.
                let is_halted = (self.has_been_linked && !self.link_is_up) || self.is_journal_full();
                let runnable = if is_halted { runnable.min(task.open_rounds as u64) } else { runnable };
                let device = task.lane.as_ref().map(|lane| lane.device.clone());
                *rounds.entry((task.spec.job.backend(), device)).or_default() += runnable;
            }
        }
        let demand = |((backend, device), rounds): ((BackendKind, Option<DeviceClass>), u64)| {
            let serves =
                |lane: &Lane| lane.backend == backend && device.as_ref().is_none_or(|class| *class == lane.device);
            let measurers = self
                .fleet
                .capacity
                .iter()
                .filter(|(lane, _)| serves(lane))
                .map(|(_, capacity)| capacity.measurers)
                .sum();
            Demand { backend, device, rounds, measurers }
        };
        rounds.into_iter().map(demand).collect()
    }

    /// Whether the campaign has work left, none of which can run on the measurers that are alive.
    pub fn is_blocked(&self, campaign: &str) -> bool {
        self.runs.get(campaign).is_some_and(|run| {
            let is_blocked =
                |index: TaskIndex| run.runtimes[index].is_stuck() || self.obstacle_in_fleet(run, index).is_some();
            let mut unfinished = run.campaign.current_indices().filter(|&index| run.has_work(index)).peekable();
            run.is_running() && unfinished.peek().is_some() && unfinished.all(is_blocked)
        })
    }

    pub(super) fn obstacles(&self, run: &Run) -> Vec<String> {
        let unfinished = run.campaign.current_indices().filter(|&index| run.is_running() && run.has_work(index));
        let obstacles: BTreeSet<String> = unfinished.filter_map(|index| self.obstacle(run, index)).collect();
        obstacles.into_iter().collect()
    }

    pub(super) fn obstacle(&self, run: &Run, index: TaskIndex) -> Option<String> {
        let name = &run.campaign.tasks[index].spec.name;
        let last_error =
            || run.runtimes[index].last_error.as_ref().map(|error| format!("task `{name}` cannot run: {error}"));
        let client = || run.waits_for_client(index).then(|| "it waits for candidates from its client".to_owned());
        self.obstacle_in_fleet(run, index).or_else(last_error).or_else(client)
    }

    fn obstacle_in_fleet(&self, run: &Run, index: TaskIndex) -> Option<String> {
        let task: &Task = &run.campaign.tasks[index];
        let backend = task.spec.job.backend();
        let serves =
            |offer: &Offer| offer.lane.backend == backend && task.lane.as_ref().is_none_or(|lane| *lane == offer.lane);
        if !self.has_been_linked
            || task.lane.as_ref().is_some_and(|lane| self.fleet.capacity.contains_key(lane)) && self.link_is_up
        {
            return None;
        }
        if !self.link_is_up {
            return Some("the scheduler cannot reach the broker".to_owned());
        }
        let wanted = match &task.lane {
            Some(lane) if backend != BackendKind::Replay => format!("`{backend}` on `{}`", lane.device),
            _ => format!("`{backend}`"),
        };
        let mut able = self.fleet.members.values().filter(|member| member.presence.offers.iter().any(serves));
        let classes = self.fleet.capacity.keys().filter(|lane| lane.backend == backend);
        let classes: Vec<String> = classes.map(|lane| format!("`{}`", lane.device)).collect();
        Some(match able.next().map(|member| &member.presence.health) {
            Some(Health::Ready) => return None,
            Some(Health::SetAside { error }) => format!("every measurer of {wanted} is set aside: {error}"),
            None if !classes.is_empty() => format!("no live measurer offers {wanted}, only on {}", classes.join(", ")),
            None if backend == BackendKind::Command => {
                format!("no live measurer offers {wanted}; start one with `--allow command`")
            }
            None => format!("no live measurer offers {wanted}"),
        })
    }
}
