//! The controller that `docs/extending.md` builds.

use std::fs;

use k8s_openapi::api::coordination::v1::Lease;
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
use xtask::{
    images,
    workspace::{root, target_dir},
};

use crate::prelude::*;

fn read(path: &str) -> Result<String> {
    Ok(fs::read_to_string(root().join(path))?)
}

#[test]
fn the_page_shows_all_of_the_example_in_under_100_lines() -> Result<()> {
    let (page, code) = (read("docs/extending.md")?, read("docs/examples/rescue/src/main.rs")?);
    assert!(page.contains(&format!("```rust\n{code}```")));
    assert!(code.lines().count() < 100);
    assert_eq!(fs::read_dir(root().join("docs/examples/rescue/src"))?.count(), 1, "there is more code");
    Ok(())
}

#[test]
fn the_page_names_the_examples_dependencies_at_the_workspaces_versions() -> Result<()> {
    let (page, workspace) = (read("docs/extending.md")?, read("Cargo.toml")?);
    let (_, rest) = page.split_once("[dependencies]\n").context("the page has no dependencies")?;
    let shown: Vec<_> = rest.lines().map_while(|line| line.split_once(" = ")).collect();
    let manifest = read("docs/examples/rescue/Cargo.toml")?;
    let used = manifest.lines().skip_while(|line| *line != "[dependencies]");
    let used: Vec<_> = used.filter_map(|line| line.strip_suffix(".workspace = true")).collect();
    assert_eq!(shown.iter().map(|(name, _)| *name).collect::<Vec<_>>(), used);
    for (name, source) in shown.iter().filter(|(name, _)| !name.starts_with("quorate-")) {
        let version = source.split(',').next().unwrap_or_default();
        assert!(workspace.contains(&format!("\n{name} = {version},")), "{name} has another version");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_example_takes_one_snapshot_of_a_cluster_that_is_down() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let ns = &db.ns;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let metadata = json!({"name": "backups"});
    ns.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}),
    )?;
    let backup = json!({"schedule": "@yearly", "destination": {"pvc": {"claimName": "backups"}}});
    db.apply(json!({"replicas": 1, "backup": backup}))?;

    tokio::task::block_in_place(|| {
        let built = target_dir()?.join("debug");
        ns.lab.load(
            images::package(
                "rescue",
                xtask::workspace::VERSION,
                &built.join("quorate-rescue"),
                &built.join("images"),
            )?
            .archive,
        )
    })?;
    ns.kubectl_with("apply --validate=strict --filename=-", &read("docs/examples/rescue/rescue.yaml")?)?;
    ns.kubectl("rollout status deployment/rescue --timeout=180s")?;
    db.shows("BackedUp=True/SnapshotTaken").await?;
    db.write_marker().await?;

    // Its own writes, refused ones included, from the audit log.
    let account = format!("system:serviceaccount:{}:rescue", ns.name);
    let writes = || -> Result<Vec<Value>> {
        let log = fs::read_to_string(ns.lab.audit_log())?;
        let entries =
            log.lines().filter(|line| line.contains(&account)).flat_map(serde_json::from_str::<Value>);
        let entries = entries.filter(|entry| entry["objectRef"]["resource"] != "leases");
        Ok(entries
            .map(|it| json!([it["verb"], it["objectRef"]["resource"], it["responseStatus"]["code"]]))
            .collect())
    };
    // If it were going to act, it would do so before it has renewed its Lease twice.
    let does_not_act_on = async |from: &str| {
        for _ in 0..2 {
            let lease = async || Ok(ns.api::<Lease>().get("quorate-rescue").await?.spec);
            let before = eventually("its Lease", lease).await?;
            eventually("a renewal", async || (lease().await? != before).then_some(()).context("none came"))
                .await?;
        }
        ensure!(writes()?.is_empty(), "it acted on {from}: {:?}", writes()?);
        Ok(())
    };
    does_not_act_on("a healthy cluster").await?;
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    ns.kubectl("delete etcdmember db-0")?;
    db.shows("Available=False/AllMembersLost").await?;
    does_not_act_on("a paused cluster").await?;

    db.pause(false).await?;
    let artifact = eventually("the rescue", async || {
        let all = ns.api::<EtcdSnapshot>().list(&Default::default()).await?;
        let ours = all.into_iter().find(|it| it.name_any().starts_with("db-rescue-"));
        let status = ours.and_then(|it| it.status).context("there is none")?;
        ensure!(status.phase == SnapshotPhase::Complete, "it is {status:?}");
        status.artifact.context("it has no file")
    })
    .await?;
    assert!(artifact.revision >= 2, "it lacks the write that followed the scheduled snapshot");

    // With a stale cache it may try to create the snapshot again, which fails with a name conflict.
    let mut writes = writes()?;
    writes.retain(|write| *write != json!(["create", "etcdsnapshots", 409]));
    assert_eq!(writes, [json!(["create", "etcdsnapshots", 201])]);
    let log = ns.kubectl("logs deployment/rescue")?;
    assert!(!log.contains("forbidden"), "its role is too narrow: {log}");
    Ok(())
}
