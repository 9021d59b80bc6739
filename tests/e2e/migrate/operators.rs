//! Clusters of other operators.

use quorate_tests::migrate::{Source, Tool};

use super::{assert_same, has_note, reasons, restart_container, roll, snapshot};
use crate::prelude::*;

/// Deletes the old operator's resource, and waits until the garbage collector has deleted its dependents.
fn delete_resource(source: &Source, group: &str) -> Result<()> {
    source
        .ns
        .kubectl(&format!("delete oldetcdclusters.{group} db --cascade=foreground --timeout=170s"))
        .map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn aenix_keeps_its_self_signed_peers_and_its_root_with_no_password() -> Result<()> {
    let source = Source::aenix(1).await?;
    let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
    let (processes, ns) = (source.processes().await?, &source.ns.name);

    db.ns.kubectl("scale deployment operator --replicas=1")?;
    assert_eq!(reasons(&tool.report("apply etcdcluster/db", 3)?), ["OperatorRunning"]);
    assert_eq!(
        reasons(&tool.report(&format!("apply sts/db --controller={ns}/other"), 3)?),
        ["OperatorNotFound"]
    );
    tool.report("plan sts/db --skip-controller-check", 0)?;
    db.ns.kubectl("scale deployment operator --replicas=0")?;
    let report = eventually("the operator to stop", async || {
        tool.report(&format!("plan sts/db --controller={ns}/operator"), 0)
    })
    .await?;
    let options = &report["manifests"][0]["spec"]["options"];
    assert_eq!(
        (&options["autoCompactionRetention"], &options["quotaBackendBytes"]),
        (&json!("5m"), &json!(1_020_054_732))
    );

    // A cluster that fails does not stop the next one.
    let reports = tool
        .run(&format!("apply sts/absent sts/db --controller={ns}/operator -o json"))?
        .exited(1)?
        .json()?;
    assert_eq!([&reports["clusters"][0]["result"], &reports["clusters"][1]["result"]], ["Failed", "Applied"]);
    delete_resource(&source, "etcd.aenix.io")?;
    assert_eq!((db.ready().await?.auth_enabled, source.processes().await?), (Some(true), processes));
    recorder.flawless().await?;
    assert_eq!(reasons(&tool.report("rollback sts/db", 3)?), ["SourceGone"]);

    restart_container(&source, "db-0").await?;
    db.edit(json!({"replicas": 2})).await?;
    let (grown, ()) = tokio::try_join!(db.ready(), snapshot(&db))?;
    assert_eq!((names(&grown), grown.auth_enabled), (vec!["db-0", "db-1"], Some(true)));
    recorder.verify().await
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn cozystacks_bare_pods_are_migrated_rolled_back_and_migrated_again() -> Result<()> {
        let source = Source::cozystack(&["db-x7k2q"]).await?;
        let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
        let (state, processes) = (source.state(",oldetcdmembers")?, source.processes().await?);
        let apply = format!("apply --all --controller={}/operator", source.ns.name);

        let report = tool.report(&apply, 0)?;
        for words in [
            ["peer certificate lacks", "by resolving db."],
            ["server certificate lacks", "db-client."],
            ["vanish", "etcd-operator.cozystack.io/role=voter"],
        ] {
            assert!(has_note(&report, &words), "{words:?}: {:#}", report["notes"]);
        }
        assert_eq!(db.ns.kubectl("get oldetcdmembers --output=name")?, "");
        tool.report("rollback etcdcluster/db", 0)?;
        assert_same(&state, &source.state(",oldetcdmembers")?);

        tool.report(&format!("{apply} --no-wait"), 0)?;
        delete_resource(&source, "etcd-operator.cozystack.io")?;
        assert_eq!((db.ready().await?.auth_enabled, source.processes().await?), (Some(true), processes));
        recorder.flawless().await?;

        db.edit(json!({"replicas": 2, "minReadySeconds": 0})).await?;
        assert_eq!(names(&db.ready().await?), ["db-x7k2q", "db-0"]);
        tokio::try_join!(roll(&db), snapshot(&db))?;
        assert!(
            db.pods().await?.iter().all(|pod| !pod.labels().contains_key("etcd-operator.cozystack.io/role"))
        );
        recorder.verify().await?;

        let root = async || source.root(source.address().await?).await;
        root().await?.put(b"later", b"lost").await?;
        db.restore("after").await?;
        assert_eq!(db.ready().await?.members.len(), 2);
        let keys = eventually("a read", async || Ok(root().await?.range(b"l", b"m").await?)).await?;
        assert!(!keys.is_empty() && keys.iter().all(|(key, _)| key.starts_with(b"load/")));
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_member_from_cozystacks_older_operator_keeps_its_name() -> Result<()> {
        let source = Source::cozystack(&["db-0", "db-x7k2q", "db-m4z8p"]).await?;
        let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
        let processes = source.processes().await?;
        let report = tool.report(&format!("apply etcdcluster/db --controller={}/operator", db.ns.name), 0)?;
        assert!(has_note(&report, &["Service db-headless: db-0. Keep"]), "{:#}", report["notes"]);
        assert_eq!(source.processes().await?, processes);
        recorder.flawless().await?;

        db.edit(json!({"minReadySeconds": 0})).await?;
        roll(&db).await?;
        snapshot(&db).await?;
        db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
        assert!(db.replaced("db-0").await?.contains(&"db-1".into()));
        assert_eq!(db.pod("db-1").await?.spec.unwrap().subdomain.unwrap(), "db");
        recorder.verify().await
    }
}
