//! A member's Pod: creating it, trying the next one, and keeping its metadata up to date.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use quorate_core::{EtcdMember, names};
use quorate_pods::etcd::{member_pod, seed_pod, template_metadata};
use quorate_pods::policy::exceeded_quota;

use super::{facts::Facts, step::Step};

/// `member` is the observed one, perhaps with another template.
pub fn new_pod(facts: &Facts, member: &EtcdMember) -> Result<Pod, String> {
    let mut meta = facts.stamp.on_new(&facts.namespace(), &member.spec.layout.pod_name);
    update_pod(facts, &mut meta);
    seed_pod(member_pod(member, meta, facts.seen.policy)?, member, facts.seen.agent_image)
}

/// A refused Pod is tried again, because the namespace's policies may change.
pub fn dry_run(facts: &Facts, running: &Pod) -> Option<Step> {
    let member = facts.seen.member;
    let template = member.spec.next_template.as_ref()?;
    let (revision, last) = (template.revision(), member.status.as_ref().and_then(|it| it.dry_run.as_ref()));
    if last.is_some_and(|last| last.revision == revision && last.refusal.is_none()) {
        return None;
    }
    let mut next = member.clone();
    next.spec.template = template.clone();
    let pod = new_pod(facts, &next)
        .and_then(|pod| exceeded_quota(facts.seen.policy, running, &pod).map_or(Ok(Box::new(pod)), Err));
    Some(Step::DryRun { member: Box::new(member.clone()), revision, pod })
}

pub fn update_pod(facts: &Facts, meta: &mut ObjectMeta) {
    let spec = &facts.seen.member.spec;
    // What podTemplate has set outranks additionalMetadata, and an injector may have changed it since.
    let (own, before) = (template_metadata(&spec.template), meta.clone());
    facts.stamp.apply(meta);
    for (now, before, own) in [
        (&mut meta.labels, before.labels, own.labels),
        (&mut meta.annotations, before.annotations, own.annotations),
    ] {
        now.get_or_insert_default()
            .extend(before.into_iter().flatten().filter(|(key, _)| own.contains_key(key)));
    }
    if spec.seed.is_none() {
        meta.annotations
            .get_or_insert_default()
            .entry(names::SAFE_TO_EVICT.into())
            .or_insert_with(|| "true".into());
    }
    facts.record.write(meta);
    let join = spec.join.as_ref().filter(|_| !facts.is_sealed());
    // A sealed member is listed alone, as `existing`. With its data it ignores both, and without it refuses to start.
    let alone = || format!("{}={}", facts.record.member, spec.layout.peer_url);
    let state = if join.is_some_and(|join| join.founding) { "new" } else { "existing" };
    meta.annotations.get_or_insert_default().extend([
        (names::INITIAL_CLUSTER.into(), join.map_or_else(alone, |join| join.initial_cluster.clone())),
        (names::INITIAL_CLUSTER_STATE.into(), state.into()),
    ]);
    // Never taken off: no voter becomes a learner again, and a rebuilt member object may not know yet.
    // Once it is there, the cluster controller changes its value to drain the member.
    if spec.voter && join.is_none() && spec.seed.is_none() {
        let label = meta.labels.get_or_insert_default().entry(names::VOTER_LABEL.into()).or_default();
        if label != names::DRAINING {
            *label = "true".into();
        }
    }
}
