//! What deleting a Broker does to its Pod and claims.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use quorate_core::broker::{DeletionPolicy as Policy, Phase, names};
use quorate_core::{Notice, Reason, Write, metadata::is_terminating};

use super::facts::{Facts, Obstacle, annotate_id, is_broker};
use super::step::{Step, Work, remove};
use super::unfinished::Unfinished;
use crate::render;

/// How long a deletion waits for the broker to leave maintenance mode.
const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns `None` if the Broker is not being deleted, or must finish a decommission first.
pub fn next(facts: &Facts, leave_maintenance: &[Step]) -> Option<Work> {
    let work = |message: &str| Work::new(Reason::Terminating, message).phase(facts.stored.phase);
    // Remove the finalizer at once, because the controller's own Role may be deleted with the namespace.
    if facts.objects.namespace_is_terminating {
        return Some(work("The namespace is being deleted").chain(remove_finalizer(facts)));
    }
    let since = facts.broker.metadata.deletion_timestamp.as_ref()?;
    if !facts.has_finalizer() {
        return Some(work("The Broker is being deleted"));
    }
    let has_work = match facts.stored.phase {
        Phase::Decommissioned => facts.stored.pod_name.is_some(),
        Phase::Pending | Phase::Provisioning | Phase::Running | Phase::Stuck | Phase::Decommissioning => {
            facts.is_leaving()
                && !facts.is_cluster_deleted()
                && !matches!(facts.obstacle, Some(Obstacle::Conflict(_)))
        }
    };
    if has_work {
        return None;
    }

    let (policy, warning) = match effective_policy(facts) {
        Ok(policy) => (policy, None),
        Err(warning) => (Policy::Orphan, Some(warning)),
    };
    let may_wait = policy != Policy::Cascade && !facts.has_passed(since, MAINTENANCE_TIMEOUT);
    if may_wait && !leave_maintenance.is_empty() {
        return Some(work("Leaving maintenance mode").chain(leave_maintenance.to_vec()));
    }
    let is_ours = |meta| facts.holds(meta) && !is_terminating(meta);
    let claims = facts.claims().filter(|claim| is_ours(claim.meta())).filter_map(|claim| match policy {
        Policy::Cascade => remove(claim).map(Step::Claim),
        Policy::Orphan | Policy::Retain => release_claim(facts, claim),
    });
    let pod = facts.objects.pod.as_deref().filter(|pod| is_ours(pod.meta()));
    let pod = pod.and_then(|pod| match policy {
        Policy::Orphan => release_pod(facts, pod),
        Policy::Cascade | Policy::Retain => remove(pod).map(Step::Pod),
    });
    let outcome = match policy {
        Policy::Cascade => "Deleting the Pod and the claims",
        Policy::Orphan => "Releasing the Pod and the claims",
        Policy::Retain => "Deleting the Pod and keeping the claims",
    };
    let notice = Notice {
        warning: warning.is_some(),
        reason: if policy == Policy::Cascade { Reason::Terminating } else { Reason::Released },
        note: warning.map_or(outcome.into(), |warning| format!("{outcome}, because {warning}")),
    };
    let notice = (facts.stored.pod_name.is_some() || notice.warning).then_some(Step::Announce(notice));
    // The finalizer is removed last, because this task ends with the Broker.
    Some(work(outcome).chain(claims.chain(pod).chain(notice).chain(remove_finalizer(facts))))
}

fn remove_finalizer(facts: &Facts) -> Option<Step> {
    Write::set_finalizer(facts.broker, names::FINALIZER, false).map(Step::Broker)
}

/// The error says why the policy is uncertain. Everything is kept in that case.
fn effective_policy(facts: &Facts) -> Result<Policy, String> {
    let Some(owner) = facts.owning_cluster().filter(|_| facts.is_cluster_deleted()) else {
        return Ok(Policy::Orphan);
    };
    let cluster = facts.objects.cluster.as_ref();
    if cluster.is_some_and(|cluster| cluster.uid.as_ref() != Some(&owner.uid)) {
        return Err(format!("there is a new BrokerCluster {}, which may use them", owner.name));
    }
    let copy = Policy::read(&facts.broker.metadata)?;
    // The Broker's copy may be stale, so it can keep the claims but never delete them.
    let Some(cluster) = cluster else {
        return match copy {
            Some(Policy::Cascade) => Err("the cluster is gone, and its policy may have changed".into()),
            copy => Ok(copy.unwrap_or(Policy::Retain)),
        };
    };
    match (Policy::read(cluster)?.unwrap_or(Policy::Retain), copy) {
        (_, Some(Policy::Orphan)) => Ok(Policy::Orphan),
        (Policy::Cascade, Some(Policy::Retain)) => {
            Err(format!("the cluster's {} is cascade, and the Broker's is not", names::DELETION_POLICY))
        }
        (policy, _) => Ok(policy),
    }
}

/// The cluster's labels stay, because Services select by them. The annotations stay for the next Broker.
fn release_pod(facts: &Facts, pod: &Pod) -> Option<Step> {
    let claims = facts.broker.spec.claim_names();
    let write = Write::update(pod, |pod| {
        pod.labels_mut().remove(names::BROKER_LABEL);
        if let Some(owners) = &mut pod.metadata.owner_references {
            let is_claim = |o: &OwnerReference| o.kind == "PersistentVolumeClaim" && claims.contains(&o.name);
            owners.retain(|owner| !is_broker(owner) && !is_claim(owner));
        }
    });
    write.map(Step::Pod)
}

fn release_claim(facts: &Facts, claim: &PersistentVolumeClaim) -> Option<Step> {
    let write = Write::update(claim, |claim| {
        claim.labels_mut().remove(names::BROKER_LABEL);
        annotate_id(facts, claim);
        render::protect(facts.broker, claim.meta_mut());
        Unfinished::of(&facts.stored).write(claim);
    });
    write.map(Step::Claim)
}
