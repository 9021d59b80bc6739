//! What the brokers share: two Services, a disruption budget, and what they need to found or join the cluster.

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Service, ServiceSpec},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use quorate_core::{Write, broker::names, names::client_service, quorum, services};
use quorate_redpanda::Properties;

use super::{
    Step,
    seat::Seat,
    view::{View, named},
};
use crate::render::{self, ADMIN, KAFKA, RPC};

pub fn steps(view: &View, properties: &Properties) -> Vec<Step> {
    let headless = service(view, view.name, &[KAFKA, ADMIN, RPC], |spec| {
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    });
    let client = service(view, &client_service(view.name), &[KAFKA, ADMIN], |_| {});
    [headless, client, budget(view), config_map(view, properties)].into_iter().flatten().collect()
}

fn service(view: &View, name: &str, ports: &[(&str, u16)], shape: fn(&mut ServiceSpec)) -> Option<Step> {
    let existing = named(&view.world.objects.services, name);
    let write = Write::ensure(existing, view.namespace, name, |service: &mut Service| {
        view.stamp(&mut service.metadata);
        shape(services::shape(service, names::selector(view.name), ports));
    });
    write.map(Step::Service)
}

/// An integer, because a percentage would need the Pods' owner to say how many there should be.
fn budget(view: &View) -> Option<Step> {
    let brokers = view.seats.len();
    let min_available = quorum(brokers).max(brokers.saturating_sub(1));
    let existing = named(&view.world.objects.budgets, view.name);
    let write = Write::ensure(existing, view.namespace, view.name, |budget: &mut PodDisruptionBudget| {
        view.stamp(&mut budget.metadata);
        let spec = budget.spec.get_or_insert_default();
        let match_labels = Some(names::selector(view.name));
        spec.selector = Some(LabelSelector { match_labels, match_expressions: None });
        spec.min_available = Some(IntOrString::Int(min_available.try_into().unwrap_or(i32::MAX)));
        spec.max_unavailable = None;
    });
    write.map(Step::Budget)
}

fn config_map(view: &View, properties: &Properties) -> Option<Step> {
    let name = view.site().config_map();
    let bootstrap = render::bootstrap(properties, view.world.survey.superuser.as_ref(), view.founders.len());
    let seeds = view.seats.iter().map(|seat| (render::seeds_key(&seat.name), seeds(view, seat)));
    let data = seeds.chain([(render::BOOTSTRAP_KEY.into(), bootstrap)]).collect();
    let existing = named(&view.world.objects.config_maps, &name);
    let write = Write::ensure(existing, view.namespace, &name, |config_map: &mut ConfigMap| {
        view.stamp(&mut config_map.metadata);
        config_map.data = Some(data);
    });
    write.map(Step::ConfigMap)
}

/// Empty, which leaves the founders of `redpanda.yaml`, until the cluster has formed. From then on no broker is
/// among its own seeds, so one that starts on an empty disk can join a cluster but never found one.
fn seeds(view: &View, seat: &Seat) -> String {
    /// Enough to reach the cluster, and few enough to keep the ConfigMap small.
    const LIMIT: usize = 5;
    if !view.is_formed {
        return String::new();
    }
    let site = view.site();
    let mut others: Vec<_> = view.others(seat).collect();
    others.sort_by_key(|other| other.id().is_none());
    let mut hosts: Vec<_> = others.iter().take(LIMIT).map(|other| site.host(&other.name)).collect();
    hosts.sort();
    if hosts.is_empty() {
        hosts.push(site.service());
    }
    hosts.iter().map(|host| format!("{host}:{}", RPC.1)).collect::<Vec<_>>().join(",")
}
