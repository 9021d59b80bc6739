//! `EtcdUser`: one application's access to a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::cluster::security::{NAME, NAMESPACE};
use crate::{EtcdCluster, SecretRef};

/// On an `EtcdUser`: each new value replaces its generated password.
pub const ROTATE_PASSWORD: &str = "quorate.io/rotate-password";
/// In etcd, the role of an `EtcdUser` is named with this and the user's name. It marks the user as Quorate's.
pub const ROLE_PREFIX: &str = "quorate.io/user/";

/// Which cluster to use, and which keys.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdUser",
    doc = "One application's user and role in an EtcdCluster. Its credentials are in the Secret `<name>-etcd`.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdUserStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Login", type_ = "string", json_path = ".spec.login"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", priority = "1", json_path = r#".status.conditions[?(@.type=="Ready")].message"#),
    validation = Rule::new("self.metadata.name.size() <= 63")
        .message("metadata.name may have at most 63 characters, because it is a label's value"),
    // etcd takes a certificate's common name for a user, and these are the names in Quorate's certificates.
    validation = Rule::new(
        "!(self.metadata.name in ['root', 'quorate', self.spec.clusterRef.name + '-client', \
         self.spec.clusterRef.name + '-server', self.spec.clusterRef.name + '-peer'])"
    ).message("metadata.name must not be root, quorate, <cluster>-client, <cluster>-server or <cluster>-peer, which \
               are Quorate's own"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdUserSpec {
    pub cluster_ref: ClusterRef,

    /// The keys that the user may read or write. With none, it can only authenticate.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<Permission>,

    /// With `Password`, the certificate has no common name, so it works with gRPC and with etcd's HTTP gateway. With
    /// `Certificate`, it names the user, for gRPC clients that cannot send a password.
    #[serde(default)]
    pub login: Login,

    /// A Secret with the user's `password`. If unset, Quorate generates one.
    pub password_secret_ref: Option<SecretRef>,
}

/// An `EtcdCluster`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClusterRef {
    /// The cluster's name.
    #[schemars(length(max = 63), pattern(NAME))]
    pub name: String,

    /// The cluster's namespace, if that is not the user's. Its `auth.allowedNamespaces` must then list the user's.
    #[schemars(length(max = 63), pattern(NAMESPACE))]
    pub namespace: Option<String>,
}

/// Access to one key, or to every key with a prefix.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("has(self.prefix) != has(self.key)").message("takes exactly one of prefix and key"),
    validation = Rule::new(
        "self.?encoding.orValue('') != 'Hex' || (has(self.prefix) ? self.prefix : has(self.key) ? self.key : '')\
         .matches('^([0-9a-fA-F]{2})*$')"
    ).message("must have two hex digits for each byte, and nothing else"),
)]
#[non_exhaustive]
pub struct Permission {
    /// Every key that starts with this. The empty prefix means all keys.
    #[schemars(length(max = 1024))]
    pub prefix: Option<String>,

    /// Only this key.
    #[schemars(length(min = 1, max = 1024))]
    pub key: Option<String>,

    /// `Hex`, if the prefix or key has bytes that are not UTF-8 text.
    pub encoding: Option<Encoding>,

    /// `Write` covers deletion too.
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Encoding {
    Text,
    Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Login {
    #[default]
    Password,
    Certificate,
}

/// What the user controller has found in etcd.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdUserStatus {
    /// The `metadata.generation` that this status was written for.
    pub observed_generation: Option<i64>,

    /// `Ready`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The user's name in etcd: the object's name, or `<namespace>/<name>` if the cluster is in another namespace.
    pub username: Option<String>,
}

impl EtcdUser {
    /// The namespace and name of its cluster.
    pub fn cluster(&self) -> (&str, &str) {
        let ClusterRef { name, namespace } = &self.spec.cluster_ref;
        (namespace.as_deref().or(self.metadata.namespace.as_deref()).unwrap_or_default(), name)
    }

    /// No object's name has a slash, so users of different namespaces never collide.
    pub fn username(&self) -> String {
        let (namespace, name) = (self.namespace().unwrap_or_default(), self.name_any());
        if namespace == self.cluster().0 { name } else { format!("{namespace}/{name}") }
    }

    /// The Secret that its credentials are published in.
    pub fn secret_name(&self) -> String {
        format!("{}-etcd", self.name_any())
    }
}

impl EtcdCluster {
    /// Whether the `EtcdUser`s of a namespace may use this cluster.
    pub fn allows_users_of(&self, namespace: &str) -> bool {
        let mut allowed = self.spec.auth.iter().flat_map(|auth| &auth.allowed_namespaces);
        self.metadata.namespace.as_deref() == Some(namespace) || allowed.any(|it| it == namespace)
    }
}
