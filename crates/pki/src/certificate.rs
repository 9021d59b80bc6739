//! cert-manager's `Certificate`.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, ResourceExt};
use quorate_core::{IssuerRef, Write};
use serde::{Deserialize, Serialize};

/// The fields that we set. Others, such as `duration`, are the user's to add.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Certificate", namespaced, schema = "disabled")]
#[kube(status = "CertificateStatus", derive = "PartialEq")]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSpec {
    pub secret_name: String,
    pub issuer_ref: IssuerRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dns_names: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ip_addresses: Vec<String>,
    pub usages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CertificateStatus {
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub message: String,
}

impl Certificate {
    /// The write that creates or updates this one.
    pub fn write(&self, existing: &[Arc<Self>]) -> Option<Write<Self>> {
        let Some(found) = existing.iter().find(|found| found.metadata.name == self.metadata.name) else {
            return Some(Write::create(self.clone()));
        };
        Write::update(found.as_ref(), |found| {
            found.spec.clone_from(&self.spec);
            found.metadata.owner_references.clone_from(&self.metadata.owner_references);
            found.labels_mut().extend(self.labels().clone());
        })
    }
}

/// How the last [`Step::Request`](crate::Step::Request) went.
#[derive(Clone, Debug)]
pub struct Issuance {
    pub at: Timestamp,
    pub wanted: Vec<Certificate>,
    /// `None` if the API server does not know the kind.
    pub found: Option<Vec<Arc<Certificate>>>,
}
