//! Replaces a node whose data is lost, and removes the old node from Redpanda.

use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use quorate_core::broker::{Need, NodeId, Phase, Unbinding, names};
use quorate_core::{Reason, Verdict, metadata::annotation, names::ALLOW_DELETION};
use quorate_redpanda::Membership;

use super::facts::{Facts, Identity, check_grant, kubelet, registration};
use super::step::{Call, Step, Work, remove};
use crate::render::is_existing_claim;

/// A problem with the node's identity that only a person can fix.
pub fn identity_problem(facts: &Facts) -> Option<Work> {
    matches!(facts.identity, Identity::Changed { .. } | Identity::Removed(_)).then(|| {
        let Verdict { reason, message, .. } = registration(facts);
        Work::stuck(reason, message)
    })
}

fn replacing(message: impl Into<String>) -> Work {
    Work::new(Reason::Replacing, message)
}

/// Acts on the user's confirmation that the recorded node is lost, if the observations agree.
pub fn accept_loss(facts: &Facts) -> Option<Work> {
    let old = facts.expected_id()?;
    let named: NodeId = annotation(&facts.broker.metadata, names::REPLACE_NODE_ID)?.parse().ok()?;
    let is_gone = |name: &String| facts.claim(name).is_none();
    let is_lost = matches!(facts.identity, Identity::Changed { .. })
        || facts.broker.spec.claim_names().iter().any(is_gone);
    let step = facts.save_status(|status| status.replaced_node_ids.push(old));
    (named == old && is_lost)
        .then(|| replacing(format!("Replacing node {old}, whose data is lost")).chain([step]))
}

pub fn dead_node(facts: &Facts) -> Option<Work> {
    let pod = facts.pod.filter(|pod| kubelet::node(pod).is_none())?;
    let claims: Vec<_> = facts.claims().filter(|claim| facts.stranded(claim).is_some()).collect();
    let gone = |claim: &PersistentVolumeClaim| {
        format!("The volume of the claim {} is on a node that no longer exists", claim.name_any())
    };
    if let Some(claim) = claims.iter().find(|claim| is_existing_claim(facts.broker, &claim.name_any())) {
        let message =
            format!("{}. An existing claim is never replaced: restore it, or decommission", gone(claim));
        return Some(Work::stuck(Reason::NodeGone, message));
    }
    let gone = gone(claims.first()?);
    let after = facts.observed.unbind_after;
    if !pod.creation_timestamp().is_some_and(|since| facts.has_passed(&since, after)) {
        let message = format!("{gone}. The broker is replaced once the Pod has waited {}s", after.as_secs());
        return Some(Work::stuck(Reason::NodeGone, message));
    }
    if let Err(wait) = may_unbind(facts, &gone) {
        return Some(wait);
    }
    let step = facts.save_status(|status| {
        status.replaced_node_ids.extend(facts.expected_id());
        let claim_uids = claims.iter().filter_map(|claim| claim.uid()).collect();
        status.unbinding = Some(Unbinding { pod_uid: pod.uid().unwrap_or_default(), claim_uids });
    });
    Some(replacing(format!("{gone}. Replacing the broker")).need(Need::DeadNode).chain([step]))
}

fn may_unbind(facts: &Facts, gone: &str) -> Result<(), Work> {
    let wait = |reason, why: &str| Err(Work::stuck(reason, format!("{gone}. {why}")).need(Need::DeadNode));
    let health = facts.cluster().and_then(|cluster| cluster.health.as_ref());
    let health = health.filter(|health| !health.is_incomplete());
    let why = match health {
        None => "The other brokers do not report their health",
        Some(health) if health.controller_id.is_none() => "The other brokers have no controller leader",
        Some(health) if health.leaderless() > 0 => {
            "Some partitions have no leader, and may have no other copy"
        }
        // Its machine may still be running without a Node object.
        _ if facts.stored.node_id.and_then(|id| facts.member(id)).is_some_and(|old| old.is_live()) => {
            "Its broker is still alive"
        }
        _ => return check_grant(facts).or_else(|why| wait(Reason::WaitingForGrant, &why)),
    };
    // Forming a cluster needs every seed, so a cluster that never formed will never have a leader.
    let unused =
        facts.claims().find(|claim| facts.stored.node_id.is_none() && facts.stranded(claim).is_some());
    let advice = unused.map(|claim| {
        let (namespace, name) = (claim.namespace().unwrap_or_default(), claim.name_any());
        format!(
            ". No node ID is recorded; if the broker never held data: \
             kubectl -n {namespace} annotate --overwrite pvc {name} {ALLOW_DELETION}=true \
                 && kubectl -n {namespace} delete pvc {name}"
        )
    });
    wait(Reason::NodeGone, &format!("{why}{}", advice.unwrap_or_default()))
}

pub fn continue_unbinding(facts: &Facts) -> Option<Work> {
    let Unbinding { pod_uid, claim_uids } = facts.stored.unbinding.as_ref()?;
    let provisioning = |message: &str| replacing(message).phase(Phase::Provisioning);
    let is_old = |claim: &&PersistentVolumeClaim| claim.uid().is_some_and(|uid| claim_uids.contains(&uid));
    let intact: Vec<_> = facts.live_claims().filter(is_old).collect();

    if intact.is_empty() {
        let finish = facts.save_status(|status| status.unbinding = None);
        return Some(match facts.pod.filter(|pod| pod.uid().as_ref() == Some(pod_uid)) {
            Some(pod) => provisioning("Deleting the Pod").chain(remove(pod).map(Step::Pod)),
            None if facts.claims().any(|it| is_old(&it)) => {
                provisioning("Waiting for the old claims to be deleted")
            }
            None => provisioning("The old claims are gone").chain([finish]),
        });
    }
    let is_untouched = intact.len() == claim_uids.len();
    let cancel = facts.save_status(|status| {
        status.unbinding = None;
        status.replaced_node_ids.retain(|id| !is_untouched || Some(*id) != facts.stored.node_id);
    });
    let Some(volumes) = intact.iter().map(|claim| facts.stranded(claim)).collect::<Option<Vec<_>>>() else {
        return Some(provisioning("The node is back").chain([cancel]));
    };
    if let Err(wait) = may_unbind(facts, "A volume is on a node that no longer exists") {
        return Some(wait.chain(is_untouched.then_some(cancel)));
    }
    let retain = volumes.into_iter().filter_map(|volume| {
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        (policy != Some("Retain")).then(|| Step::Retain(Box::new(volume.clone())))
    });
    let steps = retain.chain(intact.into_iter().filter_map(remove).map(Step::Claim));
    Some(provisioning("Keeping the volumes and deleting their claims").need(Need::DeadNode).chain(steps))
}

/// A replaced node keeps the cluster unhealthy. It is decommissioned once the new node can take its replicas.
pub fn remove_replaced(facts: &Facts) -> Option<Work> {
    let replaced = &facts.stored.replaced_node_ids;
    let lost = *replaced.first()?;
    let Identity::Member(current) = facts.identity else {
        let replaced = replaced.iter().join(", ");
        return Some(replacing(format!("Waiting for a new node to replace node {replaced}")));
    };
    // A restored claim brings the old node back.
    let Some(member) = facts.member(lost).filter(|_| lost != current) else {
        let forget = facts.save_status(|status| status.replaced_node_ids.retain(|id| *id != lost));
        return Some(replacing(format!("Node {lost} no longer needs to be removed")).chain([forget]));
    };
    Some(if member.membership_status != Membership::Active {
        replacing(format!("The replicas of the lost node {lost} are being rebuilt"))
    } else if member.is_alive == Some(false) {
        let call = Step::Admin(Call::Decommission, lost);
        replacing(format!("Decommissioning the lost node {lost}")).chain([call])
    } else {
        replacing(format!("The replaced node {lost} is still reported as alive, so it is not decommissioned"))
    })
}
