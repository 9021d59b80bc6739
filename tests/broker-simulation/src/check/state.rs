//! Checks of how things stand, along the way and at the end.

use kube::ResourceExt;
use quorate_core::{ConditionType, find_condition};
use quorate_redpanda::NodeId;

use super::{
    Ending, Promise, Violation,
    steps::{BLINDNESS, has_grant},
};
use crate::{
    model::{
        api::{name, named, uid},
        kubelet::machine_of,
        redpanda::{Group, Identity},
    },
    schedule::Sim,
};

impl Sim {
    /// The cluster that was founded last. Another is a violation, unless no earlier one was ever ready.
    fn group(&self) -> Option<(usize, &Group)> {
        self.groups.iter().enumerate().next_back()
    }

    pub fn observe_truth(&mut self) {
        let now = self.now;
        if let Some((index, group)) = self.group().filter(|(_, group)| group.leader.is_some()) {
            let runs = |id: &NodeId| self.running(Identity { group: index, id: *id }).is_some();
            if group.cluster.members.keys().all(runs) {
                self.checker.whole_at = now;
            }
            self.checker.led_at = now;
        }
        for node in 0..self.machines.len() {
            if self.machines[node].running().is_some() {
                self.checker.served_at.insert(self.pod_on(node).into(), now);
            }
        }
    }

    pub fn check_founding(&mut self) {
        // A new object cannot know of a cluster whose disks are all empty.
        if self.groups.len() > 1 && self.checker.was_ready && !self.checker.was_deleted {
            self.violate(Promise::KeepsCluster.broken("empty brokers founded a second cluster"));
        }
    }

    pub fn check_grants(&mut self) {
        let granted = self.api.brokers.iter().filter(|broker| has_grant(broker, self.now));
        let granted: Vec<_> = granted.map(|broker| broker.name_any()).collect();
        if granted.len() > 1 {
            self.violate(Promise::OneDisruption.broken(format!("{granted:?} all have a grant")));
        }
    }

    /// A controller that is down, or whose watch has stalled, answers for nothing.
    pub fn check_status(&mut self) {
        let (now, holds) = (self.now, |type_| self.api.condition(type_).0 == "True");
        let is_late = |at: i64| now - at > BLINDNESS;
        let (is_ready, mut lie) = (holds(ConditionType::Ready), None);
        if self.cluster.starts_at < now && !self.cluster.watches.is_stalled(now) {
            if holds(ConditionType::Available) && is_late(self.checker.led_at) {
                lie = Some("the cluster is Available without a leader".into());
            } else if is_ready && is_late(self.checker.whole_at) {
                lie = Some("the cluster is Ready with a member down".into());
            }
        }
        for broker in &self.api.brokers {
            let Some(status) = &broker.status else { continue };
            self.checker.recorded.extend(status.node_id.map(|id| (NodeId(id.0), uid(&**broker).into())));
            let is_ready = find_condition(&status.conditions, ConditionType::Ready)
                .is_some_and(|it| it.status == "True");
            let is_down = self.checker.served_at.get(&broker.name_any()).is_none_or(|at| is_late(*at));
            if is_ready && is_down && self.brokers.starts_at < now && !self.brokers.watches.is_stalled(now) {
                lie = Some(format!("{} is Ready and does not run", broker.name_any()));
            }
        }
        self.checker.was_ready |= is_ready;
        self.violate(lie.and_then(|lie| Promise::TellsTheTruth.broken(lie)));
    }

    /// Whether a member's data is in a claim, on a machine that still exists.
    fn is_intact(&self, identity: Identity) -> bool {
        let mut machines =
            self.api.claims.iter().filter_map(|claim| Some(&self.machines[machine_of(claim)?]));
        machines.any(|machine| !machine.is_gone && machine.disk.identity == Some(identity))
    }

    pub fn is_beyond_repair(&self) -> bool {
        let Some((group, Group { cluster, .. })) = self.group() else { return false };
        let is_lost = |ids: &[NodeId]| {
            ids.iter().filter(|id| self.is_intact(Identity { group, id: **id })).count() * 2 <= ids.len()
        };
        let known = self.api.cluster().and_then(|it| it.status.as_ref()?.cluster_uuid.as_ref());
        is_lost(&cluster.members.keys().copied().collect::<Vec<_>>())
            || cluster.partitions.iter().any(|partition| is_lost(&partition.replicas))
            || (group > 0
                && (known.is_some_and(|known| *known != cluster.uuid) || !self.checker.recorded.is_empty()))
    }

    /// Members that are gone for good or have no Broker, and that no existing Broker ever knew of. Any other is
    /// the controllers' to remove.
    pub fn unaccounted_members(&self) -> Vec<NodeId> {
        let Some((group, Group { cluster, .. })) = self.group() else { return Vec::new() };
        let exists = |known: &String| self.api.brokers.iter().any(|broker| uid(&**broker) == known);
        let is_unaccounted = |id: &&NodeId| {
            let pod = cluster.members[id].rpc.address.split('.').next().unwrap_or_default();
            let is_wanted = (0..self.manifest.spec.replicas).any(|index| pod == format!("rp-{index}"));
            let has_seat = is_wanted || named(&self.api.brokers, pod).is_some();
            let may_return = has_seat && self.is_intact(Identity { group, id: **id });
            !may_return && !self.checker.recorded.get(id).is_some_and(exists)
        };
        cluster.members.keys().filter(is_unaccounted).copied().collect()
    }

    pub fn check_ending(&mut self) -> Result<Ending, Violation> {
        let (status, reason, message) = self.api.condition(ConditionType::Ready);
        let (ending, violation) = match status {
            "True" => {
                (Ending::Ready, self.difference_from_spec().and_then(|it| Promise::TellsTheTruth.broken(it)))
            }
            "False" if self.is_beyond_repair() => (Ending::BeyondRepair, None),
            _ => (Ending::BeyondRepair, Promise::Converges.broken(format!("{reason}: {message}"))),
        };
        self.violate(violation);
        if ending == Ending::Ready && self.checker.violation.is_none() {
            let version = self.api.version;
            self.cluster.restart(self.now);
            self.brokers.restart(self.now);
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
        let wanted = usize::from(spec.replicas);
        let pods = self.api.pods.iter().filter(|pod| named(&self.api.brokers, name(&***pod)).is_some());
        let mut images = pods.flat_map(|pod| &pod.spec).map(|pod| &pod.containers[0].image);
        let faults = [
            (
                cluster.members.len() != wanted || self.api.brokers.len() != wanted,
                "another number of brokers",
            ),
            (self.checker.whole_at < self.now, "a member down"),
            (images.any(|image| *image != spec.image), "an old image"),
            (cluster.members.values().any(|it| it.maintenance), "a broker in maintenance"),
            (cluster.members.values().any(|it| it.decommissioned_at.is_some()), "a broker leaving"),
            (cluster.members.values().any(|it| it.needs_restart), "a restart pending"),
            (
                spec.config.cluster.0.iter().any(|(name, value)| cluster.property(name) != *value),
                "an old property",
            ),
            (self.api.brokers.iter().any(|broker| has_grant(broker, self.now)), "a grant outstanding"),
        ];
        faults.iter().find(|(holds, _)| *holds).map(|(_, what)| format!("Ready, with {what}"))
    }
}
