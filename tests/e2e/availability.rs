//! Clusters stay available when nodes or controllers fail. These faults affect the whole lab, so the tests run alone.

use crate::prelude::*;

mod alone {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn powering_every_node_off_and_on_loses_nothing() -> Result<()> {
        let db = Cluster::start(json!({})).await?;
        let (before, writer, lab) = (db.ready().await?, db.writer().await?, &db.ns.lab);
        let nodes: std::collections::BTreeSet<_> =
            db.pods().await?.iter().map(|pod| json!(pod.spec)["nodeName"].to_string()).collect();
        assert_eq!(nodes.len(), 3, "members are not spread over the nodes");

        lab.power_off_many(&lab.nodes())?.restore()?;
        eventually("every member to restart", async || {
            ensure!(db.processes().await?.iter().all(|(_, _, restarts)| *restarts > 0));
            Ok(())
        })
        .await?;
        db.ns.cluster_controller().stays_alive(3).await?;
        assert_eq!(ids(&db.ready().await?), ids(&before));
        writer.verify().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_member_whose_node_is_gone_is_replaced_but_not_one_whose_node_is_off() -> Result<()> {
        let db = Cluster::start(json!({})).await?;
        let (before, writer) = (db.ready().await?, db.writer().await?);
        let node = |pod: &Pod| pod.spec.clone().and_then(|spec| spec.node_name);
        let busy = [
            node(&db.ns.cluster_controller().leader().await?),
            node(&db.ns.member_controller().leader().await?),
        ];
        let victim =
            db.pods().await?.into_iter().find(|pod| !busy.contains(&node(pod))).context("no node is free")?;
        let (name, node) = (victim.name_any(), node(&victim).unwrap());

        let off = db.ns.lab.power_off(&node)?;
        db.says("Degraded=True/MembersUnhealthy", &name).await?;
        // What Kubernetes does by itself within minutes.
        db.ns.kubectl(&format!("cordon {node}"))?;
        db.ns.kubectl(&format!("delete pod {name} --force"))?;
        db.says("Degraded=True/MembersUnhealthy", "unschedulable").await?;
        db.ns.cluster_controller().stays_alive(9).await?;
        let undisturbed = ids(&db.status().await?);

        db.ns.kubectl(&format!("delete node {node}"))?;
        assert_eq!(undisturbed, ids(&before));
        assert!(db.replaced(&name).await?.contains(&"db-3".into()));
        off.restore()?;
        writer.verify().await.map(drop)
    }

    /// Scales down while the victim's Pod cannot go, a survivor flaps, and the controller is killed.
    async fn scale_down_with_faults(db: &Cluster, to: usize) -> Result<()> {
        let before = db.ready().await?;
        let (timeline, processes) = (db.timeline().await?, db.processes().await?);
        let held: Vec<_> = names(&before).into_iter().map(|name| hold(db, name)).collect::<Result<_>>()?;
        db.edit(json!({"replicas": to, "scaleDownPolicy": "Oldest"})).await?;
        let victim =
            db.until("a victim", |status| status.disruption.is_some()).await?.disruption.unwrap().member;
        db.ns.cluster_controller().crash().await?;

        // The newest member is one that `Oldest` keeps, unless it is the only follower.
        let survivor = names(&before).into_iter().rev().find(|name| *name != victim).unwrap();
        let frozen = db.ns.lab.freeze(&db.pod(survivor).await?)?;
        let is_down = |status: &EtcdClusterStatus| {
            status.members.iter().any(|member| member.name == survivor && !member.serving)
        };
        let during = db.until("the survivor to look broken", is_down).await?;
        assert!(
            during.disruption.is_none_or(|disruption| disruption.member == victim)
                || before.members.len() - to > 1
        );
        drop(frozen);
        eventually("the victim to be terminating", async || {
            timeline.stopped().contains(&victim).then_some(()).context("it is not")
        })
        .await?;
        drop(held);

        let after = db.ready().await?;
        assert_eq!((after.members.len(), timeline.stopped().len()), (to, before.members.len() - to));
        assert_eq!(db.etcd(names(&after)[0]).await?.members().await?.len(), to);
        assert!(!names(&after).contains(&victim.as_str()));
        assert!(
            db.processes().await?.iter().all(|process| processes.contains(process)),
            "a survivor was restarted"
        );
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn scaling_down_removes_exactly_as_many_as_asked() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 5})).await?;
        let writer = db.writer().await?;
        for to in [3, 2, 1] {
            scale_down_with_faults(&db, to).await.with_context(|| format!("scaling to {to}"))?;
        }
        db.edit(json!({"replicas": 3})).await?;
        scale_down_with_faults(&db, 1).await?;
        db.edit(json!({"replicas": 3})).await?;
        assert_eq!(db.ready().await?.ready_members, 3);
        writer.verify().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn upgrading_quorate_writes_nothing_and_hands_the_lease_over() -> Result<()> {
        let db = Cluster::start(json!({})).await?;
        let controller = db.ns.cluster_controller();
        controller.stays_alive(2).await?;
        let (old, writes) = (controller.leader().await?, db.ns.writes()?);
        let logs = std::thread::spawn({
            let mut follow = db.ns.lab.command("kubectl");
            follow.args(["--namespace=quorate-system", "logs", "--follow", "--tail=1", &old.name_any()]);
            move || follow.read()
        });

        let annotation = format!("--set=podAnnotations.test={}", db.ns.name);
        tokio::task::block_in_place(|| db.ns.lab.install(&["--reuse-values", &annotation]))?;
        let logs = logs.join().unwrap()?;
        assert!(logs.contains("shutting down") && !logs.contains("cannot release"), "{logs}");
        assert_ne!(controller.leader().await?.uid(), old.uid());
        controller.stays_alive(4).await?;
        assert_eq!(db.ns.writes()?[writes.len()..], NONE);
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_leader_that_cannot_renew_steps_down_before_another_takes_over() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 1})).await?;
        let member = db.pod("db-0").await?;
        let _two = db.ns.cluster_controller().scale(2).await?;
        let controller = db.ns.cluster_controller();
        let old = controller.leader().await?;
        assert!(http_get(&old, 8080, "/metrics").await?.contains("quorate_leader 1"));

        let (cut, frozen) = (db.ns.lab.isolate(&old)?, db.ns.lab.freeze(&member)?);
        db.shows("Available=False/QuorumLost").await?;
        assert_eq!(controller.leader().await?.uid(), old.uid(), "the outage must not wait for the Lease");
        drop(frozen);
        eventually("a new leader", async || {
            (controller.leader().await?.uid() != old.uid()).then_some(()).context("none yet")
        })
        .await?;
        assert!(controller.kubectl(&["logs", &old.name_any()])?.contains("the Lease was not renewed"));
        drop(cut);
        let metrics = eventually("its metrics", async || http_get(&old, 8080, "/metrics").await).await?;
        assert!(metrics.contains("quorate_leader 0") && metrics.contains("quorate_objects 0"), "{metrics}");

        db.edit(json!({"replicas": 2})).await?;
        assert_eq!(db.ready().await?.ready_members, 2);
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_missing_member_controller_is_reported_and_no_pod_is_deleted_meanwhile() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 1})).await?;
        let (timeline, stopped) = (db.timeline().await?, db.ns.member_controller().scale(0).await?);
        let new = Cluster::within(db.ns.clone(), "new");
        new.apply(json!({"replicas": 1}))?;
        new.says("Available=False/Bootstrapping", "Is the member controller running?").await?;
        db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
        db.says("Progressing=True/Rolling", "Waiting for the member controller to dry-run").await?;
        assert_eq!(timeline.stopped(), NONE);
        drop(stopped);
        new.ready().await?;
        db.ready().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_namespace_is_deleted_even_with_the_controllers_stopped() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 1})).await?;
        let _stopped =
            (db.ns.cluster_controller().scale(0).await?, db.ns.member_controller().scale(0).await?);
        db.ns.kubectl(&format!("delete namespace {} --timeout=180s", db.ns.name)).map(drop)
    }
}
