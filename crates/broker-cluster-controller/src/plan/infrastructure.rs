//! What the brokers share: Services, a disruption budget, and what they need to found or join the cluster.

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Service},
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

/// The error is what is wrong with the spec.
pub fn steps(view: &View, properties: &Properties) -> Result<Vec<Step>, String> {
    let (kafka, client_name) = ((KAFKA.0, render::kafka_port(view.spec)), client_service(view.name));
    let shape =
        |service: &mut Service, ports: &[_]| _ = services::shape(service, names::selector(view.name), ports);
    let headless = service(view, view.name, |service| {
        shape(service, &[kafka, ADMIN, RPC]);
        let spec = service.spec.get_or_insert_default();
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    })?;
    let client = service(view, &client_name, |service| shape(service, &[kafka, ADMIN]))?;
    let mut steps = vec![headless, client, budget(view), config_map(view, properties)];
    for kept in
        view.spec.kept_services.iter().filter(|kept| kept.name != view.name && kept.name != client_name)
    {
        steps.push(service(view, &kept.name, |_| {})?);
    }
    Ok(steps.into_iter().flatten().collect())
}

fn service(view: &View, name: &str, shape: impl FnOnce(&mut Service)) -> Result<Option<Step>, String> {
    let existing = named(&view.world.objects.services, name);
    let kept = view.spec.kept_services.iter().find(|kept| kept.name == name);
    let spec = kept.map(|kept| kept.spec.parse()).transpose();
    let spec =
        spec.map_err(|cause| format!("The spec of {name} in keptServices is not a Service's: {cause}"))?;
    let write = Write::ensure(existing, view.namespace, name, |service: &mut Service| {
        if let Some(kept) = kept.filter(|_| existing.is_none()) {
            service.metadata.labels = Some(kept.labels.clone());
            service.metadata.annotations = Some(kept.annotations.clone());
            service.spec = spec;
        }
        view.stamp(&mut service.metadata);
        let selector = service.spec.as_ref().and_then(|spec| spec.selector.clone());
        shape(service);
        // A Pod that the old owner makes again lacks our labels, and must not drop out of DNS.
        if kept.is_some() && selector.is_some() && !view.seats.iter().all(Seat::is_adopted) {
            service.spec.get_or_insert_default().selector = selector;
        }
    });
    Ok(write.map(Step::Service))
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
