//! What rpk and Redpanda refuse at start, and what a cluster of mixed releases does.

use anyhow::Result;
use quorate_redpanda::Error;
use serde_json::json;

use crate::local::{Local, becomes};

#[tokio::test]
async fn conflicting_flags_too_little_memory_and_unknown_properties_end_the_process() -> Result<()> {
    let listed = |flags| json!({"additional_start_flags": flags});
    for (bootstrap, rpk, flags, words) in [
        (json!({}), listed(json!(["--overprovisioned"])), "", "configuration conflict"),
        (json!({}), json!({"smp": 1, "additional_start_flags": ["--smp=1"]}), "", "configuration conflict"),
        (json!({}), listed(json!(["--memory=2G"])), " --memory=2G", "configuration conflict"),
        (
            json!({}),
            listed(json!(["--reserve-memory=0M"])),
            " --mode=dev-container",
            "configuration conflict",
        ),
        (json!({}), listed(json!(["--smp=2", "--memory=1843M"])), "", "below recommended"),
        (json!({}), json!({}), " --set redpanda.rak=a", "Unknown property rak"),
        (json!({"typo": 1}), json!({}), "", "Unknown property typo"),
    ] {
        let mut broker = Local::new(&bootstrap);
        (broker.rpk, broker.flags) = (rpk, flags);
        broker.start();
        assert!(broker.failure().await?.contains(words), "{words}");
    }
    let mut lenient = Local::new(&json!({"typo": 1}));
    lenient.start_as("25.3.1");
    lenient.sees_health().await
}

#[tokio::test]
async fn after_six_failed_starts_only_a_changed_file_starts() -> Result<()> {
    let mut broker = Local::new(&json!({}));
    let taken = std::net::TcpListener::bind((broker.ip, quorate_redpanda::RPC_PORT))?;
    for _ in 0..6 {
        broker.start();
        assert!(broker.failure().await?.contains("cannot listen"));
    }
    drop(taken);
    broker.start();
    assert!(broker.failure().await?.contains("Crash loop detected"));
    broker.flags = " --set quorate_start=2";
    broker.start();
    broker.sees_health().await
}

#[tokio::test]
async fn the_probes_work_and_the_way_back_closes_once_every_broker_is_upgraded() -> Result<()> {
    let [mut first, mut second] = Local::founders(json!({}));
    first.start_as("24.3.1");
    second.start_as("24.3.1");
    second.sees_health().await?;
    second.topic("create orders --replicas 1")?;
    first.start_as("25.2.1");
    assert!(first.failure().await?.contains("incompatible version"));

    first.start_as("25.1.1");
    becomes(Some(50), async || Ok(first.admin().post_restart_probe().await?)).await?;
    assert!(matches!(first.admin().pre_restart_probe().await, Err(Error::Other { status: 500, .. })));
    second.start_as("25.1.1");
    becomes(true, async || Ok(second.admin().pre_restart_probe().await?.is_some())).await?;
    second.start_as("24.3.1");
    assert!(second.failure().await?.contains("Incompatible downgrade"));
    Ok(())
}
