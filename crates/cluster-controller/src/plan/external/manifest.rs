//! A member's static Pod.

use std::net::Ipv4Addr;

use quorate_core::{PodTemplate, external, names};
use serde_json::{Value, json};

use super::config::Config;
use crate::plan::facts::Facts;

/// Beside a configuration file etcd ignores this flag, and it shows which manifest the process came from.
pub fn marker(template: &PodTemplate) -> String {
    // No more than the manifest uses, so that other edits restart nothing.
    let used = json!([template.image, template.resources, template.version.health_paths()]);
    format!("--name=revision-{}", quorate_pki::short_hash(used.to_string()))
}

pub fn render(facts: &Facts, template: &PodTemplate, config: &Config, address: Ipv4Addr) -> Value {
    let root = external::directory(facts.namespace, facts.name);
    let data = format!("{root}/{}", external::DATA);
    let (live, ready) = template.version.health_paths();
    let probe = |path: &str, period: i32, failures: i32| {
        json!({
            "httpGet": {"host": address, "port": names::METRICS_PORT, "path": path},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": external::member(facts.name, address),
            "namespace": facts.namespace,
            // Not the cluster's selector: a mirror Pod is nothing that Quorate could restart or protect.
            "labels": {"app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": facts.name},
        },
        "spec": {
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            "priority": 2_000_001_000,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 10,
            // The kubelet makes the data folder as root.
            "securityContext": {"runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": names::ETCD_CONTAINER,
                "image": template.image,
                "command": ["etcd", format!("--config-file={root}/{}", config.file_name), marker(template)],
                // A dump of goroutines would push the cause of a panic out of the container's last message.
                "env": [{"name": "GOTRACEBACK", "value": "none"}],
                "resources": template.resources,
                "volumeMounts": [
                    {"name": "files", "mountPath": root, "readOnly": true},
                    {"name": "data", "mountPath": data},
                ],
                "startupProbe": probe(live, 1, i32::MAX),
                "livenessProbe": probe(live, 10, 30),
                "readinessProbe": probe(ready, 1, 3),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
            "volumes": [
                {"name": "files", "hostPath": {"path": root, "type": "Directory"}},
                {"name": "data", "hostPath": {"path": data, "type": "DirectoryOrCreate"}},
            ],
        },
    })
}
