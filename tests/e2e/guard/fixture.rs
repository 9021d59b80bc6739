//! An etcd cluster that exists only in the API server: it is paused, and its Pods say what a test has them say.
//! Its status lists no member, so the guard sees what it would with no controller installed.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams, PostParams};

use super::user::User;
use crate::prelude::*;

pub struct Fixture {
    pub db: Cluster,
    pub alice: User,
}

/// A Pod that no kubelet will run, and that is removed as soon as it is deleted.
pub fn pod(name: &str, labels: Value) -> Value {
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "schedulerName": "nobody",
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "etcd", "image": "none", "securityContext": security}],
        },
    })
}

fn labels(member: &str) -> Value {
    json!({"app.kubernetes.io/name": "etcd", "quorate.io/cluster": "db", "quorate.io/member": member, "quorate.io/voter": "true"})
}

impl Fixture {
    pub async fn new(replicas: usize) -> Result<Self> {
        let fixture = Self::empty(replicas).await?;
        for serial in 0..replicas {
            fixture.add_member(&format!("db-{serial}"), None).await?;
        }
        Ok(fixture)
    }

    pub async fn empty(replicas: usize) -> Result<Self> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let mut manifest = db.manifest(json!({"replicas": replicas}));
        manifest["metadata"]["annotations"] = json!({"quorate.io/paused": "true"});
        db.ns.api::<EtcdCluster>().create(&PostParams::default(), &serde_json::from_value(manifest)?).await?;
        Ok(Self { alice: User::alice(&db.ns).await?, db })
    }

    pub async fn add_member(&self, member: &str, node: Option<&str>) -> Result<()> {
        let mut pod = pod(member, labels(member));
        pod["spec"]["nodeName"] = json!(node);
        self.run(pod).await
    }

    pub async fn run(&self, pod: Value) -> Result<()> {
        let pod =
            self.db.ns.api::<Pod>().create(&PostParams::default(), &serde_json::from_value(pod)?).await?;
        self.set_ready(&pod.name_any(), true).await
    }

    pub async fn set_ready(&self, pod: &str, is_ready: bool) -> Result<()> {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let patch = Patch::Merge(json!({"status": {"phase": "Running", "conditions": [ready]}}));
        Ok(self.db.ns.api::<Pod>().patch_status(pod, &PatchParams::default(), &patch).await.map(drop)?)
    }

    pub fn claim(&self, member: &str) -> Result<()> {
        self.db.ns.apply(&json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": format!("data-{member}"), "labels": labels(member)},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
        }))
    }
}

/// The Pod that the guard has reserved the cluster's slot for.
pub async fn reserved(db: &Cluster) -> Result<Option<String>> {
    let status = db.ns.api::<EtcdCluster>().get(&db.name).await?.status;
    Ok(status.and_then(|status| status.reservation).map(|reservation| reservation.pod))
}

/// Shortens the reservation to this many seconds, to save time. Returns when it now ends.
pub async fn shorten_reservation(db: &Cluster, seconds: i64) -> Result<Timestamp> {
    let expires = db.status().await?.reservation.context("nothing is reserved")?.expires.0;
    ensure!(expires <= Timestamp::now() + SignedDuration::from_secs(20), "it would last until {expires}");
    let sooner = Timestamp::from_second(Timestamp::now().as_second() + seconds)?.min(expires);
    let patch = Patch::Merge(json!({"status": {"reservation": {"expires": sooner}}}));
    db.ns.api::<EtcdCluster>().patch_status(&db.name, &PatchParams::default(), &patch).await?;
    Ok(sooner)
}
