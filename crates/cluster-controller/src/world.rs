//! Everything that a decision about one cluster may rest on.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    sync::Arc,
};

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service},
        discovery::v1::EndpointSlice,
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
    jiff::Timestamp,
};
use kube::Resource;
use quorate_core::{
    EtcdCluster, EtcdMember, MemberId, Reason, external,
    recovery::{EtcdRecovery, RecoveryPhase},
    snapshot::{Artifact, EtcdSnapshot, SnapshotPhase},
    volumes::VolumeReport,
};
use quorate_etcd::{Digest, Password, Peer, Read, Status};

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
    pub is_namespace_terminating: bool,
    pub now: Timestamp,
}

/// The objects that carry the cluster's labels, or refer to it.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub members: Vec<Arc<EtcdMember>>,
    /// The names of member objects that exist but cannot be decoded.
    pub unreadable: Vec<String>,
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub services: Vec<Arc<Service>>,
    /// Those of the client Service.
    pub endpoint_slices: Vec<Arc<EndpointSlice>>,
    pub budgets: Vec<Arc<PodDisruptionBudget>>,
    pub policies: Vec<Arc<NetworkPolicy>>,
    pub secrets: Vec<Arc<Secret>>,
    pub config_maps: Vec<Arc<ConfigMap>>,
    pub requests: Vec<Arc<EtcdRecovery>>,
    /// Those that open requests name.
    pub snapshots: Vec<Arc<EtcdSnapshot>>,
    /// The complete snapshot that is best to recover from, with its name.
    pub last_snapshot: Option<(String, Artifact)>,
}

impl Objects {
    /// With no member object left, nothing says that these Pods are still ours to dial, until a person does.
    pub fn pods_to_probe(&self) -> &[Arc<Pod>] {
        let is_asked = self.requests.iter().any(|request| is_open(request));
        if self.members.is_empty() && self.unreadable.is_empty() && !is_asked { &[] } else { &self.pods }
    }
}

/// A request is open until it has had its last answer. An edit opens one again that did not complete.
pub fn is_open(request: &EtcdRecovery) -> bool {
    request.status.as_ref().is_none_or(|status| match status.phase {
        RecoveryPhase::Pending | RecoveryPhase::Running => true,
        RecoveryPhase::Complete => false,
        _ => status.observed_generation != request.metadata.generation,
    })
}

/// The newest complete snapshot of this very etcd cluster, or else of any that has had its name.
pub fn last_snapshot<'a>(
    cluster: &EtcdCluster,
    all: impl Iterator<Item = &'a EtcdSnapshot>,
) -> Option<(String, Artifact)> {
    let id = cluster.status.as_ref().and_then(|status| status.cluster_id);
    let complete = all.filter_map(|snapshot| {
        let status = snapshot.status.as_ref().filter(|status| status.phase == SnapshotPhase::Complete)?;
        Some((&snapshot.metadata, status.artifact.as_ref()?, &status.started_at))
    });
    // A backup tool restores the objects in any order, so their own age says nothing.
    let (meta, artifact, _) = complete.max_by_key(|(_, it, started_at)| {
        let is_ours = it.cluster_id == id;
        (is_ours, is_ours.then_some(it.revision), *started_at)
    })?;
    Some((meta.name.clone()?, artifact.clone()))
}

/// The hosts of externally managed members: those in the spec, and those that were members at the last report.
pub fn addresses(cluster: &EtcdCluster) -> BTreeSet<Ipv4Addr> {
    let name = cluster.metadata.name.as_deref().unwrap_or_default();
    let reported =
        cluster.status.iter().flat_map(|status| &status.members).filter(|member| member.id.is_some());
    let listed = cluster.spec.externally_managed_member_addresses.iter().flatten().copied();
    listed.chain(reported.filter_map(|member| external::address(name, &member.name))).collect()
}

/// What etcd said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// By the UID of the Pod that was asked, or the address of the host.
    pub probes: BTreeMap<String, Probe>,
    pub freshness: Freshness,
    pub login: Login,
    pub chores: Chores,
}

/// The maintenance that this process has done. Forgetting it costs only doing some again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chores {
    /// The revision that was last compacted to.
    pub compacted: Option<i64>,
    pub defragmented: BTreeMap<MemberId, Attempt>,
    /// The hashes that were asked for under a CORRUPT alarm.
    pub digests: BTreeMap<MemberId, Digest>,
    /// The hashes from the routine comparison, while they differ. `None` for a member that lacks writes.
    pub mismatch: BTreeMap<MemberId, Option<Digest>>,
    pub job: Option<Job>,
    /// By Pod UID: when and why the API server last refused it an ephemeral container.
    pub refused: BTreeMap<String, (Timestamp, String)>,
}

/// A call that goes through a member's whole database. It runs in the background, one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub member: MemberId,
    pub task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Compact(i64),
    Defragment,
    Hash,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub at: Timestamp,
    /// [`Chores::compacted`] at the time.
    pub compacted: Option<i64>,
    pub outcome: Outcome,
}

/// How a defragmentation ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Finished,
    Cancelled(String),
    Failed(String),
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
    /// Likewise its revision.
    pub metrics_revision: Option<i64>,
    /// Its host refuses connections, so it is down and we are not blind.
    pub is_closed: bool,
    /// What an externally managed member was started with.
    pub command_line: Option<Arc<[String]>>,
    /// An externally managed member accepts plain HTTP.
    pub serves_plain: bool,
    /// What the volume monitor in its Pod says, if it has one.
    pub volume: Option<VolumeReport>,
}

impl Probe {
    pub fn has_alarm(&self) -> bool {
        self.status.as_ref().is_some_and(|status| !status.alarms.is_empty())
    }

    /// Without what moves with every write, so that traffic alone wakes no pass.
    pub fn gist(mut self) -> Self {
        let roughly = |bytes: i64| bytes & (-1 << bytes.checked_ilog2().unwrap_or(0).saturating_sub(6));
        if !self.has_alarm()
            && let Some(Status { store, .. }) = &mut self.status
        {
            (store.revision, store.size, store.in_use) = (0, roughly(store.size), roughly(store.in_use));
        }
        if let Some(volume) = &mut self.volume {
            volume.available_bytes = roughly(volume.available_bytes);
        }
        self
    }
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
    /// The zone of each node that was looked up, by its name.
    pub zones: BTreeMap<String, Option<String>>,
    /// Claims whose volume is pinned to a node that no longer exists.
    pub stranded: BTreeSet<String>,
}

/// Where the controller runs.
#[derive(Clone, Debug)]
pub struct Site {
    /// The cluster's DNS domain.
    pub domain: String,
    pub namespace: String,
    /// The image that has the volume monitor.
    pub agent_image: String,
}

impl Default for Site {
    fn default() -> Self {
        Self {
            domain: "cluster.local".into(),
            namespace: "quorate-system".into(),
            agent_image: String::new(),
        }
    }
}

pub fn named<'a, K: Resource>(objects: &'a [Arc<K>], name: &str) -> Option<&'a K> {
    objects.iter().map(AsRef::as_ref).find(|object: &&K| object.meta().name.as_deref() == Some(name))
}

/// How a cluster's objects name it as their owner.
pub fn owner(cluster: &EtcdCluster) -> Option<OwnerReference> {
    Some(OwnerReference { block_owner_deletion: Some(true), ..cluster.controller_owner_ref(&())? })
}
