//! The user who owns the cluster.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use quorate_core::{
    ConditionExt, ConditionType, Reason,
    broker::{Broker, Phase, names},
    find_condition,
    names::PAUSED,
};
use quorate_redpanda_stand_in::Command;
use quorate_simulation_kit::note;

use crate::{
    model::{api, kubelet::BAD_IMAGE},
    schedule::Sim,
};

impl Sim {
    pub fn apply(&mut self) {
        let manifest = self.manifest.clone();
        match api::cluster(&self.api).cloned() {
            None => self.api.create(manifest, self.now),
            Some(live) if live.spec == manifest.spec && live.annotations() == manifest.annotations() => {}
            Some(live) => self.api.edit(&*live, |live| {
                (live.spec, live.metadata.annotations) = (manifest.spec, manifest.metadata.annotations);
            }),
        }
    }

    /// Reverts a spec that could never work, and applies the cluster again if it was deleted.
    pub fn fix_spec(&mut self) {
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

    /// Does what status advises, and nothing else.
    pub fn follow_advice(&mut self) {
        if let Some(replicas) =
            api::condition(&self.api, ConditionType::Ready).and_then(|it| advised_replicas(&it.message))
        {
            note!(self, "USER sets replicas to {replicas}, to start from the retained claims");
            self.manifest.spec.replicas = replicas;
        }
        self.fix_spec();
        self.withdraw_blocked_decommission();
        for broker in self.api.all::<Broker>().to_vec() {
            let claim = advised(&broker, "delete pvc ")
                .and_then(|name| self.api.get::<PersistentVolumeClaim>(&name).cloned());
            if let Some(claim) = claim {
                note!(self, "USER deletes {}", claim.name_any());
                self.api.delete(&*claim, self.now);
            }

            let Some(id) = advised(&broker, &format!("{}=", names::REPLACE_NODE_ID)) else { continue };
            if broker.annotations().get(names::REPLACE_NODE_ID) != Some(&id) {
                note!(self, "USER confirms that node {id} of {} is lost", broker.name_any());
                self.api.edit(&*broker, |broker| {
                    broker.annotations_mut().insert(names::REPLACE_NODE_ID.into(), id);
                });
            }
        }
        if api::condition(&self.api, ConditionType::Degraded)
            .is_some_and(|it| it.has_reason(Reason::UnknownMember))
        {
            self.unaccounted_members().into_iter().for_each(|id| self.run_rpk(Command::Decommission(id)));
        }
    }

    /// It keeps the slot, so a stuck broker that could take the replicas gets no grant until it is withdrawn.
    fn withdraw_blocked_decommission(&mut self) {
        let brokers = self.api.all::<Broker>().to_vec();
        let is_stuck = |broker: &Broker| broker.status.as_ref().is_some_and(|it| it.phase == Phase::Stuck);
        let is_blocked = api::condition(&self.api, ConditionType::Progressing)
            .is_some_and(|it| it.has_reason(Reason::DecommissionBlocked));
        if is_blocked && self.checker.has_manual_leaver && brokers.iter().any(|broker| is_stuck(broker)) {
            for broker in brokers.iter().filter(|broker| broker.spec.decommission) {
                note!(self, "USER unsets spec.decommission of {}", broker.name_any());
                self.api.edit(&**broker, |broker| broker.spec.decommission = false);
            }
        }
    }

    fn run_rpk(&mut self, command: Command) {
        let group = self.groups.last_mut().filter(|group| group.leader.is_some());
        if group.is_some_and(|group| group.cluster.apply(command.clone(), self.now * 1000).is_ok()) {
            note!(self, "USER runs {command:?}");
        }
    }
}

/// The word that follows a command's beginning in a Broker's status.
fn advised(broker: &Broker, command: &str) -> Option<String> {
    let message = &find_condition(&broker.status.as_ref()?.conditions, ConditionType::Stable)?.message;
    let is_name = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
    Some(message.split_once(command)?.1.chars().take_while(is_name).collect())
}

/// The number of brokers that would use every retained claim, if status advises going back to it.
fn advised_replicas(message: &str) -> Option<u8> {
    let (claims, _) = message.split_once("set replicas and pools as they were")?;
    let indexes = claims.split("datadir-rp-").skip(1).filter_map(|rest| rest.get(..1)?.parse::<u8>().ok());
    Some(indexes.max()? + 1)
}
