//! The API server alone refuses bad Brokers, and the chart installs their CRDs only when asked.

use kube::api::{Patch, PatchParams};

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn bad_brokers_are_refused_by_field() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let mut valid = manifest(&Handwritten::new(ns, "rp", 1), 0);
    valid["metadata"]["annotations"] = json!({"quorate.io/paused": "true"});
    ns.apply(&valid)?;
    let claims = |names: &[&str]| {
        let claims: Value =
            names.iter().map(|name| json!({"metadata": {"name": name}, "spec": {}})).collect();
        json!({"storage": {"volumeClaimTemplates": claims}})
    };
    for (spec, field, why) in [
        (json!({"networkIndex": null}), "spec.networkIndex", "Required"),
        (json!({"networkIndex": -1}), "spec.networkIndex", "greater than or equal to 0"),
        (json!({"networkIndex": 1}), "spec.networkIndex", "cannot change"),
        (json!({"clusterRef": {"name": "other"}}), "spec.clusterRef", "cannot change"),
        (json!({"clusterRef": {"name": "a.b"}}), "spec.clusterRef.name", "no dots"),
        (json!({"pool": "hot"}), "spec.pool", "cannot change"),
        (json!({"pool": "Hot"}), "spec.pool", "should match"),
        (json!({"pool": "p".repeat(59)}), "spec", "at most 63 characters"),
        (json!({"podTemplate": null}), "spec.podTemplate", "Required"),
        (json!({"admin": {"port": 0}}), "spec.admin.port", "greater than or equal to 1"),
        (json!({"admin": {"port": 65536}}), "spec.admin.port", "65535"),
        (json!({"admin": {"tls": {}}}), "spec.admin.tls.caSecretRef", "Required"),
        (claims(&[]), "spec.storage", "every restart loses the data"),
        (claims(&[DATA_VOLUME, DATA_VOLUME]), "spec.storage", "twice"),
        (claims(&["renamed"]), "spec.storage.volumeClaimTemplates", "renamed"),
        (
            json!({"storage": {"existingClaims": [{"name": "a"}]}}),
            "spec.storage.existingClaims",
            "cannot change",
        ),
    ] {
        let (params, patch) = (PatchParams::default().dry_run(), Patch::Merge(json!({"spec": spec})));
        let refusal = ns.api::<Broker>().patch("rp-0", &params, &patch).await.unwrap_err().to_string();
        assert!(refusal.contains(field) && refusal.contains(why), "{spec}: {refusal}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab"]
fn each_side_of_the_chart_brings_only_its_own_crds() -> Result<()> {
    let lab = xtask::lab::Lab::current()?;
    let etcd = &["etcdclusters", "etcdmembers", "etcdrecoveries", "etcdsnapshots", "etcdusers"][..];
    let brokers = &["brokerclusters", "brokers"][..];
    let no_etcd = "clusterController.enabled=false,memberController.enabled=false";
    for (values, expected) in [
        ("crds.enabled=true".into(), etcd.to_vec()),
        ("brokerClusterController.enabled=true".into(), [brokers, etcd].concat()),
        (format!("{no_etcd},brokerController.enabled=true"), brokers.to_vec()),
        (String::from(no_etcd), etcd.to_vec()),
    ] {
        let mut helm = lab.command("helm");
        helm.args(["template", "--kube-version=1.34.0", "--show-only=templates/crds.yaml", "--set", &values]);
        let crds = helm.arg(xtask::workspace::root().join("deploy/helm/quorate")).read()?;
        let plurals: Vec<_> = crds.lines().filter_map(|line| line.trim().strip_prefix("plural: ")).collect();
        assert_eq!(plurals, expected, "{values}");
    }
    Ok(())
}
