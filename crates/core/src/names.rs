//! Labels, annotations and object names. Users and other controllers rely on these.

use std::collections::BTreeMap;

pub const CLUSTER_LABEL: &str = "quorate.io/cluster";
pub const MEMBER_LABEL: &str = "quorate.io/member";
/// `"true"` on the Pod of a sealed, voting member. The client Service and the PodDisruptionBudget select it.
pub const VOTER_LABEL: &str = "quorate.io/voter";
/// The value of [`VOTER_LABEL`] while a voter is out of the client Service, to be stopped or defragmented.
pub const DRAINING: &str = "draining";
const KIND_LABEL: &str = "app.kubernetes.io/name";

/// `"true"` on an `EtcdCluster` stops every change to it.
pub const PAUSED: &str = "quorate.io/paused";
/// On an `EtcdCluster`, while a migration adopts its members or rolls back. Nothing is changed or evaluated meanwhile.
pub const ADOPTING: &str = "quorate.io/adopting";
/// On an `EtcdCluster`: the address for its client Service, in case the Service has to be created again.
pub const CLIENT_ADDRESS: &str = "quorate.io/client-address";
/// On a Pod that Quorate did not create: the name of its etcd container.
pub const ADOPTED: &str = "quorate.io/adopted";
/// cluster-autoscaler leaves a node alone if it does not know a Pod's controller, unless this is `"true"`. The member
/// controller adds it to a Pod that lacks it. The PodDisruptionBudget and the admission guard still apply.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// `"true"` on an object lets it past the admission guard.
pub const ALLOW_DELETION: &str = "quorate.io/allow-deletion";
/// On an `EtcdCluster`: each new value rotates its managed CAs.
pub const ROTATE_CA: &str = "quorate.io/rotate-ca";
/// On an `EtcdCluster`: a time in RFC 3339, until which its maintenance window is open.
pub const MAINTENANCE_UNTIL: &str = "quorate.io/maintenance-until";
/// On a Pod: the CAs that its etcd trusts for clients.
pub const CLIENT_CA: &str = "quorate.io/client-ca";
/// On a Pod: the CAs that its etcd trusts for peers.
pub const PEER_CA: &str = "quorate.io/peer-ca";
/// On a draining Pod: when the client Service's endpoints were first seen without it.
pub const DRAINED_AT: &str = "quorate.io/drained-at";
/// The finalizer of an `EtcdCluster` whose `deletionPolicy` is `Delete`.
pub const DELETE_DATA: &str = "quorate.io/delete-data";
/// On a Pod: the revision of the template that it was created from.
pub const REVISION: &str = "quorate.io/revision";
/// A value of [`REVISION`] that matches no template, so that the Pod is restarted.
pub const RESTART_REQUESTED: &str = "restart-requested";
/// On a Pod: etcd's `--initial-cluster`, read again at each container start.
pub const INITIAL_CLUSTER: &str = "quorate.io/initial-cluster";
/// On a Pod: etcd's `--initial-cluster-state`, read again at each container start.
pub const INITIAL_CLUSTER_STATE: &str = "quorate.io/initial-cluster-state";
/// On a claim, a Pod, or the ConfigMap of externally managed members: the token of their etcd cluster.
pub const CLUSTER_TOKEN: &str = "quorate.io/cluster-token";
/// Set with [`CLUSTER_TOKEN`]: that cluster's ID, once it has formed.
pub const CLUSTER_ID: &str = "quorate.io/cluster-id";
/// Set with [`CLUSTER_TOKEN`]: whether clients are served with TLS.
pub const CLIENT_TLS: &str = "quorate.io/client-tls";
/// On a claim whose volume is being prepared, and on the Pod that prepares it.
pub const SEED: &str = "quorate.io/seed";
/// On a claim: the snapshot that its volume was restored from.
pub const RESTORED_FROM: &str = "quorate.io/restored-from";

/// Matches everything that belongs to any `EtcdCluster`.
pub const ETCD_SELECTOR: &str = "app.kubernetes.io/name=etcd,quorate.io/cluster";

pub const ETCD_CONTAINER: &str = "etcd";
/// Where a Pod mounts `options.authTokenSecretRef`, or else [`token_secret`].
pub const AUTH_TOKEN_DIR: &str = "/etc/etcd/token";
/// In the Secret [`token_secret`]: the key that signs clients' tokens.
pub const TOKEN_KEY: &str = "jwt.key";
pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
pub const METRICS_PORT: u16 = 2381;
/// Where the volume monitor in a member's Pod answers.
pub const VOLUME_PORT: u16 = 2382;

/// Selects one cluster's objects. It names the kind, since another kind's cluster may share the name.
pub fn selector(cluster: &str) -> BTreeMap<String, String> {
    [(KIND_LABEL.into(), "etcd".into()), (CLUSTER_LABEL.into(), cluster.into())].into()
}

/// [`selector`] as `kubectl --selector` takes it.
pub fn selector_string(cluster: &str) -> String {
    format!("{ETCD_SELECTOR}={cluster}")
}

pub fn member(cluster: &str, serial: u32) -> String {
    format!("{cluster}-{serial}")
}

/// The serial in a name made by [`member`].
pub fn serial(cluster: &str, member: &str) -> Option<u32> {
    member.strip_prefix(cluster)?.strip_prefix('-')?.parse().ok()
}

pub fn claim(member: &str) -> String {
    format!("data-{member}")
}

pub fn client_service(cluster: &str) -> String {
    format!("{cluster}-client")
}

pub fn external_service(cluster: &str) -> String {
    format!("{cluster}-external")
}

/// The Secret with the key of the cluster's peer CA. No Pod mounts it.
pub fn peer_ca_secret(cluster: &str) -> String {
    format!("{cluster}-peer-ca")
}

/// The Secret with the key of the cluster's managed client CA. No Pod mounts it.
pub fn client_ca_secret(cluster: &str) -> String {
    format!("{cluster}-client-ca")
}

/// The Secret with the managed key that signs clients' tokens.
pub fn token_secret(cluster: &str) -> String {
    checked_secret(cluster, "token")
}

pub fn peer_tls_secret(cluster: &str) -> String {
    format!("{cluster}-peer-tls")
}

/// The Secret with a managed client certificate, for applications.
pub fn client_tls_secret(cluster: &str) -> String {
    format!("{cluster}-client-tls")
}

/// The Secret with the root password that Quorate generates if the user provides none.
pub fn root_secret(cluster: &str) -> String {
    format!("{cluster}-root")
}

/// Quorate's copy of a certificate or password that has passed its checks, and is in use.
pub fn checked_secret(cluster: &str, what: &str) -> String {
    format!("{cluster}-quorate-{what}")
}
