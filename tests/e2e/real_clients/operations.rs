//! What is done to the cluster while the clients write.

use quorate_tests::{Timeline, tls::Files};

use super::clients::Clients;
use crate::prelude::*;

const ROLLS: u32 = 20;

/// Of every five rolls, the first follows a scale-up and the second a scale-down. So the second starts while Patroni
/// still lists members that have left.
pub async fn roll_and_scale(db: &Cluster, timeline: &Timeline, clients: &Clients) -> Result<()> {
    for roll in 0..ROLLS {
        let replicas = if roll % 5 == 0 { 5 } else { 3 };
        db.edit(json!({"replicas": replicas})).await?;
        assert_eq!(db.ready().await?.members.len(), replicas);

        let stopped = timeline.stopped().len();
        db.edit(json!({"options": {"snapshotCount": 5000 + roll}})).await?;
        db.ready().await?;
        ensure!(timeline.stopped().len() >= stopped + replicas, "roll {roll} left out a member");
        clients.are_writing().await?;
    }
    Ok(())
}

pub async fn replace_the_leader(db: &Cluster) -> Result<()> {
    let leader = db.ready().await?.leader.context("there is no leader")?;
    db.ns.kubectl(&format!(
        r#"patch etcdmember {leader} --type=merge --patch={{"spec":{{"decommission":true}}}}"#
    ))?;
    db.replaced(&leader).await.map(drop)
}

/// Rotates both CAs, and removes the old ones. An API server keeps the `ca.crt` that it read when it started.
pub async fn rotate_the_cas(db: &Cluster, clients: &Clients) -> Result<()> {
    let mut old = Vec::new();
    for secret in clients.workloads().map(|workload| workload.secret()) {
        old.push((db.ns.files(&secret).await?, secret));
    }
    let (tenant, peers) = (old[1].0.clone(), db.ns.files("demo-peer-tls").await?);
    let connect = async |files: &Files| {
        let member = db.pod(&db.ready().await?.members[0].name).await?;
        anyhow::Ok(files.dial(&member)?.status().await?)
    };

    db.ns.kubectl("annotate etcdcluster demo quorate.io/rotate-ca=1")?;
    db.says("Secured=True/RotatingCA", "The old one is trusted until").await?;
    for (old, secret) in &old {
        eventually(&format!("a new certificate in {secret}"), async || {
            (db.ns.files(secret).await?.certificate != old.certificate).then_some(()).context("it has none")
        })
        .await?;
    }
    eventually("a client that has reloaded nothing to be served", async || connect(&tenant).await).await?;
    // This is what `caOverlap` leaves time for.
    for workload in clients.workloads() {
        workload.has_mounted_its_certificate().await?;
    }

    let managed = json!({"managed": {"caOverlap": "0s"}});
    db.edit(json!({"tls": {"client": managed, "peer": managed}})).await?;
    eventually("every member to be without the old CAs", async || {
        let is_old = |text: &String| text.contains(tenant.ca.trim()) || text.contains(peers.ca.trim());
        let pods = db.pods().await?;
        ensure!(!pods.iter().flat_map(|pod| pod.annotations().values()).any(is_old), "one trusts them still");
        Ok(())
    })
    .await?;
    db.shows("Secured=True/Valid").await?;
    for (old, secret) in &old {
        eventually(&format!("{secret} to be without the old CA"), async || {
            (!db.ns.files(secret).await?.ca.contains(old.ca.trim())).then_some(()).context("it has it still")
        })
        .await?;
    }
    let renewed = Files { ca: tenant.ca.clone(), ..db.ns.files(&old[1].1).await? };
    eventually("the old CA file to work with the new certificate", async || connect(&renewed).await).await?;
    ensure!(connect(&tenant).await.is_err(), "the old certificate is still accepted");
    Ok(())
}

/// Takes a snapshot, lets the clients write on, and takes the cluster back to it.
pub async fn recover(db: &Cluster, clients: &Clients) -> Result<()> {
    db.ns.apply(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "backups"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }))?;
    let next_writes = async || {
        let [a, b] = &clients.tenants;
        futures::try_join!(a.load.is_writing(), b.load.is_writing()).map(<[u32; 2]>::from)
    };
    let before_snapshot = next_writes().await?;
    db.snapshot("before", json!({"pvc": {"claimName": "backups"}})).await?;
    let after_snapshot = next_writes().await?;

    db.restore("before").await?;
    let after_recovery = next_writes().await?;
    // Patroni must not hang on its old token. Only the cycle that each Pod is in may still fail.
    let failed = clients.patroni.failed_cycles()?.len();
    clients.patroni.is_using_etcd().await?;
    ensure!(clients.patroni.failed_cycles()?.len() <= failed + 2, "Patroni was slow to come back");

    db.ready().await?;
    for (at, tenant) in clients.tenants.iter().enumerate() {
        tenant
            .assert_nothing_lost(|serial| before_snapshot[at] < serial && serial < after_recovery[at])
            .await?;
        // Lists come from the API server's cache, which must have noticed that etcd went back.
        ensure!(
            !tenant.stored().await?.contains(&after_snapshot[at]),
            "a write after the snapshot is listed"
        );
    }
    Ok(())
}
