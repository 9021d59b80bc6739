//! A StatefulSet, its Pods and the objects around them, whichever data store they run.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::StatefulSet,
        core::v1::{PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use quorate_core::Amount;
use serde::Deserialize;
use serde_json::Value;

use super::operator::Operator;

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

pub fn claim_names(pod: &Pod) -> impl Iterator<Item = &String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
}

/// The owners to restore on a saved object, to be looked up by name. StatefulSets are left out, because they adopt
/// their Pods themselves.
pub fn saved_owners(original: &Value) -> Vec<OwnerReference> {
    let owners =
        Vec::<OwnerReference>::deserialize(&original["metadata"]["ownerReferences"]).unwrap_or_default();
    let others = owners.into_iter().filter(|owner| owner.kind != "StatefulSet");
    others.map(|owner| OwnerReference { uid: String::new(), ..owner }).collect()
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
