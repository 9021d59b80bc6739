//! A step is checked against the state in which it was planned, because no controller can know of a later
//! fault.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_broker_cluster_controller::plan::Step as ClusterStep;
use quorate_broker_controller::{
    observations::Objects,
    plan::{Call, Step},
};
use quorate_core::{
    Write,
    broker::{Broker, Grant},
    broker_cluster::BrokerCluster,
};
use quorate_redpanda::{ALIVE_TIMEOUT, HEALTH_LAG, NodeId};
use quorate_simulation_kit::{timestamp, uid};

use super::{Promise, Violation};
use crate::{
    manifest::wanted_pods,
    model::{
        api,
        kubelet::{machine_of, node_of},
        redpanda::Identity,
    },
    schedule::Sim,
};

/// How long it can take for a fault to show.
pub const DETECTION_SECONDS: i64 = (ALIVE_TIMEOUT.as_secs() + HEALTH_LAG.as_secs()) as i64;

/// How a Broker's Pod was when the controller probed it.
pub struct Truth {
    /// Its volume holds a member's data.
    is_member: bool,
    /// It has served for a while beside others, and still leads partitions.
    is_undrained: bool,
    is_torn_down: bool,
    /// Its Pod has been deleted, so it stops in any case.
    is_stopping: bool,
}

pub fn has_grant(broker: &Broker, now: i64) -> bool {
    let grant = Grant::read(&broker.metadata).and_then(Result::ok);
    grant.is_some_and(|grant| grant.checksum == broker.spec.checksum() && timestamp(now) < grant.deadline)
}

impl Sim {
    fn member_on(&self, node: usize) -> Option<Identity> {
        let disk = &self.machines[node].disk;
        disk.identity.filter(|_| !self.was_removed(disk))
    }

    fn live_cluster(&self) -> Option<&Arc<BrokerCluster>> {
        api::cluster(&self.api).filter(|cluster| cluster.metadata.deletion_timestamp.is_none())
    }

    pub fn truth_about(&self, objects: &Objects) -> Truth {
        let running = objects.pod.as_deref().and_then(node_of).and_then(|node| self.machines[node].running());
        let is_undrained = running.is_some_and(|running| {
            let group = &self.groups[running.identity.group];
            group.leader.is_some()
                && group.cluster.members.len() > 1
                && group.cluster.members.contains_key(&running.identity.id)
                && self.now - running.since > ALIVE_TIMEOUT.as_secs() as i64
                && running.report.drained != Some(true)
        });
        let mut nodes = objects.claims.iter().filter_map(|claim| machine_of(claim));
        let is_member = nodes.any(|node| self.member_on(node).is_some());
        let is_stopping = objects.pod.as_ref().is_some_and(|pod| pod.metadata.deletion_timestamp.is_some());
        Truth { is_member, is_undrained, is_stopping, is_torn_down: self.live_cluster().is_none() }
    }

    pub fn check_broker_step(
        &self,
        broker: &Broker,
        truth: &Truth,
        step: &Step,
        decided_at: i64,
    ) -> Option<Violation> {
        let (name, status) = (broker.name_any(), broker.status.clone().unwrap_or_default());
        let is_granted = has_grant(broker, decided_at);
        let is_owner =
            |cluster: &Arc<BrokerCluster>| broker.owner_references().iter().any(|o| o.uid == uid(&**cluster));
        let is_torn_down = truth.is_torn_down || !self.live_cluster().is_some_and(is_owner);
        match step {
            Step::Pod(Write::Delete(pod)) if truth.is_member && !is_torn_down => match node_of(pod) {
                // The grant was for the claims, which are going already.
                None if status.unbinding.is_some() => None,
                _ if !is_granted => Promise::NeedsGrant.broken(format!("{name} was stopped without a grant")),
                _ if truth.is_undrained => {
                    Promise::DrainsFirst.broken(format!("{name} was stopped undrained"))
                }
                _ => None,
            },
            Step::Claim(Write::Delete(claim)) => self.check_claim(claim, is_granted),
            Step::Admin(Call::EnterMaintenance, node) if !is_granted && !truth.is_stopping => {
                Promise::NeedsGrant.broken(format!("node {node} was drained without a grant"))
            }
            Step::Admin(Call::Decommission, node) => {
                let holds = |claim: &Arc<PersistentVolumeClaim>| {
                    machine_of(claim)
                        .and_then(|machine| self.member_on(machine))
                        .is_some_and(|it| it.id == *node)
                };
                let claim =
                    self.api.all::<PersistentVolumeClaim>().iter().find(|claim| holds(claim))?.name_any();
                if broker.spec.decommission && broker.spec.claim_names().contains(&claim) {
                    return None;
                }
                Promise::RemovesOnlyAsAsked
                    .broken(format!("{name} decommissioned node {node}, whose data is in {claim}"))
            }
            _ => None,
        }
    }

    fn check_claim(&self, claim: &PersistentVolumeClaim, is_granted: bool) -> Option<Violation> {
        let (name, node) = (claim.name_any(), machine_of(claim)?);
        let id = self.member_on(node)?.id;
        match self.machines[node].is_retained {
            false => Promise::KeepsData.broken(format!("{name} was deleted with the data of node {id}")),
            true if !is_granted => Promise::NeedsGrant.broken(format!("{name} was deleted without a grant")),
            true => None,
        }
    }

    pub fn check_cluster_step(&self, cluster: &BrokerCluster, step: &ClusterStep) -> Option<Violation> {
        let ClusterStep::Broker(Write::Update { before, after }) = step else { return None };
        let (name, leaves) = (after.name_any(), after.spec.decommission && !before.spec.decommission);
        if leaves && wanted_pods(&cluster.spec).contains(&name) {
            return Promise::RemovesOnlyAsAsked.broken(format!("{name} is wanted, and was told to leave"));
        }
        if !leaves && (has_grant(before, self.now) || !has_grant(after, self.now)) {
            return None;
        }
        // One that is down has nothing to lose, and one that needs no restart will not use its grant.
        let pod = self.api.get::<Pod>(&name).filter(|pod| pod.metadata.deletion_timestamp.is_none())?;
        let running = self.machines[node_of(pod)?].running().filter(|it| it.report.recovered == 100)?;
        let Identity { group, id } = running.identity;
        let redpanda = &self.groups[group].cluster;
        if self.now - self.checker.last_fault_at <= DETECTION_SECONDS || !redpanda.members.contains_key(&id) {
            return None;
        }
        let fault = |other: NodeId| match self.running(Identity { group, id: other }) {
            None => Some("is down"),
            Some(_) if redpanda.members[&other].decommissioned_at.is_some() => Some("is leaving"),
            Some(it) if it.report.recovered < 100 && redpanda.held_by(other).next().is_some() => {
                Some("is behind")
            }
            Some(_) => None,
        };
        // The dead node that it replaced does not count, as long as it has taken over no replica.
        let is_predecessor = |other: &NodeId| {
            redpanda.members[other].rpc == redpanda.members[&id].rpc && redpanda.held_by(id).next().is_none()
        };
        let mut others = redpanda.members.keys().filter(|other| **other != id && !is_predecessor(other));
        let (other, fault) = others.find_map(|other| Some((other, fault(*other)?)))?;
        Promise::OneDisruption.broken(format!("{name} got the slot while node {other} {fault}"))
    }
}
