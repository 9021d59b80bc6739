//! Checks of the state, during a schedule and at its end.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, Truth, broker::Broker, truth_of};
use quorate_redpanda::NodeId;
use quorate_simulation_kit::{name, uid};

use super::{
    Ending, Promise, Violation,
    steps::{DETECTION_SECONDS, has_grant},
};
use crate::{
    manifest::wanted_pods,
    model::{
        api,
        kubelet::machine_of,
        redpanda::{Group, Identity},
    },
    schedule::Sim,
};

impl Sim {
    /// The cluster that formed last. Another is a violation, unless no earlier one was ever ready.
    fn group(&self) -> Option<(usize, &Group)> {
        self.groups.iter().enumerate().next_back()
    }

    pub fn observe_truth(&mut self) {
        let now = self.now;
        if let Some((index, group)) = self.group().filter(|(_, group)| group.leader.is_some()) {
            let runs = |id: &NodeId| self.running(Identity { group: index, id: *id }).is_some();
            if group.cluster.members.keys().all(runs) {
                self.checker.all_running_at = now;
            }
            self.checker.had_leader_at = now;
        }
        for node in 0..self.machines.len() {
            if self.machines[node].running().is_some() {
                self.checker.served_at.insert(self.pod_on(node).into(), now);
            }
        }
    }

    pub fn check_new_cluster(&mut self) {
        // A new object cannot know of a cluster whose disks are all empty.
        if self.groups.len() > 1 && self.checker.was_ready && !self.checker.was_deleted {
            self.violate(Promise::KeepsCluster.broken("empty brokers formed a second cluster"));
        }
    }

    pub fn check_grants(&mut self) {
        let granted = self.api.all::<Broker>().iter().filter(|broker| has_grant(broker, self.now));
        let granted: Vec<_> = granted.map(|broker| broker.name_any()).collect();
        if granted.len() > 1 {
            self.violate(Promise::OneDisruption.broken(format!("{granted:?} all have a grant")));
        }
    }

    /// Status is not checked while its controller is down, or has a stalled watch.
    pub fn check_status(&mut self) {
        let (now, holds) =
            (self.now, |type_| api::condition(&self.api, type_).is_some_and(|it| it.is_true()));
        let is_late = |at: i64| now - at > DETECTION_SECONDS;
        let (is_ready, mut false_claim) = (holds(ConditionType::Ready), None);
        if self.cluster.is_healthy(now) {
            if holds(ConditionType::Available) && is_late(self.checker.had_leader_at) {
                false_claim = Some("the cluster is Available without a leader".into());
            } else if is_ready && is_late(self.checker.all_running_at) {
                false_claim = Some("the cluster is Ready with a member down".into());
            }
        }
        for broker in self.api.all::<Broker>() {
            let Some(status) = &broker.status else { continue };
            self.checker.recorded.extend(status.node_id.map(|id| (id, uid(&**broker).into())));
            let is_ready = truth_of(&status.conditions, ConditionType::Ready) == Truth::True;
            let is_down = self.checker.served_at.get(&broker.name_any()).is_none_or(|at| is_late(*at));
            if is_ready && is_down && self.brokers.is_healthy(now) {
                false_claim = Some(format!("{} is Ready and does not run", broker.name_any()));
            }
        }
        self.checker.was_ready |= is_ready;
        self.violate(false_claim.and_then(|false_claim| Promise::TellsTheTruth.broken(false_claim)));
    }

    /// Whether a member's data is in a claim, on a machine that still exists.
    fn is_intact(&self, identity: Identity) -> bool {
        let mut machines = self
            .api
            .all::<PersistentVolumeClaim>()
            .iter()
            .filter_map(|claim| Some(&self.machines[machine_of(claim)?]));
        machines.any(|machine| !machine.is_gone && machine.disk.identity == Some(identity))
    }

    pub fn is_beyond_repair(&self) -> bool {
        let Some((group, Group { cluster, .. })) = self.group() else { return false };
        let is_lost = |ids: &[NodeId]| {
            ids.iter().filter(|id| self.is_intact(Identity { group, id: **id })).count() * 2 <= ids.len()
        };
        let known = api::cluster(&self.api).and_then(|it| it.status.as_ref()?.cluster_uuid.as_ref());
        is_lost(&cluster.members.keys().copied().collect::<Vec<_>>())
            || cluster.partitions.iter().any(|partition| is_lost(&partition.replicas))
            || (group > 0
                && (known.is_some_and(|known| *known != cluster.uuid) || !self.checker.recorded.is_empty()))
    }

    /// Members that are gone for good or have no Broker, and that no existing Broker ever knew of. Any other is
    /// the controllers' to remove.
    pub fn unaccounted_members(&self) -> Vec<NodeId> {
        let Some((group, Group { cluster, .. })) = self.group() else { return Vec::new() };
        let exists = |known: &String| self.api.all::<Broker>().iter().any(|broker| uid(&**broker) == known);
        let is_unaccounted = |id: &&NodeId| {
            let pod = cluster.members[id].rpc.address.split('.').next().unwrap_or_default();
            let is_wanted = wanted_pods(&self.manifest.spec).iter().any(|wanted| wanted == pod);
            let has_broker = is_wanted || self.api.get::<Broker>(pod).is_some();
            let may_return = has_broker && self.is_intact(Identity { group, id: **id });
            !may_return && !self.checker.recorded.get(id).is_some_and(exists)
        };
        cluster.members.keys().filter(is_unaccounted).copied().collect()
    }

    pub fn check_ending(&mut self) -> Result<Ending, Violation> {
        let ready = api::condition(&self.api, ConditionType::Ready);
        let (ending, violation) = match ready.map_or(Truth::Unknown, |it| it.truth()) {
            Truth::True => {
                (Ending::Ready, self.difference_from_spec().and_then(|it| Promise::TellsTheTruth.broken(it)))
            }
            Truth::False if self.is_beyond_repair() => (Ending::BeyondRepair, None),
            Truth::False | Truth::Unknown => {
                let detail = ready.map(|it| format!("{}: {}", it.reason, it.message));
                (Ending::BeyondRepair, Promise::Converges.broken(detail.unwrap_or_default()))
            }
        };
        self.violate(violation);
        if ending == Ending::Ready && self.checker.violation.is_none() {
            let version = self.api.version;
            self.cluster.restart(&self.api, self.now);
            self.brokers.restart(&self.api, self.now);
            self.tick(1);
            self.tick(20);
            if self.api.version != version {
                self.violate(
                    Promise::Settles.broken("restarted controllers wrote to a cluster that was ready"),
                );
            }
        }
        self.checker.violation.clone().map_or(Ok(ending), Err)
    }

    fn difference_from_spec(&self) -> Option<String> {
        let (spec, Some((_, Group { cluster, .. }))) = (&self.manifest.spec, self.group()) else {
            return Some("Ready, with no cluster".into());
        };
        let wanted = wanted_pods(spec).len();
        let pods = self.api.all::<Pod>().iter().filter(|pod| self.api.get::<Broker>(name(&***pod)).is_some());
        let mut images = pods.flat_map(|pod| &pod.spec).map(|pod| &pod.containers[0].image);
        let faults = [
            (
                cluster.members.len() != wanted || self.api.all::<Broker>().len() != wanted,
                "another number of brokers",
            ),
            (self.checker.all_running_at < self.now, "a member down"),
            (images.any(|image| *image != spec.image), "an old image"),
            (cluster.members.values().any(|it| it.maintenance), "a broker in maintenance"),
            (cluster.members.values().any(|it| it.decommissioned_at.is_some()), "a broker leaving"),
            (cluster.members.values().any(|it| it.needs_restart), "a restart pending"),
            (
                spec.config.cluster.0.iter().any(|(name, value)| cluster.property(name) != *value),
                "an old property",
            ),
            (
                self.api.all::<Broker>().iter().any(|broker| has_grant(broker, self.now)),
                "a grant outstanding",
            ),
        ];
        faults.iter().find(|(holds, _)| *holds).map(|(_, what)| format!("Ready, with {what}"))
    }
}
