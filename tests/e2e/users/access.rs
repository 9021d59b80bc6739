//! What a user's Secret lets real clients do.

use super::*;

const DENIED: &str = "permission denied";

/// Signs in and writes through etcd's HTTP gateway, as Patroni does.
fn put_through_gateway(credentials: &Credentials) -> Result<Value> {
    let post = |path: &str, token: &str, body: Value| {
        let (_files, mut curl) = credentials.command("curl")?;
        curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--cacert", "ca.crt"]);
        curl.args(["--cert", "tls.crt", "--key", "tls.key", "--header", &format!("Authorization:{token}")]);
        curl.args(["--data", &body.to_string(), &format!("{}/v3/{path}", credentials.data["endpoints"])]);
        anyhow::Ok(serde_json::from_str::<Value>(&tokio::task::block_in_place(|| curl.read())?)?)
    };
    let login = json!({"name": credentials.data["username"], "password": credentials.data["password"]});
    let answer = post("auth/authenticate", "", login)?;
    // The key is `/app/k`.
    post("kv/put", answer["token"].as_str().context("no token")?, json!({"key": "L2FwcC9r", "value": ""}))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_secret_alone_gives_exactly_the_listed_access_and_follows_rotations() -> Result<()> {
    // A GitOps tool applies them together, in any order.
    let db = Cluster::within(Namespace::new().await?, "db");
    let permissions = json!([
        {"prefix": "/app/", "access": "ReadWrite"},
        {"prefix": "/a b/\"$(é)'", "access": "Write"},
        {"prefix": "/\u{ff}", "access": "Write"},
        {"prefix": "62ff", "encoding": "Hex", "access": "Write"},
        {"key": "/flag", "access": "Read"},
    ]);
    let app = User::create(&db, "app", json!({"permissions": permissions}))?;
    let all = json!([{"prefix": "", "access": "Read"}]);
    let reader = User::create(&db, "reader", json!({"login": "Certificate", "permissions": all}))?;
    app.shows("False/ClusterMissing").await?;
    db.apply(locked(1))?;

    let first = app.ready().await?;
    eventually("etcdctl to write", async || first.etcdctl("put /app/key value")).await?;
    assert!(put_through_gateway(&first)?["header"]["revision"].is_string());
    let client = first.sign_in("db-0").await?;
    for key in ["/a b/\"$(é)'x".as_bytes(), "/\u{ff}x".as_bytes(), b"b\xff\xff"] {
        client.put(key, b"").await?;
    }
    for key in [&b"/app"[..], b"/a b/", b"/\xc4\x80", b"c", b"b\xfe", b"/flag"] {
        is_refused(client.put(key, b"").await, DENIED)?;
    }
    client.range(b"/flag", b"").await?;
    is_refused(client.range(b"b\xff", b"").await, DENIED)?;
    is_refused(first.dial("db-0").await?.range(b"/app/key", b"").await, DENIED)?;

    let by_name = reader.ready().await?.dial("db-0").await?;
    assert_eq!(by_name.range(&[0], &[0]).await?.len(), 5);
    is_refused(by_name.put(b"/app/key", b"").await, DENIED)?;

    db.ns.kubectl("annotate etcduser app quorate.io/rotate-password=1")?;
    let rotated = eventually("a new password", async || {
        let now = app.credentials().await?;
        (now.data["password"] != first.data["password"]).then_some(now).context("it is the old one")
    })
    .await?;
    rotated.etcdctl("put /app/key value")?;
    is_refused(first.token("db-0").await, "authentication failed")?;

    app.apply(json!({"passwordSecretRef": {"name": "mine"}}))?;
    app.shows("False/SecretMissing").await?;
    eventually("its permissions to go", async || is_refused(rotated.etcdctl("put /app/key value"), DENIED))
        .await?;
    for password in ["first: $(pässword)", "second"] {
        db.ns.put_secret("mine", json!({"password": format!("{password}\n")}))?;
        eventually("the password", async || {
            ensure!(app.credentials().await?.data["password"] == password, "it is another");
            Ok(())
        })
        .await?;
        is_refused(app.ready().await?.etcdctl("put /app/key value"), DENIED)?;
    }

    let old = reader.ready().await?;
    db.edit(json!({"tls": {"client": {"managed": {"caOverlap": "0s"}}}})).await?;
    db.ns.kubectl("annotate etcdcluster db quorate.io/rotate-ca=1")?;
    eventually("only the new CA's certificate to work", async || {
        let new = reader.credentials().await?;
        ensure!(!new.data["ca.crt"].contains(old.data["ca.crt"].trim()), "the old CA is still trusted");
        new.dial("db-0").await?.range(b"/flag", b"").await?;
        ensure!(old.dial("db-0").await?.read().await.is_err(), "the old certificate still works");
        Ok(())
    })
    .await?;

    let controller = db.ns.user_controller();
    let log = controller.kubectl(&["logs", &controller.leader().await?.name_any()])?;
    let output = log + &db.ns.kubectl("get etcdusers,events --output=json")?;
    assert!(output.contains("change the password of app"));
    for secret in [&first.data["password"], &rotated.data["password"], "pässword", "PRIVATE KEY"] {
        assert!(!output.contains(secret), "{secret}");
    }
    Ok(())
}

mod full {
    use super::*;

    /// The calls and their error messages differ by release, and 3.4 cannot be asked for its auth revision.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn on_every_release_a_user_is_created_put_back_and_removed() -> Result<()> {
        for release in [EtcdRelease::V3_4, EtcdRelease::V3_5Old, EtcdRelease::V3_5, EtcdRelease::V3_7] {
            let (db, mut spec) = (Cluster::within(Namespace::new().await?, "db"), locked(1));
            spec["version"] = json!(db.ns.lab.load_etcd(release)?);
            db.apply(spec)?;
            let app = User::create(&db, "app", read_write("/app/"))?;
            let credentials = app.ready().await?;
            eventually("the gateway", async || put_through_gateway(&credentials)).await?;
            root(&db).await?.etcdctl("user delete app")?;
            db.ns.event("AccessRestored").await?;
            credentials.etcdctl("put /app/key value")?;
            app.delete()?;
            has_accounts(&db, "root", "").await?;
        }
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_certificate_is_renewed_before_it_expires() -> Result<()> {
        let mut spec = locked(1);
        spec["tls"]["client"]["managed"] = json!({"duration": "1m"});
        let db = Cluster::start(spec).await?;
        let app = User::create(&db, "app", read_write("/app/"))?;
        app.ready().await?;
        let first = db.ns.files("app-etcd").await?.identity()?.leaf().validity;
        eventually("the first to expire", async || {
            let now = k8s_openapi::jiff::Timestamp::now();
            assert!(db.ns.files("app-etcd").await?.identity()?.leaf().validity.until > now);
            (now > first.until).then_some(()).context("it is still valid")
        })
        .await?;
        app.credentials().await?.etcdctl("put /app/key value").map(drop)
    }
}
