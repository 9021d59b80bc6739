//! The second lab, with IPv6 only and another cluster domain.

use xtask::lab::NAMESPACE;

use super::support::Demo;
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_broker_controllers_run_a_cluster_with_no_etcd_component() -> Result<()> {
    let demo = Demo::new().await?;
    let ns = &demo.ns;
    let values = [
        "--set=brokerController.enabled=true,brokerClusterController.enabled=true",
        "--set=clusterController.enabled=false,memberController.enabled=false,admissionGuard.enabled=false",
    ];
    tokio::task::block_in_place(|| ns.lab.install(&values))?;
    let installed = ns.kubectl(&format!("get deployments --namespace={NAMESPACE} --output=name"))?;
    let expected = ["broker-cluster-controller", "broker-controller"];
    assert_eq!(
        installed.lines().collect::<Vec<_>>(),
        expected.map(|name| format!("deployment.apps/quorate-{name}"))
    );

    // The CRDs may have only just come.
    eventually("the cluster to be accepted", async || demo.apply(json!({"replicas": 2}))).await?;
    assert_eq!(demo.ready().await?.ready_brokers, 2);
    assert!(json!(ns.api::<Pod>().get("demo-0").await?.status)["podIP"].as_str().unwrap().contains(':'));
    let (members, domain) = (ns.admin("demo-0").await?.brokers().await?, &ns.lab.config().domain);
    assert_ne!(domain, "cluster.local");
    assert_eq!(members[1].internal_rpc_address, format!("demo-1.demo.{}.svc.{domain}.", ns.name));

    // The next test may uninstall the controller whose finalizer the Brokers have.
    ns.kubectl("delete brokercluster demo")?;
    ns.holds::<quorate_core::broker::Broker>(&[]).await
}
