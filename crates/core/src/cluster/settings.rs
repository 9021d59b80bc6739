//! The parts of a cluster's spec that are copied to its members.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Amount, SecretRef};

pub(super) const IS_NAME_OR_EMPTY: &str = "self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')";
pub(crate) const KEYS_ARE_VALID: &str =
    "self.all(key, key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))";
const ARE_RESOURCES: &str =
    "self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))";

/// Each member's volume.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("self.?medium.orValue('') != 'Memory' || !has(self.storageClassName)")
    .message("cannot be set with medium Memory, which uses no claim").field_path(".storageClassName"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Storage {
    /// At least 128Mi. A new volume gets at least 512Mi, half of which is for etcd's write-ahead log. Raising it
    /// expands the claims. Lowering it replaces the members, one at a time.
    #[x_kube(validation = Rule::new("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('128Mi')) >= 0")
        .message("must be a quantity of at least 128Mi, such as 8Gi"))]
    #[serde(default = "default_size")]
    pub size: Amount,

    /// Empty for a PersistentVolumeClaim, or `Memory` for a volume that lasts only as long as its Pod.
    pub medium: Option<Medium>,

    /// The StorageClass. If unset, the default class is used. Setting another replaces the members, one at a time.
    #[x_kube(validation = Rule::new(IS_NAME_OR_EMPTY).message("must be the name of a StorageClass"))]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

fn default_size() -> Amount {
    Amount::new("8Gi")
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: default_size(), medium: None, storage_class_name: None }
    }
}

impl Storage {
    pub fn in_memory(&self) -> bool {
        self.medium == Some(Medium::Memory)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Medium {
    #[serde(rename = "")]
    Claim,
    Memory,
}

/// Settings of etcd itself.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new(
    "self.?autoCompactionMode.orValue('') != 'revision' \
     || has(self.autoCompactionRetention) && string(self.autoCompactionRetention).matches('^[0-9]+$')"
).message("must be a number of revisions when autoCompactionMode is revision").field_path(".autoCompactionRetention"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Options {
    /// The database size at which etcd stops accepting writes. 0 means etcd's default, 2 GiB. If unset, a new
    /// cluster gets up to two ninths of `storage.size`, and at most 8 GiB.
    #[schemars(range(min = 0))]
    pub quota_backend_bytes: Option<i64>,

    /// Whether `autoCompactionRetention` is a time or a number of revisions. The default is `periodic`.
    pub auto_compaction_mode: Option<CompactionMode>,

    /// How much history to keep: a duration such as `30m`, a number of hours, or a number of revisions.
    /// The default is `1h`, and `0` keeps everything. If this is set, that history is kept even under a NOSPACE alarm.
    #[x_kube(validation = Rule::new("string(self).matches('^([0-9]{1,9}|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')")
        .message("must be a whole number or a duration such as 30m or 1h30m"))]
    #[schemars(extend("maxLength" = 32))]
    pub auto_compaction_retention: Option<IntOrString>,

    /// Committed transactions between raft snapshots. The default is the number of maximum-size requests that fit
    /// both the volume and a quarter of the memory limit, and at most 10,000.
    #[schemars(range(min = 1))]
    pub snapshot_count: Option<i64>,

    /// More flags for etcd, each `--name` or `--name=value`. They are passed as written.
    #[x_kube(
        validation = Rule::new("self.all(arg, arg.matches('^--[a-z][-a-z0-9]*(=|$)'))")
            .message("each entry must be --name or --name=value"),
        validation = Rule::new(
            "self.all(arg, !arg.matches('^--(name|data-dir|wal-dir|config-file|force-new-cluster[-a-z]*|discovery[-a-z]*\
             |initial-(cluster|advertise)[-a-z]*|listen-[-a-z]*|advertise-client-urls|proxy[-a-z]*\
             |(peer-)?((client-)?(cert|key)-file|trusted-ca-file|client-cert-auth|auto-tls)\
             |(experimental-)?peer-skip-client-san-verification)(=|$)'))"
        ).message("must not set a member's name, data, addresses, bootstrap or certificates, which Quorate manages"),
        validation = Rule::new("self.all(arg, !arg.matches('^--(experimental-)?enable-v2') || arg == '--enable-v2=false')")
            .message("must not turn on the v2 API, whose data blocks upgrades"),
    )]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_args: Vec<String>,

    /// A Secret to mount at `/etc/etcd/token`, with the signing keys that `--auth-token` in `extraArgs` names. If
    /// neither is set, Quorate manages a key.
    pub auth_token_secret_ref: Option<SecretRef>,
}

impl Options {
    /// The value that `extraArgs` gives a flag. etcd takes the last.
    pub fn extra_arg(&self, name: &str) -> Option<&str> {
        self.extra_args
            .iter()
            .rev()
            .find_map(|arg| arg.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CompactionMode {
    Periodic,
    Revision,
}

/// The requests and limits of the data store's container.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new(
    "!has(self.requests) || !has(self.limits) || self.requests.all(name, !(name in self.limits) \
     || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name]))) <= 0)"
).message("must not exceed the limits").field_path(".requests"))]
#[non_exhaustive]
pub struct Resources {
    /// As in a container. Write a fraction as `500m` or `"0.5"`: a CRD cannot take a bare `0.5`.
    #[x_kube(validation = Rule::new(ARE_RESOURCES).message("each key must be a resource, such as cpu or memory"))]
    #[schemars(extend("maxProperties" = 8))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Amount>,

    /// As in a container, and written as `requests` are.
    #[x_kube(validation = Rule::new(ARE_RESOURCES).message("each key must be a resource, such as cpu or memory"))]
    #[schemars(extend("maxProperties" = 8))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Amount>,
}

/// Labels and annotations for every object created for the cluster. Changing them restarts nothing.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AdditionalMetadata {
    /// Labels to add.
    #[x_kube(
        validation = Rule::new(KEYS_ARE_VALID).message("each key must be a valid label name"),
        validation = Rule::new("self.all(key, !key.startsWith('quorate.io/') && key != 'app.kubernetes.io/name')")
            .message("must not set quorate.io/* or app.kubernetes.io/name, which selectors use"),
    )]
    #[schemars(extend(
        "maxProperties" = 64,
        "additionalProperties" = {"type": "string", "maxLength": 63, "pattern": "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$"},
    ))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations to add.
    #[x_kube(
        validation = Rule::new(KEYS_ARE_VALID).message("each key must be a valid annotation name"),
        validation = Rule::new("self.all(key, !key.startsWith('quorate.io/'))").message("must not set quorate.io/*"),
    )]
    #[schemars(extend("maxProperties" = 64))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}
