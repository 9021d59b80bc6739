//! Pods and Secrets that are not Quorate's.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client, api::PostParams};
use serde_json::{from_value, json};

use super::tenants::add_namespace;

const EACH: usize = 10_000;
const NAMESPACE: &str = "foreign";

/// Half of them are labelled as another operator's etcd. The Pods are never scheduled.
pub async fn create(client: &Client) -> Result<()> {
    add_namespace(client, NAMESPACE).await?;
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    let create = async |serial: usize| {
        let labels = json!({"app.kubernetes.io/name": if serial.is_multiple_of(2) { "etcd" } else { "web" }});
        let metadata = json!({"name": format!("other-{serial}"), "labels": labels});
        let spec = json!({"schedulerName": "none", "containers": [{"name": "main", "image": "other"}]});
        let (params, data) = (PostParams::default(), json!({"key": "x".repeat(2048)}));
        pods.create(&params, &from_value(json!({"metadata": metadata, "spec": spec}))?).await?;
        secrets.create(&params, &from_value(json!({"metadata": metadata, "stringData": data}))?).await?;
        Ok(())
    };
    stream::iter(0..EACH).map(Ok).try_for_each_concurrent(8, create).await
}
