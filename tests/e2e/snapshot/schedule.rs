//! `spec.backup`.

use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
use quorate_tests::s3::{ACCESS_KEY, S3, SECRET};

use super::support::*;
use crate::prelude::*;

/// The cluster's series, if it has one.
async fn age(ns: &Namespace) -> Result<Option<i64>> {
    let metrics = http_get(&ns.snapshot_controller().leader().await?, 8080, "/metrics").await?;
    let series = format!(r#"quorate_snapshot_age_seconds{{namespace="{}",cluster="db"}} "#, ns.name);
    Ok(metrics.lines().find_map(|line| line.strip_prefix(&series)).map(str::parse).transpose()?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn it_reports_faults_prunes_files_and_its_snapshots_outlive_the_cluster() -> Result<()> {
    let (mut s3, work) = (S3::start().await?, Scratch::new()?);
    let db =
        Cluster::start(json!({"replicas": 1, "auth": {"enabled": true}, "deletionPolicy": "Delete"})).await?;
    let ns = &db.ns;
    let password = &ns.secret("db-root").await?["password"];
    let client = db.etcd("db-0").await?.within(std::time::Duration::from_secs(30));
    let keys =
        fill(&client.with(Some(client.sign_in(&quorate_etcd::Password::new(password)).await?)), 1).await?;
    let destination = s3.location("db");
    let schedule = async |cron: &str| {
        db.edit(json!({"backup": {"schedule": cron, "keep": 1, "destination": destination}})).await
    };

    schedule("0 0 30 2 *").await?;
    db.says("BackedUp=False/ScheduleInvalid", "no date matches it").await?;
    db.edit(json!({"backup": null})).await?;
    db.until("BackedUp to go", |status| status.conditions.iter().all(|it| it.type_ != "BackedUp")).await?;
    assert_eq!(age(ns).await?, None);

    ns.put_secret(SECRET, json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": "wrong-key"}))?;
    schedule("@yearly").await?;
    let status =
        db.says("BackedUp=False/SnapshotFailed", "refuses the credentials (SignatureDoesNotMatch)").await?;
    assert!(!json!(status).to_string().contains("wrong-key"));
    let [name] = &ns.names::<EtcdSnapshot>().await?[..] else { panic!("there is not just one") };
    assert_eq!(reaches(ns, name, "Failed/DestinationRefused", "").await?.attempt, Some(1));
    ns.event("SnapshotFailed").await?;

    // Follow the message's advice, during an outage.
    s3.grant(ns)?;
    s3.stop();
    ns.kubectl(&format!("delete etcdsnapshot {name}"))?;
    ns.event("DestinationUnavailable").await?;
    s3.resume().await?;
    db.shows("BackedUp=True/SnapshotTaken").await?;
    let [name] = &ns.names::<EtcdSnapshot>().await?[..] else { panic!("there is not just one") };
    db.says("BackedUp=True/SnapshotTaken", name).await?;
    assert_eq!(s3.keys()?.len(), 2, "a file and its description");

    schedule("* * * * * *").await?;
    eventually("a second one", async || {
        (ns.names::<EtcdSnapshot>().await? != [name.clone()]).then_some(()).context("none")
    })
    .await?;
    schedule("@yearly").await?;
    let last = eventually("one snapshot and its file", async || {
        let snapshots = ns.api::<EtcdSnapshot>().list(&ListParams::default()).await?.items;
        let [EtcdSnapshot { status: Some(status), .. }] = &snapshots[..] else {
            anyhow::bail!("{snapshots:?}")
        };
        ensure!(status.phase == SnapshotPhase::Complete && snapshots[0].name_any() != *name);
        Ok(status.clone())
    })
    .await?;
    let key = last.artifact.unwrap().location.path();
    assert_eq!(s3.keys()?, [key.clone(), format!("{key}.json")]);
    db.shows("BackedUp=True/SnapshotTaken").await?;
    db.ready().await?;
    let since = || Timestamp::now().duration_since(last.started_at.clone().unwrap().0).as_secs();
    let (least, shown, most) = (since(), age(ns).await?.unwrap(), since());
    assert!((least..=most).contains(&shown), "{shown} is not {least}");

    let names = ns.names::<EtcdSnapshot>().await?;
    ns.kubectl("delete etcdcluster db --cascade=foreground")?;
    eventually("the series to go", async || age(ns).await?.is_none().then_some(()).context("it is there"))
        .await?;
    assert_eq!(ns.names::<EtcdSnapshot>().await?, names);
    s3.download(&key, &work.0.join("last.db"))?;
    restores_to(&work.0.join("last.db"), &keys, Some(password)).await
}
