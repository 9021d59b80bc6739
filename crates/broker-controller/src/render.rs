//! Renders the Pod and the claims from a Broker's templates.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use quorate_core::broker::{Broker, names};
use quorate_core::metadata::{label, prevent_pruning};

/// Without owner references and the controller's annotations.
pub struct Desired {
    pub pod: Pod,
    pub claims: Vec<PersistentVolumeClaim>,
}

/// The error names the field at fault.
pub fn desired(broker: &Broker) -> Result<Desired, String> {
    let (storage, pod_name) = (&broker.spec.storage, broker.spec.pod_name());
    let template = &broker.spec.pod_template;
    let mut spec = template.spec.parse().map_err(|cause| format!("spec.podTemplate.spec: {cause}"))?;
    if spec.containers.is_empty() || spec.containers.iter().any(|container| container.image.is_none()) {
        return Err(
            "spec.podTemplate.spec.containers needs at least one container, each with an image".into()
        );
    }
    spec.hostname = Some(pod_name.clone());
    spec.subdomain.get_or_insert_with(|| broker.spec.cluster_ref.name.clone());

    let templated = storage.volume_claim_templates.iter().map(|template| Some(&template.metadata.name));
    let volume_names = templated.chain(storage.existing_claims.iter().map(|claim| claim.volume.as_ref()));
    let volumes = spec.volumes.get_or_insert_default();
    for (name, claim_name) in volume_names.zip(broker.spec.claim_names()) {
        let Some(name) = name else { continue };
        volumes.retain(|volume| volume.name != *name);
        let persistent_volume_claim = Some(PersistentVolumeClaimVolumeSource { claim_name, read_only: None });
        volumes.push(Volume { name: name.clone(), persistent_volume_claim, ..Volume::default() });
    }
    let metadata = meta(broker, pod_name.clone(), &template.metadata.labels, &template.metadata.annotations);
    let pod = Pod { metadata, spec: Some(spec), status: None };
    if let Some(claim) = unmounted(broker, &pod) {
        return Err(format!(
            "No volume of the Pod is backed by the claim {claim}; give it a `volume` of its own"
        ));
    }

    let claims = storage.volume_claim_templates.iter().enumerate().map(|(index, template)| {
        let at = |cause| format!("spec.storage.volumeClaimTemplates[{index}].spec: {cause}");
        let (mut spec, provided) = (template.spec.parse().map_err(at)?, &template.metadata);
        spec.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
        let mut metadata =
            meta(broker, names::claim(&provided.name, &pod_name), &provided.labels, &provided.annotations);
        protect(broker, &mut metadata);
        Ok(PersistentVolumeClaim { metadata, spec: Some(spec), status: None })
    });
    Ok(Desired { claims: claims.collect::<Result<_, String>>()?, pod })
}

/// A claim of the Broker that the Pod does not use.
pub fn unmounted(broker: &Broker, pod: &Pod) -> Option<String> {
    let volumes = pod.spec.as_ref().and_then(|spec| spec.volumes.as_deref()).unwrap_or_default();
    let used = || volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    broker.spec.claim_names().into_iter().find(|name| !used().any(|source| source.claim_name == *name))
}

pub fn is_existing_claim(broker: &Broker, name: &str) -> bool {
    broker.spec.storage.existing_claims.iter().any(|claim| claim.name == name)
}

/// Whether an object has the labels of the Broker's cluster, which the caches select by.
pub fn has_cluster_labels(broker: &Broker, meta: &ObjectMeta) -> bool {
    names::selector(&broker.spec.cluster_ref.name).iter().all(|(key, value)| label(meta, key) == Some(value))
}

/// Marks an object as the Broker's.
pub fn mark(broker: &Broker, meta: &mut ObjectMeta) {
    let labels = meta.labels.get_or_insert_default();
    labels.extend(names::selector(&broker.spec.cluster_ref.name));
    labels.insert(names::BROKER_LABEL.into(), broker.name_any());
    labels.extend(broker.spec.pool.clone().map(|pool| (names::POOL_LABEL.into(), pool)));
}

/// Keeps GitOps tools from pruning a claim.
pub fn protect(broker: &Broker, claim: &mut ObjectMeta) {
    const INSTANCE: &str = "app.kubernetes.io/instance";
    // An existing claim may itself be in Git, and Argo CD would put its label back for ever.
    let is_existing = claim.name.as_ref().is_some_and(|name| is_existing_claim(broker, name));
    let kept = label(claim, INSTANCE).filter(|_| is_existing).map(String::from);
    prevent_pruning(claim);
    if let Some(kept) = kept {
        claim.labels.get_or_insert_default().insert(INSTANCE.into(), kept);
    }
}

type Map = BTreeMap<String, String>;

fn meta(broker: &Broker, name: String, labels: &Map, annotations: &Map) -> ObjectMeta {
    let mut labels = labels.clone();
    for (key, value) in [("instance", broker.spec.cluster_ref.name.as_str()), ("managed-by", "quorate")] {
        labels.entry(format!("app.kubernetes.io/{key}")).or_insert_with(|| value.into());
    }
    let mut meta = ObjectMeta {
        namespace: broker.namespace(),
        name: Some(name),
        labels: Some(labels),
        annotations: (!annotations.is_empty()).then(|| annotations.clone()),
        ..ObjectMeta::default()
    };
    mark(broker, &mut meta);
    meta
}
