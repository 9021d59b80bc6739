//! The objects that the brokers share: Services, the PodDisruptionBudget and the bootstrap ConfigMap.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::{Write, broker::hash, broker::names, named, names::client_service, services};
use quorate_lifecycle::limit_evictions;
use quorate_pods::{
    ADMIN, ADMIN_HOSTS_KEY, BOOTSTRAP_KEY, HTTP_PROXY, KAFKA, RPC, SCHEMA_REGISTRY, SECRETS_KEY, seeds_key,
};
use quorate_redpanda::Properties;
use serde_json::json;

use super::facts::{Facts, Member};
use super::step::Step;
use crate::messages::SpecError;

/// Enough to reach the cluster, and few enough to keep the ConfigMap small.
const MAX_SEEDS: usize = 5;

pub fn steps(facts: &Facts, properties: &Properties) -> Result<Vec<Step>, SpecError> {
    let (kafka, client_name) = ((KAFKA.0, quorate_pods::kafka_port(facts.spec)), client_service(facts.name));
    let http = quorate_pods::http_ports(facts.spec);
    // A user may run these services through `config.sections`, on ports with the same names.
    let is_written = |name| facts.spec.config.sections.0.contains_key(name);
    let unused = [("schema_registry", SCHEMA_REGISTRY), ("pandaproxy", HTTP_PROXY)];
    let unused: Vec<_> =
        unused.into_iter().filter(|(section, port)| !http.contains(port) && !is_written(*section)).collect();
    let shape = |service: &mut Service, ports: &[_]| {
        let spec = services::shape(service, names::selector(facts.name), &[ports, &http].concat());
        for (_, (name, _)) in &unused {
            spec.ports.iter_mut().for_each(|ports| ports.retain(|port| port.name.as_deref() != Some(name)));
        }
    };
    let headless = service(facts, facts.name, |service| {
        shape(service, &[kafka, ADMIN, RPC]);
        let spec = service.spec.get_or_insert_default();
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    })?;
    let client = service(facts, &client_name, |service| shape(service, &[kafka, ADMIN]))?;
    let mut steps = vec![headless, client, budget(facts), config_map(facts, properties)];
    for kept in facts.spec.kept_services.iter().filter(|it| it.name != facts.name && it.name != client_name) {
        steps.push(service(facts, &kept.name, |_| {})?);
    }
    Ok(steps.into_iter().flatten().collect())
}

fn service(facts: &Facts, name: &str, shape: impl FnOnce(&mut Service)) -> Result<Option<Step>, SpecError> {
    let existing = named(&facts.observed.objects.services, name);
    let kept = facts.spec.kept_services.iter().find(|kept| kept.name == name);
    let spec = kept.map(|kept| kept.spec.parse()).transpose();
    let spec = spec.map_err(|cause| SpecError::KeptService { name: name.into(), cause })?;
    let write = Write::ensure(existing, facts.namespace, name, |service: &mut Service| {
        if let Some(kept) = kept.filter(|_| existing.is_none()) {
            service.metadata.labels = Some(kept.labels.clone());
            service.metadata.annotations = Some(kept.annotations.clone());
            service.spec = spec;
        }
        facts.set_ownership(&mut service.metadata);
        let selector = service.spec.as_ref().and_then(|spec| spec.selector.clone());
        shape(service);
        // A Pod that the previous owner recreates lacks our labels, and must stay in DNS.
        if kept.is_some() && selector.is_some() && !facts.members.iter().all(Member::is_adopted) {
            service.spec.get_or_insert_default().selector = selector;
        }
    });
    Ok(write.map(Step::Service))
}

fn budget(facts: &Facts) -> Option<Step> {
    let existing = named(&facts.observed.objects.budgets, facts.name);
    let write = Write::ensure(existing, facts.namespace, facts.name, |budget: &mut PodDisruptionBudget| {
        facts.set_ownership(&mut budget.metadata);
        limit_evictions(budget, names::selector(facts.name), facts.members.len());
    });
    write.map(Step::Budget)
}

fn config_map(facts: &Facts, properties: &Properties) -> Option<Step> {
    let context = facts.render_context();
    let name = context.config_map();
    let hosts = facts.members.iter().map(|member| context.admin_address(&member.name)).join(",");
    let secrets = &facts.observed.probes.secrets;
    let versions: Vec<_> = secrets.0.keys().map(|name| secrets.version(name)).collect();
    let versions = (!versions.is_empty()).then(|| (SECRETS_KEY.into(), hash(json!(versions))));
    let seeds = facts.members.iter().map(|member| (seeds_key(&member.name), seeds(facts, member)));
    let data = seeds
        .chain([(BOOTSTRAP_KEY.into(), facts.bootstrap(properties)), (ADMIN_HOSTS_KEY.into(), hosts)])
        .chain(versions)
        .collect();
    let existing = named(&facts.observed.objects.config_maps, &name);
    let write = Write::ensure(existing, facts.namespace, &name, |config_map: &mut ConfigMap| {
        facts.set_ownership(&mut config_map.metadata);
        config_map.data = Some(data);
    });
    write.map(Step::ConfigMap)
}

/// Until the cluster has formed this is empty, so the founders in `redpanda.yaml` are the seeds. After that no
/// broker is its own seed, so one that starts on an empty disk can join the cluster but cannot form a new one.
fn seeds(facts: &Facts, member: &Member) -> String {
    if !facts.is_formed {
        return String::new();
    }
    let context = facts.render_context();
    let others = facts.others(member).sorted_by_key(|other| other.id().is_none()).take(MAX_SEEDS);
    let mut hosts = others.map(|other| context.host(&other.name)).sorted().collect_vec();
    if hosts.is_empty() {
        hosts.push(context.service());
    }
    hosts.iter().map(|host| format!("{host}:{}", RPC.1)).join(",")
}
