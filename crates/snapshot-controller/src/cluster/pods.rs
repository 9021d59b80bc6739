//! The Pods that follow a cluster and that verify its backup.

use k8s_openapi::api::core::v1::{Pod, Toleration};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use quorate_core::metadata::{annotation, is_paused, is_terminating};
use quorate_core::names::{SAFE_TO_EVICT, VOLUME_PORT};
use quorate_core::snapshot::{BACKUP_LABEL, Backup, Continuous, Verify};
use quorate_core::{ConditionExt, ConditionType, find_condition};
use quorate_core::{EtcdCluster, Reason, Write, budget, hash, pods, template};
use quorate_net::Destination;
use quorate_pods::etcd::{AgentJob, IDENTITIES, SCRATCH, has_started, node_with_claim, restore_tool};
use quorate_runtime::Failure;
use serde_json::json;

use crate::agent::continuous::Settings;
use crate::agent_pod::{
    CREDENTIALS, Flags, Job, Surroundings, credentials, member_ids, members, owner, render,
};
use crate::schedule::is_recovering;

/// On a Pod that verifies a backup: the cluster's name.
pub const VERIFY_LABEL: &str = "quorate.io/verify";
/// On the continuous backup's Pod. The kubelet keeps a file in the Pod up to date with it.
const SETTINGS: &str = "quorate.io/backup-settings";
/// On both Pods: a hash of what they were made from.
pub const HASH: &str = "quorate.io/backup-hash";
/// How long the agent stays on a node that is down. Kubernetes' default of five minutes would all be lag.
const NODE_DOWN_SECONDS: i64 = 15;
const NODE_DOWN_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// The URI of the cluster's continuous backup.
pub fn folder(cluster: &EtcdCluster, backup: &Backup) -> String {
    backup.destination.join(&owner(cluster).folder()).uri()
}

/// Where a continuous backup's agent reports.
pub fn destination(pod: &Pod) -> Option<Destination> {
    Destination::pod(pod, VOLUME_PORT).filter(|_| !is_terminating(&pod.metadata))
}

/// It stays the same while verifications keep failing, so they cause one snapshot.
pub fn damaged_at(cluster: &EtcdCluster) -> Option<Timestamp> {
    let verified = find_condition(&cluster.status.as_ref()?.conditions, ConditionType::BackupVerified)?;
    verified.has_reason(Reason::SnapshotInvalid).then_some(verified.last_transition_time.0)
}

pub fn wants_follower(cluster: &EtcdCluster, backup: &Backup) -> bool {
    let Some(status) = cluster.status.as_ref().filter(|status| status.cluster_id.is_some()) else {
        return false;
    };
    // The restore may run on another node, which could not attach the claim.
    let is_restoring = is_recovering(cluster) && status.recovery.as_ref().is_some_and(|it| it.is_restore());
    backup.continuous.is_some()
        && !is_terminating(&cluster.metadata)
        && (cluster.spec.replicas > 0 || status.ready_members > 0)
        && !(is_restoring && backup.destination.pvc.is_some())
}

/// The next change to the continuous backup's Pods. Two that run at once only store some changes twice.
pub fn follower_step(
    flags: &Flags,
    cluster: &EtcdCluster,
    surroundings: &Surroundings,
    now: Timestamp,
) -> Result<Option<Write<Pod>>, Failure> {
    let name = cluster.name_any();
    let own = surroundings.followers.iter().filter(|pod| pod.labels().get(BACKUP_LABEL) == Some(&name));
    let (stopping, live): (Vec<_>, Vec<_>) = own.partition(|pod| is_terminating(&pod.metadata));
    let backup = cluster.spec.backup.as_ref().filter(|backup| wants_follower(cluster, backup));
    let Some((backup, continuous)) = backup.zip(backup.and_then(|backup| backup.continuous.as_ref())) else {
        return Ok(live.first().map(|pod| Write::delete(*pod)));
    };
    let mut wanted = follower(flags, cluster, backup, continuous, surroundings)?;
    // Its surroundings change, and may be unreadable for a moment. That is no reason to restart it.
    let hash = hash(json!(follower(flags, cluster, backup, continuous, &Surroundings::default())?));
    let settings = json!(Settings {
        members: members(cluster, &surroundings.members),
        member_ids: member_ids(cluster, &surroundings.members).into_iter().collect(),
        retention: backup.retention.clone(),
        damaged_at: damaged_at(cluster),
        may_prune: !is_paused(&cluster.metadata) && !is_recovering(cluster),
    });
    let annotate = |pod: &mut Pod| {
        pod.annotations_mut().extend([(SETTINGS.into(), settings.to_string()), (HASH.into(), hash.clone())])
    };

    let affinity = |pod: &Pod| pod.spec.as_ref()?.affinity.clone()?.node_affinity;
    // It waits for a claim that another cluster's agent has on another node, or for a node that the claim has left.
    let claim_node = node_with_claim(&backup.destination, &surroundings.followers);
    let is_misplaced = |pod: &Pod| {
        let is_with_claim =
            claim_node.is_some() && claim_node == pod.spec.as_ref().and_then(|it| it.node_name.as_deref());
        backup.destination.pvc.is_some()
            && !has_started(pod)
            && !is_with_claim
            && affinity(pod) != affinity(&wanted)
    };
    let is_useless = |pod: &&&Pod| {
        annotation(&pod.metadata, HASH) != Some(&hash) || pods::has_ended(pod) || is_misplaced(pod)
    };
    if let Some(pod) = live.iter().find(is_useless).or(live.get(1)) {
        return Ok(Some(Write::delete(*pod)));
    } else if let Some(pod) = live.first() {
        return Ok(Write::update(*pod, annotate));
    }
    // One that outlasts its grace period is on a node that is down, and never goes.
    if stopping.iter().any(|pod| pod.metadata.deletion_timestamp.as_ref().is_some_and(|time| time.0 > now)) {
        return Ok(None);
    }
    annotate(&mut wanted);
    wanted.metadata.generate_name = wanted.metadata.name.take().map(|name| format!("{name}-"));
    Ok(Some(Write::create(wanted)))
}

fn follower(
    flags: &Flags,
    cluster: &EtcdCluster,
    backup: &Backup,
    continuous: &Continuous,
    surroundings: &Surroundings,
) -> Result<Pod, Failure> {
    let mut args = vec![
        "follow".into(),
        format!("--destination={}", json!(backup.destination)),
        format!("--owner={}", json!(owner(cluster))),
        format!("--interval={}", continuous.interval().as_secs().min(u32::MAX.into())),
        format!("--credentials={CREDENTIALS}"),
        format!("--settings={CREDENTIALS}/settings"),
        format!("--scratch={SCRATCH}"),
        format!("--port={VOLUME_PORT}"),
    ];
    args.extend(
        cluster.status.as_ref().and_then(|status| status.cluster_id).map(|id| format!("--cluster-id={id}")),
    );
    // It gets whichever of the Secrets exist, so that it follows the cluster to TLS and to authentication.
    let mut sources = credentials(cluster, true, true);
    let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{SETTINGS}']")});
    sources.push(json!({"downwardAPI": {"items": [{"path": "settings", "fieldRef": field}]}}));
    let agent = AgentJob { location: Some(&backup.destination), has_scratch: true, ..AgentJob::default() };
    let job = Job { credentials: sources, ..job(cluster, "backup", BACKUP_LABEL, args, agent) };

    let mut pod = render(flags, Some(cluster), job, surroundings)?;
    pod.annotations_mut().entry(SAFE_TO_EVICT.into()).or_insert_with(|| "true".into());
    let spec = pod.spec.get_or_insert_default();
    spec.restart_policy = Some("Always".into());
    let tolerations = spec.tolerations.get_or_insert_default();
    tolerations.retain(|it| it.key.as_deref().is_none_or(|key| !NODE_DOWN_TAINTS.contains(&key)));
    // Kubernetes goes by the first toleration that matches.
    tolerations.splice(
        ..0,
        NODE_DOWN_TAINTS.map(|key| Toleration {
            key: Some(key.into()),
            operator: Some("Exists".into()),
            effect: Some("NoExecute".into()),
            toleration_seconds: Some(NODE_DOWN_SECONDS),
            value: None,
        }),
    );
    Ok(pod)
}

pub fn verified_hash(backup: &Backup, verify: &Verify) -> String {
    hash(json!([backup.destination, verify.decryption_secret_ref]))
}

pub fn verifier(
    flags: &Flags,
    cluster: &EtcdCluster,
    (backup, verify): (&Backup, &Verify),
    surroundings: &Surroundings,
) -> Result<Pod, Failure> {
    let status = cluster.status.clone().unwrap_or_default();
    let defaults = status.defaults.unwrap_or_else(template::defaults);
    let etcd = template::resolve(&cluster.name_any(), &cluster.spec, &defaults, status.version)
        .map_err(|refusal| Failure::Blocked { reason: Reason::PodRefused, message: refusal.message })?;
    let mut args = vec![
        "verify".into(),
        format!("--location={}", json!(backup.destination)),
        format!("--backup={}", json!({"cluster": cluster.uid()})),
        format!("--scratch={SCRATCH}"),
        format!("--tool={}", restore_tool(etcd.version)),
    ];
    let confirmed = status.backup.and_then(|it| it.reached_in(&backup.destination, &cluster.metadata));
    args.extend(confirmed.map(|point| format!("--confirmed={}", json!(point))));
    let decryption_secret = verify.decryption_secret_ref.as_ref().map(|secret| secret.name.as_str());
    args.extend(decryption_secret.map(|_| format!("--identities={IDENTITIES}")));
    let agent = AgentJob {
        location: Some(&backup.destination),
        is_read_only: true,
        has_scratch: true,
        decryption_secret,
        etcd_image: Some(&etcd.image),
        ..AgentJob::default()
    };
    let mut pod =
        render(flags, Some(cluster), job(cluster, "verify", VERIFY_LABEL, args, agent), surroundings)?;
    pod.annotations_mut().insert(HASH.into(), verified_hash(backup, verify));
    // It downloads, rewrites, restores and opens the database.
    let work = 4 * budget::time_to_copy(status.database.map_or(0, |database| database.size_bytes)).as_secs();
    pod.spec.get_or_insert_default().active_deadline_seconds = Some(3600_i64.saturating_add_unsigned(work));
    Ok(pod)
}

fn job<'a>(
    cluster: &EtcdCluster,
    purpose: &str,
    label: &'static str,
    args: Vec<String>,
    agent: AgentJob<'a>,
) -> Job<'a> {
    Job {
        namespace: cluster.namespace(),
        name: format!("{}-{purpose}", cluster.name_any()),
        label: (label, cluster.name_any()),
        owner: cluster.controller_owner_ref(&()),
        args,
        credentials: Vec::new(),
        agent,
    }
}
