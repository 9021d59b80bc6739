//! `EtcdRecovery`. Rebuilding from volumes is in `all_members_lost`, and each release is tested in `versions`.

use quorate_core::{
    Record,
    recovery::RecoveryPhase::{Complete, Failed, Refused},
};
use quorate_tests::s3::S3;

use crate::prelude::*;

async fn are_retired(db: &Cluster, claims: &[String]) -> Result<()> {
    for name in claims {
        let claim = db.ns.api::<Claim>().get(name).await?;
        ensure!(
            Record::is_retired(&claim.metadata) && claim.owner_references().is_empty(),
            "{name} is not kept"
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn recovery_uses_the_survivor_with_the_most_data_and_keeps_tls_and_auth() -> Result<()> {
    let tls = json!({"client": {"managed": {}}});
    let db =
        Cluster::start(json!({"tls": tls, "auth": {"enabled": true}, "deletionPolicy": "Delete"})).await?;
    let early = db.request("early", json!({"survivor": {}}), false).await?;
    assert!(db.recover(&early, Refused).await?.message.contains("has a quorum"));

    // The first member falls behind, and then the third loses its disk.
    let [a, b, c] = [db.pod("db-0").await?, db.pod("db-1").await?, db.pod("db-2").await?];
    let cut = db.ns.lab.partition(&[&a], &[&b, &c])?;
    db.fill("db-1", "late").await?;
    let before = db.contents_of("db-1").await?;
    db.wipe(&["db-2"]).await?;
    db.says("Available=False/QuorumLost", "cannot fetch cluster info").await?;
    let mut request = db.advice("survivor").await?;

    let done = db.recover(&request, Complete).await?;
    drop(cut);
    assert_eq!(
        (done.member.as_deref(), &done.kept_claims),
        (Some("db-1"), &vec!["data-db-0".into(), "data-db-2".into()])
    );
    assert!(done.may_lose.as_ref().unwrap().contains("db-0 is at revision 1."), "{:?}", done.may_lose);
    assert_eq!(db.contents().await?, before);
    let status = db.ready().await?;
    assert_eq!(
        (names(&status), status.incarnation, status.auth_enabled),
        (vec!["db-1", "db-3", "db-4"], Some(2), Some(true))
    );
    for member in names(&status) {
        let revision = db.root(member).await?.status().await?.store.revision;
        assert!(revision > 1_000_000_000, "{member} was not given the raised revision, and is at {revision}");
    }
    are_retired(&db, &done.kept_claims).await?;
    db.ns.holds::<Pod>(&["db-1", "db-3", "db-4"]).await?;
    assert!(!json!(db.pod("db-1").await?.spec).to_string().contains("force-new-cluster"));

    // As GitOps or a backup tool would bring it back.
    let processes = db.processes().await?;
    db.ns.kubectl("delete etcdrecoveries --all")?;
    request["spec"]["force"] = json!(true);
    assert!(db.recover(&request, Refused).await?.message.contains("has run already"));
    assert_eq!(db.processes().await?, processes);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_snapshot_replaces_a_running_cluster_only_after_it_is_verified() -> Result<()> {
    let (db, s3) = (Cluster::start(json!({"replicas": 1})).await?, S3::start().await?);
    db.fill("db-0", "before").await?;
    let (before, file) = (db.contents().await?, db.save(&s3, "good").await?);
    let mut bytes = std::fs::read(&file)?;
    bytes[9000] ^= 1;
    std::fs::write(&file, bytes)?;
    s3.upload(&file, "corrupt")?;
    // The snapshot predates both changes. After the recovery the keys must be gone, and auth must still be on.
    db.fill("db-0", "after").await?;
    db.edit(json!({"auth": {"enabled": true}})).await?;
    let (after, processes) = (db.contents().await?, db.processes().await?);
    let addresses = || db.ns.kubectl("get service db db-client --output=jsonpath={..uid}");
    let services = addresses()?;

    let from = |key| json!({"snapshot": {"source": s3.location(key)}});
    let failed = db.recover(&db.request("back", from("corrupt"), true).await?, Failed).await?;
    assert!(failed.message.contains("s3://backups/corrupt"), "{}", failed.message);
    db.ns.holds::<Claim>(&["data-db-0"]).await?;
    assert_eq!((db.contents().await?, db.processes().await?), (after, processes));

    // The old member lingers, as on a node whose kubelet is stuck, and the new one must wait for it.
    let (held, request) = (hold(&db, "db-0")?, db.request("back", from("good"), true).await?);
    db.ns.apply(&request)?;
    db.says("Available=False/Recovering", "stopping the old members").await?;
    let refusal =
        format!("{:#}", db.ns.apply(&db.request("back", from("corrupt"), true).await?).unwrap_err());
    assert!(refusal.contains("make another"), "{refusal}");
    let done = db.recover(&request, Complete).await?;
    assert!(db.pod("db-0").await?.labels().is_empty(), "a Service could still lead to the old member");
    drop(held);
    assert_eq!(db.contents().await?, before);
    let status = db.ready().await?;
    assert_eq!((names(&status), status.auth_enabled, addresses()?), (vec!["db-2"], Some(true), services));
    assert_eq!(done.kept_claims, ["data-db-0"]);
    are_retired(&db, &done.kept_claims).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_request_is_checked_and_one_for_no_cluster_says_so() -> Result<()> {
    let ns = Namespace::new().await?;
    let request = |from: Value| {
        let spec = json!({"clusterRef": {"name": "db"}, "clusterToken": "t", "incarnation": 1, "from": from});
        ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdRecovery", "metadata": {"name": "a"}, "spec": spec}))
    };
    for (from, why) in [
        (json!({}), "exactly one of volumes"),
        (json!({"volumes": {}, "survivor": {}}), "exactly one of volumes"),
        (json!({"snapshot": {}}), "exactly one of name"),
        (json!({"snapshot": {"source": {"pvc": {"claimName": "a"}}}}), "must name the snapshot's file"),
    ] {
        let refusal = format!("{:#}", request(from).unwrap_err());
        assert!(refusal.contains(why), "{refusal}");
    }
    request(json!({"volumes": {}}))?;
    assert!(ns.kubectl("get etcdrecoveries")?.contains("that the cluster exists"));
    Ok(())
}

mod alone {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn recovery_survives_a_dead_node_and_a_crash_at_every_stage() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 2})).await?;
        db.fill("db-0", "before").await?;
        let (before, controller) = (db.contents().await?, db.ns.cluster_controller());
        let node = |pod: &Pod| pod.spec.clone().and_then(|spec| spec.node_name).unwrap();
        // So that the controllers are not on the node that goes.
        let dead = node(&db.pod("db-1").await?);
        db.ns.kubectl(&format!("cordon {dead}"))?;
        let there = format!("--field-selector=spec.nodeName={dead}");
        controller.kubectl(&["delete", "pods", &there, "--now"])?;
        let off = db.ns.lab.power_off(&dead);
        let outcome = async {
            let request = db.advice("survivor").await?;
            db.ns.apply(&request)?;
            let mut stages = Vec::new();
            eventually("the last stage", async || {
                let stage = db.status().await?.recovery.context("it has not begun")?.stage;
                if stages.last() != Some(&stage) {
                    controller.crash().await?;
                    stages.push(stage);
                }
                ensure!(json!(stage) == "Growing", "it has been through {stages:?}");
                Ok(())
            })
            .await?;
            ensure!(json!(stages) == json!(["Stopping", "Seeding", "Starting", "Growing"]), "{stages:?}");
            db.recover(&request, Complete).await
        }
        .await;
        off?.restore()?;
        db.ns.kubectl(&format!("uncordon {dead}"))?;
        are_retired(&db, &outcome?.kept_claims).await?;
        db.ns.holds::<Pod>(&["db-0", "db-2"]).await?;
        assert_eq!(db.contents().await?, before);
        Ok(())
    }
}
