//! The Pods of clusters that have a member down, so that advice names only Pods and containers that exist.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use quorate_core::{broker, metadata::label, names, pods};
use serde_json::Value;

use super::Kind;
use crate::site::{Query, Site};

/// Each takes a request, and a whole fleet can be down. The others get advice that names no Pod.
const MOST_CLUSTERS: usize = 10;

pub type Key = (String, String, Kind);

pub fn selector(cluster: &str, is_etcd: bool) -> String {
    if is_etcd { names::selector_string(cluster) } else { broker::names::selector_string(cluster) }
}

/// A cluster whose Pods cannot be listed is left out.
pub async fn read(site: &Site, clusters: &BTreeMap<Key, Value>) -> BTreeMap<Key, Vec<Pod>> {
    let wanted = clusters.iter().filter(|(_, object)| has_member_to_look_at(object)).take(MOST_CLUSTERS);
    let lists = wanted.map(|(key @ (namespace, name, kind), _)| async move {
        let query = Query::of::<Pod>(Some(namespace)).labelled(Some(&selector(name, *kind == Kind::Etcd)));
        Some((key.clone(), site.list(&query).await.ok()?.decoded()))
    });
    join_all(lists).await.into_iter().flatten().collect()
}

fn has_member_to_look_at(cluster: &Value) -> bool {
    let status = &cluster["status"];
    let mut members = ["members", "brokers"].iter().filter_map(|key| status[key].as_array()).flatten();
    cluster["spec"]["replicas"] != 0
        && cluster["spec"]["externallyManagedMemberAddresses"].is_null()
        && (status["step"]["member"].is_string() || members.any(|member| member["serving"] != true))
}

/// An adopted member's Pod has another name than the member. A broker has its Pod's name.
pub fn of_member<'a>(pods: &'a [Pod], member: &str, is_etcd: bool) -> Option<&'a Pod> {
    pods.iter().find(|pod| match is_etcd {
        true => label(&pod.metadata, names::MEMBER_LABEL) == Some(member),
        false => pod.name_any() == member,
    })
}

/// The container whose log says most: etcd's, or else one that is not ready. One that never ran has no log.
pub fn container_with_log(pod: &Pod) -> Option<&str> {
    let has_run = |container: &&ContainerStatus| {
        let mut states = [&container.state, &container.last_state].into_iter().flatten();
        states.any(|state| state.running.is_some() || state.terminated.is_some())
    };
    let others = || pods::containers(pod).filter(has_run);
    let container = pods::container(pod).filter(has_run).or_else(|| others().find(|it| !it.ready));
    container.or_else(|| others().last()).map(|container| container.name.as_str())
}
