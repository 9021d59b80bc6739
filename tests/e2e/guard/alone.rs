//! The guard is down. No other test may run meanwhile.

use xtask::lab::NAMESPACE;

use super::{
    fixture::{self, Fixture},
    replica::{self, CONFIGURATION},
    user::refused,
};
use crate::prelude::*;

/// Brings the guard back when dropped.
struct Down<'a>(&'a Namespace);

impl Down<'_> {
    fn scale(&self, replicas: usize) -> Result<String> {
        let replicas = format!("--replicas={replicas}");
        self.0.cluster_controller().kubectl(&["scale", "deployment/quorate-admission-guard", &replicas])
    }
}

impl Drop for Down<'_> {
    fn drop(&mut self) {
        _ = self.scale(2);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn while_it_is_down_the_static_rules_hold_and_it_comes_back_with_new_certificates() -> Result<()> {
    let fixture = Fixture::new(1).await?;
    let (ns, alice) = (&*fixture.db.ns, fixture.alice.dry());
    fixture.claim("db-0")?;
    fixture.run(fixture::pod("web", json!({}))).await?;
    let is_guarded = async || refused(alice.delete::<Pod>("db-0").await, 403, "would lose its quorum");
    let both_guard = async || {
        let pods = replica::pods(ns, NAMESPACE).await?;
        ensure!(pods.len() == 2 && pods.iter().all(quorate_core::pods::is_ready), "they are not ready");
        replica::Replica::both(ns).await?.iter().try_for_each(|replica| replica.connect().map(drop))?;
        is_guarded().await
    };
    // An earlier test may have powered off a replica's node, and a call to that replica fails open.
    eventually("both replicas", both_guard).await?;

    let down = Down(ns);
    down.scale(0)?;
    eventually("it to fail open", async || alice.delete::<Pod>("db-0").await).await?;
    refused(alice.delete::<Claim>("data-db-0").await, 403, "holds the data")?;
    fixture.alice.evict("web").await?;
    drop(down);
    eventually("both replicas", both_guard).await?;

    // As when a deployment tool replaces the configuration.
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    ns.kubectl(&format!("patch validatingwebhookconfiguration {CONFIGURATION} --type=json --patch={wipe}"))?;
    eventually("both to be trusted again", both_guard).await
}
