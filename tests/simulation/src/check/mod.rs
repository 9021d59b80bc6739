//! The design's promises, checked against the model's own state. Nothing here uses a planner's reasoning.

mod ending;
mod state;
mod steps;

pub use ending::Ending;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use quorate_core::{MemberId, names};
use quorate_simulation_kit::{Violation, name, note, uid};
pub use steps::Truth;

use crate::{
    model::{
        api::{Objects, Stored},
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
    /// No restart, removal or defragmentation costs a quorum.
    KeepsQuorum,
    /// A voter is removed only if it is surplus, was decommissioned, or has lost or corrupt data.
    RemovesOnlyAsAsked,
    /// What is stored stays: the member to remove until it has left, and the cluster's ID for good.
    KeepsDecisions,
    /// A recovery without `force` does not start while the cluster visibly has a quorum.
    RecoversOnlyAsAsked,
    /// A recovered cluster never runs beside a member of the old one.
    OneCluster,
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

#[derive(Clone, Default)]
pub struct Checker {
    /// The first one.
    pub violation: Option<Violation<Promise>>,
    /// The etcd cluster that clients were told is available, and so write to.
    pub group: Option<usize>,
    /// Those that had clients before a recovery.
    former_groups: Vec<usize>,
    /// The tokens of the clusters that recoveries have started.
    recovered: Vec<String>,
    pub decommissioned: Vec<String>,
    /// Members that a fault has left without usable data.
    pub damaged: Vec<String>,
    /// A member that served until it was restarted or defragmented, and has not served since.
    restarted: Option<MemberId>,
    /// The `EtcdCluster` was deleted during the last recovery.
    pub is_recovery_interrupted: bool,
    /// The same, for any recovery so far.
    has_lost_recovery: bool,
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
    pub fn note_object_deleted(&mut self, member: &str) {
        let claim = self.api.get::<PersistentVolumeClaim>(&names::claim(member));
        if !matches!(claim.and_then(|claim| self.etcd.disks.get(uid(&**claim))), Some(Disk::Data(_))) {
            self.checker.damaged.push(member.into());
        }
    }

    pub fn note_all_objects_deleted(&mut self) {
        let founders = self.api.cluster().stored().founders.clone().into_iter();
        let members = self.api.members().iter().map(|member| name(&**member).to_owned());
        founders
            .chain(members)
            .collect::<Vec<_>>()
            .iter()
            .for_each(|member| self.note_object_deleted(member));
    }

    /// The claims may already name the recovery's cluster, and a new object resumes from the newest claims.
    pub fn note_recovery_interrupted(&mut self) {
        (self.checker.is_recovery_interrupted, self.checker.has_lost_recovery) = (true, true);
        let seeded = self.api.members().iter().filter(|member| member.spec.seed.is_some());
        self.checker.recovered.extend(seeded.map(|member| member.spec.identity.cluster_token.clone()));
    }

    /// The etcd cluster that is about to have clients: the first one, or one that a recovery has started.
    fn next_group(&self) -> Option<&Group> {
        let token = self.api.cluster().stored().cluster_token.as_ref();
        let is_next = |group: &&Group| {
            self.group().is_none()
                || (Some(&group.token) == token && self.checker.recovered.contains(&group.token))
        };
        self.etcd.groups.iter().rfind(is_next)
    }

    /// The etcd cluster that has clients.
    fn group(&self) -> Option<&Group> {
        self.etcd.groups.get(self.checker.group?)
    }
}
