//! A managed CA: when it is made or rotated, and which certificates it should issue.

use k8s_openapi::{api::core::v1::Secret, jiff::SignedDuration};
use kube::ResourceExt;
use quorate_core::{ManagedTls, Period, Reason, metadata::annotation, names};
use quorate_tls::{Bundle, Identity, Request, Validity};

use super::{
    Draft, fault, field,
    held::{self, Held},
    mint::Order,
    publish::{Offer, Replacement, Standing},
    role::{Role, Side, Source},
    set_field,
};

const DURATION: SignedDuration = SignedDuration::from_hours(365 * 24);
const CA_DURATION: SignedDuration = SignedDuration::from_hours(3650 * 24);
const CA_NAME: &str = "Quorate";
/// The CA before this one, which signs until every member trusts its successor.
const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];
/// This CA as signed by the one before it.
pub const CROSS: &str = "cross.crt";

fn previous(secret: &Secret) -> Option<Identity> {
    Identity::parse(field(secret, PREVIOUS[0])?, field(secret, PREVIOUS[1])?).ok()
}

/// The CA that members have known the longest.
pub fn oldest(draft: &Draft, side: Side) -> Option<Bundle> {
    let secret = draft.ours(&side.ca_secret(draft.name()))?;
    Bundle::of([previous(secret).or_else(|| held::identity(secret))?.leaf().clone()])
}

/// The cluster asks for a rotation other than the last one that `secret` knows of.
fn is_asked(draft: &Draft, secret: Option<&Secret>) -> bool {
    let asked = annotation(&draft.inputs.cluster.metadata, names::ROTATE_CA);
    asked.is_some() && asked != secret.and_then(|secret| annotation(&secret.metadata, names::ROTATE_CA))
}

struct Managed<'a> {
    standing: &'a Standing<'a>,
    settings: &'a ManagedTls,
    name: String,
}

pub fn offer(draft: &mut Draft, standing: &Standing, settings: &ManagedTls) -> Option<Offer> {
    let managed = Managed { standing, settings, name: standing.side.ca_secret(draft.name()) };
    let Some(secret) = draft.ours(&managed.name) else {
        managed.replace_lost(draft);
        return None;
    };
    let Some(current) = held::identity(secret).filter(|identity| identity.leaf().is_ca) else {
        let message =
            format!("The Secret {} does not hold a CA and its key. Restore it, or delete it", managed.name);
        draft.complain(fault(Reason::CertificateInvalid, message));
        return None;
    };
    let previous = previous(secret);
    managed.maintain(draft, secret, &current, previous.as_ref());

    let now = draft.inputs.now;
    let is_trusted = |ca: &&Identity| standing.pins.all(|pin| pin.certificates().contains(ca.leaf()));
    let signer = [Some(&current), previous.as_ref()]
        .into_iter()
        .flatten()
        .filter(|ca| now < ca.leaf().validity.until)
        .find(is_trusted);
    let cross = field(secret, CROSS).filter(|_| signer == Some(&current)).map(String::from_utf8_lossy);
    let mut replacements = Vec::new();
    for held in &standing.held {
        let replacement =
            signer.and_then(|signer| managed.renew(draft, held, signer, &current, cross.as_deref()));
        replacements.extend(replacement.map(|replacement| (held.role, replacement)));
    }
    // Somebody else's CA may sign for anybody, so it stays only if the spec says so.
    let is_all_ours =
        standing.trust.iter().flat_map(Bundle::certificates).all(|ca| ca.common_name.starts_with(CA_NAME));
    let overlap =
        if standing.side == Side::Client && is_all_ours { managed.duration() } else { SignedDuration::ZERO };
    Some(Offer {
        awaits_trust: signer != Some(&current),
        bundle: Bundle::of([current.leaf().clone()])?,
        replacements,
        overlap: settings.ca_overlap.as_ref().map_or(overlap, Period::value),
    })
}

impl Managed<'_> {
    fn duration(&self) -> SignedDuration {
        self.settings.duration.as_ref().map_or(DURATION, Period::value)
    }

    /// A third is left, or the spec now asks for less than is left.
    fn is_due(draft: &mut Draft, validity: Validity, asked: Option<&Period>) -> bool {
        // The slack is for a controller whose clock is behind the last one's.
        let is_too_long =
            |asked: &Period| validity.until.duration_since(draft.inputs.now) > asked.value() * 11 / 10;
        asked.is_some_and(is_too_long) || draft.has_come(validity.renewal())
    }

    /// With no CA, the certificates in use serve out their time, and whoever deleted it can still restore it.
    fn replace_lost(&self, draft: &mut Draft) {
        let Standing { held, pins, is_working, .. } = self.standing;
        let is_asked = is_asked(draft, held.first().and_then(|shown| shown.secret));
        let mut is_due = |held: &Held| {
            let leaf = held.identity.as_ref().map(Identity::leaf);
            leaf.is_none_or(|leaf| Self::is_due(draft, leaf.validity, self.settings.duration.as_ref()))
        };
        if !is_working && !pins.is_empty() {
            self.standing.give_up(draft, &Source::Managed(self.settings.clone()));
        } else if is_asked || !is_working || held.iter().any(&mut is_due) {
            self.rotate(draft, None);
        } else {
            let message = format!(
                "The Secret {} is gone. Restore it, or the next renewal will make a new CA that clients must load",
                self.name
            );
            draft.remark(Reason::SecretMissing, message);
        }
    }

    fn maintain(&self, draft: &mut Draft, secret: &Secret, current: &Identity, previous: Option<&Identity>) {
        let validity = current.leaf().validity;
        let mut leaves = self.standing.held.iter().filter_map(|held| held.identity.as_ref());
        if draft.has_come(validity.until) {
            self.rotate(draft, None);
        } else if previous.is_none() {
            if is_asked(draft, Some(secret))
                || Self::is_due(draft, validity, self.settings.ca_duration.as_ref())
            {
                self.rotate(draft, Some(current));
            }
        } else if self.standing.is_working && leaves.all(|leaf| leaf.leaf().is_signed_by(current.leaf())) {
            let mut secret = draft.secret(&self.name, "");
            PREVIOUS.into_iter().for_each(|key| set_field(&mut secret, key, None::<&str>));
            draft.store(secret);
        }
    }

    fn rotate(&self, draft: &mut Draft, previous: Option<&Identity>) {
        let (now, side) = (draft.inputs.now, self.standing.side);
        let mut secret = draft.secret(&self.name, "kubernetes.io/tls");
        let asked = annotation(&draft.inputs.cluster.metadata, names::ROTATE_CA);
        secret.annotations_mut().extend(asked.map(|asked| (names::ROTATE_CA.into(), asked.into())));
        let pem = previous.map(Identity::pem);
        set_field(&mut secret, PREVIOUS[0], pem.as_ref().map(|pem| &*pem.certificate));
        set_field(&mut secret, PREVIOUS[1], pem.as_ref().map(|pem| &*pem.key));
        let order = Order::Authority {
            common_name: format!("{CA_NAME} {side} CA {}", now.as_millisecond()),
            validity: Validity::starting(
                now,
                self.settings.ca_duration.as_ref().map_or(CA_DURATION, Period::value),
            ),
            // Many clients read their CA once, as etcd does, and we cannot restart them.
            cross_signer: previous.filter(|_| side == Side::Client).cloned(),
        };
        if self.standing.is_working {
            draft.security.rotation = Some(format!("Making a new {side} CA"));
        }
        draft.mint(secret, order);
    }

    fn renew(
        &self,
        draft: &mut Draft,
        held: &Held,
        signer: &Identity,
        current: &Identity,
        cross: Option<&str>,
    ) -> Option<Replacement> {
        let (inputs, role) = (draft.inputs, held.role);
        let mut validity = Validity::starting(inputs.now, self.duration());
        validity.until = validity.until.min(signer.leaf().validity.until);
        let mut request = Request {
            // etcd takes this for a user's name. As root, the controller can mend a password that was changed by hand.
            common_name: if role == Role::Operator {
                "root".into()
            } else {
                format!("{}-{}", draft.name(), role.label())
            },
            names: role.names(inputs.cluster, &inputs.site.domain),
            usages: role.usages().into(),
            validity,
        };
        let leaf = held.identity.as_ref().map(Identity::leaf);
        let changes_ca =
            leaf.is_some_and(|leaf| !leaf.is_signed_by(signer.leaf()) && !leaf.is_signed_by(current.leaf()));
        // One that ends with its CA gains nothing from being renewed by it.
        let is_due = leaf.is_none_or(|leaf| {
            Self::is_due(draft, leaf.validity, self.settings.duration.as_ref())
                && leaf.validity.until != validity.until
        });
        let lacks_name = leaf.is_some_and(|leaf| !request.names.iter().all(|name| leaf.names.contains(name)));
        let is_wanted = changes_ca || is_due || lacks_name;
        // The other hosts can keep the certificate that they have, as long as it expires with this one.
        if let Some(leaf) = leaf
            .filter(|leaf| inputs.cluster.spec.is_external() && !is_due && leaf.is_signed_by(signer.leaf()))
        {
            request.validity = leaf.validity;
        }
        let chain = cross.filter(|_| role == Role::Server).unwrap_or_default().into();
        let order = Order::Leaf { signer: signer.clone(), request, chain };
        is_wanted.then_some(Replacement::Issue { order, changes_ca })
    }
}
