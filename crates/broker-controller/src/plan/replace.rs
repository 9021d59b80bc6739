//! Giving up a node whose data is lost, and removing its ghost.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{Resource, ResourceExt};
use quorate_core::{
    Reason,
    broker::{BrokerStatus, Need, NodeId, Phase, Unbinding, names},
    metadata::{annotation, is_terminating},
    names::ALLOW_DELETION,
};
use quorate_redpanda::Membership;

use super::{Call, Identity, Planner, Step, Work, identity::list, kubelet, remove};

impl<'a> Planner<'a> {
    /// Acts on a person's word that the recorded node is lost, where the evidence agrees.
    pub(super) fn accept_loss(&self) -> Option<Work> {
        let old = self.expected_id()?;
        let named: NodeId = annotation(&self.broker.metadata, names::REPLACE_NODE_ID)?.parse().ok()?;
        let is_gone = |name: &String| self.claim(name).is_none();
        let is_lost = matches!(self.identity, Identity::Changed { .. })
            || self.broker.spec.claim_names().iter().any(is_gone);
        let step = self.record(|status| status.replaced_node_ids.push(old));
        (named == old && is_lost)
            .then(|| Work::new(Reason::Replacing, format!("Giving up node {old}")).chain([step]))
    }

    /// The claim's volume, if it is pinned to a node that does not exist.
    pub(super) fn stranded(&self, claim: &PersistentVolumeClaim) -> Option<&'a PersistentVolume> {
        let name = claim.spec.as_ref()?.volume_name.as_ref()?;
        self.world.objects.stranded.iter().find(|volume| volume.metadata.name.as_ref() == Some(name))
    }

    pub(super) fn dead_node(&self) -> Option<Work> {
        let pod = self.pod.filter(|pod| kubelet::node(pod).is_none())?;
        let claims: Vec<_> = self.claims().filter(|claim| self.stranded(claim).is_some()).collect();
        let gone = |claim: &PersistentVolumeClaim| {
            format!("The volume of the claim {} is on a node that no longer exists", claim.name_any())
        };
        let existing = &self.broker.spec.storage.existing_claims;
        if let Some(claim) = claims.iter().find(|claim| existing.iter().any(|e| e.name == claim.name_any())) {
            let message =
                format!("{}. An existing claim is never replaced: restore it, or decommission", gone(claim));
            return Some(Work::stuck(Reason::NodeGone, message));
        }
        let gone = gone(claims.first()?);
        let after = self.world.unbind_after;
        if !pod.creation_timestamp().is_some_and(|since| self.has_passed(&since, after)) {
            let message = format!("{gone}. It is given up once the Pod has waited {}s", after.as_secs());
            return Some(Work::stuck(Reason::NodeGone, message));
        }
        if let Err(wait) = self.may_unbind(&gone) {
            return Some(wait);
        }
        let step = self.record(|status| {
            status.replaced_node_ids.extend(self.expected_id());
            let claim_uids = claims.iter().filter_map(|claim| claim.uid()).collect();
            status.unbinding = Some(Unbinding { pod_uid: pod.uid().unwrap_or_default(), claim_uids });
        });
        Some(
            Work::new(Reason::Replacing, format!("{gone}, and is given up"))
                .need(Need::DeadNode)
                .chain([step]),
        )
    }

    fn may_unbind(&self, gone: &str) -> Result<(), Work> {
        let wait =
            |reason, why: &str| Err(Work::stuck(reason, format!("{gone}. {why}")).need(Need::DeadNode));
        let health = self.cluster().and_then(|cluster| cluster.health.as_ref());
        let health =
            health.filter(|health| !health.unhealthy_reasons.iter().any(|why| why == "no_health_report"));
        let why = match health {
            None => "The other brokers do not report their health",
            Some(health) if health.controller_id.is_none() => "The other brokers have no controller leader",
            Some(health) if health.leaderless() > 0 => {
                "Some partitions have no leader, and may have no other copy"
            }
            // Its machine may run on without a Node object.
            _ if self.stored.node_id.and_then(|id| self.member(id)).is_some_and(|old| old.is_live()) => {
                "Its broker is still alive"
            }
            _ => return self.grant().or_else(|why| wait(Reason::WaitingForGrant, &why)),
        };
        // Founding waits for every seed, so a cluster that never formed will never have a leader.
        let unused =
            self.claims().find(|claim| self.stored.node_id.is_none() && self.stranded(claim).is_some());
        let way_out = unused.map(|claim| {
            let (namespace, name) = (claim.namespace().unwrap_or_default(), claim.name_any());
            format!(
                ". No node ID is recorded; if the broker never held data: \
                 kubectl -n {namespace} annotate --overwrite pvc {name} {ALLOW_DELETION}=true \
                 && kubectl -n {namespace} delete pvc {name}"
            )
        });
        wait(Reason::NodeGone, &format!("{why}{}", way_out.unwrap_or_default()))
    }

    pub(super) fn continue_unbinding(&self) -> Option<Work> {
        let Unbinding { pod_uid, claim_uids } = self.stored.unbinding.as_ref()?;
        let replacing = |message: &str| Work::new(Reason::Replacing, message).phase(Phase::Provisioning);
        let doomed =
            || self.claims().filter(|claim| claim.uid().is_some_and(|uid| claim_uids.contains(&uid)));
        let intact: Vec<_> = doomed().filter(|claim| !is_terminating(claim.meta())).collect();

        if intact.is_empty() {
            return Some(match self.pod.filter(|pod| pod.uid().as_ref() == Some(pod_uid)) {
                Some(pod) => replacing("Deleting the Pod").chain(remove(pod).map(Step::Pod)),
                None if doomed().next().is_some() => replacing("Waiting for the old claims to go"),
                None => replacing("The old claims are gone")
                    .chain([self.record(|status| status.unbinding = None)]),
            });
        }
        let volumes: Option<Vec<_>> = intact.iter().map(|claim| self.stranded(claim)).collect();
        let is_untouched = intact.len() == claim_uids.len();
        let call_off = |status: &mut BrokerStatus| {
            status.unbinding = None;
            status.replaced_node_ids.retain(|id| !is_untouched || Some(*id) != self.stored.node_id);
        };
        Some(match (volumes, self.may_unbind("A volume is on a node that no longer exists")) {
            (Some(volumes), Ok(())) => {
                let is_kept = |volume: &PersistentVolume| {
                    volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref())
                        == Some("Retain")
                };
                let retain = volumes.into_iter().filter(|volume| !is_kept(volume));
                let retain = retain.map(|volume| Step::Retain(Box::new(volume.clone())));
                let delete = intact.into_iter().filter_map(remove).map(Step::Claim);
                replacing("Keeping the volumes and deleting their claims")
                    .need(Need::DeadNode)
                    .chain(retain.chain(delete))
            }
            (Some(_), Err(wait)) if !is_untouched => wait,
            (Some(_), Err(wait)) => wait.chain([self.record(call_off)]),
            (None, _) => replacing("The node is back").chain([self.record(call_off)]),
        })
    }

    /// A ghost keeps the cluster unhealthy. It goes once the new node is there to take its replicas.
    pub(super) fn remove_ghosts(&self) -> Option<Work> {
        let ghosts = &self.stored.replaced_node_ids;
        let ghost = *ghosts.first()?;
        let work = |message: String| Work::new(Reason::Replacing, message);
        let Identity::Member(current) = self.identity else {
            return Some(work(format!("Waiting for a new node to take the place of node {}", list(ghosts))));
        };
        // A claim that was put back brings the old node back.
        let Some(member) = self.member(ghost).filter(|_| ghost != current) else {
            let forget = self.record(|status| status.replaced_node_ids.retain(|id| *id != ghost));
            return Some(work(format!("Node {ghost} needs no more attention")).chain([forget]));
        };
        Some(match member.membership_status {
            Membership::Active if member.is_alive == Some(false) => {
                work(format!("Decommissioning the lost node {ghost}"))
                    .chain([Step::Admin(Call::Decommission, ghost)])
            }
            Membership::Active => work(format!("The replaced node {ghost} still looks alive, so it stays")),
            _ => work(format!("The replicas of the lost node {ghost} are being made again")),
        })
    }
}
