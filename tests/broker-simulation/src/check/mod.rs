//! The promises. The checks read the model's state, and share no reasoning with the planners.

mod state;
mod steps;

use std::collections::BTreeMap;

use quorate_redpanda::NodeId;
use quorate_simulation_kit::note;

use crate::schedule::Sim;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NeedsGrant,
    DrainsFirst,
    OneDisruption,
    KeepsData,
    RemovesOnlyAsAsked,
    KeepsCluster,
    TellsTheTruth,
    Converges,
    Settles,
}

pub type Violation = quorate_simulation_kit::Violation<Promise>;

impl Promise {
    fn broken(self, detail: impl Into<String>) -> Option<Violation> {
        Some(Violation { promise: self, detail: detail.into() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Ready,
    /// The faults took a majority of the controller's or of a partition's disks, and status says so.
    BeyondRepair,
}

#[derive(Clone, Default)]
pub struct Checker {
    pub violation: Option<Violation>,
    /// When a fault last hit a broker.
    pub last_fault_at: i64,
    pub was_deleted: bool,
    pub has_manual_leaver: bool,
    /// The last release that the user asked for.
    pub last_release: quorate_redpanda_stand_in::Version,
    was_ready: bool,
    /// When there last was a leader, and when there last was a leader with every member running.
    had_leader_at: i64,
    all_running_at: i64,
    /// When each Pod, by name, last ran a member.
    served_at: BTreeMap<String, i64>,
    /// Each node that a Broker has recorded, with the Broker's UID.
    recorded: BTreeMap<NodeId, String>,
}

impl Sim {
    /// The first violation is the one that counts.
    pub fn violate(&mut self, violation: Option<Violation>) {
        if let Some(violation) = violation.filter(|_| self.checker.violation.is_none()) {
            note!(self, "VIOLATION {violation}");
            self.checker.violation = Some(violation);
        }
    }
}
