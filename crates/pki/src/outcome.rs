//! What a plan says.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, PodTls, Verdict, Write, named};
use quorate_etcd::Password;
use quorate_tls::{Bundle, Identity};

use crate::certificate::Certificate;
use crate::generate::Generate;
use crate::hosts::Hosts;
use crate::role::Role;
use crate::secrets::{self, RENEWED_AT};

#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Independent of one another: any of them may succeed without the rest.
    pub steps: Vec<Step>,
    pub pod_tls: PodTls,
    pub hosts: Hosts,
    /// A certificate or key that members need is missing or has expired, so no Pod may be started or stopped.
    pub lacks_certificates: bool,
    /// No client accepts the members' certificate any more.
    pub has_expired_server: bool,
    /// A user-provided Secret has not been read yet.
    pub awaits_secret: bool,
    /// What is wrong, if `False`, or is being waited for, if `Unknown`.
    pub problem: Option<Verdict>,
    /// A warning, though nothing is wrong yet.
    pub note: Option<Verdict>,
    /// Sentences about the names that a provided certificate lacks, and that the cluster can run without.
    pub advice: Vec<String>,
    /// What the rotation of a CA is waiting for.
    pub rotation: Option<String>,
    pub auth: AuthChange,
    /// What root's password may be, the likeliest first.
    pub passwords: Vec<Password>,
    pub expiries: BTreeMap<&'static str, Timestamp>,
    /// When time alone will change all this.
    pub again_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Secret(Write<Secret>),
    Generate(Box<Generate>),
    Refresh(Box<Refresh>),
    /// Create or update these Certificates, and read their status.
    Request(Vec<Certificate>),
}

/// What to ask of etcd about authentication.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AuthChange {
    #[default]
    Nothing,
    /// A change is due, once the password is stored.
    Wait,
    Enable(Password),
    Change(Password),
    Disable,
}

/// Check whether a Pod serves a certificate. If it does not, [`touch`](Self::touch) the Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Refresh {
    pub pod: Pod,
    pub port: u16,
    pub host: String,
    pub access: Access,
    pub certificate: quorate_tls::Certificate,
}

impl Refresh {
    /// Any change to a Pod makes the kubelet update its Secret volumes at once.
    pub fn touch(&self, now: Timestamp) -> Option<Write<Pod>> {
        Write::update(&self.pod, |pod| drop(pod.annotations_mut().insert(RENEWED_AT.into(), now.to_string())))
    }
}

/// What the controller needs to connect to members over TLS.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub servers: Bundle,
    pub identity: Option<Identity>,
}

impl Access {
    /// Reads the Secrets that running Pods use, which may not match the spec yet.
    pub fn read(cluster: &EtcdCluster, ours: &[Arc<Secret>]) -> Option<Self> {
        let secret = |role: Role| named(ours, &role.secret(cluster));
        Some(Self {
            servers: secrets::bundle(secret(Role::Server)?)?,
            identity: secret(Role::Operator).and_then(secrets::identity),
        })
    }
}
