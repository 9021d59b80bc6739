//! Making the claims and the Pod, and keeping what is recorded on them. None of it needs a grant.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};
use quorate_core::{
    Amount, Reason, Verdict, Write,
    broker::{Phase, names},
    metadata::is_terminating,
    pods,
};
use serde_json::json;

use super::{Planner, Step, Work, no, remove, yes};
use crate::render;

const NO_MAJORITY: &str = "If half of the brokers or more have lost their data, no leader will come: restore \
                           their volumes, or delete the cluster and its claims and apply it again, empty";

pub(super) fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

impl Planner<'_> {
    /// Returns nothing once there is a Pod that may run, on claims that are there to stay.
    pub(super) fn provision(&self) -> Option<Work> {
        let desired = match &self.desired {
            Ok(desired) => desired,
            Err(cause) => return Some(Work::stuck(Reason::InvalidObject, cause)),
        };
        let Verdict { reason, message, .. } = self.storage();
        if self.has_lost_a_claim() {
            return Some(Work::stuck(reason, message));
        }
        if reason == Reason::ClaimTerminating {
            // It goes only once no Pod uses it. One that runs may have joined with it.
            let idle = self
                .pod
                .filter(|pod| self.stored.node_id.is_none() && !super::kubelet::runs_every_container(pod));
            return Some(Work::new(reason, message).chain(idle.and_then(remove).map(Step::Pod)));
        }

        let missing: Vec<_> =
            desired.claims.iter().filter(|claim| self.claim(&claim.name_any()).is_none()).collect();
        if !missing.is_empty() {
            if self.stored.node_id.is_some() && !self.has_leader() {
                let message = format!(
                    "Waiting for the other brokers to have a controller leader: on an empty volume, this one \
                     could found a new cluster. {NO_MAJORITY}"
                );
                return Some(Work::stuck(Reason::Replacing, message));
            }
            let steps = missing.into_iter().map(|claim| Step::Claim(Write::create(claim.clone())));
            return Some(Work::new(Reason::ClaimPending, "Creating the claims").chain(steps));
        }
        self.keep_pod()
    }

    /// Makes the Pod if its claims are there.
    pub(super) fn keep_pod(&self) -> Option<Work> {
        let (message, write) = match self.pod {
            Some(pod) if is_terminating(pod.meta()) => ("Waiting for the old Pod to go", None),
            Some(pod) if pods::has_ended(pod) => ("The Pod has ended, and is being made again", remove(pod)),
            Some(_) => return None,
            None => {
                let pod = self.new_pod()?;
                let is_there =
                    |name: &String| self.claim(name).is_some_and(|claim| !is_terminating(claim.meta()));
                self.broker.spec.claim_names().iter().all(is_there).then_some(())?;
                ("Creating the Pod", Some(Write::create(pod)))
            }
        };
        let reason = if self.pod.is_some() { Reason::PodTerminating } else { Reason::PodPending };
        Some(Work::new(reason, message).phase(Phase::Provisioning).chain(write.map(Step::Pod)))
    }

    pub(super) fn new_pod(&self) -> Option<Pod> {
        let mut pod = self.desired.as_ref().ok()?.pod.clone();
        self.own_pod(pod.meta_mut());
        self.broker.spec.revision().write(pod.meta_mut());
        self.note_admin(&mut pod);
        Some(pod)
    }

    /// Whether a claim is gone, or going, that an empty one cannot stand in for.
    pub(super) fn has_lost_a_claim(&self) -> bool {
        let made = self.broker.spec.storage.volume_claim_templates.len();
        self.broker.spec.claim_names().iter().enumerate().any(|(index, name)| {
            self.claim(name).is_none_or(|claim| is_terminating(claim.meta()))
                && (index >= made || self.expected_id().is_some())
        })
    }

    pub(super) fn storage(&self) -> Verdict {
        let names = self.broker.spec.claim_names();
        if let Some(claim) = self.claims().find(|claim| is_terminating(claim.meta())) {
            let name = claim.name_any();
            let warning = if self.has_lost_a_claim() {
                ", and its data goes with the Pod, which is left alone"
            } else {
                ""
            };
            return no(Reason::ClaimTerminating, format!("The claim {name} is being deleted{warning}"));
        }
        let is_existing =
            |name: &str| self.broker.spec.storage.existing_claims.iter().any(|claim| claim.name == name);
        if let Some(name) = names.iter().rev().find(|name| self.claim(name).is_none()) {
            return match self.expected_id() {
                _ if is_existing(name) => {
                    no(Reason::ClaimMissing, format!("The existing claim {name} is not there"))
                }
                Some(id) if !self.has_leader() => no(
                    Reason::ClaimMissing,
                    format!(
                        "The claim {name} with the data of node {id} is gone. Put it back: no controller leader \
                         is known, so no new node can join. {NO_MAJORITY}"
                    ),
                ),
                Some(id) => no(
                    Reason::ClaimMissing,
                    format!(
                        "The claim {name} with the data of node {id} is gone. Put it back, or have a new node \
                         copy the data from the others: {}",
                        self.replace_command(id)
                    ),
                ),
                None => no(Reason::ClaimPending, format!("The claim {name} has not been made yet")),
            };
        }
        let Some(claim) = self.claims().find(|claim| !is_bound(claim)) else {
            return yes(Reason::Bound, "Every claim has its volume");
        };
        let class =
            claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or("unset");
        no(
            Reason::ClaimPending,
            format!("The claim {} has no volume (StorageClass {class})", claim.name_any()),
        )
    }

    /// Changes that restart nothing. Each is a chain of its own, because growth may be refused.
    pub(super) fn upkeep(&self) -> Option<Work> {
        let claims = self.claims().filter(|claim| !is_terminating(claim.meta())).filter_map(|claim| {
            Write::update(claim, |claim| {
                self.note_id(claim);
                render::protect(self.broker, claim.meta_mut());
            })
            .or_else(|| Write::update(claim, |claim| self.grow(claim)))
        });
        let pod = self.pod.filter(|pod| !is_terminating(pod.meta()) && self.outdated().is_none());
        let pod = pod.and_then(|pod| Write::update(pod, |pod| self.note_admin(pod)));
        let work = Work::new(Reason::Updating, "Updating the claims and the Pod in place");
        let work =
            claims.map(Step::Claim).chain(pod.map(Step::Pod)).fold(work, |work, step| work.chain([step]));
        (!work.chains.is_empty()).then_some(work)
    }

    /// A Broker that is made again, or restored from a backup, has no status.
    pub(super) fn note_id(&self, claim: &mut PersistentVolumeClaim) {
        if let Some(id) = self.expected_id() {
            claim.annotations_mut().insert(names::NODE_ID.into(), id.to_string());
            if let Some(uuid) = &self.stored.cluster_uuid {
                claim.annotations_mut().insert(names::CLUSTER_UUID.into(), uuid.clone());
            }
        }
    }

    fn note_admin(&self, pod: &mut Pod) {
        pod.annotations_mut().insert(names::ADMIN.into(), json!(self.broker.spec.admin).to_string());
    }

    fn grow(&self, claim: &mut PersistentVolumeClaim) {
        let desired = self.desired.iter().flat_map(|desired| &desired.claims);
        let mut same =
            desired.filter(|desired| desired.metadata.name == claim.metadata.name && is_bound(claim));
        let wanted = same
            .find_map(|desired| desired.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage"));
        let size = claim
            .spec
            .as_mut()
            .and_then(|spec| spec.resources.as_mut()?.requests.as_mut()?.get_mut("storage"));
        if let Some((size, wanted)) = size.zip(wanted)
            && Amount(size.clone()).value() < Amount(wanted.clone()).value()
        {
            *size = wanted.clone();
        }
    }
}
