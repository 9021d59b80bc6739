//! etcd's authentication.

use quorate_etcd::{Password, Read};

use crate::prelude::*;

async fn opens(db: &Cluster, password: &str) -> Result<()> {
    let client = db.etcd("db-0").await?;
    Ok(client.with(Some(client.sign_in(&Password::new(password)).await?)).put(b"a", b"b").await?)
}

async fn is_changed_to(db: &Cluster, password: &str) -> Result<()> {
    eventually("the password", async || opens(db, password).await).await?;
    db.ready().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_new_cluster_is_never_open_and_its_password_follows_the_secret() -> Result<()> {
    let auth = json!({"enabled": true, "rootCredentialsSecretRef": {"name": "root"}});
    // Tokens are forgotten between any two probes that are a little late.
    let options = json!({"extraArgs": ["--auth-token=simple", "--auth-token-ttl=2"]});
    let db = Cluster::create(json!({"replicas": 1, "auth": auth, "options": options})).await?;

    // Until the Secret exists, the member has no authentication, so the client Service must not route to it.
    db.until("the member to serve", |status| status.ready_members == 1 && status.cluster_id.is_some())
        .await?;
    db.says("Available=False/SecretMissing", "stays closed").await?;
    db.ns.kubectl("wait --for=condition=Ready pod/db-0 --timeout=120s")?;
    let endpoints =
        "get endpointslices --selector=kubernetes.io/service-name=db-client --output=jsonpath={..addresses}";
    db.ns.cluster_controller().stays_alive(1).await?;
    assert_eq!(db.ns.kubectl(endpoints)?, "");

    let passwords = ["first: $(pässword)", "second-password", "by-hand-password", "third-password"];
    let set = |password: &str| db.ns.put_secret("root", json!({"username": "root", "password": password}));
    set(passwords[0])?;
    assert_eq!(db.ready().await?.auth_enabled, Some(true));
    opens(&db, passwords[0]).await?;
    eventually("a refusal", async || {
        let answer = format!("{:?}", db.etcdctl("get a"));
        answer.contains("user name is empty").then_some(()).context(answer)
    })
    .await?;

    set(passwords[1])?;
    is_changed_to(&db, passwords[1]).await?;
    assert!(opens(&db, passwords[0]).await.is_err());
    // A learner cannot authenticate clients, and does not know older tokens.
    db.edit(json!({"replicas": 2})).await?;
    assert_eq!(db.ready().await?.ready_members, 2);

    let change = format!("--user=root:{} user passwd root --interactive=false", passwords[1]);
    eventually("a change by hand", async || db.etcdctl_with(&change, passwords[2])).await?;
    let status = db.says("Ready=False/CredentialsRejected", "the Secret root").await?;
    assert_eq!(status.auth_enabled, Some(true));
    db.shows("Available=True/QuorumAvailable").await?;
    set(passwords[2])?;
    db.ready().await?;
    set(passwords[3])?;
    is_changed_to(&db, passwords[3]).await?;

    for dropped in [json!(null), json!({"enabled": null})] {
        let refusal = format!("{:#}", db.edit(json!({"auth": dropped})).await.unwrap_err());
        assert!(refusal.contains("set auth.enabled to false"), "{refusal}");
    }
    db.edit(json!({"auth": {"enabled": false}})).await?;
    db.until("auth to be off", |status| status.auth_enabled == Some(false)).await?;
    db.write_marker().await?;

    let controller = db.ns.cluster_controller();
    let output = [
        db.ns.kubectl("get etcdclusters,etcdmembers,pods,configmaps,events --output=json")?,
        db.ns.kubectl("logs --selector=quorate.io/cluster=db --tail=-1")?,
        controller.kubectl(&["logs", &controller.leader().await?.name_any()])?,
    ]
    .concat();
    assert!(output.contains("change root's password"));
    for secret in passwords.into_iter().chain(["PRIVATE KEY"]) {
        assert!(!output.contains(secret), "{secret}");
    }
    Ok(())
}

mod full {
    use super::*;

    /// Which calls etcd allows without credentials, and its error messages, differ by release.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn on_every_release_a_running_cluster_can_be_locked_and_a_root_certificate_resets_its_password()
    -> Result<()> {
        for release in [EtcdRelease::V3_4, EtcdRelease::V3_5, EtcdRelease::V3_7] {
            let db = Cluster::within(Namespace::new().await?, "db");
            let version = db.ns.lab.load_etcd(release)?;
            db.apply(json!({"replicas": 1, "version": version, "tls": {"client": {"managed": {}}}}))?;
            assert_eq!(db.ready().await?.auth_enabled, Some(false));
            let processes = db.processes().await?;
            db.edit(json!({"auth": {"enabled": true}})).await?;
            assert_eq!(db.ready().await?.auth_enabled, Some(true));
            let password = db.ns.secret("db-root").await?.remove("password").unwrap();
            let client = db.etcd("db-0").await?;
            assert_eq!(client.read().await?, Read::Denied);
            assert!(client.put(b"a", b"b").await.is_err(), "the applications' certificate is not root's");

            let root = client.with(Some(client.sign_in(&Password::new(&password)).await?));
            root.set_password(&Password::new("by hand")).await?;
            is_changed_to(&db, &password).await?;
            assert_eq!(db.processes().await?, processes);
        }
        Ok(())
    }
}
