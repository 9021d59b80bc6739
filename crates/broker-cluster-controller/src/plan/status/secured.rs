//! `Secured`: whether Quorate's listeners have TLS and keep anonymous clients out.

use itertools::Itertools;
use quorate_core::{ConditionExt, ConditionType, Reason, Truth, Verdict, find_condition};
use quorate_pods::KafkaAccess;

use crate::messages::Work;
use crate::plan::facts::Facts;

pub fn assess(facts: &Facts) -> Verdict {
    let security = &facts.security;
    if let Some(problem) = &security.problem {
        return problem.clone();
    } else if security.lacks_certificates {
        return Verdict::new(Truth::Unknown, Reason::CertificatePending, Work::CreatingSecrets.to_string());
    }
    // An outage hides the cluster properties, but does not change them.
    let stored = find_condition(&facts.stored.conditions, ConditionType::Secured)
        .filter(|_| facts.settings().is_none());
    if let Some(open) = stored.filter(|it| it.has_reason(Reason::Plaintext)) {
        return Verdict::new(Truth::False, Reason::Plaintext, &open.message);
    }

    let (tls, kafka) = (facts.spec.tls.clone().unwrap_or_default(), KafkaAccess::of(facts.spec));
    let (kafka_has_auth, admin_has_auth) = match facts.settings() {
        Some(settings) => (settings.authorizes_kafka(), settings.admin_api_require_auth),
        None => (kafka.has_sasl, facts.spec.superuser_secret().is_some()),
    };
    let admin_is_mutual = tls.admin.as_ref().is_some_and(|admin| admin.client_secret_ref.is_some());
    let gaps = [
        (kafka.has_tls, "Kafka has no TLS"),
        (kafka_has_auth || kafka.is_mutual, "every Kafka client is a superuser"),
        (tls.admin.is_some(), "the Admin API has no TLS"),
        (admin_has_auth || admin_is_mutual, "the Admin API admits anyone"),
        (tls.rpc.is_some(), "the brokers talk to each other without TLS"),
    ];
    let gaps = gaps.into_iter().filter(|(is_closed, _)| !is_closed).map(|(_, gap)| gap).join("; ");
    if !gaps.is_empty() {
        return Verdict::new(Truth::False, Reason::Plaintext, format!("The cluster is open: {gaps}"));
    }
    let valid = || {
        Verdict::new(
            Truth::True,
            Reason::Valid,
            "Kafka, the Admin API and RPC use TLS, and clients must authenticate",
        )
    };
    security.note.clone().unwrap_or_else(valid)
}
