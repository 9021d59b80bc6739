//! Steps and advice for the Helm release that installed a cluster.
//!
//! `helm upgrade` honours `keep` on a live object, but `helm uninstall` reads it only from the stored release.
//! So a release is retired by hiding its records from Helm. A rollback can undo that.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::model::{HELM_ACTIVE, HELM_RETIRED, Ref, Step, helm_release, is_gitops_managed};

pub fn advice(set: &StatefulSet) -> Vec<String> {
    let (name, meta) = (set.name_any(), set.meta());
    let helm = helm_release(meta).map(|release| {
        format!(
            "Do not upgrade or uninstall the Helm release {release} afterwards. Run `quorate-migrate \
             retire statefulset/{name}` instead. If the release installs more than this cluster, upgrade \
             it with this subchart turned off."
        )
    });
    let gitops = is_gitops_managed(meta)
        .then(|| "Suspend Argo CD or Flux first, or it will recreate the StatefulSet.".into());
    helm.into_iter().chain(gitops).collect()
}

pub fn retire(record: Ref) -> Step {
    set_owner(format!("Hide the release record {} from Helm", record.name), record, HELM_RETIRED)
}

pub fn reinstate(record: Ref) -> Step {
    set_owner(format!("Give the release record {} back to Helm", record.name), record, HELM_ACTIVE)
}

fn set_owner(title: String, record: Ref, owner: &str) -> Step {
    Step::patch(title, record, json!({"metadata": {"labels": {"owner": owner}}})).if_present()
}
