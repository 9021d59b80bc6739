//! The lifecycle of one cluster of static Pods, with TLS and authentication.

use std::fs;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::{
    external,
    snapshot::{EtcdSnapshot, SnapshotPhase},
};
use quorate_etcd::{Client, Read};
use quorate_tests::s3::S3;

use super::{
    hosts::{Host, listing},
    load::{Load, dial},
};
use crate::prelude::*;

const MEGABYTE: usize = 1_000_000;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn static_pods_are_bootstrapped_maintained_updated_and_replaced_under_load() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let [mut first, mut second, mut third] = Host::nodes(&db)?;
    let mut spec = listing(&[&first, &second]);
    spec["tls"] = json!({"client": {"managed": {}}});
    spec["auth"] = json!({"enabled": true});
    spec["options"] = json!({"quotaBackendBytes": 8 << 20});
    spec["maintenance"] = json!({"minReclaimable": "1Mi"});
    db.apply(spec)?;
    db.says("Available=False/Bootstrapping", "kubectl quorate export db").await?;
    first.export().await?;
    fs::write(first.manifest(), first.published(external::manifest_key).await?)?;
    second.place().await?;
    let founded = db.ready().await?;
    assert_eq!(names(&founded), [first.member(), second.member()]);
    assert!(founded.auth_enabled == Some(true) && founded.leader.is_some());
    db.ns.holds::<EtcdMember>(&NONE).await?;
    db.ns.holds::<Pod>(&NONE).await?;
    db.ns.holds::<Claim>(&NONE).await?;
    db.ns.holds::<Service>(&NONE).await?;
    db.ns.holds::<PodDisruptionBudget>(&NONE).await?;

    let client = dial(&db, first.address).await?;
    assert_eq!(client.with(None).read().await?, Read::Denied);
    let load = Load::start(&db).await?;
    tokio::try_join!(snapshot(&db, &client), reclaim_space(&db, &client))?;

    let options = json!({"quotaBackendBytes": 16 << 20, "extraArgs": ["--backend-batch-interval=50ms"]});
    db.edit(json!({"options": options})).await?;
    db.says("Ready=False/AwaitingHosts", &format!("{}, {}. Next", first.member(), second.member())).await?;

    db.edit(listing(&[&first, &third])).await?;
    let adding = db.says("Progressing=True/ScalingUp", &format!("Next, on {}", third.address)).await?;
    assert!(names(&adding).contains(&&*second.member()), "the old member went before the new one came");
    third.place().await?;
    let replaced = db.says("Ready=False/AwaitingHosts", &format!("Next, on {}", first.address)).await?;
    let behind: Vec<_> = replaced.members.iter().map(|member| (member.name.clone(), member.behind)).collect();
    assert_eq!(behind, [(first.member(), true), (third.member(), false)]);
    assert!(second.published(external::manifest_key).await.is_err());
    second.stop()?;
    load.is_writing().await?;

    first.place().await?;
    let updated = db.ready().await?;
    assert_eq!((updated.cluster_id, updated.database.unwrap().quota_bytes), (founded.cluster_id, 16 << 20));
    load.verify(&[first.address, third.address]).await?;

    third.stop()?;
    let lost =
        db.says("Available=False/QuorumLost", &format!("{}: etcd is not running", third.member())).await?;
    assert_eq!(lost.ready_members, 0);
    Ok(())
}

async fn snapshot(db: &Cluster, client: &Client) -> Result<()> {
    let (s3, before) = (S3::start().await?, client.status().await?);
    s3.grant(&db.ns)?;
    db.ns.apply(&json!({
        "apiVersion": "quorate.io/v1alpha1", "kind": "EtcdSnapshot", "metadata": {"name": "now"},
        "spec": {"clusterRef": {"name": "db"}, "destination": s3.location("db/")},
    }))?;
    let artifact = eventually("the snapshot", async || {
        let status = db.ns.api::<EtcdSnapshot>().get("now").await?.status.unwrap_or_default();
        ensure!(status.phase == SnapshotPhase::Complete, "{}", json!(status));
        status.artifact.context("it has no file")
    })
    .await?;
    assert!(artifact.revision >= before.store.revision && artifact.cluster_id == Some(before.cluster));
    let file = artifact.location.path();
    assert_eq!(s3.keys()?, [file.clone(), format!("{file}.json")]);

    db.edit(json!({"backup": {"continuous": {"interval": "1s"}, "destination": s3.location("db/")}})).await?;
    db.shows("BackedUp=True/BackupCurrent").await?;
    eventually("a write", async || Ok(client.put(b"followed", b"").await?)).await?;
    s3.holds_revision(client.status().await?.store.revision).await?;
    db.edit(json!({"backup": null})).await?;
    db.ns.holds::<Pod>(&NONE).await
}

async fn reclaim_space(db: &Cluster, client: &Client) -> Result<()> {
    let large = vec![b'x'; MEGABYTE];
    let store = async || anyhow::Ok(client.status().await?.store);
    for value in [&*large, &large, &large, b""] {
        eventually("a write", async || Ok(client.put(b"large", value).await?)).await?;
    }
    compact(client).await?;
    db.ns.event("Defragmenting").await?;
    eventually("the database to shrink", async || {
        ensure!(store().await?.size < MEGABYTE as i64);
        Ok(())
    })
    .await?;
    db.ready().await?;

    eventually("the quota to be reached", async || {
        loop {
            match client.put(b"large", &large).await {
                Err(refusal) if refusal.to_string().contains("space exceeded") => return Ok(()),
                answer => answer?,
            }
        }
    })
    .await?;
    db.ns.event("NoSpace").await?;
    eventually("room for a write", async || Ok(client.put(b"large", b"").await?)).await?;
    db.ready().await.map(drop)
}
