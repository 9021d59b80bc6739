//! `EtcdMember`: what the cluster controller asks of the member controller.
#![expect(clippy::duplicated_attributes, reason = "clippy takes two columns of one type for a repeat")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference, Toleration, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::hash::hash;
use crate::metadata::annotation;
use crate::recovery::Seed;
use crate::{AdditionalMetadata, ClusterId, EtcdVersion, MemberId, Resources, Storage, names};

/// The cluster controller writes every field but `decommission`.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdMember",
    doc = "One member of an EtcdCluster. It owns nothing, so deleting it stops no Pod and deletes no volume.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdMemberStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "ID", type_ = "string", json_path = ".spec.identity.memberID"),
    printcolumn(name = "Voter", type_ = "boolean", json_path = ".spec.voter"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.template.version"),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Provisioned")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdMemberSpec {
    /// The `EtcdCluster` that it belongs to.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub cluster_ref: LocalObjectReference,

    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub layout: Layout,

    pub identity: Identity,

    #[serde(default)]
    pub intent: Intent,

    /// How the member enters the cluster. If unset, the member is sealed: it can start only on its existing data.
    pub join: Option<Join>,

    /// While this is set the member does not start: its volume is prepared instead.
    pub seed: Option<Seed>,

    /// True if etcd lists the member as a voter.
    #[serde(default)]
    pub voter: bool,

    /// Set this to have the member replaced by a new one.
    #[serde(default)]
    pub decommission: bool,

    pub template: PodTemplate,

    /// The template that the member is about to get. The member controller dry-runs a Pod of it, and reports the
    /// result in `status.dryRun`.
    pub next_template: Option<PodTemplate>,

    /// A hash of the placement rules that the member's volume cannot follow. The member is replaced while the
    /// cluster has those rules.
    pub cannot_follow: Option<String>,

    #[serde(default)]
    pub storage: Storage,

    #[serde(default)]
    pub additional_metadata: AdditionalMetadata,
}

/// A member's object names, paths and addresses. They are stored and never derived again, because an adopted member
/// can differ in all of them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Layout {
    /// The name of its Pod.
    pub pod_name: String,
    /// The name of the claim that holds its data.
    pub claim_name: String,
    /// etcd's data directory, relative to the root of the volume.
    pub data_path: String,
    /// The user that etcd runs as.
    pub run_as_user: i64,
    /// The headless Service that gives the Pod its DNS name.
    pub subdomain: String,
    /// Where the other members reach it.
    #[serde(rename = "peerURL")]
    pub peer_url: String,
    /// The member's own Service, if its peer URL names one.
    pub peer_service: Option<String>,
    /// The Secret with its peer certificate. If this is unset and the peer URL is https, etcd uses self-signed
    /// certificates.
    #[serde(rename = "peerTLSSecret")]
    pub peer_tls_secret: Option<String>,
    /// The DNS domain in the name of the member's Pod. If unset, the name ends at `svc`.
    pub domain: Option<String>,
}

impl Layout {
    /// The layout of a member that Quorate creates.
    pub fn native(namespace: &str, cluster: &str, member: &str) -> Self {
        Self {
            pod_name: member.into(),
            claim_name: names::claim(member),
            // A subdirectory, because etcd's restore refuses a directory that holds `lost+found`.
            data_path: "etcd".into(),
            run_as_user: 65532,
            subdomain: cluster.into(),
            // Ending at `svc` leaves the cluster's domain to the Pod's search path.
            peer_url: format!("https://{member}.{namespace}.svc:{}", names::PEER_PORT),
            peer_service: Some(member.into()),
            peer_tls_secret: Some(names::peer_tls_secret(cluster)),
            domain: None,
        }
    }

    /// The layout of a member whose peer certificate is not Quorate's. Its peer URL has its Pod's DNS name,
    /// so that etcd can check where a peer's connection comes from.
    pub fn headless(namespace: &str, cluster: &str, member: &str) -> Self {
        Self {
            peer_url: format!("https://{member}.{cluster}.{namespace}.svc:{}", names::PEER_PORT),
            peer_service: None,
            peer_tls_secret: Some(names::checked_secret(cluster, "peer")),
            ..Self::native(namespace, cluster, member)
        }
    }

    /// The host in the peer URL.
    pub fn peer_host(&self) -> &str {
        let address = self.peer_url.split_once("://").map_or(&*self.peer_url, |(_, rest)| rest);
        address.rsplit_once(':').map_or(address, |(host, _)| host)
    }

    /// Whether the peer URL leads to this namespace. A copy of a member that runs in another one would join
    /// the original's cluster under the original's ID.
    pub fn belongs_in(&self, namespace: &str) -> bool {
        match &self.peer_service {
            Some(service) => self.peer_url.contains(&format!("//{service}.{namespace}.svc")),
            None => (self.peer_host().strip_prefix(&format!("{}.{}.", self.pod_name, self.subdomain)))
                .is_none_or(|rest| rest.split('.').next() == Some(namespace)),
        }
    }

    /// The DNS name of the member's own Service, whose address never changes.
    pub fn service_host(&self, namespace: &str) -> Option<String> {
        Some(format!("{}.{namespace}.svc", self.peer_service.as_ref()?))
    }

    /// The DNS name of the member's Pod, which every server certificate covers.
    pub fn client_host(&self, namespace: &str) -> String {
        let domain = self.domain.as_ref().map(|domain| format!(".{domain}")).unwrap_or_default();
        format!("{}.{}.{namespace}.svc{domain}", self.pod_name, self.subdomain)
    }

    pub fn peer_scheme(&self) -> &str {
        self.peer_url.split_once("://").map_or("https", |(scheme, _)| scheme)
    }
}

/// Identifies the data that a member holds. The IDs are set once it has joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The cluster's `status.clusterToken` when the member was created.
    pub cluster_token: String,
    /// Which bootstrap or recovery of the cluster its data is from.
    pub incarnation: u32,
    /// etcd's ID of the cluster, in hex.
    #[serde(rename = "clusterID", default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<ClusterId>,
    /// etcd's ID of the member, in hex.
    #[serde(rename = "memberID", default, skip_serializing_if = "Option::is_none")]
    pub member_id: Option<MemberId>,
}

/// What the member controller should do with a member. `Reserve` creates only its address, `Run` runs it and
/// `Sleep` stops its Pod. The rest are for members that have left etcd: `Retire` keeps the claim permanently,
/// `AwaitReplacement` keeps it until a new member votes, and `Discard` deletes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Intent {
    Reserve,
    #[default]
    Run,
    Sleep,
    Retire,
    AwaitReplacement,
    Discard,
}

impl Intent {
    pub fn has_left(self) -> bool {
        matches!(self, Self::Retire | Self::AwaitReplacement | Self::Discard)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    /// etcd's `--initial-cluster`.
    pub initial_cluster: String,
    /// True if the member bootstraps a new cluster with the others listed. Otherwise it joins them.
    pub founding: bool,
    /// While members are replaced in turn, those that will stay. The new Pod prefers other nodes and zones than theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apart_from: Vec<String>,
}

/// The settings that can change only with a new Pod, with every default resolved.
// Fields added later must be skipped when unset, or every revision would change and every cluster roll.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodTemplate {
    /// The version of Quorate's Pod spec, from the cluster's `status.defaults`.
    pub edition: u32,
    /// The etcd release, which decides the flags and the probes.
    pub version: EtcdVersion,
    /// The image, with its tag or digest.
    pub image: String,
    /// Flags for etcd beyond those that the layout implies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default)]
    pub resources: Resources,
    /// Copied from the cluster's spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// Copied from the cluster's spec.
    pub affinity: Option<Affinity>,
    /// Copied from the cluster's spec, or the default constraints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    /// Copied from the cluster's spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Copied from the cluster's spec.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Copied from the cluster's spec.
    pub priority_class_name: Option<String>,
    /// The size of the data volume, when that is in memory and so part of the Pod.
    pub memory_volume: Option<crate::Amount>,
    #[serde(default, skip_serializing_if = "PodTls::is_unset")]
    pub tls: PodTls,
    /// The space for write-ahead log entries that the flags were derived from.
    pub wal_bytes: Option<i64>,
    /// The Secret with the keys that sign tokens.
    pub auth_token_secret: Option<String>,
    /// The cluster's `spec.podTemplate`, as JSON.
    pub pod_template: Option<String>,
}

/// etcd reads its CAs only at start, so they are part of the Pod. A Pod therefore shows exactly which CAs it trusts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodTls {
    /// The Secret with the certificate for the client port. If unset, the port serves plain HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_secret: Option<String>,
    /// The CAs that clients' certificates must come from, as PEM.
    #[serde(rename = "clientCA", default, skip_serializing_if = "Option::is_none")]
    pub client_ca: Option<String>,
    /// The CAs of the peers, as PEM. If unset, the CA has never been rotated, and the one in the peers' Secret is used.
    #[serde(rename = "peerCA", default, skip_serializing_if = "Option::is_none")]
    pub peer_ca: Option<String>,
    /// True if the client port serves plain HTTP as well as TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,
    /// A hash of the managed key that signs clients' tokens, if the member uses one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_key: Option<String>,
    /// True if a member that has its own Service advertises that to clients, instead of its Pod's name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advertise_service: bool,
}

const ALLOW_PLAINTEXT: &str = "quorate.io/allow-plaintext";
const ADVERTISE_SERVICE: &str = "quorate.io/advertise-service";

impl PodTls {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    fn annotations(&mut self) -> [(&'static str, &mut Option<String>); 4] {
        [
            ("quorate.io/server-secret", &mut self.server_secret),
            (names::CLIENT_CA, &mut self.client_ca),
            (names::PEER_CA, &mut self.peer_ca),
            ("quorate.io/token-key", &mut self.token_key),
        ]
    }

    /// The schemes that the client port serves, the preferred one first.
    pub fn client_schemes(&self) -> &'static [&'static str] {
        match (&self.server_secret, self.allow_plaintext) {
            (None, _) => &["http"],
            (Some(_), false) => &["https"],
            (Some(_), true) => &["https", "http"],
        }
    }

    /// The settings that a Pod was created with.
    pub fn read(pod: &ObjectMeta) -> Self {
        let [allow_plaintext, advertise_service] =
            [ALLOW_PLAINTEXT, ADVERTISE_SERVICE].map(|key| annotation(pod, key).is_some());
        let mut tls = Self { allow_plaintext, advertise_service, ..Self::default() };
        for (key, field) in tls.annotations() {
            *field = annotation(pod, key).map(Into::into);
        }
        tls
    }

    pub fn write(mut self, pod: &mut ObjectMeta) {
        let flags = [(ALLOW_PLAINTEXT, self.allow_plaintext), (ADVERTISE_SERVICE, self.advertise_service)];
        let flags =
            flags.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| (key.into(), "true".into()));
        let set = self.annotations().into_iter().filter_map(|(key, field)| Some((key.into(), field.take()?)));
        pod.annotations.get_or_insert_default().extend(set.chain(flags));
    }
}

impl Default for PodTemplate {
    fn default() -> Self {
        Self {
            edition: 1,
            version: EtcdVersion::v3(6, 0),
            image: String::new(),
            args: Vec::new(),
            resources: Resources::default(),
            image_pull_secrets: Vec::new(),
            affinity: None,
            topology_spread_constraints: Vec::new(),
            tolerations: Vec::new(),
            node_selector: BTreeMap::new(),
            priority_class_name: None,
            memory_volume: None,
            tls: PodTls::default(),
            wal_bytes: None,
            auth_token_secret: None,
            pod_template: None,
        }
    }
}

impl PodTemplate {
    /// The quota in its flags, or `None` if etcd's default applies.
    pub fn quota(&self) -> Option<i64> {
        let flag = self.args.iter().rev().find_map(|arg| arg.strip_prefix("--quota-backend-bytes="));
        flag?.parse().ok().filter(|quota| *quota > 0)
    }

    /// The value of `--auth-token` for the managed key, if the member uses it. `path` is the key's file.
    pub fn auth_token(&self, path: &str) -> Option<String> {
        self.tls.token_key.as_ref()?;
        // etcd applies this flag to simple tokens only.
        let given =
            self.args.iter().rev().find_map(|arg| arg.strip_prefix("--auth-token-ttl=")?.parse().ok());
        let seconds: u32 = given.filter(|seconds| *seconds > 0).unwrap_or(3600);
        // Every member needs the signing key anyway, and checking an HMAC on each request costs almost nothing.
        Some(format!("jwt,priv-key={path},sign-method=HS256,ttl={seconds}s"))
    }

    /// A short hash, which each Pod carries to show which template it was created from.
    pub fn revision(&self) -> String {
        hash(serde_json::json!(self))
    }

    /// False for the words that mark a Pod for a restart, in place of its revision.
    pub fn is_revision(text: &str) -> bool {
        text.chars().all(|digit| digit.is_ascii_hexdigit())
    }
}

/// The state of the member's Pod. The member's health is in its cluster's status.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdMemberStatus {
    /// The `metadata.generation` that this status was written for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// `Provisioned`, which says nothing about health.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<DryRun>,
}

/// Whether the API server would create a Pod of `spec.nextTemplate`.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DryRun {
    /// The revision of the template that was tried.
    pub revision: String,
    /// Why it would not.
    pub refusal: Option<String>,
}
