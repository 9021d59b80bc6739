//! Asking cert-manager for certificates. What it issues is then checked like any other.

use std::net::IpAddr;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{CustomResource, ResourceExt};
use quorate_core::{
    IssuerRef, Reason, Truth, Verdict, Write,
    metadata::{Stamp, annotation},
};
use quorate_runtime::Lookup;
use serde::{Deserialize, Serialize};

use super::{
    Draft, Step, fault,
    role::{Origin, Role, Side, Source},
};
use crate::world::owner;

/// Its objects cannot be watched, since their kind may not exist, so they are read this often.
const WHILE_WAITING: SignedDuration = SignedDuration::from_secs(3);
const OTHERWISE: SignedDuration = SignedDuration::from_mins(5);

/// The fields that we set. Others, such as `duration`, are the user's to add.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Certificate", namespaced, schema = "disabled")]
#[kube(status = "CertificateStatus", derive = "PartialEq")]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSpec {
    secret_name: String,
    issuer_ref: IssuerRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    common_name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dns_names: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ip_addresses: Vec<String>,
    usages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CertificateStatus {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Condition {
    message: String,
}

impl Certificate {
    /// Whatever makes this one exist, given those that do.
    pub fn write(&self, existing: &[Self]) -> Option<Write<Self>> {
        let Some(found) = existing.iter().find(|found| found.metadata.name == self.metadata.name) else {
            return Some(Write::create(self.clone()));
        };
        Write::update(found, |found| {
            found.spec.clone_from(&self.spec);
            found.metadata.owner_references.clone_from(&self.metadata.owner_references);
            found.labels_mut().extend(self.labels().clone());
        })
    }
}

/// How the last [`Step::Request`] went.
#[derive(Clone, Debug)]
pub struct Issuance {
    pub at: Timestamp,
    pub wanted: Vec<Certificate>,
    /// `None` if the API server does not know the kind.
    pub found: Option<Vec<Certificate>>,
}

pub fn request(draft: &mut Draft) {
    let inputs = draft.inputs;
    let (mut wanted, mut is_waiting) = (Vec::new(), false);
    for side in [Side::Peer, Side::Client] {
        let Some(Source::Given(origins)) = side.source(inputs.cluster) else { continue };
        for (role, origin) in origins {
            let Origin::Issuer(issuer) = origin else { continue };
            let name = role.certificate(draft.name());
            match (inputs.given)(&name) {
                Lookup::Pending => return,
                Lookup::Missing => is_waiting = true,
                Lookup::Found(secret)
                    if annotation(&secret.metadata, "cert-manager.io/certificate-name") == Some(&name) => {}
                Lookup::Found(_) => {
                    let message = format!(
                        "The Secret {name} already exists, and cert-manager would overwrite it; rename or delete it"
                    );
                    return draft.complain(fault(Reason::NameConflict, message));
                }
            }
            wanted.push(certificate(draft, role, issuer));
        }
    }
    if wanted.is_empty() {
        return;
    }
    if inputs.issuance.is_some_and(|last| last.found.is_none()) {
        is_waiting = true;
        let message = "spec.tls asks for cert-manager, which is not installed: the API server knows no Certificate of cert-manager.io/v1";
        draft.complain(fault(Reason::CertManagerMissing, message));
    }
    let pause = if is_waiting { WHILE_WAITING } else { OTHERWISE };
    let due =
        inputs.issuance.filter(|last| last.wanted == wanted).and_then(|last| last.at.checked_add(pause).ok());
    if due.is_none_or(|due| draft.has_come(due)) {
        draft.security.steps.push(Step::Request(wanted));
    }
}

fn certificate(draft: &Draft, role: Role, issuer: &IssuerRef) -> Certificate {
    let (cluster, name) = (draft.inputs.cluster, role.certificate(draft.name()));
    let names = role.names(cluster, &draft.inputs.site.domain).into_iter();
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
    let owner = owner(cluster);
    let stamp = Stamp {
        cluster: draft.name(),
        member: None,
        owner: owner.as_ref(),
        additional: &cluster.spec.additional_metadata,
    };
    Certificate { metadata: stamp.on_new(draft.namespace(), &name), spec, status: None }
}

/// Why a Certificate's Secret is not there.
pub fn pending(draft: &Draft, name: &str, issuer: &IssuerRef) -> Verdict {
    let found = draft
        .inputs
        .issuance
        .and_then(|last| last.found.as_ref()?.iter().find(|found| found.name_any() == name));
    let said = found.and_then(|found| found.status.as_ref()?.conditions.last());
    let message = format!(
        "Waiting for cert-manager to issue the Certificate {name} from the {} {}. {}",
        issuer.kind.as_deref().unwrap_or("Issuer"),
        issuer.name,
        match said {
            Some(condition) =>
                format!("{}; `kubectl describe certificaterequests` says more", condition.message),
            None => "It has yet to act; check that it is running".into(),
        }
    );
    Verdict::new(Truth::Unknown, Reason::CertificatePending, message)
}
