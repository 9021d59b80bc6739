//! What is known about an etcd cluster.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use quorate_core::{EtcdCluster, EtcdMember, Intent, Lookup, PodTls, canonical_host, metadata::Stamp};
use quorate_etcd::Password;

use crate::certificate::Issuance;
use crate::role::{Role, Side, services_wildcard};
use crate::subject::{RunState, Subject};

pub struct Inputs<'a> {
    pub cluster: &'a EtcdCluster,
    pub members: &'a [Arc<EtcdMember>],
    pub pods: &'a [Arc<Pod>],
    /// Quorate's own.
    pub secrets: &'a [Arc<Secret>],
    /// Finds a Secret that the user or cert-manager provides.
    pub user_secret: &'a dyn Fn(&str) -> Lookup<Secret>,
    pub issuance: Option<&'a Issuance>,
    pub checks: &'a CertificateChecks,
    /// Whether etcd demands credentials. `None` while no member serves a read.
    pub is_auth_on: Option<bool>,
    pub login: &'a Login,
    /// The arguments that an externally managed member was started with.
    pub command_line: &'a dyn Fn(Ipv4Addr) -> Option<Arc<[String]>>,
    /// The addresses of the load balancer that `spec.expose` asks for.
    pub load_balancer: &'a [String],
    /// The Kubernetes cluster's DNS domain.
    pub domain: &'a str,
    pub now: Timestamp,
}

impl<'a> Inputs<'a> {
    fn name(&self) -> &'a str {
        self.cluster.metadata.name.as_deref().unwrap_or_default()
    }

    /// The cluster's labels and annotations, with no owner.
    pub(crate) fn labels(&self) -> Stamp<'a> {
        let additional = &self.cluster.spec.additional_metadata;
        Stamp { cluster: self.name(), member: None, owner: None, additional }
    }
}

impl Subject for Inputs<'_> {
    fn meta(&self) -> &ObjectMeta {
        &self.cluster.metadata
    }

    fn now(&self) -> Timestamp {
        self.now
    }

    fn secrets(&self) -> &[Arc<Secret>] {
        self.secrets
    }

    fn pods(&self) -> &[Arc<Pod>] {
        self.pods
    }

    fn stamp(&self, secret: &mut ObjectMeta) {
        self.labels().apply_retained(secret);
    }

    fn ca_secret(&self, side: Side) -> String {
        side.ca_secret(self.name())
    }

    fn leaf_secret(&self, role: Role) -> String {
        role.secret(self.cluster)
    }

    fn names(&self, role: Role) -> (String, Vec<String>) {
        // etcd takes this for a user's name. As root, the controller can reset a password that was changed by hand.
        let common_name =
            if role == Role::Operator { "root".into() } else { format!("{}-{}", self.name(), role.label()) };
        let mut names = role.names(self.cluster, self.domain);
        // Only here, because another issuer may refuse a name that it has not been told of.
        if role == Role::Server {
            names.extend(self.load_balancer.iter().map(|it| canonical_host(it)));
            names.extend(services_wildcard(self.cluster));
        }
        (common_name, names)
    }

    fn trusted(&self, side: Side) -> Vec<(Option<String>, RunState)> {
        let cas = |tls: PodTls| if side == Side::Peer { tls.peer_ca } else { tls.client_ca };
        let members = self.members.iter().map(|member| {
            let is_awake = matches!(member.spec.intent, Intent::Run | Intent::Reserve);
            (
                cas(member.spec.template.tls.clone()),
                if is_awake { RunState::MayStart } else { RunState::Stopped },
            )
        });
        members
            .chain(self.pods.iter().map(|pod| (cas(PodTls::read(&pod.metadata)), RunState::of(pod))))
            .collect()
    }

    fn way_out(&self) -> &'static str {
        // Hosts cannot be scaled to 0.
        if self.is_external() { "restore a snapshot into a new cluster" } else { "scale to 0 and back" }
    }

    fn is_essential(&self, role: Role, exists: bool) -> bool {
        let is_one_way = |tls: &PodTls| tls.server_secret.is_some() && tls.client_ca.is_none();
        // Mutual TLS begins, on a cluster that runs without, only once the controller has a certificate.
        let is_yet_to_begin = role == Role::Operator
            && !exists
            && !self.members.is_empty()
            && self.members.iter().all(|member| is_one_way(&member.spec.template.tls));
        role != Role::Application && !is_yet_to_begin
    }

    fn is_external(&self) -> bool {
        self.cluster.spec.is_external()
    }
}

/// How the last sign-in as root went.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Untried,
    Accepted(Password),
    /// `after_reset` if setting the password ourselves has not helped.
    Rejected {
        after_reset: bool,
    },
}

/// By Pod UID and port.
pub type CertificateChecks = BTreeMap<(String, u16), CertificateCheck>;

/// The result of the last [`Refresh`](crate::Refresh).
#[derive(Clone, Debug)]
pub struct CertificateCheck {
    pub at: Timestamp,
    /// The fingerprint of the expected certificate, if the Pod served it.
    pub found: Option<String>,
}
