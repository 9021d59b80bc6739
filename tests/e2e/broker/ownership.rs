//! Adoption, release, teardown, and the deletion of a namespace.

use k8s_openapi::api::core::v1::ConfigMap;
use quorate_core::{broker::Need, broker_cluster::BrokerCluster, metadata::is_terminating};

use super::*;

fn is_released(object: &impl kube::Resource) -> bool {
    let meta = object.meta();
    !is_terminating(meta)
        && object.owner_references().is_empty()
        && !object.labels().contains_key(marks::BROKER_LABEL)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_running_broker_is_adopted_and_released_without_a_restart() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let (files, broker) = (Handwritten::new(ns, "rp", 1), Handle(ns, "rp-0"));
    files.apply()?;
    files.start_bare("rp-0")?;
    let before = broker.uids().await?;
    let mut adopter = manifest(&files, 0);
    adopter["spec"]["storage"] = json!({"existingClaims": [{"name": "datadir-rp-0", "volume": DATA_VOLUME}]});

    let uid = ns.api::<ConfigMap>().get("rp").await?.uid();
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "rp", "uid": uid, "controller": true});
    let set_owners = |owners: Value| {
        ns.kubectl(&format!(
            "patch pod rp-0 --type=merge --patch={}",
            json!({"metadata": {"ownerReferences": owners}})
        ))
    };
    set_owners(json!([owner]))?;
    ns.apply(&adopter)?;
    broker.says("BrokerRegistered=True", "Node 0").await?;
    assert_eq!(broker.says("Stable=False/ShadowMode", "the ConfigMap rp").await?.phase, Phase::Pending);
    assert!(!broker.pod().await?.labels().contains_key(marks::CLUSTER_LABEL));
    assert!(broker.claim().await?.labels().is_empty());
    set_owners(Value::Null)?;

    for mode in ["foreground", "background", "orphan"] {
        ns.apply(&adopter)?;
        assert_eq!(broker.stable().await?.node_id, Some(NodeId(0)));
        assert_eq!(broker.pod().await?.owner_references()[0].uid, broker.get().await?.uid().unwrap());
        assert_eq!(broker.claim().await?.labels()[marks::BROKER_LABEL], "rp-0");

        ns.kubectl(&format!("delete broker rp-0 --cascade={mode}"))?;
        assert!(is_released(&broker.claim().await?) && is_released(&broker.pod().await?), "{mode}");
        assert_eq!(broker.uids().await?, before, "{mode}");
        assert!(ns.admin("rp-0").await?.is_ready().await?);
    }
    assert_eq!(json!(broker.pod().await?)["status"]["containerStatuses"][0]["restartCount"], 0);

    // The Pod keeps its checksum through the adoption, so it is stale. Its successor cannot start.
    let mut broken = adopter.clone();
    broken["spec"]["podTemplate"]["spec"]["containers"][0]["args"] = json!(["--no-such-flag"]);
    ns.apply(&broken)?;
    broker.says("Stable=False/WaitingForGrant", "Pod template").await?;
    assert_eq!(broker.uids().await?, before);
    broker.grant(600).await?;
    assert_eq!(broker.says("Stable=False/PodFailing", "exited with code").await?.needs_grant, None);
    ns.apply(&adopter)?;
    assert_eq!(broker.says("Stable=False/WaitingForGrant", "").await?.needs_grant, Some(Need::Broken));
    broker.grant(600).await?;
    assert_eq!(broker.stable().await?.node_id, Some(NodeId(0)));
    assert_eq!(broker.uids().await?[1], before[1]);

    broker.edit(json!({"decommission": true})).await?;
    ns.kubectl("delete broker rp-0 --wait=false")?;
    broker.says("Stable=False/DecommissionBlocked", "the last live broker").await?;
    ns.kubectl(&format!("delete namespace {} --timeout=180s", ns.name)).map(drop)
}

/// A Broker whose Pod is never scheduled, which costs the lab nothing.
fn idle(ns: &Namespace, index: u32) -> Value {
    let mut broker = manifest(&Handwritten::new(ns, "rp", 1), index);
    broker["spec"]["podTemplate"]["spec"]["nodeSelector"] = json!({"no-such": "node"});
    broker
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_claim_is_released_without_its_pod_and_never_recreated_for_a_known_node() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let (broker, mut known) = (Handle(ns, "rp-0"), idle(ns, 0));
    ns.apply(&known)?;
    broker.says("PodScheduled=False/Unschedulable", "").await?;
    let [pod, claim] = broker.uids().await?;
    ns.kubectl("delete pod rp-0 --wait=false")?;
    eventually("a new Pod", async || (broker.uids().await?[0] != pod).then_some(()).context("there is none"))
        .await?;

    let typo = json!({"podTemplate": {"spec": {"nodeSelectr": {"a": "b"}}}});
    broker.edit(typo).await?;
    broker.says("Stable=False/InvalidObject", "unknown field .nodeSelectr").await?;
    ns.kubectl("delete pod rp-0")?;
    ns.kubectl("delete broker rp-0 --cascade=foreground")?;
    assert!(is_released(&broker.claim().await?) && broker.claim().await?.uid() == claim);

    ns.kubectl("delete pvc datadir-rp-0")?;
    known["metadata"]["annotations"] = json!({marks::NODE_ID: "7"});
    ns.apply(&known)?;
    let status = broker.says("Stable=False/ClaimMissing", "node 7").await?;
    assert_eq!(status.phase, Phase::Stuck);
    assert!(!json!(status).to_string().contains(marks::REPLACE_NODE_ID), "there is no cluster to join");
    broker.annotate(marks::REPLACE_NODE_ID, Some("7")).await?;
    broker.says("Stable=False/Replacing", "could form a new cluster").await?;
    assert!(ns.names::<Claim>().await?.is_empty() && ns.names::<Pod>().await?.is_empty());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_deletion_policy_decides_only_when_the_cluster_is_torn_down() -> Result<()> {
    for mode in ["background", "foreground"] {
        let ns = &brokers::namespace().await?;
        // A cluster copies its policy to its Brokers, so each policy has a cluster.
        let policies = [
            ("a", "Cascade"),
            ("b", "ORPHAN"),
            ("c", "retain"),
            ("d", "keep"),
            ("e", "cascade"),
            ("f", "cascade"),
        ];
        let mut objects = Vec::new();
        for (cluster, policy) in policies {
            // A paused cluster pauses its Brokers too, so the test creates their objects.
            let annotations = json!({"quorate.io/paused": "true", marks::DELETION_POLICY: policy});
            ns.apply(&json!({
                "apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster",
                "metadata": {"name": cluster, "annotations": annotations},
                "spec": {"image": brokers::image(), "replicas": 1, "storage": {"size": "1Gi"}},
            }))?;
            let owner = kube::Resource::owner_ref(&ns.api::<BrokerCluster>().get(cluster).await?, &());
            let (mut broker, name) = (idle(ns, 0), format!("{cluster}-0"));
            broker["metadata"] = json!({"name": name, "ownerReferences": [owner], "annotations": {marks::DELETION_POLICY: policy}});
            broker["spec"]["clusterRef"]["name"] = cluster.into();
            let mut labels = marks::selector(cluster);
            broker["metadata"]["labels"] = json!(labels);
            labels.insert(marks::BROKER_LABEL.into(), name.clone());
            let object = |kind, name, spec: &Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec});
            let mut pod = broker["spec"]["podTemplate"]["spec"].clone();
            pod["volumes"].as_array_mut().unwrap().push(json!({"name": DATA_VOLUME, "emptyDir": {}}));
            let claim =
                object("PersistentVolumeClaim", format!("datadir-{name}"), &Handwritten::claim_spec());
            objects.extend([claim, object("Pod", name, &pod), broker]);
        }
        ns.apply(&list(objects))?;
        for (cluster, _) in policies {
            Handle(ns, &format!("{cluster}-0")).says("Quiesced=False/Paused", "").await?;
        }

        for cluster in ["a", "f"] {
            let finalizer = marks::CASCADE_FINALIZER;
            ns.kubectl(&format!(
                "wait brokercluster/{cluster} --for=jsonpath={{.metadata.finalizers[0]}}={finalizer}"
            ))?;
        }

        ns.kubectl("delete broker e-0")?;
        // Straight from here, so that the Broker's copy has no time to follow.
        let (clusters, retain) = (
            ns.api::<BrokerCluster>(),
            json!({"metadata": {"annotations": {marks::DELETION_POLICY: "retain"}}}),
        );
        clusters.patch("f", &Default::default(), &kube::api::Patch::Merge(retain)).await?;
        clusters.delete("f", &Default::default()).await?;
        ns.kubectl(&format!("delete brokercluster --all --cascade={mode}"))?;
        ns.holds::<Broker>(&[]).await?;
        ns.holds::<Pod>(&["b-0", "d-0", "e-0"]).await?;
        ns.holds::<Claim>(&["datadir-b-0", "datadir-c-0", "datadir-d-0", "datadir-e-0", "datadir-f-0"])
            .await?;
        ns.holds::<BrokerCluster>(&[]).await?;
        assert!(ns.api::<Claim>().list(&Default::default()).await?.iter().all(is_released));
        eventually("a warning", async || {
            let warnings = ns.kubectl("get events --field-selector=type=Warning,reason=Released")?;
            ensure!(warnings.contains(r#"is "keep", not cascade"#), "there are {warnings}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
