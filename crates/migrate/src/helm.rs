//! The Helm release that installed a source.
//!
//! `helm upgrade` honours `keep` on a live object, but `helm uninstall` reads it only from the stored release.
//! So a release is retired by hiding its records from Helm, which a rollback can undo.

use anyhow::Result;
use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt, core::PartialObjectMeta};
use quorate_core::metadata::{annotation, label};
use serde_json::json;

use crate::{Ref, Site, Step};

const LIVE: &str = "helm";
const RETIRED: &str = "quorate-retired";

pub fn release(meta: &ObjectMeta) -> Option<String> {
    annotation(meta, "meta.helm.sh/release-name").map(Into::into)
}

/// Whether Argo CD or Flux has marked an object as theirs.
pub(crate) fn is_synced(meta: &ObjectMeta) -> bool {
    annotation(meta, "argocd.argoproj.io/tracking-id").is_some()
        || ["argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"]
            .iter()
            .any(|key| label(meta, key).is_some())
}

pub(crate) fn advice(set: &StatefulSet) -> Vec<String> {
    let (name, meta) = (set.name_any(), set.meta());
    let helm = release(meta).map(|release| {
        format!(
            "Afterwards, neither upgrade nor uninstall the Helm release {release}: run `quorate-migrate retire \
             statefulset/{name}`. If it installs more than this cluster, upgrade it with this subchart turned off instead."
        )
    });
    let gitops = is_synced(meta)
        .then(|| "Suspend Argo CD or Flux for it first, or the StatefulSet will be put back.".into());
    helm.into_iter().chain(gitops).collect()
}

pub(crate) async fn retire(site: &Site, release: &str) -> Result<Vec<Step>> {
    relabel(site, release, (LIVE, RETIRED), "Hide from Helm").await
}

pub(crate) async fn reinstate(site: &Site, release: &str) -> Result<Vec<Step>> {
    relabel(site, release, (RETIRED, LIVE), "Show Helm").await
}

pub(crate) async fn is_retired(site: &Site, release: &str) -> Result<bool> {
    Ok(!reinstate(site, release).await?.is_empty())
}

async fn relabel(site: &Site, release: &str, (from, to): (&str, &str), verb: &str) -> Result<Vec<Step>> {
    let records = site.list::<PartialObjectMeta<Secret>>(&format!("owner={from}")).await?;
    let of_release = records.iter().filter(|record| label(record.meta(), "name") == Some(release));
    let step = |record: &PartialObjectMeta<Secret>| {
        let patch = json!({"metadata": {"labels": {"owner": to}}});
        Step::patch(format!("{verb} its record {}", record.name_any()), Ref::to(record), patch).if_present()
    };
    Ok(of_release.map(step).collect())
}
