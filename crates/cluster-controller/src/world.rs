//! Everything that a decision about one cluster may rest on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod, Secret, Service},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
    jiff::Timestamp,
};
use kube::Resource;
use quorate_core::{EtcdCluster, EtcdMember, MemberId, Reason};
use quorate_etcd::{Password, Peer, Read, Status};

use crate::secure::Security;

pub struct World<'a> {
    pub cluster: &'a EtcdCluster,
    pub objects: &'a Objects,
    pub survey: &'a Survey,
    pub security: &'a Security,
    pub site: &'a Site,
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
    pub policies: Vec<Arc<NetworkPolicy>>,
    pub secrets: Vec<Arc<Secret>>,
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
    pub login: Login,
}

/// How signing in as root last went.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Untried,
    Accepted(Password),
    /// `after_reset` if setting the password ourselves has not helped.
    Rejected {
        after_reset: bool,
    },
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

/// Where the controller runs.
#[derive(Clone, Debug)]
pub struct Site {
    /// The cluster's DNS domain.
    pub domain: String,
    pub namespace: String,
}

impl Default for Site {
    fn default() -> Self {
        Self { domain: "cluster.local".into(), namespace: "quorate-system".into() }
    }
}

pub fn named<'a, K: Resource>(objects: &'a [Arc<K>], name: &str) -> Option<&'a K> {
    objects.iter().map(AsRef::as_ref).find(|object: &&K| object.meta().name.as_deref() == Some(name))
}

/// How a cluster's objects name it as their owner.
pub fn owner(cluster: &EtcdCluster) -> Option<OwnerReference> {
    Some(OwnerReference { block_owner_deletion: Some(true), ..cluster.controller_owner_ref(&())? })
}
