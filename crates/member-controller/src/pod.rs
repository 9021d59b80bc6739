//! A member's Pod.

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource, HTTPGetAction,
        ObjectFieldSelector, PersistentVolumeClaimVolumeSource, Pod, PodSecurityContext, PodSpec, Probe,
        ResourceRequirements, SeccompProfile, SecurityContext, Volume, VolumeMount,
    },
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use kube::ResourceExt;
use quorate_core::{
    Amount, EtcdMember,
    names::{self, CLIENT_PORT, METRICS_PORT, PEER_PORT},
};

use crate::tls;

pub const DATA: &str = "/var/lib/etcd";

pub fn render(member: &EtcdMember, mut metadata: ObjectMeta) -> Pod {
    let (template, layout) = (&member.spec.template, &member.spec.layout);
    metadata.annotations.get_or_insert_default().insert(names::REVISION.into(), template.revision());
    template.tls.clone().write(&mut metadata);
    let (volumes, mounts) = volumes(member).into_iter().unzip();
    let spec = PodSpec {
        hostname: Some(layout.pod_name.clone()),
        subdomain: Some(layout.subdomain.clone()),
        containers: vec![container(member, mounts)],
        volumes: Some(volumes),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(layout.run_as_user != 0),
            run_as_user: Some(layout.run_as_user),
            run_as_group: Some(layout.run_as_user),
            fs_group: Some(layout.run_as_user),
            fs_group_change_policy: Some("OnRootMismatch".into()),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..Default::default()
        }),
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
        env: Some(vec![
            from_annotation("QUORATE_INITIAL_CLUSTER", names::INITIAL_CLUSTER),
            from_annotation("QUORATE_INITIAL_CLUSTER_STATE", names::INITIAL_CLUSTER_STATE),
            // A dump of goroutines would push the cause of a panic out of the container's last message.
            EnvVar { name: "GOTRACEBACK".into(), value: Some("none".into()), value_from: None },
        ]),
        ports: Some(
            [("client", CLIENT_PORT), ("peer", PEER_PORT), ("metrics", METRICS_PORT)].map(port).into(),
        ),
        resources: Some(ResourceRequirements {
            requests: amounts(&template.resources.requests),
            limits: amounts(&template.resources.limits),
            claims: None,
        }),
        volume_mounts: Some(mounts),
        // A large database may take any time to open, so the start never times out.
        startup_probe: Some(probe(live, 1, 1, i32::MAX)),
        // Five minutes, because defragmentation blocks even local reads.
        liveness_probe: Some(probe(live, 10, 5, 30)),
        readiness_probe: Some(probe(ready, 1, 1, 3)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn args(member: &EtcdMember) -> Vec<String> {
    let (spec, layout) = (&member.spec, &member.spec.layout);
    let namespace = member.namespace().unwrap_or_default();
    let peer_scheme = layout.peer_scheme();
    let scheme = if spec.template.tls.server_secret.is_some() { "https" } else { "http" };
    let mut args = vec![
        format!("--name={}", member.name_any()),
        format!("--data-dir={DATA}/{}", layout.data_path),
        // Go takes this address to mean IPv6 as well.
        format!("--listen-client-urls={scheme}://0.0.0.0:{CLIENT_PORT}"),
        format!("--listen-peer-urls={peer_scheme}://0.0.0.0:{PEER_PORT}"),
        format!("--listen-metrics-urls=http://0.0.0.0:{METRICS_PORT}"),
        format!("--advertise-client-urls={scheme}://{}:{CLIENT_PORT}", layout.client_host(&namespace)),
        format!("--initial-advertise-peer-urls={}", layout.peer_url),
        format!("--initial-cluster-token={}", spec.identity.cluster_token),
        "--logger=zap".into(),
    ];
    args.extend(tls::args(spec));
    args.extend(spec.template.args.iter().cloned());
    // Only the two flags below may be expanded.
    let mut args = literal(&args);
    // As flags, empty values stop etcd. As its own variables, they would have it found a new cluster.
    args.push("--initial-cluster=$(QUORATE_INITIAL_CLUSTER)".into());
    args.push("--initial-cluster-state=$(QUORATE_INITIAL_CLUSTER_STATE)".into());
    args
}

/// The kubelet expands `$(NAME)` in arguments, and halves `$$`.
pub fn literal(args: &[String]) -> Vec<String> {
    args.iter().map(|arg| arg.replace('$', "$$")).collect()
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

/// The kubelet reads these again at each container start, so sealing a member needs no restart.
fn from_annotation(name: &str, annotation: &str) -> EnvVar {
    let field = ObjectFieldSelector {
        field_path: format!("metadata.annotations['{annotation}']"),
        api_version: None,
    };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

fn volumes(member: &EtcdMember) -> Vec<(Volume, VolumeMount)> {
    let (template, layout) = (&member.spec.template, &member.spec.layout);
    let data = match &template.memory_volume {
        Some(size) => Volume {
            empty_dir: Some(EmptyDirVolumeSource {
                medium: Some("Memory".into()),
                size_limit: Some(size.0.clone()),
            }),
            ..Default::default()
        },
        None => Volume {
            persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                claim_name: layout.claim_name.clone(),
                read_only: None,
            }),
            ..Default::default()
        },
    };
    [("data", DATA, Some(data))]
        .into_iter()
        .chain(tls::volumes(&member.spec))
        .filter_map(|(name, path, volume)| {
            let mount = VolumeMount { name: name.into(), mount_path: path.into(), ..Default::default() };
            Some((Volume { name: name.into(), ..volume? }, mount))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use quorate_core::{EtcdMemberSpec, Layout};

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
