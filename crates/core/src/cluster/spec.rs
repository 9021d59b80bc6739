//! What users ask for. The API server enforces every rule here, so no webhook is needed.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference, Toleration, TopologySpreadConstraint};
use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::security::AT_LEAST_A_MINUTE;
use super::settings::{IS_NAME_OR_EMPTY, KEYS_ARE_VALID};
use crate::recovery::{MUST_NAME_A_FILE, NAMES_A_FILE};
use crate::snapshot::{Backup, BackupTarget, Location};
use crate::{
    AdditionalMetadata, Auth, EtcdClusterStatus, EtcdVersion, Expose, Fields, Maintenance, NetworkPolicySpec,
    Options, Period, Resources, ServiceNames, Storage, Tls,
};
use crate::{SecretRef, names, recovery::Seed};

const ADMITS_ANYONE: &str = "is refused for a cluster that admits anonymous clients; turn auth on, or require \
                             client certificates and remove allowPlaintext";

/// A rule for a change of `spec.version` on a running cluster. In `allows`, `to` and `from` are the new release and
/// the running one, each as `[minor, patch]`. The controller checks the same, for cases that this cannot see.
fn version_rule(allows: &str, message: &str) -> Rule {
    let parts = |version| format!("[[int({version}.split('.')[1]), int({version}.split('.')[2])]]");
    let (to, from) = (parts("self.spec.version"), parts("oldSelf.status.version"));
    let rule = format!(
        "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) \
         || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version \
         || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || {to}.all(to, {from}.all(from, {allows}))"
    );
    Rule::new(rule).message(message).field_path(".spec.version")
}

/// The desired state of the cluster. Every field is optional.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdCluster",
    doc = "An etcd cluster: one Pod and one volume for each member.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdClusterStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.readyMembers",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyMembers"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Available", type_ = "string", json_path = r#".status.conditions[?(@.type=="Available")].status"#),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Leader", type_ = "string", json_path = ".status.leader"),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", priority = "1", json_path = r#".status.conditions[?(@.type=="Ready")].message"#),
    // A Service name has 63 characters, and a member's adds a hyphen and up to ten digits.
    validation = Rule::new("self.metadata.name.size() <= 52")
        .message("metadata.name may have at most 52 characters, because it is part of Service names"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("metadata.name must start with a letter and have no dots, because it is part of Service names"),
    validation = version_rule(
        "to[0] <= from[0] + 1 && to[0] >= from[0] - 1",
        "must be within one minor version of status.version; go through each one in turn",
    ),
    validation = version_rule("to[0] > 4 || from[0] == 4", "cannot go back to 3.4; restore a snapshot from 3.4 instead"),
    validation = version_rule(
        "to[0] == from[0] || [to, from].all(v, v[0] != 5 || v[1] >= 26) || to[0] + from[0] != 11",
        "can go between 3.5 and 3.6 only through 3.5.26 or a later 3.5",
    ),
    validation = version_rule(
        "to[0] == from[0] || [to, from].all(v, v[0] != 6 || v[1] >= 11) || to[0] + from[0] != 13",
        "can go between 3.6 and 3.7 only through 3.6.11 or a later 3.6",
    ),
    validation = version_rule(
        "to == from || to[0] > 5 || to[1] >= (to[0] == 4 ? 22 : 6)",
        "can lose acknowledged writes; use 3.4.22, 3.5.6 or a later release",
    ),
    validation = version_rule(
        "from[0] != 4 || to[0] == 4 || !self.spec.?auth.?enabled.orValue(false)",
        "cannot go from 3.4 to 3.5 with authentication on; set auth.enabled to false for the upgrade",
    ),
    validation = version_rule(
        "to[0] >= from[0] \
         || self.spec.storage.?medium.orValue('') != 'Memory' && !has(self.spec.externallyManagedMemberAddresses)",
        "cannot go to an earlier minor version with storage.medium Memory or with externally managed members",
    ),
    validation = Rule::new(
        "!has(self.spec.expose) || has(oldSelf.spec.expose) || self.spec.?auth.?enabled.orValue(false) \
         || has(self.spec.?tls.client) || !has(oldSelf.status) || !has(oldSelf.status.clusterID) \
         || oldSelf.status.?defaults.?clientTLS.orValue(false)"
    ).message(ADMITS_ANYONE).field_path(".spec.expose"),
    validation = Rule::new(
        "!has(self.spec.expose) || !has(self.spec.services) \
         || self.spec.services.?client.orValue('') != self.metadata.name + '-external' \
            && self.spec.services.?headless.orValue('') != self.metadata.name + '-external'"
    ).message("needs the Service name <cluster>-external, which spec.services has taken").field_path(".spec.expose"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) \
         || (self.spec.storage.?medium.orValue('') == 'Memory') == (oldSelf.spec.storage.?medium.orValue('') == 'Memory')"
    ).message("cannot change once the cluster has formed").field_path(".spec.storage.medium"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || oldSelf.spec.replicas == 0 \
         || self.spec.?tls.?client.?allowPlaintext.orValue(false) \
         || oldSelf.spec.?tls.?client.?allowPlaintext.orValue(false) \
         || (has(self.spec.?tls.client) ? !has(self.spec.tls.client.plaintext) \
             : oldSelf.status.?defaults.?clientTLS.orValue(false)) \
            == (has(oldSelf.spec.?tls.client) ? !has(oldSelf.spec.tls.client.plaintext) \
                : oldSelf.status.?defaults.?clientTLS.orValue(false))"
    ).message("cannot go straight between plain HTTP and TLS while the cluster runs, because that cuts off every \
               client; set tls.client.allowPlaintext first, which serves both").field_path(".spec.tls.client"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) \
         || (has(self.spec.?tls.peer.secretRef) || has(self.spec.?tls.peer.certManager)) \
            == (has(oldSelf.spec.?tls.peer.secretRef) || has(oldSelf.spec.?tls.peer.certManager))"
    ).message("cannot change between managed certificates and your own once the cluster has formed, because \
               members have other addresses under each").field_path(".spec.tls.peer"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) \
         || (self.spec.?tls.?peer.?unverified.orValue('') == 'Plain') \
            == (oldSelf.spec.?tls.?peer.?unverified.orValue('') == 'Plain') \
            && has(self.spec.?tls.peer.unverified) == has(oldSelf.spec.?tls.peer.unverified)"
    ).message("cannot change once the cluster has formed, because members that differ in it cannot talk")
        .field_path(".spec.tls.peer.unverified"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) \
         || (has(self.spec.services) ? has(oldSelf.spec.services) && self.spec.services == oldSelf.spec.services \
             : !has(oldSelf.spec.services))"
    ).message("cannot change once the cluster has formed, because members and clients go by these names")
        .field_path(".spec.services"),
    validation = Rule::new(
        "!has(self.spec.services) || (has(self.spec.services.client) \
         ? (has(self.spec.services.headless) ? self.spec.services.client != self.spec.services.headless \
            : self.spec.services.client != self.metadata.name) \
         : !has(self.spec.services.headless) || self.spec.services.headless != self.metadata.name + '-client')"
    ).message("must give the headless Service and the client Service different names").field_path(".spec.services"),
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || !has(self.spec.?bootstrap.restore) \
         || has(oldSelf.spec.?bootstrap.restore) && self.spec.bootstrap.restore == oldSelf.spec.bootstrap.restore"
    ).message("can only be removed once the cluster has formed; to restore it in place, use an EtcdRecovery")
        .field_path(".spec.bootstrap.restore"),
)]
#[x_kube(
    validation = Rule::new(
        "!has(self.expose) || self.?auth.?enabled.orValue(false) || !has(self.?tls.client) \
         || !has(self.tls.client.plaintext) && !self.tls.client.?allowPlaintext.orValue(false) \
            && (has(self.tls.client.serverSecretRef) ? has(self.tls.client.operatorClientSecretRef) \
                : !has(self.tls.client.certManager) || has(self.tls.client.certManager.operatorClientIssuerRef))"
    ).message(ADMITS_ANYONE).field_path(".expose"),
    validation = Rule::new(
        "!has(self.externallyManagedMemberAddresses) \
         || !(has(self.expose) || has(self.podTemplate) || has(self.replaceAfter))"
    ).message("cannot be used with expose, podTemplate or replaceAfter")
        .field_path(".externallyManagedMemberAddresses"),
    validation = Rule::new(
        "!has(self.externallyManagedMemberAddresses) \
         || !(has(self.services) || has(self.?tls.peer.unverified) || has(self.?options.authTokenSecretRef))"
    ).message("cannot be used with services, tls.peer.unverified or options.authTokenSecretRef")
        .field_path(".externallyManagedMemberAddresses"),
    validation = Rule::new("!has(self.image) || has(self.version) || !self.image.matches('(@.*|:[^/]*)$')")
        .message("is required when spec.image has a tag or digest, because etcd's flags differ by version")
        .field_path(".version"),
    validation = Rule::new("self.replicas > 0 || self.storage.?medium.orValue('') != 'Memory'")
        .message("cannot be 0 with storage.medium Memory: stopping every member would lose the data")
        .field_path(".replicas"),
    validation = Rule::new("has(self.?auth.enabled) || !oldSelf.?auth.?enabled.orValue(false)")
        .message("cannot be removed while it is true; to open the cluster to anyone, set auth.enabled to false")
        .field_path(".auth.enabled"),
    validation = Rule::new("!has(self.?bootstrap.restore) || self.storage.?medium.orValue('') != 'Memory'")
        .message("cannot be used with storage.medium Memory, which has no volume to restore into")
        .field_path(".bootstrap.restore"),
    validation = Rule::new("!has(self.?bootstrap.restore) || !has(self.externallyManagedMemberAddresses)")
        .message("cannot be used with externally managed members, whose hosts Quorate cannot write to")
        .field_path(".bootstrap.restore"),
    validation = Rule::new(
        "!has(self.externallyManagedMemberAddresses) || !has(self.?options.extraArgs) \
         || self.options.extraArgs.all(arg, !arg.matches('^--(peer|client)-(cert-allowed-|crl-file)'))"
    ).message("cannot set --*-cert-allowed-* or --*-crl-file for externally managed members, whose configuration \
               file would ignore them").field_path(".options.extraArgs"),
    validation = Rule::new("!has(self.externallyManagedMemberAddresses) || self.replicas > 0")
        .message("cannot be 0 with externally managed members, which Quorate cannot stop")
        .field_path(".replicas"),
    validation = Rule::new(
        "!has(self.externallyManagedMemberAddresses) || self.replicas == 0 \
         || self.externallyManagedMemberAddresses.size() == self.replicas"
    ).message("must have as many addresses as spec.replicas; change both together")
        .field_path(".externallyManagedMemberAddresses"),
    validation = Rule::new("!has(self.externallyManagedMemberAddresses) || has(oldSelf.externallyManagedMemberAddresses)")
        .message("can be set only when the cluster is created")
        .field_path(".externallyManagedMemberAddresses"),
    validation = Rule::new("has(self.externallyManagedMemberAddresses) || !has(oldSelf.externallyManagedMemberAddresses)")
        .message("cannot be removed, because Quorate cannot take over members that it did not place")
        .field_path(".externallyManagedMemberAddresses"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdClusterSpec {
    /// Voting members, from 0 to 9. Zero stops every member and keeps every volume.
    #[serde(default = "default_replicas")]
    #[schemars(range(max = 9))]
    pub replicas: u8,

    /// The etcd release, 3.4 to 3.7, such as `3.6.4` or `v3.6.4`. If unset, a new cluster gets 3.6.17 and a running
    /// one keeps its release. It can go up or down by one minor version at a time, but not down to 3.4.
    #[x_kube(validation = Rule::new("self.matches('^v?3[.][4-7][.](0|[1-9][0-9]{0,3})$')")
        .message("must be a full etcd release from 3.4 to 3.7, such as 3.6.4 or v3.6.4"))]
    pub version: Option<EtcdVersion>,

    /// The image's repository, to which `:v<version>` is added. The default is
    /// `gcr.io/etcd-development/etcd`. An image with a tag or digest is used as it is, and `version` must then name
    /// the release in it. `etcd` must be on the image's `PATH`.
    #[x_kube(validation = Rule::new(
        r"self.matches('^(([a-zA-Z0-9.-]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*(:\\w[\\w.-]*)?(@[a-z0-9]+:[0-9a-f]{32,})?$')"
    ).message("must be an image reference such as example.com:5000/etcd, with or without a tag or digest"))]
    #[schemars(length(max = 512))]
    pub image: Option<String>,

    /// Pull secrets for the members' Pods, and for the Pods that take and restore snapshots.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalObjectReference>,

    #[serde(default)]
    pub storage: Storage,

    #[serde(default)]
    pub options: Options,

    /// The etcd container's requests and limits. For a resource with neither, members request 50m of CPU or 128Mi
    /// of memory. A change to CPU or memory alone resizes the Pods in place where it can.
    // A stored limit stays valid. Before 1.33, Kubernetes would otherwise refuse every write of the status.
    #[x_kube(
        validation = Rule::new(
            "!has(self.limits) || !('memory' in self.limits) \
             || quantity(string(self.limits['memory'])).compareTo(quantity('64Mi')) >= 0 \
             || (oldSelf.hasValue() && has(oldSelf.value().limits) && 'memory' in oldSelf.value().limits \
                 && oldSelf.value().limits['memory'] == self.limits['memory'])"
        ).optional_old_self(true).message("memory must be at least 64Mi, or etcd cannot run").field_path(".limits"),
        validation = Rule::new(
            "!has(self.limits) || !('cpu' in self.limits) \
             || quantity(string(self.limits['cpu'])).compareTo(quantity('20m')) >= 0 \
             || (oldSelf.hasValue() && has(oldSelf.value().limits) && 'cpu' in oldSelf.value().limits \
                 && oldSelf.value().limits['cpu'] == self.limits['cpu'])"
        ).optional_old_self(true).message("cpu must be at least 20m, or etcd cannot keep up its heartbeats").field_path(".limits"),
    )]
    #[serde(default)]
    pub resources: Resources,

    /// As in a Pod. If it has a mistake, the roll stops at the first Pod, and status says why.
    pub affinity: Option<Affinity>,

    /// If unset, members are spread over nodes and zones where possible. An empty list turns that off.
    #[x_kube(validation = Rule::new("self.all(c, c.maxSkew > 0 && c.whenUnsatisfiable in ['DoNotSchedule', 'ScheduleAnyway'])")
        .message("each needs a maxSkew of at least 1, and whenUnsatisfiable DoNotSchedule or ScheduleAnyway"))]
    #[schemars(length(max = 64))]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,

    /// As in a Pod.
    #[x_kube(
        validation = Rule::new("self.all(t, t.?operator.orValue('') in ['', 'Equal', 'Exists', 'Lt', 'Gt'])")
            .message("operator must be Equal or Exists"),
        validation = Rule::new("self.all(t, t.?effect.orValue('') in ['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute'])")
            .message("effect must be NoSchedule, PreferNoSchedule or NoExecute"),
    )]
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,

    /// As in a Pod.
    #[x_kube(validation = Rule::new(KEYS_ARE_VALID).message("each key must be a valid label name"))]
    #[schemars(extend("maxProperties" = 64))]
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub node_selector: std::collections::BTreeMap<String, String>,

    /// As in a Pod.
    #[x_kube(validation = Rule::new(IS_NAME_OR_EMPTY).message("must be the name of a PriorityClass"))]
    #[schemars(length(max = 253))]
    pub priority_class_name: Option<String>,

    /// Part of a Pod template, merged over each member's Pod. Its main container is `etcd`. A change rolls the
    /// cluster.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub pod_template: Fields,

    /// The same for the Pods that take, remove and restore snapshots. Their main container is `agent`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub agent_pod_template: Fields,

    #[serde(default)]
    pub additional_metadata: AdditionalMetadata,

    /// How long a restarted member must have served before a roll continues with the next.
    #[serde(default = "default_min_ready")]
    #[schemars(range(max = 86_400))]
    pub min_ready_seconds: u32,

    /// How long one step may take before status reports it as stalled. A second is added for each 10 MiB of the
    /// database. The step is still retried.
    #[serde(default = "default_progress_deadline")]
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub progress_deadline_seconds: u32,

    /// Replace a member whose node has not been ready for this long, such as `30m`, and keep its claim. If unset, a
    /// member is never replaced only because its node is down.
    #[x_kube(validation = Rule::new(AT_LEAST_A_MINUTE).message("must be at least 1m, in the units d, h, m and s"))]
    pub replace_after: Option<Period>,

    /// Which healthy follower is removed when `replicas` is lowered. A broken member is always removed first.
    #[serde(default)]
    pub scale_down_policy: ScaleDownPolicy,

    /// Whether the data claims and generated Secrets are deleted with the cluster. The value at the time of
    /// deletion applies.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    pub tls: Option<Tls>,

    pub services: Option<ServiceNames>,

    pub expose: Option<Expose>,

    pub auth: Option<Auth>,

    pub network_policy: Option<NetworkPolicySpec>,

    /// The data that a new cluster starts with. If unset, it starts empty.
    pub bootstrap: Option<Bootstrap>,

    pub backup: Option<Backup>,

    pub maintenance: Option<Maintenance>,

    /// The hosts on which another tool runs the members, as static Pods. Quorate then runs none itself.
    #[x_kube(
        validation = Rule::new("self.all(a, isIP(a) && ip(a).family() == 4 && ip.isCanonical(a))")
            .message("each entry must be an IPv4 address, such as 10.0.0.1"),
        validation = Rule::new(
            "self.all(a, !isIP(a) || ip(a).isGlobalUnicast())"
        ).message("must not have a loopback, link-local, multicast, broadcast or unspecified address"),
        validation = Rule::new("self.all(a, self.exists_one(b, a == b))").message("must not have an address twice"),
    )]
    #[schemars(with = "Option<Vec<String>>", length(max = 9), inner(length(max = 64)))]
    pub externally_managed_member_addresses: Option<Vec<Ipv4Addr>>,
}

impl EtcdClusterSpec {
    /// Whether the peers' certificate comes from a CA that signs for this cluster alone.
    pub fn has_managed_peers(&self) -> bool {
        let peer = self.tls.as_ref().and_then(|tls| tls.peer.as_ref());
        peer.is_none_or(|peer| {
            peer.secret_ref.is_none() && peer.cert_manager.is_none() && peer.unverified.is_none()
        })
    }

    pub fn is_external(&self) -> bool {
        self.externally_managed_member_addresses.is_some()
    }

    pub fn restore(&self) -> Option<&Restore> {
        self.bootstrap.as_ref()?.restore.as_ref()
    }

    /// The Secret with the password that root should have.
    pub fn root_secret(&self, cluster: &str) -> String {
        let provided = self.auth.as_ref().and_then(|auth| auth.root_credentials_secret_ref.as_ref());
        provided.map_or_else(|| names::root_secret(cluster), |secret| secret.name.clone())
    }

    pub fn wants_auth(&self) -> bool {
        self.auth.as_ref().is_some_and(|auth| auth.enabled)
    }
}

fn default_replicas() -> u8 {
    3
}

fn default_min_ready() -> u32 {
    10
}

fn default_progress_deadline() -> u32 {
    600
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScaleDownPolicy {
    #[default]
    Newest,
    Oldest,
    Random,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Bootstrap {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
}

/// Bootstrap the cluster from a snapshot or a backup. This happens only once, when the cluster is created.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new(format!("has(self.backup) || {}", NAMES_A_FILE.replace("self.", "self.source.")))
    .message(MUST_NAME_A_FILE).field_path(".source"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Restore {
    /// The snapshot's file: an `EtcdSnapshot`'s `status.artifact.location`, or one from etcdctl. With `backup`, it is
    /// the backup's destination or folder.
    pub source: Location,

    pub backup: Option<BackupTarget>,

    /// A Secret with an age private key, for encrypted files.
    pub decryption_secret_ref: Option<SecretRef>,

    /// Accept a file that has no SHA-256 trailer, such as a copy of a member's `db`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_hash_check: bool,
}

impl Restore {
    pub fn seed(&self) -> Seed {
        Seed {
            snapshot: Some(self.source.clone()),
            backup: self.backup.clone(),
            decryption_secret: self.decryption_secret_ref.as_ref().map(|secret| secret.name.clone()),
            skip_hash_check: self.skip_hash_check,
            ..Seed::default()
        }
    }
}
