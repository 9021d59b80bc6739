//! Checks that a Redpanda release can be migrated.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use quorate_core::{broker::names, metadata::label};
use quorate_pods::{DATA_PATH, DATA_VOLUME, LISTENER};
use quorate_redpanda::{ADMIN_PORT, Membership, RPC_PORT};
use quorate_tls::Identity;
use serde_json::{Value, json};

use crate::facts::redpanda::{Chart, Observed, Probe, Probes, command_line, list, read_key};
use crate::facts::{claim_names, is_headless};
use crate::model::{NAME_LABEL, Options, Plan, Reason, Ref, Refusal, redpanda::SecretKey};
use crate::plan::workload::REPAIR;

const COPY_INSTEAD: &str = "Copy the data to a new BrokerCluster instead";

/// Refuses names and ports that a `BrokerCluster` cannot express.
pub fn names_and_ports(observed: &Observed, chart: &Chart, plan: &mut Plan) {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let name = set.name_any();
    let mut require = |holds: bool, problem: &str, remedy: &str| {
        if !holds {
            plan.refuse(Reason::Unsupported, problem, remedy);
        }
    };
    let is_valid =
        name.len() <= 40 && !name.contains('.') && name.starts_with(|c: char| c.is_ascii_lowercase());
    let problem =
        format!("The name {name} must start with a letter, have no dots, and be at most 40 characters long");
    require(is_valid, &problem, COPY_INSTEAD);

    let is_numbered = objects.pods.len() <= 64
        && objects.pods.iter().zip(0..).all(|(pod, index)| pod.name_any() == names::pod(&name, None, index));
    require(is_numbered, "The Pods are not numbered from 0, or there are more than 64", COPY_INSTEAD);

    let has_service = set.spec.as_ref().and_then(|spec| spec.service_name.as_ref()) == Some(&name)
        && objects.services.iter().any(|it| it.name_any() == name && is_headless(it));
    let problem = format!("The brokers' headless Service must have the StatefulSet's name, {name}");
    require(has_service, &problem, COPY_INSTEAD);

    let has_label = objects.pods.iter().all(|pod| label(&pod.metadata, NAME_LABEL) == Some("redpanda"));
    let problem =
        format!("The Pods do not have the label {NAME_LABEL}=redpanda. Check the chart's nameOverride");
    require(has_label, &problem, COPY_INSTEAD);

    let problem = format!("The Admin API is not on port {ADMIN_PORT}");
    require(chart.admin().is_some(), &problem, "Set listeners.admin.port to that, and upgrade the release");

    let has_port = chart.node()["rpc_server"]["port"] == RPC_PORT;
    let problem = format!("The RPC listener is not on port {RPC_PORT}");
    require(has_port, &problem, "Set listeners.rpc.port to that, and upgrade the release");

    let problem = format!("No Kafka listener is named {LISTENER}");
    let remedy = "Give that name to the listener for clients inside Kubernetes";
    require(chart.kafka().is_some(), &problem, remedy);

    for budget in objects.budgets.iter().map(ResourceExt::name_any).filter(|budget| *budget != name) {
        let problem = format!(
            "Quorate's budget would overlap with {budget}, and a Pod with two budgets cannot be evicted"
        );
        let remedy = format!("Delete it: kubectl delete poddisruptionbudget {budget}");
        plan.refuse(Reason::NameConflict, problem, remedy);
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
        let mut owners = claim.owner_references().iter().map(Ref::of_owner);
        if let Some(owner) = owners.find(|it| !["StatefulSet", "Pod"].contains(&&*it.kind)) {
            let problem = format!("The claim {} would be deleted with the {owner}", claim.name_any());
            plan.refuse(Reason::ClaimsWouldBeDeleted, problem, "Remove its ownerReferences");
        }
    }
    let templates = set.spec.iter().flat_map(|spec| spec.volume_claim_templates.iter().flatten());
    for extra in templates.map(ResourceExt::name_any).filter(|name| name != DATA_VOLUME) {
        let problem =
            format!("Each broker has a second claim, {extra}, but a BrokerCluster supports only one");
        let remedy = "For a tiered storage cache, set storage.tiered.mountType to none, delete the StatefulSet with \
            --cascade=orphan, and upgrade the release";
        plan.refuse(Reason::Unsupported, problem, remedy);
    }
}

/// Refuses hooks and sidecars that would keep changing the cluster's membership or claims.
pub fn competing_controllers(chart: &Chart, options: &Options, plan: &mut Plan) {
    for Container { name, lifecycle, .. } in &chart.spec.containers {
        let hook = json!(lifecycle.as_ref().map(|hooks| &hooks.pre_stop)).to_string();
        if hook.contains("decommission") {
            let problem = format!("The preStop hook of the container {name} decommissions the broker");
            let remedy = "Remove it from statefulset.podTemplate, and set statefulset.updateStrategy.type=OnDelete. \
                Each Pod runs the hook one last time. So delete the Pods one at a time, and recommission each \
                broker before its replicas have moved";
            plan.refuse(Reason::PreStopRemovesMember, problem, remedy);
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
pub fn health(probes: &Probes, plan: &mut Plan) {
    let Some(first) = probes.values().next() else { return };
    let in_pods: BTreeSet<_> = probes.values().filter_map(Probe::id).collect();
    if let Some((pod, other)) = probes.iter().find(|(_, probe)| probe.cluster_uuid != first.cluster_uuid) {
        let (found, expected) = (&other.cluster_uuid, &first.cluster_uuid);
        let problem = format!("{pod} is in the cluster {found}, but another Pod is in {expected}");
        let remedy = "Restore the volume of the broker that is in the wrong cluster";
        return plan.refuse(Reason::MembersMismatch, problem, remedy);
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
            let problem = format!("Node {id} is being decommissioned");
            plan.refuse(Reason::Unhealthy, problem, "Let that finish, or recommission it");
        } else if member.in_maintenance() {
            let remedy = format!("End it: rpk cluster maintenance disable {id}");
            plan.refuse(Reason::Unhealthy, format!("Node {id} is in maintenance mode"), remedy);
        }
    }
    if let Some(unhealthy) = probes.values().find(|probe| !probe.health.is_healthy) {
        let problem = format!("Redpanda reports {}", unhealthy.health.unhealthy_reasons.join(", "));
        plan.refuse(Reason::Unhealthy, problem, REPAIR);
    }
    if let Some(id) = first.config.iter().find(|status| status.restart).map(|status| status.node_id) {
        let problem =
            format!("Node {id} needs a restart to apply cluster properties, so Quorate would restart it");
        plan.refuse(Reason::MidRollout, problem, "Restart the brokers first: kubectl rollout restart");
    }
}

/// The DNS domain, if every broker advertises the name that Quorate would give it.
pub fn domain(observed: &Observed, probes: &Probes, plan: &mut Plan) -> Option<String> {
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
            let remedy = "Make it advertise that name to the other brokers, as the chart does";
            plan.refuse(Reason::MembersMismatch, problem, remedy);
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
        let secret = &chain.secret;
        let problem = match Identity::parse(read(&chain), read(&key)) {
            Ok(identity) if identity.leaf().covers(name) || identity.leaf().covers(&format!("{name}.")) => {
                continue;
            }
            Ok(_) => format!(
                "The certificate in the Secret {secret} does not name {name}, so it cannot cover a new broker"
            ),
            Err(error) => format!("The certificate in the Secret {secret} cannot be used: it {error}"),
        };
        let remedy = "Issue one with that name; Redpanda loads it with no restart";
        plan.refuse(Reason::CertificateTooNarrow, problem, remedy);
    }
}

const PASSWORD_ENDINGS: [&str; 8] =
    ["pass", "password", "secret", "token", "secret_key", "access_key", "api_key", "bootstrap_user"];

fn is_password(name: &str, value: &str) -> bool {
    let name = format!("_{}", name.to_lowercase().replace(['-', '.'], "_"));
    let value = value.trim_start_matches(['"', '\'']);
    // The bootstrap user is `name:password:mechanism`.
    let value = value.split(':').nth(1).filter(|_| name.ends_with("bootstrap_user")).unwrap_or(value);
    PASSWORD_ENDINGS.iter().any(|end| name.ends_with(&format!("_{end}")))
        && !["", "true", "false"].contains(&value)
        && !value.starts_with('$')
}

/// Refuses plain-text passwords in the Pod template, because the manifest is printed and kept in Git.
pub fn passwords(pod: &Value) -> Result<(), Refusal> {
    for container in list(&pod["initContainers"]).iter().chain(list(&pod["containers"])) {
        let variables =
            list(&container["env"]).iter().filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
        let words = list(&container["command"]).iter().chain(list(&container["args"]));
        let words = words.filter_map(Value::as_str).flat_map(str::split_whitespace);
        let flags = words.filter_map(|word| word.trim_start_matches("--set=").split_once('='));
        if let Some((name, _)) = variables.chain(flags).find(|(name, value)| is_password(name, value)) {
            let container = container["name"].as_str().unwrap_or_default();
            return Err(Refusal::new(
                Reason::LiteralPassword,
                format!(
                    "{name} has a literal value in the container {container}, which would end up in the manifest"
                ),
                "Read it from a Secret with secretKeyRef. For Redpanda's own RPK_PASS, you can pass --credentials-secret instead",
            ));
        }
    }
    Ok(())
}
