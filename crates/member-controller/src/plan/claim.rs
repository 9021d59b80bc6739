//! What a member's claim records, and how large it is.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};
use quorate_core::{Amount, metadata::annotation, names, pods, volumes};

use super::facts::Facts;

pub fn claim_meta(facts: &Facts) -> ObjectMeta {
    let mut meta = facts.stamp.on_new(&facts.namespace(), &facts.record.layout.claim_name);
    facts.stamp.apply_retained(&mut meta);
    facts.record.write(&mut meta);
    if let Some(origin) = origin(facts) {
        meta.annotations.get_or_insert_default().extend([(names::SEED.into(), "true".into()), origin]);
    }
    meta
}

pub fn update_claim(facts: &Facts, claim: &mut PersistentVolumeClaim) {
    let spec = &facts.seen.member.spec;
    if facts.is_from_before_recovery(facts.on_claim.as_ref()) {
        claim.annotations_mut().insert(names::SEED.into(), "true".into());
    } else if spec.seed.is_none() {
        claim.annotations_mut().remove(names::SEED);
    } else if facts.is_marked_for_seeding() {
        // Until the mark goes, the source may be corrected, and the volume is then restored again.
        claim.annotations_mut().extend(origin(facts));
    }
    facts.stamp.apply_retained(&mut claim.metadata);
    let mut record = facts.record.clone();
    let runs_template = |pod: &Pod| {
        pods::is_ready(pod) && annotation(pod.meta(), names::REVISION) == Some(&spec.template.revision())
    };
    // Hashing the template is the most expensive part of a pass.
    let is_new_version =
        facts.on_claim.as_ref().is_none_or(|known| known.version != Some(spec.template.version));
    record.version =
        (is_new_version && facts.seen.pod.is_some_and(runs_template)).then_some(spec.template.version);
    record.write(&mut claim.metadata);
}

pub fn grow_claim(facts: &Facts, claim: &mut PersistentVolumeClaim) {
    let wanted = &facts.seen.member.spec.storage.size;
    let is_bound = volumes::is_bound(claim);
    let requests = claim.spec.as_mut().and_then(|spec| spec.resources.as_mut()?.requests.as_mut());
    if let Some(size) = requests.and_then(|requests| requests.get_mut("storage"))
        && is_bound
        && Amount(size.clone()).value() < wanted.value()
    {
        *size = wanted.0.clone();
    }
}

/// The annotation that names the snapshot which the volume is to be restored from.
fn origin(facts: &Facts) -> Option<(String, String)> {
    let source = facts.seen.member.spec.seed.as_ref()?.describe()?;
    Some((names::RESTORED_FROM.into(), source))
}
