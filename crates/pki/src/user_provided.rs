//! Certificates from the user or from cert-manager, and the checks that they must pass to be used.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_core::{Lookup, Reason, Truth, Verdict};
use quorate_tls::{Bundle, Certificate, Error, Identity};

use crate::planner::{Planner, fault};
use crate::role::{Origin, Role};
use crate::rotation::{Offer, Replacement, SideState};
use crate::secrets::{field, issuing_ca};
use crate::{cert_manager, provided_names};

/// Bundles go into Pods' annotations, which Kubernetes limits to 256 KiB, and a rotation holds two for each side.
const BUNDLE_LIMIT: usize = 32 << 10;
/// A warning comes when a tenth of a certificate's state is left, or this much if that is less.
const LONGEST_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

const UNKNOWN_ISSUER: &str = "is not signed by a CA in ca.crt; any intermediates go after it in tls.crt";

pub fn offer(planner: &mut Planner, state: &SideState, origins: &[(Role, Origin)]) -> Option<Offer> {
    let (mut bundle, mut identities) = (None, Vec::new());
    for &(role, origin) in origins {
        match check(planner, role, origin, &mut bundle) {
            Ok(identity) => identities.push(identity),
            Err(problem) => {
                planner.report(problem);
                return None;
            }
        }
    }
    let now = planner.inputs.now;
    let is_trusted = |identity| {
        state.trusted.all(|cas| issuing_ca(identity, cas, now).is_some_and(|ca| now < ca.validity.until))
    };
    let changed =
        state.used.iter().zip(&identities).filter(|(used, new)| used.identity.as_ref() != Some(new));
    let (ready, waiting): (Vec<_>, Vec<_>) = changed.partition(|(_, new)| is_trusted(new));
    let copies = ready.into_iter().map(|(used, new)| (used.role, Replacement::Copy(new.clone())));
    Some(Offer {
        bundle: bundle?,
        replacements: copies.collect(),
        awaits_trust: !waiting.is_empty(),
        is_changing_ca: false,
        overlap: SignedDuration::ZERO,
    })
}

/// A Secret that the spec names.
pub fn find(planner: &mut Planner, name: &str) -> Result<Arc<Secret>, Verdict> {
    match (planner.inputs.user_secret)(name) {
        Lookup::Found(secret) => Ok(secret),
        Lookup::Missing => Err(fault(Reason::SecretMissing, format!("The Secret {name} does not exist"))),
        Lookup::Pending => {
            planner.security.awaits_secret = true;
            Err(Verdict::new(Truth::Unknown, Reason::Updating, format!("Reading the Secret {name}")))
        }
    }
}

/// `bundle` holds the side's CAs so far, and gains this Secret's if they are needed.
fn check(
    planner: &mut Planner,
    role: Role,
    origin: Origin,
    bundle: &mut Option<Bundle>,
) -> Result<Identity, Verdict> {
    let (inputs, now) = (planner.inputs, planner.inputs.now);
    let name = &match origin {
        Origin::Secret(name) => name.into(),
        Origin::Issuer(_) => role.certificate(planner.name()),
    };
    let secret = find(planner, name).map_err(|problem| match origin {
        Origin::Issuer(issuer) if problem.reason == Reason::SecretMissing => {
            cert_manager::pending(planner, name, issuer)
        }
        Origin::Secret(_) | Origin::Issuer(_) => problem,
    })?;
    let invalid = |key: &str, why: &dyn std::fmt::Display| {
        fault(Reason::CertificateInvalid, format!("{key} in the Secret {name} {why}"))
    };
    let file = |key: &str| {
        field(&secret, key)
            .ok_or_else(|| fault(Reason::SecretMissing, format!("The Secret {name} has no {key}")))
    };
    let identity = Identity::parse(file("tls.crt")?, file("tls.key")?)
        .map_err(|error| invalid(if error.is_about_key() { "tls.key" } else { "tls.crt" }, &error))?;
    let leaf = identity.leaf();
    in_date(planner, leaf, &format!("tls.crt in the Secret {name}"))?;
    let advice = provided_names::check(role, leaf, inputs.cluster, inputs.domain)
        .map_err(|missing| invalid("tls.crt", &format_args!("lacks the name {missing}")))?;
    planner.security.advice.extend(advice);
    if let Some(missing) = role.needed_usages().iter().find(|usage| !leaf.usages.contains(usage)) {
        return Err(invalid("tls.crt", &format_args!("lacks the usage \"{missing}\"")));
    }

    let has_known_ca = bundle.as_ref().is_some_and(|bundle| issuing_ca(&identity, bundle, now).is_some());
    let all = match bundle.take() {
        Some(all) if has_known_ca => all,
        earlier => {
            let own = Bundle::parse(file("ca.crt")?).map_err(|error| invalid("ca.crt", &error))?;
            if own.pem().len() > BUNDLE_LIMIT {
                let why = "holds over 32 KiB of certificates; list only the CAs that are needed";
                return Err(invalid("ca.crt", &why));
            }
            Bundle::of(earlier.iter().chain([&own]).flat_map(Bundle::certificates).cloned()).unwrap_or(own)
        }
    };
    for usage in role.needed_usages() {
        let ca = identity.verify(&all, *usage, now).map_err(|error| {
            let expired = identity.chain().find(|link| link.validity.until <= now);
            match (expired, error) {
                (Some(link), _) => {
                    expiry(&format!("The intermediate CA in the Secret {name}"), link.validity.until)
                }
                (_, Error::UnknownIssuer) => invalid("tls.crt", &UNKNOWN_ISSUER),
                (_, error) => invalid("tls.crt", &error),
            }
        })?;
        in_date(planner, ca, &format!("The CA of the Secret {name}"))?;
    }
    *bundle = Some(all);
    Ok(identity)
}

fn expiry(what: &str, until: Timestamp) -> Verdict {
    fault(Reason::CertificateExpired, format!("{what} expired at {until}"))
}

fn in_date(planner: &mut Planner, certificate: &Certificate, what: &str) -> Result<(), Verdict> {
    let quorate_tls::Validity { from, until } = certificate.validity;
    if !planner.has_passed(from) {
        return Err(fault(Reason::CertificateInvalid, format!("{what} is not valid before {from}")));
    }
    if planner.has_passed(until) {
        return Err(expiry(what, until));
    }
    let warning = (until.duration_since(from) / 10).min(LONGEST_WARNING);
    if until.checked_sub(warning).is_ok_and(|start| planner.has_passed(start)) {
        let message = format!("{what} expires at {until}");
        planner.security.note = Some(Verdict::new(Truth::True, Reason::CertificateExpiring, message));
    }
    Ok(())
}
