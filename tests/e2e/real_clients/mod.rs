//! Patroni and two kube-apiservers share a cluster, set up from the files in `deploy/examples`, and write all through
//! its day-2 operations. `docs/recipes.md` has the figures that this prints.

mod api_server;
mod clients;
mod load;
mod operations;
mod patroni;
mod workload;

/// It runs alone, because Patroni would count other tests' use of the cores as etcd's delays.
mod full {
    mod alone {
        use super::super::{clients::Clients, operations};
        use crate::prelude::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn patroni_and_two_api_servers_write_through_day_2() -> Result<()> {
            let db = Cluster::within(Namespace::new().await?, "demo");
            let managed = json!({"managed": {"caOverlap": "1h"}});
            db.apply(json!({
                "auth": {"enabled": true},
                "tls": {"client": managed, "peer": managed},
                "resources": {"requests": {"cpu": "200m"}},
            }))?;
            // As from Git: nothing waits for the cluster.
            let clients = Clients::start(&db).await?;
            db.ready().await?;
            clients.assert_isolated().await?;
            clients.came_through("Start").await?;

            let timeline = db.timeline().await?;
            operations::roll_and_scale(&db, &timeline, &clients).await?;
            clients.came_through("Rolls and scaling").await?;
            operations::replace_the_leader(&db).await?;
            clients.came_through("Replacement").await?;
            operations::rotate_the_cas(&db, &clients).await?;
            clients.came_through("CA rotation").await?;

            assert_eq!(clients.patroni.failed_cycles()?, NONE);
            assert_eq!(timeline.overlaps(), NONE);
            assert!(!timeline.showed("Available=False") && !timeline.showed("Secured=False"));
            for tenant in &clients.tenants {
                tenant.assert_nothing_lost(|_| false).await?;
                // Its prefix is all that it needs.
                assert_eq!(tenant.workload.logged("permission denied")?, NONE);
            }

            operations::recover(&db, &clients).await?;
            clients.came_through("Recovery").await?;
            println!("Recovery, Patroni's failed cycles: {:#?}", clients.patroni.failed_cycles()?);
            clients.assert_isolated().await
        }
    }
}
