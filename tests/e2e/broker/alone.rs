//! The test that deletes a node, and so runs with nothing beside it.

use k8s_openapi::api::core::v1::PersistentVolume;
use quorate_core::broker::Need;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_broker_whose_node_is_gone_is_replaced_with_a_grant_and_its_volume_is_kept() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let selector = "--selector=app.kubernetes.io/component=broker-controller";
    let busy =
        ns.kubectl(&format!("get pods --all-namespaces {selector} --output=jsonpath={{..nodeName}}"))?;
    // The first node runs the cluster's DNS.
    let (nodes, files) = (ns.lab.nodes(), Handwritten::new(ns, "rp", 3));
    let doomed =
        nodes.iter().skip(1).find(|node| !busy.contains(node.as_str())).context("no node is free")?;
    let placed = |index, operator| {
        let mut broker = manifest(&files, index);
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": operator, "values": [doomed]}]});
        broker["spec"]["podTemplate"]["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
        broker
    };
    files.apply()?;
    ns.apply(&list([placed(0, "NotIn"), placed(1, "NotIn"), placed(2, "In")]))?;
    let victim = Handle(ns, "rp-2");
    victim.stable().await?;
    ns.create_topic("rp-0", "orders", 3).await?;
    ns.create_topic("rp-0", "single", 1).await?;
    let claim = victim.claim().await?;

    ns.apply(&placed(2, "NotIn"))?;
    victim.says("ConfigSynced=False/PodOutdated", "").await?;
    let removed = ns.lab.remove_node(doomed)?;
    victim.says("PodScheduled=False/NodeGone", "").await?;
    victim.grant(600).await?;
    victim.says("Stable=False/NodeGone", "Some partitions have no leader").await?;
    victim.annotate(marks::ROLL_GRANT, None).await?;
    ns.delete_topic("rp-0", "single")?;
    let status = victim.says("Stable=False/WaitingForGrant", "no longer exists").await?;
    assert_eq!((status.phase, status.needs_grant), (Phase::Stuck, Some(Need::DeadNode)));
    assert_eq!(victim.uids().await?[1], claim.uid());

    victim.grant(600).await?;
    let status = victim.stable().await?;
    assert_eq!((status.node_id, status.replaced_node_ids), (Some(NodeId(3)), Vec::new()));
    assert_ne!(victim.uids().await?[1], claim.uid());
    members(ns, "rp-0", &[0, 1, 3]).await?;

    let volume = claim.spec.and_then(|spec| spec.volume_name).unwrap();
    let kept = json!(kube::Api::<PersistentVolume>::all(ns.client.clone()).get(&volume).await?);
    assert_eq!(
        (&kept["spec"]["persistentVolumeReclaimPolicy"], &kept["status"]["phase"]),
        (&json!("Retain"), &json!("Released"))
    );
    let mut files = ns.lab.volume_path(&volume).read_dir()?.flatten();
    assert!(files.any(|file| file.file_name() != "lost+found"), "the old data is gone");
    ns.kubectl(&format!("delete pv {volume}"))?;
    removed.restore()
}
