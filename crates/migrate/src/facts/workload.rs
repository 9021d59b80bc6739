//! A StatefulSet, its Pods, the objects around them and the operator that owns them, whichever data store they run.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, Pod, PodSpec, Service, Volume};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use quorate_core::Amount;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Action, Journal, Ref, Subject};

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub set: StatefulSet,
    pub objects: Objects,
    pub operator: Operator,
}

/// A cluster's Pods and their related objects.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// In the order of their ordinals.
    pub pods: Vec<Pod>,
    /// The claims that the Pods mount.
    pub claims: Vec<PersistentVolumeClaim>,
    /// The Services that select any of the Pods.
    pub services: Vec<Service>,
    pub budgets: Vec<PodDisruptionBudget>,
}

/// Whether a StatefulSet with the name of a migrated cluster exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceState {
    Absent,
    /// It exists next to the cluster that replaced it.
    Returned,
    /// It exists and Quorate's cluster does not, so it is a new installation.
    Reinstalled,
}

pub fn selects(selector: &BTreeMap<String, String>, pod: &Pod) -> bool {
    !selector.is_empty() && selector.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
}

pub fn matches(selector: &LabelSelector, pod: &Pod) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(pod.labels()))
}

pub fn pod_spec(set: &StatefulSet) -> Option<&PodSpec> {
    set.spec.as_ref()?.template.spec.as_ref()
}

pub fn volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten())
}

pub fn claim_names(pod: &Pod) -> impl Iterator<Item = &String> {
    volumes(pod).filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
}

/// The owners to restore on a saved object, to be looked up by name. StatefulSets are left out, because they adopt
/// their Pods themselves.
pub fn saved_owners(original: &Value) -> Vec<OwnerReference> {
    let owners = Vec::<OwnerReference>::deserialize(&original["metadata"]["ownerReferences"]);
    let others = owners.into_iter().flatten().filter(|owner| owner.kind != "StatefulSet");
    others.map(|owner| OwnerReference { uid: String::new(), ..owner }).collect()
}

pub fn named_port(container: &Container, name: &str) -> Option<i32> {
    Some(container.ports.iter().flatten().find(|port| port.name.as_deref() == Some(name))?.container_port)
}

pub fn is_headless(service: &Service) -> bool {
    service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"))
}

pub fn service_selector(service: &Service) -> BTreeMap<String, String> {
    service.spec.as_ref().and_then(|spec| spec.selector.clone()).unwrap_or_default()
}

pub fn requested_size(claim: &PersistentVolumeClaim) -> Option<Amount> {
    Some(Amount(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.clone()))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Operator {
    /// Nothing owns the source.
    #[default]
    None,
    Stopped,
    Running {
        namespace: String,
        name: String,
    },
    /// It may run under another name, or outside the cluster.
    NotFound {
        owner: Ref,
        why: String,
    },
}

/// `None` if there are no Deployments.
pub fn operator_state(deployments: &[Deployment]) -> Option<Operator> {
    let runs = |deployment: &&Deployment| {
        let status = deployment.status.clone().unwrap_or_default();
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        wanted + status.replicas.unwrap_or(0) + status.terminating_replicas.unwrap_or(0) > 0
    };
    let Some(running) = deployments.iter().find(runs) else {
        return deployments.first().map(|_| Operator::Stopped);
    };
    Some(Operator::Running { namespace: running.namespace().unwrap_or_default(), name: running.name_any() })
}

/// The old owner, if its operator could still undo the remaining steps of a migration.
pub fn competing_owner(journal: &Journal) -> Option<Ref> {
    let mut left = journal.plan.steps.iter().skip(journal.done.len());
    left.find(|step| matches!(step.action, Action::Orphan { .. } | Action::StaysGone { .. }))?;
    match &journal.subject {
        Subject::EtcdCluster(name) => Some(cozystack_cluster(name)),
        Subject::StatefulSet(_) => {
            journal.plan.saved::<StatefulSet>().first()?.owner_references().first().map(Ref::of_owner)
        }
    }
}

pub const COZYSTACK_API: &str = "etcd-operator.cozystack.io/v1alpha2";

pub fn cozystack_cluster(name: &str) -> Ref {
    Ref::new(COZYSTACK_API, "EtcdCluster", name)
}
