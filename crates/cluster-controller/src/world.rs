//! Everything that a decision about one cluster may rest on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use quorate_core::{EtcdCluster, EtcdMember, MemberId, Reason};
use quorate_etcd::{Peer, Read, Status};

pub struct World<'a> {
    pub cluster: &'a EtcdCluster,
    pub objects: &'a Objects,
    pub survey: &'a Survey,
    /// Looked up only when a plan asks for it.
    pub placement: Option<&'a Placement>,
    /// Why the last attempt to act failed.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
}

/// The objects that carry the cluster's labels.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub members: Vec<Arc<EtcdMember>>,
    /// The names of member objects that exist but cannot be decoded.
    pub unreadable: Vec<String>,
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub services: Vec<Arc<Service>>,
    pub budgets: Vec<Arc<PodDisruptionBudget>>,
    pub secrets: Vec<ObjectMeta>,
}

impl Objects {
    /// With no member object left, nothing says that these Pods are still ours to dial.
    pub fn pods_to_probe(&self) -> &[Arc<Pod>] {
        if self.members.is_empty() && self.unreadable.is_empty() { &[] } else { &self.pods }
    }
}

/// What etcd said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// By the UID of the Pod that was asked.
    pub probes: BTreeMap<String, Probe>,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// The controller has only just begun to look, so silence means nothing yet.
    Warming,
    /// From the last few seconds: enough to report on.
    #[default]
    Recent,
    /// Asked after the objects were read: enough to change membership or stop a member on.
    Fresh,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub contact: Contact,
    /// It served a read in the last few seconds, even if not this time.
    pub served_lately: bool,
    pub status: Option<Status>,
    /// The member list, as of a linearizable read.
    pub roster: Option<Vec<Peer>>,
    /// The ID in its metrics, which a member gives even when it has found no quorum to serve with.
    pub metrics_id: Option<MemberId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contact {
    /// A linearizable read went through.
    Reads(Read),
    /// Its port is open, but no read goes through.
    Stalled,
    /// Nothing comes back, which may be the member's fault or the network's.
    #[default]
    Unreachable,
}

/// What the Nodes say about where members are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// By node name.
    pub zones: BTreeMap<String, String>,
    /// Claims whose volume is pinned to a node that no longer exists.
    pub stranded: BTreeSet<String>,
}
