use anyhow::Result;
use quorate_redpanda::{ConfigPatch, Error, Membership, NodeId, REDACTED, Risks};
use serde_json::json;

use crate::local::{Local, becomes};

const NEVER: i64 = 3_600_000;

#[tokio::test]
async fn decommissioning_refuses_as_the_contract_says() -> Result<()> {
    let [first, second, _third] = Local::cluster(json!({})).await?;
    let (admin, follower, leaver, nobody) = (first.admin(), second.admin(), NodeId(2), NodeId(9));
    assert_eq!(admin.decommission_status(leaver).await, Err(Error::NotDecommissioning));
    assert_eq!(admin.recommission(leaver).await, Err(Error::InvalidTransition));
    assert_eq!(admin.decommission_status(nobody).await, Err(Error::NoSuchBroker));

    first.topic("create orders --replicas 3")?;
    follower.decommission(leaver).await?;
    assert_eq!(follower.decommission(leaver).await, Err(Error::InvalidTransition));
    let draining = admin.broker(leaver).await?;
    assert_eq!((draining.membership_status, draining.is_alive), (Membership::Draining, None));
    let stuck = admin.decommission_status(leaver).await?;
    assert_eq!((stuck.finished, stuck.replicas_left), (false, 1));
    assert_eq!(stuck.allocation_failures, ["kafka/orders/0"]);
    admin.recommission(leaver).await?;

    first.topic("delete orders")?;
    first.topic("create events --partitions 3")?;
    admin.decommission(leaver).await?;
    becomes(true, async || Ok(admin.decommission_status(leaver).await?.finished)).await?;
    assert_eq!(admin.health().await?.all_nodes, [NodeId(0), NodeId(1)]);
    assert_eq!(admin.config_status().await?.len(), 2);
    for id in [leaver, nobody] {
        assert_eq!(admin.broker(id).await, Err(Error::NoSuchBroker));
        assert_eq!(admin.decommission(id).await, Err(Error::NoSuchBroker));
        assert_eq!(admin.recommission(id).await, Err(Error::InvalidTransition));
        assert_eq!(admin.enable_maintenance(id).await, Err(Error::NoSuchBroker));
        assert_eq!(admin.disable_maintenance(id).await, Err(Error::NoSuchBroker));
    }
    Ok(())
}

#[tokio::test]
async fn maintenance_has_one_slot_moves_the_leader_and_survives_a_restart() -> Result<()> {
    let [mut first, second, _third] = Local::cluster(json!({"stand_in_drain_ms": NEVER})).await?;
    let (admin, id) = (second.admin(), NodeId(0));
    assert_eq!(admin.leader().await?, Some(id));
    admin.enable_maintenance(id).await?;
    becomes(Some(NodeId(1)), async || Ok(admin.leader().await?)).await?;
    admin.enable_maintenance(id).await?;
    assert_eq!(admin.enable_maintenance(NodeId(2)).await, Err(Error::InvalidTransition));
    becomes(Some(false), async || Ok(admin.broker(id).await?.maintenance_status.finished)).await?;
    second.set(json!({"stand_in_drain_ms": 0})).await?;
    becomes(true, async || Ok(admin.broker(id).await?.maintenance_status.is_drained())).await?;

    first.start();
    becomes(Some(true), async || Ok(first.admin().own_maintenance().await?.finished)).await?;
    admin.disable_maintenance(id).await?;
    admin.disable_maintenance(id).await?;
    admin.enable_maintenance(NodeId(2)).await?;
    Ok(())
}

#[tokio::test]
async fn a_single_broker_has_no_maintenance_and_an_old_one_no_probes() -> Result<()> {
    let [mut only] = Local::founders(json!({}));
    only.start_as("24.3.1");
    only.sees_health().await?;
    assert_eq!(only.admin().enable_maintenance(NodeId(9)).await, Err(Error::SingleNode));
    assert_eq!(only.admin().pre_restart_probe().await, Ok(None));
    assert_eq!(only.admin().post_restart_probe().await, Ok(None));
    Ok(())
}

#[tokio::test]
async fn health_is_late_and_the_probes_follow_a_recovery() -> Result<()> {
    let [first, _second, mut third] = Local::cluster(json!({"alive_timeout_ms": 2000})).await?;
    let admin = first.admin();
    first.topic("create orders --replicas 3")?;
    becomes(Some(Risks::default()), async || Ok(admin.pre_restart_probe().await?)).await?;
    first.set(json!({"health_monitor_max_metadata_age": NEVER})).await?;
    third.stop();
    becomes(Some(false), async || Ok(admin.brokers().await?[2].is_alive)).await?;
    assert!(admin.health().await?.is_healthy);

    first.set(json!({"health_monitor_max_metadata_age": 0, "stand_in_recovery_ms": NEVER})).await?;
    assert_eq!(admin.health().await?.unhealthy_reasons, ["nodes_down", "under_replicated_partitions"]);
    assert_eq!(admin.brokers().await?[2].version, None);
    assert_eq!(admin.pre_restart_probe().await?.unwrap().unavailable, ["kafka/orders/0"]);
    third.start();
    let recovered = async || Ok(third.admin().post_restart_probe().await?.map(|share| share == 100));
    becomes(Some(false), recovered).await?;
    assert_eq!(admin.health().await?.under_replicated(), 1);
    first.set(json!({"stand_in_recovery_ms": 0})).await?;
    becomes(Some(true), recovered).await?;
    first.sees_health().await
}

#[tokio::test]
async fn a_majority_elects_a_leader_and_a_minority_changes_nothing() -> Result<()> {
    let [mut first, mut second, third] = Local::cluster(json!({})).await?;
    let admin = third.admin();
    first.stop();
    becomes(Some(NodeId(1)), async || Ok(admin.leader().await?)).await?;
    second.stop();
    becomes(None, async || Ok(admin.leader().await?)).await?;
    let health = admin.health().await?;
    assert_eq!((health.is_healthy, health.controller_id), (false, None));
    assert!(matches!(admin.brokers().await, Err(Error::Unavailable(_))));
    assert!(matches!(admin.decommission(NodeId(0)).await, Err(Error::Unavailable(_))));
    assert_eq!(admin.is_ready().await, Ok(true));
    first.start();
    becomes((), async || Ok(admin.enable_maintenance(NodeId(1)).await?)).await
}

#[tokio::test]
async fn configuration_is_checked_and_some_of_it_waits_for_a_restart() -> Result<()> {
    let [mut only] = Local::cluster(json!({})).await?;
    let admin = only.admin();
    let status = async || Ok(admin.config_status().await?.pop().map(|s| (s.config_version, s.restart)));
    let refused = only.set(json!({"no_such": 1, "enable_sasl": 7, "log_retention_ms": 1})).await;
    let faults = [("enable_sasl", "expected type boolean"), ("no_such", "Unknown property")];
    assert_eq!(refused, Err(Error::InvalidConfig(faults.map(|(k, v)| (k.into(), v.into())).into())));

    assert_eq!(only.set(json!({"log_retention_ms": 1})).await, Ok(2));
    assert_eq!(only.set(json!({"log_retention_ms": "1"})).await, Ok(2));
    becomes(Some((2, false)), status).await?;
    only.set(json!({"cloud_storage_secret_key": "hunter2"})).await?;
    becomes(Some((3, true)), status).await?;
    only.start();
    becomes(Some((3, false)), status).await?;

    admin
        .patch_cluster_config(&ConfigPatch { remove: vec!["log_retention_ms".into()], ..Default::default() })
        .await?;
    let config = admin.cluster_config().await?;
    assert_eq!(config["log_retention_ms"], 604_800_000);
    assert_eq!(config["cloud_storage_secret_key"], REDACTED);
    Ok(())
}
