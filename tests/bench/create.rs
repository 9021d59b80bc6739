//! From `kubectl apply` to three serving voters: by Quorate, and with the same objects applied by hand.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use quorate_core::names;
use quorate_tests::{Cluster, Namespace, eventually};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::results::Results;

const BY_QUORATE: &str = "Create: three voters serve, by Quorate";
const BY_HAND: &str = "Create: three voters serve, by hand";
const LIMIT: f64 = 1.5;

const MEMBERS: [&str; 3] = ["db-0", "db-1", "db-2"];

pub async fn measure(runs: u8, results: &mut Results) -> Result<()> {
    for _ in 0..runs {
        let db = Cluster::within(Namespace::new().await?, "db");
        let start = Instant::now();
        db.apply(json!({}))?;
        // Quorate's cluster counts only once its status says so, which is after its members are sealed.
        db.until("three serving voters", |status| status.ready_members == 3).await?;
        results.add(BY_QUORATE, None, start.elapsed());
        db.ready().await?;
        results.add("Create: Ready, by Quorate", None, start.elapsed());

        let objects = db.ns.kubectl("get services,pvc,pods --output=json")?;
        db.ns.delete_and_wait()?;
        // In a namespace of its own, or DNS would still hold the first one's answers.
        let copy = Cluster::within(Namespace::new().await?, "db");
        let objects = serde_json::from_str(&objects.replace(&db.ns.name, &copy.ns.name))?;
        results.add(BY_HAND, None, by_hand(&copy, objects).await?);
        copy.ns.delete_and_wait()?;
    }
    results.add_ratio("Quorate over by hand", [BY_QUORATE, BY_HAND], LIMIT);
    Ok(())
}

async fn by_hand(copy: &Cluster, mut list: Value) -> Result<Duration> {
    let peers =
        MEMBERS.map(|member| format!("{member}=https://{member}.{}.svc:2380", copy.ns.name)).join(",");
    for object in list["items"].as_array_mut().context("kubectl gave no list")? {
        strip_server_fields(object, &peers).context("kubectl gave an unexpected object")?;
    }
    let issued = rcgen::generate_simple_self_signed([format!("*.{}.svc", copy.ns.name)])?;
    let (certificate, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
    let files = json!({"ca.crt": certificate, "tls.crt": certificate, "tls.key": key});
    copy.ns.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db-peer-tls"}, "stringData": files}))?;

    let start = Instant::now();
    copy.ns.kubectl_with("create --filename=-", &list.to_string())?;
    let serves = |member| eventually("a read", async move || Ok(copy.etcd(member).await?.read().await?));
    try_join_all(MEMBERS.map(serves)).await?;
    Ok(start.elapsed())
}

/// Removes the fields that Kubernetes filled in, and sets the annotations with which a Pod bootstraps a new cluster.
fn strip_server_fields(object: &mut Value, peers: &str) -> Option<()> {
    let annotations = json!({names::INITIAL_CLUSTER: peers, names::INITIAL_CLUSTER_STATE: "new"});
    let metadata = json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"], "annotations": annotations});
    let fields = object.as_object_mut()?;
    fields.remove("status");
    fields.insert("metadata".into(), metadata);
    if let Some(spec) = fields.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, value| {
            !["nodeName", "volumeName", "clusterIPs"].contains(&key.as_str())
                && (key != "clusterIP" || value == "None")
        });
    }
    Some(())
}
