//! Which cluster a command acts on.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Etcd,
    Redpanda,
}

/// A cluster, as it is named on the command line.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name")]
pub enum Subject {
    #[display("statefulset/{_0}")]
    StatefulSet(String),
    /// Another operator's EtcdCluster.
    #[display("etcdcluster/{_0}")]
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
            return Err(format!("{name:?} is not a valid object name"));
        }
        match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "statefulset" | "statefulsets" | "sts" => Ok(Self::StatefulSet(name.into())),
            "etcdcluster" | "etcdclusters" => Ok(Self::EtcdCluster(name.into())),
            _ => Err("expected statefulset/NAME, or etcdcluster/NAME for another operator's cluster".into()),
        }
    }
}
