//! What `status` shows. As JSON this is public: fields are added, and never changed.

use derive_more::Display;
use k8s_openapi::jiff::Timestamp;
use quorate_core::{Database, VolumeUse, snapshot::RestorableRange};
use serde::Serialize;

use crate::snapshots::Snapshot;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub clusters: Vec<Cluster>,
    /// Problems that are not specific to one cluster.
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// Set only in a report of several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub kind: String,
    #[serde(skip)]
    pub is_etcd: bool,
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
    /// The user may not list snapshots.
    #[serde(skip)]
    pub may_have_snapshot: bool,
    pub continuous_backup: Option<ContinuousBackup>,
    pub step: Option<Step>,
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to call it unhealthy.
    pub notes: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Member {
    pub name: String,
    pub id: Option<String>,
    pub role: &'static str,
    pub serving: bool,
    pub version: Option<String>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ContinuousBackup {
    pub folder: String,
    /// The oldest first.
    pub ranges: Vec<RestorableRange>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub reason: String,
    pub member: Option<String>,
    #[serde(serialize_with = "crate::text::serialize_time")]
    pub since: Timestamp,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
    pub next: Vec<Next>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Next {
    pub purpose: &'static str,
    pub command: String,
}

impl Problem {
    pub fn new(
        reason: impl ToString,
        message: impl Into<String>,
        next: impl IntoIterator<Item = Next>,
    ) -> Self {
        Self { reason: reason.to_string(), message: message.into(), next: next.into_iter().collect() }
    }
}
