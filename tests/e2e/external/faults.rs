//! What goes wrong on a host or at the command line. The member is a bare process, so no Pod is started.

use std::{fs, process::Command};

use quorate_core::{external, recovery::EtcdRecovery};
use quorate_net::Address;
use tokio::task::block_in_place;

use super::{
    hosts::{Host, listing, plugin},
    load::dial,
};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_joined_member_never_starts_empty_and_a_foreign_member_is_not_mistaken_for_it() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let mut host = Host::control_plane(&db)?;
    let (spec, data) = (listing(&[&host]), host.folder().join(external::DATA));
    db.apply(spec.clone())?;
    host.export().await?;
    assert!(stderr_of(&mut host.exporter()?, true)?.contains("Export them again"));
    host.place().await?;
    let founded = db.ready().await?;
    dial(&db, host.address).await?.put(b"memory", b"kept").await?;
    let read = |cluster: &str| plugin(&db.ns, &format!("etcdctl {cluster} -- get memory"));
    assert!(block_in_place(|| read("db")?.read())?.contains("kept"));
    let sealing = host.export().await?;
    let written: Vec<_> = sealing.lines().filter(|line| line.ends_with(" written")).collect();
    assert!(matches!(*written, [only] if only.contains("/etcd-")), "{sealing}");
    assert_eq!(stderr_of(&mut host.exporter()?, true)?, "");
    export_says_why_not(&db, &host).await?;

    host.stop()?;
    db.says("Available=False/QuorumLost", "etcd is not running on its host").await?;
    db.ns.apply(&json!({
        "apiVersion": "quorate.io/v1alpha1", "kind": "EtcdRecovery", "metadata": {"name": "r"},
        "spec": {"clusterRef": {"name": "db"}, "clusterToken": founded.cluster_token, "incarnation": 1, "from": {"survivor": {}}},
    }))?;
    assert!(db.ns.event("RecoveryRefused").await?.contains("on the hosts"));
    assert!(db.ns.api::<EtcdRecovery>().get("r").await?.status.unwrap().message.contains("--bump-revision"));

    // Not even with the object's status gone.
    db.ns.kubectl("annotate etcdcluster db quorate.io/allow-deletion=true")?;
    db.ns.kubectl("delete etcdcluster db")?;
    db.apply(spec.clone())?;
    db.shows("Available=False/QuorumLost").await?;
    fs::rename(&data, data.with_extension("aside"))?;
    host.place().await?;
    assert!(host.exit_log().await?.contains("cannot fetch cluster info from peer urls"));

    let other = Cluster::within(db.ns.clone(), "other");
    let mut foreign_member = Host::control_plane(&other)?;
    other.apply(spec)?;
    foreign_member.place().await?;
    let other_id = other.ready().await?.cluster_id.unwrap();
    let foreign = db.says("Progressing=False/ForeignMember", &format!("of the cluster {other_id}")).await?;
    assert_eq!((foreign.ready_members, foreign.cluster_id), (0, founded.cluster_id));
    db.says("Available=False/QuorumLost", "another cluster").await?;
    assert!(stderr_of(&mut read("db")?, false)?.contains(&format!("belongs to the cluster {other_id}")));

    // The foreign member is never sent a password. etcd logs a wrong password, as the last lines here confirm.
    for cluster in [&db, &other] {
        cluster.edit(json!({"auth": {"enabled": true}})).await?;
    }
    assert_eq!(other.ready().await?.auth_enabled, Some(true));
    db.ns.cluster_controller().stays_alive(2).await?;
    db.shows("Progressing=False/ForeignMember").await?;
    assert!(stderr_of(&mut read("db")?, false)?.contains("not known to be one of this cluster's members"));
    stderr_of(&mut read("other")?, true)?;
    assert!(!foreign_member.log()?.contains("invalid password"));
    let client =
        quorate_etcd::Client::new(Address::direct((host.address, 2379)), std::time::Duration::from_secs(30))?;
    assert!(client.sign_in(&quorate_etcd::Password::new("wrong")).await.is_err());
    assert!(foreign_member.log()?.contains("invalid password"));
    db.edit(json!({"auth": {"enabled": false}})).await?;
    foreign_member.stop()?;

    fs::remove_dir_all(&data)?;
    fs::rename(data.with_extension("aside"), &data)?;
    host.place().await?;
    assert_eq!(ids(&db.ready().await?), ids(&founded));
    assert_eq!(dial(&db, host.address).await?.range(b"memory", b"").await?[0].1, b"kept");
    Ok(())
}

/// A command's standard error.
fn stderr_of(command: &mut Command, succeeds: bool) -> Result<String> {
    let output = block_in_place(|| command.output())?;
    let stderr = String::from_utf8(output.stderr)?;
    ensure!(output.status.success() == succeeds, "it ended with {}: {stderr}", output.status);
    Ok(stderr)
}

async fn export_says_why_not(db: &Cluster, host: &Host) -> Result<()> {
    let (ns, address, root) = (&db.ns, host.address, host.folder().join("unused"));
    Cluster::within(ns.clone(), "managed").apply(json!({"replicas": 0}))?;
    let mut paused = Cluster::within(ns.clone(), "paused").manifest(listing(&[host]));
    paused["metadata"]["annotations"] = json!({"quorate.io/paused": "true"});
    ns.apply(&paused)?;
    let scheduler = ns.lab.kubeconfig("scheduler");
    for (args, why) in [
        (format!("none --member {address}"), "there is no EtcdCluster none in the namespace"),
        (format!("managed --member {address}"), "Quorate runs its members itself"),
        ("db --member 10.200.0.99".into(), "10.200.0.99 is not a member of db"),
        (format!("paused --member {address}"), "has published nothing"),
        (format!("db --member {address} --kubeconfig {}", scheduler.display()), "is forbidden"),
    ] {
        let output = stderr_of(plugin(ns, &format!("export {args}"))?.arg("--root").arg(&root), false)?;
        assert!(output.contains(why) && !root.exists(), "{args}: {output}");
    }
    Ok(())
}
