//! Deleting a namespace that has a cluster in it.

use crate::prelude::*;

/// Deletes the namespace of a cluster of two, and returns the creates that controllers then tried in it.
async fn creates_during_deletion(db: &Cluster) -> Result<Vec<String>> {
    let ns = &db.ns;
    let renewal = async || {
        let lease = async || anyhow::Ok(ns.member_controller().lease().await?.spec);
        let before = lease().await?;
        eventually("a renewal", async || (lease().await? != before).then_some(()).context("none came")).await
    };
    // Pods are deleted first, and the cluster stays for as long as one of them does.
    let _held = hold(db, "db-0")?;
    ns.kubectl(&format!("delete namespace {} --wait=false", ns.name))?;
    // An Event from before may be on its way. Pods stay for five seconds, and a renewal takes two.
    renewal().await?;
    let before = ns.writes()?.len();
    ns.holds::<Pod>(&["db-0"]).await?;
    // Time for several retries.
    renewal().await?;
    renewal().await?;
    assert_eq!(ns.names::<EtcdMember>().await?, ["db-0", "db-1"], "nothing was left to want a Pod");
    Ok(ns.writes()?.into_iter().skip(before).filter(|write| write.starts_with("create ")).collect())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_deleted_namespace_gets_no_creates_or_events_and_goes_away() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 2})).await?;
    assert_eq!(creates_during_deletion(&db).await?, NONE);
    db.ns.kubectl(&format!("wait --for=delete namespace/{} --timeout=180s", db.ns.name)).map(drop)
}

/// This installs the chart in another way, which only the second lab allows.
mod ipv6 {
    use xtask::lab::NAMESPACE;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_role_is_enough_and_without_the_permission_a_single_create_is_refused() -> Result<()> {
        let (allowed, denied) = (Namespace::new().await?, Namespace::new().await?);
        let namespaces = format!("--set=namespaces={{{},{}}}", allowed.name, denied.name);
        tokio::task::block_in_place(|| allowed.lab.install(&[&namespaces]))?;
        let role = format!("role/{NAMESPACE}:quorate-member-controller");
        let mut rules: Vec<Value> =
            serde_json::from_str(&denied.kubectl(&format!("get {role} --output=jsonpath={{.rules}}"))?)?;
        rules.retain(|rule| rule["resources"] != json!(["namespaces"]));
        denied.kubectl(&format!("patch {role} --type=merge --patch={}", json!({"rules": rules})))?;

        let [allowed, denied] = [allowed, denied].map(|ns| Cluster::within(ns, "db"));
        let spec = json!({"replicas": 2, "deletionPolicy": "Delete"});
        [&allowed, &denied].into_iter().try_for_each(|db| db.apply(spec.clone()))?;
        tokio::try_join!(allowed.ready(), denied.ready())?;
        let (none, refused) =
            tokio::try_join!(creates_during_deletion(&allowed), creates_during_deletion(&denied))?;
        assert_eq!(none, NONE);
        assert!(matches!(&refused[..], [only] if only.contains("/pods")), "{refused:?}");
        // Its Roles go with it, so no finalizer may be left for later.
        let wait = format!("wait --for=delete namespace/{} --timeout=180s", allowed.ns.name);
        allowed.ns.kubectl(&wait).map(drop)
    }
}
