//! The steps that a run can take.

mod plan;

use std::fmt;

use serde::{Deserialize, Serialize};
use xtask::chaos::Flaw;

use crate::history::Time;

pub struct Schedule {
    pub clusters: &'static [&'static str],
    /// In order of time.
    pub steps: Vec<Step>,
    pub length: Time,
    /// A BrokerCluster gets its own edits and faults meanwhile, from this seed.
    pub brokers: Option<u64>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Time,
    pub action: Action,
    /// How long until it is undone, for actions that can be undone.
    pub lasts: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    On(&'static str, Fault),
    Operate(&'static str, Operation),
    Recover(&'static str, Source),
    /// From the last release to this checkout.
    UpgradeQuorate,
    Controller(Component, ControllerFault),
    /// This many nodes, beginning with that one.
    PowerCut {
        count: usize,
        first: usize,
    },
    RestartApiServer,
}

/// An edit or a fault that affects one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Scale(u8),
    Roll(u32),
    Hibernate,
    Pause,
    Decommission(Member),
    BadEdit(BadField),
    /// No member reaches any other.
    Split,
    CutOff(Member),
    /// Between this member and the next.
    CutLink(Member),
    /// Also from clients and the controller.
    Isolate(Member),
    /// Between the cluster controller and every member.
    CutController,
    FreezeMajority,
    Kill(Member),
    Wipe(Member),
    Damage(Member, File),
    FillDisk(Member),
    DeletePod(Member),
    DeleteMember(Member),
    DeleteClaim(Member),
    DeleteService(Service),
}

/// What a cluster's owner does. One that changes a setting goes back and forth between its values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    ChangeVersion,
    RotateCa,
    /// One step from plain HTTP to TLS, or back.
    ChangeTls,
    ChangeStorageClass,
    /// Leaves so much free space in the database that Quorate defragments it.
    Fragment,
    Snapshot,
    EditUser(u8),
    DeleteUser,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Source {
    /// After every EtcdMember is deleted.
    Volumes,
    /// After all disks but one are wiped.
    Survivor,
    /// These two come after all disks are wiped.
    Snapshot,
    LatestBackup,
    /// These three are forced on a running cluster.
    ForcedSnapshot,
    BackupTime,
    BackupRevision,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum File {
    Database,
    Wal,
}

/// A member, chosen among those that exist when the step runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Member {
    Leader,
    Nth(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadField {
    Image,
    Flag,
    Placement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Client,
    Headless,
    Peer(Member),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Cluster,
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ControllerFault {
    Kill,
    Freeze,
    Isolate,
}

impl Action {
    /// Its name in the totals.
    pub fn kind(self) -> String {
        let variant =
            |it: &dyn fmt::Debug| format!("{it:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        match self {
            Self::On(_, fault) => variant(&fault),
            Self::Operate(_, operation) => variant(&operation),
            Self::Controller(_, kind) => format!("{kind:?}Controller"),
            other => variant(&other),
        }
    }

    pub fn affects_lab(self) -> bool {
        matches!(self, Self::PowerCut { .. } | Self::RestartApiServer | Self::UpgradeQuorate)
    }

    pub fn cluster(self) -> Option<&'static str> {
        match self {
            Self::On(cluster, _) | Self::Operate(cluster, _) | Self::Recover(cluster, _) => Some(cluster),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::On(cluster, fault) => write!(f, "{cluster}: {fault:?}")?,
            Action::Operate(cluster, operation) => write!(f, "{cluster}: {operation:?}")?,
            Action::Recover(cluster, source) => write!(f, "{cluster}: Recover({source:?})")?,
            action => write!(f, "{action:?}")?,
        }
        if self.lasts > 0 { write!(f, " for {} s", self.lasts / 1000) } else { Ok(()) }
    }
}
