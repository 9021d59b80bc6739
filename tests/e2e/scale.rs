//! Growing, shrinking and hibernating.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn three_grow_to_five_and_shrink_back_with_no_survivor_restarted() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (writer, timeline) = (db.writer().await?, db.timeline().await?);
    db.ns.kubectl("scale etcdcluster db --replicas=5")?;
    assert_eq!(names(&db.ready().await?), ["db-0", "db-1", "db-2", "db-3", "db-4"]);
    assert_eq!(json!(db.ns.api::<PodDisruptionBudget>().get("db").await?.spec)["minAvailable"], 4);
    assert!(db.etcd("db-0").await?.members().await?.iter().all(|peer| peer.started && !peer.learner));
    let (processes, pods) = (db.processes().await?, db.pods().await?);

    db.ns.kubectl("scale etcdcluster db --replicas=3")?;
    let status = db.ready().await?;
    let stayed = names(&status);
    assert_eq!((stayed.len(), timeline.stopped().len(), timeline.overlaps()), (3, 2, vec![]));
    assert!(db.processes().await?.iter().all(|process| processes.contains(process)));
    let zones = |keep: &dyn Fn(&Pod) -> bool| {
        pods.iter()
            .filter(|pod| keep(pod))
            .map(|pod| json!(pod.spec)["nodeName"].to_string())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        zones(&|pod| stayed.contains(&pod.name_any().as_str())),
        zones(&|_| true),
        "a zone was emptied"
    );
    db.ns.holds::<EtcdMember>(&stayed).await?;
    let claims: Vec<_> = stayed.iter().map(|name| format!("data-{name}")).collect();
    db.ns.holds::<Claim>(&claims.iter().map(String::as_str).collect::<Vec<_>>()).await?;

    assert!(
        db.ns
            .kubectl("scale etcdcluster db --replicas=10")
            .unwrap_err()
            .to_string()
            .contains("spec.replicas")
    );
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_stored_removal_waits_for_a_quorum_and_moves_leadership_first() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let writer = db.writer().await?;
    // The member to remove was chosen. Then it became the leader, and another member became unhealthy.
    db.pause(true).await?;
    db.edit(json!({"replicas": 2})).await?;
    let slot = json!({"status": {"disruption": {"member": "db-2", "kind": "ScaleDown", "then": "Discard"}}});
    db.ns.kubectl(&format!("patch etcdcluster db --subresource=status --type=merge --patch={slot}"))?;
    db.elect("db-2").await?;
    let frozen = db.ns.lab.freeze(&db.pod("db-0").await?)?;
    db.says("Degraded=True/MembersUnhealthy", "db-0").await?;
    db.pause(false).await?;

    let waiting = db
        .says(
            "Progressing=True/ScalingDown",
            "db-2: waiting, because that would leave 1 serving voters of the 2 needed",
        )
        .await?;
    assert_eq!(waiting.leader.as_deref(), Some("db-1"));
    assert_eq!(db.etcd("db-1").await?.members().await?.len(), 3);
    drop(frozen);
    assert_eq!(db.replaced("db-2").await?, ["db-0", "db-1"]);
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_join_that_never_starts_is_undone_by_reverting() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let (writer, etcd) = (db.writer().await?, db.etcd("db-0").await?);
    create_quota(&db.ns, "one", "pods", 1)?;
    db.edit(json!({"replicas": 3, "progressDeadlineSeconds": 3})).await?;
    db.says("Progressing=False/DeadlineExceeded", "exceeded quota").await?;
    assert_eq!(etcd.members().await?.iter().filter(|peer| peer.learner && !peer.started).count(), 1);

    db.edit(json!({"replicas": 1, "progressDeadlineSeconds": null})).await?;
    assert_eq!((names(&db.ready().await?), etcd.members().await?.len()), (vec!["db-0"], 1));
    db.ns.holds::<Claim>(&["data-db-0"]).await?;

    db.ns.kubectl("delete quota one")?;
    db.edit(json!({"replicas": 2})).await?;
    assert_eq!(names(&db.ready().await?), ["db-0", "db-2"], "a serial was used twice");
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn hibernation_keeps_ids_and_data_also_for_another_size() -> Result<()> {
    // Without a larger CPU request, the first two members to wake can stall for long enough to lose their quorum.
    let db = Cluster::start(json!({"resources": {"requests": {"cpu": "200m"}}})).await?;
    let (before, writer, timeline) = (db.ready().await?, db.writer().await?, db.timeline().await?);
    for size in [3, 1] {
        db.edit(json!({"replicas": 0})).await?;
        db.shows("Progressing=False/Reconciled").await?;
        db.shows("Available=False/Dormant").await?;
        db.shows("Degraded=False/Dormant").await?;
        assert_eq!((db.pods().await?.len(), db.ns.names::<Claim>().await?.len()), (0, 3));

        db.edit(json!({"replicas": size})).await?;
        let status = db.ready().await?;
        assert_eq!((status.cluster_id, status.members.len()), (before.cluster_id, size));
        assert!(status.members.iter().all(|member| before.members.iter().any(|known| known.id == member.id)));
    }
    assert!(!timeline.showed("Available=False/QuorumLost"));
    writer.verify().await.map(drop)
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn the_policy_picks_among_followers_and_a_broken_member_goes_first() -> Result<()> {
        // On one node, zones do not affect the choice.
        let db = Cluster::start(json!({"replicas": 5, "nodeSelector": {"kubernetes.io/hostname": "node1"}}))
            .await?;
        let writer = db.writer().await?;
        db.elect("db-0").await?;
        let frozen = db.ns.lab.freeze(&db.pod("db-2").await?)?;
        db.says("Degraded=True/MembersUnhealthy", "db-2").await?;
        db.edit(json!({"replicas": 4})).await?;
        assert_eq!(db.replaced("db-2").await?, ["db-0", "db-1", "db-3", "db-4"]);
        drop(frozen);

        for (policy, replicas, stay) in [
            ("Oldest", 3, &["db-0", "db-3", "db-4"][..]),
            ("Newest", 2, &["db-0", "db-3"]),
            ("Random", 1, &["db-0"]),
        ] {
            db.elect("db-0").await?;
            db.edit(json!({"replicas": replicas, "scaleDownPolicy": policy})).await?;
            assert_eq!(names(&db.ready().await?), stay, "{policy}");
        }
        writer.verify().await.map(drop)
    }
}
