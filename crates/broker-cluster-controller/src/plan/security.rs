//! The managed certificates, the generated superuser and the clients' Secret. `quorate_pki` plans them.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::jiff::SignedDuration;
use quorate_core::{Reason, names::client_service};
use quorate_pki::{self as pki, Security};
use quorate_pods::{HTTP_PROXY, KafkaAccess, http_ports, kafka_port};

use super::facts::{Facts, exposure};
use super::step::{Activity, Step};
use crate::messages::{SpecError, Work};

/// A certificate is renewed when a third is left, and the kubelet can take minutes to copy it into a Pod.
const SHORTEST_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

pub fn plan(facts: &Facts) -> Security {
    if facts.observed.is_being_deleted() || facts.leftover.is_some() {
        return Security::default();
    }
    let (objects, namespace) = (facts.observed.objects, facts.namespace);
    let domain = facts.render_context().domain.trim_end_matches('.');
    let brokers = format!("*.{}.{namespace}.svc", facts.name);
    let peer_names = vec![format!("{brokers}.{domain}"), brokers];
    let forms = |service: String| {
        let short = format!("{service}.{namespace}");
        [format!("{short}.svc.{domain}"), format!("{short}.svc"), short, service]
    };
    let services = [client_service(facts.name), facts.name.into()].into_iter().flat_map(forms);
    let local = ["localhost", "127.0.0.1", "::1"].map(String::from);
    let exposed = facts.spec.expose.iter().flat_map(|it| exposure::hosts(it, objects, &facts.members));
    pki::redpanda::plan(&pki::redpanda::Inputs {
        cluster: &facts.observed.cluster.metadata,
        effective: facts.effective,
        brokers: &objects.brokers,
        pods: &objects.pods,
        secrets: &facts.managed_secrets(),
        server_names: peer_names
            .iter()
            .cloned()
            .chain(services)
            .chain(local)
            .chain(exposed)
            .unique()
            .collect(),
        peer_names,
        addresses: addresses(facts),
        is_formed: facts.is_formed,
        now: facts.observed.now,
    })
}

/// Where a Kafka client has a setting for one of these, the key is that setting's name.
fn addresses(facts: &Facts) -> BTreeMap<&'static str, String> {
    let (spec, KafkaAccess { has_tls, has_sasl, .. }) = (facts.spec, KafkaAccess::of(facts.spec));
    let host = format!("{}.{}.svc", client_service(facts.name), facts.namespace);
    let protocol = match (has_sasl, has_tls) {
        (true, true) => "SASL_SSL",
        (true, false) => "SASL_PLAINTEXT",
        (false, true) => "SSL",
        (false, false) => "PLAINTEXT",
    };
    let mut all = BTreeMap::from([
        ("bootstrap.servers", format!("{host}:{}", kafka_port(spec))),
        ("security.protocol", protocol.into()),
    ]);
    all.extend(has_sasl.then(|| ("sasl.mechanism", "SCRAM-SHA-256".into())));
    for service in http_ports(spec) {
        let key = if service == HTTP_PROXY { "http.proxy.url" } else { "schema.registry.url" };
        all.insert(key, format!("{}://{host}:{}", if has_tls { "https" } else { "http" }, service.1));
    }
    let external = spec.expose.as_ref().and_then(|expose| {
        exposure::bootstrap_servers(expose, facts.observed.objects, facts.name, &facts.members)
    });
    all.extend(external.map(|servers| ("external.bootstrap.servers", servers)));
    all
}

pub fn check(facts: &Facts) -> Result<(), SpecError> {
    let mut managed = facts.effective.client_tls.iter().chain(&facts.effective.peer_tls);
    if managed.any(|tls| tls.lifetime() < SHORTEST_LIFETIME) {
        Err(SpecError::ShortCertificate)
    } else {
        Ok(())
    }
}

pub fn next(facts: &Facts) -> Option<Activity> {
    let Security { steps, problem, rotation, .. } = &facts.security;
    let step = |step: &pki::Step| match step {
        pki::Step::Secret(write) => Some(Step::Secret(write.clone())),
        pki::Step::Generate(order) => Some(Step::Generate(order.clone())),
        // These are for etcd.
        pki::Step::Refresh(_) | pki::Step::Request(_) => None,
    };
    let activity = match (problem, rotation) {
        (Some(problem), _) => Activity::held_up(problem),
        (None, Some(stage)) => Activity::new(Reason::RotatingCA, stage),
        (None, None) if steps.is_empty() => return None,
        (None, None) => Activity::new(Reason::Updating, Work::UpdatingSecrets),
    };
    Some(activity.doing(steps.iter().filter_map(step)))
}
