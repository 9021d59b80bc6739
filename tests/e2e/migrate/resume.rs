//! A hand-written StatefulSet, with the tool killed after every step of the migration and of the rollback.

use quorate_tests::migrate::{Source, Tool};

use super::{assert_same, reasons};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn migration_and_rollback_survive_a_kill_after_every_step_with_no_failed_request() -> Result<()> {
    let source = Source::hand_written(2).await?;
    let (db, tool, recorder) = (source.adopted(), Tool::new(&source.ns)?, source.record().await?);
    let (state, processes, address) = (source.state("")?, source.processes().await?, source.address().await?);

    let plan = tool.report("plan --all", 0)?;
    assert_eq!(plan["manifests"][0]["spec"]["options"]["extraArgs"], json!(["--election-timeout=2500"]));
    assert_same(&state, &source.state("")?);
    assert!(tool.run("status sts/db")?.exited(1)?.stderr.contains("has not been migrated"));

    let mut recreated = restored(db.ns.api::<k8s_openapi::api::apps::v1::StatefulSet>().get("db").await?);
    recreated["spec"]["replicas"] = 0.into();
    let timeline = db.timeline().await?;
    let report = tool.killed_after_every_step("apply statefulset/db", || Ok(()))?;
    assert_eq!(report["result"], "Applied");
    assert_eq!(names(&db.ready().await?), ["db-0", "db-1"]);
    for false_status in
        ["Available=False/AllMembersLost", "Available=False/QuorumLost", "Progressing=True/Rolling"]
    {
        assert!(!timeline.showed(false_status), "{false_status}");
    }
    assert_eq!(db.ns.kubectl("get statefulsets --output=name")?, "");
    let saved = report["steps"][0]["done"]["result"].as_str().unwrap().split(',').next().unwrap();
    db.ns.lab.command("etcdutl").args(["snapshot", "status", saved]).read()?;

    // Applying the printed manifest changes nothing.
    db.ns.kubectl_with(
        "apply --server-side --filename=-",
        &tool.run("status sts/db -o yaml")?.exited(0)?.stdout,
    )?;
    assert_eq!(db.ready().await?.observed_generation, Some(1));
    for (edit, words) in [
        (json!({"services": {"client": "other"}}), "go by these names"),
        (json!({"tls": null}), "cannot talk"),
        (json!({"tls": {"peer": {"unverified": "AutoTLS"}}}), "cannot talk"),
    ] {
        let refusal = db.edit(edit).await.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    // Recreate the StatefulSet, as a GitOps tool would.
    db.ns.kubectl_with("create --filename=-", &recreated.to_string())?;
    for verb in ["status", "plan"] {
        assert_eq!(reasons(&tool.report(&format!("{verb} sts/db"), 3)?), ["SourceReturned"]);
    }
    db.ns.kubectl("delete statefulset db --cascade=orphan")?;

    assert_eq!(tool.killed_after_every_step("rollback statefulset/db", || Ok(()))?["result"], "RolledBack");
    assert_same(&state, &source.state("")?);
    assert_eq!(db.ns.kubectl("get etcdclusters,etcdmembers --output=name")?, "");

    // A StatefulSet that was changed during an interrupted migration is not deleted.
    let steps = report["steps"].as_array().unwrap();
    let orphaning = steps
        .iter()
        .position(|step| step["title"].as_str().unwrap().starts_with("Delete StatefulSet"))
        .unwrap();
    let set_ready_seconds = |seconds| {
        db.ns.kubectl(&format!(
            "patch statefulset db --patch={}",
            json!({"spec": {"minReadySeconds": seconds}})
        ))
    };
    tool.run(&format!("apply sts/db --crash-after={}", orphaning + 1))?.exited(137)?;
    set_ready_seconds(1)?;
    assert!(tool.run("apply sts/db")?.exited(1)?.stderr.contains("has been changed since"));
    set_ready_seconds(0)?;

    // Roll back from halfway, after the StatefulSet was deleted and then recreated by someone else.
    let set = restored(db.ns.api::<k8s_openapi::api::apps::v1::StatefulSet>().get("db").await?);
    tool.run("apply sts/db --crash-after=1")?.exited(137)?;
    assert_eq!(db.ns.kubectl("get statefulsets --output=name")?, "");
    assert_eq!(tool.report("status --all", 4)?["result"], "Applying");
    assert_eq!(reasons(&tool.report("retire sts/db", 3)?), ["Unfinished"]);
    db.ns.kubectl_with("create --filename=-", &set.to_string())?;
    assert!(tool.run("apply sts/db")?.exited(1)?.stderr.contains("StatefulSet db has come back"));
    tool.report("rollback sts/db", 0)?;
    assert_same(&state, &source.state("")?);

    assert_eq!((source.processes().await?, source.address().await?), (processes, address));
    recorder.flawless().await?;
    recorder.verify().await
}
