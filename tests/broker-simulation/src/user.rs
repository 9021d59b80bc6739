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
    manifest::{ensure_brokers, replicas},
    model::{api, kubelet::BAD_IMAGE, kubelet::version_of},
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
            spec.image = Some(format!("redpanda:{}", self.checker.last_release));
        }
        let needs_three = self.groups.iter().any(|group| !group.cluster.partitions.is_empty());
        ensure_brokers(spec, if needs_three { 3 } else { 1 });
        self.manifest.annotations_mut().remove(PAUSED);
        self.apply();
    }

    /// Does what status advises, and nothing else.
    pub fn follow_advice(&mut self) {
        let ready = api::condition(&self.api, ConditionType::Ready).cloned();
        for (pool, count) in ready.iter().flat_map(|ready| advised_replicas(&ready.message)) {
            note!(self, "USER asks for {count} brokers in {pool:?}, to start from the retained claims");
            let replicas = replicas(&mut self.manifest.spec, pool);
            *replicas = count.max(*replicas);
        }
        self.fix_release(ready.is_some_and(|ready| ready.has_reason(Reason::VersionRefused)));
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

    /// Goes to a release that works, if status refuses this one or a broker's log shows that Redpanda does.
    fn fix_release(&mut self, is_refused: bool) {
        let Some(cluster) = self.groups.last().map(|group| &group.cluster) else { return };
        let wanted = self.manifest.spec.image.as_deref().and_then(version_of);
        let fails = wanted.is_some_and(|wanted| cluster.check_start(wanted).is_err());
        let running =
            self.machines.iter().filter_map(|machine| Some(machine.running()?.report.version)).min();
        if let Some(version) = running.max(cluster.active_version).filter(|_| is_refused || fails) {
            note!(self, "USER goes to {version}");
            self.manifest.spec.image = Some(format!("redpanda:{version}"));
        }
    }

    /// It keeps the slot, so a stuck broker that could take the replicas gets no grant until it is withdrawn.
    fn withdraw_blocked_decommission(&mut self) {
        let brokers = self.api.all::<Broker>().to_vec();
        let is_stuck = |broker: &Broker| broker.status.as_ref().is_some_and(|it| it.phase == Phase::Stuck);
        let is_blocked = api::condition(&self.api, ConditionType::Progressing)
            .is_some_and(|it| it.has_reason(Reason::DecommissionBlocked));
        let is_needed = |broker: &Broker| advised(broker, "replaced first, unset ").is_some();
        if self.checker.has_manual_leaver
            && brokers.iter().any(|it| (is_blocked && is_stuck(it)) || is_needed(it))
        {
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

/// The pool of each retained claim, and the count that would use it, if status advises going back to them.
fn advised_replicas(message: &str) -> impl Iterator<Item = (Option<&str>, u8)> {
    let claims = message.split_once("set replicas and pools as they were").map_or("", |(claims, _)| claims);
    claims.split("datadir-rp-").skip(1).filter_map(|rest| {
        let name = rest.split([',', ' ']).next()?;
        let (pool, index) = name.split_once('-').map_or((None, name), |(pool, index)| (Some(pool), index));
        Some((pool, index.parse::<u8>().ok()? + 1))
    })
}
