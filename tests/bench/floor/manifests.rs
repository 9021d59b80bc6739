//! The least that Kubernetes needs to run a member: a Service for its peers, a claim and a Pod.

use anyhow::Result;
use quorate_core::{names, template};
use quorate_tests::Namespace;
use serde_json::{Value, json};
use xtask::lab::EtcdRelease;

pub const SECRET: &str = "tls";
pub const CLIENT_SERVICE: &str = "db-client";
/// The label that the client Service selects.
pub const SERVES: &str = "serves";
/// The file, at the top of the volume, that [`Manifests::restoring_pod`] restores.
pub const SNAPSHOT: &str = "snapshot.db";

pub struct Manifests {
    namespace: String,
    image: String,
    has_client_tls: bool,
}

pub fn client_service() -> Value {
    let spec = json!({"selector": {SERVES: "true"}, "ports": [{"port": names::CLIENT_PORT}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": CLIENT_SERVICE}, "spec": spec})
}

pub fn service(member: &str) -> Value {
    let spec = json!({"selector": {"member": member}, "publishNotReadyAddresses": true, "ports": [{"port": names::PEER_PORT}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": member}, "spec": spec})
}

pub fn claim(member: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": names::claim(member)}, "spec": spec})
}

impl Manifests {
    pub fn new(ns: &Namespace, has_client_tls: bool) -> Result<Self> {
        let image = format!("{}:v{}", template::defaults().image, EtcdRelease::DEFAULT.version()?);
        Ok(Self { namespace: ns.name.clone(), image, has_client_tls })
    }

    pub fn peer_url(&self, member: &str) -> String {
        format!("https://{member}.{}.svc:2380", self.namespace)
    }

    pub fn pod(&self, member: &str, members: &[String], flags: &[&str]) -> Value {
        let scheme = if self.has_client_tls { "https" } else { "http" };
        let mut command = vec![
            "etcd".into(),
            format!("--listen-client-urls={scheme}://0.0.0.0:2379"),
            format!("--advertise-client-urls={scheme}://{member}.{}.svc:2379", self.namespace),
            "--listen-peer-urls=https://0.0.0.0:2380".into(),
            "--listen-metrics-urls=http://0.0.0.0:2381".into(),
            "--peer-skip-client-san-verification".into(),
        ];
        for prefix in ["peer-"].into_iter().chain(self.has_client_tls.then_some("")) {
            let files = ["cert-file=/tls/tls.crt", "key-file=/tls/tls.key", "trusted-ca-file=/tls/ca.crt"];
            command.extend(files.into_iter().chain(["client-cert-auth"]).map(|it| format!("--{prefix}{it}")));
        }
        command
            .extend(self.identity(member, members).into_iter().chain(flags.iter().map(ToString::to_string)));
        let mut etcd = self.container("etcd", command);
        etcd["readinessProbe"] = json!({"httpGet": {"path": "/readyz", "port": 2381}, "periodSeconds": 1});
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": member, "labels": {"member": member, SERVES: "true"}},
            "spec": {
                "containers": [etcd],
                "automountServiceAccountToken": false,
                "securityContext": {"runAsUser": 65532, "fsGroup": 65532, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "volumes": [
                    {"name": "data", "persistentVolumeClaim": {"claimName": names::claim(member)}},
                    {"name": "tls", "secret": {"secretName": SECRET}},
                ],
            },
        })
    }

    /// A cluster of one, which first restores [`SNAPSHOT`].
    pub fn restoring_pod(&self, member: &str) -> Value {
        let restore = format!(
            "etcdutl snapshot restore /data/{SNAPSHOT} --skip-hash-check --bump-revision=1000000000 --mark-compacted"
        );
        let command = restore.split(' ').map(Into::into).chain(self.identity(member, &[member.into()]));
        let mut pod = self.pod(member, &[member.into()], &[]);
        pod["spec"]["initContainers"] = json!([self.container("restore", command.collect())]);
        pod
    }

    fn identity(&self, member: &str, members: &[String]) -> [String; 4] {
        let peers: Vec<_> = members.iter().map(|it| format!("{it}={}", self.peer_url(it))).collect();
        [
            format!("--name={member}"),
            "--data-dir=/data/etcd".into(),
            format!("--initial-advertise-peer-urls={}", self.peer_url(member)),
            format!("--initial-cluster={}", peers.join(",")),
        ]
    }

    fn container(&self, name: &str, command: Vec<String>) -> Value {
        json!({
            "name": name, "image": self.image, "command": command,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}],
        })
    }
}
