//! New clusters.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_default_cluster_serves_and_then_causes_no_writes() -> Result<()> {
    let db = Cluster::create(json!({})).await?;
    db.ns.kubectl("wait --for=condition=Ready etcdcluster/db --timeout=180s")?;
    let status = db.ready().await?;
    db.write_marker().await?;
    assert!(db.has_marker().await?);
    assert_eq!((names(&status), status.ready_members), (vec!["db-0", "db-1", "db-2"], 3));
    assert_eq!(status.cluster_id, Some(db.etcd("db-0").await?.status().await?.cluster));
    assert_eq!(status.auth_enabled, Some(false));
    db.ns.event("Bootstrapping").await?;

    db.elect("db-1").await?;
    let table = db.ns.kubectl("get etcdcluster db --no-headers")?;
    let row: Vec<_> = table.split_whitespace().take(7).collect();
    assert_eq!(row, ["db", "3", "3", "True", "3.6.17", "db-1", "QuorumHealthy"]);
    assert_eq!(
        db.ns
            .kubectl(&format!("get pods --output=name --selector={}", status.selector.unwrap()))?
            .lines()
            .count(),
        3
    );

    let pods = db.pods().await?;
    let spec = json!(pods[0].spec);
    assert_eq!(spec["topologySpreadConstraints"][0]["topologyKey"], "kubernetes.io/hostname");
    assert_eq!(spec["topologySpreadConstraints"][1]["topologyKey"], "topology.kubernetes.io/zone");
    assert!(spec["containers"][0]["args"].to_string().contains("--auto-compaction-retention=1h"));
    assert!(!spec["volumes"].to_string().contains("db-peer-ca"));
    assert_eq!(json!(db.ns.api::<PodDisruptionBudget>().get("db").await?.spec)["minAvailable"], 2);
    assert_eq!(db.ns.names::<Service>().await?, ["db", "db-0", "db-1", "db-2", "db-client"]);

    let controller = db.ns.cluster_controller();
    controller.stays_alive(2).await?;
    let before = db.ns.writes()?;
    assert!(!before.is_empty(), "the audit log does not show our writes");
    controller.stays_alive(6).await?;
    assert_eq!(db.ns.writes()?[before.len()..], NONE);

    let refusal = db.edit(json!({"storage": {"medium": "Memory"}})).await.unwrap_err().to_string();
    assert!(refusal.contains("cannot change once the cluster has formed"), "{refusal}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn only_the_clusters_own_certificate_opens_its_peer_port() -> Result<()> {
    let db = Cluster::create(json!({"replicas": 1})).await?;
    let other = Cluster::within(db.ns.clone(), "other");
    other.apply(json!({"replicas": 1}))?;
    db.ready().await?;
    other.ready().await?;

    let dir = db.ns.lab.dir().join(&db.ns.name);
    std::fs::create_dir(&dir)?;
    for cluster in ["db", "other"] {
        for (file, content) in db.ns.api::<Secret>().get(&format!("{cluster}-peer-tls")).await?.data.unwrap()
        {
            std::fs::write(dir.join(format!("{cluster}-{file}")), content.0)?;
        }
    }
    let members = |credentials: &str| {
        let mut curl = db.ns.lab.command("curl");
        curl.current_dir(&dir)
            .args(["--silent", "--show-error", "--http1.1", "--cacert", "db-ca.crt"])
            .args(credentials.split_terminator(' '));
        curl.arg(format!("https://db-0.{}.svc:2380/members", db.ns.name)).read()
    };
    assert!(
        eventually("the peer port", async || members("--cert db-tls.crt --key db-tls.key"))
            .await?
            .contains("db-0")
    );
    assert!(members("").is_err());
    assert!(members("--cert other-tls.crt --key other-tls.key").is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn lost_certificates_are_reissued_only_under_the_same_ca() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let ca = async || Ok(db.ns.api::<Secret>().get("db-peer-tls").await?.data.unwrap()["ca.crt"].clone());
    let original = ca().await?;
    db.ns.kubectl("delete secret db-peer-tls")?;
    assert_eq!(eventually("a new certificate", ca).await?, original);

    db.ns.kubectl("delete secret db-peer-ca db-peer-tls")?;
    db.says("Ready=False/PeerCertificateLost", "scale to 0 and back").await?;
    assert_eq!(db.ns.names::<Secret>().await?, ["db-quorate-token"]);
    db.edit(json!({"replicas": 0})).await?;
    assert_ne!(eventually("a new CA", ca).await?, original);
    db.edit(json!({"replicas": 1})).await?;
    db.ready().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_longest_name_works_with_a_digest_and_a_registry_port() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, &"n".repeat(52));
    let image = db.ns.lab.load_etcd_by_digest(EtcdRelease::V3_6, "registry.test:5000/etcd")?;
    db.apply(json!({"replicas": 2, "image": image, "version": "v3.6.17"}))?;
    db.ready().await?;
    assert_eq!(json!(db.pods().await?[0].spec)["containers"][0]["image"], image);

    // The image is pinned, so another version cannot be what runs.
    db.edit(json!({"version": "3.6.18"})).await?;
    db.says("Ready=False/Rolling", "runs etcd 3.6.17, but spec.version is 3.6.18").await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_unpullable_image_fails_the_bootstrap_until_it_is_corrected() -> Result<()> {
    let db = Cluster::create(json!({"image": "registry.test/missing", "progressDeadlineSeconds": 5})).await?;
    let status = db
        .says("Progressing=False/BootstrapFailed", "Cannot pull the image registry.test/missing:v3.6.17")
        .await?;
    assert_eq!(status.cluster_id, None);
    db.shows("Available=False/BootstrapFailed").await?;
    db.edit(json!({"image": null, "progressDeadlineSeconds": null})).await?;
    assert_eq!(names(&db.ready().await?), ["db-0", "db-1", "db-2"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_wrong_storage_class_is_named_and_can_be_corrected() -> Result<()> {
    let db = Cluster::create(json!({"storage": {"storageClassName": "typo"}})).await?;
    db.says("Progressing=True/Bootstrapping", "StorageClass typo").await?;
    db.edit(json!({"replicas": 1, "storage": {"storageClassName": "local"}})).await?;
    assert_eq!(names(&db.ready().await?), ["db-3"]);
    db.ns.holds::<Claim>(&["data-db-3"]).await?;
    db.ns.holds::<EtcdMember>(&["db-3"]).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn conflicting_objects_are_reported_and_left_alone() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    db.ns.kubectl("create service clusterip db-client --tcp=80")?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    db.ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-db-0"}, "spec": spec}))?;
    let (services, claims) = (db.ns.api::<Service>(), db.ns.api::<Claim>());
    let (service, claim) = (services.get("db-client").await?, claims.get("data-db-0").await?);

    db.apply(json!({"replicas": 1}))?;
    db.says("Ready=False/NameConflict", "Service db-client").await?;
    assert_eq!(services.get("db-client").await?, service);
    db.ns.kubectl("delete service db-client")?;

    db.says("Ready=False/NameConflict", "PersistentVolumeClaim data-db-0").await?;
    assert_eq!((claims.get("data-db-0").await?.labels(), db.pods().await?.len()), (claim.labels(), 0));
    db.ns.kubectl("delete pvc data-db-0")?;
    db.ready().await.map(drop)
}
