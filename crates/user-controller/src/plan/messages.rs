//! What the `Ready` condition says.

use kube::ResourceExt;
use quorate_core::user::{EtcdUser, Login};
use quorate_core::{ClientTls, EtcdCluster, Reason, Truth, Verdict};

fn not_ready(reason: Reason, message: String) -> Verdict {
    Verdict::new(Truth::False, reason, message)
}

pub fn terminating() -> Verdict {
    not_ready(Reason::Terminating, "The object is being deleted, which revokes its access".into())
}

pub fn no_cluster(user: &EtcdUser) -> Verdict {
    let (namespace, name) = user.cluster();
    let is_elsewhere = user.metadata.namespace.as_deref() != Some(namespace);
    let hint = match is_elsewhere {
        true => ", or this install of Quorate does not serve that namespace",
        false => ". For a cluster in another namespace, set clusterRef.namespace",
    };
    not_ready(
        Reason::ClusterMissing,
        format!("There is no EtcdCluster {name} in the namespace {namespace}{hint}"),
    )
}

pub fn not_allowed(user: &EtcdUser) -> Verdict {
    let ((namespace, name), own) = (user.cluster(), user.namespace().unwrap_or_default());
    let message =
        format!("The EtcdCluster {namespace}/{name} does not list {own} in spec.auth.allowedNamespaces");
    not_ready(Reason::NamespaceNotAllowed, message)
}

pub fn auth_is_off(cluster: &EtcdCluster) -> Verdict {
    let name = cluster.name_any();
    if cluster.spec.wants_auth() {
        return not_ready(
            Reason::EnablingAuth,
            format!("Waiting for {name} to start with authentication on"),
        );
    }
    let message = format!(
        "Permissions cannot be enforced, because authentication is off in {name}. Set its spec.auth.enabled to true"
    );
    not_ready(Reason::AuthDisabled, message)
}

pub fn secret_is_taken(user: &EtcdUser) -> Verdict {
    let name = user.secret_name();
    not_ready(
        Reason::NameConflict,
        format!("The Secret {name} already exists and is not this user's; rename or delete it"),
    )
}

pub fn no_certificate_login(cluster: &EtcdCluster) -> Verdict {
    let name = cluster.name_any();
    let message =
        format!("login: Certificate needs a cluster that asks for client certificates, and {name} does not");
    not_ready(Reason::LoginUnsupported, message)
}

pub fn no_password_secret(name: &str) -> Verdict {
    not_ready(Reason::SecretMissing, format!("The Secret {name} does not exist"))
}

pub fn bad_password(name: &str, why: &str) -> Verdict {
    not_ready(Reason::CredentialsInvalid, format!("The Secret {name} {why}"))
}

pub fn no_ca(cluster: &EtcdCluster) -> Verdict {
    let name = cluster.name_any();
    not_ready(
        Reason::CertificatePending,
        format!("Waiting for the client CA of {name}; see its Secured condition"),
    )
}

pub fn unreachable(cluster: &EtcdCluster, why: &str) -> Verdict {
    Verdict::new(
        Truth::Unknown,
        Reason::Unreachable,
        format!("Cannot check the user in {}: {why}", cluster.name_any()),
    )
}

pub fn foreign(user: &EtcdUser) -> Verdict {
    let message = format!(
        "etcd already has a user {}, which Quorate did not create and leaves alone. Delete it with etcdctl, or give \
         this EtcdUser another name",
        user.username()
    );
    not_ready(Reason::UserExists, message)
}

pub fn paused(cluster: &EtcdCluster) -> Verdict {
    let name = cluster.name_any();
    not_ready(
        Reason::Paused,
        format!("etcd differs from this spec, and {name} is paused, being adopted or being deleted"),
    )
}

pub fn updating() -> Verdict {
    Verdict::new(Truth::Unknown, Reason::Updating, "Updating the user in etcd, and its Secret")
}

pub fn ready(user: &EtcdUser, tls: Option<&ClientTls>) -> Verdict {
    let (username, secret) = (user.username(), user.secret_name());
    let granted = format!(
        "etcd has the user {username} with these permissions, and its credentials are in the Secret {secret}"
    );
    if tls.is_none_or(|tls| tls.is_managed() || !tls.is_mutual()) {
        return Verdict::new(Truth::True, Reason::AccessGranted, granted);
    }
    let name = match user.spec.login {
        Login::Password => "no common name".into(),
        Login::Certificate => format!("the common name {username}"),
    };
    let message = format!(
        "{granted}. The cluster's CA is not Quorate's, so the application also needs a certificate from it, with {name}"
    );
    Verdict::new(Truth::True, Reason::OwnCertificateNeeded, message)
}
