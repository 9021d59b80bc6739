//! The design's promises, checked against the model's own state. Nothing here uses a planner's reasoning.

mod ending;
mod state;
mod steps;

use std::fmt;

pub use ending::Ending;
use quorate_core::{MemberId, names};

use crate::{
    model::{
        api::{name, named, uid},
        etcd::{Disk, Group},
    },
    schedule::Sim,
};

/// For how many seconds a read that went through may stand for a member's health.
pub const WINDOW: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Whoever leads holds every acknowledged write, and no second cluster takes the first one's place.
    KeepsWrites,
    /// No voter is told to leave, and none loses its claim.
    KeepsData,
    /// A member is sealed before it votes or is offered to clients.
    SealsFirst,
    /// Only the member in the slot is disrupted, and only once the one before it is back.
    OneDisruption,
    /// A member that serves is out of the client Service before it is stopped or removed.
    DrainsFirst,
    /// No restart or removal costs a quorum.
    KeepsQuorum,
    /// A voter is removed only if it is surplus, was decommissioned, or has lost its data.
    RemovesOnlyAsAsked,
    /// What is stored stays: the victim until it has left, and the cluster's ID for good.
    KeepsDecisions,
    /// Status says what is so.
    TellsTheTruth,
    /// With every member object gone, nothing is changed.
    StopsWhenAllLost,
    /// While paused, nothing is changed.
    StopsWhenPaused,
    /// Without faults, the cluster comes to match its spec, unless that takes a person.
    Converges,
    /// After that, nothing is written.
    Settles,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.detail)
    }
}

#[derive(Clone, Default)]
pub struct Checker {
    /// The first one.
    pub violation: Option<Violation>,
    /// The etcd cluster that clients were told is available, and so write to.
    pub group: Option<usize>,
    pub decommissioned: Vec<String>,
    /// Members that a fault has left without usable data.
    pub damaged: Vec<String>,
    /// A member that served until we restarted it, and has not served since.
    restarted: Option<MemberId>,
    last_quorum: i64,
    /// The API version that was last checked.
    checked: u64,
}

impl Sim {
    pub fn violate(&mut self, promise: Promise, detail: String) {
        if self.checker.violation.is_none() {
            let violation = Violation { promise, detail };
            note!(self, "VIOLATION {violation}");
            self.checker.violation = Some(violation);
        }
    }

    /// A member's object says how it joins. Deleted before the member has any data, it comes back sealed
    /// on an empty volume, which is as good as a wipe.
    pub fn note_forgotten(&mut self, member: &str) {
        let claim = named(&self.api.objects.claims, &names::claim(member));
        if !matches!(claim.and_then(|claim| self.etcd.disks.get(uid(&**claim))), Some(Disk::Data(_))) {
            self.checker.damaged.push(member.into());
        }
    }

    pub fn note_all_forgotten(&mut self) {
        let founders = self.api.cluster.status.iter().flat_map(|status| status.founders.clone());
        let members = self.api.objects.members.iter().map(|member| name(&**member).to_owned());
        founders.chain(members).collect::<Vec<_>>().iter().for_each(|member| self.note_forgotten(member));
    }

    /// The etcd cluster that has clients.
    fn group(&self) -> Option<&Group> {
        self.etcd.groups.get(self.checker.group?)
    }
}
