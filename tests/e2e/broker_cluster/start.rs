//! What keeps Redpanda from starting, and upgrades.

use quorate_tests::brokers::{self, Producer};

use super::support::Demo;
use crate::prelude::*;

/// The stand-in takes its release from a variable.
fn release(version: &str) -> Value {
    let mut template = brokers::spec(0)["podTemplate"].take();
    template["spec"]["containers"][0]["env"] = json!([{"name": "STAND_IN_VERSION", "value": version}]);
    json!({"podTemplate": template})
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_corrected_typo_lets_a_cluster_form_and_an_upgrade_to_25_1_finishes() -> Result<()> {
        if !brokers::is_stand_in() {
            return Ok(());
        }
        let demo = Demo::new().await?;
        let (ns, mut spec) = (&demo.ns, release("24.3.1"));
        spec["config"] = json!({"cluster": {"typo": 1}});
        demo.apply(spec)?;
        demo.logs("demo-0", "Unknown property typo").await?;
        demo.edit(json!({"config": {"cluster": {"typo": null}}})).await?;
        assert_eq!(demo.ready().await?.version.as_deref(), Some("24.3.1"));

        let (producer, watch) = (Producer::start(ns, "demo").await?, demo.watch().await?);
        demo.edit(release("25.1.1")).await?;
        assert_eq!(demo.ready().await?.version.as_deref(), Some("25.1.1"));
        assert_eq!((watch.stopped().len(), watch.overlaps().len()), (3, 0));
        producer.verify().await?;

        // A typo does not stop a broker from joining.
        demo.edit(json!({"replicas": 4, "config": {"cluster": {"typo": 1}}})).await?;
        ns.holds::<Pod>(&["demo-0", "demo-1", "demo-2", "demo-3"]).await?;
        ns.kubectl("wait pod/demo-3 --for=condition=Ready --timeout=180s").map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_corrected_secret_or_template_ends_a_crash_loop() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        ns.put_secret("tls", json!({"tls.crt": "no", "tls.key": "no", "ca.crt": "no"}))?;
        // With this limit, the second start is refused.
        let config = json!({"node": {"crash_loop_limit": 0}});
        demo.apply(
            json!({"replicas": 1, "tls": {"kafka": {"secretRef": {"name": "tls"}}}, "config": config}),
        )?;
        demo.logs("demo-0", "Crash loop detected").await?;

        let files = quorate_tests::tls::Ca::new("demo")?.issue(&[format!("*.demo.{}.svc", ns.name)])?;
        ns.put_files("tls", &files)?;
        // Any change to a Pod makes the kubelet update its Secret volumes at once.
        ns.kubectl("annotate pod demo-0 touched=1")?;
        demo.ready().await?;

        ns.lab.kill(&ns.api::<Pod>().get("demo-0").await?)?;
        demo.says("Available=False/QuorumLost", "").await?;
        demo.edit(json!({"podTemplate": {"metadata": {"labels": {"corrected": "true"}}}})).await?;
        demo.ready().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn one_silent_broker_is_not_a_lost_quorum() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        // Redpanda's default, which is also how long it waits for a silent broker.
        demo.apply(json!({"config": {"cluster": {"health_monitor_max_metadata_age": 10_000}}}))?;
        let before = demo.ready().await?;
        let follower = before.brokers.iter().find(|it| Some(&it.name) != before.leader.as_ref()).unwrap();
        let fault = ns.lab.isolate(&ns.api::<Pod>().get(&follower.name).await?)?;
        demo.says("Degraded=True/MembersUnhealthy", &follower.name).await?;

        // Each of these is a wait that began after the last health data had expired.
        let (admin, mut waits) = (ns.admin(before.leader.as_ref().unwrap()).await?, 0);
        eventually("two slow answers", async || {
            let asked = std::time::Instant::now();
            admin.brokers().await?;
            waits += u8::from(asked.elapsed().as_secs() >= 5);
            (waits >= 2).then_some(()).context("they have not come")
        })
        .await?;
        let during = demo.says("Available=True/QuorumAvailable", "2 of 3").await?;
        assert_eq!(during.conditions[0].last_transition_time, before.conditions[0].last_transition_time);
        drop(fault);
        demo.ready().await.map(drop)
    }
}
