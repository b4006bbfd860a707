//! The faults that a run can inject. Measurers are numbered in the order that they joined.

use crate::broker::BrokerEvent;
use crate::measurer::MeasurerEvent;
use crate::world::SimEvent;
use crate::{SimMachine, World};

/// A frozen client's connection is closed after this long.
const HEARTBEAT_TIMEOUT_SECONDS: f64 = 10.0;

#[derive(Clone, Debug)]
pub enum Fault {
    Join(SimMachine),
    /// SIGTERM: it reports what it finished and hands back the rest.
    Terminate {
        measurer: usize,
    },
    Kill {
        measurer: usize,
    },
    Freeze {
        measurer: usize,
        seconds: f64,
    },
    /// Everything fails on its device, and it notices.
    Sicken {
        measurer: usize,
        seconds: f64,
    },
    /// From now on its times are this multiple of the true ones, and it does not notice.
    Skew {
        measurer: usize,
        reads: f64,
    },
    /// The leading scheduler dies, and is started again this much later.
    KillLeader {
        seconds: f64,
    },
    FreezeLeader {
        seconds: f64,
    },
    /// The leader cannot reach the broker, although the measurers can.
    CutLink {
        seconds: f64,
    },
    RestartBroker {
        seconds: f64,
        wipe: bool,
    },
    /// The campaign's next steps of searches panic.
    PanicSearches {
        campaign: String,
        steps: u32,
    },
    /// The journal is past its limit for this long, and still takes commits.
    FillJournal {
        seconds: f64,
    },
    RestartJournal {
        seconds: f64,
    },
}

impl World {
    pub fn inject(&mut self, fault: Fault) {
        self.trace(format_args!("{fault:?}"));
        let leader = self.journal.holder();
        match fault {
            Fault::Join(machine) => self.join(machine),
            Fault::Terminate { measurer } => {
                self.events.after(0.0, SimEvent::Measurer(measurer, MeasurerEvent::Terminate));
            }
            Fault::Kill { measurer } => self.kill(measurer),
            Fault::Freeze { measurer, seconds } => self.measurers[measurer].frozen_until = self.events.later(seconds),
            Fault::Sicken { measurer, seconds } => self.measurers[measurer].sick_until = self.events.later(seconds),
            Fault::Skew { measurer, reads } => self.measurers[measurer].machine.reads = reads,
            Fault::KillLeader { seconds } => {
                self.end_term(leader);
                self.drivers[leader].frozen_until = self.events.later(seconds);
            }
            Fault::FreezeLeader { seconds } => {
                self.drivers[leader].frozen_until = self.events.later(seconds);
                if seconds > HEARTBEAT_TIMEOUT_SECONDS {
                    let cut = BrokerEvent::Cut { node: leader, until: self.events.later(seconds) };
                    self.events.after(HEARTBEAT_TIMEOUT_SECONDS, SimEvent::Broker(cut));
                }
            }
            Fault::CutLink { seconds } => {
                self.handle_broker_event(BrokerEvent::Cut { node: leader, until: self.events.later(seconds) });
            }
            Fault::RestartBroker { seconds, wipe } => self.restart_broker(seconds, wipe),
            Fault::PanicSearches { campaign, steps } => drop(self.search_panics.insert(campaign, steps)),
            Fault::FillJournal { seconds } => self.journal.full_until = self.events.later(seconds),
            Fault::RestartJournal { seconds } => self.journal.down_until = self.events.later(seconds),
        }
    }
}
