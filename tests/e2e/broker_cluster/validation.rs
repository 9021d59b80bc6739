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
        (
            with("auth", json!({"enabled": false, "secretRef": {"name": "a"}})),
            "spec.auth.secretRef",
            "no effect",
        ),
        (with("tls", json!({"peer": {"managed": {}, "plaintext": {}}})), "spec.tls.peer", "only one"),
        (with("expose", json!({"hosts": ["{node}.example.com"]})), "spec.expose.hosts", "DNS name"),
        (with("expose", json!({"hosts": ["a.example.com:9094"]})), "spec.expose.hosts", "no scheme or port"),
        (
            with("rackAwareness", json!({"nodeLabel": "a b"})),
            "spec.rackAwareness.nodeLabel",
            "name of a label",
        ),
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
        with(
            "expose",
            json!({"hosts": ["{pod}.example.com", "kafka-{pod}.Example.com.", "*.example.com", "fd00::1"]}),
        ),
        json!({"image": "example.com:5000/redpanda:v25.2.1"}),
        json!({"version": "25.3.1-rc1", "replicas": 0, "pools": [pool("a")]}),
    ] {
        dry_run("demo", spec).await.unwrap();
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_formed_cluster_cannot_be_opened_or_locked_by_an_edit() -> Result<()> {
    let ns = Namespace::new().await?;
    let (plain, managed) = (json!({"plaintext": {}}), json!({"managed": {"duration": "30d"}}));
    for (name, version) in [("old", 1), ("new", 2)] {
        let metadata = json!({"name": name, "annotations": {"quorate.io/paused": "true"}});
        let spec = json!({"version": "25.2.1"});
        ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster", "metadata": metadata, "spec": spec}))?;
        let patch = |flag, patch: Value| {
            ns.kubectl(&format!("patch brokercluster {name} {flag} --type=merge --patch={patch}"))
        };
        patch("--subresource=status", json!({"status": {"clusterUUID": "a", "defaultsVersion": version}}))?;
        for (spec, suits) in [
            (json!({"tls": {"client": plain}}), [true, false]),
            (json!({"tls": {"peer": plain}}), [true, false]),
            (json!({"tls": {"client": managed}}), [false, true]),
            (json!({"tls": {"peer": managed}}), [false, true]),
            (json!({"auth": {"enabled": false}}), [true, false]),
            (json!({"auth": {}}), [false, true]),
            (
                json!({"auth": {"secretRef": {"name": "own"}}, "tls": {"kafka": {"secretRef": {"name": "own"}}}}),
                [true, true],
            ),
        ] {
            match patch("--dry-run=server", json!({"spec": spec})) {
                Ok(_) => assert!(suits[version - 1], "{name} takes {spec}"),
                Err(error) => assert!(
                    !suits[version - 1] && format!("{error:#}").contains("once the cluster has formed"),
                    "{error:#}"
                ),
            }
        }
        // A mistyped Secret can be taken back, but authentication stays as the cluster was created.
        patch("--dry-run=none", json!({"spec": {"auth": {"secretRef": {"name": "typo"}}}}))?;
        let off = patch("--dry-run=server", json!({"spec": {"auth": {"enabled": false, "secretRef": null}}}));
        assert_eq!(off.is_ok(), version == 1);
        patch("--dry-run=server", json!({"spec": {"auth": null}}))?;
    }
    Ok(())
}
