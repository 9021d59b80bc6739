//! What a user who writes Brokers by hand must provide: a Service, configuration and a Pod template.

use anyhow::Result;
use quorate_redpanda::{ADMIN_PORT, RPC_PORT};
use serde_json::{Value, json};

use super::{DATA, fast_health_properties, image, is_stand_in};
use crate::Namespace;

/// The volume that the Pod template mounts, and that a claim must back.
pub const DATA_VOLUME: &str = "datadir";
const KAFKA_PORT: u16 = 9093;

pub struct Handwritten<'a> {
    ns: &'a Namespace,
    cluster: String,
    /// The `redpanda` section of `redpanda.yaml`.
    pub node: Value,
    /// `.bootstrap.yaml`.
    pub properties: Value,
}

impl<'a> Handwritten<'a> {
    /// The Pods `<cluster>-0` and onwards are its `founders`. Any other Pod joins them.
    pub fn new(ns: &'a Namespace, cluster: &str, founders: u32) -> Self {
        let mut this =
            Self { ns, cluster: cluster.into(), node: Value::Null, properties: fast_health_properties() };
        let any = if ns.lab.config().ip_family == xtask::lab::IpFamily::V6 { "::" } else { "0.0.0.0" };
        let seed =
            |index| json!({"host": {"address": this.host(&format!("{cluster}-{index}")), "port": RPC_PORT}});
        this.node = json!({
            "data_directory": DATA,
            "empty_seed_starts_cluster": false,
            "seed_servers": (0..founders).map(seed).collect::<Value>(),
            "rpc_server": {"address": any, "port": RPC_PORT},
            "kafka_api": [{"name": "internal", "address": any, "port": KAFKA_PORT}],
            "admin": [{"name": "internal", "address": any, "port": ADMIN_PORT}],
        });
        this
    }

    pub fn host(&self, pod: &str) -> String {
        format!("{pod}.{}.{}.svc.{}.", self.cluster, self.ns.name, self.ns.lab.config().domain)
    }

    /// Applies the headless Service and the ConfigMap, both named after the cluster.
    pub fn apply(&self) -> Result<()> {
        let rpk = json!({"kafka_api": {"brokers": [format!("localhost:{KAFKA_PORT}")]}});
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": self.cluster},
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": self.labels()},
        });
        let config = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.cluster},
            "data": {
                "redpanda.yaml": json!({"redpanda": self.node, "rpk": rpk}).to_string(),
                ".bootstrap.yaml": self.properties.to_string(),
            },
        });
        self.ns.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [service, config]}))
    }

    /// One template for every broker. It has no hostname, and no volume called [`DATA_VOLUME`].
    pub fn pod_template(&self) -> Value {
        let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let config = json!({"name": "config", "mountPath": "/etc/redpanda"});
        let host = self.host("$(POD)");
        let mut template = json!({
            "metadata": {"labels": self.labels()},
            "spec": {
                "subdomain": self.cluster,
                "automountServiceAccountToken": false,
                "securityContext": {
                    "runAsNonRoot": true, "runAsUser": 101, "fsGroup": 101,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "initContainers": [{
                    "name": "configure", "image": image(), "securityContext": restricted,
                    "command": ["cp", "-L", "/source/redpanda.yaml", "/source/.bootstrap.yaml", "/etc/redpanda/"],
                    "volumeMounts": [config, {"name": "source", "mountPath": "/source"}],
                }],
                "containers": [{
                    "name": "redpanda", "image": image(), "securityContext": restricted,
                    "command": ["rpk", "redpanda", "start", "--mode=dev-container", "--smp=1"],
                    "args": [
                        format!("--advertise-rpc-addr={host}:{RPC_PORT}"),
                        format!("--advertise-kafka-addr=internal://{host}:{KAFKA_PORT}"),
                    ],
                    "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
                    "readinessProbe": {"tcpSocket": {"port": KAFKA_PORT}, "periodSeconds": 1},
                    "volumeMounts": [config, {"name": DATA_VOLUME, "mountPath": DATA}],
                }],
                "volumes": [{"name": "config", "emptyDir": {}}, {"name": "source", "configMap": {"name": self.cluster}}],
            },
        });
        // Starting a container is the most expensive thing that a test does, and only the real rpk replaces its files.
        if is_stand_in() {
            let file = |name| json!({"name": "source", "subPath": name, "mountPath": format!("/etc/redpanda/{name}")});
            if let Some(mounts) = template["spec"]["containers"][0]["volumeMounts"].as_array_mut() {
                mounts.extend(["redpanda.yaml", ".bootstrap.yaml"].map(file));
            }
            template["spec"]["initContainers"] = json!([]);
        }
        template
    }

    pub fn claim_spec() -> Value {
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    }

    /// Makes a Pod and its claim, `datadir-<pod>`, that nothing owns.
    pub fn start_bare(&self, name: &str) -> Result<()> {
        let claim_name = format!("{DATA_VOLUME}-{name}");
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim_name}, "spec": Self::claim_spec(),
        });
        let mut pod = self.pod_template();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        (pod["metadata"]["name"], pod["spec"]["hostname"]) = (name.into(), name.into());
        if let Some(volumes) = pod["spec"]["volumes"].as_array_mut() {
            volumes.push(json!({"name": DATA_VOLUME, "persistentVolumeClaim": {"claimName": claim_name}}));
        }
        self.ns.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [claim, pod]}))
    }

    /// Not the controller's labels, so that a Pod can be adopted without having them.
    fn labels(&self) -> Value {
        json!({"redpanda": self.cluster})
    }
}
