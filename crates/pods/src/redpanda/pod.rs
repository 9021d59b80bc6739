//! A broker's Pod template.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use quorate_core::broker::{PodTemplate, names};
use quorate_core::broker_cluster::{BrokerClusterSpec, Pool};
use quorate_core::names::{CLIENT_CA, PEER_CA};
use serde_json::{Value, json};

use super::context::{Advertised, Edition, RenderContext};
use super::names::{ADMIN, BOOTSTRAP_KEY, CONTAINER, DATA_PATH, DATA_VOLUME, EXTERNAL, KAFKA, RPC, tls_path};
use super::{
    listeners::client_port, listeners::http_ports, node_config, overlays::Overlays, sizing::Sizing,
    start::Start,
};
use crate::{overlay, security::Ids};

const REPOSITORY: &str = "docker.redpanda.com/redpandadata/redpanda";
const USER: i64 = 101;
/// Holds `redpanda.yaml`, so that a Pod's configuration always matches its revision.
const NODE_CONFIG: &str = "quorate.io/node-config";
/// How long a deleted Pod keeps running, so that the broker controller can move its leaderships away.
const DRAIN_SECONDS: u8 = 10;

pub fn template(context: &RenderContext, pool: Option<&Pool>, pod: &str) -> Result<PodTemplateSpec, String> {
    let overlays = Overlays::of(context.spec(), pool, pod);
    let sizing = Sizing::of(context, pool, &overlays);
    let file = node_config::render(context, pod, &overlays, &sizing)?;
    let config = format!("{file:#}\n");
    // A rack in the spec wins over the node's.
    let rack_label = context.effective.rack_label.as_deref().filter(|_| file["redpanda"]["rack"].is_null());
    let has_kafka_client = file.get("schema_registry_client").or(file.get("pandaproxy_client")).is_some();
    let annotations = [
        (NODE_CONFIG, Some(&*config)),
        (names::RACK_LABEL, rack_label),
        (PEER_CA, context.peer_ca),
        (CLIENT_CA, context.client_ca.filter(|_| has_kafka_client)),
    ];
    let annotations: BTreeMap<_, _> =
        annotations.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let start = Start::of(context, pod, &file, rack_label.is_some());
    let spec = spec(context, start, &sizing, &overlays.container(), &image(context.spec())?);
    let mut base = json!({"metadata": {"annotations": annotations}, "spec": spec});
    if context.external.is_some() {
        base["metadata"]["labels"] = json!({names::POD_LABEL: pod});
    }
    let template = overlay::apply("podTemplate", &base, &overlays.pod_template, CONTAINER)?;
    let annotations = template.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
    if annotations.and_then(|annotations| annotations.get(NODE_CONFIG)) != Some(&config) {
        return Err(format!("podTemplate must not change the annotation {NODE_CONFIG}; use spec.config"));
    }
    Ok(template)
}

/// Reads the founders from the annotations of a Pod or a Pod template.
pub fn founders(annotations: &BTreeMap<String, String>) -> Option<Vec<String>> {
    let config: Value = serde_json::from_str(annotations.get(NODE_CONFIG)?).ok()?;
    let name = |seed: &Value| Some(seed["host"]["address"].as_str()?.split('.').next()?.into());
    config["redpanda"]["seed_servers"].as_array()?.iter().map(name).collect()
}

/// Reads what a broker advertises outside Kubernetes from the annotations of a Pod or a Pod template.
pub fn advertised(annotations: &BTreeMap<String, String>) -> Option<Advertised> {
    let config: Value = serde_json::from_str(annotations.get(NODE_CONFIG)?).ok()?;
    let listener =
        config["redpanda"]["advertised_kafka_api"].as_array()?.iter().find(|it| it["name"] == EXTERNAL.0)?;
    Some(Advertised {
        host: listener["address"].as_str()?.into(),
        port: listener["port"].as_u64()?.try_into().ok()?,
    })
}

/// The image of Redpanda's container.
pub fn image_of(template: &PodTemplate) -> Option<String> {
    let spec = json!(template.spec);
    let container = spec["containers"].as_array()?.iter().find(|container| container["name"] == CONTAINER)?;
    Some(container["image"].as_str()?.into())
}

/// `own` is the user's part of Redpanda's container.
fn spec(context: &RenderContext, start: Start, sizing: &Sizing, own: &Value, image: &str) -> Value {
    let unprivileged = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let config = json!({"name": "config", "mountPath": "/etc/redpanda"});
    let sources = json!([
        {"downwardAPI": {"items": [
            {"path": "redpanda.yaml", "fieldRef": {"fieldPath": format!("metadata.annotations['{NODE_CONFIG}']")}},
        ]}},
        {"configMap": {"name": context.config_map(), "items": [{"key": BOOTSTRAP_KEY, "path": ".bootstrap.yaml"}]}},
    ]);
    let mut volumes = vec![
        json!({"name": "config", "emptyDir": {}}),
        json!({"name": "base-config", "projected": {"sources": sources}}),
    ];
    let mut mounts = vec![config.clone(), json!({"name": DATA_VOLUME, "mountPath": DATA_PATH})];
    for (listener, secret, _) in context.secured_listeners() {
        let name = format!("tls-{listener}");
        volumes.push(json!({"name": name, "secret": {"secretName": secret, "defaultMode": 0o440}}));
        mounts.push(json!({"name": name, "mountPath": tls_path(listener), "readOnly": true}));
    }
    let spread = |key| {
        let selector = json!({"matchLabels": names::selector(context.name)});
        json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector})
    };
    let resources = &sizing.resources;
    let kafka = (KAFKA.0, client_port(context));
    let ports = [kafka, ADMIN, RPC]
        .into_iter()
        .chain(context.external.map(|_| EXTERNAL))
        .chain(http_ports(context.spec()));
    let ports: Value = ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    // A hook takes only one handler.
    let has_own_hook = ["exec", "httpGet", "tcpSocket"]
        .iter()
        .any(|handler| own["lifecycle"]["preStop"][handler].is_object());
    let drain = json!({"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}});
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 90,
        "securityContext": Ids::of(USER).pod_context(),
        "topologySpreadConstraints": [spread("kubernetes.io/hostname"), spread("topology.kubernetes.io/zone")],
        // rpk writes its configuration back, so it needs a copy.
        "initContainers": [{
            "name": "config",
            "image": image,
            "command": ["cp", "-L", "/etc/quorate/redpanda.yaml", "/etc/quorate/.bootstrap.yaml", "/etc/redpanda/"],
            "resources": resources,
            "securityContext": unprivileged,
            "volumeMounts": [config, {"name": "base-config", "mountPath": "/etc/quorate", "readOnly": true}],
        }],
        "containers": [{
            "name": CONTAINER,
            "image": image,
            "command": start.command,
            "env": start.variables,
            "ports": ports,
            "lifecycle": (context.edition == Edition::Current && !has_own_hook).then_some(drain),
            // The Kafka port opens last. There is no liveness probe: it would bypass the disruption slot.
            "readinessProbe": {"tcpSocket": {"port": kafka.1}, "periodSeconds": 2},
            "resources": resources,
            "securityContext": unprivileged,
            "volumeMounts": mounts,
        }],
        "volumes": volumes,
    })
}

fn image(spec: &BrokerClusterSpec) -> Result<String, String> {
    let image = spec.image.as_deref().unwrap_or(REPOSITORY);
    let Some(version) = spec.version.as_deref().map(|version| version.trim_start_matches('v')) else {
        return Ok(image.into());
    };
    let Some((_, pin)) = image.rsplit('/').next().and_then(|name| name.split_once([':', '@'])) else {
        return Ok(format!("{image}:v{version}"));
    };
    match pin.trim_start_matches('v').strip_prefix(version) {
        Some(rest) if rest.is_empty() || rest.starts_with(['-', '@']) => Ok(image.into()),
        _ => Err(format!(
            "spec.version {version} would have no effect, because spec.image is pinned to {pin}; remove one of the two"
        )),
    }
}
