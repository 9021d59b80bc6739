//! The optional NetworkPolicy.

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quorate_core::names::{self, CLIENT_PORT, METRICS_PORT, PEER_PORT, VOLUME_PORT};
use quorate_core::{Write, named, snapshot};

use crate::plan::{facts::Facts, step::Step};

const NAME_LABEL: &str = "app.kubernetes.io/name";

pub fn step(facts: &Facts) -> Option<Step> {
    let existing = named(&facts.objects.policies, facts.name);
    let Some(wanted) = &facts.spec.network_policy else {
        return existing.map(Write::delete).map(Step::Policy);
    };
    let matching = |labels: &[(&str, &str)]| {
        let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Some(LabelSelector { match_labels: Some(labels), match_expressions: None })
    };
    let pods = |pod_selector| NetworkPolicyPeer { pod_selector, ..Default::default() };
    let members =
        Some(LabelSelector { match_labels: Some(names::selector(facts.name)), match_expressions: None });
    let mut controllers = pods(matching(&[(NAME_LABEL, "quorate")]));
    controllers.namespace_selector =
        matching(&[("kubernetes.io/metadata.name", &facts.environment.namespace)]);
    let ours = [pods(members.clone()), controllers];
    let agent = pods(matching(&[(NAME_LABEL, snapshot::AGENT), (names::CLUSTER_LABEL, facts.name)]));
    let clients: Vec<_> = wanted.clients.iter().cloned().chain([agent]).collect();
    // Each rule lists Quorate's own Pods, because a rule that lists nobody admits everybody.
    let rule = |(port, others): (u16, &[NetworkPolicyPeer])| NetworkPolicyIngressRule {
        from: Some(ours.iter().chain(others).cloned().collect()),
        ports: Some(vec![NetworkPolicyPort {
            port: Some(IntOrString::Int(port.into())),
            protocol: Some("TCP".into()),
            end_port: None,
        }]),
    };
    let rules =
        [(CLIENT_PORT, &*clients), (PEER_PORT, &[]), (METRICS_PORT, &wanted.scrapers), (VOLUME_PORT, &[])]
            .map(rule);
    // In a namespace that denies all ingress, the snapshot controller must still reach the continuous backup's Pod.
    let covered = if facts.spec.backup.as_ref().is_some_and(|backup| backup.continuous.is_some()) {
        let values = Some(
            names::selector(facts.name)
                .remove(NAME_LABEL)
                .into_iter()
                .chain([snapshot::AGENT.into()])
                .collect(),
        );
        let either = LabelSelectorRequirement { key: NAME_LABEL.into(), operator: "In".into(), values };
        let of_cluster = matching(&[(names::CLUSTER_LABEL, facts.name)]);
        of_cluster.map(|selector| LabelSelector { match_expressions: Some(vec![either]), ..selector })
    } else {
        members
    };
    let write = Write::ensure(existing, facts.namespace, facts.name, |policy: &mut NetworkPolicy| {
        facts.stamp(None).apply(&mut policy.metadata);
        let wanted = NetworkPolicySpec {
            pod_selector: covered,
            policy_types: Some(vec!["Ingress".into()]),
            ingress: Some(rules.into()),
            egress: None,
        };
        if policy.spec.as_ref().is_none_or(|spec| as_stored(spec) != as_stored(&wanted)) {
            policy.spec = Some(wanted);
        }
    });
    write.map(Step::Policy)
}

/// The API server drops empty maps and lists, which would otherwise look like a difference for ever.
fn as_stored(spec: &NetworkPolicySpec) -> NetworkPolicySpec {
    let mut spec = spec.clone();
    for peer in spec.ingress.iter_mut().flatten().flat_map(|rule| rule.from.iter_mut().flatten()) {
        peer.ip_block.iter_mut().for_each(|block| drop(block.except.take_if(|list| list.is_empty())));
        for selector in peer.pod_selector.iter_mut().chain(&mut peer.namespace_selector) {
            selector.match_labels.take_if(|labels| labels.is_empty());
            selector.match_expressions.take_if(|list| list.is_empty());
            for expression in selector.match_expressions.iter_mut().flatten() {
                expression.values.take_if(|values| values.is_empty());
            }
        }
    }
    spec
}
