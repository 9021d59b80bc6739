//! The same namespace, names and Pod addresses in both Kubernetes clusters.

use std::{collections::BTreeSet, sync::Arc};

use quorate_tests::address;

use super::*;
use crate::{broker_cluster::support::Demo, remote::at_home};

const CONTROLLERS: [&str; 3] = ["cluster-controller", "broker-cluster-controller", "broker-controller"];

/// An etcd cluster and a Redpanda cluster, with one Pod of each on every node.
async fn start(ns: Namespace) -> Result<(Cluster, Demo)> {
    let ns = Arc::new(ns);
    let (db, demo) = (Cluster::within(ns.clone(), "db"), Demo { ns: ns.clone() });
    let one_per_node = |name| {
        let selector = json!({"matchLabels": {"quorate.io/cluster": name}});
        let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    };
    ns.lab.assign_pod_addresses_after(200)?;
    db.apply(json!({"affinity": one_per_node("db")}))?;
    db.ready().await?;
    ns.lab.assign_pod_addresses_after(220)?;
    demo.apply(json!({"podTemplate": {"spec": {"affinity": one_per_node("demo")}}}))?;
    demo.ready().await?;
    Ok((db, demo))
}

async fn pods(ns: &Namespace) -> Result<Vec<Pod>> {
    Ok(ns.api::<Pod>().list(&Default::default()).await?.items)
}

fn set_local_leases(spec: Value) -> Result<()> {
    let patch = json!({"spec": spec}).to_string();
    CONTROLLERS.iter().try_for_each(|it| {
        at_home(&["patch", "lease", &format!("quorate-{it}"), "--type=merge", "-p", &patch]).map(drop)
    })
}

/// Keeps the controllers on standby for the management cluster, so that they have no reason to dial its Pods.
struct LocalStandby;

impl Drop for LocalStandby {
    fn drop(&mut self) {
        _ = set_local_leases(json!({"holderIdentity": null}));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn removing_a_member_and_a_broker_there_sends_no_packet_to_their_twins_here() -> Result<()> {
    let (local, remote) = namespaces().await?;
    let ((twin_db, twin_demo), (db, demo)) = tokio::try_join!(start(local), start(remote))?;
    let (twins, here) = (pods(&twin_db.ns).await?, &twin_db.ns);
    let addresses = |pods: &[Pod]| pods.iter().map(address).collect::<Result<BTreeSet<_>>>();
    assert_eq!((addresses(&twins)?, twins.len()), (addresses(&pods(&db.ns).await?)?, 6));

    let mut counters = Vec::new();
    for controller in [here.cluster_controller(), here.broker_cluster_controller(), here.broker_controller()]
    {
        counters.push(here.lab.count_packets(&controller.leader().await?, &twins)?);
    }
    let sent = || counters.iter().map(|(_, count)| count()).collect::<Result<Vec<_>>>();
    eventually("the counters to work", async || {
        sent()?.iter().all(|it| *it > 0).then_some(()).context("one is 0")
    })
    .await?;
    let standby = LocalStandby;
    set_local_leases(json!({"holderIdentity": "somebody-else", "leaseDurationSeconds": 3600}))?;
    let before = eventually("the local probes to end", async || {
        let before = sent()?;
        db.ns.cluster_controller().stays_alive(3).await?;
        (sent()? == before).then_some(before).context("they go on")
    })
    .await?;

    db.edit(json!({"replicas": 2})).await?;
    demo.edit(json!({"replicas": 2})).await?;
    assert_eq!((db.ready().await?.members.len(), demo.ready().await?.ready_brokers), (2, 2));
    assert_eq!(db.etcdctl("member list")?.lines().count(), 2);
    db.ns.holds::<quorate_core::broker::Broker>(&["demo-0", "demo-1"]).await?;
    assert_eq!(sent()?, before);

    assert_eq!(twin_db.etcdctl("member list")?.lines().count(), 3);
    let twin_brokers = here.admin("demo-0").await?.brokers().await?;
    assert_eq!(
        twin_brokers.iter().filter(|it| it.membership_status == quorate_redpanda::Membership::Active).count(),
        3
    );
    drop((standby, twin_demo));
    Ok(())
}
