//! An externally managed member's host loses power. That affects the whole lab, so the test runs alone.

use super::{
    hosts::{Host, listing},
    load::Load,
};
use crate::prelude::*;

mod alone {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_host_that_loses_power_is_reported_and_replaced_under_load() -> Result<()> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let (mut hosts, mut spare) = (Host::nodes(&db)?, Host::control_plane(&db)?);
        db.apply(listing(&hosts.each_ref()))?;
        for host in &mut hosts {
            host.place().await?;
        }
        let (founded, load) = (db.ready().await?, Load::start(&db).await?);
        let busy = db.ns.cluster_controller().leader().await?.spec.and_then(|spec| spec.node_name);
        hosts.sort_by_key(|host| host.node == busy);
        let [victim, first, second] = &mut hosts;

        let off = db.ns.lab.power_off(victim.node.as_ref().unwrap())?;
        let degraded = db.says("Degraded=True/MembersUnhealthy", &victim.member()).await?;
        assert_eq!(ids(&degraded), ids(&founded));
        db.shows("Available=True/QuorumAvailable").await?;
        load.is_writing().await?;

        db.edit(listing(&[first, second, &spare])).await?;
        let adding = db.says("Progressing=True/ScalingUp", &format!("Next, on {}", spare.address)).await?;
        assert!(!names(&adding).contains(&&*victim.member()), "the dead member did not go first");
        spare.place().await?;
        let replaced = db.ready().await?;
        assert_eq!((replaced.ready_members, replaced.cluster_id), (3, founded.cluster_id));
        victim.stop()?;
        off.restore()?;
        load.verify(&[first.address, second.address, spare.address]).await
    }
}
