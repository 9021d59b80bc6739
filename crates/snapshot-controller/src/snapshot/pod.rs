//! The Pods that save and remove an `EtcdSnapshot`'s file.

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use quorate_core::snapshot::{EtcdSnapshot, Location};
use quorate_core::{EtcdCluster, Reason};
use quorate_pods::etcd::AgentJob;
use quorate_runtime::Failure;
use serde_json::json;

use super::names;
use crate::agent_pod::{
    CREDENTIALS, Flags, Job, Surroundings, credentials, member_ids, members, owner, render,
};

/// It is built from the members' Pods, so a snapshot works even if every `EtcdMember` is gone.
pub fn save(
    flags: &Flags,
    snapshot: &EtcdSnapshot,
    attempt: u32,
    cluster: Option<&EtcdCluster>,
    surroundings: &Surroundings,
) -> Result<Pod, Failure> {
    let name = &snapshot.spec.cluster_ref.name;
    let wait =
        |reason, what: &str| Failure::Blocked { reason, message: format!("The EtcdCluster {name} {what}") };
    let cluster = cluster.ok_or_else(|| wait(Reason::ClusterMissing, "does not exist"))?;
    let id = cluster.status.as_ref().and_then(|status| status.cluster_id);
    let id = id.ok_or_else(|| wait(Reason::Bootstrapping, "has yet to form"))?;
    let members = members(cluster, &surroundings.members);
    if members.is_empty() {
        let reason = if cluster.spec.replicas == 0 { Reason::Dormant } else { Reason::Unreachable };
        return Err(wait(reason, "has no member that is running"));
    }

    let destination = &snapshot.spec.destination;
    let mut args = vec![
        "save".into(),
        format!("--destination={}", json!(destination)),
        format!("--file={}", names::file(snapshot, attempt)),
        format!("--owner={}", json!(owner(cluster))),
        format!("--cluster-id={id}"),
        format!("--credentials={CREDENTIALS}"),
    ];
    args.extend(members.iter().map(|member| format!("--member={}", json!(member))));
    args.extend(member_ids(cluster, &surroundings.members).iter().map(|id| format!("--member-id={id}")));
    args.extend((1..attempt).map(|earlier| format!("--supersedes={}", names::file(snapshot, earlier))));
    let has_tls = members.iter().any(|member| member.tls_name.is_some());
    let has_auth = cluster.status.as_ref().is_some_and(|status| status.auth_enabled == Some(true));
    let credentials = credentials(cluster, has_tls, has_auth || cluster.spec.wants_auth());
    let job = Job { credentials, ..job(snapshot, names::save_pod(snapshot, attempt), args, destination) };
    render(flags, Some(cluster), job, surroundings)
}

pub fn remove(
    flags: &Flags,
    snapshot: &EtcdSnapshot,
    file: &Location,
    cluster: Option<&EtcdCluster>,
    surroundings: &Surroundings,
) -> Result<Pod, Failure> {
    let args = vec!["remove".into(), format!("--location={}", json!(file))];
    render(flags, cluster, job(snapshot, names::prune_pod(snapshot), args, file), surroundings)
}

fn job<'a>(snapshot: &EtcdSnapshot, name: String, args: Vec<String>, location: &'a Location) -> Job<'a> {
    Job {
        namespace: snapshot.namespace(),
        name,
        label: (names::LABEL, snapshot.uid().unwrap_or_default()),
        owner: snapshot.controller_owner_ref(&()),
        args,
        credentials: Vec::new(),
        agent: AgentJob { location: Some(location), ..AgentJob::default() },
    }
}
