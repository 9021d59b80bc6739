//! The API server alone refuses bad specs.

use kube::api::{ApiResource, DynamicObject, PostParams};

use crate::prelude::*;

async fn dry_run(ns: &Namespace, name: &str, spec: &Value) -> Result<Value, String> {
    let object = json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": name}, "spec": spec});
    let api = kube::Api::<DynamicObject>::namespaced_with(
        ns.client.clone(),
        &ns.name,
        &ApiResource::erase::<EtcdCluster>(&()),
    );
    let params = PostParams { dry_run: true, ..PostParams::default() };
    match api.create(&params, &serde_json::from_value(object).unwrap()).await {
        Ok(stored) => Ok(json!(stored)),
        Err(kube::Error::Api(status)) => Err(status.message),
        Err(other) => panic!("{other}"),
    }
}

fn restore(source: Value, storage: Value) -> Value {
    json!({"bootstrap": {"restore": {"source": source}}, "storage": storage})
}

#[test]
#[ignore = "needs the lab"]
fn the_chart_refuses_values_that_would_install_something_else() -> Result<()> {
    let lab = xtask::lab::Lab::current()?;
    for (value, named) in
        [("namespace=a", "namespace"), ("image.registry=", "registry"), ("namespaces={A_B}", "A_B")]
    {
        let mut helm = lab.command("helm");
        helm.args(["template", "--set", value]).arg(xtask::workspace::root().join("deploy/helm/quorate"));
        let refusal = helm.read().unwrap_err().to_string();
        assert!(refusal.split_once("Error").unwrap().1.contains(named), "{refusal}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn bad_specs_are_refused_by_field() -> Result<()> {
    let ns = Namespace::new().await?;
    let args = |args: &[&str]| json!({"options": {"extraArgs": args}});
    let labels = |labels: Value| json!({"additionalMetadata": {"labels": labels}});
    let client = |client: Value| json!({"tls": {"client": client}});
    let spread = json!({"topologyKey": "a", "maxSkew": 0, "whenUnsatisfiable": "DoNotSchedule"});
    for (spec, field, why) in [
        (json!({"replicas": 10}), "spec.replicas", "less than or equal to 9"),
        (json!({"replicas": -1}), "spec.replicas", "greater than or equal to 0"),
        (json!({"version": "3.3.27"}), "spec.version", "3.4 to 3.7"),
        (json!({"version": "3.8.0"}), "spec.version", "3.4 to 3.7"),
        (json!({"version": "3.6"}), "spec.version", "such as 3.6.4"),
        (json!({"version": "latest"}), "spec.version", "such as 3.6.4"),
        (json!({"image": "https://example.com/etcd"}), "spec.image", "image reference"),
        (json!({"image": "example.com/etcd:v3.5.1"}), "spec.version", "tag or digest"),
        (json!({"storage": {"size": "1GB"}}), "spec.storage.size", "should match"),
        (json!({"storage": {"size": "1Mi"}}), "spec.storage.size", "at least 128Mi"),
        (json!({"storage": {"medium": "Disk"}}), "spec.storage.medium", "Unsupported value"),
        (
            json!({"storage": {"storageClassName": "Fast SSD"}}),
            "spec.storage.storageClassName",
            "StorageClass",
        ),
        (
            json!({"storage": {"medium": "Memory", "storageClassName": "a"}}),
            "spec.storage.storageClassName",
            "no claim",
        ),
        (json!({"replicas": 0, "storage": {"medium": "Memory"}}), "spec.replicas", "lose the data"),
        (
            json!({"resources": {"limits": {"memory": "lots"}}}),
            "spec.resources.limits.memory",
            "should match",
        ),
        (
            json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "500m"}}}),
            "spec.resources.requests",
            "exceed",
        ),
        (json!({"options": {"quotaBackendBytes": -1}}), "spec.options.quotaBackendBytes", "greater than"),
        (
            json!({"options": {"autoCompactionRetention": "1 day"}}),
            "spec.options.autoCompactionRetention",
            "duration",
        ),
        (
            json!({"options": {"autoCompactionMode": "revision"}}),
            "spec.options.autoCompactionRetention",
            "revisions",
        ),
        (args(&["--log-level", "debug"]), "spec.options.extraArgs", "--name=value"),
        (args(&["--force-new-cluster"]), "spec.options.extraArgs", "Quorate manages"),
        (args(&["--initial-cluster-state=new"]), "spec.options.extraArgs", "Quorate manages"),
        (args(&["--cert-file=/a"]), "spec.options.extraArgs", "Quorate manages"),
        (args(&["--enable-v2"]), "spec.options.extraArgs", "v2 API"),
        (labels(json!({"quorate.io/voter": "true"})), "spec.additionalMetadata.labels", "selectors"),
        (labels(json!({"a b": "c"})), "spec.additionalMetadata.labels", "valid label name"),
        (labels(json!({"a": "b c"})), "spec.additionalMetadata.labels.a", "should match"),
        (json!({"resources": {"limits": {"cpus": 1}}}), "spec.resources.limits", "such as cpu"),
        (json!({"tolerations": [{"operator": "exists"}]}), "spec.tolerations", "Equal or Exists"),
        (json!({"tolerations": [{"effect": "Never"}]}), "spec.tolerations", "NoSchedule"),
        (json!({"nodeSelector": {"a b": "c"}}), "spec.nodeSelector", "valid label name"),
        (json!({"priorityClassName": "High Prio"}), "spec.priorityClassName", "PriorityClass"),
        (json!({"topologySpreadConstraints": [spread]}), "spec.topologySpreadConstraints", "at least 1"),
        (json!({"progressDeadlineSeconds": 0}), "spec.progressDeadlineSeconds", "greater than"),
        (json!({"deletionPolicy": "retain"}), "spec.deletionPolicy", "Unsupported value"),
        (
            client(json!({"managed": {"caDuration": "9m"}})),
            "spec.tls.client.managed.caDuration",
            "at least 10m",
        ),
        (
            client(json!({"plaintext": {}, "allowPlaintext": true})),
            "spec.tls.client.allowPlaintext",
            "remove plaintext",
        ),
        (json!({"resources": {"limits": {"memory": "32Mi"}}}), "spec.resources.limits", "at least 64Mi"),
        (json!({"resources": {"limits": {"cpu": "1m"}}}), "spec.resources.limits", "at least 20m"),
        (client(json!({"managed": {}, "plaintext": {}})), "spec.tls.client", "only one"),
        (client(json!({"managed": {}, "serverSecretRef": {"name": "a"}})), "spec.tls.client", "only one"),
        (
            client(json!({"managed": {}, "operatorClientSecretRef": {"name": "a"}})),
            "operatorClientSecretRef",
            "serverSecretRef only",
        ),
        (
            client(json!({"serverSecretRef": {"name": "../a"}})),
            "spec.tls.client.serverSecretRef.name",
            "should match",
        ),
        (client(json!({"managed": {"duration": "59s"}})), "spec.tls.client.managed.duration", "at least 1m"),
        (
            client(json!({"managed": {"caDuration": "1 year"}})),
            "spec.tls.client.managed.caDuration",
            "should match",
        ),
        (json!({"tls": {"peer": {"managed": {}, "secretRef": {"name": "a"}}}}), "spec.tls.peer", "only one"),
        (json!({"tls": {"peer": {"certManager": {}}}}), "spec.tls.peer.certManager.issuerRef", "Required"),
        (restore(json!({}), json!({})), "spec.bootstrap.restore.source", "exactly one"),
        (
            restore(json!({"pvc": {"claimName": "a"}}), json!({})),
            "spec.bootstrap.restore.source",
            "snapshot's file",
        ),
        (
            restore(json!({"pvc": {"claimName": "a", "subPath": "b"}}), json!({"medium": "Memory"})),
            "spec.bootstrap.restore",
            "no volume",
        ),
        (
            json!({"maintenance": {"minReclaimable": "1Ki"}}),
            "spec.maintenance.minReclaimable",
            "at least 1Mi",
        ),
    ] {
        let refusal = dry_run(&ns, "db", &spec).await.expect_err(&format!("{spec} was accepted"));
        assert!(refusal.contains(field) && refusal.contains(why), "{spec}: {refusal}");
    }
    for (name, why) in
        [("a".repeat(53).as_str(), "at most 52"), ("a.b", "no dots"), ("1db", "start with a letter")]
    {
        let refusal = dry_run(&ns, name, &json!({})).await.expect_err(name);
        assert!(refusal.contains("metadata.name") && refusal.contains(why), "{name}: {refusal}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn valid_specs_are_accepted_and_can_be_read() -> Result<()> {
    let ns = Namespace::new().await?;
    let digest = format!("example.com:5000/a/etcd:v3.6.4@sha256:{}", "0".repeat(64));
    for spec in [
        json!({}),
        json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"a.b/c": "d"}, "topologySpreadConstraints": []}),
        json!({"replicas": 9, "version": "v3.4.0", "image": "localhost:5000/etcd"}),
        json!({"replicas": 0, "version": "3.7.10", "image": digest}),
        json!({"image": "[fd00::1]:5000/etcd", "storage": {"size": 1_073_741_824, "medium": "", "storageClassName": ""}}),
        json!({"storage": {"size": "1.5G"}, "resources": {"requests": {"cpu": "0.5", "memory": "1Gi"}, "limits": {"cpu": 1}}}),
        json!({"options": {"autoCompactionMode": "revision", "autoCompactionRetention": 1000, "snapshotCount": 5000}}),
        json!({"options": {"autoCompactionRetention": "1h30m", "extraArgs": ["--log-level=debug", "--enable-pprof"]}}),
        json!({"tls": {"peer": {"managed": {}}}, "auth": {"enabled": false}, "bootstrap": {}}),
        json!({"tls": {"client": {"managed": {"duration": "2160h0m0s", "caDuration": "3650d", "caOverlap": "0s"}}, "peer": {}}}),
        json!({"tls": {"peer": {"certManager": {"issuerRef": {"name": "a.b", "kind": "ClusterIssuer"}}}}, "networkPolicy": {}}),
        json!({"additionalMetadata": {"labels": {"app.kubernetes.io/part-of": "x"}, "annotations": {"a.b/c": "$(d) e"}}}),
    ] {
        let stored =
            dry_run(&ns, &"a".repeat(52), &spec).await.unwrap_or_else(|refusal| panic!("{spec}: {refusal}"));
        serde_json::from_value::<EtcdCluster>(stored).with_context(|| spec.to_string())?;
    }
    Ok(())
}
