//! Checks that a Redpanda release can be migrated.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use quorate_core::broker::names;
use quorate_pods::{DATA_PATH, DATA_VOLUME, LISTENER};
use quorate_redpanda::{ADMIN_PORT, Membership, RPC_PORT};
use quorate_tls::Identity;
use serde_json::json;

use crate::{
    facts::{
        claim_names, is_headless,
        redpanda::{Chart, Observed, Probe, command_line, read_key},
    },
    model::{NAME_LABEL, Options, Plan, Reason, redpanda::SecretKey},
    plan::workload::REPAIR,
};

const COPY_INSTEAD: &str = "Copy the data to a new BrokerCluster instead";

/// Refuses names and ports that a `BrokerCluster` cannot express.
pub fn names_and_ports(observed: &Observed, chart: &Chart, plan: &mut Plan) {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let name = set.name_any();
    let mut unsupported = |problem: String, remedy: &str| plan.refuse(Reason::Unsupported, problem, remedy);
    if name.len() > 40 || name.contains('.') || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        unsupported(
            format!(
                "The name {name} must start with a letter, have no dots, and be at most 40 characters long"
            ),
            COPY_INSTEAD,
        );
    }
    if objects.pods.len() > 64
        || objects.pods.iter().zip(0..).any(|(pod, index)| pod.name_any() != names::pod(&name, None, index))
    {
        unsupported("The Pods are not numbered from 0, or there are more than 64".into(), COPY_INSTEAD);
    }

    if set.spec.as_ref().and_then(|spec| spec.service_name.as_ref()) != Some(&name)
        || !objects.services.iter().any(|it| it.name_any() == name && is_headless(it))
    {
        unsupported(
            format!("The brokers' headless Service must have the StatefulSet's name, {name}"),
            COPY_INSTEAD,
        );
    }
    if objects.pods.iter().any(|pod| pod.labels().get(NAME_LABEL).is_none_or(|value| value != "redpanda")) {
        unsupported(
            format!("The Pods do not have the label {NAME_LABEL}=redpanda. Check the chart's nameOverride"),
            COPY_INSTEAD,
        );
    }
    if chart.admin().is_none() {
        unsupported(
            format!("The Admin API is not on port {ADMIN_PORT}"),
            "Set listeners.admin.port to that, and upgrade the release",
        );
    }
    if chart.node()["rpc_server"]["port"] != RPC_PORT {
        unsupported(
            format!("The RPC listener is not on port {RPC_PORT}"),
            "Set listeners.rpc.port to that, and upgrade the release",
        );
    }
    if chart.kafka().is_none() {
        unsupported(
            format!("No Kafka listener is named {LISTENER}"),
            "Give that name to the listener for clients inside Kubernetes",
        );
    }
    for budget in objects.budgets.iter().map(ResourceExt::name_any).filter(|budget| *budget != name) {
        let problem = format!(
            "Quorate's budget would overlap with {budget}, and a Pod with two budgets cannot be evicted"
        );
        plan.refuse(
            Reason::NameConflict,
            problem,
            format!("Delete it: kubectl delete poddisruptionbudget {budget}"),
        );
    }
}

pub fn storage(observed: &Observed, chart: &Chart, plan: &mut Plan) {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let mut mounts = chart.container.volume_mounts.iter().flatten();
    let is_mounted = mounts.any(|mount| {
        (&*mount.name, mount.mount_path.trim_end_matches('/')) == (DATA_VOLUME, DATA_PATH)
            && mount.sub_path.as_ref().or(mount.sub_path_expr.as_ref()).is_none()
    });
    let is_used =
        chart.node()["data_directory"].as_str().is_none_or(|path| path.trim_end_matches('/') == DATA_PATH);
    let has_claims = objects.pods.iter().all(|pod| {
        let claim = names::claim(DATA_VOLUME, &pod.name_any());
        claim_names(pod).any(|name| *name == claim) && objects.claims.iter().any(|it| it.name_any() == claim)
    });
    if !(is_mounted && is_used && has_claims) {
        let problem = format!(
            "The data is not at the root of a claim {DATA_VOLUME}-<pod> that is mounted at {DATA_PATH}"
        );
        plan.refuse(Reason::NoPersistentVolume, problem, COPY_INSTEAD);
    }
    for claim in &objects.claims {
        // Owners set by the StatefulSet's retention policy are checked separately.
        if let Some(owner) =
            claim.owner_references().iter().find(|it| !["StatefulSet", "Pod"].contains(&&*it.kind))
        {
            let problem = format!(
                "The claim {} would be deleted with the {} {}",
                claim.name_any(),
                owner.kind,
                owner.name
            );
            plan.refuse(Reason::ClaimsWouldBeDeleted, problem, "Remove its ownerReferences");
        }
    }
    let templates = set.spec.iter().flat_map(|spec| spec.volume_claim_templates.iter().flatten());
    for extra in templates.map(ResourceExt::name_any).filter(|name| name != DATA_VOLUME) {
        let problem =
            format!("Each broker has a second claim, {extra}, but a BrokerCluster supports only one");
        plan.refuse(
            Reason::Unsupported,
            problem,
            "For a tiered storage cache, set storage.tiered.mountType to none, delete the StatefulSet with \
             --cascade=orphan, and upgrade the release",
        );
    }
}

/// Refuses hooks and sidecars that would keep changing the cluster's membership or claims.
pub fn competing_controllers(chart: &Chart, options: &Options, plan: &mut Plan) {
    for Container { name, lifecycle, .. } in &chart.spec.containers {
        let hook = json!(lifecycle.as_ref().map(|hooks| &hooks.pre_stop)).to_string();
        if hook.contains("decommission") {
            plan.refuse(
                Reason::PreStopRemovesMember,
                format!("The preStop hook of the container {name} decommissions the broker"),
                "Remove it from statefulset.podTemplate, and set \
                 statefulset.updateStrategy.type=OnDelete. Each Pod runs the hook one last time. So \
                 delete the Pods one at a time, and recommission each broker before its replicas have \
                 moved",
            );
        }
    }
    let controllers = [
        ("--run-decommissioner", "brokerDecommissioner"),
        ("--run-pvc-unbinder", "pvcUnbinder"),
        ("--additional-controllers", "controllers"),
    ];
    let arguments: Vec<_> = chart.spec.containers.iter().flat_map(command_line).collect();
    for (flag, value) in controllers.into_iter().filter(|_| !options.skip_controller_check) {
        if arguments.iter().any(|argument| argument.starts_with(flag) && !argument.ends_with("=false")) {
            plan.refuse(
                Reason::OperatorRunning,
                format!("A sidecar runs with {flag}, so it would keep removing brokers or claims"),
                format!("Set statefulset.sideCars.{value}.enabled to false and upgrade the release, or pass --skip-controller-check"),
            );
        }
    }
}

/// Checks that the brokers form one complete, healthy cluster.
pub fn health(probes: &BTreeMap<String, Probe>, plan: &mut Plan) {
    let Some(first) = probes.values().next() else { return };
    let in_pods: BTreeSet<_> = probes.values().filter_map(Probe::id).collect();
    if let Some((pod, other)) = probes.iter().find(|(_, probe)| probe.cluster_uuid != first.cluster_uuid) {
        let problem = format!(
            "{pod} is in the cluster {}, but another Pod is in {}",
            other.cluster_uuid, first.cluster_uuid
        );
        return plan.refuse(
            Reason::MembersMismatch,
            problem,
            "Restore the volume of the broker that is in the wrong cluster",
        );
    }
    let listed = |probe: &Probe| probe.members.iter().map(|member| member.node_id).collect::<BTreeSet<_>>();
    let mut lists = probes.values().map(listed);
    if let Some(listed) = lists.find(|listed| in_pods.len() != probes.len() || *listed != in_pods) {
        let problem =
            format!("Redpanda lists the nodes {}, but the Pods run {}", json!(listed), json!(in_pods));
        let remedy =
            "Decommission any node that is gone for good. Brokers in a second StatefulSet cannot be migrated";
        return plan.refuse(Reason::MembersMismatch, problem, remedy);
    }
    for member in &first.members {
        let id = member.node_id;
        if !member.is_live() {
            plan.refuse(Reason::Unhealthy, format!("Node {id} is down"), REPAIR);
        } else if member.membership_status != Membership::Active {
            plan.refuse(
                Reason::Unhealthy,
                format!("Node {id} is being decommissioned"),
                "Let that finish, or recommission it",
            );
        } else if member.in_maintenance() {
            let remedy = format!("End it: rpk cluster maintenance disable {id}");
            plan.refuse(Reason::Unhealthy, format!("Node {id} is in maintenance mode"), remedy);
        }
    }
    if let Some(unhealthy) = probes.values().find(|probe| !probe.health.is_healthy) {
        plan.refuse(
            Reason::Unhealthy,
            format!("Redpanda reports {}", unhealthy.health.unhealthy_reasons.join(", ")),
            REPAIR,
        );
    }
    if let Some(status) = first.config.iter().find(|status| status.restart) {
        let problem = format!(
            "Node {} needs a restart to apply cluster properties, so Quorate would restart it",
            status.node_id
        );
        plan.refuse(Reason::MidRollout, problem, "Restart the brokers first: kubectl rollout restart");
    }
}

/// The DNS domain, if every broker advertises the name that Quorate would give it.
pub fn domain(observed: &Observed, probes: &BTreeMap<String, Probe>, plan: &mut Plan) -> Option<String> {
    let set = &observed.workload.set;
    let service = format!("{}.{}.svc.", set.name_any(), set.namespace().unwrap_or_default());
    let mut found = None;
    for (pod, probe) in probes {
        let address = &probe.member()?.internal_rpc_address;
        let domain =
            address.strip_prefix(&format!("{pod}.{service}")).map(|domain| domain.trim_end_matches('.'));
        if domain.is_none_or(|domain| domain.is_empty() || domain != *found.get_or_insert(domain)) {
            let problem =
                format!("{pod} advertises {address}, and not {pod}.{service}<the cluster's domain>");
            plan.refuse(
                Reason::MembersMismatch,
                problem,
                "Make it advertise that name to the other brokers, as the chart does",
            );
            return None;
        }
    }
    found.map(Into::into)
}

/// `domain` is `None` if the brokers could not be probed, which a bad certificate may have caused.
pub fn certificates(observed: &Observed, chart: &Chart, domain: Option<&str>, plan: &mut Plan) {
    let set = &observed.workload.set;
    let short = format!("*.{}.{}.svc", set.name_any(), set.namespace().unwrap_or_default());
    let full = domain.map(|domain| format!("{short}.{domain}"));
    let listeners = [
        (chart.tls_of("admin_api_tls", chart.admin()), Some(&short)),
        (chart.tls_of("kafka_api_tls", chart.kafka()), full.as_ref()),
        (Some(&chart.node()["rpc_server_tls"]).filter(|tls| tls["enabled"] == true), full.as_ref()),
    ];
    for (tls, name) in listeners.into_iter().filter_map(|(tls, name)| tls.zip(name)) {
        let Some((chain, key)) = chart.locate(&tls["cert_file"]).zip(chart.locate(&tls["key_file"])) else {
            continue;
        };
        let read = |key: &SecretKey| read_key(key, &observed.secrets).unwrap_or_default();
        let problem = match Identity::parse(read(&chain), read(&key)) {
            Ok(identity) if [name, &format!("{name}.")].iter().any(|name| identity.leaf().covers(name)) => {
                continue;
            }
            Ok(_) => format!(
                "The certificate in the Secret {} does not name {name}, so it cannot cover a new broker",
                chain.secret
            ),
            Err(error) => {
                format!("The certificate in the Secret {} cannot be used: it {error}", chain.secret)
            }
        };
        plan.refuse(
            Reason::CertificateTooNarrow,
            problem,
            "Issue one with that name; Redpanda loads it with no restart",
        );
    }
}
