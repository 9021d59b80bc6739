//! Where a volume can be used, and the volume monitor's report on a member's volume.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::Amount;

const HOSTNAME: &str = "kubernetes.io/hostname";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The claim names a volume. It may not be bound yet, or the volume may be lost.
pub fn has_volume(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some())
}

/// The API server lets a claim grow only in this phase.
pub fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

pub fn capacity(claim: &PersistentVolumeClaim) -> Option<Amount> {
    Some(Amount(claim.status.as_ref()?.capacity.as_ref()?.get("storage")?.clone()))
}

/// The selector of the one node that a volume is tied to. A volume that is tied only to a zone gives `None`,
/// because the zone can get new nodes.
pub fn pin(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Option<String> {
    let required = volume.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?;
    let [term] = required.node_selector_terms.as_slice() else { return None };
    term.match_expressions.as_ref()?.iter().find_map(|expression| {
        let [value] = expression.values.as_deref()? else { return None };
        // Local storage drivers name the node under labels of their own.
        let names_a_node =
            expression.key == HOSTNAME || claim.annotations().get(SELECTED_NODE) == Some(value);
        (expression.operator == "In" && names_a_node).then(|| format!("{}={value}", expression.key))
    })
}

/// The volume monitor's answer to `GET /volume`, as one line of JSON. A monitor runs for as long as its Pod, so
/// later releases read this too: fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeReport {
    /// The used space plus the available space. Blocks reserved for root are in neither.
    pub capacity_bytes: i64,
    pub available_bytes: i64,
    /// Set only while etcd is not running, and its files are as they were when they were checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<DataState>,
}

/// What a check of etcd's files found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DataState {
    /// Nothing is wrong that etcd does not repair by itself.
    Intact,
    /// There is no log, and no database with keys in it.
    Empty,
    /// etcd cannot start on it. The text names the file and the fault.
    Damaged(String),
}
