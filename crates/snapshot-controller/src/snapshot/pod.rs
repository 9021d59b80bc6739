//! The agent's Pods.

use std::{collections::BTreeSet, net::SocketAddr, num::NonZeroUsize};

use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use kube::{Resource, ResourceExt};
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::names::{self as shared, CLIENT_PORT};
use quorate_core::snapshot::{AGENT, EtcdSnapshot, Location};
use quorate_core::{EtcdCluster, NamespacePolicy, PodTls, Reason, Record, external};
use quorate_pods::etcd::{AgentJob, agent_pod};
use quorate_runtime::Failure;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::names;
use crate::agent::Member;

const CREDENTIALS: &str = "/credentials";
const REPORT: &str = "/dev/termination-log";

#[derive(clap::Args)]
#[command(
    after_help = "As the first argument, save, fetch or remove runs the agent instead. Each has its own --help."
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

    /// How many snapshots are taken at a time, in all clusters. Each cluster has one at most
    #[arg(long, default_value = "10")]
    pub max_concurrent_snapshots: NonZeroUsize,
}

/// It is built from the cluster's `pods`, so a snapshot works even if every `EtcdMember` is gone.
pub fn save(
    flags: &Flags,
    snapshot: &EtcdSnapshot,
    attempt: u32,
    cluster: Option<&EtcdCluster>,
    pods: &[Pod],
    policy: &NamespacePolicy,
) -> Result<Pod, Failure> {
    let name = &snapshot.spec.cluster_ref.name;
    let wait =
        |reason, what: &str| Failure::Blocked { reason, message: format!("The EtcdCluster {name} {what}") };
    let cluster = cluster.ok_or_else(|| wait(Reason::ClusterMissing, "does not exist"))?;
    let id = cluster.status.as_ref().and_then(|status| status.cluster_id);
    let id = id.ok_or_else(|| wait(Reason::Bootstrapping, "has yet to form"))?;
    let members = members(cluster, pods);
    if members.is_empty() {
        let reason = if cluster.spec.replicas == 0 { Reason::Dormant } else { Reason::Unreachable };
        return Err(wait(reason, "has no member that is running"));
    }

    let destination = &snapshot.spec.destination;
    let mut args = vec![
        "save".into(),
        format!("--destination={}", json!(destination)),
        format!("--file={}", names::file(snapshot, attempt)),
        format!("--cluster-id={id}"),
        format!("--credentials={CREDENTIALS}"),
    ];
    args.extend(members.iter().map(|member| format!("--member={}", json!(member))));
    // Status lists no member once the EtcdMembers are lost.
    let reported = cluster.status.iter().flat_map(|status| &status.members).filter_map(|member| member.id);
    let records = pods.iter().filter_map(|pod| Record::read(&pod.metadata)).filter(|record| !record.retired);
    let ids: BTreeSet<_> = reported.chain(records.filter_map(|record| record.identity.member_id)).collect();
    args.extend(ids.iter().map(|id| format!("--member-id={id}")));
    args.extend((1..attempt).map(|earlier| format!("--supersedes={}", names::file(snapshot, earlier))));
    let secrets = secrets(cluster, members.iter().any(|member| member.tls_name.is_some()));
    let job =
        Job { name: names::save_pod(snapshot, attempt), args, location: destination, secrets, members: pods };
    render(flags, snapshot, Some(cluster), job, policy)
}

pub fn remove(
    flags: &Flags,
    snapshot: &EtcdSnapshot,
    file: &Location,
    cluster: Option<&EtcdCluster>,
    pods: &[Pod],
    policy: &NamespacePolicy,
) -> Result<Pod, Failure> {
    let args = vec!["remove".into(), format!("--location={}", json!(file))];
    let job =
        Job { name: names::prune_pod(snapshot), args, location: file, secrets: Vec::new(), members: pods };
    render(flags, snapshot, cluster, job, policy)
}

/// The members that may be serving. The agent probes them.
fn members(cluster: &EtcdCluster, pods: &[Pod]) -> Vec<Member> {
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

/// The credentials that the cluster controller uses for members. The server's key is not mounted.
fn secrets(cluster: &EtcdCluster, has_tls: bool) -> Vec<Value> {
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
    let has_auth = cluster.status.as_ref().is_some_and(|status| status.auth_enabled == Some(true));
    if has_auth || cluster.spec.wants_auth() {
        let provided = cluster.spec.auth.as_ref().and_then(|auth| auth.root_credentials_secret_ref.as_ref());
        let wanted = provided.map_or_else(|| shared::root_secret(name), |secret| secret.name.clone());
        sources.push(take(checked("root"), &[("password", "password-1"), ("next", "password-2")]));
        sources.push(take(wanted, &[("password", "password-3")]));
    }
    sources
}

struct Job<'a> {
    name: String,
    args: Vec<String>,
    location: &'a Location,
    secrets: Vec<Value>,
    members: &'a [Pod],
}

fn render(
    flags: &Flags,
    snapshot: &EtcdSnapshot,
    cluster: Option<&EtcdCluster>,
    job: Job,
    policy: &NamespacePolicy,
) -> Result<Pod, Failure> {
    let spec = cluster.map(|cluster| &cluster.spec);
    let mut added = spec.map(|spec| spec.additional_metadata.clone()).unwrap_or_default();
    let ours = [
        ("app.kubernetes.io/name", Some(AGENT.into())),
        ("app.kubernetes.io/managed-by", Some("quorate".into())),
        (shared::CLUSTER_LABEL, cluster.map(ResourceExt::name_any)),
        (names::LABEL, snapshot.uid()),
        // A restored Pod would do its job again, with no EtcdSnapshot to record the result.
        ("velero.io/exclude-from-backup", Some("true".into())),
    ];
    added.labels.extend(ours.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    // The kubelet would otherwise expand `$(AWS_SECRET_ACCESS_KEY)` in a user's path.
    let args = quorate_core::pods::literal(&job.args).into_iter().chain([format!("--report={REPORT}")]);
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    if !job.secrets.is_empty() {
        mounts.push(json!({"name": "credentials", "mountPath": CREDENTIALS, "readOnly": true}));
        let projected = json!({"sources": job.secrets, "defaultMode": 0o440});
        volumes.push(json!({"name": "credentials", "projected": projected}));
    }
    let mut owner = snapshot.controller_owner_ref(&());
    owner.iter_mut().for_each(|owner| owner.block_owner_deletion = None);
    let metadata = json!({
        "namespace": snapshot.namespace(),
        "name": job.name,
        "labels": added.labels,
        "annotations": added.annotations,
        "ownerReferences": owner.as_slice(),
    });
    let container = json!({
        "name": names::CONTAINER,
        "image": flags.agent_image,
        "imagePullPolicy": flags.agent_pull_policy,
        "args": args.collect::<Vec<_>>(),
        "volumeMounts": mounts,
        "resources": flags.agent_resources,
        "terminationMessagePath": REPORT,
    });
    let job = AgentJob {
        metadata: parse(metadata)?,
        container: parse(container)?,
        volumes: parse(volumes.into())?,
        members: job.members,
        location: Some(job.location),
        ..AgentJob::default()
    };
    let cluster = spec.map(|spec| (snapshot.spec.cluster_ref.name.as_str(), spec));
    agent_pod(job, cluster, policy)
        .map_err(|message| Failure::Blocked { reason: Reason::PodRefused, message })
}

fn parse<T: DeserializeOwned>(part: Value) -> Result<T, Failure> {
    serde_json::from_value(part)
        .map_err(|error| Failure::failed(format!("cannot describe the agent's Pod: {error}")))
}
