//! Brokers that come and go, and a spec that breaks one.

use quorate_core::broker::Broker;
use quorate_redpanda::Membership;
use quorate_tests::brokers;

use super::support::Demo;
use crate::prelude::*;

const TOPICS: [&str; 2] = ["orders", "payments"];

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn scaling_restarts_nobody_and_a_bad_spec_stops_at_one_broker() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        demo.apply(json!({"replicas": 2}))?;
        demo.ready().await?;
        let watch = demo.watch().await?;

        let pools = json!([{"name": "extra", "replicas": 1}]);
        ns.kubectl("scale brokercluster demo --replicas=3")?;
        demo.edit(json!({"pools": pools})).await?;
        assert_eq!(demo.ready().await?.ready_brokers, 4);
        let scale: Value =
            serde_json::from_str(&ns.kubectl("get brokercluster demo --subresource=scale --output=json")?)?;
        assert_eq!([&scale["spec"]["replicas"], &scale["status"]["replicas"]], [3, 3]);
        for topic in TOPICS {
            ns.create_topic("demo-0", topic, 3).await?;
        }
        let draining = async || {
            let members = ns.admin("demo-0").await?.brokers().await?;
            let draining =
                members.into_iter().filter(|member| member.membership_status == Membership::Draining);
            anyhow::Ok(draining.map(|member| member.internal_rpc_address).collect::<Vec<_>>())
        };

        ns.hold_moves("demo-0", true).await?;
        demo.edit(json!({"replicas": 2, "pools": null})).await?;
        eventually("a decommission", async || draining().await?.pop().context("none has begun")).await?;
        demo.stays_alive().await?;
        assert_eq!(draining().await?.len(), 1);
        ns.hold_moves("demo-0", false).await?;

        // The first leaves, and then three replicas do not fit on two brokers.
        demo.says("Progressing=False/DecommissionBlocked", "demo-extra-0").await?;
        assert_eq!(draining().await?, NONE);
        demo.edit(json!({"pools": pools})).await?;
        demo.ready().await?;
        assert_eq!(watch.stopped(), ["demo-2"]);
        assert_eq!(draining().await?, NONE);

        let flags = json!({"spec": {"containers": [{"name": "redpanda", "args": ["--no-such-flag"]}]}});
        demo.edit(json!({"podTemplate": flags})).await?;
        let status = demo.says("Degraded=True/MembersUnhealthy", "exited with code").await?;
        demo.edit(json!({"podTemplate": brokers::spec(0)["podTemplate"]})).await?;
        demo.ready().await?;
        let broken = status.disruption.unwrap().broker;

        TOPICS.iter().try_for_each(|topic| ns.delete_topic("demo-0", topic))?;
        demo.edit(json!({"pools": null})).await?;
        demo.ready().await?;
        ns.holds::<Broker>(&["demo-0", "demo-1"]).await?;
        ns.holds::<Claim>(&["datadir-demo-0", "datadir-demo-1"]).await?;
        assert_eq!(watch.stopped(), ["demo-2", &broken, &broken, "demo-extra-0"]);
        Ok(())
    }
}
