//! What the API server and the chart accept.

use xtask::{lab::Lab, workspace};

use super::support::*;
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn bad_locations_and_schedules_and_changes_are_refused() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let rehearse =
        |object: Value| db.ns.kubectl_with("apply --dry-run=server --filename=-", &object.to_string());
    let refuses = |object: Value, words: &str| {
        let refusal = format!("{:#}", rehearse(object).unwrap_err());
        assert!(refusal.contains(words), "{refusal}");
    };
    let s3 = |field: &str, value: Value| {
        let mut s3 = json!({
            "endpoint": "https://s3.test", "bucket": "b", "key": "a..b/", "region": "r", "forcePathStyle": true,
            "credentialsSecretRef": {"name": "s3"},
        });
        s3[field] = value;
        manifest("one", json!({"s3": s3}))
    };
    for endpoint in ["s3.test", "http://[fd00::1]:9000/", "HTTPS://s3.test/gateway"] {
        rehearse(s3("endpoint", json!(endpoint)))?;
    }
    for endpoint in ["", "s3://b", "https://key:secret@s3.test", "https://"] {
        refuses(s3("endpoint", json!(endpoint)), "must be an http or https URL");
    }
    refuses(s3("bucket", json!("b/c")), "a path goes in key");
    refuses(s3("credentialsSecretRef", json!({"name": ""})), "must have a name");
    refuses(manifest("one", on_claim("a/../../b")), "must not have ..");
    refuses(manifest("one", json!({})), "exactly one of s3, gcs, azure and pvc");
    db.ns.apply(&manifest("one", on_claim("a")))?;
    refuses(manifest("one", on_claim("b")), "cannot change");

    let backup = |cron: &str, keep: u32| {
        db.manifest(json!({"backup": {"schedule": cron, "keep": keep, "destination": on_claim("a")}}))
    };
    rehearse(backup("0 */6 * * MON-FRI", 1))?;
    refuses(backup("daily", 1), "must be a cron expression");
    refuses(backup("TZ=Europe/Paris 0 0 * * *", 1), "in UTC");
    refuses(backup("@daily", 0), "greater than or equal to 1");
    Ok(())
}

#[test]
#[ignore = "needs the lab"]
fn the_controller_comes_with_the_cluster_controller_or_alone_and_reads_no_secret() -> Result<()> {
    let render = |values: &str| {
        let mut helm = Lab::current()?.command("helm");
        helm.args(["template", "--kube-version=1.34.0", "--set", values]);
        helm.arg(workspace::root().join("deploy/helm/quorate")).read()
    };
    let has_it =
        |values: &str| render(values).map(|chart| chart.contains("name: release-name-snapshot-controller"));
    let no_others =
        "clusterController.enabled=false,memberController.enabled=false,admissionGuard.enabled=false";
    assert!(has_it("crds.enabled=true")?);
    assert!(
        !has_it("snapshotController.enabled=false")?
            && !has_it("snapshotController=null")?
            && !has_it(no_others)?
    );

    let alone =
        render(&format!("{no_others},snapshotController.enabled=true,image.registry=example.test/q/"))?;
    assert!(
        alone.contains("--agent-image=example.test/q/snapshot-controller:")
            && alone.contains("plural: etcdsnapshots")
    );
    assert!(!alone.lines().any(|line| line.contains("resources: [") && line.contains("secrets")));
    Ok(())
}
