//! The example's life: creation, configuration, rolls and deletion.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::{ConditionType, broker::Broker, find_condition};
use quorate_redpanda::Error;
use quorate_tests::brokers::{self, Producer};

use super::support::{Demo, anonymous};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_example_is_configured_and_rolled_one_broker_at_a_time_and_its_data_outlives_it() -> Result<()> {
    let demo = Demo::new().await?;
    let (ns, example) = (&demo.ns, include_str!("../../../deploy/examples/redpanda.yaml"));
    assert!(example.lines().count() <= 10);
    let example = example.replace("version: 25.2.1", &format!("image: {}", brokers::image()));
    let apply = |manifest: &str| ns.kubectl_with("apply --filename=-", manifest);
    apply(&example)?;
    let first = demo.ready().await?;
    assert_eq!((first.ready_brokers, ns.admin("demo-0").await?.brokers().await?.len()), (3, 3));
    assert_eq!(ns.names::<Service>().await?, ["demo", "demo-client"]);
    assert_eq!(json!(ns.api::<PodDisruptionBudget>().get("demo").await?.spec)["minAvailable"], 2);
    assert!(ns.kubectl("get quorate")?.contains("QuorumHealthy"));
    demo.says("Secured=True/Valid", "").await?;
    assert_eq!(
        ns.admin_with("demo-0", &anonymous(ns).await?).await?.brokers().await,
        Err(Error::Unauthorized)
    );
    let mut racks: Vec<_> = first.brokers.iter().map(|broker| broker.rack.as_deref().unwrap()).collect();
    racks.dedup();
    assert!(racks.len() > 1 && racks.iter().all(|rack| rack.starts_with("zone")), "{racks:?}");
    if !brokers::is_stand_in() {
        let follower = &first.brokers.iter().find(|it| Some(&it.name) != first.leader.as_ref()).unwrap().name;
        ns.kubectl(&format!("exec {follower} -- rpk security user create orders --password=for-the-test"))?;
    }
    let producer = Producer::start(ns, "demo").await?;
    let watch = demo.watch().await?;

    let set = async |properties: Value| demo.edit(json!({"config": {"cluster": properties}})).await;
    let holds = async |property: &str, value: Value| {
        eventually(property, async || {
            let found = ns.admin("demo-1").await?.cluster_config().await?.remove(property);
            ensure!(found.as_ref() == Some(&value), "it is {found:?}");
            Ok(())
        })
        .await
    };
    set(json!({"log_retention_mss": 1})).await?;
    demo.says("Ready=False/ConfigRejected", "log_retention_mss").await?;
    set(json!({"log_retention_mss": null, "log_retention_ms": 60_000})).await?;
    holds("log_retention_ms", json!(60_000)).await?;
    ns.set_properties("demo-1", json!({"log_retention_ms": 5000})).await?;
    holds("log_retention_ms", json!(60_000)).await?;

    let deleted = ns.api::<Broker>().get("demo-1").await?.uid();
    ns.kubectl("delete broker demo-1")?;
    eventually("a new Broker", async || Ok(ns.api::<Broker>().get("demo-1").await?)).await?;
    let before = demo.ready().await?;
    assert_ne!(ns.api::<Broker>().get("demo-1").await?.uid(), deleted);
    assert_eq!(watch.stopped(), NONE);

    set(json!({"kafka_qdc_enable": true})).await?;
    demo.says("Progressing=True/Rolling", "").await?;
    let written = producer.count();
    let last = demo.ready().await?;
    assert!(producer.verify().await? > written + 3);
    assert_eq!((watch.stopped().len(), watch.stopped().last()), (3, before.leader.as_ref()));
    assert_eq!(watch.overlaps(), NONE);
    assert!(ns.admin("demo-0").await?.config_status().await?.iter().all(|status| !status.restart));
    let available_since =
        |conditions| &find_condition(conditions, ConditionType::Available).unwrap().last_transition_time;
    assert_eq!(available_since(&last.conditions), available_since(&before.conditions));

    ns.kubectl("delete brokercluster demo")?;
    ns.holds::<Pod>(&[]).await?;
    ns.holds::<Broker>(&[]).await?;
    apply(&example.replace("replicas: 3", "replicas: 0\n  pools: [{name: other, replicas: 1}]"))?;
    demo.says("Ready=False/ExistingDataFound", "datadir-demo-0").await?;
    assert_eq!(ns.names::<Broker>().await?, NONE);
    apply(&example)?;
    assert_eq!(demo.ready().await?.cluster_uuid, first.cluster_uuid);
    assert!(ns.consume("demo-1", "orders").await?.len() > written);
    Ok(())
}
