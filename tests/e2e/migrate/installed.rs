//! The tool running in a Pod, with the role that it ships with.

use k8s_openapi::api::batch::v1::Job;
use quorate_tests::migrate::{Source, Tool};
use xtask::{lab::Lab, workspace};

use super::reasons;
use crate::{plugin, prelude::*};

fn render(lab: &Lab, namespace: &str, values: &str) -> Result<String> {
    let mut helm = lab.command("helm");
    helm.args([
        "template",
        "q",
        "--kube-version=1.34.0",
        "--show-only=templates/migrate.yaml",
        "--namespace",
        namespace,
    ]);
    helm.args(["--set", values]).arg(workspace::root().join("deploy/helm/quorate")).read()
}

fn manifest() -> Result<String> {
    Ok(std::fs::read_to_string(workspace::root().join("deploy/manifests/migrate-job.yaml"))?)
}

async fn finishes(ns: &Namespace) -> Result<String> {
    let has_succeeded = eventually("the Job", async || {
        let job = ns.api::<Job>().list(&Default::default()).await?.items.pop().context("there is none")?;
        let status = job.status.unwrap_or_default();
        (status.succeeded.or(status.failed)).map(|_| status.failed.is_none()).context("it is running")
    })
    .await?;
    let log = ns.kubectl("logs --selector=app.kubernetes.io/component=migrate-job --tail=-1")?;
    ensure!(has_succeeded, "{log}");
    Ok(log)
}

#[test]
#[ignore = "needs the lab"]
fn the_plain_manifest_has_the_charts_role_and_image() -> Result<()> {
    let chart = render(&Lab::current()?, "n", "migrate.job.enabled=true")?;
    let summary = |text: &str| -> Vec<String> {
        let lines = text.lines().map(|line| line.trim().replace('"', ""));
        lines.filter(|line| line.contains("apiGroups:") || line.starts_with("image:")).collect()
    };
    assert!(summary(&chart).len() > 10);
    assert_eq!(summary(&chart), summary(&manifest()?));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_plain_job_migrates_a_cluster_of_etcd_ios_operator() -> Result<()> {
    let source = Source::etcd_io(1).await?;
    let (db, recorder, ns) = (source.adopted(), source.record().await?, &source.ns.name);
    let processes = source.processes().await?;
    // Limit its role to this namespace. The operator's kind has a different plural in the lab.
    let job = (manifest()?.replace("quorate-system", ns).replace("ClusterRole", "Role"))
        .replace("resources: [etcdclusters],", "resources: [oldetcdclusters],")
        .replace("[plan, --all-namespaces,", &format!("[apply, statefulset/db, --controller={ns}/operator,"));
    db.ns.kubectl_with("create --filename=-", &job)?;
    let log = finishes(&db.ns).await?;

    let file = log.split("/backups/").nth(1).and_then(|rest| rest.split(',').next()).context(log.clone())?;
    let volume = db.ns.kubectl("get pvc quorate-migrate-once --output=jsonpath={.spec.volumeName}")?;
    db.ns
        .lab
        .command("etcdutl")
        .args(["snapshot", "status"])
        .arg(db.ns.lab.volume_path(&volume).join(file))
        .read()?;
    assert_eq!(
        (db.ns.names::<Service>().await?, source.processes().await?),
        (vec!["db".into(), "db-client".into()], processes)
    );
    recorder.flawless().await?;

    let before = db.ready().await?;
    plugin::ends(plugin::as_admin(&db.ns, "restart db")?, 0, &["Restarted"])?;
    assert_eq!(ids(&db.ready().await?), ids(&before));
    assert!(!db.pods().await?.iter().any(quorate_core::pods::is_adopted));
    let tool = Tool::new(&db.ns)?;
    assert_eq!(reasons(&tool.report("rollback sts/db", 3)?), ["PodsReplaced"]);

    // As if it had been killed before its last step, and resumed only now.
    let mut journal: Value =
        serde_json::from_str(&db.ns.secret("quorate-migration-db").await?["journal.json"])?;
    journal["done"].as_array_mut().unwrap().pop();
    journal["phase"] = "Applying".into();
    db.ns.put_secret("quorate-migration-db", json!({"journal.json": journal.to_string()}))?;
    assert!(tool.run("apply sts/db")?.exited(1)?.stderr.contains("replaced meanwhile: db-0"));
    assert_eq!(tool.report("apply sts/db", 0)?["result"], "Applied");
    recorder.verify().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_deployment_migrates_what_is_annotated_and_the_charts_job_rolls_it_back() -> Result<()> {
    let source = Source::bitnami(1).await?;
    let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
    let (processes, ns) = (source.processes().await?, &source.ns.name);
    let install = |values: &str| {
        db.ns.kubectl_with(
            "apply --filename=-",
            &render(&db.ns.lab, ns, &format!("namespaces={{{ns}}},{values}"))?,
        )
    };
    let retain = |policy: &str| {
        let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}});
        db.ns.kubectl(&format!("patch statefulset db --patch={patch}"))
    };

    retain("Delete")?;
    install("migrate.enabled=true")?;
    db.ns.kubectl("annotate statefulset db quorate.io/migrate=true")?;
    assert!(db.ns.event("MigrationRefused").await?.contains("would be deleted"));
    retain("Retain")?;
    db.ns.event("Migrated").await?;
    db.ready().await?;
    assert!(tool.run("status sts/db")?.exited(0)?.stdout.contains("/backups/"));

    tool.report("retire sts/db", 0)?;
    assert!(source.helm("uninstall old").unwrap_err().to_string().contains("not found"));
    assert_eq!(source.helm("list --short")?, "");

    install("migrate.job.enabled=true,migrate.backups.enabled=false,migrate.job.args={rollback,sts/db}")?;
    finishes(&db.ns).await?;
    assert_eq!(source.helm("list --short")?, "old");
    // Otherwise the Deployment would migrate it again.
    assert!(!db.ns.kubectl("get statefulset db --output=yaml")?.contains("quorate.io/migrate"));

    // Imitate an upgrade that turns a subchart off.
    tool.report("apply sts/db --skip-backup", 0)?;
    let needed = || {
        db.ns.kubectl(
            "get service/db service/db-headless secret/db secret/db-jwt-token --output=jsonpath={..uid}",
        )
    };
    let before = needed()?;
    std::fs::write(tool.dir.join("Chart.yaml"), "{apiVersion: v2, name: etcd, version: 13.0.0}")?;
    source.helm(&format!("upgrade old {}", tool.dir.display()))?;
    assert_eq!(needed()?, before);
    assert_eq!(source.processes().await?, processes);
    recorder.flawless().await?;
    recorder.verify().await
}
