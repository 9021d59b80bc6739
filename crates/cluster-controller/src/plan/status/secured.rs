//! `Secured`. It describes the running Pods, which may not match the spec yet.

use quorate_core::{PodTls, Reason, Truth, UnverifiedPeers, Verdict};

use crate::plan::facts::Facts;

/// Who may use a member's client port, the most open first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clients {
    Plain,
    PlainOrTls,
    Tls,
    MutualTls,
}

impl Clients {
    fn of(tls: &PodTls) -> Self {
        match (&tls.server_secret, &tls.client_ca) {
            (None, _) => Self::Plain,
            _ if tls.allow_plaintext => Self::PlainOrTls,
            (_, None) => Self::Tls,
            _ => Self::MutualTls,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Plain => "no TLS",
            Self::PlainOrTls => "TLS or plain HTTP, as they choose",
            Self::Tls => "TLS without client certificates",
            Self::MutualTls => "mutual TLS",
        }
    }
}

pub fn verdict(facts: &Facts, auth_enabled: Option<bool>) -> Verdict {
    let security = facts.security;
    let conflict = || {
        let message = facts.refusals.secret_conflict.as_ref().filter(|_| {
            matches!(facts.failure, Some((Reason::NameConflict, _))) && !security.steps.is_empty()
        })?;
        Some(Verdict::new(Truth::False, Reason::NameConflict, message))
    };
    let issuing = || {
        security
            .lacks_certificates
            .then(|| Verdict::new(Truth::Unknown, Reason::CertificatePending, "Issuing certificates"))
    };
    if let Some(verdict) = security.problem.clone().or_else(conflict).or_else(issuing) {
        return verdict;
    }
    let in_use = in_use(facts, auth_enabled);
    let rotation =
        security.rotation.as_ref().map(|stage| Verdict::new(Truth::True, Reason::RotatingCA, stage));
    match rotation.or(security.note.clone()) {
        None => in_use,
        Some(note) if in_use.truth == Truth::True => note,
        Some(note) => {
            let reason = if note.reason == Reason::RotatingCA { in_use.reason } else { note.reason };
            Verdict::new(in_use.truth, reason, format!("{}. {}", note.message, in_use.message))
        }
    }
}

fn in_use(facts: &Facts, auth_enabled: Option<bool>) -> Verdict {
    if facts.stored.defaults.is_none() && facts.stored.cluster_id.is_none() {
        return Verdict::new(Truth::Unknown, Reason::CertificatePending, "The cluster has no members yet");
    }
    let wanted = Clients::of(&facts.security.pod_tls);
    let on_pods = facts
        .members
        .iter()
        .filter_map(|member| Some((Clients::of(&PodTls::read(&member.pod?.metadata)), member)));
    let on_hosts = facts
        .members
        .iter()
        .filter(|member| member.probe.is_some_and(|it| it.serves_plain && wanted > Clients::PlainOrTls));
    let weakest = on_pods
        .chain(on_hosts.map(|member| (Clients::PlainOrTls, member)))
        .min_by_key(|(clients, _)| *clients);
    let (clients, until) = match weakest {
        Some((clients, member)) if clients != wanted => {
            (clients, format!(", until {} has restarted", member.name()))
        }
        _ => (wanted, String::new()),
    };
    let peers = match facts.spec.unverified_peers() {
        None => "mutual TLS",
        Some(UnverifiedPeers::Plain) => "no TLS",
        Some(UnverifiedPeers::AutoTls) => "TLS with certificates that nobody checks",
    };
    let auth = auth_enabled
        .map_or("", |is_on| if is_on { ". Authentication is on" } else { ". Authentication is off" });
    let advice = match wanted {
        Clients::Plain => ". To move to TLS with no outage, set spec.tls.client to {allowPlaintext: true}",
        Clients::PlainOrTls => ". Remove spec.tls.client.allowPlaintext once every client uses TLS",
        Clients::Tls | Clients::MutualTls => "",
    };
    let message = format!("Peers use {peers}, and clients {}{until}{auth}{advice}", clients.describe());
    match clients <= Clients::PlainOrTls || facts.spec.unverified_peers() == Some(UnverifiedPeers::Plain) {
        true => Verdict::new(Truth::False, Reason::Plaintext, message),
        false => Verdict::new(Truth::True, Reason::Valid, message),
    }
}
