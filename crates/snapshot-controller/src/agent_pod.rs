//! What all of the agent's Pods have in common.

use std::{collections::BTreeSet, net::SocketAddr, num::NonZeroUsize};

use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::names::{self as shared, CLIENT_PORT};
use quorate_core::snapshot::{AGENT, BACKUP_LABEL};
use quorate_core::{EtcdCluster, MemberId, NamespacePolicy, PodTls, Reason, Record, external, pods};
use quorate_pods::etcd::{AgentJob, agent_pod, node_with_claim};
use quorate_runtime::{Failure, Kube, read_policy};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::{Member, backup::description::Owner};

pub const CONTAINER: &str = "agent";
pub const CREDENTIALS: &str = "/credentials";
const REPORT: &str = "/dev/termination-log";

#[derive(Clone, clap::Args)]
#[command(
    after_help = "As the first argument, save, follow, fetch, list or remove runs the agent instead. Each has its own --help."
)]
pub struct Flags {
    /// This program's image, for the Pods that move snapshots
    #[arg(long, env = "QUORATE_AGENT_IMAGE", default_value = concat!("quorate/snapshot-controller:", env!("CARGO_PKG_VERSION")))]
    pub agent_image: String,

    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub agent_pull_policy: String,

    /// Those Pods' requests and limits, as JSON
    #[arg(long, default_value = "{}", value_parser = crate::json::<ResourceRequirements>)]
    pub agent_resources: ResourceRequirements,

    /// How many snapshots are taken at a time in all clusters, and how many backups are verified
    #[arg(long, default_value = "10")]
    pub max_concurrent_snapshots: NonZeroUsize,
}

/// What an agent's Pod is fitted to.
#[derive(Default)]
pub struct Surroundings {
    /// The members' Pods.
    pub members: Vec<Pod>,
    /// The Pods of the namespace's continuous backups.
    pub followers: Vec<Pod>,
    pub policy: NamespacePolicy,
}

impl Surroundings {
    pub async fn read(kube: &Kube, namespace: &str, cluster: &str) -> Result<Self, Failure> {
        let members = kube.list(namespace, &shared::selector_string(cluster)).await?;
        let followers = kube.list(namespace, BACKUP_LABEL).await?;
        Ok(Self { members, followers, policy: read_policy(kube, namespace).await })
    }
}

pub fn owner(cluster: &EtcdCluster) -> Owner {
    let (namespace, uid) = (cluster.namespace().unwrap_or_default(), cluster.uid().unwrap_or_default());
    Owner { namespace, cluster: cluster.name_any(), uid }
}

/// The members that may be serving. The agent probes them.
pub fn members(cluster: &EtcdCluster, pods: &[Pod]) -> Vec<Member> {
    if cluster.spec.is_external() {
        let tls = cluster.client_tls();
        let member = |name: &String| {
            let ip = external::address(&cluster.name_any(), name)?;
            Some(Member {
                name: name.clone(),
                address: (ip, CLIENT_PORT).into(),
                tls_name: tls.map(|_| ip.to_string()),
                // No Pod says whether a host has been given its certificate yet.
                allow_plaintext: tls.is_some_and(|tls| tls.allow_plaintext),
            })
        };
        let reported = cluster.status.iter().flat_map(|status| &status.members);
        return reported.filter_map(|it| member(&it.name)).collect();
    }
    let member = |pod: &Pod| {
        let (meta, status) = (&pod.metadata, pod.status.as_ref()?);
        let serves = status.phase.as_deref() == Some("Running")
            && !is_terminating(meta)
            && !Record::is_retired(meta)
            && annotation(meta, shared::SEED).is_none();
        let record = Record::read(meta).filter(|_| serves)?;
        let host = record.layout.client_host(&pod.namespace().unwrap_or_default());
        Some(Member {
            name: record.member,
            address: SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, CLIENT_PORT),
            tls_name: PodTls::read(meta).server_secret.map(|_| host),
            allow_plaintext: false,
        })
    };
    pods.iter().filter_map(member).collect()
}

/// Status lists no member once the EtcdMembers are lost, so the Pods count too.
pub fn member_ids(cluster: &EtcdCluster, pods: &[Pod]) -> BTreeSet<MemberId> {
    let reported = cluster.status.iter().flat_map(|status| &status.members).filter_map(|member| member.id);
    reported.chain(pods.iter().filter_map(|pod| Record::read(&pod.metadata)?.identity.member_id)).collect()
}

/// The credentials that the cluster controller uses for members, as sources of a projected volume. The server's
/// key is not mounted.
pub fn credentials(cluster: &EtcdCluster, has_tls: bool, has_auth: bool) -> Vec<Value> {
    let name = &cluster.name_any();
    let checked = |role| shared::checked_secret(name, role);
    let take = |secret: String, files: &[(&str, &str)]| {
        let items: Vec<_> = files.iter().map(|(key, path)| json!({"key": key, "path": path})).collect();
        json!({"secret": {"name": secret, "items": items, "optional": true}})
    };
    let mut sources = Vec::new();
    if has_tls {
        sources.push(take(checked("server"), &[("ca.crt", "ca.crt")]));
        sources.push(take(checked("operator"), &[("tls.crt", "tls.crt"), ("tls.key", "tls.key")]));
    }
    if has_auth {
        sources.push(take(checked("root"), &[("password", "password-1"), ("next", "password-2")]));
        sources.push(take(cluster.spec.root_secret(name), &[("password", "password-3")]));
    }
    sources
}

pub struct Job<'a> {
    pub namespace: Option<String>,
    pub name: String,
    /// By which its reconciler finds it.
    pub label: (&'static str, String),
    pub owner: Option<OwnerReference>,
    pub args: Vec<String>,
    /// The sources of a projected volume at [`CREDENTIALS`].
    pub credentials: Vec<Value>,
    /// The rest. This function sets its metadata, container, volumes, members and node.
    pub agent: AgentJob<'a>,
}

pub fn render<'a>(
    flags: &Flags,
    cluster: Option<&EtcdCluster>,
    job: Job<'a>,
    surroundings: &'a Surroundings,
) -> Result<Pod, Failure> {
    let mut added = cluster.map(|cluster| cluster.spec.additional_metadata.clone()).unwrap_or_default();
    let ours = [
        ("app.kubernetes.io/name", Some(AGENT.into())),
        ("app.kubernetes.io/managed-by", Some("quorate".into())),
        (shared::CLUSTER_LABEL, cluster.map(ResourceExt::name_any)),
        (job.label.0, Some(job.label.1)),
        // A restored Pod would do its job again, with nothing to record the result.
        ("velero.io/exclude-from-backup", Some("true".into())),
    ];
    added.labels.extend(ours.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    // The kubelet would otherwise expand `$(AWS_SECRET_ACCESS_KEY)` in a user's path.
    let args = pods::literal(&job.args).into_iter().chain([format!("--report={REPORT}")]);
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    if !job.credentials.is_empty() {
        mounts.push(json!({"name": "credentials", "mountPath": CREDENTIALS, "readOnly": true}));
        let projected = json!({"sources": job.credentials, "defaultMode": 0o440});
        volumes.push(json!({"name": "credentials", "projected": projected}));
    }
    let owner = job.owner.map(|owner| OwnerReference { block_owner_deletion: None, ..owner });
    let metadata = json!({
        "namespace": job.namespace,
        "name": job.name,
        "labels": added.labels,
        "annotations": added.annotations,
        "ownerReferences": owner.as_slice(),
    });
    let container = json!({
        "name": CONTAINER,
        "image": flags.agent_image,
        "imagePullPolicy": flags.agent_pull_policy,
        "args": args.collect::<Vec<_>>(),
        "volumeMounts": mounts,
        "resources": flags.agent_resources,
        "terminationMessagePath": REPORT,
    });
    let agent = AgentJob {
        metadata: parse(metadata)?,
        container: parse(container)?,
        volumes: parse(volumes.into())?,
        members: &surroundings.members,
        node: job.agent.location.and_then(|location| node_with_claim(location, &surroundings.followers)),
        ..job.agent
    };
    let cluster =
        cluster.map(|cluster| (cluster.metadata.name.as_deref().unwrap_or_default(), &cluster.spec));
    agent_pod(agent, cluster, &surroundings.policy)
        .map_err(|message| Failure::Blocked { reason: Reason::PodRefused, message })
}

fn parse<T: DeserializeOwned>(part: Value) -> Result<T, Failure> {
    serde_json::from_value(part)
        .map_err(|error| Failure::failed(format!("cannot describe the agent's Pod: {error}")))
}
