//! What deleting a Broker does to its Pod and claims.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use quorate_core::{
    Reason, Write,
    broker::{DeletionPolicy as Policy, Phase, names},
    metadata::is_terminating,
};
use quorate_runtime::Notice;

use super::{Obstacle, Planner, Step, Work, remove};

/// How long a deletion waits for the broker to leave maintenance mode.
const PATIENCE: Duration = Duration::from_secs(30);

impl Planner<'_> {
    /// Returns nothing if the Broker stays, or has a decommission to see through first.
    pub(super) fn delete(&self) -> Option<Work> {
        let work = |message: &str| Work::new(Reason::Terminating, message).phase(self.stored.phase);
        // At once, because the controller's own Role may be among the things that go.
        if self.world.objects.namespace_is_terminating {
            return Some(work("The namespace is being deleted").chain(self.let_go()));
        }
        let since = self.broker.metadata.deletion_timestamp.as_ref()?;
        if !self.has_finalizer() {
            return Some(work("The Broker is being deleted"));
        }
        let has_work = match self.stored.phase {
            Phase::Decommissioned => self.stored.pod_name.is_some(),
            _ => {
                self.is_leaving()
                    && !self.is_torn_down()
                    && !matches!(self.obstacle, Some(Obstacle::Conflict(_)))
            }
        };
        if has_work {
            return None;
        }

        let (policy, doubt) = match self.policy() {
            Ok(policy) => (policy, None),
            Err(doubt) => (Policy::Orphan, Some(doubt)),
        };
        let leave = self.leave_maintenance();
        if policy != Policy::Cascade && !leave.is_empty() && !self.has_passed(since, PATIENCE) {
            return Some(work("Leaving maintenance mode").chain(leave));
        }
        let is_ours = |meta| self.holds(meta) && !is_terminating(meta);
        let claims = self.claims().filter(|claim| is_ours(claim.meta())).filter_map(|claim| match policy {
            Policy::Cascade => remove(claim).map(Step::Claim),
            _ => self.release_claim(claim),
        });
        let pod = self.world.objects.pod.as_deref().filter(|pod| is_ours(pod.meta()));
        let pod = pod.and_then(|pod| match policy {
            Policy::Orphan => self.release_pod(pod),
            _ => remove(pod).map(Step::Pod),
        });
        let outcome = match policy {
            Policy::Cascade => "Deleting the Pod and the claims",
            Policy::Orphan => "Releasing the Pod and the claims",
            Policy::Retain => "Deleting the Pod and keeping the claims",
        };
        let notice = Notice {
            warning: doubt.is_some(),
            reason: if policy == Policy::Cascade { Reason::Terminating } else { Reason::Released },
            note: doubt.map_or(outcome.into(), |doubt| format!("{outcome}, because {doubt}")),
        };
        let notice = (self.stored.pod_name.is_some() || notice.warning).then_some(Step::Announce(notice));
        // Letting go comes last, because this task ends with the Broker.
        Some(work(outcome).chain(claims.chain(pod).chain(notice).chain(self.let_go())))
    }

    fn let_go(&self) -> Option<Step> {
        let write =
            || Write::update(self.broker, |broker| broker.finalizers_mut().retain(|f| f != names::FINALIZER));
        self.has_finalizer().then(write).flatten().map(Step::Broker)
    }

    fn owning_cluster(&self) -> Option<&OwnerReference> {
        self.broker.owner_references().iter().find(|owner| {
            owner.kind == "BrokerCluster"
                && owner.api_version.starts_with("quorate.io/")
                && owner.name == self.broker.spec.cluster_ref.name
        })
    }

    /// Whether the `BrokerCluster` that owns this Broker is gone or going.
    pub(super) fn is_torn_down(&self) -> bool {
        let cluster = self.world.objects.cluster.as_ref();
        self.owning_cluster().is_some_and(|owner| {
            cluster.is_none_or(|cluster| is_terminating(cluster) || cluster.uid.as_ref() != Some(&owner.uid))
        })
    }

    /// The error is a doubt.
    fn policy(&self) -> Result<Policy, String> {
        let Some(owner) = self.owning_cluster().filter(|_| self.is_torn_down()) else {
            return Ok(Policy::Orphan);
        };
        let cluster = self.world.objects.cluster.as_ref();
        if cluster.is_some_and(|cluster| cluster.uid.as_ref() != Some(&owner.uid)) {
            return Err(format!("there is a new BrokerCluster {}, which may want them", owner.name));
        }
        let copy = Policy::read(&self.broker.metadata)?;
        // The copy may be behind, so it can keep the claims but never delete them.
        let Some(cluster) = cluster else {
            return match copy {
                Some(Policy::Cascade) => Err("the cluster is gone, and its policy may have changed".into()),
                copy => Ok(copy.unwrap_or(Policy::Retain)),
            };
        };
        match (Policy::read(cluster)?.unwrap_or(Policy::Retain), copy) {
            (_, Some(Policy::Orphan)) => Ok(Policy::Orphan),
            (Policy::Cascade, Some(Policy::Retain)) => {
                Err(format!("the cluster's {} is cascade, and the Broker's is not", names::DELETION_POLICY))
            }
            (policy, _) => Ok(policy),
        }
    }
}
