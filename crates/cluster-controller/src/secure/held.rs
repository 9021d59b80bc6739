//! What is in use: the certificates in our own Secrets, and the CAs that members trust.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use quorate_core::{Intent, PodTls, metadata::annotation, pods};
use quorate_tls::{Bundle, Certificate, Identity, Usage};

use super::{
    Draft, field,
    role::{Role, Side},
};

/// When a Secret's certificate was last replaced by another.
pub const RENEWED_AT: &str = "quorate.io/renewed-at";
/// When it was last replaced by one of another CA.
pub const ROTATED_AT: &str = "quorate.io/rotated-at";

pub struct Held<'a> {
    pub role: Role,
    pub name: String,
    pub secret: Option<&'a Secret>,
    pub identity: Option<Identity>,
}

impl<'a> Held<'a> {
    pub fn read(draft: &Draft<'a>, role: Role) -> Self {
        let name = role.secret(draft.inputs.cluster);
        let secret = draft.ours(&name);
        Self { role, name, secret, identity: secret.and_then(identity) }
    }

    pub fn time(&self, key: &str) -> Option<Timestamp> {
        annotation(&self.secret?.metadata, key)?.parse().ok()
    }
}

pub fn identity(secret: &Secret) -> Option<Identity> {
    Identity::parse(field(secret, "tls.crt")?, field(secret, "tls.key")?).ok()
}

pub fn bundle(secret: &Secret) -> Option<Bundle> {
    Bundle::parse(field(secret, "ca.crt")?).ok()
}

/// The CA in `bundle` that a certificate comes from, even if it has expired.
pub fn voucher<'a>(identity: &Identity, bundle: &'a Bundle, now: Timestamp) -> Option<&'a Certificate> {
    let leaf = identity.leaf();
    let usage = leaf.usages.first().copied().unwrap_or(Usage::Server);
    identity.verify(bundle, usage, now.min(leaf.validity.until).max(leaf.validity.from)).ok()
}

/// What members trust on one side.
pub struct Pins {
    /// For each member or Pod that checks certificates there, its CAs if known, and whether it is running.
    all: Vec<(Option<Bundle>, bool)>,
    /// Some member's template names its CAs.
    pub is_explicit: bool,
}

impl Pins {
    /// `implicit` is what a peer trusts that reads its CA from the Secret.
    pub fn read(draft: &Draft, side: Side, implicit: impl FnOnce() -> Option<Bundle>) -> Self {
        let pin = |tls: PodTls| if side == Side::Peer { tls.peer_ca } else { tls.client_ca };
        let objects = draft.inputs.objects;
        // A sleeping member is given the current CAs as it wakes.
        let members = objects.members.iter().map(|member| {
            (
                pin(member.spec.template.tls.clone()),
                matches!(member.spec.intent, Intent::Run | Intent::Reserve),
                false,
            )
        });
        let pods = objects.pods.iter().map(|pod| {
            (
                pin(PodTls::read(&pod.metadata)),
                pod.metadata.deletion_timestamp.is_none(),
                pods::is_running(pod),
            )
        });
        let mut texts: Vec<_> = members.chain(pods).collect();
        let is_explicit = texts.iter().any(|(text, ..)| text.is_some());
        texts.retain(|(text, is_awake, is_running)| {
            (*is_awake || *is_running) && (text.is_some() || side == Side::Peer)
        });
        texts.sort();
        texts.dedup();
        let implicit = texts.iter().any(|(text, ..)| text.is_none()).then(implicit).flatten();
        let parse = |(text, _, is_running): (Option<String>, bool, bool)| {
            (text.map_or_else(|| implicit.clone(), |text| Bundle::parse(text.as_bytes()).ok()), is_running)
        };
        Self { all: texts.into_iter().map(parse).collect(), is_explicit }
    }

    /// Forgets members that have no process, which can be given other CAs at no cost.
    pub fn keep_running(&mut self) {
        self.all.retain(|(_, is_running)| *is_running);
    }

    pub fn add(&mut self, bundle: Bundle) {
        self.all.push((Some(bundle), false));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn all(&self, holds: impl Fn(&Bundle) -> bool) -> bool {
        self.all.iter().all(|(bundle, _)| bundle.as_ref().is_some_and(&holds))
    }

    pub fn union(&self) -> Option<Bundle> {
        Bundle::of(
            self.all.iter().filter_map(|(bundle, _)| bundle.as_ref()).flat_map(Bundle::certificates).cloned(),
        )
    }
}
