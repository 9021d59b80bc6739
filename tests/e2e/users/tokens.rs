//! Tokens and users through day-2 work.

use quorate_etcd::{Error, Refusal};
use quorate_tests::s3::S3;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_token_outlives_its_members_and_a_recovery_undoes_no_change_to_a_user() -> Result<()> {
    let (db, s3) = (Cluster::create(locked(1)).await?, S3::start().await?);
    let (app, gone) =
        (User::create(&db, "app", read_write("/old/"))?, User::create(&db, "gone", read_write(""))?);
    tokio::try_join!(app.ready(), gone.ready(), db.ready())?;
    s3.grant(&db.ns)?;
    db.snapshot("before", s3.location("db")).await?;
    gone.delete()?;
    app.apply(read_write("/app/"))?;
    let credentials = app.ready().await?;
    has_accounts(&db, "app root", "quorate.io/user/app").await?;

    let token = credentials.token("db-0").await?;
    let put = async |member| {
        anyhow::Ok(credentials.dial(member).await?.with(Some(token.clone())).put(b"/app/a", b"").await)
    };
    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    db.replaced("db-0").await?;
    db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
    db.ready().await?;
    put("db-1").await??;

    // A client that discovers the members gets an address that no restart changes.
    let url = format!("https://db-1.{}.svc:2379", db.ns.name);
    assert_eq!(db.root("db-1").await?.members().await?[0].client_urls, [&*url]);
    let mut discovered = app.credentials().await?;
    discovered.data.insert("endpoints".into(), url);
    eventually("the advertised URL to work", async || discovered.etcdctl("put /app/a b")).await?;

    db.restore("before").await?;
    let answer = put("db-2").await?;
    assert!(
        matches!(answer, Ok(()) | Err(Error::Refused(Refusal::InvalidToken | Refusal::NeedsCredentials, _))),
        "{answer:?}"
    );
    has_accounts(&db, "app root", "quorate.io/user/app").await?;
    eventually("the permissions from after the snapshot", async || {
        credentials.etcdctl("put /app/a b")?;
        is_refused(credentials.etcdctl("put /old/a b"), "permission denied")
    })
    .await
}

mod full {
    use super::*;

    /// Halfway through each roll, no token works on every member. Without TLS, the controllers need one too.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_roll_to_signed_tokens_or_to_another_key_leaves_the_cluster_available() -> Result<()> {
        let options = json!({"extraArgs": ["--auth-token=simple"]});
        let db = Cluster::start(json!({"auth": {"enabled": true}, "options": options})).await?;
        let (credentials, timeline) =
            (User::create(&db, "app", read_write(""))?.ready().await?, db.timeline().await?);
        let works_everywhere = async || {
            let token = credentials.token("db-0").await?;
            for member in ["db-0", "db-1", "db-2"] {
                credentials.dial(member).await?.with(Some(token.clone())).put(b"a", b"").await?;
            }
            anyhow::Ok(token)
        };
        db.edit(json!({"options": {"extraArgs": null}})).await?;
        db.ready().await?;
        let token = works_everywhere().await?;

        db.ns.kubectl("delete secret db-quorate-token")?;
        eventually("a second roll", async || {
            (timeline.stopped().len() == 6).then_some(()).context("none came")
        })
        .await?;
        db.ready().await?;
        works_everywhere().await?;
        is_refused(
            credentials.dial("db-0").await?.with(Some(token)).put(b"a", b"").await,
            "invalid auth token",
        )?;
        assert_eq!(timeline.overlaps(), NONE);
        assert!(!timeline.showed("Available=False") && !timeline.showed("Available=Unknown"));
        Ok(())
    }
}
