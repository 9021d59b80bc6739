//! A real cluster, from its first refusal to its deletion.

use futures::future::join_all;

use super::{
    fixture::{self, reserved},
    user::{EXEMPT, LOOKALIKES, User, follow_advice, refused},
};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_cluster_keeps_its_members_claims_and_quorum_until_it_is_deleted() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (ns, alice) = (&*db.ns, User::alice(&db.ns).await?);
    static_rules(ns, &alice).await?;

    eventually("the guard to see it healthy", async || alice.dry().delete::<Pod>("db-0").await).await?;
    eventually("the budget", async || alice.dry().evict("db-1").await).await?;
    eventually("a drain's dry run", async || alice.evict_with("db-2", json!({"dryRun": ["All"]})).await)
        .await?;
    assert_eq!(reserved(&db).await?, None);

    // Paused, so that nothing is recreated.
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    db.write_marker().await?;
    let (gone, outcomes) = eventually("one of twenty to pass", async || {
        let pods = ["db-0", "db-1", "db-2"].into_iter().cycle().take(20);
        let outcomes = join_all(pods.map(async |pod| (pod, alice.delete::<Pod>(pod).await))).await;
        Ok((reserved(&db).await?.with_context(|| format!("{outcomes:?}"))?, outcomes))
    })
    .await?;
    for (_, outcome) in outcomes.into_iter().filter(|(pod, _)| *pod != gone) {
        refused(outcome, 403, "quorum")?;
    }
    let staying: Vec<_> = ["db-0", "db-1", "db-2"].into_iter().filter(|pod| *pod != gone).collect();
    ns.holds::<Pod>(&staying).await?;
    assert!(db.has_marker().await?);
    let loss = format!("would lose its quorum, with 1 of 3 up and 2 needed: {gone}");
    eventually("the survivors to settle", async || {
        refused(alice.delete_all::<Pod>().await, 403, &loss)?;
        refused(alice.evict(staying[0]).await, 429, &loss)
    })
    .await?;
    ns.holds::<Pod>(&staying).await?;

    // Orphans keep serving. An unrelated Pod takes the missing Pod's name, so that it is not recreated.
    ns.apply(&fixture::pod(&gone, json!({})))?;
    ns.kubectl("delete etcdcluster db --cascade=orphan")?;
    eventually("the orphans to be guarded", async || {
        refused(alice.dry().delete::<Pod>(staying[0]).await, 403, "only 2 of its 3 Pods exist")
    })
    .await?;
    alice.delete::<Pod>(&gone).await?;
    db.apply(json!({}))?;
    db.ready().await?;
    eventually("the next one's turn", async || alice.dry().delete::<Pod>(staying[0]).await).await?;

    // The garbage collector removes the members, and the Pods of a healthy cluster.
    alice.delete::<EtcdCluster>("db").await?;
    ns.holds::<EtcdMember>(&NONE).await?;
    ns.holds::<Pod>(&NONE).await?;
    refused(alice.delete::<Claim>("data-db-0").await, 403, "If the cluster has been deleted")?;
    let message = alice.delete::<Claim>("data-db-0").await.unwrap_err().to_string();
    ns.kubectl(
        message.split("`kubectl ").nth(2).and_then(|rest| rest.split('`').next()).context(message.clone())?,
    )?;
    alice.delete_all::<Claim>().await?;
    ns.holds::<Claim>(&NONE).await
}

async fn static_rules(ns: &Namespace, alice: &User) -> Result<()> {
    let (member, claim) = ("brings its Pod back", "holds the data of the etcd member db-");
    refused(alice.delete::<EtcdMember>("db-0").await, 403, member)?;
    refused(alice.delete_all::<EtcdMember>().await, 403, member)?;
    refused(alice.delete::<Claim>("data-db-0").await, 403, claim)?;
    refused(alice.delete_all::<Claim>().await, 403, claim)?;
    for name in EXEMPT {
        let user = User::named(ns, name).await?.dry();
        user.delete::<EtcdMember>("db-0").await.and(user.delete::<Claim>("data-db-0").await).context(name)?;
    }
    for name in LOOKALIKES.into_iter().chain(["system:kube-scheduler"]) {
        refused(User::named(ns, name).await?.dry().delete::<Claim>("data-db-0").await, 403, claim)?;
    }

    let alice = alice.dry();
    follow_advice(ns, alice.delete::<EtcdMember>("db-1").await)?;
    alice.delete::<EtcdMember>("db-1").await?;
    follow_advice(ns, alice.delete::<Claim>("data-db-1").await)?;
    alice.delete::<Claim>("data-db-1").await?;
    ns.kubectl("annotate --overwrite pvc data-db-1 quorate.io/allow-deletion=false")?;
    refused(alice.delete::<Claim>("data-db-1").await, 403, claim)
}
