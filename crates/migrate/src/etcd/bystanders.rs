//! What is not etcd's, and would break if the Pods were taken over.

use k8s_openapi::{
    api::{
        core::v1::{Container, Pod, Service},
        networking::v1::NetworkPolicyPeer,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;
use quorate_core::names;

use super::{
    members::Member,
    observe::{Form, Observed},
    services::{self, KIND_LABEL},
};
use crate::{
    Options, Plan,
    statefulset::{matches, selects},
};

fn targets(service: &Service) -> impl Iterator<Item = IntOrString> {
    let ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
    ports.map(|port| port.target_port.clone().unwrap_or(IntOrString::Int(port.port)))
}

fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| {
        let lasting = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some());
        spec.containers.iter().chain(lasting)
    })
}

/// A number reaches a container whether or not that declares it.
fn resolve(target: &IntOrString, container: &Container) -> Option<i32> {
    match target {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            ports.find(|port| port.name.as_ref() == Some(name)).map(|port| port.container_port)
        }
    }
}

/// The ports of a Pod that a Service leads to.
fn reached(service: &Service, pod: &Pod) -> Vec<i32> {
    let is_selected = selects(&services::selector(service), pod);
    let number = |target: IntOrString| containers(pod).find_map(|it| resolve(&target, it));
    targets(service).filter(|_| is_selected).filter_map(number).collect()
}

/// Leaves out the Services of other workloads, which select the Pods only because they share a label.
pub fn without_their_services(seen: &Observed) -> (Observed, Plan) {
    let (mut own, mut findings, pods) = (seen.clone(), Plan::default(), &seen.objects().pods);
    let objects = match &mut own.form {
        Form::Set(workload) => &mut workload.objects,
        Form::Bare(cozystack) => &mut cozystack.objects,
    };
    let runs = |pod: &&Pod| {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        !matches!(phase, Some("Succeeded" | "Failed"))
    };
    objects.services.retain(|service| {
        let name = service.name_any();
        let ports: Vec<_> = pods.iter().flat_map(|pod| reached(service, pod)).collect();
        let is_etcds = ports.contains(&i32::from(names::CLIENT_PORT))
            || pods.iter().flat_map(|pod| &pod.spec).any(|spec| spec.subdomain.as_ref() == Some(&name));
        let stranger = seen.strangers.iter().filter(runs).find(|pod| !reached(service, pod).is_empty());
        if let Some(pod) = stranger.filter(|_| is_etcds) {
            findings.refuse(
                "SharedService",
                format!(
                    "Service {name} leads both to etcd and to Pod {}, which is no member",
                    pod.name_any()
                ),
                "Narrow its selector to the members, and give the other Pods a Service of their own",
            );
        }
        // Its own Pods may be scaled to none just now.
        let leads_elsewhere = ports.is_empty() && targets(service).next().is_some();
        let is_kept = is_etcds || (stranger.is_none() && !leads_elsewhere);
        if !is_kept {
            findings.notes.push(format!("Service {name} is another workload's, and is left as it is."));
        }
        is_kept
    });
    (own, findings)
}

/// Quorate's Pods run etcd alone, so the first roll would end whatever else they are for.
pub fn check_containers(seen: &Observed, member: &Member, options: &Options, plan: &mut Plan) {
    let (pod, etcd) = (member.inside.pod, member.inside.container);
    let declared = etcd.ports.iter().flatten().map(|port| port.container_port);
    let usual = [names::CLIENT_PORT, names::PEER_PORT, names::METRICS_PORT].map(i32::from);
    let etcds: Vec<_> = declared.chain(usual).collect();
    let volumes = || pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    for other in containers(pod).filter(|it| it.name != etcd.name && !options.drop_containers) {
        let mut mounts = other.volume_mounts.iter().flatten();
        let claim =
            mounts.find(|it| volumes().any(|of| of.name == it.name && of.persistent_volume_claim.is_some()));
        let service = seen.objects().services.iter().find(|service| {
            targets(service).filter_map(|it| resolve(&it, other)).any(|port| !etcds.contains(&port))
        });
        let work = (claim.map(|mount| format!("mounts the claim {}", mount.name)))
            .or(service.map(|service| format!("may back Service {}", service.name_any())));
        if let Some(work) = work {
            plan.refuse(
                "OtherContainers",
                format!("The container {} {work}, and Quorate's Pods run etcd alone", other.name),
                "Move it to Pods of its own or, if it may go at the first roll, pass --drop-containers",
            );
        }
    }
}

/// A policy that loses the Pods lets everybody in, and a rule that loses them cuts the members off.
pub fn check_policies(seen: &Observed, member: &Member, plan: &mut Plan) {
    let before = member.inside.pod;
    let Some(old) = before.labels().get(KIND_LABEL) else { return };
    let mut after = before.clone();
    after.labels_mut().insert(KIND_LABEL.into(), "etcd".into());
    after.labels_mut().insert(names::CLUSTER_LABEL.into(), seen.name.clone());
    let is_elsewhere = |spaces: &LabelSelector| {
        let name = spaces.match_labels.as_ref().and_then(|it| it.get("kubernetes.io/metadata.name"));
        name.is_some_and(|name| *name != seen.namespace)
    };
    let admits = |peers: &[NetworkPolicyPeer], pod: &Pod| {
        let here = peers.iter().filter(|peer| !peer.namespace_selector.as_ref().is_some_and(is_elsewhere));
        here.filter_map(|peer| peer.pod_selector.as_ref()).any(|selector| matches(selector, pod))
    };
    for policy in seen.policies.iter().filter(|_| old != "etcd") {
        let spec = policy.spec.clone().unwrap_or_default();
        let selector = spec.pod_selector.unwrap_or_default();
        let from = spec.ingress.into_iter().flatten().filter_map(|rule| rule.from);
        let mut rules = from.chain(spec.egress.into_iter().flatten().filter_map(|rule| rule.to));
        if (matches(&selector, before) && !matches(&selector, &after))
            || rules.any(|peers| admits(&peers, before) && !admits(&peers, &after))
        {
            plan.refuse(
                "NetworkPolicy",
                format!(
                    "NetworkPolicy {} would lose the Pods when their label {KIND_LABEL} changes from {old} to etcd",
                    policy.name_any()
                ),
                format!("Have it select them by another label, or by `{KIND_LABEL} In ({old}, etcd)`"),
            );
        }
    }
}
