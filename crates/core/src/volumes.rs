//! Where a volume can be used.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;

const HOSTNAME: &str = "kubernetes.io/hostname";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The selector of the one node that a volume is tied to. A zone is no such tie: new nodes may come.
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
