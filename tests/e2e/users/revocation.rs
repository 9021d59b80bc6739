//! Access ends with the object, or with its namespace's place in the cluster's spec.

mod alone {
    use super::super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn access_is_revoked_even_if_the_controller_was_down_and_no_namespace_waits() -> Result<()> {
        let (db, team) = (Cluster::create(locked(1)).await?, Arc::new(Namespace::new().await?));
        let mut spec = read_write("/app/");
        spec["login"] = json!("Certificate");
        let own = User::create(&db, "app", spec.clone())?;
        // With its own password, the guest comes back exactly as it was.
        spec["passwordSecretRef"] = json!({"name": "mine"});
        team.put_secret("mine", json!({"password": "the guest's"}))?;
        let guest = User::create_in(&team, &db, "app", spec)?;
        let allow = async |list| db.edit(json!({"auth": {"allowedNamespaces": list}})).await;
        let own_credentials = own.ready().await?;
        guest.shows("False/NamespaceNotAllowed").await?;
        team.holds::<Secret>(&["mine"]).await?;

        allow(json!([team.name])).await?;
        let credentials = guest.ready().await?;
        assert_eq!(credentials.data["username"], format!("{}/app", team.name));
        credentials.dial("db-0").await?.put(b"/app/a", b"").await?;
        allow(json!([])).await?;
        team.holds::<Secret>(&["mine"]).await?;
        has_accounts(&db, "app root", "quorate.io/user/app").await?;
        is_refused(credentials.dial("db-0").await?.put(b"/app/a", b"").await, "permission denied")?;

        allow(json!([team.name])).await?;
        guest.ready().await?.sign_in("db-0").await?.put(b"/app/a", b"").await?;
        let with_token = own_credentials.sign_in("db-0").await?;
        with_token.put(b"/app/a", b"").await?;
        let down = db.ns.user_controller().scale(0).await?;
        own.delete()?;
        team.delete_and_wait()?;
        drop(down);
        has_accounts(&db, "root", "").await?;
        is_refused(with_token.put(b"/app/a", b"").await, "revision of auth store is old")?;
        is_refused(own_credentials.dial("db-0").await?.put(b"/app/a", b"").await, "permission denied")?;
        assert!(db.ns.api::<Secret>().get_opt("app-etcd").await?.is_none());
        db.ns.event("AccessRevoked").await.map(drop)
    }
}
