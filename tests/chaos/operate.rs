//! What a cluster's owner does to it, and whether that has taken effect at the end.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
use quorate_core::user::EtcdUser;
use quorate_core::{ConditionType, EtcdCluster, Truth, truth_of};
use quorate_etcd::{Password, Refusal};
use serde_json::{from_value, json};
use xtask::lab::EtcdRelease;

use crate::{client::ClusterClient, schedule::Operation};

/// Like the default class, under another name.
pub const OTHER_CLASS: &str = "chaos";
const USER: &str = "app";
const WAS_PLAIN: &str = "chaos.test/was-plain";

/// The two releases that a cluster goes back and forth between. It starts on the first.
pub fn releases(cluster: &str) -> [EtcdRelease; 2] {
    match cluster {
        "secure" => [EtcdRelease::V3_6, EtcdRelease::V3_7],
        _ => [EtcdRelease::V3_6, EtcdRelease::V3_5],
    }
}

/// Returns what it chose. Fails if the operation is not possible right now.
pub async fn perform(client: &ClusterClient, operation: Operation) -> Result<String> {
    let (db, cluster) = (&client.db, client.cluster().await?);
    let (spec, stamp) = (json!(cluster.spec), client.recorder.now().to_string());
    let edit = match operation {
        Operation::ChangeVersion => {
            ensure_one_version(&cluster)?;
            let running = json!(cluster.status)["version"].take();
            let [first, second] = releases(&db.name).map(EtcdRelease::version);
            let other = [first?, second?].into_iter().find(|version| *version != running);
            json!({"version": other})
        }
        Operation::ChangeTls => {
            let old = &spec["tls"]["client"];
            // The annotation says which way it is going while it serves both.
            let was_plain = cluster.annotations().contains_key(WAS_PLAIN);
            let (is_both, is_plain) = (old["allowPlaintext"] == true, old["plaintext"].is_object());
            let new = match is_both {
                false => json!({"plaintext": null, "managed": {}, "allowPlaintext": true}),
                true if was_plain => json!({"allowPlaintext": null}),
                true => json!({"plaintext": {}, "managed": null, "allowPlaintext": null}),
            };
            let metadata = json!({"annotations": {WAS_PLAIN: is_plain.then_some("true")}});
            db.patch(json!({"metadata": metadata, "spec": {"tls": {"client": new}}})).await?;
            return Ok(new.to_string());
        }
        Operation::ChangeStorageClass => {
            let is_other = spec["storage"]["storageClassName"] == OTHER_CLASS;
            json!({"storage": {"storageClassName": if is_other { "local" } else { OTHER_CLASS }}})
        }
        Operation::RotateCa => {
            db.patch(json!({"metadata": {"annotations": {"quorate.io/rotate-ca": stamp}}})).await?;
            return Ok(String::new());
        }
        Operation::Fragment => return fragment(client).await.map(|()| String::new()),
        Operation::Snapshot => return snapshot(client).await,
        Operation::EditUser(number) => {
            let permissions = json!([{"prefix": format!("user/{number}/"), "access": "ReadWrite"}]);
            let spec = json!({"clusterRef": {"name": db.name}, "permissions": permissions});
            let user = Patch::Apply(
                json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdUser", "metadata": {"name": USER}, "spec": spec}),
            );
            db.ns.api::<EtcdUser>().patch(USER, &PatchParams::apply("chaos"), &user).await?;
            return Ok(String::new());
        }
        Operation::DeleteUser => {
            db.ns.api::<EtcdUser>().delete(USER, &DeleteParams::default()).await?;
            return Ok(String::new());
        }
    };
    db.edit(edit.clone()).await.map(|()| edit.to_string())
}

/// Quorate refuses a downgrade during an upgrade or a recovery, and waits for a person to revert it.
pub fn ensure_one_version(cluster: &EtcdCluster) -> Result<()> {
    let status = cluster.status.as_ref().context("there is no status")?;
    let wanted = cluster.spec.version.or(status.version);
    let is_done = status.version == wanted
        && status.members.iter().all(|it| it.version.is_none_or(|it| Some(it) == wanted));
    ensure!(is_done, "its version is changing");
    Ok(())
}

/// Writes 4 MiB, and compacts it away.
pub async fn fragment(client: &ClusterClient) -> Result<()> {
    let mut revision = 0;
    for size in [512 << 10; 8].into_iter().chain([0]) {
        revision = client.call(async move |etcd| etcd.set(b"large", &vec![7; size]).await).await??;
    }
    // A compaction ahead of a watch would excuse a gap in it.
    ensure!(client.watched_up_to(revision, Duration::from_secs(1)).await, "a watch is behind");
    Ok(client.call(async move |etcd| etcd.compact(revision).await).await??)
}

/// Creates an EtcdSnapshot, and returns its name.
pub async fn snapshot(client: &ClusterClient) -> Result<String> {
    let (db, backup) = (&client.db, client.cluster().await?.spec.backup.context("it has no destination")?);
    let name = format!("{}-at-{}", db.name, client.recorder.now());
    let spec = json!({"clusterRef": {"name": db.name}, "destination": backup.destination});
    let snapshot = from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
    db.ns.api::<EtcdSnapshot>().create(&PostParams::default(), &snapshot).await?;
    Ok(name)
}

/// The backup is current, every snapshot has ended, and the user has access where its spec says and nowhere else.
pub async fn ensure_settled(client: &ClusterClient) -> Result<()> {
    let (db, cluster) = (&client.db, client.cluster().await?);
    let conditions = db.status().await?.conditions;
    let is_backed_up = truth_of(&conditions, ConditionType::BackedUp) == Truth::True;
    ensure!(is_backed_up || cluster.spec.backup.is_none(), "its backup is not current: {conditions:?}");
    for snapshot in db.ns.api::<EtcdSnapshot>().list(&Default::default()).await? {
        let phase = snapshot.status.as_ref().map(|status| status.phase);
        let has_ended = matches!(phase, Some(SnapshotPhase::Complete | SnapshotPhase::Failed));
        ensure!(
            has_ended || snapshot.spec.cluster_ref.name != db.name,
            "{} is {phase:?}",
            snapshot.name_any()
        );
    }
    match db.ns.api::<EtcdUser>().get_opt(USER).await? {
        Some(user) if user.spec.cluster_ref.name == db.name => ensure_access(client, &user).await,
        _ => Ok(()),
    }
}

async fn ensure_access(client: &ClusterClient, user: &EtcdUser) -> Result<()> {
    let (name, ns) = (format!("{USER}-etcd"), &client.db.ns);
    let (files, secret) = (ns.files(&name).await?, ns.secret(&name).await?);
    let etcd = files.dial(client.pods().first().context("there is no Pod")?)?;
    let etcd =
        etcd.with(Some(etcd.sign_in_as(&secret["username"], &Password::new(&secret["password"])).await?));
    let allowed = json!(user.spec)["permissions"][0]["prefix"].take();
    for prefix in (0..=u8::MAX).map(|number| format!("user/{number}/")) {
        match etcd.get(prefix.as_bytes(), false).await {
            Ok(_) if allowed == prefix => {}
            Err(error) if error.is(Refusal::NeedsCredentials) && allowed != prefix => {}
            answer => bail!("{USER} may use {allowed}, and got {answer:?} for {prefix}"),
        }
    }
    Ok(())
}
