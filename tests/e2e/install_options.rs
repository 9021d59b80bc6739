//! Installs for a list of namespaces, a second install, and a CRD of another release. These tests run one at a time
//! on the second lab, which has only IPv6 and another cluster domain.

use crate::{
    install::{Release, series_of},
    prelude::*,
};

fn install(ns: &Namespace, args: &[&str]) -> Result<()> {
    tokio::task::block_in_place(|| ns.lab.install(args))
}

mod ipv6 {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn an_install_for_a_list_of_namespaces_needs_only_roles_and_a_second_install_serves_others()
    -> Result<()> {
        let (a, b, c) = (Namespace::new().await?, Namespace::new().await?, Namespace::new().await?);
        install(
            &a,
            &[&format!(
                "--set=namespaces={{{},{}}},log.format=json,podAnnotations.scrape=true",
                a.name, b.name
            )],
        )?;
        assert_eq!(
        a.kubectl(
            "get clusterroles,clusterrolebindings --output=name --selector=app.kubernetes.io/name=quorate,app.kubernetes.io/component!=admission-guard"
        )?,
        ""
    );
        let [a, b, unserved] = [a, b, c].map(|ns| Cluster::within(ns, "db"));
        for (cluster, replicas) in [(&unserved, 1), (&a, 3), (&b, 1)] {
            cluster.apply(json!({"replicas": replicas}))?;
        }

        b.ready().await?;
        a.ready().await?;
        a.write_marker().await?;
        // Without the right to read Nodes, scaling down still works.
        a.edit(json!({"replicas": 2})).await?;
        assert_eq!(a.ready().await?.ready_members, 2);
        assert!(a.has_marker().await? && !b.has_marker().await?);
        assert_eq!(unserved.ns.api::<EtcdCluster>().get("db").await?.status, None);

        for controller in [a.ns.cluster_controller(), a.ns.member_controller()] {
            let pod = controller.leader().await?;
            for path in ["/healthz", "/readyz", "/metrics"] {
                assert!(http_get(&pod, 8080, path).await?.starts_with("HTTP/1.0 200"), "{path}");
            }
            for line in controller.kubectl(&["logs", &pod.name_any()])?.lines() {
                let entry: Value = serde_json::from_str(line)?;
                assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
            }
        }
        a_second_install_comes_and_goes(&b, &unserved).await?;

        assert!(json!(b.pod("db-0").await?.status)["podIP"].as_str().unwrap().contains(':'));
        assert_ne!(b.ns.lab.config().domain, "cluster.local");
        Ok(())
    }

    /// The second install has the same release name as the first, which keeps the CRDs.
    async fn a_second_install_comes_and_goes(first_db: &Cluster, second_db: &Cluster) -> Result<()> {
        let home = Namespace::new().await?;
        let second = Release { lab: &home.lab, home: &home.name };
        let global = || {
            let kinds = "crds,clusterroles,clusterrolebindings,validatingwebhookconfigurations,validatingadmissionpolicies";
            home.kubectl(&format!("get {kinds} --output=custom-columns=:metadata.name,:metadata.uid"))
        };
        let (before, namespaces) = (global()?, format!("--set=namespaces={}", second_db.ns.name));
        let refusal = second.upgrade(&[&namespaces]).err().context("it took the CRDs")?.to_string();
        assert!(refusal.contains("CustomResourceDefinition") && refusal.contains("ownership"), "{refusal}");

        second.upgrade(&[&namespaces, "--set=crds.enabled=false,snapshotController.enabled=false"])?;
        let outcome = async {
            second_db.ready().await?;
            second_db.write_marker().await?;
            let pods = home.api::<Pod>().list(&Default::default()).await?;
            let its = pods.into_iter().find(|pod| pod.name_any().contains("cluster-controller"));
            let leaders =
                [first_db.ns.cluster_controller().leader().await?, its.context("it has no controller")?];
            for (leader, [own, other]) in leaders.iter().zip([[first_db, second_db], [second_db, first_db]]) {
                ensure!(!series_of(leader, &own.ns).await?.is_empty());
                ensure!(series_of(leader, &other.ns).await?.is_empty());
            }
            second_db.processes().await
        }
        .await;
        second.uninstall()?;

        assert_eq!((global()?, second_db.processes().await?), (before, outcome?));
        assert!(second_db.has_marker().await?);
        first_db.edit(json!({"progressDeadlineSeconds": 500})).await?;
        first_db.ready().await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_malformed_object_stops_no_other_and_the_chart_restores_its_crd() -> Result<()> {
        let ns = Namespace::new().await?;
        install(&ns, &[])?;
        let (bad, schema) = (
            Cluster::within(ns, "bad"),
            "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties",
        );
        let good = Cluster::within(bad.ns.clone(), "good");
        bad.apply(json!({"replicas": 1}))?;
        bad.ready().await?;

        // As if the CRD were of another release.
        let loosen = json!([{"op": "remove", "path": format!("{schema}/scaleDownPolicy/enum")}]);
        bad.ns.kubectl(&format!(
            "patch crd etcdclusters.quorate.io --field-manager=helm --type=json --patch={loosen}"
        ))?;
        let break_spec =
            r#"patch etcdcluster bad --type=merge --patch={"spec":{"scaleDownPolicy":"Loudest"}}"#;
        eventually("the looser schema", async || bad.ns.kubectl(break_spec)).await?;
        bad.ns.kubectl("wait etcdcluster/bad --for=condition=Available=Unknown")?;
        assert!(bad.ns.event("InvalidObject").await?.contains("Loudest"));
        // Its series must be removed, or they would keep saying that it is healthy.
        assert_eq!(series_of(&bad.ns.cluster_controller().leader().await?, &bad.ns).await?, NONE);

        // A new leader has to list it too.
        bad.ns.cluster_controller().crash().await?;
        good.apply(json!({"replicas": 1}))?;
        good.ready().await?;
        bad.edit(json!({"scaleDownPolicy": "Newest"})).await?;
        bad.ready().await?;

        install(&bad.ns, &["--force-conflicts"])?;
        let dry_run = format!("{break_spec} --dry-run=server");
        eventually("the chart's schema", async || {
            bad.ns.kubectl(&dry_run).err().context("it is still accepted")
        })
        .await
        .map(drop)
    }
}
