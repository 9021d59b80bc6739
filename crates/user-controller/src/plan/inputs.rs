//! What one user's plan is made from.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{annotation, is_paused, is_terminating};
use quorate_core::{EtcdCluster, Reason, names, user::EtcdUser};
use quorate_etcd::Password;

use super::account::Account;

pub struct Inputs<'a> {
    pub user: &'a EtcdUser,
    pub cluster: Option<&'a EtcdCluster>,
    pub secrets: &'a Secrets,
    /// Some cluster in the user's namespace takes root's password from the Secret that `passwordSecretRef` names.
    pub uses_root_secret: bool,
    /// A generated password. It stays the same until it has been published, so that retries do not keep changing etcd's.
    pub spare_password: Option<&'a Password>,
    pub checked: Option<&'a Checked>,
    /// Why the controller cannot use the cluster, if it cannot.
    pub unreachable: Option<&'a str>,
    /// Why the last step failed, if it did.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Whatever has the name `<user>-etcd`.
    pub published: Option<Arc<Secret>>,
    pub password: Option<Arc<Secret>>,
    /// The cluster's, as the cluster controller keeps them.
    pub server: Option<Arc<Secret>>,
    pub operator: Option<Arc<Secret>>,
    pub ca: Option<Arc<Secret>>,
}

impl Secrets {
    /// The namespace and name of each Secret that is needed, in the order of the fields.
    pub fn names(user: &EtcdUser, cluster: Option<&EtcdCluster>) -> [Option<(String, String)>; 5] {
        let (namespace, (cluster_namespace, name)) = (user.namespace().unwrap_or_default(), user.cluster());
        let tls = cluster.filter(|it| it.allows_users_of(&namespace)).and_then(EtcdCluster::client_tls);
        let managed = tls.filter(|tls| tls.is_managed());
        [
            Some((namespace.clone(), user.secret_name())),
            user.spec.password_secret_ref.as_ref().map(|secret| (namespace, secret.name.clone())),
            tls.map(|_| (cluster_namespace.into(), names::checked_secret(name, "server"))),
            managed.map(|_| (cluster_namespace.into(), names::checked_secret(name, "operator"))),
            managed.map(|_| (cluster_namespace.into(), names::client_ca_secret(name))),
        ]
    }

    pub fn new([published, password, server, operator, ca]: [Option<Arc<Secret>>; 5]) -> Self {
        Self { published, password, server, operator, ca }
    }
}

/// The last comparison of an account with etcd.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    pub account: Account,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// etcd has the account, as it should be.
    Matches,
    /// etcd differs, and the cluster was paused.
    Differs,
    /// etcd has a user of that name that someone else made.
    Foreign,
}

pub fn may_change(cluster: &EtcdCluster) -> bool {
    let meta = &cluster.metadata;
    !is_paused(meta) && !is_terminating(meta) && annotation(meta, names::ADOPTING).is_none()
}
