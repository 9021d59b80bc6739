//! The Services and budgets around the Pods: which of them Quorate takes over.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{core::v1::Service, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use quorate_core::names;
use serde_json::{Value, json};

use super::{members::Member, observe::Observed};
use crate::{Plan, Ref, helm};

pub const KIND_LABEL: &str = "app.kubernetes.io/name";

pub struct Services {
    pub headless: String,
    /// It need not exist yet.
    pub client: String,
}

fn is_headless(service: &Service) -> bool {
    service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"))
}

pub fn selector(service: &Service) -> BTreeMap<String, String> {
    service.spec.as_ref().and_then(|spec| spec.selector.clone()).unwrap_or_default()
}

pub fn choose(seen: &Observed, members: &[Member], plan: &mut Plan) -> Services {
    let (objects, default) = (seen.objects(), names::client_service(&seen.name));
    let headless = members.first().map(|member| member.layout.subdomain.clone()).unwrap_or_default();
    if !objects.services.iter().any(|service| service.name_any() == headless && is_headless(service)) {
        let problem =
            format!("No headless Service {headless} selects the Pods, although their peer URLs need one");
        plan.refuse("Unhealthy", problem, "Create it again first");
    }
    let serves_clients = |service: &&Service| {
        let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
        !is_headless(service)
            && objects.pods.iter().all(|pod| crate::statefulset::selects(&selector(service), pod))
            && ports.any(|port| port.port == i32::from(names::CLIENT_PORT))
    };
    let candidates = objects.services.iter().filter(serves_clients).map(ResourceExt::name_any);
    let client = candidates.min_by_key(|name| (*name != default, *name != seen.name));
    if client.is_none() && seen.neighbours.iter().flatten().any(|it| *it == Ref::named::<Service>(&default)) {
        let problem = format!("The Service {default} is in the way of the client Service");
        plan.refuse("NameConflict", problem, "Rename it, or have it lead to port 2379 of every member");
    }
    Services { headless, client: client.unwrap_or(default) }
}

/// A selector that holds before, while and after the Pods are relabelled, if this one would not.
pub fn lasting_selector(service: &Service, cluster: &str, is_ours: bool) -> Option<BTreeMap<String, String>> {
    let mut selector = selector(service);
    let pod = selector.remove("statefulset.kubernetes.io/pod-name");
    let is_renamed = selector.get(KIND_LABEL).is_some_and(|name| name != "etcd");
    if is_renamed {
        selector.remove(KIND_LABEL);
    }
    selector.extend(pod.clone().map(|pod| (names::MEMBER_LABEL.into(), pod)));
    selector.insert(names::CLUSTER_LABEL.into(), cluster.into());
    // A snapshot's Pod has the members' other labels, and only its unreadiness keeps it out of a Service.
    let takes_unready =
        service.spec.as_ref().is_some_and(|spec| spec.publish_not_ready_addresses == Some(true));
    let is_too_wide = takes_unready && !is_ours && pod.is_none() && !selector.contains_key(KIND_LABEL);
    if is_too_wide {
        selector.insert(names::VOTER_LABEL.into(), "true".into());
    }
    (is_renamed || is_too_wide || pod.is_some()).then_some(selector)
}

/// The Service's ports with numbers for targets, if it uses names that Quorate's Pods lack.
pub fn lasting_ports(service: &Service, member: &Member) -> Option<Value> {
    let (mut ports, mut has_changed) = (service.spec.as_ref()?.ports.clone()?, false);
    let ours = [("client", names::CLIENT_PORT), ("peer", names::PEER_PORT), ("metrics", names::METRICS_PORT)];
    for port in &mut ports {
        let Some(IntOrString::String(name)) = &port.target_port else { continue };
        let mut declared = member.inside.container.ports.iter().flatten();
        let Some(number) = declared.find(|it| it.name.as_ref() == Some(name)).map(|it| it.container_port)
        else {
            continue;
        };
        if name != "metrics" && !ours.iter().any(|(our, port)| our == name && i32::from(*port) == number) {
            (port.target_port, has_changed) = (Some(IntOrString::Int(number)), true);
        }
    }
    has_changed.then(|| json!(ports))
}

/// Whether a budget came with the cluster. Eviction refuses a Pod that two budgets select, so those are replaced.
pub fn is_own(seen: &Observed, budget: &PodDisruptionBudget) -> bool {
    let covers = budget.status.as_ref().map(|status| status.expected_pods);
    budget.name_any() == seen.name
        || budget.owner_references().iter().any(|owner| owner.name == seen.name)
        || (helm::release(&budget.metadata).is_some() && budget.name_any().starts_with(&seen.name))
        || covers.is_some_and(|covers| json!(covers) == seen.objects().pods.len())
}
