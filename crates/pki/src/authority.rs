//! A managed CA: when it is made or rotated, and which certificates it should issue.

use k8s_openapi::{api::core::v1::Secret, jiff::SignedDuration};
use kube::ResourceExt;
use quorate_core::{ManagedTls, Period, Reason, metadata::annotation, names};
use quorate_tls::{Bundle, Certificate, Identity, Request, Validity};

use crate::generate::Order;
use crate::in_use::InUse;
use crate::planner::{Planner, fault};
use crate::role::{Role, Side, Source};
use crate::rotation::{Offer, Replacement, SideState};
use crate::secrets::{self, CROSS, PREVIOUS, field, previous_ca, set_field};
use crate::subject::Subject;

const CA_DURATION: SignedDuration = SignedDuration::from_hours(3650 * 24);
const CA_NAME: &str = "Quorate";

pub fn is_managed_ca(ca: &Certificate) -> bool {
    ca.common_name.starts_with(CA_NAME)
}

/// The cluster asks for a rotation other than the last one that `secret` knows of.
fn is_asked(planner: &Planner<impl Subject>, secret: Option<&Secret>) -> bool {
    let asked = annotation(planner.inputs.meta(), names::ROTATE_CA);
    asked.is_some() && asked != secret.and_then(|secret| annotation(&secret.metadata, names::ROTATE_CA))
}

struct Managed<'a> {
    state: &'a SideState<'a>,
    settings: &'a ManagedTls,
    name: String,
}

pub fn offer(planner: &mut Planner<impl Subject>, state: &SideState, settings: &ManagedTls) -> Option<Offer> {
    let managed = Managed { state, settings, name: planner.inputs.ca_secret(state.side) };
    let Some(secret) = planner.ours(&managed.name) else {
        managed.replace_lost(planner);
        return None;
    };
    let Some(current) = secrets::identity(secret).filter(|identity| identity.leaf().is_ca) else {
        let message =
            format!("The Secret {} does not hold a CA and its key. Restore it, or delete it", managed.name);
        planner.report(fault(Reason::CertificateInvalid, message));
        return None;
    };
    let previous = previous_ca(secret);
    let steps = planner.security.steps.len();
    managed.maintain(planner, secret, &current, previous.as_ref());
    let is_changing_ca = planner.security.steps.len() > steps;

    let now = planner.inputs.now();
    let is_trusted = |ca: &&Identity| state.trusted.all(|cas| cas.certificates().contains(ca.leaf()));
    let cas = [&current].into_iter().chain(&previous);
    let signer = cas.filter(|ca| now < ca.leaf().validity.until).find(is_trusted);
    let cross = field(secret, CROSS).filter(|_| signer == Some(&current)).map(String::from_utf8_lossy);
    let renew =
        |used: &InUse| Some((used.role, managed.renew(planner, used, signer?, &current, cross.as_deref())?));
    let replacements = state.used.iter().filter_map(renew).collect();
    // Somebody else's CA may sign for anybody, so it stays only if the spec says so.
    let is_all_ours = state.trust.iter().flat_map(Bundle::certificates).all(is_managed_ca);
    let overlap =
        if state.side == Side::Client && is_all_ours { settings.lifetime() } else { SignedDuration::ZERO };
    Some(Offer {
        awaits_trust: signer != Some(&current),
        is_changing_ca,
        bundle: Bundle::of([current.leaf().clone()])?,
        replacements,
        overlap: settings.ca_overlap.as_ref().map_or(overlap, Period::value),
    })
}

impl Managed<'_> {
    /// A third is left, or the spec now asks for less than is left.
    fn is_due(planner: &mut Planner<impl Subject>, validity: Validity, asked: Option<&Period>) -> bool {
        let is_too_long = |asked: &Period| validity.outlasts(planner.inputs.now(), asked.value());
        asked.is_some_and(is_too_long) || planner.has_passed(validity.renewal())
    }

    /// With no CA, the certificates in use serve out their time, and whoever deleted it can still restore it.
    fn replace_lost(&self, planner: &mut Planner<impl Subject>) {
        let SideState { used, trusted, is_working, .. } = self.state;
        let is_asked = is_asked(planner, used.first().and_then(|shown| shown.secret));
        let mut is_due = |used: &InUse| {
            let leaf = used.identity.as_ref().map(Identity::leaf);
            leaf.is_none_or(|leaf| Self::is_due(planner, leaf.validity, self.settings.duration.as_ref()))
        };
        if !is_working && !trusted.is_empty() {
            self.state.report_no_trusted_certificate(planner, &Source::Managed(self.settings.clone()));
        } else if is_asked || !is_working || used.iter().any(&mut is_due) {
            self.rotate(planner, None);
        } else {
            let message = format!(
                "The Secret {} is gone. Restore it, or the next renewal will make a new CA that clients must load",
                self.name
            );
            planner.note(Reason::SecretMissing, message);
        }
    }

    fn maintain(
        &self,
        planner: &mut Planner<impl Subject>,
        secret: &Secret,
        current: &Identity,
        previous: Option<&Identity>,
    ) {
        let validity = current.leaf().validity;
        let mut leaves = self.state.used.iter().filter_map(|used| used.identity.as_ref());
        if planner.has_passed(validity.until) {
            self.rotate(planner, None);
        } else if previous.is_none() {
            if is_asked(planner, Some(secret))
                || Self::is_due(planner, validity, self.settings.ca_duration.as_ref())
            {
                self.rotate(planner, Some(current));
            }
        } else if self.state.is_working && leaves.all(|leaf| leaf.leaf().is_signed_by(current.leaf())) {
            let mut secret = planner.secret(&self.name, "");
            PREVIOUS.into_iter().for_each(|key| set_field(&mut secret, key, None::<&str>));
            planner.store(secret);
        }
    }

    fn rotate(&self, planner: &mut Planner<impl Subject>, previous: Option<&Identity>) {
        let (now, side) = (planner.inputs.now(), self.state.side);
        let mut secret = planner.secret(&self.name, "kubernetes.io/tls");
        let asked = annotation(planner.inputs.meta(), names::ROTATE_CA);
        secret.annotations_mut().extend(asked.map(|asked| (names::ROTATE_CA.into(), asked.into())));
        let pem = previous.map(Identity::pem);
        set_field(&mut secret, PREVIOUS[0], pem.as_ref().map(|pem| &*pem.certificate));
        set_field(&mut secret, PREVIOUS[1], pem.as_ref().map(|pem| &*pem.key));
        let duration = self.settings.ca_duration.as_ref().map_or(CA_DURATION, Period::value);
        let order = Order::Authority {
            common_name: format!("{CA_NAME} {side} CA {}", now.as_millisecond()),
            validity: Validity::starting(now, duration),
            // Many clients read their CA once, as etcd does, and we cannot restart them.
            cross_signer: previous.filter(|_| side == Side::Client).cloned(),
        };
        if self.state.is_working {
            planner.security.rotation = Some(format!("Creating a new {side} CA"));
        }
        planner.generate(secret, order);
    }

    fn renew(
        &self,
        planner: &mut Planner<impl Subject>,
        used: &InUse,
        signer: &Identity,
        current: &Identity,
        cross: Option<&str>,
    ) -> Option<Replacement> {
        let (inputs, role) = (planner.inputs, used.role);
        let mut validity = Validity::starting(inputs.now(), self.settings.lifetime());
        validity.until = validity.until.min(signer.leaf().validity.until);
        let (common_name, names) = inputs.names(role);
        let mut request = Request { common_name, names, usages: role.usages().into(), validity };
        let leaf = used.identity.as_ref().map(Identity::leaf);
        let changes_ca =
            leaf.is_some_and(|leaf| !leaf.is_signed_by(signer.leaf()) && !leaf.is_signed_by(current.leaf()));
        // One that ends with its CA gains nothing from being renewed by it.
        let is_due = leaf.is_none_or(|leaf| {
            Self::is_due(planner, leaf.validity, self.settings.duration.as_ref())
                && leaf.validity.until != validity.until
        });
        let lacks_name = leaf.is_some_and(|leaf| !request.names.iter().all(|name| leaf.names.contains(name)));
        let is_wanted = changes_ca || is_due || lacks_name;
        // The other hosts can keep the certificate that they have, as long as it expires with this one.
        if let Some(leaf) =
            leaf.filter(|leaf| inputs.is_external() && !is_due && leaf.is_signed_by(signer.leaf()))
        {
            request.validity = leaf.validity;
        }
        let chain = cross.filter(|_| role == Role::Server).unwrap_or_default().into();
        let order = Order::Leaf { signer: signer.clone(), request, chain };
        is_wanted.then_some(Replacement::Issue { order, changes_ca })
    }
}
