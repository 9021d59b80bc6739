//! Upgrading from the released programs and chart. It is slow because it builds them.

mod ipv6 {
    mod full {
        use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
        use tokio::task::block_in_place;
        use xtask::released;

        use crate::{broker_cluster::Demo, prelude::*};

        const BROKERS: &str = "--set=brokerController.enabled=true,brokerClusterController.enabled=true";

        async fn snapshot(ns: &Namespace) -> Result<Value> {
            eventually("the snapshot to be complete", async || {
                let status =
                    ns.api::<EtcdSnapshot>().get("before").await?.status.context("it has no status")?;
                ensure!(status.phase == SnapshotPhase::Complete, "{status:?}");
                Ok(json!(status.artifact))
            })
            .await
        }

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn no_member_restarts_and_what_the_release_stored_still_works() -> Result<()> {
            let db = Cluster::within(Namespace::new().await?, "db");
            let ns = &db.ns;
            block_in_place(|| released::build()?.install(&ns.lab, &[BROKERS]))?;
            let demo = Demo::new().await?;
            demo.apply(json!({"replicas": 1, "resources": null, "podTemplate": null, "config": null}))?;
            let (uuid, brokers) = (demo.ready().await?.cluster_uuid, demo.watch().await?);

            let [secure, retained] = ["secure", "retained"].map(|name| Cluster::within(ns.clone(), name));
            let (tls, auth) = (json!({"client": {"managed": {}}}), json!({"enabled": true}));
            ns.apply(&db.manifest_as_written(json!({})))?;
            ns.apply(&retained.manifest_as_written(json!({"replicas": 1})))?;
            let mut spec = json!({"replicas": 1, "tls": tls, "auth": auth, "deletionPolicy": "Delete"});
            // Less than a new cluster may have.
            spec["resources"] = json!({"limits": {"memory": "63Mi"}});
            ns.apply(&secure.manifest_as_written(spec))?;
            let (before, ..) = tokio::try_join!(db.ready(), secure.ready(), retained.ready())?;
            tokio::try_join!(db.write_marker(), retained.write_marker())?;
            ns.kubectl("delete etcdcluster retained --cascade=foreground")?;
            ns.apply(&json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            }))?;
            ns.apply(&json!({
                "apiVersion": "quorate.io/v1alpha1", "kind": "EtcdSnapshot", "metadata": {"name": "before"},
                "spec": {"clusterRef": {"name": "db"}, "destination": {"pvc": {"claimName": "backups"}}},
            }))?;
            let artifact = snapshot(ns).await?;
            let (processes, writer) =
                (tokio::try_join!(db.processes(), secure.processes())?, db.writer().await?);

            block_in_place(|| ns.lab.install(&[BROKERS]))?;
            db.shows("Secured=False/Plaintext").await?;
            secure.until("the new controller's report", |status| status.volume.is_some()).await?;
            ns.cluster_controller().stays_alive(5).await?;
            tokio::try_join!(db.ready(), secure.ready())?;
            assert_eq!(tokio::try_join!(db.processes(), secure.processes())?, processes);
            assert_eq!(ns.api::<Claim>().get("data-secure-0").await?.owner_references(), []);
            assert_eq!(snapshot(ns).await?, artifact);

            demo.says("Secured=False/Plaintext", "Kafka has no TLS").await?;
            demo.stays_alive().await?;
            assert_eq!((demo.ready().await?.defaults_version, brokers.stopped().len()), (Some(1), 0));
            demo.edit(json!({"config": {"node": {"crash_loop_limit": 9}}})).await?;
            assert_eq!((demo.ready().await?.cluster_uuid, brokers.stopped().len()), (uuid, 1));
            assert_eq!(demo.ns.names::<Secret>().await?, NONE);
            demo.ns.create_topic("demo-0", "orders", 1).await?;
            demo.ns.kubectl("delete brokercluster demo --cascade=foreground")?;

            // The next roll brings the new Pod settings, and leaves clients on plain HTTP.
            db.edit(json!({"options": {"autoCompactionRetention": "2h"}})).await?;
            assert_eq!(ids(&db.ready().await?), ids(&before));
            for pod in db.pods().await? {
                let spec = json!(pod.spec).to_string();
                let settings =
                    ["GOMEMLIMIT", "--snapshot-count=", "128Mi", "etcd-in-namespace", "--auth-token=jwt"];
                assert!(settings.iter().all(|setting| spec.contains(setting)), "{spec}");
            }
            writer.verify().await?;

            ns.apply(&retained.manifest_as_written(json!({"replicas": 1})))?;
            retained.ready().await?;
            let copy = Cluster::within(ns.clone(), "copy");
            copy.apply(json!({"replicas": 1, "bootstrap": {"restore": {"source": artifact["location"]}}}))?;
            copy.ready().await?;
            assert!(retained.has_marker().await? && copy.has_marker().await?);

            // Its members still have simple tokens. After a recovery, a request with one of those would hang.
            let root = secure.root("secure-0").await?;
            let user = json!({"clusterRef": {"name": "secure"}});
            ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdUser", "metadata": {"name": "app"}, "spec": user}))?;
            ns.kubectl("wait --for=condition=Ready etcduser/app --timeout=180s")?;
            let password = quorate_etcd::Password::new(&ns.secret("secure-root").await?["password"]);
            let token = root.sign_in(&password).await?;
            secure.snapshot("secure", json!({"pvc": {"claimName": "backups"}})).await?;
            secure.restore("secure").await?;
            secure.ready().await?;
            let refusal = secure.etcd("secure-1").await?.with(Some(token)).put(b"a", b"b").await.unwrap_err();
            assert!(refusal.is(quorate_etcd::Refusal::InvalidToken), "{refusal}");

            ns.kubectl("delete etcdcluster secure --cascade=foreground")?;
            eventually("its claim to go", async || {
                let claim = ns.api::<Claim>().get_opt("data-secure-1").await?;
                claim.is_none().then_some(()).context("it is still there")
            })
            .await
        }
    }
}
