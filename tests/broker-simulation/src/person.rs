//! Whoever owns the cluster.

use kube::ResourceExt;
use quorate_core::{
    ConditionType, Write,
    broker::{Broker, names},
    broker_cluster::BrokerCluster,
    find_condition,
    names::PAUSED,
};

use quorate_redpanda_stand_in::Command;

use crate::{
    model::{api::named, kubelet::BAD_IMAGE},
    schedule::Sim,
};

impl Sim {
    pub fn apply(&mut self) {
        let manifest = self.manifest.clone();
        match self.api.cluster() {
            None => _ = self.api.write(&Write::create(manifest)),
            Some(live) if live.spec == manifest.spec && live.annotations() == manifest.annotations() => {}
            Some(_) => self.api.edit(&manifest.name_any(), |live: &mut BrokerCluster| {
                (live.spec, live.metadata.annotations) = (manifest.spec, manifest.metadata.annotations);
            }),
        }
    }

    /// The person takes back what could never work, and applies the cluster again if it was deleted.
    pub fn put_spec_right(&mut self) {
        let spec = &mut self.manifest.spec;
        if spec.image.as_deref() == Some(BAD_IMAGE) {
            spec.image = Some("redpanda:fixed".into());
        }
        let needs_three = self.groups.iter().any(|group| !group.cluster.partitions.is_empty());
        let least = if self.checker.has_manual_leaver {
            4
        } else if needs_three {
            3
        } else {
            1
        };
        spec.replicas = spec.replicas.max(least);
        self.manifest.annotations_mut().remove(PAUSED);
        self.apply();
    }

    /// The person runs the commands that status gives, and does nothing that it does not ask for.
    pub fn follow_advice(&mut self) {
        self.put_spec_right();
        for broker in self.api.brokers.clone() {
            let claim =
                advised(&broker, "delete pvc ").and_then(|name| named(&self.api.claims, &name).cloned());
            if let Some(claim) = claim {
                note!(self, "PERSON deletes {}", claim.name_any());
                self.api.delete(&*claim);
            }

            let Some(id) = advised(&broker, &format!("{}=", names::REPLACE_NODE_ID)) else { continue };
            if broker.annotations().get(names::REPLACE_NODE_ID) != Some(&id) {
                note!(self, "PERSON gives up node {id} of {}", broker.name_any());
                self.api.edit(&broker.name_any(), |broker: &mut Broker| {
                    broker.annotations_mut().insert(names::REPLACE_NODE_ID.into(), id);
                });
            }
        }
        if self.api.condition(ConditionType::Degraded).1 == "UnknownMember" {
            self.unaccounted_members().into_iter().for_each(|id| self.run_rpk(Command::Decommission(id)));
        }
    }

    fn run_rpk(&mut self, command: Command) {
        let group = self.groups.last_mut().filter(|group| group.leader.is_some());
        if group.is_some_and(|group| group.cluster.apply(command.clone(), self.now * 1000).is_ok()) {
            note!(self, "PERSON runs {command:?}");
        }
    }
}

/// The word that follows a command's beginning in a Broker's status.
fn advised(broker: &Broker, command: &str) -> Option<String> {
    let message = &find_condition(&broker.status.as_ref()?.conditions, ConditionType::Stable)?.message;
    let is_name = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
    Some(message.split_once(command)?.1.chars().take_while(is_name).collect())
}
