//! Switching a safeguard off, to show that the checks can fail.
//!
//! The planners have no hooks for this. The simulated drivers misinform them instead.

use std::sync::Arc;

use quorate_cluster_controller::{
    plan::Step,
    world::{Contact, Objects, Survey},
};
use quorate_core::{DisruptionKind, EtcdCluster, names, volumes::DataState};
use quorate_etcd::Read;

use crate::{
    model::api::{Store, name, named, uid},
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Safeguard {
    /// The victim is chosen afresh for each action.
    Slot,
    /// Before a restart, every other member is taken to serve.
    ReadGate,
    /// The member to restart is never taken to be the leader.
    Handover,
    /// Before a removal, every other member is taken to serve.
    RemovalGate,
    /// Containers keep the initial cluster of their first start.
    Sealing,
    /// Every Pod is taken to be sealed.
    SealBeforePromotion,
    /// Every volume that is checked is taken to be empty.
    Evidence,
    /// A cluster with no members is taken to be a new one.
    AllMembersLostStop,
    /// Controllers act on their caches.
    LiveReads,
    /// What was heard in the last few seconds passes for a fresh survey.
    FreshSurvey,
    /// Writes carry no resourceVersion.
    ConditionalWrites,
}

impl Safeguard {
    /// Reports still see the truth, and would hold these back by asking for no action.
    pub(crate) fn acts_unasked(self) -> bool {
        matches!(
            self,
            Self::Slot | Self::ReadGate | Self::RemovalGate | Self::Evidence | Self::AllMembersLostStop
        )
    }
}

impl Sim {
    /// What the planner is given to act on, if not the truth.
    pub fn forge_objects(&self, truth: &Store) -> Option<Store> {
        let without = self.without?;
        let mut store = truth.clone();
        match without {
            Safeguard::LiveReads => return Some(self.cluster.cache.store.clone()),
            Safeguard::AllMembersLostStop if store.objects.members.is_empty() => {
                Arc::make_mut(&mut store.cluster).status = None;
            }
            Safeguard::SealBeforePromotion => {
                for pod in store.objects.pods.iter_mut().map(Arc::make_mut) {
                    let alone = format!("{0}=https://{0}.ns.svc:{1}", name(pod), names::PEER_PORT);
                    pod.metadata.annotations.get_or_insert_default().extend([
                        (names::INITIAL_CLUSTER.into(), alone),
                        (names::INITIAL_CLUSTER_STATE.into(), "existing".into()),
                    ]);
                }
            }
            _ => return None,
        }
        Some(store)
    }

    pub fn forge_survey(&self, survey: &mut Survey, truth: &Store) -> Option<()> {
        let without = self.without?;
        if without == Safeguard::Evidence {
            let volumes = survey.probes.values_mut().filter_map(|probe| probe.volume.as_mut());
            volumes.for_each(|volume| volume.data = Some(DataState::Empty));
        }
        let slot = truth.slot()?;
        let victim = uid(&**named(&truth.objects.pods, &slot.member)?);
        let others = survey.probes.iter_mut().filter(|(uid, _)| *uid != victim).map(|(_, probe)| probe);
        match (without, slot.kind == DisruptionKind::Restart) {
            (Safeguard::ReadGate, true) | (Safeguard::RemovalGate, false) => {
                others.for_each(|probe| probe.contact = Contact::Reads(Read::Served));
            }
            (Safeguard::Handover, true) => {
                let other =
                    others.filter(|probe| probe.roster.is_some()).find_map(|p| p.status.as_ref())?.member;
                let statuses = survey.probes.values_mut().filter_map(|probe| probe.status.as_mut());
                statuses.for_each(|status| status.leader = Some(other));
            }
            _ => {}
        }
        Some(())
    }

    /// Takes the slot for whoever would be chosen if it were free.
    pub fn choose_again(
        &self,
        steps: &mut Vec<Step>,
        cluster: &EtcdCluster,
        objects: &Objects,
        survey: &Survey,
    ) {
        let mut forgetful = cluster.clone();
        let stored = forgetful.status.as_mut().and_then(|status| status.disruption.take());
        let afresh = self.plan_cluster(&forgetful, objects, Some(survey)).steps;
        if afresh.iter().any(|step| matches!(step, Step::Record(status) if status.disruption != stored)) {
            *steps = afresh;
        }
    }
}
