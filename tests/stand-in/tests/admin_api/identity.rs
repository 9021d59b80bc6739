use anyhow::Result;
use quorate_redpanda::{Error, Location, Method, NodeId};
use serde_json::json;

use crate::local::{Local, becomes, until};

async fn id(broker: &Local) -> Result<Option<NodeId>> {
    until(async || Ok(broker.admin().node_config().await?.node_id)).await
}

#[tokio::test]
async fn founding_waits_for_every_seed_and_empty_seeds_found_a_new_cluster() -> Result<()> {
    let mut all = Local::founders::<3>(json!({}));
    all[..2].iter_mut().for_each(Local::start);
    for founder in &all[..2] {
        until(async || Ok(std::net::TcpStream::connect((founder.ip, quorate_redpanda::RPC_PORT))?)).await?;
        assert!(matches!(founder.admin().is_ready().await, Err(Error::Unreachable(_))));
    }
    all[2].start();
    for (broker, index) in all.iter().zip(0..) {
        assert_eq!(id(broker).await?, Some(NodeId(index)));
        becomes(true, async || Ok(broker.admin().is_ready().await?)).await?;
    }
    let admin = all[0].admin();
    let uuid = admin.cluster_uuid().await?;

    all.iter_mut().for_each(Local::stop);
    all.iter_mut().for_each(Local::start);
    all[0].sees_health().await?;
    assert_eq!(admin.cluster_uuid().await?, uuid, "the kept connection is dead, and is replaced");

    all.iter_mut().for_each(Local::wipe);
    all.iter_mut().for_each(Local::start);
    all[0].sees_health().await?;
    assert_ne!(admin.cluster_uuid().await?, uuid);
    Ok(())
}

#[tokio::test]
async fn a_lost_disk_leaves_a_ghost_that_keeps_the_maintenance_slot() -> Result<()> {
    let [first, _second, mut third] = Local::cluster(json!({})).await?;
    let (admin, ghost, successor) = (first.admin(), NodeId(2), NodeId(3));
    first.set(json!({"alive_timeout_ms": 600_000})).await?;
    admin.enable_maintenance(ghost).await?;
    third.wipe();
    third.start();
    assert_eq!(id(&third).await?, Some(successor));

    let pod = Location { host: "", ips: &[third.ip.into()] };
    let find = async || {
        let here = admin.brokers().await?.into_iter().filter(|it| pod.has(&it.internal_rpc_address));
        Ok(here.map(|it| (it.node_id, it.is_live())).collect::<Vec<_>>())
    };
    becomes(vec![(ghost, true), (successor, true)], find).await?;
    first.set(json!({"alive_timeout_ms": 2000})).await?;
    becomes(vec![(ghost, false), (successor, true)], find).await?;
    becomes(vec![ghost], async || Ok(admin.health().await?.nodes_down)).await?;
    assert_eq!(admin.enable_maintenance(NodeId(1)).await, Err(Error::InvalidTransition));

    admin.decommission(ghost).await?;
    first.sees_health().await?;
    admin.enable_maintenance(NodeId(1)).await?;
    let disks = admin.call(Method::GET, "/v1/broker_uuids", Vec::new()).await?;
    assert_eq!(serde_json::from_slice::<Vec<serde_json::Value>>(&disks)?.len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_removed_broker_cannot_come_back_and_its_id_is_not_reused() -> Result<()> {
    let [first, second, mut third] = Local::cluster(json!({})).await?;
    third.stop();
    first.admin().decommission(NodeId(2)).await?;
    becomes(2, async || Ok(second.admin().brokers().await?.len())).await?;
    third.start();
    assert!(third.failure().await?.contains("bad_rejoin"));

    third.wipe();
    third.env = vec![("REDPANDA_SEEDS", format!("{}:33145", second.ip))];
    third.start();
    assert_eq!(id(&third).await?, Some(NodeId(3)));
    third.config["node_id"] = 7.into();
    third.start();
    assert!(third.failure().await?.contains("node_id"));
    Ok(())
}

#[tokio::test]
async fn seeds_that_cannot_found_a_cluster_are_refused() -> Result<()> {
    let [mut first, mut second] = Local::founders(json!({}));
    first.seed(&[]);
    first.start();
    assert!(first.failure().await?.contains("seed_servers cannot be empty"));

    // The second does not look for the first, so only the first can notice.
    let absent = Local::new(&json!({})).ip;
    first.seed(&[first.ip, second.ip]);
    second.seed(&[second.ip, absent]);
    second.start();
    first.start();
    assert!(first.failure().await?.contains("other seed_servers"));
    Ok(())
}
