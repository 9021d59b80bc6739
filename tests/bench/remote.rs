//! Controllers in a management lab that serve a remote one, through port-forwards.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use quorate_tests::{Cluster, Namespace};
use serde_json::json;
use xtask::lab::{NAMESPACE, REMOTE_SECRET, REMOTE_TAG};

use crate::report::{print_table, with_verdict};
use crate::{outages, results::Results};

/// Each is a release of its own in the remote lab, with one etcd cluster of three members.
const REMOTES: u8 = 10;
const MAX_MEBIBYTES_EACH: f64 = 5.0;
/// Two minutes, after which probes have backed off and free memory has been returned.
const IDLE_RENEWALS: usize = 60;

pub async fn measure(local: &Namespace, runs: u8) -> Result<bool> {
    let is_small = memory(local).await?;
    let remote = local.lab.linked()?;
    tokio::task::block_in_place(|| {
        local.lab.add_remote(REMOTE_SECRET, &remote.kubeconfig_from_outside(), NAMESPACE)
    })?;
    let mut results = Results::default();
    for _ in 0..runs {
        let db = Cluster::within(Namespace::on(&remote).await?, "db");
        db.apply(json!({}))?;
        db.ready().await?;
        outages::on(&db, &mut results).await?;
        db.ns.delete_and_wait()?;
    }
    Ok(results.report() && is_small)
}

async fn memory(local: &Namespace) -> Result<bool> {
    let (remote, controller) = (local.lab.linked()?, local.cluster_controller());
    // It would serve every namespace.
    controller.kubectl(&["delete", "secret", REMOTE_SECRET])?;
    let before = resident(local).await?;
    let mut served = Vec::new();
    for _ in 0..REMOTES {
        let db = Cluster::within(Namespace::on(&remote).await?, "db");
        let release = db.ns.manage_remotely(&[&format!("--set=image.tag={REMOTE_TAG}")])?;
        db.ns.apply(&db.manifest_as_written(json!({})))?;
        db.ready().await?;
        served.push((db, release));
    }
    let (mut rows, mut all_met) = (Vec::new(), true);
    for ((name, before), (_, after)) in before.into_iter().zip(resident(local).await?) {
        let each = (after - before) / f64::from(REMOTES);
        all_met &= each <= MAX_MEBIBYTES_EACH;
        let target = with_verdict(format!("{MAX_MEBIBYTES_EACH} MiB"), each <= MAX_MEBIBYTES_EACH);
        rows.push([
            name,
            format!("{before:.1} MiB"),
            format!("{after:.1} MiB"),
            format!("{each:.2} MiB"),
            target,
        ]);
    }
    print_table(&["Controller", "No remote cluster", &format!("{REMOTES} idle"), "For each", "Target"], rows);
    served.iter().try_for_each(|(db, _)| db.ns.delete_and_wait())?;
    Ok(all_met)
}

/// Each controller's resident memory in MiB, once it is idle.
async fn resident(local: &Namespace) -> Result<Vec<(String, f64)>> {
    local.cluster_controller().stays_alive(IDLE_RENEWALS).await?;
    let params = ListParams::default().labels("app.kubernetes.io/component!=admission-guard");
    let pods = Api::<Pod>::namespaced(local.client.clone(), NAMESPACE).list(&params).await?;
    let of_pod = |pod: Pod| {
        let component = pod.labels().get("app.kubernetes.io/component").context("it is no component")?;
        Ok((component.clone(), local.lab.resident_bytes(&pod)? as f64 / f64::from(1 << 20)))
    };
    pods.into_iter().map(of_pod).collect()
}
