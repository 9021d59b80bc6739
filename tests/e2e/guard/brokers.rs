//! Brokers, with a BrokerCluster and then without.

use quorate_core::{broker::Broker, broker_cluster::BrokerCluster};
use quorate_tests::brokers;

use super::user::{User, refused};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn brokers_go_one_at_a_time_and_keep_their_claims_until_they_are_released() -> Result<()> {
    let ns = brokers::namespace().await?;
    let alice = User::alice(&ns).await?;
    ns.apply(&json!({
        "apiVersion": "quorate.io/v1alpha1",
        "kind": "BrokerCluster",
        "metadata": {"name": "demo"},
        "spec": brokers::spec(3),
    }))?;
    ns.kubectl("wait brokercluster/demo --for=condition=Ready --timeout=180s")?;
    refused(alice.delete_all::<Claim>().await, 403, "holds the data of the broker demo-")?;

    eventually("the brokers to settle", async || alice.evict("demo-0").await).await?;
    let status = ns.api::<BrokerCluster>().get("demo").await?.status.context("there is no status")?;
    assert_eq!(status.reservation.context("nothing is reserved")?.pod, "demo-0");
    refused(alice.evict("demo-1").await, 429, "demo-0")?;
    eventually("it to be back, but not for long", async || {
        refused(alice.dry().delete::<Pod>("demo-1").await, 403, "demo-0 has only just come back")
    })
    .await?;

    ns.kubectl("delete brokercluster demo --cascade=orphan")?;
    eventually("the next one's turn", async || alice.delete::<Pod>("demo-1").await).await?;
    let lease =
        ns.cluster_controller().kubectl(&["get", "lease", "quorate-admission-guard", "--output=json"])?;
    assert!(lease.contains(&format!("brokers.quorate.io/{}/demo", ns.name)), "{lease}");
    refused(alice.delete::<Pod>("demo-2").await, 403, "demo-1")?;

    let claim =
        ns.api::<Broker>().get("demo-2").await?.spec.claim_names().pop().context("it has no claim")?;
    alice.delete::<Broker>("demo-2").await?;
    eventually("its claim to be released", async || alice.dry().delete::<Claim>(&claim).await).await
}
