//! What happens to Pods and claims when a `BrokerCluster` is deleted.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::names;
use crate::metadata::annotation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionPolicy {
    /// The Pods and the claims are deleted.
    Cascade,
    /// Both are kept.
    Orphan,
    /// The Pods are deleted, and the claims are kept.
    Retain,
}

impl DeletionPolicy {
    /// The policy that a cluster or a Broker names, if any. The error says what is wrong with it.
    pub fn read(meta: &ObjectMeta) -> Result<Option<Self>, String> {
        if meta.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan") {
            // It is being deleted with `--cascade=orphan`.
            return Ok(Some(Self::Orphan));
        }
        let Some(written) = annotation(meta, names::DELETION_POLICY) else { return Ok(None) };
        match written.trim().to_ascii_lowercase().as_str() {
            "cascade" => Ok(Some(Self::Cascade)),
            "orphan" => Ok(Some(Self::Orphan)),
            "retain" => Ok(Some(Self::Retain)),
            _ => Err(format!("{} is {written:?}, not cascade, orphan or retain", names::DELETION_POLICY)),
        }
    }
}
