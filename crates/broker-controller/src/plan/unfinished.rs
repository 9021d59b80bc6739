//! What a deleted Broker had started in Redpanda, stored on its claims. Without it, the next Broker would
//! assume that a person had started it.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use quorate_core::broker::{BrokerStatus, NodeId, names::UNFINISHED};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unfinished {
    maintenance: Option<NodeId>,
    decommission: Option<NodeId>,
    #[serde(rename = "ghosts")]
    replaced: Vec<NodeId>,
}

impl Unfinished {
    pub fn of(status: &BrokerStatus) -> Self {
        Self {
            maintenance: status.maintenance_node_id,
            decommission: status.node_id.filter(|_| status.decommission_started),
            replaced: status.replaced_node_ids.clone(),
        }
    }

    pub fn read(claim: &PersistentVolumeClaim) -> Option<Self> {
        serde_json::from_str(claim.annotations().get(UNFINISHED)?).ok()
    }

    pub fn write(&self, claim: &mut PersistentVolumeClaim) {
        if *self != Self::default() {
            claim.annotations_mut().insert(UNFINISHED.into(), json!(self).to_string());
        } else if let Some(annotations) = &mut claim.metadata.annotations {
            annotations.remove(UNFINISHED);
        }
    }

    pub fn resume(self, status: &mut BrokerStatus) {
        status.maintenance_node_id = status.maintenance_node_id.or(self.maintenance);
        status.decommission_started |= self.decommission.is_some() && self.decommission == status.node_id;
        if status.replaced_node_ids.is_empty() {
            status.replaced_node_ids = self.replaced;
        }
    }
}
