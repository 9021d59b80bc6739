//! Status follows what etcd does.

use crate::prelude::*;

async fn is_lost_and_comes_back(db: &Cluster, faults: impl Sized) -> Result<()> {
    let status = db.shows("Available=False/QuorumLost").await?;
    assert_eq!((status.ready_members, status.leader), (0, None));
    db.shows("Degraded=True/QuorumLost").await?;
    db.shows("Ready=False/QuorumLost").await?;
    drop(faults);
    db.shows("Available=True/QuorumHealthy").await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_lost_quorum_shows_however_it_was_lost() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (lab, writer, processes) = (&db.ns.lab, db.writer().await?, db.processes().await?);
    let [a, b, c] = &db.pods().await?[..] else { panic!("expected three Pods") };

    let one = lab.freeze(a)?;
    assert_eq!(
        db.says("Degraded=True/MembersUnhealthy", "db-0").await?.cluster_id,
        db.status().await?.cluster_id
    );
    db.until("two to serve", |status| status.ready_members == 2).await?;
    db.shows("Available=True/QuorumAvailable").await?;
    is_lost_and_comes_back(&db, (one, lab.freeze(b)?)).await?;
    is_lost_and_comes_back(&db, (lab.freeze(a)?, lab.freeze(b)?, lab.freeze(c)?)).await?;
    is_lost_and_comes_back(&db, (lab.partition(&[a], &[b, c])?, lab.partition(&[b], &[c])?)).await?;
    is_lost_and_comes_back(&db, (lab.isolate(a)?, lab.isolate(b)?, lab.isolate(c)?)).await?;
    assert_eq!(db.processes().await?, processes, "an outage is no reason to restart anything");
    db.ns.event("QuorumLost").await?;

    // Paused, so that the Pods stay away.
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    db.ns.kubectl("delete pod db-0 db-1 --now")?;
    db.shows("Available=False/QuorumLost").await?;
    db.pause(false).await?;
    db.ready().await?;
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_partitioned_controller_reports_no_outage_and_restarts_nothing() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (timeline, pods, controller) = (db.timeline().await?, db.pods().await?, db.ns.cluster_controller());
    let partition = db.ns.lab.partition(&[&controller.leader().await?], &pods.iter().collect::<Vec<_>>())?;
    assert_eq!(db.shows("Available=Unknown/Unreachable").await?.ready_members, 0);

    db.edit(json!({"replicas": 2, "options": {"snapshotCount": 5000}})).await?;
    db.shows("Ready=False/Unreachable").await?;
    controller.stays_alive(3).await?;
    assert_eq!(timeline.stopped(), NONE);
    db.edit(json!({"replicas": 3, "options": null})).await?;
    drop(partition);
    db.ready().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn pausing_stops_every_change_but_not_the_reports() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    db.ns.kubectl("annotate etcdcluster db quorate.io/paused=true")?;
    db.shows("Progressing=False/Paused").await?;
    db.ready().await?;
    db.ns.member_controller().stays_alive(1).await?;
    let before = db.ns.writes()?.len();

    db.edit(json!({"replicas": 4, "additionalMetadata": {"labels": {"a": "b"}}})).await?;
    db.ns.kubectl("delete pod/db-0 service/db-client --now")?;
    db.says("Degraded=True/MembersUnhealthy", "db-0").await?;
    db.ns.member_controller().stays_alive(2).await?;
    let writes = db.ns.writes()?;
    let changes: Vec<_> = writes[before..]
        .iter()
        .filter(|write| !write.contains("/status") && !write.contains("/events"))
        .collect();
    assert_eq!(changes, NONE);

    db.ns.kubectl("annotate etcdcluster db quorate.io/paused-")?;
    assert_eq!(db.ready().await?.ready_members, 4);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_full_database_is_not_available_and_its_pod_stays_ready() -> Result<()> {
    let (options, maintenance) = (json!({"quotaBackendBytes": 1 << 20}), json!({"recoverSpace": false}));
    let db = Cluster::start(json!({"replicas": 1, "options": options, "maintenance": maintenance})).await?;
    let (etcd, processes) = (db.etcd("db-0").await?, db.processes().await?);
    eventually("the quota", async || {
        etcd.put(b"big", &[0; 1 << 18]).await.err().context("the write was accepted")
    })
    .await?;
    db.says("Available=False/NoSpace", "alarm disarm").await?;
    let pod = db.pod("db-0").await?;
    for path in ["/livez", "/readyz"] {
        assert!(http_get(&pod, 2381, path).await?.starts_with("HTTP/1.0 200"), "{path}");
    }
    assert_eq!(db.processes().await?, processes);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn authentication_turned_on_by_hand_is_reported_and_health_still_measured() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    db.write_marker().await?;
    for command in ["user add root:secret", "user grant-role root root", "auth enable"] {
        db.etcdctl(command)?;
    }
    assert_eq!(db.until("authEnabled", |status| status.auth_enabled == Some(true)).await?.ready_members, 1);
    db.says("Ready=False/AuthRequired", "neither alarms nor membership").await?;
    let frozen = db.ns.lab.freeze(&db.pod("db-0").await?)?;
    db.shows("Available=False/QuorumLost").await?;
    drop(frozen);
    db.shows("Available=True/QuorumAvailable").await?;
    eventually("auth to be off", async || db.etcdctl("--user=root:secret auth disable")).await?;
    assert_eq!(db.ready().await?.auth_enabled, Some(false));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_unknown_member_is_reported_and_left_alone() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let etcd = db.etcd("db-0").await?;
    etcd.add_learner("https://127.0.0.1:9").await?;
    db.says("Degraded=True/UnknownMember", "https://127.0.0.1:9").await?;
    db.ns.cluster_controller().stays_alive(2).await?;
    let foreign_member =
        etcd.members().await?.into_iter().find(|peer| peer.learner).context("it was removed")?;
    etcd.remove(foreign_member.id).await?;
    db.ready().await.map(drop)
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn an_expired_deadline_leaves_no_stale_availability() -> Result<()> {
        let db = Cluster::start(json!({})).await?;
        db.elect("db-2").await?;
        db.edit(json!({"image": "registry.test/missing", "progressDeadlineSeconds": 5})).await?;
        db.says("Progressing=False/DeadlineExceeded", "Cannot pull the image registry.test/missing").await?;
        db.shows("Available=True/QuorumAvailable").await?;

        let frozen = db.ns.lab.freeze(&db.pod("db-2").await?)?;
        db.shows("Available=False/QuorumLost").await?;
        drop(frozen);
        db.shows("Available=True/QuorumAvailable").await?;
        db.edit(json!({"image": null})).await?;
        db.ready().await.map(drop)
    }
}
