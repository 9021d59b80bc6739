//! What `status` shows. As JSON this is public: fields are added, and never changed.

use std::net::Ipv4Addr;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::{
    ClusterId, Database, VolumeUse,
    snapshot::{EtcdSnapshot, SnapshotPhase},
};
use serde::{Serialize, Serializer};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub clusters: Vec<Cluster>,
    /// What is not any one cluster's fault.
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub health: Health,
    /// What its status says, however old that is.
    pub reported_health: Health,
    pub freshness: Freshness,
    pub reason: Option<String>,
    pub paused: bool,
    pub externally_managed: bool,
    pub serving: u16,
    pub wanted: u16,
    pub version: Option<String>,
    pub members: Vec<Member>,
    pub database: Option<Database>,
    pub volume: Option<VolumeUse>,
    pub last_snapshot: Option<Snapshot>,
    #[serde(skip)]
    pub may_have_snapshot: bool,
    pub step: Option<Step>,
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to call it unhealthy.
    pub notes: Vec<Problem>,
    /// `None` if they were not listed.
    #[serde(skip)]
    pub pods: Option<Vec<Pod>>,
    /// The addresses of externally managed members, as the spec has them.
    #[serde(skip)]
    pub hosts: Vec<Ipv4Addr>,
    #[serde(skip)]
    pub allows_plaintext: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    Down,
    Degraded,
    Stale,
    #[default]
    Unknown,
    Unverified,
    Warning,
    Progressing,
    Dormant,
    Healthy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Freshness {
    Current,
    Stale,
    #[default]
    Unverified,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Member {
    pub name: String,
    pub id: Option<String>,
    pub role: &'static str,
    pub serving: bool,
    pub version: Option<String>,
    pub message: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Step {
    pub reason: String,
    pub member: Option<String>,
    #[serde(serialize_with = "time")]
    pub since: Timestamp,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    #[serde(serialize_with = "time")]
    pub time: Timestamp,
    pub uri: String,
    pub revision: i64,
    pub size_bytes: i64,
    pub without_quorum: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
    pub next: Vec<Next>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Next {
    pub purpose: &'static str,
    pub command: String,
}

impl Problem {
    pub fn new(reason: &str, message: impl Into<String>, next: impl IntoIterator<Item = Next>) -> Self {
        Self { reason: reason.into(), message: message.into(), next: next.into_iter().collect() }
    }
}

/// A snapshot that has a file, and whose it is.
pub struct Taken {
    pub cluster: String,
    pub cluster_id: Option<ClusterId>,
    pub snapshot: Snapshot,
}

impl Taken {
    pub fn of(object: &EtcdSnapshot) -> Option<Self> {
        let status = object.status.as_ref().filter(|status| status.phase == SnapshotPhase::Complete)?;
        let artifact = status.artifact.as_ref()?;
        let snapshot = Snapshot {
            name: object.name_any(),
            time: status.started_at.as_ref().or(object.metadata.creation_timestamp.as_ref())?.0,
            uri: artifact.uri.clone(),
            revision: artifact.revision,
            size_bytes: artifact.size_bytes,
            without_quorum: artifact.without_quorum,
        };
        Some(Self {
            cluster: object.spec.cluster_ref.name.clone(),
            cluster_id: artifact.cluster_id,
            snapshot,
        })
    }

    /// The newest of this very cluster. One of an earlier cluster of its name is no backup of it.
    pub fn last<'a>(
        all: impl IntoIterator<Item = &'a Self>,
        name: &str,
        id: Option<ClusterId>,
    ) -> Option<&'a Snapshot> {
        let its = all.into_iter().filter(|it| it.cluster == name && id.is_some() && it.cluster_id == id);
        let its: Vec<_> = its.map(|it| &it.snapshot).collect();
        let newest = |it: &&Snapshot| (it.time, it.revision);
        let good = its.iter().copied().filter(|it| !it.without_quorum).max_by_key(newest);
        // A member with no quorum may have fallen behind long before, so a later file can hold older data.
        let is_ahead = |it: &&Snapshot| good.is_none_or(|good| it.revision > good.revision);
        its.into_iter().filter(|it| it.without_quorum).filter(is_ahead).chain(good).max_by_key(newest)
    }
}

fn time<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&crate::text::time(*time))
}
