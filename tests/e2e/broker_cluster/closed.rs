//! What a cluster that is closed by default offers its clients.

use std::time::Duration;

use quorate_core::names::ROTATE_CA;
use quorate_net::Address;
use quorate_redpanda::{Access, Client, Error, Method, REDACTED};
use quorate_tests::brokers::{self, Producer};
use xtask::{chart, lab::NAMESPACE};

use super::support::{Demo, anonymous};
use crate::{monitoring::prometheus::Prometheus, prelude::*};

/// Reads a topic from outside, through a node port, with the `rpk` in a Pod as the client.
async fn read_through(ns: &Namespace, address: &str) -> Result<String> {
    let command =
        format!(r"exec demo-0 -- rpk topic consume orders --offset :end --format %v\n -X brokers={address}");
    eventually("a read from outside", async || ns.kubectl(&command)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn every_way_in_needs_the_published_credentials_and_secret_properties_stay_secret() -> Result<()> {
    let demo = Demo::new().await?;
    let (ns, on) = (&demo.ns, json!({"enabled": true}));
    ns.put_secret("s3", json!({"key": "hunter2\n"}))?;
    let config = json!({"clusterSecrets": {"cloud_storage_access_key": {"name": "s3", "key": "key"}}});
    let node = ns.kubectl("get node node2 --output=jsonpath={.status.addresses[0].address}")?;
    let expose = json!({"type": "NodePort", "hosts": [node]});
    demo.apply(
        json!({"replicas": 1, "expose": expose, "schemaRegistry": on, "httpProxy": on, "config": config}),
    )?;
    let status = demo.ready().await?;

    ns.create_topic("demo-0", "orders", 1).await?;
    ns.produce("demo-0", "orders", "first")?;
    let published = ns.secret("demo-redpanda").await?;
    for address in
        [&published["external.bootstrap.servers"], status.brokers[0].external_address.as_ref().unwrap()]
    {
        assert!(address.starts_with(&node));
        assert_eq!(read_through(ns, address).await?, "first");
        ns.kubectl(&format!("exec demo-0 -- rpk topic create other -X brokers={address} -X pass=wrong"))
            .unwrap_err();
    }
    ns.kubectl("exec demo-0 -- rpk cluster health")?;

    let service: std::net::IpAddr = json!(ns.api::<Service>().get("demo-client").await?)["spec"]["clusterIP"]
        .as_str()
        .unwrap()
        .parse()?;
    for (port, path) in [(8081, "/subjects"), (8082, "/topics")] {
        let get = async |access: &Access| {
            let name = format!("demo-client.{}.svc", ns.name);
            let client =
                Client::new(Address::direct((service, port)), &name, access, Duration::from_secs(10))?;
            client.call(Method::GET, path, Vec::new()).await
        };
        eventually(path, async || Ok(get(&ns.client_access("demo").await?).await?)).await?;
        assert_eq!(get(&anonymous(ns).await?).await, Err(Error::Unauthorized));
    }

    let set = ns.admin("demo-0").await?.cluster_config().await?["cloud_storage_access_key"].clone();
    assert!(set == "hunter2" || set == REDACTED, "{set}");
    let shown = ns.kubectl("get brokerclusters,brokers,configmaps,pods,events --output=json")?
        + &ns
            .broker_cluster_controller()
            .kubectl(&["logs", "deployment/quorate-broker-cluster-controller"])?;
    assert!(!shown.contains("hunter2") && !shown.contains(&published["password"]));
    Ok(())
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_running_cluster_is_exposed_at_its_nodes_and_gets_new_cas_with_no_record_lost() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        demo.apply(json!({}))?;
        demo.ready().await?;
        let (producer, watch) = (Producer::start(ns, "demo").await?, demo.watch().await?);
        let (old_client, old_peer) =
            (ns.client_access("demo").await?, ns.files("demo-redpanda-peer-tls").await?);

        demo.edit(json!({"expose": {"type": "NodePort"}})).await?;
        for broker in demo.ready().await?.brokers {
            assert!(read_through(ns, &broker.external_address.unwrap()).await?.lines().count() > 0);
        }
        assert_eq!(watch.stopped().len(), 3);

        demo.annotate(ROTATE_CA, Some("1")).await?;
        demo.says("Progressing=True/RotatingCA", "to serve a certificate from the new").await?;
        quorate_tests::within(Duration::from_secs(400), "the old peer CA to be dropped", async || {
            ensure!(
                !ns.files("demo-redpanda-peer-tls").await?.ca.contains(&old_peer.ca),
                "it is still trusted"
            );
            Ok(())
        })
        .await?;
        demo.says("Progressing=True/Rolling", "").await?;
        demo.ready().await?;
        assert_eq!((watch.stopped().len(), watch.overlaps().len()), (9, 0));
        // A client that never reads the Secret again still gets in.
        ns.admin_with("demo-0", &old_client).await?.brokers().await?;
        producer.verify().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_broker_waits_for_its_load_balancer_and_a_refused_licence_is_not_quoted() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        ns.put_secret("license", json!({"text": "hunter2"}))?;
        demo.apply(
            json!({"replicas": 1, "expose": {}, "licenseSecretRef": {"name": "license", "key": "text"}}),
        )?;
        demo.says("Ready=False/Bootstrapping", "demo-0-external to get an address").await?;
        // The test is the cloud's controller.
        for (service, host) in [("demo-0-external", "a.example.test"), ("demo-external", "b.example.test")] {
            let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": host}]}}});
            let patch = format!("patch service {service} --subresource=status --type=merge --patch={status}");
            eventually(service, async || ns.kubectl(&patch)).await?;
        }
        let status = demo.says("Ready=False/ConfigRejected", "refused the licence").await?;
        assert!(!json!(status).to_string().contains("hunter2"));
        let advertised = &ns.admin("demo-0").await?.node_properties().await?["advertised_kafka_api"][1];
        assert_eq!((&advertised["address"], &advertised["port"]), (&json!("a.example.test"), &json!(9094)));
        let certificate = ns.files("demo-redpanda-server-tls").await?.identity()?;
        assert!(["a.example.test", "b.example.test"].iter().all(|host| certificate.leaf().covers(host)));

        if brokers::is_stand_in() {
            ns.put_secret("license", json!({"text": "data.signature\n"}))?;
            demo.ready().await?;
            let loaded =
                ns.admin("demo-0").await?.call(Method::GET, "/v1/features/license", Vec::new()).await?;
            assert_eq!(serde_json::from_slice::<Value>(&loaded)?["loaded"], true);
        }
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_small_volume_takes_writes_and_a_full_one_is_reported_and_alerted_on() -> Result<()> {
        let demo = Demo::new().await?;
        let ns = &demo.ns;
        demo.apply(json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        demo.ready().await?;
        ns.create_topic("demo-0", "orders", 1).await?;
        ns.produce("demo-0", "orders", "first")?;

        let values = format!(
            "crds.enabled=false,namespaces={},brokerClusterController.enabled=true,monitoring.podMonitors.enabled=true,\
             monitoring.brokers.enabled=true,monitoring.alerts.enabled=true",
            ns.name
        );
        let objects = chart::objects(&tokio::task::block_in_place(|| chart::render(NAMESPACE, &[&values]))?)?;
        let prometheus = Prometheus::start(ns, &objects).await?;
        prometheus.finds(r#"redpanda_cluster_brokers{broker_cluster="demo"} == 1"#).await?;
        let of = format!(r#"namespace="{}""#, ns.name);
        for series in ["partitions_leaderless", "partitions_under_replicated"] {
            prometheus.finds(&format!("quorate_cluster_{series}{{{of}}} == 0")).await?;
        }

        let volume = ns.api::<Claim>().get("datadir-demo-0").await?.spec.unwrap().volume_name.unwrap();
        let dir = ns.lab.volume_path(&volume);
        let space = rustix::fs::statvfs(&dir)?;
        let length = format!("--length={}", space.f_bavail * space.f_frsize - (30 << 20));
        std::process::Command::new("fallocate").arg(length).arg(dir.join("filler")).run()?;
        demo.says("Available=False/NoSpace", "demo-0").await?;
        prometheus.finds(&format!(r#"ALERTS{{alertname="QuorateBrokerDiskLow",{of}}}"#)).await?;

        demo.edit(json!({"storage": {"size": "2Gi"}})).await?;
        demo.ready().await?;
        ns.produce("demo-0", "orders", "second")
    }
}
