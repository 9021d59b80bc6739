//! Translates the chart's Pod template into the overrides for Quorate's Pod template.

use k8s_openapi::api::core::v1::{Container, Pod, ServiceAccount};
use kube::{Resource, ResourceExt};
use quorate_pods::{CONTAINER, DATA_VOLUME, KAFKA};
use serde_json::{Value, json};

use crate::facts::redpanda::{BASE_CONFIG, Chart, Observed, Probe, START, command_line, list};
use crate::model::{MANAGED_BY_LABEL, NAME_LABEL, Plan, helm_release};

const CONFIG: &str = "config";
/// The chart's containers whose work Quorate does.
const REPLACED: [(&str, &str); 5] = [
    ("redpanda-configurator", "Quorate writes redpanda.yaml. Each broker's addresses and rack carry over"),
    ("bootstrap-yaml-envsubst", "The cluster has formed, and keeps its properties"),
    (
        "sidecar",
        "Quorate checks health before each restart. Users in a Secret are no longer synced; manage them with rpk",
    ),
    ("config-watcher", "Users in a Secret are no longer synced; manage them with rpk"),
    ("redpanda-controllers", "Quorate decommissions and replaces brokers"),
];
/// Defaults that the API server fills in. They are left out of the manifest.
const DEFAULTS: [(&str, &str); 5] = [
    ("dnsPolicy", "ClusterFirst"),
    ("restartPolicy", "Always"),
    ("schedulerName", "default-scheduler"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
];

/// The running image, which a webhook may have changed. A Pod whose image differs from its Broker's is outdated.
pub fn image<'a>(pods: &'a [Pod], container: &'a Container) -> Option<&'a String> {
    let live = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
    live.chain([container]).find(|live| live.name == container.name)?.image.as_ref()
}

/// `spec.podTemplate`.
pub fn template(observed: &Observed, chart: &Chart, live: &Probe, has_auth: bool, plan: &mut Plan) -> Value {
    let pods = &observed.workload.objects.pods;
    let mut translate = |container: &Container| {
        if let Some((name, why)) = REPLACED.iter().find(|(name, _)| *name == container.name) {
            plan.drop_setting(format!("the container {name}"), *why);
            return None;
        }
        Some(match container.name.as_str() {
            CONTAINER => redpanda(chart, has_auth, plan),
            _ => other(container, pods),
        })
    };
    let init: Vec<_> = chart.spec.init_containers.iter().flatten().filter_map(&mut translate).collect();
    let containers: Vec<_> = chart.spec.containers.iter().filter_map(&mut translate).collect();
    let all = || init.iter().chain(&containers);
    let is_mounted =
        |name: &str| all().flat_map(|it| list(&it["volumeMounts"])).any(|mount| mount["name"] == name);
    let volumes = chart.spec.volumes.iter().flatten();
    let volumes: Vec<_> =
        volumes.filter(|it| is_mounted(&it.name) && ![CONFIG, DATA_VOLUME].contains(&&*it.name)).collect();

    let mut spec = without(json!(chart.spec), &["hostname", "subdomain", "nodeName", "serviceAccount"]);
    let has_sidecar = containers.len() > 1;
    spec["automountServiceAccountToken"] =
        json!(has_sidecar && chart.spec.automount_service_account_token != Some(false));
    if all().chain([&spec]).any(|it| it["securityContext"]["runAsUser"] == 0)
        && spec["securityContext"]["runAsNonRoot"].is_null()
    {
        spec["securityContext"]["runAsNonRoot"] = json!(false);
    }
    let is_tiered = live.properties.get("cloud_storage_enabled") == Some(&json!(true));
    if let Some(account) = observed.account.as_ref().filter(|account| helm_release(account.meta()).is_some())
    {
        let name = account.name_any();
        if has_sidecar || is_tiered || has_credentials(account) {
            plan.note(format!(
                "New Pods need the ServiceAccount {name}, which uninstalling the release would delete."
            ));
        } else {
            let why = "Only the chart's own containers used it";
            plan.drop_setting(format!("the ServiceAccount {name}"), why);
            spec = without(spec, &["serviceAccountName"]);
        }
    }
    (spec["initContainers"], spec["containers"], spec["volumes"]) =
        (json!(init), json!(containers), json!(volumes));
    json!({"metadata": metadata(observed), "spec": spec})
}

/// Whether an account may carry a cloud identity or registry credentials.
fn has_credentials(account: &ServiceAccount) -> bool {
    account.annotations().keys().any(|key| !key.contains("helm.sh/")) || account.image_pull_secrets.is_some()
}

fn without(mut object: Value, keys: &[&str]) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, value| {
            !keys.contains(&&**key) && !DEFAULTS.iter().any(|(name, default)| key == name && value == default)
        });
    }
    object
}

fn redpanda(chart: &Chart, has_auth: bool, plan: &mut Plan) -> Value {
    let mut container = json!(chart.container);
    let replaced = [
        ("lifecycle", "Quorate turns maintenance mode on and off"),
        ("startupProbe", "It is not needed without a liveness probe"),
        ("livenessProbe", "It could restart a broker while Quorate is disrupting another"),
        ("readinessProbe", "A Pod is ready once its Kafka port is open"),
    ];
    for (field, why) in replaced.iter().filter(|(field, _)| container.get(field).is_some()) {
        plan.drop_setting(format!("the {field} of the container {CONTAINER}"), *why);
    }
    container = without(container, &replaced.map(|(field, _)| field));
    container = without(container, &["image", "command", "resources"]);

    let mut flags = command_line(chart.container).into_iter().skip(START.len());
    let mut args = Vec::new();
    while let Some(flag) = flags.next() {
        match flag {
            "--advertise-rpc-addr" => _ = flags.next(),
            _ if flag.starts_with("--advertise-rpc-addr=") => {}
            _ => args.push(flag),
        }
    }
    let is_generated = |name: &str| {
        name == "REDPANDA_SEEDS"
            || (has_auth && ["RPK_USER", "RPK_PASS", "RP_BOOTSTRAP_USER"].contains(&name))
    };
    let env: Vec<_> =
        chart.container.env.iter().flatten().filter(|variable| !is_generated(&variable.name)).collect();
    let generated = [CONFIG, BASE_CONFIG, DATA_VOLUME, "lifecycle-scripts", "kube-api-access"];
    let mounts = chart.container.volume_mounts.iter().flatten();
    let mounts: Vec<_> = mounts.filter(|mount| !generated.contains(&&*mount.name)).collect();
    (container["args"], container["env"], container["volumeMounts"]) =
        (json!(args), json!(env), json!(mounts));
    if let Some(port) = chart.kafka().map(|listener| &listener["port"]).filter(|port| **port != KAFKA.1) {
        container["readinessProbe"] = json!({"tcpSocket": {"port": port}});
    }
    if container["securityContext"]["privileged"] == true {
        container["securityContext"]["allowPrivilegeEscalation"] = json!(true);
    }
    container
}

/// The chart's tuning container reads `redpanda.yaml`, which Quorate's own init container has put in place by then.
fn other(container: &Container, pods: &[Pod]) -> Value {
    let mut translated = Container { image: image(pods, container).cloned(), ..container.clone() };
    for mount in translated.volume_mounts.iter_mut().flatten().filter(|mount| mount.name == BASE_CONFIG) {
        mount.name = CONFIG.into();
    }
    without(json!(translated), &[])
}

/// The old labels stay, since Services, policies and affinities select by them.
fn metadata(observed: &Observed) -> Value {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let meta = set.spec.as_ref().and_then(|spec| spec.template.metadata.clone()).unwrap_or_default();
    let selectors = || objects.services.iter().filter_map(|service| service.spec.as_ref()?.selector.as_ref());
    let mut labels = meta.labels.unwrap_or_default();
    let is_selected = |key: &str| selectors().any(|selector| selector.contains_key(key));
    let is_helms = |key: &str| ["helm.sh/chart", MANAGED_BY_LABEL].contains(&key);
    labels.retain(|key, _| key != NAME_LABEL && (!is_helms(key) || is_selected(key)));
    let mut annotations = meta.annotations.unwrap_or_default();
    annotations.retain(|key, value| {
        // One that differs on a Pod would make it outdated.
        objects.pods.iter().all(|pod| pod.annotations().get(key).is_none_or(|live| live == value))
            && !["config.redpanda.com/checksum", "kubectl.kubernetes.io/restartedAt"].contains(&key.as_str())
    });
    json!({"labels": labels, "annotations": annotations})
}
