//! Migrates a release laid out like Bitnami's chart, and then operates the cluster.

use quorate_tests::migrate::{Source, Tool};

use super::{assert_same, reasons, restart_container, roll, snapshot};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn pods_that_could_wipe_themselves_are_rolled_as_soon_as_they_are_adopted() -> Result<()> {
    let source = Source::bitnami_with_disaster_recovery(3).await?;
    let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
    let (state, plan) = (source.state("")?, tool.report("plan sts/db", 0)?);
    assert!(
        plan["restartsPods"] == true && plan["notes"][0].to_string().contains("disaster recovery"),
        "{plan:#}"
    );

    // Until the cluster is unpaused, it can be rolled back.
    let unpausing =
        plan["steps"].as_array().unwrap().iter().position(|it| it.to_string().contains("Unpause"));
    tool.run(&format!("apply sts/db --crash-after={}", unpausing.unwrap() + 1))?.exited(137)?;
    tool.report("rollback sts/db", 0)?;
    assert_same(&state, &source.state("")?);

    eventually("the StatefulSet to count its Pods", async || tool.report("plan sts/db", 0)).await?;
    tool.report("apply sts/db", 0)?;
    assert!(!db.pods().await?.iter().any(quorate_core::pods::is_adopted));
    assert_eq!(reasons(&tool.report("rollback sts/db", 3)?), ["PodsReplaced"]);
    for object in ["secret/quorate-migration-db", "secret/db-adopted-root", "pvc/data-db-0", "secret/db"] {
        let annotations =
            db.ns.kubectl(&format!("get {object} --output=jsonpath={{.metadata.annotations}}"))?;
        assert!(annotations.contains("Prune=false"), "{object}: {annotations}");
    }

    // With db-2 gone, the old script would find one peer of the two that it needs.
    db.ns.kubectl(r#"patch etcdmember db-2 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    assert_eq!(db.replaced("db-2").await?, ["db-0", "db-1", "db-3"]);
    let before = db.ready().await?;
    restart_container(&source, "db-1").await?;
    assert_eq!(ids(&db.ready().await?), ids(&before));
    recorder.verify().await
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn an_adopted_release_survives_helm_uninstall_and_supports_every_operation() -> Result<()> {
        let source = Source::bitnami(3).await?;
        let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
        let (processes, address) = (source.processes().await?, source.address().await?);

        let printed = tool.run("apply statefulset/db")?.exited(0)?.stdout;
        assert!(printed.contains("quorate-migrate retire statefulset/db"), "{printed}");
        let journal = &db.ns.secret("quorate-migration-db").await?["journal.json"];
        // The last is the password's start in base64.
        assert!(
            ["the-root-password", "PRIVATE KEY", "dGhlLXJvb3QtcGFzc3dvcmQ"]
                .iter()
                .all(|it| !journal.contains(it) && !printed.contains(it))
        );
        let adopted = db.ready().await?;
        assert_eq!((adopted.auth_enabled, source.processes().await?), (Some(true), processes));
        recorder.flawless().await?;
        restart_container(&source, "db-1").await?;

        let services = db.ns.kubectl("get services --output=jsonpath={..uid}")?;
        source.helm("uninstall old")?;
        eventually("the Services to be back", async || {
            ensure!(db.ns.names::<Service>().await? == ["db", "db-headless"]);
            ensure!(db.ns.kubectl("get services --output=jsonpath={..uid}")? != services);
            Ok(())
        })
        .await?;
        assert_eq!(source.address().await?, address);
        assert!(!db.ns.names::<Secret>().await?.contains(&"db".into()));
        recorder.is_writing().await?;

        // The Secret was deleted with the release, so this container cannot restart in its old Pod.
        let stuck = db.pod("db-0").await?;
        db.ns.lab.kill(&stuck)?;
        eventually("a Pod of Quorate's", async || {
            (db.pod("db-0").await?.uid() != stuck.uid()).then_some(()).context("not yet")
        })
        .await?;
        assert_eq!(ids(&db.ready().await?), ids(&adopted));

        db.ns.kubectl(r#"patch etcdmember db-2 --type=merge --patch={"spec":{"decommission":true}}"#)?;
        assert_eq!(db.replaced("db-2").await?, ["db-0", "db-1", "db-3"]);
        assert!(reasons(&tool.report("rollback sts/db", 3)?).contains(&"MembershipChanged"));
        tokio::try_join!(roll(&db), snapshot(&db))?;
        // The recorder still uses the token from before the migration.
        recorder.is_writing().await?;
        recorder.verify().await
    }
}
