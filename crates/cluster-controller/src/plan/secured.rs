//! `Secured`. It goes by what the running Pods were made with, which may not be what the spec asks for yet.

use quorate_core::{PodTls, Reason, Truth, UnverifiedPeers, Verdict};

use super::view::View;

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

pub fn verdict(view: &View, auth_enabled: Option<bool>) -> Verdict {
    let security = view.world.security;
    let conflict = || {
        let (reason, message) = view.world.failure.filter(|_| !security.steps.is_empty())?;
        (reason == Reason::NameConflict && message.starts_with("Secret "))
            .then(|| Verdict::new(Truth::False, reason, message))
    };
    let issuing = || {
        security
            .is_unfit
            .then(|| Verdict::new(Truth::Unknown, Reason::CertificatePending, "Issuing certificates"))
    };
    if let Some(verdict) = security.problem.clone().or_else(conflict).or_else(issuing) {
        return verdict;
    }
    let in_use = in_use(view, auth_enabled);
    let rotation =
        security.rotation.as_ref().map(|stage| Verdict::new(Truth::True, Reason::RotatingCA, stage));
    match rotation.or(security.remark.clone()) {
        None => in_use,
        Some(note) if in_use.truth == Truth::True => note,
        Some(note) => {
            let reason = if note.reason == Reason::RotatingCA { in_use.reason } else { note.reason };
            Verdict::new(in_use.truth, reason, format!("{}. {}", note.message, in_use.message))
        }
    }
}

fn in_use(view: &View, auth_enabled: Option<bool>) -> Verdict {
    if view.stored.defaults.is_none() && view.stored.cluster_id.is_none() {
        return Verdict::new(Truth::Unknown, Reason::CertificatePending, "The cluster has no members yet");
    }
    let wanted = Clients::of(&view.world.security.pod_tls);
    let on_pods =
        view.seats.iter().filter_map(|seat| Some((Clients::of(&PodTls::read(&seat.pod?.metadata)), seat)));
    let on_hosts = view
        .seats
        .iter()
        .filter(|seat| seat.probe.is_some_and(|it| it.serves_plain && wanted > Clients::PlainOrTls));
    let weakest =
        on_pods.chain(on_hosts.map(|seat| (Clients::PlainOrTls, seat))).min_by_key(|(clients, _)| *clients);
    let (clients, until) = match weakest {
        Some((clients, seat)) if clients != wanted => {
            (clients, format!(", until {} has restarted", seat.name()))
        }
        _ => (wanted, String::new()),
    };
    let peers = match view.spec.unverified_peers() {
        None => "mutual TLS",
        Some(UnverifiedPeers::Plain) => "no TLS",
        Some(_) => "TLS with certificates that nobody checks",
    };
    let auth = auth_enabled
        .map_or("", |is_on| if is_on { ". Authentication is on" } else { ". Authentication is off" });
    let advice = match wanted {
        Clients::Plain => ". To move to TLS with no outage, set spec.tls.client to {allowPlaintext: true}",
        Clients::PlainOrTls => ". Remove spec.tls.client.allowPlaintext once every client uses TLS",
        Clients::Tls | Clients::MutualTls => "",
    };
    let message = format!("Peers use {peers}, and clients {}{until}{auth}{advice}", clients.describe());
    match clients <= Clients::PlainOrTls || view.spec.unverified_peers() == Some(UnverifiedPeers::Plain) {
        true => Verdict::new(Truth::False, Reason::Plaintext, message),
        false => Verdict::new(Truth::True, Reason::Valid, message),
    }
}
