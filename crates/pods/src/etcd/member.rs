//! A member's Pod.

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector,
    PersistentVolumeClaimVolumeSource, Pod, PodSpec, Probe, ResourceFieldSelector, ResourceRequirements,
    Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString};
use kube::ResourceExt;
use quorate_core::names::{self, CLIENT_PORT, METRICS_PORT, PEER_PORT};
use quorate_core::{
    AdditionalMetadata, Amount, EtcdMember, EtcdMemberSpec, Fields, Layout, NamespacePolicy, PodTemplate,
    budget, pods,
};
use serde_json::json;

use super::{
    anti_affinity::{exempt_helpers, prefer_apart_from},
    protected, tls,
};
use crate::policy::{assigned_ids, fit_default_requests};
use crate::security::{DEFAULT_USER, Ids, container_context};

pub const DATA: &str = "/var/lib/etcd";
/// The volume is mounted again in here, under the name of the Pod's namespace, and etcd is told to look under
/// the name that the kubelet reports. So a copy of the Pod in another namespace finds no data, and stops before
/// it can connect to the original's peers.
const BY_NAMESPACE: &str = "/var/lib/etcd-in-namespace";
const LIVENESS_PERIOD: i32 = 10;
/// An injected sidecar may come first in the list, and kubectl would then show its log.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub fn member_pod(
    member: &EtcdMember,
    metadata: ObjectMeta,
    policy: &NamespacePolicy,
) -> Result<Pod, String> {
    let fields = Fields::from_text(member.spec.template.pod_template.as_deref())?;
    let mut pod = protected::apply("spec.podTemplate", base(member, metadata, &fields, policy), &fields)?;
    exempt_helpers(&mut pod);
    if let Some(join) = &member.spec.join {
        prefer_apart_from(&mut pod, &member.spec.cluster_ref.name, &join.apart_from);
    }
    Ok(pod)
}

/// The Pod that some member would get from this template.
pub fn sample_pod(
    namespace: &str,
    cluster: &str,
    template: &PodTemplate,
    policy: &NamespacePolicy,
) -> Result<Pod, String> {
    let (mut spec, name) = (EtcdMemberSpec::default(), &names::member(cluster, 0));
    (spec.layout, spec.template) = (Layout::native(namespace, cluster, name), template.clone());
    let mut member = EtcdMember::new(name, spec);
    member.metadata.namespace = Some(namespace.into());
    member_pod(&member, ObjectMeta::default(), policy)
}

/// The labels and annotations that `podTemplate` sets.
pub fn template_metadata(template: &PodTemplate) -> AdditionalMetadata {
    let mut fields = Fields::from_text(template.pod_template.as_deref()).unwrap_or_default();
    fields.0.remove("metadata").and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default()
}

fn ids(layout: &Layout, fields: &Fields, policy: &NamespacePolicy) -> Ids {
    // An adopted member has a user that is known to work.
    let assigned = assigned_ids(policy).filter(|_| layout.run_as_user == DEFAULT_USER);
    // The files are private to their owner. Only a new group makes the kubelet open them to a new user.
    let spec = json!(fields.0.get("spec"));
    let mut containers = spec["containers"].as_array().into_iter().flatten();
    let etcd = containers.find(|container| container["name"] == names::ETCD_CONTAINER);
    let chosen = etcd.into_iter().chain([&spec]).find_map(|it| it["securityContext"]["runAsUser"].as_i64());
    assigned.unwrap_or(Ids::of(chosen.unwrap_or(layout.run_as_user)))
}

fn base(member: &EtcdMember, mut metadata: ObjectMeta, fields: &Fields, policy: &NamespacePolicy) -> Pod {
    let (template, layout) = (&member.spec.template, &member.spec.layout);
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(names::REVISION.into(), template.revision());
    annotations.entry(DEFAULT_CONTAINER.into()).or_insert_with(|| names::ETCD_CONTAINER.into());
    template.tls.clone().write(&mut metadata);
    let (volumes, mut mounts): (Vec<_>, Vec<_>) = volumes(member).into_iter().unzip();
    mounts.push(mount("data", &format!("{BY_NAMESPACE}/{}", member.namespace().unwrap_or_default())));
    let mut etcd = container(member, mounts);
    fit_default_requests(etcd.resources.get_or_insert_default(), policy);
    let spec = PodSpec {
        hostname: Some(layout.pod_name.clone()),
        subdomain: Some(layout.subdomain.clone()),
        containers: vec![etcd],
        volumes: Some(volumes),
        security_context: Some(ids(layout, fields, policy).pod_context()),
        automount_service_account_token: Some(false),
        // A Service named `etcd` would otherwise set variables that etcd reads as its own settings.
        enable_service_links: Some(false),
        // Enough to hand over leadership. Beyond that, shutdown only waits for open watches.
        termination_grace_period_seconds: Some(10),
        affinity: template.affinity.clone(),
        topology_spread_constraints: Some(template.topology_spread_constraints.clone()),
        tolerations: Some(template.tolerations.clone()),
        node_selector: Some(template.node_selector.clone()),
        priority_class_name: template.priority_class_name.clone(),
        image_pull_secrets: Some(template.image_pull_secrets.clone()),
        ..Default::default()
    };
    Pod { metadata, spec: Some(spec), status: None }
}

fn container(member: &EtcdMember, mounts: Vec<VolumeMount>) -> Container {
    let template = &member.spec.template;
    let amounts = |amounts: &std::collections::BTreeMap<String, Amount>| {
        Some(amounts.iter().map(|(name, amount)| (name.clone(), amount.0.clone())).collect())
    };
    let ports = [("client", CLIENT_PORT), ("peer", PEER_PORT), ("metrics", METRICS_PORT)];
    let port = |(name, port): (&str, u16)| ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        ..Default::default()
    };
    let (live, ready) = template.version.health_paths();
    Container {
        name: names::ETCD_CONTAINER.into(),
        image: Some(template.image.clone()),
        command: Some(vec!["etcd".into()]),
        args: Some(args(member)),
        env: Some(env(template)),
        ports: Some(ports.map(port).into()),
        resources: Some(ResourceRequirements {
            requests: amounts(&template.resources.requests),
            limits: amounts(&template.resources.limits),
            claims: None,
        }),
        volume_mounts: Some(mounts),
        // A large database may take any time to open, so the start never times out.
        startup_probe: Some(probe(live, 1, 1, i32::MAX)),
        liveness_probe: Some(probe(live, LIVENESS_PERIOD, 5, liveness_failures(template))),
        readiness_probe: Some(probe(ready, 1, 1, 3)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(container_context()),
        ..Default::default()
    }
}

/// Defragmentation blocks even local reads, so a member gets as long as that may take, and at least five minutes.
fn liveness_failures(template: &PodTemplate) -> i32 {
    let seconds = budget::job_deadline(template.quota().unwrap_or(budget::ETCD_QUOTA)).as_secs().max(300);
    i32::try_from(seconds).unwrap_or(i32::MAX) / LIVENESS_PERIOD
}

fn env(template: &PodTemplate) -> Vec<EnvVar> {
    let set = |name: &str, value: String| EnvVar { name: name.into(), value: Some(value), value_from: None };
    let annotation = |key| format!("metadata.annotations['{key}']");
    // The limit may come from a LimitRange, which only the kubelet knows of. With none, this is the node's memory.
    let (resource, divisor) = ("limits.memory".into(), Some(Amount::new("1Mi").0));
    let resource_field_ref = Some(ResourceFieldSelector { resource, divisor, container_name: None });
    let limit = Some(EnvVarSource { resource_field_ref, ..Default::default() });
    let heap = match template.resources.limits.get("memory") {
        Some(limit) => (limit.bytes() / 10 * 8).to_string(),
        // A million bytes for each MiB makes 95%.
        None => "$(QUORATE_MEMORY_MIB)000000".into(),
    };
    vec![
        // The kubelet reads these again at each container start, so sealing a member needs no restart.
        from_field("QUORATE_INITIAL_CLUSTER", annotation(names::INITIAL_CLUSTER)),
        from_field("QUORATE_INITIAL_CLUSTER_STATE", annotation(names::INITIAL_CLUSTER_STATE)),
        from_field("QUORATE_NAMESPACE", "metadata.namespace".into()),
        EnvVar { name: "QUORATE_MEMORY_MIB".into(), value: None, value_from: limit },
        set("GOMEMLIMIT", heap),
        // A dump of goroutines would push the cause of a panic out of the container's last message.
        set("GOTRACEBACK", "none".into()),
    ]
}

fn args(member: &EtcdMember) -> Vec<String> {
    let (spec, layout) = (&member.spec, &member.spec.layout);
    let namespace = member.namespace().unwrap_or_default();
    let peer_scheme = layout.peer_scheme();
    let client_urls = |host: &str| {
        let schemes = spec.template.tls.client_schemes().iter();
        schemes.map(|scheme| format!("{scheme}://{host}:{CLIENT_PORT}")).collect::<Vec<_>>().join(",")
    };
    // Clients that discover the members may cache these names for minutes, and a Pod's address changes in each roll.
    let service = layout.service_host(&namespace).filter(|_| spec.template.tls.advertise_service);
    let advertised = service.unwrap_or_else(|| layout.client_host(&namespace));
    let mut args = vec![
        format!("--name={}", member.name_any()),
        // Go takes this address to mean IPv6 as well.
        format!("--listen-client-urls={}", client_urls("0.0.0.0")),
        format!("--listen-peer-urls={peer_scheme}://0.0.0.0:{PEER_PORT}"),
        format!("--listen-metrics-urls=http://0.0.0.0:{METRICS_PORT}"),
        format!("--advertise-client-urls={}", client_urls(&advertised)),
        format!("--initial-advertise-peer-urls={}", layout.peer_url),
        format!("--initial-cluster-token={}", spec.identity.cluster_token),
        "--logger=zap".into(),
    ];
    args.extend(tls::args(spec));
    args.extend(spec.template.args.iter().cloned());
    // Only the flags below may be expanded.
    let mut args = pods::literal(&args);
    let data_path = layout.data_path.replace('$', "$$");
    args.push(format!("--data-dir={BY_NAMESPACE}/$(QUORATE_NAMESPACE)/{data_path}"));
    // As flags, empty values stop etcd. As its own variables, they would have it found a new cluster.
    args.push("--initial-cluster=$(QUORATE_INITIAL_CLUSTER)".into());
    args.push("--initial-cluster-state=$(QUORATE_INITIAL_CLUSTER_STATE)".into());
    args
}

fn probe(path: &str, period: i32, timeout: i32, failures: i32) -> Probe {
    let port = IntOrString::Int(METRICS_PORT.into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.into()), port, ..Default::default() }),
        period_seconds: Some(period),
        timeout_seconds: Some(timeout),
        failure_threshold: Some(failures),
        ..Default::default()
    }
}

fn from_field(name: &str, field_path: String) -> EnvVar {
    let field = ObjectFieldSelector { field_path, api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

fn volumes(member: &EtcdMember) -> Vec<(Volume, VolumeMount)> {
    let (template, layout) = (&member.spec.template, &member.spec.layout);
    let mut data = Volume::default();
    if let Some(size) = &template.memory_volume {
        let size_limit = Some(size.0.clone());
        data.empty_dir = Some(EmptyDirVolumeSource { medium: Some("Memory".into()), size_limit });
    } else {
        let claim_name = layout.claim_name.clone();
        data.persistent_volume_claim =
            Some(PersistentVolumeClaimVolumeSource { claim_name, read_only: None });
    }
    let all = [("data", DATA, Some(data))].into_iter().chain(tls::volumes(&member.spec));
    all.filter_map(|(name, path, it)| Some((Volume { name: name.into(), ..it? }, mount(name, path))))
        .collect()
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(version: &str, extra: &[&str]) -> EtcdMember {
        let mut spec = EtcdMemberSpec::default();
        spec.layout = Layout::native("ns", "db", "db-0");
        spec.template.version = version.parse().unwrap();
        spec.template.args = extra.iter().map(ToString::to_string).collect();
        EtcdMember::new("db-0", spec)
    }

    #[test]
    fn users_flags_are_not_expanded() {
        let args = args(&member("3.6.4", &["--cors=$(QUORATE_INITIAL_CLUSTER)$$"]));
        assert!(args.contains(&"--cors=$$(QUORATE_INITIAL_CLUSTER)$$$$".to_owned()));
    }

    #[test]
    fn liveness_outlasts_the_defragmentation_of_a_full_database() {
        let failures = |args| liveness_failures(&member("3.6.4", args).spec.template);
        assert_eq!([failures(&[]), failures(&["--quota-backend-bytes=8589934592"])], [30, 87]);
    }

    #[test]
    fn the_heap_stays_under_the_memory_limit() {
        let mut template = member("3.6.4", &[]).spec.template;
        template.resources.limits.insert("memory".into(), Amount::new("1G"));
        let limit = env(&template).into_iter().find(|it| it.name == "GOMEMLIMIT").unwrap();
        assert_eq!(limit.value.unwrap(), "800000000");
    }

    #[test]
    fn liveness_needs_no_quorum_and_never_kills_a_slow_start() {
        for (version, path) in
            [("3.4.23", "/metrics"), ("3.4.29", "/livez"), ("3.5.10", "/metrics"), ("3.7.0", "/livez")]
        {
            let container = container(&member(version, &[]), Vec::new());
            let (startup, liveness) = (container.startup_probe.unwrap(), container.liveness_probe.unwrap());
            assert_eq!(liveness.http_get.unwrap().path.unwrap(), path, "{version}");
            assert_eq!(startup.failure_threshold, Some(i32::MAX));
        }
    }
}
