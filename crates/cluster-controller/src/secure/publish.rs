//! Moving one side from the certificates in use to those on offer: trust both, replace, drop the old.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::{Reason, metadata::annotation, names};
use quorate_tls::{Bundle, Identity};

use super::{
    Draft, authority, fault, given,
    held::{self, Held, Pins, RENEWED_AT, ROTATED_AT, voucher},
    mint::Order,
    role::{Role, Side, Source},
    set_field, spread,
};

/// What a source has for one side.
pub struct Offer {
    pub bundle: Bundle,
    /// Those that are due, and that every member would accept.
    pub replacements: Vec<(Role, Replacement)>,
    /// Some member does not trust the offered CA yet.
    pub awaits_trust: bool,
    /// How long CAs that are no longer offered stay trusted once nothing of ours needs them.
    pub overlap: SignedDuration,
}

pub enum Replacement {
    Copy(Identity),
    Issue { order: Order, changes_ca: bool },
}

/// One side as it stands.
pub struct Standing<'a> {
    pub side: Side,
    /// The first is the one that members show.
    pub held: Vec<Held<'a>>,
    pub trust: Option<Bundle>,
    /// Whoever must accept a certificate before it is used.
    pub pins: Pins,
    /// Every certificate that members or the controller need is there and in date.
    pub is_working: bool,
}

pub fn advance(draft: &mut Draft, side: Side) {
    let Some(source) = side.source(draft.inputs.cluster) else { return };
    let standing = Standing::read(draft, side, &source);
    standing.describe(draft, &source);
    let has_spread = draft.security.hosts.are_current.unwrap_or_else(|| spread::advance(draft, &standing));
    let steps = draft.security.steps.len();
    let offer = match &source {
        Source::Managed(settings) => authority::offer(draft, &standing, settings),
        Source::Given(origins) => given::offer(draft, &standing, origins),
    };
    match offer {
        Some(offer) if standing.is_working || !offer.replacements.is_empty() => {
            standing.take(draft, offer, has_spread)
        }
        Some(_) if draft.security.steps.len() == steps => standing.give_up(draft, &source),
        None if !standing.is_working && matches!(source, Source::Given(_)) && !standing.pins.is_empty() => {
            if let Some(problem) = &mut draft.security.problem {
                problem.message +=
                    ". No earlier certificate is left to use, so a member that stops cannot start again";
            }
        }
        _ => {}
    }
}

impl<'a> Standing<'a> {
    fn read(draft: &mut Draft<'a>, side: Side, source: &Source) -> Self {
        let now = draft.inputs.now;
        let held: Vec<_> = side.roles(source).into_iter().map(|role| Held::read(draft, role)).collect();
        let published = held.first().and_then(|first| held::bundle(first.secret?));
        let in_use =
            || Bundle::of([voucher(held.first()?.identity.as_ref()?, published.as_ref()?, now)?.clone()]);
        let mut pins = Pins::read(draft, side, || in_use().or_else(|| authority::oldest(draft, side)));
        // A host that is behind is sure to trust only the CA of the certificates in use.
        match draft.security.hosts.are_current {
            Some(true) => pins.add_running(published.clone()),
            Some(false) => pins.add_running(in_use().or_else(|| authority::oldest(draft, side))),
            None => {}
        }
        let trust = published.clone().or_else(|| pins.union());

        let mut is_working = published.is_some();
        for held in &held {
            let until = held.identity.as_ref().zip(trust.as_ref()).and_then(|(identity, trust)| {
                let ca = voucher(identity, trust, now)?.validity.until;
                // A chain may carry an expired certificate that no path needs.
                let chain = identity.chain().map(|link| link.validity.until).filter(|until| *until > now);
                let until = chain.fold(identity.leaf().validity.until, Timestamp::min);
                let expiries = &mut draft.security.expiries;
                expiries.insert(held.role.label(), until);
                expiries.entry(side.ca_label()).and_modify(|first| *first = ca.min(*first)).or_insert(ca);
                Some(until.min(ca))
            });
            let has_expired = until.is_some_and(|until| draft.has_come(until));
            draft.security.has_expired_server |= has_expired && held.role == Role::Server;
            is_working &= !held.is_essential || (until.is_some() && !has_expired);
        }
        match published.filter(|_| is_working) {
            // The controller and applications learn their CAs from the Secrets.
            Some(published) => pins.add(published),
            None => pins.keep_running(),
        }
        Self { side, held, trust, pins, is_working }
    }

    pub fn held(&self, role: Role) -> Option<&Held<'a>> {
        self.held.iter().find(|held| held.role == role)
    }

    /// Says what Pods are to be made with.
    fn describe(&self, draft: &mut Draft, source: &Source) {
        let security = &mut draft.security;
        security.is_unfit |= !self.is_working;
        // With no CA known this is empty, and admits nobody.
        let pem = || self.trust.as_ref().map(Bundle::pem).unwrap_or_default();
        let name = |role| self.held(role).filter(|held| held.is_essential).map(|held| held.name.clone());
        if self.side == Side::Client {
            security.pod_tls.server_secret = name(Role::Server);
            security.pod_tls.allow_plaintext =
                draft.inputs.cluster.client_tls().is_some_and(|it| it.allow_plaintext);
            security.pod_tls.client_ca = name(Role::Operator).map(|_| pem());
        } else {
            // Until its first rotation a managed CA stays out of the template, so that no upgrade rolls it.
            let has_several = self.trust.as_ref().is_some_and(|trust| trust.certificates().len() > 1);
            let is_explicit = has_several || self.pins.is_explicit || matches!(source, Source::Given(_));
            security.pod_tls.peer_ca = is_explicit.then(pem);
        }
    }

    fn take(&self, draft: &mut Draft, offer: Offer, has_spread: bool) {
        let (now, side) = (draft.inputs.now, self.side);
        let offered = offer.bundle.certificates();
        let trusted = self.trust.iter().flat_map(Bundle::certificates);
        let mut old: Vec<_> =
            trusted.filter(|ca| !offered.contains(ca) && !draft.has_come(ca.validity.until)).collect();

        let mut identities = self.held.iter().filter_map(|held| held.identity.as_ref());
        let is_needed = !old.is_empty()
            && (!offer.replacements.is_empty()
                || !has_spread
                || identities.any(|identity| voucher(identity, &offer.bundle, now).is_none()));
        let overlap_ends =
            self.held.first().and_then(|first| first.time(ROTATED_AT)?.checked_add(offer.overlap).ok());
        if self.is_working && offer.awaits_trust {
            draft.security.rotation = Some(format!("Waiting for every member to trust the new {side} CA"));
        } else if is_needed {
            draft.security.rotation =
                Some(format!("Waiting for every member to show a certificate of the new {side} CA"));
        } else if let Some(end) = overlap_ends.filter(|end| !old.is_empty() && !draft.has_come(*end)) {
            let message = format!(
                "Certificates are of the new {side} CA. The old one is trusted until {end} at the latest"
            );
            draft.remark(Reason::RotatingCA, message);
        } else {
            old.clear();
            if self.is_working && !self.pins.all(|pin| *pin == offer.bundle) {
                draft.remark(
                    Reason::RotatingCA,
                    format!("Some members have yet to restart with the current {side} CAs"),
                );
            }
        }

        let trust = Bundle::of(offered.iter().chain(old).cloned()).map(|trust| trust.pem());
        let mut replacements = offer.replacements;
        for held in &self.held {
            let replacement = replacements.extract_if(.., |(role, _)| *role == held.role).next();
            if replacement.is_some() || held.secret.is_some() {
                self.write(draft, held, replacement.map(|(_, replacement)| replacement), trust.as_deref());
            }
        }
    }

    fn write(&self, draft: &mut Draft, held: &Held, replacement: Option<Replacement>, trust: Option<&str>) {
        let mut secret = draft.secret(&held.name, "kubernetes.io/tls");
        set_field(&mut secret, "ca.crt", trust);
        // Kept here too, so that losing the CA's Secret does not make an old request look new.
        let ca = draft.ours(&self.side.ca_secret(draft.name()));
        if let Some(handled) = ca.and_then(|ca| annotation(&ca.metadata, names::ROTATE_CA)) {
            secret.annotations_mut().insert(names::ROTATE_CA.into(), handled.into());
        }
        let Some(replacement) = replacement else { return draft.store(secret) };
        let now = format!("{:.0}", draft.inputs.now);
        if held.secret.is_some() || !draft.inputs.objects.pods.is_empty() {
            secret.annotations_mut().insert(RENEWED_AT.into(), now.clone());
        }
        match replacement {
            Replacement::Copy(identity) => {
                let pem = identity.pem();
                set_field(&mut secret, "tls.crt", Some(pem.certificate));
                set_field(&mut secret, "tls.key", Some(pem.key));
                draft.store(secret);
            }
            Replacement::Issue { order, changes_ca } => {
                secret.annotations_mut().extend(changes_ca.then(|| (ROTATED_AT.into(), now)));
                draft.mint(secret, order);
            }
        }
    }

    /// Nothing that running members trust can be had, and rolling them takes connections that work.
    pub fn give_up(&self, draft: &mut Draft, source: &Source) {
        let side = self.side;
        let missing = self.held.iter().find(|held| held.is_essential && held.identity.is_none());
        let (purpose, way_out) = match draft.inputs.cluster.spec.is_external() {
            // Hosts cannot be scaled to 0.
            true => ("", "restore a snapshot into a new cluster"),
            false => (" to get new ones", "scale to 0 and back"),
        };
        draft.complain(match (missing, source) {
            (Some(Held { name, .. }), Source::Managed(_)) => fault(
                if side == Side::Peer { Reason::PeerCertificateLost } else { Reason::SecretMissing },
                format!(
                    "The Secrets {} and {name} are gone, so no member can be restarted. Restore either one, or \
                     {way_out}{purpose}",
                    side.ca_secret(draft.name())
                ),
            ),
            (Some(Held { name, .. }), _) => fault(
                Reason::SecretMissing,
                format!(
                    "The Secret {name} is gone, and running members do not trust the {side} CA on offer. Offer a \
                     certificate of the old CA, or {way_out}"
                ),
            ),
            (None, _) => fault(
                Reason::CertificateExpired,
                format!(
                    "The {side} certificates have expired, and running members trust no CA that can replace \
                     them; {way_out}"
                ),
            ),
        });
    }
}
