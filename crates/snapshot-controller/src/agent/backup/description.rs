//! The JSON file beside each snapshot, which says where and when it is from.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{Location, RestorePoint, folder_name};
use quorate_core::{ClusterId, EtcdVersion};
use serde::{Deserialize, Serialize};

use crate::agent::files::write_json;
use crate::agent::report::{Cause, Fault};
use crate::agent::store::Store;

pub const SUFFIX: &str = ".json";

/// The `EtcdCluster` that a backup is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub namespace: String,
    pub cluster: String,
    pub uid: String,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} (UID {})", self.namespace, self.cluster, self.uid.get(..8).unwrap_or("unknown"))
    }
}

impl Owner {
    pub fn folder(&self) -> String {
        folder_name(&self.namespace, &self.cluster, &self.uid)
    }

    /// A folder's name has only the start of the UID.
    pub fn of_folder(name: &str) -> Option<Self> {
        let [namespace, cluster, uid] = name.split('_').collect::<Vec<_>>().try_into().ok()?;
        let is_uid = uid.len() == 8 && uid.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_uid.then(|| Self { namespace: namespace.into(), cluster: cluster.into(), uid: uid.into() })
    }

    /// Whether a user's `<namespace>/<name>`, UID or folder name means this cluster.
    pub fn is(&self, selector: &str) -> bool {
        let selector = selector.trim();
        selector == format!("{}/{}", self.namespace, self.cluster)
            || selector == self.folder()
            || selector
                .get(..8)
                .zip(self.uid.get(..8))
                .is_some_and(|(given, own)| given.eq_ignore_ascii_case(own))
    }
}

/// A stored format: fields are only ever added.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(rename = "clusterID")]
    pub cluster_id: ClusterId,
    pub etcd_version: Option<EtcdVersion>,
    /// When its data was current.
    pub time: Timestamp,
    /// Exact in a continuous backup. An `EtcdSnapshot`'s file may have a few more.
    pub revision: i64,
    pub size_bytes: u64,
    pub checksum: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_quorum: bool,
    /// The age public keys that it is encrypted to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<String>,
    /// The state of users and roles just before it was taken, in a continuous backup.
    pub auth: Option<AuthState>,
}

impl Description {
    pub fn point(&self) -> RestorePoint {
        RestorePoint { time: self.time, revision: self.revision }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, prost::Message)]
pub struct AuthState {
    #[prost(bool, tag = "1")]
    pub enabled: bool,
    /// etcd raises this with every change to a user or a role.
    #[prost(uint64, tag = "2")]
    pub revision: u64,
}

/// Call this once the snapshot is stored. If it fails, the snapshot is removed, because nothing would list or prune it.
pub async fn describe(store: &Store, snapshot: &str, description: &Description) -> Result<(), Fault> {
    match write_json(store, &format!("{snapshot}{SUFFIX}"), description).await {
        // The snapshot's name was free, so this is from a request whose response was lost.
        Ok(()) | Err(Fault { cause: Cause::Exists, .. }) => Ok(()),
        Err(fault) => {
            _ = store.remove(snapshot).await;
            Err(fault)
        }
    }
}

/// Removes a snapshot and its description. That goes first, so that no listing shows a file that is gone.
pub async fn remove(store: &Store, snapshot: &str) -> Result<(), Fault> {
    store.remove(&format!("{snapshot}{SUFFIX}")).await?;
    store.remove(snapshot).await
}

pub fn recipients(location: &Location) -> Vec<String> {
    location.encryption.iter().flat_map(|it| &it.recipients).map(|key| key.trim().into()).collect()
}
