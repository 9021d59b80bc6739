//! Copies of a cluster's objects in another namespace, as a test restore with a backup tool makes them.

use std::process::Command;

use quorate_core::pods;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_copy_of_a_members_pod_and_volume_never_reaches_the_original() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 2})).await?;
    let (other_ns, pod) = (Namespace::new().await?, db.pod("db-1").await?);
    for secret in ["db-peer-tls", "db-quorate-token"] {
        other_ns.apply(&restored(db.ns.api::<Secret>().get(secret).await?))?;
    }
    let (data, frozen) = (db.data_dir("db-1").await?, db.ns.lab.freeze(&pod)?);
    std::fs::create_dir(data.with_file_name("copy"))?;
    Command::new("cp").arg("--archive").arg(&data).arg(data.with_file_name("copy")).run()?;
    drop(frozen);
    let name = db.ns.kubectl("get pvc data-db-1 --output=jsonpath={.spec.volumeName}")?;
    let volume = db.ns.kubectl(&format!("get pv {name} --output=jsonpath={{.spec.local.path}}"))? + "/copy";
    other_ns.kubectl(&format!(
        "label --overwrite namespace {} pod-security.kubernetes.io/enforce=privileged",
        other_ns.name
    ))?;
    let mut copy = restored(&pod);
    let volumes = copy["spec"]["volumes"].as_array_mut().unwrap();
    *volumes.iter_mut().find(|it| it["name"] == "data").unwrap() =
        json!({"name": "data", "hostPath": {"path": volume}});
    other_ns.apply(&copy)?;

    let exit_log = eventually("the copy to exit", async || {
        let copy = other_ns.api::<Pod>().get("db-1").await?;
        pods::last_exit(&copy).and_then(|exit| exit.message.clone()).context("it runs")
    });
    let exit_log = exit_log.await?;
    assert!(exit_log.contains(&format!("etcd-in-namespace/{}", other_ns.name)), "{exit_log}");
    db.write_marker().await
}
