//! An idle cluster gets only health checks and no full probes, and its status still follows changes.

use std::{net::SocketAddr, time::Duration};

use quorate_core::names::{CLIENT_PORT, METRICS_PORT};
use quorate_etcd::{HealthCheck, Password};
use quorate_net::Address;
use tokio::time::timeout;

use crate::prelude::*;

/// Whether a member without TLS passes the health check.
pub async fn passes_health_check(pod: &Pod) -> Result<bool> {
    let address = SocketAddr::new(quorate_tests::address(pod)?, CLIENT_PORT);
    let check = HealthCheck::connect(&Address::direct(address), None).await.context("its port is closed")?;
    Ok(timeout(Duration::from_secs(2), check.check()).await.is_ok_and(|check| check.is_some()))
}

/// From etcd's metrics: the health checks that it has passed, and the Status calls that it has received.
async fn counts(pod: &Pod) -> Result<(f64, f64)> {
    let metrics = http_get(pod, METRICS_PORT, "/metrics").await?;
    let count = |start: &str| {
        let line = metrics.lines().find(|line| line.starts_with(start)).context(format!("no {start}"))?;
        anyhow::Ok(line.rsplit(' ').next().unwrap().parse::<f64>()?)
    };
    Ok((count("etcd_server_health_success")?, count(r#"grpc_server_started_total{grpc_method="Status""#)?))
}

async fn until_probing_backs_off(pod: &Pod) -> Result<()> {
    let mut before = counts(pod).await?;
    eventually("two health checks with no full probe between them", async || {
        let now = counts(pod).await?;
        if now.1 != before.1 {
            before = now;
        }
        ensure!(now.0 >= before.0 + 2.0);
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_idle_cluster_still_reports_a_new_leader_and_a_lost_quorum() -> Result<()> {
    let db = Cluster::start(json!({"tls": {"client": {"managed": {}}}, "auth": {"enabled": true}})).await?;
    let [a, b, c] = &db.pods().await?[..] else { panic!("expected three Pods") };
    until_probing_backs_off(a).await?;

    let status = db.status().await?;
    let new_leader =
        status.members.iter().find(|member| Some(&member.name) != status.leader.as_ref()).unwrap();
    let leader = db.etcd(status.leader.as_ref().unwrap()).await?;
    let token = leader.sign_in(&Password::new(&db.ns.secret("db-root").await?["password"])).await?;
    leader.with(Some(token)).move_leader(new_leader.id.unwrap()).await?;
    db.until("the new leader", |now| now.leader.is_some() && now.leader != status.leader).await?;

    until_probing_backs_off(a).await?;
    let cuts = (db.ns.lab.partition(&[a], &[b, c])?, db.ns.lab.partition(&[b], &[c])?);
    db.shows("Available=False/QuorumLost").await?;
    drop(cuts);
    db.ready().await.map(drop)
}
