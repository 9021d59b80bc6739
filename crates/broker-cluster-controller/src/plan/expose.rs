//! The Services of `spec.expose`: one for each broker, and one for a client's first connection.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use quorate_core::broker::names;
use quorate_core::broker_cluster::Expose;
use quorate_core::metadata::{is_terminating, set_added_annotations};
use quorate_core::{ExposeType, Reason, Write, names::external_service, services};
use quorate_pods::{EXTERNAL, KafkaAccess, POD};

use super::facts::{Facts, exposure};
use super::step::{Activity, Step};
use crate::messages::{SpecError, Work};

pub fn steps(facts: &Facts) -> Result<Vec<Step>, SpecError> {
    let wanted = wanted(facts);
    let is_wanted = |service: &Service| wanted.iter().any(|(name, _)| *name == service.name_any());
    let unwanted = exposure::services(facts.observed.objects)
        .filter(|it| !is_wanted(it) && !is_terminating(&it.metadata));
    let mut writes: Vec<_> = unwanted.map(Write::delete).collect();
    if let Some(expose) = &facts.spec.expose {
        let access = KafkaAccess::of(facts.spec);
        if !(access.is_mutual || (access.has_sasl && facts.spec.superuser_secret().is_some())) {
            return Err(SpecError::ExposesAnonymous);
        }
        for (name, pod) in &wanted {
            if facts.spec.kept_services.iter().any(|kept| kept.name == *name) {
                return Err(SpecError::ExposedNameTaken(name.clone()));
            } else if name.len() > 63 {
                return Err(SpecError::ExposedNameTooLong(name.clone()));
            }
            writes.extend(service(facts, expose, name, *pod));
        }
    }
    Ok(writes.into_iter().map(Step::Service).collect())
}

pub fn await_address(facts: &Facts) -> Option<Activity> {
    facts.spec.expose.as_ref().filter(|expose| expose.type_ == ExposeType::LoadBalancer)?;
    let mut services = exposure::services(facts.observed.objects);
    let name = services.find(|service| exposure::load_balancer(service).next().is_none())?.name_any();
    Some(Activity::new(Reason::Updating, Work::AwaitingAddress(&name)))
}

/// Each Service's name, and the one Pod that it selects.
fn wanted<'a>(facts: &'a Facts) -> Vec<(String, Option<&'a str>)> {
    let brokers = facts.members.iter().map(|member| (external_service(&member.name), Some(&*member.name)));
    brokers.chain([(external_service(facts.name), None)]).filter(|_| facts.spec.expose.is_some()).collect()
}

fn service(facts: &Facts, expose: &Expose, name: &str, pod: Option<&str>) -> Option<Write<Service>> {
    let annotation = |(key, value): (&String, &String)| match pod {
        Some(pod) => Some((key.clone(), value.replace(POD, pod))),
        None => (!value.contains(POD)).then(|| (key.clone(), value.clone())),
    };
    Write::ensure(
        exposure::service(facts.observed.objects, name),
        facts.namespace,
        name,
        |service: &mut Service| {
            facts.set_ownership(&mut service.metadata);
            set_added_annotations(
                &mut service.metadata,
                expose.annotations.iter().filter_map(annotation).collect(),
            );
            service.annotations_mut().insert(exposure::EXPOSED.into(), "true".into());
            let mut selector = names::selector(facts.name);
            selector.extend(pod.map(|pod| (names::POD_LABEL.into(), pod.into())));
            let spec = services::shape(service, selector, &[EXTERNAL]);
            spec.type_ = Some(expose.type_.to_string());
            // Clients must reach a broker until it has handed over its leaderships.
            spec.publish_not_ready_addresses = pod.map(|_| true);
            // By name, so that a Pod which does not have the listener yet gets no connections.
            for port in spec.ports.iter_mut().flatten().filter(|port| port.port == i32::from(EXTERNAL.1)) {
                port.target_port = Some(IntOrString::String(EXTERNAL.0.into()));
            }
        },
    )
}
