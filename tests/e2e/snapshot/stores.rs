//! What the stores need of Kubernetes. The snapshot controller's own `stores` tests have the rest.

use quorate_tests::s3::{BUCKET, S3};

use super::support::*;
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_service_account_saves_and_restores_with_no_secret() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let (ns, s3) = (&db.ns, S3::for_service_accounts(&db.ns).await?);
    for account in ["writer", "reader", "stranger"] {
        ns.kubectl(&format!("create serviceaccount {account}"))?;
    }
    let role = s3.allow(
        ns,
        &[("writer", &["s3:PutObject", "s3:AbortMultipartUpload"]), ("reader", &["s3:GetObject"])],
    )?;
    let location = |account: &str, key: &str| {
        json!({"s3": {
            "endpoint": s3.endpoint(), "bucket": BUCKET, "key": key,
            "serviceAccountName": account, "roleARN": role, "stsEndpoint": s3.endpoint(),
        }})
    };
    // Each location's ServiceAccount takes the place of this one.
    let agent = json!({"name": "agent", "env": [{"name": "QUORATE_STORE_CA", "value": s3.ca()}]});
    let template = json!({"spec": {"serviceAccountName": "stranger", "containers": [agent]}});
    db.apply(json!({"replicas": 1, "agentPodTemplate": template}))?;
    db.ready().await?;
    db.fill("db-0", "before").await?;

    ns.apply(&manifest("allowed", location("writer", "etcd")))?;
    let artifact =
        reaches(ns, "allowed", "Complete/SnapshotTaken", "").await?.artifact.context("it has no file")?;
    ns.apply(&manifest("refused", location("stranger", "other")))?;
    let (copy, source) = (Cluster::within(ns.clone(), "copy"), location("reader", &artifact.location.path()));
    copy.apply(
        json!({"replicas": 1, "agentPodTemplate": template, "bootstrap": {"restore": {"source": source}}}),
    )?;
    reaches(ns, "refused", "Failed/DestinationRefused", "refuses the credentials (AccessDenied)").await?;
    assert!(s3.keys()?.iter().all(|key| key.starts_with("etcd/")));

    assert_eq!(copy.contents().await?, db.contents().await?);
    let member = copy.pod("copy-0").await?.spec.and_then(|spec| spec.service_account_name);
    assert_eq!(member.as_deref(), Some("default"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_bucket_has_one_kind_of_credentials_and_plain_urls() -> Result<()> {
    let ns = Namespace::new().await?;
    let rehearse = |kind: &str, fields: Value| {
        let mut store = match kind {
            "azure" => json!({"account": "account", "container": "backups", "serviceAccountName": "backup"}),
            _ => {
                json!({"endpoint": "https://store.test", "bucket": "backups", "serviceAccountName": "backup"})
            }
        };
        json_patch::merge(&mut store, &fields);
        ns.kubectl_with(
            "create --dry-run=server --filename=-",
            &manifest("one", json!({kind: store})).to_string(),
        )
    };
    let refuses = |kind: &str, fields: Value, words: &str| {
        let refusal = format!("{:#}", rehearse(kind, fields).unwrap_err());
        assert!(refusal.contains(words), "{kind}: {refusal}");
    };
    let (secret, one) =
        (json!({"name": "keys"}), "exactly one of credentialsSecretRef and serviceAccountName");
    for kind in ["s3", "gcs", "azure"] {
        rehearse(kind, json!({"proxy": "http://proxy.test:3128"}))?;
        refuses(kind, json!({"serviceAccountName": null}), one);
        refuses(kind, json!({"credentialsSecretRef": secret}), one);
        refuses(kind, json!({"proxy": "http://user:password@proxy.test"}), "proxy in body should match");
    }
    refuses("s3", json!({"stsEndpoint": "https://sts.test"}), "roleARN to use stsEndpoint");
    // It is the token's audience, and this one would make the token good at AWS.
    refuses(
        "s3",
        json!({"roleARN": "role", "stsEndpoint": "sts.amazonaws.com"}),
        "stsEndpoint in body should match",
    );
    refuses("azure", json!({"account": "other.test/"}), "account in body should match");
    Ok(())
}
