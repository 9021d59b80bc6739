//! Migrates a release of Redpanda's Helm chart, rolls it back, migrates it again, and then operates the cluster.

mod release;

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::ConfigMap, policy::v1::PodDisruptionBudget};
use quorate_core::{broker::Broker, broker_cluster::BrokerCluster};
use quorate_tests::{brokers, migrate::Tool};
use release::{ENDPOINTS, PASSWORD, Recorder, helm, node_at};

use crate::prelude::*;

/// The objects of a kind, without the fields that change on their own. Owners are compared by name.
async fn listed<K>(ns: &Namespace) -> Result<Vec<Value>>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>
        + Clone
        + std::fmt::Debug,
    K: serde::Serialize + serde::de::DeserializeOwned,
{
    let objects = ns.api::<K>().list(&Default::default()).await?;
    let summary = |object: K| {
        let owners: Vec<_> =
            object.owner_references().iter().map(|owner| (&owner.kind, &owner.name)).collect();
        json!({
            "name": object.name_any(), "uid": object.uid(), "owners": owners, "spec": json!(object)["spec"],
            "labels": object.labels(), "annotations": object.annotations(),
        })
    };
    Ok(objects.into_iter().map(summary).collect())
}

async fn everything(ns: &Namespace) -> Result<Vec<Value>> {
    let mut secrets = listed::<Secret>(ns).await?;
    secrets.retain(|secret| secret["name"] != "quorate-migration-rp");
    let all = [
        listed::<Pod>(ns).await?,
        listed::<Claim>(ns).await?,
        listed::<Service>(ns).await?,
        listed::<PodDisruptionBudget>(ns).await?,
        listed::<ConfigMap>(ns).await?,
        listed::<Broker>(ns).await?,
        listed::<BrokerCluster>(ns).await?,
        secrets,
    ];
    Ok(all.concat())
}

/// The Pod's UID, and how often Redpanda's container has been restarted in it.
async fn process(ns: &Namespace, pod: &str) -> Result<(Option<String>, i32)> {
    let pod = ns.api::<Pod>().get(pod).await?;
    let statuses = pod.status.and_then(|status| status.container_statuses).unwrap_or_default();
    let status = statuses.iter().find(|status| status.name == "redpanda").context("it has not started")?;
    Ok((pod.metadata.uid, status.restart_count))
}

/// Waits until a Broker has nothing left to do, and its Pod passes a check.
async fn stable(
    ns: &Namespace,
    name: &str,
    has_changed: impl Fn((Option<String>, i32)) -> bool,
) -> Result<i32> {
    eventually(&format!("{name} to be stable"), async || {
        ensure!(has_changed(process(ns, name).await?), "its Pod has not changed");
        let status = ns.api::<Broker>().get(name).await?.status.context("it has no status")?;
        let stable = status.conditions.iter().find(|it| it.type_ == "Stable").context("it has no Stable")?;
        ensure!(stable.status == "True", "{}: {}", stable.reason, stable.message);
        Ok(status.node_id.context("it has no ID")?.0)
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_release_is_migrated_and_rolled_back_under_load_and_survives_helm_uninstall() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let tool = Tool::new(ns)?;
    let access = &release::install(ns, &tool.dir)?;
    let reach = async || {
        for (host, port) in ENDPOINTS {
            eventually(host, async || node_at(&ns.name, host, port, access).await).await?;
        }
        anyhow::Ok(())
    };
    ns.kubectl("rollout status statefulset/rp --timeout=180s")?;
    let planned = async || eventually("a plan", async || tool.report("plan statefulset/rp", 0)).await;
    let plan = planned().await?;
    assert!(plan["dropped"].to_string().contains("the container sidecar"));
    assert_eq!(plan["manifests"][0]["spec"]["config"]["cluster"]["enable_sasl"], true);
    reach().await?;
    let (original, first) = (everything(ns).await?, [process(ns, "rp-0").await?, process(ns, "rp-1").await?]);

    let client = Recorder::start(ns, access);
    tool.killed_after_every_step("apply statefulset/rp", || Ok(()))?;
    ns.holds::<StatefulSet>(&[]).await?;
    assert_eq!(json!(ns.api::<BrokerCluster>().get("rp").await?.spec), plan["manifests"][0]["spec"]);
    assert!(!ns.secret("quorate-migration-rp").await?["journal.json"].contains(PASSWORD));

    tool.report("retire statefulset/rp", 0)?;
    assert!(!helm(ns, &["list"])?.contains("stream"));
    let is_restored = async || {
        let restored = everything(ns).await?;
        original.iter().zip(&restored).for_each(|(original, restored)| assert_eq!(restored, original));
        assert_eq!(restored.len(), original.len());
        // The StatefulSet must find its Pods current, or this is refused as a rollout.
        planned().await
    };
    tool.killed_after_every_step("rollback statefulset/rp", || Ok(()))?;
    is_restored().await?;

    let steps = plan["steps"].as_array().unwrap();
    let shadow = 2 + steps.iter().position(|step| step.to_string().contains("shadow mode")).unwrap();
    tool.run(&format!("apply statefulset/rp --crash-after={shadow}"))?.exited(137)?;
    assert_eq!(ns.kubectl("get brokers --output=jsonpath={..phase}")?.trim(), "Pending Pending");
    tool.report("rollback statefulset/rp", 0)?;
    is_restored().await?;

    tool.report("apply statefulset/rp", 0)?;
    client.finish()?;
    ns.create_topic("rp-0", "orders", 1).await?;
    assert_eq!([process(ns, "rp-0").await?, process(ns, "rp-1").await?], first);

    ns.lab.kill(&ns.api::<Pod>().get("rp-0").await?)?;
    assert_eq!(stable(ns, "rp-0", |now| now == (first[0].0.clone(), 1)).await?, 0);

    let specs = async || {
        anyhow::Ok(
            listed::<Service>(ns).await?.into_iter().map(|mut it| it["spec"].take()).collect::<Vec<_>>(),
        )
    };
    let services = specs().await?;
    helm(ns, &["uninstall", "stream"])?;
    eventually("the Services to be back", async || {
        let now = specs().await?;
        ensure!(now == services, "they are {now:?}, not {services:?}");
        Ok(())
    })
    .await?;
    assert!(tool.report("rollback statefulset/rp", 3)?["refusals"].to_string().contains("SourceGone"));

    // Its hook turns on maintenance mode, and no Broker is stable in that.
    ns.kubectl("delete pod rp-1 --wait=false")?;
    ns.kubectl("scale brokercluster rp --replicas=3")?;
    assert_eq!(stable(ns, "rp-1", |now| now.0 != first[1].0).await?, 1);
    assert_eq!(stable(ns, "rp-2", |_| true).await?, 2);
    assert_eq!(process(ns, "rp-0").await?.0, first[0].0);

    let rack = r#"[{"op":"replace","path":"/spec/perBroker/1/nodeConfig/rack","value":"moved"}]"#;
    let replaced = process(ns, "rp-1").await?.0;
    ns.kubectl(r#"patch broker rp-1 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    ns.kubectl(&format!("patch brokercluster rp --type=json --patch={rack}"))?;
    assert_eq!(stable(ns, "rp-1", |now| now.0 != replaced).await?, 3);
    assert_eq!(stable(ns, "rp-0", |now| now.0 != first[0].0).await?, 0);

    reach().await?;
    ns.consume("rp-0", "orders").await?;
    assert!(
        ns.api::<Secret>()
            .list(&Default::default())
            .await?
            .iter()
            .all(|it| !it.name_any().contains("-redpanda"))
    );
    for (pod, rack) in [("rp-0", json!("moved")), ("rp-1", json!("rack-of-rp-1")), ("rp-2", Value::Null)] {
        let node = ns.admin_with(pod, access).await?.node_properties().await?;
        let outside = &node["advertised_kafka_api"][1]["address"];
        assert_eq!((&node["rack"], outside), (&rack, &json!(format!("{pod}.example.com"))));
    }
    Ok(())
}
