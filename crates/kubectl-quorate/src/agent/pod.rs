//! The agent's Pod, and how far it is from running.

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::{Container, Event, Pod};
use kube::{ResourceExt, api::ObjectMeta};
use quorate_core::snapshot::AGENT;
use quorate_core::{EtcdCluster, NamespacePolicy, metadata::is_terminating, names, pods};
use quorate_pods::etcd::{AgentJob, agent_pod, node_with_claim};

use super::Source;
use crate::controllers::AgentSettings;

pub const CONTAINER: &str = "agent";
/// The agent's `wait` ends after an hour, but a sidecar would run on if the plugin were killed.
const LIFETIME_SECONDS: i64 = 3600;

/// What was read from the namespace.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub namespace: &'a str,
    /// The Pod gets this cluster's Pod settings.
    pub cluster: Option<&'a EtcdCluster>,
    pub members: Vec<Pod>,
    /// The Pods of every continuous backup.
    pub backups: Vec<Pod>,
    pub policy: NamespacePolicy,
}

pub fn render(source: &Source, settings: &AgentSettings, around: &Surroundings) -> Result<Pod> {
    let name = around.cluster.map(ResourceExt::name_any);
    let spec = around.cluster.map(|cluster| &cluster.spec);
    let mut added = spec.map(|spec| spec.additional_metadata.clone()).unwrap_or_default();
    // NetworkPolicies that let the controller's agents reach the store select the name and the cluster.
    let labels = [
        ("app.kubernetes.io/name", AGENT),
        ("app.kubernetes.io/managed-by", "kubectl-quorate"),
        ("velero.io/exclude-from-backup", "true"),
    ];
    added.labels.extend(labels.map(|(key, value)| (key.into(), value.into())));
    added.labels.extend(name.clone().map(|name| (names::CLUSTER_LABEL.into(), name)));
    let job = AgentJob {
        metadata: ObjectMeta {
            namespace: Some(around.namespace.into()),
            generate_name: Some("kubectl-quorate-".into()),
            labels: Some(added.labels),
            annotations: Some(added.annotations),
            ..ObjectMeta::default()
        },
        container: Container {
            image: Some(settings.image.clone()),
            image_pull_policy: settings.pull_policy.clone(),
            resources: settings.resources.clone(),
            args: Some(vec!["wait".into()]),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..Container::default()
        },
        members: &around.members,
        location: Some(&source.location),
        node: node_with_claim(&source.location, &around.backups),
        is_read_only: true,
        has_scratch: true,
        decryption_secret: source.decryption_secret.as_deref(),
        ..AgentJob::default()
    };
    let mut pod = agent_pod(job, name.as_deref().zip(spec), &around.policy).map_err(|why| anyhow!(why))?;
    pod.spec.iter_mut().for_each(|spec| spec.active_deadline_seconds = Some(LIFETIME_SECONDS));
    Ok(pod)
}

#[derive(Debug, PartialEq)]
pub enum Start {
    Running,
    /// With the obstacle, if one is known. An autoscaler may still add a node, or a volume may still attach.
    Waiting(Option<String>),
    Failed(String),
}

/// `events` are the Pod's. Only they tell of a volume or a Secret that cannot be mounted.
pub fn start(pod: Option<&Pod>, events: &[Event]) -> Start {
    let Some(pod) = pod.filter(|pod| !is_terminating(&pod.metadata)) else {
        return Start::Failed("it was deleted".into());
    };
    let said = |reason: &Option<String>, message: &Option<String>| {
        [reason, message].into_iter().flatten().map(|it| it.trim()).collect::<Vec<_>>().join(": ")
    };
    for container in pods::containers(pod) {
        let (state, is_agent) = (container.state.clone().unwrap_or_default(), container.name == CONTAINER);
        if is_agent && state.running.is_some() {
            return Start::Running;
        }
        if let Some(end) = state.terminated.filter(|end| is_agent || end.exit_code != 0) {
            let why = said(&end.reason, &end.message);
            return Start::Failed(format!("{} exited with {}: {why}", container.name, end.exit_code));
        }
        if let Some(waiting) = state.waiting.filter(|it| it.reason.is_some() && !pods::is_being_set_up(it)) {
            return Start::Failed(said(&waiting.reason, &waiting.message));
        }
    }
    if let Some(status) = pod.status.as_ref().filter(|_| pods::has_ended(pod)) {
        return Start::Failed(format!("it has ended: {}", said(&status.reason, &status.message)));
    }
    let warnings = events.iter().filter(|event| event.type_.as_deref() == Some("Warning"));
    let warning = warnings.max_by_key(|event| event.last_timestamp.as_ref().map(|time| time.0));
    let unscheduled = pods::unscheduled(pod).map(|it| said(&it.reason, &it.message));
    Start::Waiting(unscheduled.or(warning.map(|it| said(&it.reason, &it.message))))
}
