//! Evictions, the kubectl plugin, and a namespace that is deleted while the broker controller is down.

use quorate_core::broker::Broker;
use quorate_tests::brokers::Producer;

use super::support::Demo;
use crate::plugin::{as_admin, ends};
use crate::prelude::*;

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_drain_moves_leaderships_away_and_the_plugin_restarts_replaces_and_maintains() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        let window = json!({"windows": [{"schedule": "0 0 29 2 *", "duration": "1m"}]});
        demo.apply(json!({"podTemplate": null, "maintenance": window}))?;
        let leader = demo.ready().await?.leader.unwrap();
        let producer = Producer::start(ns, "demo").await?;

        let (pod, own) = (ns.api::<Pod>().get(&leader).await?, ns.admin(&leader).await?);
        let id = own.node_config().await?.node_id;
        // `kubectl drain` does the same, and also cordons the node, which other tests use.
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": leader}});
        let evict =
            format!("create --raw /api/v1/namespaces/{}/pods/{leader}/eviction --filename=-", ns.name);
        eventually("the eviction", async || ns.kubectl_with(&evict, &eviction.to_string())).await?;
        eventually("the evicted broker to hand over while it still runs", async || {
            ensure!(own.own_maintenance().await?.is_drained() && own.leader().await? != id, "it has not");
            Ok(())
        })
        .await?;
        eventually("a new Pod", async || {
            (ns.api::<Pod>().get(&leader).await?.uid() != pod.uid()).then_some(()).context("none came")
        })
        .await?;
        demo.ready().await?;

        let watch = demo.watch().await?;
        demo.edit(json!({"podTemplate": quorate_tests::brokers::spec(0)["podTemplate"]})).await?;
        demo.says("Progressing=False/WaitingForWindow", "demo-0, demo-1, demo-2").await?;
        ends(as_admin(ns, "restart demo demo-1")?, 0, &["Restarted 1 of the brokers of demo"])?;
        assert_eq!(watch.stopped(), ["demo-1"]);
        ends(as_admin(ns, "maintain brokercluster/demo")?, 0, &["no maintenance left"])?;
        assert_eq!((watch.stopped().len(), watch.overlaps()), (3, Vec::new()));

        // The topic has three replicas, so they fit nowhere without a fourth broker.
        ends(
            as_admin(ns, "replace demo demo-1")?,
            0,
            &["demo-3 is being added", "demo-1 serves on a new volume, as node 4"],
        )?;
        ns.holds::<Claim>(&["datadir-demo-0", "datadir-demo-1", "datadir-demo-2"]).await?;
        ends(as_admin(ns, "restart demo demo-9")?, 1, &["not a member"])?;
        producer.verify().await.map(drop)
    }
}

mod alone {
    mod full {
        use super::super::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn a_namespace_can_be_deleted_while_the_broker_controller_is_down() -> Result<()> {
            let demo = Demo::new().await?;
            demo.apply(json!({"replicas": 1}))?;
            demo.ready().await?;
            let _stopped = demo.ns.broker_controller().scale(0).await?;
            assert_eq!(demo.ns.api::<Broker>().get("demo-0").await?.finalizers().len(), 1);
            demo.ns.delete_and_wait()
        }
    }
}
