//! Looks up members' zones, and volumes that are pinned to a node that is gone.
//!
//! An install for a list of namespaces may not read Nodes. What cannot be read is simply not evidence.

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use kube::{ResourceExt, core::PartialObjectMeta};
use quorate_runtime::Kube;

use crate::world::{Objects, Placement};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub async fn locate(kube: &Kube, objects: &Objects) -> Placement {
    let mut placement = Placement::default();
    for name in objects.pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()) {
        if let Ok(Some(node)) = kube.get_global::<PartialObjectMeta<Node>>(name).await {
            placement.zones.extend(node.labels().get(ZONE).map(|zone| (name.clone(), zone.clone())));
        }
    }
    for claim in &objects.claims {
        if is_stranded(kube, claim).await == Some(true) {
            placement.stranded.insert(claim.name_any());
        }
    }
    placement
}

async fn is_stranded(kube: &Kube, claim: &PersistentVolumeClaim) -> Option<bool> {
    let volume = kube.get_global(claim.spec.as_ref()?.volume_name.as_ref()?).await.ok()??;
    let nodes = kube.list_global::<PartialObjectMeta<Node>>(&pin(claim, &volume)?).await.ok()?;
    Some(nodes.is_empty())
}

/// The selector of the one node that a volume is tied to. A zone is no such tie: new nodes may come.
fn pin(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Option<String> {
    let [term] =
        volume.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms.as_slice()
    else {
        return None;
    };
    term.match_expressions.as_ref()?.iter().find_map(|expression| {
        let [value] = expression.values.as_deref()? else { return None };
        // Local storage drivers name the node under labels of their own.
        let names_a_node =
            expression.key == HOSTNAME || claim.annotations().get(SELECTED_NODE) == Some(value);
        (expression.operator == "In" && names_a_node).then(|| format!("{}={value}", expression.key))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_tie_to_one_node_is_a_pin() {
        let claim = from_value(json!({"metadata": {"annotations": {SELECTED_NODE: "n1"}}})).unwrap();
        let pinned = |key: &str, values: &[&str]| {
            let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]});
            pin(
                &claim,
                &from_value(json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}))
                    .unwrap(),
            )
        };
        assert_eq!(pinned(HOSTNAME, &["host"]).unwrap(), "kubernetes.io/hostname=host");
        assert_eq!(pinned("example.com/node", &["n1"]).unwrap(), "example.com/node=n1");
        assert_eq!(pinned(ZONE, &["zone1"]), None);
        assert_eq!(pinned(HOSTNAME, &["a", "b"]), None);
    }
}
