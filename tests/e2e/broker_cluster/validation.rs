//! The API server alone refuses bad specs.

use kube::api::{ApiResource, DynamicObject, PostParams};
use quorate_core::broker_cluster::BrokerCluster;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn bad_specs_are_refused_by_field_and_ordinary_ones_pass() -> Result<()> {
    let ns = Namespace::new().await?;
    let resource = ApiResource::erase::<BrokerCluster>(&());
    let api = kube::Api::<DynamicObject>::namespaced_with(ns.client.clone(), &ns.name, &resource);
    let dry_run = async |name: &str, spec: Value| {
        let object = DynamicObject::new(name, &resource).data(json!({"spec": spec}));
        api.create(&PostParams { dry_run: true, ..PostParams::default() }, &object)
            .await
            .map_err(|error| error.to_string())
    };
    let with = |field: &str, value: Value| json!({"version": "25.2.1", field: value});
    let pool = |name: &str| json!({"name": name, "replicas": 1});
    for (spec, field, why) in [
        (json!({}), "spec.version", "is required"),
        (json!({"image": "example.com:5000/redpanda"}), "spec.version", "is required"),
        (json!({"version": "latest"}), "spec.version", "such as 25.2.1"),
        (json!({"image": "https://example.com/redpanda:v1"}), "spec.image", "image reference"),
        (with("replicas", json!(0)), "spec.replicas", "last broker"),
        (with("replicas", json!(65)), "spec.replicas", "less than or equal to 64"),
        (with("storage", json!({"size": "1Mi"})), "spec.storage.size", "at least 128Mi"),
        (with("pools", json!([pool("a"), pool("a")])), "spec.pools[1]", "Duplicate"),
        (with("pools", json!([pool("Big")])), "spec.pools[0].name", "lowercase"),
        (with("auth", json!({"secretRef": {"name": "A B"}})), "spec.auth.secretRef.name", "name of a Secret"),
        (with("clusterDomain", json!("a b")), "spec.clusterDomain", "DNS domain"),
    ] {
        let refusal = dry_run("demo", spec.clone()).await.unwrap_err();
        assert!(refusal.contains(field) && refusal.contains(why), "{spec}: {refusal}");
    }
    for (name, why) in [(&*"a".repeat(41), "at most 40"), ("a.b", "no dots")] {
        assert!(dry_run(name, with("replicas", json!(1))).await.unwrap_err().contains(why));
    }
    for spec in [
        json!({"version": "v25.2.1"}),
        json!({"image": "example.com:5000/redpanda:v25.2.1"}),
        json!({"version": "25.3.1-rc1", "replicas": 0, "pools": [pool("a")]}),
    ] {
        dry_run("demo", spec).await.unwrap();
    }
    Ok(())
}
