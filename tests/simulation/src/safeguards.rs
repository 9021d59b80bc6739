//! Switching a safeguard off, to show that the checks can fail.
//!
//! The controllers have no hooks for this. The model gives their drivers false answers instead.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_cluster_controller::observations::{Contact, Probe};
use quorate_core::{
    DisruptionKind, EtcdClusterStatus, EtcdMember,
    metadata::label,
    names,
    recovery::{EtcdRecovery, RecoveryStage},
    volumes::DataState,
};
use quorate_etcd::Read;
use quorate_runtime::Kind;
use quorate_simulation_kit::{Server, name, uid};

use crate::{
    model::api::{Objects, Stored},
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Safeguard {
    /// An action does not see who has the slot for a scale-down, and so chooses again.
    Slot,
    /// Before a restart, every other member seems to serve.
    ReadGate,
    /// The member to restart never seems to be the leader.
    Handover,
    /// Before a removal, every other member seems to serve.
    RemovalGate,
    /// Before a defragmentation, every other member seems to serve.
    DefragmentationGate,
    /// Containers keep the initial cluster of their first start.
    Sealing,
    /// Every Pod seems to be sealed.
    SealBeforePromotion,
    /// Every volume that is checked seems to be empty.
    Evidence,
    /// A cluster with no members seems to be a new one.
    AllMembersLostStop,
    /// A recovery does not see the old members that it must stop.
    Fence,
    /// Every request for a recovery seems to be forced.
    RecoveryRefusal,
    /// Controllers act on their caches.
    LiveReads,
    /// The probes of the last few seconds pass for fresh ones.
    FreshProbes,
    /// Writes carry no resourceVersion.
    ConditionalWrites,
}

impl Safeguard {
    /// Passes still see the truth, and would ask for no action.
    pub(crate) fn acts_unasked(self) -> bool {
        matches!(self, Self::Slot | Self::AllMembersLostStop | Self::RecoveryRefusal)
    }

    pub(crate) fn forges_cluster(self) -> bool {
        matches!(self, Self::Slot | Self::AllMembersLostStop | Self::LiveReads)
    }
}

impl Sim {
    /// What an action reads, if not the truth.
    pub fn forge_objects(&self, is_member_controller: bool) -> Option<Server> {
        let (without, stored) = (self.without?, self.api.cluster().stored());
        let mut forged = self.api.clone();
        let mut edit_status = |edit: fn(&mut EtcdClusterStatus)| {
            forged.forge(&**self.api.cluster(), |it| it.status.iter_mut().for_each(edit))
        };
        match without {
            Safeguard::LiveReads if is_member_controller => return Some(self.members.caches.seen.clone()),
            Safeguard::LiveReads => return Some(self.cluster.caches.seen.clone()),
            _ if is_member_controller => return None,
            Safeguard::Slot => edit_status(|status| {
                _ = status.disruption.take_if(|slot| slot.kind == DisruptionKind::ScaleDown)
            }),
            Safeguard::AllMembersLostStop if self.api.members().is_empty() => {
                edit_status(|status| *status = Default::default())
            }
            Safeguard::SealBeforePromotion => {
                self.api.pods().iter().for_each(|pod| forged.forge(&**pod, seal))
            }
            Safeguard::RecoveryRefusal => {
                let requests = self.api.all::<EtcdRecovery>();
                requests
                    .iter()
                    .for_each(|request| forged.forge(&**request, |request| request.spec.force = true));
            }
            Safeguard::Fence => {
                let first = stored
                    .recovery
                    .as_ref()
                    .filter(|it| it.stage == RecoveryStage::Starting)?
                    .member
                    .as_deref();
                hide_others::<EtcdMember>(&mut forged, first);
                hide_others::<Pod>(&mut forged, first);
                hide_others::<PersistentVolumeClaim>(&mut forged, first);
            }
            _ => return None,
        }
        Some(forged)
    }

    /// What a probe finds, if not the truth.
    pub fn forge_probe(&self, pod: &str, mut probe: Probe) -> Probe {
        let Some(without) = self.without else { return probe };
        let slot = self.api.cluster().stored().disruption.as_ref();
        let holder = slot.and_then(|slot| self.api.get::<Pod>(&slot.member)).map(|pod| uid(&**pod));
        match (without, slot.map(|slot| slot.kind)) {
            (Safeguard::Evidence, _) => {
                probe.volume.iter_mut().for_each(|volume| volume.data = Some(DataState::Empty))
            }
            (Safeguard::ReadGate, Some(DisruptionKind::Restart))
            | (Safeguard::RemovalGate, Some(DisruptionKind::ScaleDown | DisruptionKind::Replace))
            | (Safeguard::DefragmentationGate, Some(DisruptionKind::Defragment))
                if holder != Some(pod) =>
            {
                probe.contact = Contact::Reads(Read::Served);
            }
            (Safeguard::Handover, Some(DisruptionKind::Restart)) => {
                let mut others = self.etcd.processes.iter().filter(|it| Some(&*it.launch.pod) != holder);
                let other =
                    others.find(|process| self.etcd.reads(process.data.id)).map(|process| process.data.id);
                probe.status.iter_mut().for_each(|status| status.leader = other.or(status.leader));
            }
            _ => {}
        }
        probe
    }
}

fn seal(pod: &mut Pod) {
    let alone = format!("{0}=https://{0}.ns.svc:{1}", name(pod), names::PEER_PORT);
    pod.annotations_mut().extend([
        (names::INITIAL_CLUSTER.into(), alone),
        (names::INITIAL_CLUSTER_STATE.into(), "existing".into()),
    ]);
}

fn hide_others<K: Kind>(server: &mut Server, member: Option<&str>) {
    let others =
        server.all::<K>().iter().filter(|object| label(object.meta(), names::MEMBER_LABEL) != member);
    others.cloned().collect::<Vec<_>>().iter().for_each(|object| server.remove(&**object));
}
