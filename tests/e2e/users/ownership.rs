//! What the controller puts back, and what it leaves alone. This cluster has no TLS, so the controller needs root's
//! password.

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn its_own_users_are_put_back_and_others_are_never_touched() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let app = User::create(&db, "app", read_write("/app/"))?;
    assert!(app.shows("False/AuthDisabled").await?.contains("cannot be enforced"));
    assert!(db.ns.api::<Secret>().get_opt("app-etcd").await?.is_none());
    db.edit(json!({"auth": {"enabled": true}})).await?;
    let (credentials, root) = (app.ready().await?, root(&db).await?);
    assert_eq!(Vec::from_iter(credentials.data.keys()), ["endpoints", "password", "username"]);

    for command in [
        "user add legacy:kept",
        "role add app",
        "role grant-permission app read /x",
        "user grant-role legacy app",
    ] {
        root.etcdctl(command)?;
    }
    let theirs = || anyhow::Ok([root.etcdctl("user get legacy")?, root.etcdctl("role get app")?]);
    let ours = || anyhow::Ok([root.etcdctl("user get app")?, root.etcdctl("role get quorate.io/user/app")?]);
    let (theirs_before, ours_before) = (theirs()?, ours()?);
    let legacy = User::create(&db, "legacy", read_write(""))?;
    legacy.shows("False/UserExists").await?;
    assert!(db.ns.api::<Secret>().get_opt("legacy-etcd").await?.is_none());
    legacy.delete()?;

    let other = Cluster::within(db.ns.clone(), "other");
    other.apply(
        json!({"replicas": 0, "auth": {"enabled": true, "rootCredentialsSecretRef": {"name": "others"}}}),
    )?;
    db.ns.put_secret("others", json!({"password": "root's"}))?;
    let mut spec = read_write("/copy/");
    spec["passwordSecretRef"] = json!({"name": "others"});
    let copy = User::create(&db, "copy", spec)?;
    assert!(copy.shows("False/CredentialsInvalid").await?.contains("has root's password"));
    copy.delete()?;

    for edits in [
        &["role delete quorate.io/user/app", "user grant-role app root"][..],
        &[
            "role grant-permission quorate.io/user/app --prefix read /",
            "user delete app",
            "user add app --no-password",
        ],
    ] {
        // The controller changes nothing in a pause, so it meets the edits together.
        db.pause(true).await?;
        edits.iter().try_for_each(|command| root.etcdctl(command).map(drop))?;
        db.pause(false).await?;
        eventually("the user to be put back", async || {
            ensure!(ours()? == ours_before, "{:?}", ours());
            credentials.etcdctl("put /app/key value")
        })
        .await?;
    }
    db.ns.event("AccessRestored").await?;

    // Each change costs every client its token, so a check must make none.
    let etcd = db.root("db-0").await?;
    let (revision, writes) = (etcd.ask_auth_revision().await?, db.ns.writes()?);
    db.ns.user_controller().stays_alive(9).await?;
    assert_eq!(etcd.ask_auth_revision().await?, revision);
    let is_ours = |write: &&String| write.contains("quorate-user-controller");
    assert_eq!(db.ns.writes()?.iter().filter(is_ours).count(), writes.iter().filter(is_ours).count());

    db.pause(true).await?;
    app.delete()?;
    eventually("an Event", async || {
        let events = db.ns.kubectl("get events")?;
        events.contains("The access of app is not revoked yet").then_some(()).context("there is none")
    })
    .await?;
    credentials.etcdctl("put /app/key value")?;
    db.pause(false).await?;
    has_accounts(&db, "legacy root", "app").await?;
    assert_eq!(theirs()?, theirs_before);
    root.etcdctl("--user=legacy --password=kept get /x").map(drop)
}
