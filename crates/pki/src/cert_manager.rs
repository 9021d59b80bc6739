//! Asking cert-manager for certificates. What it issues is then checked like any other.

use std::net::IpAddr;

use k8s_openapi::jiff::SignedDuration;
use quorate_core::metadata::{Stamp, annotation};
use quorate_core::{IssuerRef, Lookup, Reason, Truth, Verdict, named};

use crate::certificate::{Certificate, CertificateSpec};
use crate::outcome::Step;
use crate::planner::{Planner, fault};
use crate::role::{Origin, Role, Side, Source};

/// Certificates cannot be watched, because their CRD may be missing, so they are polled.
const WHILE_WAITING: SignedDuration = SignedDuration::from_secs(3);
const OTHERWISE: SignedDuration = SignedDuration::from_mins(5);

pub fn request(planner: &mut Planner) {
    let inputs = planner.inputs;
    let (mut wanted, mut is_waiting) = (Vec::new(), false);
    for side in [Side::Peer, Side::Client] {
        let Some(Source::Provided(origins)) = side.source(inputs.cluster) else { continue };
        for (role, origin) in origins {
            let Origin::Issuer(issuer) = origin else { continue };
            let name = role.certificate(planner.name());
            match (inputs.user_secret)(&name) {
                Lookup::Pending => return,
                Lookup::Missing => is_waiting = true,
                Lookup::Found(secret)
                    if annotation(&secret.metadata, "cert-manager.io/certificate-name") == Some(&name) => {}
                Lookup::Found(_) => {
                    let message = format!(
                        "The Secret {name} already exists, and cert-manager would overwrite it; rename or delete it"
                    );
                    return planner.report(fault(Reason::NameConflict, message));
                }
            }
            wanted.push(certificate(planner, role, issuer));
        }
    }
    if wanted.is_empty() {
        return;
    }
    if inputs.issuance.is_some_and(|last| last.found.is_none()) {
        is_waiting = true;
        let message = "spec.tls asks for cert-manager, which is not installed: the API server knows no Certificate of cert-manager.io/v1";
        planner.report(fault(Reason::CertManagerMissing, message));
    }
    let pause = if is_waiting { WHILE_WAITING } else { OTHERWISE };
    let due =
        inputs.issuance.filter(|last| last.wanted == wanted).and_then(|last| last.at.checked_add(pause).ok());
    if due.is_none_or(|due| planner.has_passed(due)) {
        planner.security.steps.push(Step::Request(wanted));
    }
}

fn certificate(planner: &Planner, role: Role, issuer: &IssuerRef) -> Certificate {
    let (cluster, name) = (planner.inputs.cluster, role.certificate(planner.name()));
    let names = role.names(cluster, planner.inputs.domain).into_iter();
    let (ip_addresses, dns_names) = names.partition(|name| name.parse::<IpAddr>().is_ok());
    let usages = role.usages().iter().map(ToString::to_string);
    let spec = CertificateSpec {
        secret_name: name.clone(),
        issuer_ref: issuer.clone(),
        // Not root: the issuer may be trusted by other clusters too.
        common_name: (role == Role::Operator).then(|| "quorate".into()),
        dns_names,
        ip_addresses,
        usages: usages.chain(["digital signature", "key encipherment"].map(Into::into)).collect(),
    };
    let owner = cluster.as_owner();
    let stamp = Stamp { owner: owner.as_ref(), ..planner.inputs.labels() };
    Certificate { metadata: stamp.on_new(planner.namespace(), &name), spec, status: None }
}

/// Why a Certificate's Secret is not there.
pub fn pending(planner: &Planner, name: &str, issuer: &IssuerRef) -> Verdict {
    let all = planner.inputs.issuance.and_then(|last| last.found.as_ref());
    let said = all.and_then(|all| named(all, name)?.status.as_ref()?.conditions.last());
    let detail = match said {
        Some(condition) => format!("{}; `kubectl describe certificaterequests` says more", condition.message),
        None => "It has not acted yet; check that it is running".into(),
    };
    let issuer = format!("{} {}", issuer.kind.as_deref().unwrap_or("Issuer"), issuer.name);
    let message =
        format!("Waiting for cert-manager to issue the Certificate {name} from the {issuer}. {detail}");
    Verdict::new(Truth::Unknown, Reason::CertificatePending, message)
}
