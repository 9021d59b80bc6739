//! One cluster, through restart and then through changes of membership.

use quorate_core::broker::Need;
use quorate_redpanda::Membership;

use super::*;

async fn in_maintenance(ns: &Namespace, expected: &[i32]) -> Result<()> {
    eventually(&format!("{expected:?} to be in maintenance"), async || {
        let members = ns.admin("rp-0").await?.brokers().await?;
        let ids: Vec<_> = members.iter().filter(|b| b.in_maintenance()).map(|b| b.node_id.0).collect();
        ensure!(ids == expected, "{ids:?} are");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_broker_is_restarted_removed_or_replaced_only_when_asked() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let files = &start(ns, 3).await?;
    a_pod_is_restarted_only_with_a_valid_grant_and_after_its_drain(ns, files).await?;
    a_node_leaves_or_is_replaced_only_when_asked(ns, files).await
}

async fn a_pod_is_restarted_only_with_a_valid_grant_and_after_its_drain(
    ns: &Namespace,
    files: &Handwritten<'_>,
) -> Result<()> {
    let (broker, other) = (Handle(ns, "rp-1"), Handle(ns, "rp-2"));
    let before = broker.uids().await?;

    let mut twin = manifest(files, 1);
    twin["metadata"]["name"] = "a-twin".into();
    ns.apply(&twin)?;
    let refused = Handle(ns, "a-twin").says("Stable=False/NameConflict", "the Broker rp-1").await?;
    assert_eq!((refused.phase, refused.node_id), (Phase::Stuck, None));

    // A grant for the old spec is one with the wrong checksum.
    broker.grant(600).await?;
    broker.edit(json!({"configChecksum": "two"})).await?;
    let status = broker.says("Quiesced=False/WaitingForGrant", "for another checksum").await?;
    assert_eq!((status.phase, status.needs_grant), (Phase::Running, Some(Need::Outdated)));
    assert_eq!(status.checksum, Some(broker.get().await?.spec.checksum()));
    broker.says("ConfigSynced=False/PodOutdated", "config checksum").await?;
    assert_eq!(broker.uids().await?, before);
    broker.grant(-1).await?;
    broker.says("Quiesced=False/WaitingForGrant", "has expired").await?;
    assert_eq!(broker.uids().await?, before);
    broker.annotate(marks::ROLL_GRANT, None).await?;
    broker.says("Quiesced=False/WaitingForGrant", "no roll grant").await?;
    assert_eq!(broker.uids().await?, before);
    in_maintenance(ns, &[]).await?;

    // A Pod that the API server refuses costs neither a drain nor the Pod that runs.
    let mut refused = json!(files.pod_template());
    refused["spec"]["containers"][0]["volumeMounts"][0]["name"] = "unknown".into();
    broker.edit(json!({"podTemplate": refused})).await?;
    broker.grant(600).await?;
    let status = broker.says("Quiesced=False/RequestFailed", "Not found: \"unknown\"").await?;
    assert_eq!((status.maintenance_node_id, broker.uids().await?), (None, before.clone()));
    broker.edit(json!({"podTemplate": files.pod_template()})).await?;

    // Nothing listens here, so the controller falls back to the settings that the Pods last matched.
    broker.edit(json!({"admin": {"port": 1}})).await?;
    let (person, two) = (ns.admin("rp-0").await?, quorate_redpanda::NodeId(2));
    person.enable_maintenance(two).await?;
    broker.grant(600).await?;
    broker.says("Quiesced=False/Draining", "Waiting for node 2").await?;
    broker.edit(json!({"admin": {"port": marks::ADMIN_PORT}})).await?;
    other.says("Quiesced=False/InMaintenance", "somebody else").await?;
    in_maintenance(ns, &[2]).await?;

    if brokers::is_stand_in() {
        ns.set_properties("rp-0", json!({"stand_in_drain_ms": brokers::FOREVER})).await?;
        person.disable_maintenance(two).await?;
        broker.says("Quiesced=False/Draining", "handing over").await?;
        in_maintenance(ns, &[1]).await?;
        broker.grant(2).await?;
        broker.says("Quiesced=False/WaitingForGrant", "has expired").await?;
        in_maintenance(ns, &[]).await?;
        assert_eq!(broker.uids().await?, before);
        ns.set_properties("rp-0", json!({"stand_in_drain_ms": 500})).await?;
        broker.grant(600).await?;
    } else {
        person.disable_maintenance(two).await?;
    }
    let (status, after) = (broker.stable().await?, broker.uids().await?);
    assert_eq!(
        (status.node_id, status.needs_grant, status.maintenance_node_id),
        (Some(NodeId(1)), None, None)
    );
    assert!(after[0] != before[0] && after[1] == before[1]);
    in_maintenance(ns, &[]).await?;

    // The twin had its chance while there was no Pod.
    ns.kubectl("delete broker a-twin")?;
    assert_eq!(broker.pod().await?.labels()[marks::BROKER_LABEL], "rp-1");
    let mut storage = manifest(files, 1)["spec"]["storage"].take();
    storage["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    broker.edit(json!({"storage": storage})).await?;
    broker.stable().await?;
    assert_eq!(json!(broker.claim().await?)["spec"]["resources"]["requests"]["storage"], "2Gi");
    assert_eq!(broker.uids().await?, after);
    Ok(())
}

async fn a_node_leaves_or_is_replaced_only_when_asked(ns: &Namespace, files: &Handwritten<'_>) -> Result<()> {
    let (wiped, leaver, successor) = (Handle(ns, "rp-1"), Handle(ns, "rp-2"), Handle(ns, "successor"));
    ns.create_topic("rp-0", "orders", 3).await?;

    ns.wipe_brokers(&["rp-1"]).await?;
    let status = wiped.says("Stable=False/IdentityChanged", "node 3, not node 1").await?;
    assert_eq!((status.phase, status.node_id), (Phase::Stuck, Some(NodeId(1))));
    members(ns, "rp-0", &[0, 1, 2, 3]).await?;
    wiped.obey(&status)?;
    assert_eq!(wiped.stable().await?.node_id, Some(NodeId(3)));
    members(ns, "rp-0", &[0, 2, 3]).await?;

    let before = leaver.uids().await?;
    leaver.edit(json!({"decommission": true})).await?;
    let status = leaver.says("Quiesced=False/DecommissionBlocked", "fit on no other broker").await?;
    assert_eq!(status.phase, Phase::Decommissioning);
    leaver.edit(json!({"decommission": false})).await?;
    leaver.stable().await?;
    assert_eq!(
        ns.admin("rp-2").await?.broker(quorate_redpanda::NodeId(2)).await?.membership_status,
        Membership::Active
    );
    assert_eq!(leaver.uids().await?, before);

    ns.delete_topic("rp-0", "orders")?;
    leaver.edit(json!({"decommission": true})).await?;
    leaver.says("Quiesced=True/Decommissioned", "").await?;
    assert_eq!(ns.names::<Pod>().await?, ["rp-0", "rp-1"]);
    assert_eq!(ns.names::<Claim>().await?, ["datadir-rp-0", "datadir-rp-1"]);
    members(ns, "rp-0", &[0, 3]).await?;

    // The index is used again beside the old Broker, which stays as it is whatever its spec says.
    let mut again = manifest(files, 2);
    again["metadata"]["name"] = "successor".into();
    ns.apply(&again)?;
    leaver.edit(json!({"decommission": false})).await?;
    assert_eq!(successor.stable().await?.node_id, Some(NodeId(4)));
    let (status, reused) = (leaver.says("Ready=False/Decommissioned", "").await?, leaver.uids().await?);
    assert_eq!((status.phase, status.node_id), (Phase::Decommissioned, Some(NodeId(2))));
    ns.kubectl("delete broker rp-2")?;
    assert_eq!(leaver.uids().await?, reused);

    // Deleted with the intent set, it serves until its replicas have moved.
    ns.create_topic("rp-0", "single", 1).await?;
    ns.hold_moves("rp-0", true).await?;
    successor.edit(json!({"decommission": true})).await?;
    ns.kubectl("delete broker successor --cascade=foreground --wait=false")?;
    successor.says("Quiesced=False/Decommissioning", "left to move").await?;
    assert_eq!(leaver.uids().await?, reused);
    ns.hold_moves("rp-0", false).await?;
    ns.holds::<Broker>(&["rp-0", "rp-1"]).await?;
    assert_eq!(ns.names::<Claim>().await?, ["datadir-rp-0", "datadir-rp-1"]);
    members(ns, "rp-0", &[0, 3]).await?;

    // Of the last two, asked at once, one leaves and the other stays active.
    let (first, intent) = (Handle(ns, "rp-0"), || json!({"decommission": true}));
    tokio::try_join!(first.edit(intent()), wiped.edit(intent()))?;
    let last = eventually("one broker to have left", async || {
        let pods = ns.names::<Pod>().await?;
        let [last] = &pods[..] else { anyhow::bail!("there are {pods:?}") };
        Ok(last.clone())
    })
    .await?;
    let status = Handle(ns, &last).says("Quiesced=False/DecommissionBlocked", "last live broker").await?;
    let admin = ns.admin(&last).await?;
    let left: Vec<_> = admin.brokers().await?.iter().map(|member| member.membership_status).collect();
    assert_eq!(left, [Membership::Active]);
    assert_eq!(status.cluster_uuid, Some(admin.cluster_uuid().await?));
    Ok(())
}
