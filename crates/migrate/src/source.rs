//! How a kind of data store plugs in.

use std::{fmt, str::FromStr};

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Journal, Options, Plan, Reversal, Site};

/// `"true"` on a StatefulSet has the Deployment migrate it.
pub const MIGRATE: &str = "quorate.io/migrate";

#[expect(async_fn_in_trait, reason = "everything runs on one thread")]
pub trait Source {
    type Observed;

    fn recognises(set: &StatefulSet) -> bool;

    /// Reads the objects and asks the data store. What a member fails to say is an observation, not an error.
    async fn observe(site: &Site, subject: &Subject, options: &Options) -> Result<Self::Observed>;

    fn plan(observed: &Self::Observed, options: &Options) -> Plan;

    /// Whether the IDs are those of the baseline, and the cluster healthy. It is asked until it passes or time
    /// runs out, at the end of a migration and of a rollback.
    async fn verify(site: &Site, journal: &Journal) -> Result<()>;

    /// Carries out an [`Action::Task`](crate::Action::Task). What it returns is kept in the journal, for people.
    async fn perform(
        site: &Site,
        journal: &Journal,
        task: &Value,
        options: &Options,
    ) -> Result<Option<String>>;

    /// Plans the way back. The migration may have stopped after any step.
    async fn reverse(site: &Site, journal: &Journal, options: &Options) -> Result<Reversal>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Etcd,
    Redpanda,
}

impl Store {
    pub fn of(set: &StatefulSet) -> Option<Self> {
        let redpanda = crate::redpanda::Redpanda::recognises(set).then_some(Self::Redpanda);
        redpanda.or_else(|| crate::etcd::Etcd::recognises(set).then_some(Self::Etcd))
    }
}

/// What the user names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name")]
pub enum Subject {
    StatefulSet(String),
    /// Another operator's.
    EtcdCluster(String),
}

impl Subject {
    pub fn name(&self) -> &str {
        let (Self::StatefulSet(name) | Self::EtcdCluster(name)) = self;
        name
    }
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("statefulset", text));
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(allowed) {
            return Err(format!("{name:?} is not the name of an object"));
        }
        match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "statefulset" | "statefulsets" | "sts" => Ok(Self::StatefulSet(name.into())),
            "etcdcluster" | "etcdclusters" => Ok(Self::EtcdCluster(name.into())),
            _ => Err("write statefulset/NAME, or etcdcluster/NAME for another operator's cluster".into()),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StatefulSet(name) => write!(f, "statefulset/{name}"),
            Self::EtcdCluster(name) => write!(f, "etcdcluster/{name}"),
        }
    }
}
