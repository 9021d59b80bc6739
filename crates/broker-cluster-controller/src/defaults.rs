//! Finds which defaults a cluster has.

use kube::ResourceExt;
use quorate_core::broker::names;
use quorate_core::broker_cluster::{BrokerCluster, DEFAULTS_VERSION, Effective};
use quorate_core::metadata::is_terminating;

use crate::observations::{Objects, has_data};

pub fn effective(cluster: &BrokerCluster, objects: &Objects) -> Effective {
    let stored = cluster.status.as_ref().and_then(|status| status.defaults_version);
    Effective::new(&cluster.name_any(), &cluster.spec, stored.unwrap_or_else(|| version(cluster, objects)))
}

/// Status is lost when a cluster is restored or applied again, so the Brokers and the claims keep a copy.
fn version(cluster: &BrokerCluster, objects: &Objects) -> u8 {
    let claims = objects.claims.iter().filter(|claim| !is_terminating(&claim.metadata));
    let templates = objects.brokers.iter().flat_map(|broker| &broker.spec.storage.volume_claim_templates);
    let copies = templates
        .map(|template| &template.metadata.annotations)
        .chain(claims.map(|claim| claim.annotations()));
    let copy = copies.filter_map(|annotations| annotations.get(names::DEFAULTS_VERSION)?.parse().ok()).max();

    let has_existed = cluster.status.as_ref().is_some_and(|status| status.cluster_uuid.is_some())
        || objects.brokers.iter().any(|broker| !is_terminating(&broker.metadata))
        || objects.pods.iter().any(|pod| !is_terminating(&pod.metadata))
        || objects.claims.iter().any(|claim| has_data(claim));
    copy.unwrap_or(if has_existed { 1 } else { DEFAULTS_VERSION })
}
