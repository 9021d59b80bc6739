//! The Pods that write, read and remove backups.

use k8s_openapi::api::core::v1::{Affinity, Container, Pod, PodReadinessGate, PodSpec, Volume};
use k8s_openapi::api::core::v1::{NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::{EtcdClusterSpec, NamespacePolicy, PodTemplate, snapshot::Location, template};

use super::access::{
    IDENTITIES, SCRATCH, SCRATCH_VOLUME, add_location, add_scratch, add_secret, with_service_account,
};
use super::anti_affinity::terms_against;
use super::member::{DEFAULT_CONTAINER, mount, sample_pod};
use super::protected::{self, AGENT_CONTAINER};
use crate::policy::fit_helper;

/// A mesh's sidecar takes a few seconds to give the Pod a network.
pub const AWAIT_NETWORK: &str = "--await-network=20";
/// These annotations name the members' containers, and a Pod without those would be refused.
const BY_CONTAINER: &str = "container.apparmor.security.beta.kubernetes.io/";

/// What is particular to one run of the agent.
#[derive(Default)]
pub struct AgentJob<'a> {
    pub metadata: ObjectMeta,
    pub container: Container,
    pub volumes: Vec<Volume>,
    /// The members' Pods, as they run now.
    pub members: &'a [Pod],
    pub location: Option<&'a Location>,
    /// The node that it must run on, because the location's claim may be attached only there.
    pub node: Option<&'a str>,
    /// It only reads the location.
    pub is_read_only: bool,
    /// It gets an `emptyDir` at [`SCRATCH`].
    pub has_scratch: bool,
    /// A Secret to mount at [`IDENTITIES`].
    pub decryption_secret: Option<&'a str>,
    /// An image of etcd, to run the agent in. The Pod then gets the members' resources.
    pub etcd_image: Option<&'a str>,
}

/// `cluster` is the name and the spec of the cluster, if that still exists.
pub fn agent_pod(
    job: AgentJob,
    cluster: Option<(&str, &EtcdClusterSpec)>,
    policy: &NamespacePolicy,
) -> Result<Pod, String> {
    let AgentJob { mut metadata, mut container, volumes, members, .. } = job;
    let (name, fields) =
        cluster.map(|(name, spec)| (name, spec.agent_pod_template.clone())).unwrap_or_default();
    let mut settings =
        cluster.map_or_else(PodTemplate::default, |(_, spec)| template::pod_settings(name, spec));
    // A mistake in podTemplate reaches no member, and must not stop the backups either.
    let member = sample_pod("", name, &settings, policy).or_else(|_| {
        settings.pod_template = None;
        sample_pod("", name, &settings, policy)
    })?;
    inherit_metadata(&mut metadata, member.metadata);

    let mut member = member.spec.unwrap_or_default();
    container.name = AGENT_CONTAINER.into();
    container.args.get_or_insert_default().push(AWAIT_NETWORK.into());
    container.security_context = member.containers.first_mut().and_then(|etcd| etcd.security_context.take());
    if job.etcd_image.is_some() {
        container.resources = member.containers.first_mut().and_then(|etcd| etcd.resources.take());
    } else {
        fit_helper(container.resources.get_or_insert_default(), policy);
    }
    let agent_image = job.etcd_image.and_then(|image| container.image.replace(image.into()));

    // An adopted or older Pod may keep the agent off every node where members can run.
    let labels = metadata.labels.clone().unwrap_or_default();
    let is_kept_away = members.iter().any(|pod| terms_against(pod, &labels).next().is_some());
    // Merging could only narrow these, and the snapshots' claim may be on a node where no member can run.
    let follows = |name| !is_kept_away && fields.0.get("spec").is_none_or(|spec| spec.get(name).is_none());
    let mut spec = PodSpec {
        containers: vec![container],
        volumes: Some(volumes),
        restart_policy: Some("Never".into()),
        // It is never ready, so that no Service which selects the user's labels sends it clients.
        readiness_gates: Some(vec![PodReadinessGate { condition_type: "quorate.io/never".into() }]),
        node_selector: member.node_selector.take().filter(|_| follows("nodeSelector")),
        // The rules that keep members apart would keep it off all their nodes.
        affinity: (member.affinity.take().filter(|_| follows("affinity")))
            .map(|affinity| Affinity { node_affinity: affinity.node_affinity, ..Affinity::default() }),
        topology_spread_constraints: None,
        init_containers: None,
        hostname: None,
        subdomain: None,
        resources: None,
        resource_claims: None,
        ..member
    };
    job.location.iter().for_each(|location| add_location(&mut spec, location, job.is_read_only));
    job.decryption_secret.iter().for_each(|secret| add_secret(&mut spec, secret, IDENTITIES));
    if job.has_scratch {
        add_scratch(&mut spec);
    }
    agent_image.iter().for_each(|image| run_in_image(&mut spec, image));
    let mut pod =
        protected::apply("spec.agentPodTemplate", Pod { metadata, spec: Some(spec), status: None }, &fields)?;
    if let Some((node, spec)) = job.node.zip(pod.spec.as_mut()) {
        spec.affinity.get_or_insert_default().node_affinity = Some(only_on(node));
    }
    Ok(with_service_account(pod, job.location))
}

/// Unlike `nodeName`, this goes through the scheduler, which says why a Pod does not fit.
fn only_on(node: &str) -> NodeAffinity {
    let values = Some(vec![node.into()]);
    let name = NodeSelectorRequirement { key: "metadata.name".into(), operator: "In".into(), values };
    let term = NodeSelectorTerm { match_fields: Some(vec![name]), match_expressions: None };
    let required = Some(NodeSelector { node_selector_terms: vec![term] });
    NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..Default::default() }
}

/// Runs the agent in the first container's image, which has etcd's tools. An init container copies it there. That
/// cannot do the download itself, because in a mesh an init container has no network.
pub(super) fn run_in_image(spec: &mut PodSpec, agent_image: &str) {
    let Some(main) = spec.containers.first_mut() else { return };
    main.command = Some(vec![format!("{SCRATCH}/agent")]);
    spec.init_containers.get_or_insert_default().push(Container {
        name: "install-agent".into(),
        image: Some(agent_image.into()),
        args: Some(vec!["install".into(), format!("--to={SCRATCH}/agent")]),
        volume_mounts: Some(vec![mount(SCRATCH_VOLUME, SCRATCH)]),
        resources: main.resources.clone(),
        security_context: main.security_context.clone(),
        termination_message_policy: main.termination_message_policy.clone(),
        ..Default::default()
    });
}

/// Finds a mistake in `agentPodTemplate` before a snapshot or a restore does.
pub fn check_agent_template(name: &str, spec: &EtcdClusterSpec) -> Result<(), String> {
    if spec.agent_pod_template.is_empty() {
        return Ok(());
    }
    let container = Container { image: Some(AGENT_CONTAINER.into()), ..Container::default() };
    let job = AgentJob { container, ..AgentJob::default() };
    agent_pod(job, Some((name, spec)), &NamespacePolicy::default()).map(drop)
}

/// Admission policies and sidecar injectors go by a Pod's labels and annotations.
fn inherit_metadata(own: &mut ObjectMeta, member: ObjectMeta) {
    let labels = own.labels.get_or_insert_default();
    for (key, value) in member.labels.into_iter().flatten() {
        labels.entry(key).or_insert(value);
    }
    let annotations = own.annotations.get_or_insert_default();
    let inherited = member.annotations.into_iter().flatten();
    annotations.extend(
        inherited.filter(|(key, _)| !key.starts_with("quorate.io/") && !key.starts_with(BY_CONTAINER)),
    );
    annotations.insert(DEFAULT_CONTAINER.into(), AGENT_CONTAINER.into());
}
