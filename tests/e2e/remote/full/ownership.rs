//! Who acts on a remote cluster.

use std::fs;

use quorate_core::snapshot::EtcdSnapshot;
use quorate_tests::Process;
use tokio::task::block_in_place;
use xtask::{lab::NAMESPACE, workspace::target_dir};

use super::*;
use crate::plugin::{as_admin, ends};
use crate::remote::{at_home, holder};

const LEASE: &str = "quorate-cluster-controller";

fn upgrade(remote: &Namespace, values: &str) -> Result<()> {
    block_in_place(|| remote.lab.install(&["--reuse-values", values]))
}

fn add(local: &Namespace, remote: &Namespace, name: &str) -> Result<()> {
    block_in_place(|| local.lab.add_remote(name, &remote.lab.kubeconfig_from_outside(), NAMESPACE))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn only_the_leases_holder_acts_and_a_takeover_from_a_local_install_changes_nothing() -> Result<()> {
    let (local, remote) = &namespaces().await?;
    at_home(&["delete", "secret", REMOTE_SECRET])?;
    upgrade(remote, "--set=managedRemotely.enabled=false")?;
    let db = Cluster::within(Namespace::on(&remote.lab).await?, "db");
    db.ns.apply(&db.manifest_as_written(json!({"networkPolicy": {}})))?;
    db.ready().await?;

    upgrade(remote, "--set=managedRemotely.enabled=true,managedRemotely.keepLocalControllers=true")?;
    let leader = db.ns.cluster_controller().leader().await?.name_any();
    add(local, remote, REMOTE_SECRET)?;
    all_are(local, REMOTE_SECRET, "Standby").await?;
    assert_eq!(holder(remote, NAMESPACE, LEASE).await?, Some(leader));

    let (processes, written) = (db.processes().await?, db.ns.writes()?.len());
    upgrade(remote, "--set=managedRemotely.keepLocalControllers=false")?;
    all_are(local, REMOTE_SECRET, "Leading").await?;
    db.ns.cluster_controller().stays_alive(4).await?;
    db.ready().await?;
    assert_eq!((db.processes().await?, &db.ns.writes()?[written..]), (processes, &[][..]));
    let left = remote.kubectl(&format!("get deployments --namespace={NAMESPACE} --output=name"))?;
    assert_eq!(left, "deployment.apps/quorate-admission-guard");

    // A second Secret competes for the Lease as a second management cluster would.
    add(local, remote, "twice")?;
    all_are(local, "twice", "Standby").await?;
    at_home(&["delete", "secret", REMOTE_SECRET])?;
    all_are(local, "twice", "Leading").await?;
    add(local, remote, REMOTE_SECRET)?;
    at_home(&["delete", "secret", "twice"]).map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_example_controller_serves_it_unchanged_and_the_plugin_shows_both_clusters() -> Result<()> {
    let (local, remote) = namespaces().await?;
    let (own, db) = (Cluster::within(local, "own"), Cluster::within(remote, "db"));
    let (here, there) = (&*own.ns, &*db.ns);
    upgrade(
        there,
        &format!("--set=managedRemotely.extraControllers.rescue={{--namespaces={}}}", there.name),
    )?;
    there.kubectl("create role rescue --verb=get,list,watch,create --resource=etcdclusters,etcdsnapshots")?;
    there.kubectl(&format!(
        "create rolebinding rescue --role=rescue --serviceaccount={NAMESPACE}:quorate-rescue"
    ))?;
    let mut rescue = here.lab.command(target_dir()?.join("debug/quorate-rescue"));
    rescue.args(["--listen=127.0.0.1:0", "--namespaces", &here.name, "--lease-namespace", &here.name]);
    let log = here.lab.dir().join("log/rescue.log");
    let _rescue = Process::start(rescue.args(["--remote-clusters-namespace", NAMESPACE]), &log)?;

    let backup = json!({"schedule": "@yearly", "destination": {"pvc": {"claimName": "backups"}}});
    db.apply(json!({"replicas": 1, "backup": backup}))?;
    own.apply(json!({"replicas": 1}))?;
    own.ready().await?;
    db.shows("Available=True/QuorumHealthy").await?;

    let file = here.lab.dir().join("contexts.kubeconfig");
    let contexts = [("hub", here.lab.kubeconfig("admin")), ("edge", there.lab.kubeconfig_from_outside())];
    let mut documents = Vec::new();
    for (name, source) in contexts {
        documents.push(
            fs::read_to_string(source)?.replace(r#""lab""#, &format!("{name:?}")).replace("lab:admin", name),
        );
    }
    documents.push(documents[0].replace(r#""hub""#, r#""gone""#).replace(":6443", ":1"));
    fs::write(&file, documents.join("\n---\n"))?;
    let status = as_admin(here, &format!("status --all-contexts --kubeconfig={}", file.display()))?;
    let shown = ends(status, 0, &["ContextUnreadable", "gone: "])?;
    let rows: Vec<_> =
        shown.lines().skip(1).take(2).map(|row| row.split_whitespace().take(3).collect::<Vec<_>>()).collect();
    assert_eq!(rows, [["hub", &here.name, "own"], ["edge", &there.name, "db"]]);

    there.kubectl("delete etcdmember db-0")?;
    eventually("the rescue", async || {
        let names = there.names::<EtcdSnapshot>().await?;
        names.into_iter().find(|name| name.starts_with("db-rescue-")).context("there is none")
    })
    .await?;
    assert_eq!(here.names::<EtcdSnapshot>().await?, NONE);
    Ok(())
}
