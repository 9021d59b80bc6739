use quorate_core::recovery::EtcdRecovery;

use super::*;

const TEXT: &str = "a b; $(c) 'd'";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a lab"]
async fn a_secured_cluster_is_operated_and_recovered() -> Result<()> {
    let db = &Cluster::create(
        json!({"replicas": 1, "tls": {"client": {"managed": {}}}, "auth": {"enabled": true}}),
    )
    .await?;
    let ns = &db.ns;
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": claim}))?;
    // The user may delete nothing, so the controllers do all of that.
    let rules = [
        ("quorate.io", "etcdclusters", "get list"),
        ("quorate.io", "etcdsnapshots", "get list create"),
        ("quorate.io", "etcdrecoveries", "get create"),
        ("quorate.io", "etcdmembers", "get patch"),
        ("", "pods", "list patch"),
        ("", "persistentvolumeclaims", "list"),
    ];
    grant(ns, "operate", &rules)?;
    db.ready().await?;
    let run = |args: &str, code, words: &[&str]| {
        let waits = !args.starts_with("status") && !args.starts_with("etcdctl");
        ends(plugin(ns, &format!("{args}{}", if waits { " --timeout=3m" } else { "" }))?, code, words)
    };

    etcdctl_has_what_it_needs(ns).await?;
    run("snapshot db", 1, &["has no spec.backup"])?;
    run("snapshot db --to pvc://backups/../x", 1, &["must not have .."])?;
    run("snapshot db --to pvc://backups/db --name first", 0, &["Saved revision", "pvc://backups/db/first-"])?;
    let shown = ["Healthy", "db-0", "leader", "of 1.7 GiB", "Last snapshot:  first"];
    ends(as_admin(ns, "status db")?, 0, &shown)?;
    run("etcdctl db -- put later kept", 0, &["OK"])?;

    let frozen = ns.lab.freeze(&db.pod("db-0").await?)?;
    let advice = ["describe pod db-0", "logs db-0 -c etcd"];
    eventually("advice about the Pod", async || run("status db", 0, &advice)).await?;
    drop(frozen);
    db.ready().await?;

    db.pause(true).await?;
    run("restart db", 1, &["is paused"])?;
    db.pause(false).await?;
    let before = db.pod("db-0").await?.uid();
    run("restart db", 0, &["short outage", "Restarted 1"])?;
    ensure!(db.pod("db-0").await?.uid() != before, "db-0 was not restarted");
    run("replace db db-9", 1, &["whose members are db-0"])?;
    run("replace db db-0", 0, &["db-1 serves in place of db-0"])?;
    db.ready().await?;
    ns.holds::<EtcdMember>(&["db-1"]).await?;

    ns.kubectl("delete etcdmember db-1")?;
    db.advice("volumes").await?;
    let command = format!("kubectl quorate recover db -n {0} --as={0}", ns.name);
    run("status", 0, &["Down", "AllMembersLost", &command])?;
    run("etcdctl db -- get later", 0, &["kept"])?;
    run("recover db", 1, &["data-db-1 (Bound)", "May be lost: nothing", "no terminal"])?;
    run("recover db --dry-run", 0, &["kind: EtcdRecovery", "incarnation: 1"])?;
    ensure!(ns.names::<EtcdRecovery>().await?.is_empty(), "a recovery was made with no answer");
    run("recover db --yes", 0, &["Recovered"])?;

    db.ready().await?;
    run("recover db --from survivor --yes", 1, &["the controller refused", "The cluster has a quorum"])?;
    run("recover db --from survivor --force --yes", 0, &["Recovered", "had not been applied on db-1"])?;
    run("etcdctl db -- get later", 0, &["kept"])?;
    db.ready().await?;
    run("recover db --from snapshot --force --yes", 0, &["every write since", "the claims data-db-1"])?;
    let keys = run("etcdctl db -- get --from-key a", 0, &[TEXT])?;
    ensure!(!keys.contains("later"), "it was not restored");
    Ok(())
}

async fn etcdctl_has_what_it_needs(ns: &Namespace) -> Result<()> {
    let etcdctl = |args: &str| plugin(ns, &format!("etcdctl db -- {args}"));
    ends(etcdctl("get a")?, 1, &["Secret db-quorate-server", "forbidden"])?;
    grant(ns, "secrets", &[("", "secrets", "get")])?;
    eventually("the Secrets to be read", async || ends(etcdctl("get a")?, 1, &["pods/portforward"])).await?;
    grant(ns, "forward", &[("", "pods/portforward", "get create")])?;
    eventually("a write from standard input", async || block_in_place(|| etcdctl("put key")?.feed(TEXT)))
        .await?;

    // What the user's shell has set for another etcd is ignored, and nothing stays on disk.
    let scratch = ns.lab.dir().join(&ns.name);
    std::fs::create_dir(&scratch)?;
    let mut read = etcdctl("get key --print-value-only")?;
    read.env("ETCDCTL_USER", "nobody:wrong").env("ETCDCTL_CACERT", "missing").env("TMPDIR", &scratch);
    read.env("ETCDCTL_DIAL_TIMEOUT", "20s");
    ends(read, 0, &[TEXT])?;
    std::fs::remove_dir(&scratch).context("something was left behind")?;

    ends(etcdctl("endpoint status --cluster -w table")?, 0, &["/db-0"])?;
    ends(etcdctl("get key --user=root:wrong --dial-timeout=20s")?, 2, &["authentication failed"])?;
    ends(etcdctl("get key --dial-timeout=1ns")?, 2, &["deadline exceeded"])?;
    ends(etcdctl("get")?, 128, &["needs one argument"]).map(drop)
}
