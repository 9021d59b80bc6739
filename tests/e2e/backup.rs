//! Continuous backup with its controller and Pods. `etcd_files` compares what it restores with real etcd.

use std::process::Command;

use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use quorate_core::recovery::RecoveryPhase;
use quorate_core::snapshot::{BACKUP_LABEL, RestorableRange};
use quorate_tests::s3::S3;
use xtask::tools::conda;

use crate::prelude::*;

fn ranges(status: &EtcdClusterStatus) -> &[RestorableRange] {
    status.backup.as_ref().map_or(&[], |backup| &backup.ranges)
}

async fn agent(db: &Cluster) -> Result<Pod> {
    eventually("one agent to run", async || {
        let mut pods = db.ns.api::<Pod>().list(&ListParams::default().labels(BACKUP_LABEL)).await?.items;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        ensure!(pods.len() == 1 && quorate_tests::address(&pods[0]).is_ok(), "there are {}", pods.len());
        Ok(pods.remove(0))
    })
    .await
}

async fn revision(db: &Cluster) -> Result<i64> {
    let leader = db.ready().await?.leader.context("it has no leader")?;
    eventually("the revision", async || Ok(db.root(&leader).await?.head().await?.revision)).await
}

async fn lag(db: &Cluster) -> Result<i64> {
    let metrics = http_get(&db.ns.snapshot_controller().leader().await?, 8080, "/metrics").await?;
    let series = format!(r#"quorate_backup_lag_seconds{{namespace="{}",cluster="db"}} "#, db.ns.name);
    Ok(metrics.lines().find_map(|line| line.strip_prefix(&series)).context("there is no series")?.parse()?)
}

/// An age key file, and its public key.
fn age_key() -> Result<(String, String)> {
    let file = Command::new(conda::tool("age", "age-keygen")?).read()?;
    let public =
        file.lines().find_map(|line| line.strip_prefix("# public key: ")).context("no public key")?.into();
    Ok((file, public))
}

/// It has the default TLS and authentication, and everything of the first namespace is gone for the restore.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_cluster_goes_back_to_a_time_and_is_then_restored_in_another_namespace() -> Result<()> {
    let (s3, (key, public)) = (S3::start().await?, age_key()?);
    let mut destination = s3.location("etcd");
    (destination["compression"], destination["encryption"]) =
        (json!("Zstd"), json!({"recipients": [public]}));
    let db = Cluster::within(Namespace::new().await?, "db");
    s3.grant(&db.ns)?;
    db.ns.put_secret("age", json!({"key.txt": key}))?;
    let backup = json!({"continuous": {"interval": "1s"}, "destination": destination, "verify": {}});
    db.apply(json!({"replicas": 1, "tls": {"client": {"managed": {}}}, "auth": {"enabled": true}, "backup": backup}))?;
    db.ready().await?;
    db.shows("BackedUp=True/BackupCurrent").await?;
    db.says("BackupVerified=False/CredentialsInvalid", "is encrypted").await?;
    db.edit(json!({"backup": {"verify": {"decryptionSecretRef": {"name": "age"}}}})).await?;
    db.shows("BackupVerified=True/Verified").await?;

    db.fill("db-0", "good").await?;
    s3.holds_revision(revision(&db).await?).await?;
    let (good, time) = (db.contents().await?, Timestamp::now());
    db.fill("db-0", "mistake").await?;
    s3.holds_revision(revision(&db).await?).await?;
    assert!(lag(&db).await? < 60);

    let request = async |name, backup: Value| {
        let mut request = db.request(name, json!({"backup": backup}), true).await?;
        request["spec"]["decryptionSecretRef"] = json!({"name": "age"});
        anyhow::Ok(request)
    };
    let early = request("early", json!({"time": "2020-01-01T00:00:00+02:00"})).await?;
    let refused = db.recover(&early, RecoveryPhase::Failed).await?;
    assert!(refused.message.contains("The earliest point that can be restored is"), "{}", refused.message);
    let done = db.recover(&request("back", json!({"time": time})).await?, RecoveryPhase::Complete).await?;
    assert_eq!(db.contents().await?, good);
    assert!(done.may_lose.unwrap().starts_with(&format!("Every write after {time}.")));

    let member = db.until("a new history", |status| ranges(status).len() == 2).await?.members.remove(0).name;
    db.fill(&member, "later").await?;
    s3.holds_revision(revision(&db).await?).await?;
    let latest = db.contents().await?;
    db.ns.kubectl("delete etcdcluster db")?;

    let copy = Cluster::within(Namespace::new().await?, "copy");
    s3.grant(&copy.ns)?;
    copy.ns.put_secret("age", json!({"identity": key}))?;
    let restore =
        json!({"source": s3.location("etcd"), "backup": {}, "decryptionSecretRef": {"name": "age"}});
    copy.apply(json!({"replicas": 1, "auth": {"enabled": true}, "bootstrap": {"restore": restore}}))?;
    assert_eq!(copy.contents().await?, latest);
    let restored_from = copy.status().await?.restored_from;
    assert_eq!(restored_from.as_deref(), Some("the backup in s3://backups/etcd, at its latest point"));
    Ok(())
}

mod full {
    use quorate_tests::s3::{ACCESS_KEY, SECRET};

    use super::*;

    /// The first and last revisions of each file of changes, in order.
    fn files(s3: &S3) -> Result<Vec<[i64; 2]>> {
        let revisions = |key: &String| {
            let fields: Vec<_> = key.strip_suffix(".changes")?.rsplit('_').collect();
            Some([fields[2], fields[0]].map(|field| field[1..].parse().unwrap()))
        };
        Ok(s3.keys()?.iter().filter_map(revisions).collect())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn no_write_is_missed_or_stored_twice_and_a_lost_cluster_is_recovered_from_the_backup() -> Result<()>
    {
        let (mut s3, db) = (S3::start().await?, Cluster::within(Namespace::new().await?, "db"));
        db.ns.put_secret(
            SECRET,
            json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": "revoked"}),
        )?;
        db.apply(json!({"replicas": 3, "backup": {"continuous": {"interval": "1s"}, "destination": s3.location("")}}))?;
        db.ready().await?;
        db.says("BackedUp=False/DestinationRefused", "refuses the credentials").await?;
        s3.grant(&db.ns)?;
        db.shows("BackedUp=True/BackupCurrent").await?;
        let (writer, first) = (db.writer().await?, agent(&db).await?.uid());

        for leader in ["db-0", "db-1", "db-2"] {
            db.elect(leader).await?;
            writer.is_writing().await?;
        }
        db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
        s3.holds_revision(revision(&db).await?).await?;
        assert_eq!(agent(&db).await?.uid(), first, "a roll restarts no agent");

        db.ns.kubectl(&format!("delete pod --selector={BACKUP_LABEL} --grace-period=0 --force"))?;
        eventually("the next agent to resume", async || {
            let answer = http_get(&agent(&db).await?, 2382, "/backup").await?;
            let report: Value = serde_json::from_str(answer.lines().last().unwrap_or_default())?;
            report["lagMillis"].as_u64().context("it has not caught up")
        })
        .await?;

        s3.stop();
        db.says("BackedUp=False/DestinationUnavailable", "has every change up to").await?;
        assert!(lag(&db).await? >= 30);
        // Only the agent's own disk still has these changes.
        compact(&db.etcd("db-0").await?).await?;
        s3.resume().await?;
        db.shows("BackedUp=True/BackupCurrent").await?;
        writer.verify().await?;
        let (last, contents) = (revision(&db).await?, db.contents().await?);
        s3.holds_revision(last).await?;
        let files = files(&s3)?;
        assert!(files.windows(2).all(|pair| pair[0][1] == pair[1][0]), "{files:?}");

        for member in ["db-0", "db-1", "db-2"] {
            db.ns.kubectl(&format!("delete pvc data-{member} --wait=false"))?;
        }
        db.ns.kubectl("delete pod db-0 db-1 db-2 --grace-period=1")?;
        let request = db.advice("backup").await?;
        let status = db
            .until("the exact end", |it| ranges(it).last().is_some_and(|range| range.to.revision == last))
            .await?;
        assert_eq!(ranges(&status).len(), 1);
        db.recover(&request, RecoveryPhase::Complete).await?;
        assert_eq!(db.contents().await?, contents);
        db.shows("BackedUp=True/BackupCurrent").await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_claim_is_shared_with_the_schedule_and_restored_from_and_an_idle_cluster_writes_nothing()
    -> Result<()> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        db.ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
        let destination = json!({"pvc": {"claimName": "backups"}, "compression": "Gzip"});
        db.apply(json!({"replicas": 1, "backup": {"continuous": {}, "schedule": "@daily", "destination": destination, "verify": {}}}))?;
        db.says("BackedUp=True/BackupCurrent", "The last good snapshot").await?;
        db.shows("BackupVerified=True/Verified").await?;
        db.fill("db-0", "kept").await?;
        let (kept, wanted) = (db.contents().await?, revision(&db).await?);
        let end =
            |status: &EtcdClusterStatus| ranges(status).last().map(|range| range.to).unwrap_or_default();
        let before = end(&db.until("the range to have it", |status| end(status).revision == wanted).await?);

        let claim = db.ns.api::<Claim>().get("backups").await?.spec.and_then(|spec| spec.volume_name);
        let volume = db.ns.lab.volume_path(&claim.context("it is not bound")?);
        let listing = || Command::new("find").arg(&volume).args(["-type", "f"]).read();
        let (files, writes) = (listing()?, db.ns.writes()?.len());
        let after = end(&db.until("the range to grow", |status| end(status).time > before.time).await?);
        assert_eq!((listing()?, after.revision), (files, wanted));
        assert!(db.ns.writes()?.len() <= writes + 2, "{:?}", &db.ns.writes()?[writes..]);

        // No file says that the cluster was idle until then. Status does.
        let request = db.request("back", json!({"backup": {"time": after.time}}), true).await?;
        db.recover(&request, RecoveryPhase::Complete).await?;
        assert_eq!(db.contents().await?, kept);
        db.until("a new history", |status| ranges(status).len() == 2).await?;

        db.edit(json!({"replicas": 0})).await?;
        db.shows("BackedUp=Unknown/Dormant").await?;
        db.ns.holds::<Pod>(&NONE).await?;
        db.edit(json!({"backup": null})).await?;
        db.until("its status to go", |status| {
            status.backup.is_none() && !json!(status).to_string().contains("Backup")
        })
        .await?;
        assert!(listing()?.contains(".changes.gz"), "the files stay");
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_claim_that_changes_have_filled_is_pruned_and_the_backup_goes_on() -> Result<()> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "24Mi"}}});
        db.ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
        let destination = json!({"pvc": {"claimName": "backups"}});
        db.apply(json!({"replicas": 1, "backup": {"continuous": {"interval": "1s"}, "destination": destination, "retention": {"age": "30s"}}}))?;
        db.shows("BackedUp=True/BackupCurrent").await?;
        let (client, first) =
            (db.etcd("db-0").await?.within(std::time::Duration::from_secs(60)), agent(&db).await?);
        // A few values to a file, so that the claim fills up bit by bit.
        for _ in 0..10 {
            for _ in 0..3 {
                client.put(b"large", &vec![7; 1_000_000]).await?;
            }
            let asked = Timestamp::now();
            eventually("the next flush", async || {
                let answer = http_get(&first, 2382, "/backup").await?;
                let report: Value = serde_json::from_str(answer.lines().last().unwrap_or_default())?;
                let since = Timestamp::now().duration_since(asked).as_millis() as u64;
                ensure!(
                    report["fault"].is_object()
                        || report["lagMillis"].as_u64().is_some_and(|lag| lag < since)
                );
                Ok(())
            })
            .await?;
        }
        client.put(b"large", b"small").await?;
        compact(&client).await?;
        client.defragment().await?;
        db.shows("BackedUp=False/DestinationFull").await?;
        let status = db.shows("BackedUp=True/BackupCurrent").await?;
        assert_eq!(
            (ranges(&status).last().map(|it| it.to.revision), agent(&db).await?.uid()),
            (Some(32), first.uid())
        );
        Ok(())
    }
}

mod alone {
    mod full {
        use super::super::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn an_agent_whose_node_is_off_is_replaced_and_continues_the_same_range() -> Result<()> {
            let (s3, db) = (S3::start().await?, Cluster::start(json!({})).await?);
            let node = |pod: Pod| pod.spec.and_then(|spec| spec.node_name);
            let busy =
                [db.ns.cluster_controller().leader().await?, db.ns.snapshot_controller().leader().await?]
                    .map(node);
            let free = db
                .ns
                .lab
                .nodes()
                .into_iter()
                .find(|it| !busy.contains(&Some(it.clone())))
                .context("no node is free")?;
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [free]}]});
            let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]});
            s3.grant(&db.ns)?;
            db.edit(json!({
                "agentPodTemplate": {"spec": {"affinity": {"nodeAffinity": preferred}}},
                "backup": {"continuous": {"interval": "1s"}, "destination": s3.location("")},
            }))
            .await?;
            let before = db.shows("BackedUp=True/BackupCurrent").await?;
            let writer = db.writer().await?;
            assert_eq!(node(agent(&db).await?), Some(free.clone()));

            let off = db.ns.lab.power_off(&free)?;
            db.shows("BackedUp=False/BackupLagging").await?;
            let after = db.shows("BackedUp=True/BackupCurrent").await?;
            assert_ne!(node(agent(&db).await?), Some(free));
            off.restore()?;
            assert_eq!(
                Vec::from_iter(ranges(&after).iter().map(|range| range.from)),
                [ranges(&before)[0].from]
            );
            writer.verify().await.map(drop)
        }
    }
}
