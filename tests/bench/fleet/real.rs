//! Twenty real clusters, and then ten of them.

use std::time::Duration;

use anyhow::Result;
use quorate_tests::Namespace;
use tokio::time::{Instant, sleep};

use super::{
    foreign,
    idle::{self, Idle},
    table::Table,
    tenants::{Tenants, namespace},
};

/// Together with the wait before each measurement, this is how long idle connections to the API server stay open.
const IDLE_CONNECTIONS: Duration = Duration::from_secs(140);

pub async fn measure() -> Result<bool> {
    let (ns, mut table) = (Namespace::new().await?, Table::default());
    let (tenants, start) = (Tenants::new(ns.client.clone()), Instant::now());
    tenants.create(0..20, 20).await?;
    table.add("Twenty created at once, until all are ready", start.elapsed().as_secs_f64(), "s", None);

    ns.kubectl(&format!(
        "delete namespace {} --timeout=300s",
        Vec::from_iter((10..20).map(namespace)).join(" ")
    ))?;
    tenants.until("ten to be ready", |seen| (0..10).all(|tenant| seen.is_ready(tenant))).await?;
    sleep(IDLE_CONNECTIONS).await;
    let target = Idle::target(32.0);
    let alone = idle::measure(&ns, &mut table, "Ten, idle", Some(target)).await?;
    foreign::create(&ns.client).await?;
    idle::measure(&ns, &mut table, "Ten, among others' objects", Some(alone.with_noise().min(target)))
        .await?;
    Ok(table.report("Real clusters"))
}
