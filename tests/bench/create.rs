//! From `kubectl apply` to three serving voters with mutual TLS.

use anyhow::Result;
use quorate_tests::{Cluster, Namespace};
use serde_json::json;
use tokio::time::Instant;

use crate::floor::Script;
use crate::results::{By, Measurement, Results};

const SERVING: Measurement = Measurement::of("Create: three voters serve").times_floor(1.1);

pub async fn measure(results: &mut Results) -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let start = Instant::now();
    db.ns.apply(&db.manifest_as_written(json!({})))?;
    // Quorate's cluster counts only once its status says so, which is after its members are sealed.
    db.until("three serving voters", |status| status.ready_members == 3).await?;
    results.add(SERVING, By::Quorate, start.elapsed());
    db.ready().await?;
    results.add(Measurement::of("Create: Ready"), By::Quorate, start.elapsed());
    db.ns.delete_and_wait()?;

    let mut script = Script::new(true).await?;
    results.time(SERVING, By::Script, script.create()).await?;
    script.db.ns.delete_and_wait()
}
