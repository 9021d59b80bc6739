//! TLS and auth.

mod auth;
mod ca_rotation;
mod cert_manager;
mod cozystack;
mod managed;
mod plaintext;
mod user_secrets;

use crate::prelude::*;

fn managed(settings: Value) -> Value {
    json!({"client": {"managed": settings}, "peer": {"managed": settings}})
}

fn rotate(db: &Cluster, token: &str) -> Result<()> {
    db.ns
        .kubectl(&format!("annotate --overwrite etcdcluster {} quorate.io/rotate-ca={token}", db.name))
        .map(drop)
}

/// Waits until the cluster is ready, and trusts a single CA that did not sign `old`.
async fn rotated(db: &Cluster, secret: &str, old: &quorate_tests::tls::Files) -> Result<()> {
    eventually("the old CA to be dropped", async || {
        let now = db.ns.files(secret).await?;
        ensure!(
            !now.ca.contains(old.ca.trim()) && now.bundle()?.certificates().len() == 1,
            "it is still trusted"
        );
        Ok(())
    })
    .await?;
    eventually("every Pod to be without it", async || {
        let pods = db.pods().await?;
        let trusts = |pod: &Pod| pod.annotations().values().any(|text| text.contains(old.ca.trim()));
        ensure!(!pods.iter().any(trusts), "one trusts it still");
        Ok(())
    })
    .await?;
    db.shows("Secured=True/Valid").await?;
    db.ready().await.map(drop)
}

async fn until_shown(db: &Cluster, port: u16, files: &quorate_tests::tls::Files) -> Result<()> {
    eventually(&format!("a certificate at port {port}"), async || {
        db.all_show(port, files).await?.then_some(()).context("some member shows another")
    })
    .await
}
