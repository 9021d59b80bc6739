//! Moves one side from its current certificates to new ones: trust both CAs, replace the certificates, drop the
//! old CA.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::{Reason, metadata::annotation, names};
use quorate_tls::{Bundle, Identity};

use crate::generate::Order;
use crate::in_use::{InUse, Trust, oldest_ca};
use crate::planner::{Planner, fault};
use crate::role::{Role, Side, Source};
use crate::secrets::{self, RENEWED_AT, ROTATED_AT, issuing_ca, set_field};
use crate::subject::Subject;

/// The certificates that a source has for one side.
pub struct Offer {
    pub bundle: Bundle,
    /// Those that are due, and that every member would accept.
    pub replacements: Vec<(Role, Replacement)>,
    /// Some member does not trust the offered CA yet.
    pub awaits_trust: bool,
    /// A step that changes the CA's Secret has just been planned.
    pub is_changing_ca: bool,
    /// How long CAs that are no longer offered stay trusted once nothing of ours needs them.
    pub overlap: SignedDuration,
}

pub enum Replacement {
    Copy(Identity),
    Issue { order: Order, changes_ca: bool },
}

/// The current certificates of one side.
pub struct SideState<'a> {
    pub side: Side,
    /// The first is the one that members serve.
    pub used: Vec<InUse<'a>>,
    pub trust: Option<Bundle>,
    /// The CAs of everyone who must accept a certificate before it is used.
    pub trusted: Trust,
    /// Every certificate that members or the controller need is there and in date.
    pub is_working: bool,
}

impl<'a> SideState<'a> {
    pub fn read(planner: &mut Planner<'a, impl Subject>, side: Side, roles: Vec<Role>) -> Self {
        let now = planner.inputs.now();
        let used: Vec<_> = roles.into_iter().map(|role| InUse::read(planner, role)).collect();
        let published = used.first().and_then(|first| secrets::bundle(first.secret?));
        let in_use =
            || Bundle::of([issuing_ca(used.first()?.identity.as_ref()?, published.as_ref()?, now)?.clone()]);
        let mut trusted = Trust::read(planner, side, || in_use().or_else(|| oldest_ca(planner, side)));
        // A host that is behind is sure to trust only the CA of the certificates in use.
        match planner.security.hosts.are_current {
            Some(true) => trusted.add_running(published.clone()),
            Some(false) => trusted.add_running(in_use().or_else(|| oldest_ca(planner, side))),
            None => {}
        }
        let trust = published.clone().or_else(|| trusted.union());

        let mut is_working = published.is_some();
        for used in &used {
            let until = used.identity.as_ref().zip(trust.as_ref()).and_then(|(identity, trust)| {
                let ca = issuing_ca(identity, trust, now)?.validity.until;
                // A chain may carry an expired certificate that no path needs.
                let chain = identity.chain().map(|link| link.validity.until).filter(|until| *until > now);
                let until = chain.fold(identity.leaf().validity.until, Timestamp::min);
                let expiries = &mut planner.security.expiries;
                expiries.insert(used.role.label(), until);
                expiries.entry(side.ca_label()).and_modify(|first| *first = ca.min(*first)).or_insert(ca);
                Some(until.min(ca))
            });
            let has_expired = until.is_some_and(|until| planner.has_passed(until));
            planner.security.has_expired_server |= has_expired && used.role == Role::Server;
            is_working &= !used.is_essential || (until.is_some() && !has_expired);
        }
        match published.filter(|_| is_working) {
            // The controller and applications learn their CAs from the Secrets.
            Some(published) => trusted.add(published),
            None => trusted.keep_running(),
        }
        Self { side, used, trust, trusted, is_working }
    }

    pub fn used(&self, role: Role) -> Option<&InUse<'a>> {
        self.used.iter().find(|used| used.role == role)
    }

    /// Says what etcd's Pods are to be made with.
    pub fn describe(&self, planner: &mut Planner, source: &Source) {
        let security = &mut planner.security;
        security.lacks_certificates |= !self.is_working;
        // With no CA known this is empty, and admits nobody.
        let pem = || self.trust.as_ref().map(Bundle::pem).unwrap_or_default();
        let name = |role| self.used(role).filter(|used| used.is_essential).map(|used| used.name.clone());
        if self.side == Side::Client {
            security.pod_tls.server_secret = name(Role::Server);
            security.pod_tls.allow_plaintext =
                planner.inputs.cluster.client_tls().is_some_and(|it| it.allow_plaintext);
            security.pod_tls.client_ca = name(Role::Operator).map(|_| pem());
        } else {
            // Until its first rotation a managed CA stays out of the template, so that no upgrade rolls it.
            let has_several = self.trust.as_ref().is_some_and(|trust| trust.certificates().len() > 1);
            let is_explicit =
                has_several || self.trusted.is_explicit || matches!(source, Source::Provided(_));
            security.pod_tls.peer_ca = is_explicit.then(pem);
        }
    }

    /// Takes what the source offers, or reports that running members would accept none of it.
    pub fn accept(
        &self,
        planner: &mut Planner<impl Subject>,
        source: &Source,
        offer: Offer,
        is_rolled_out: bool,
    ) {
        if self.is_working || !offer.replacements.is_empty() {
            self.take(planner, offer, is_rolled_out);
        } else if !offer.is_changing_ca {
            self.report_no_trusted_certificate(planner, source);
        }
    }

    fn take(&self, planner: &mut Planner<impl Subject>, offer: Offer, is_rolled_out: bool) {
        let (now, side) = (planner.inputs.now(), self.side);
        let offered = offer.bundle.certificates();
        let trusted = self.trust.iter().flat_map(Bundle::certificates);
        let mut old: Vec<_> =
            trusted.filter(|ca| !offered.contains(ca) && !planner.has_passed(ca.validity.until)).collect();

        let mut identities = self.used.iter().filter_map(|used| used.identity.as_ref());
        let is_needed = !old.is_empty()
            && (!offer.replacements.is_empty()
                || !is_rolled_out
                || identities.any(|identity| issuing_ca(identity, &offer.bundle, now).is_none()));
        let overlap_ends =
            self.used.first().and_then(|first| first.time(ROTATED_AT)?.checked_add(offer.overlap).ok());
        if self.is_working && offer.awaits_trust {
            planner.security.rotation = Some(format!("Waiting for every member to trust the new {side} CA"));
        } else if is_needed {
            planner.security.rotation =
                Some(format!("Waiting for every member to serve a certificate from the new {side} CA"));
        } else if let Some(end) = overlap_ends.filter(|end| !old.is_empty() && !planner.has_passed(*end)) {
            let message = format!(
                "The certificates now come from the new {side} CA. The old one is trusted until {end} at the latest"
            );
            planner.note(Reason::RotatingCA, message);
        } else {
            old.clear();
            if self.is_working && !self.trusted.all(|cas| *cas == offer.bundle) {
                let message = format!("Some members have not yet restarted with the current {side} CAs");
                planner.note(Reason::RotatingCA, message);
            }
        }

        let trust = Bundle::of(offered.iter().chain(old).cloned()).map(|trust| trust.pem());
        let mut replacements = offer.replacements;
        for used in &self.used {
            let replacement = replacements.extract_if(.., |(role, _)| *role == used.role).next();
            if replacement.is_some() || used.secret.is_some() {
                self.write(planner, used, replacement.map(|(_, replacement)| replacement), trust.as_deref());
            }
        }
    }

    fn write(
        &self,
        planner: &mut Planner<impl Subject>,
        used: &InUse,
        replacement: Option<Replacement>,
        trust: Option<&str>,
    ) {
        let mut secret = planner.secret(&used.name, "kubernetes.io/tls");
        set_field(&mut secret, "ca.crt", trust);
        // Kept here too, so that losing the CA's Secret does not make an old request look new.
        let ca = planner.ours(&planner.inputs.ca_secret(self.side));
        if let Some(handled) = ca.and_then(|ca| annotation(&ca.metadata, names::ROTATE_CA)) {
            secret.annotations_mut().insert(names::ROTATE_CA.into(), handled.into());
        }
        let Some(replacement) = replacement else { return planner.store(secret) };
        let now = format!("{:.0}", planner.inputs.now());
        if used.secret.is_some() || !planner.inputs.pods().is_empty() {
            secret.annotations_mut().insert(RENEWED_AT.into(), now.clone());
        }
        match replacement {
            Replacement::Copy(identity) => {
                let pem = identity.pem();
                set_field(&mut secret, "tls.crt", Some(pem.certificate));
                set_field(&mut secret, "tls.key", Some(pem.key));
                planner.store(secret);
            }
            Replacement::Issue { order, changes_ca } => {
                secret.annotations_mut().extend(changes_ca.then(|| (ROTATED_AT.into(), now)));
                planner.generate(secret, order);
            }
        }
    }

    /// No certificate that the running members trust is available, and a roll needs working connections.
    pub fn report_no_trusted_certificate(&self, planner: &mut Planner<impl Subject>, source: &Source) {
        let side = self.side;
        let missing = self.used.iter().find(|used| used.is_essential && used.identity.is_none());
        let way_out = planner.inputs.way_out();
        let purpose = if planner.inputs.is_external() { "" } else { " to get new ones" };
        planner.report(match (missing, source) {
            (Some(InUse { name, .. }), Source::Managed(_)) => fault(
                if side == Side::Peer { Reason::PeerCertificateLost } else { Reason::SecretMissing },
                format!(
                    "The Secrets {} and {name} are gone, so no member can be restarted. Restore either one, or \
                     {way_out}{purpose}",
                    planner.inputs.ca_secret(side)
                ),
            ),
            (Some(InUse { name, .. }), Source::Provided(_)) => fault(
                Reason::SecretMissing,
                format!(
                    "The Secret {name} is gone, and running members do not trust the new {side} CA. Provide a \
                     certificate from the old CA, or {way_out}"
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
