//! The three clients together.

use super::{api_server::ApiServer, load::Load, patroni::Patroni, workload::Workload};
use crate::prelude::*;

pub struct Clients {
    pub patroni: Patroni,
    pub tenants: [ApiServer; 2],
}

impl Clients {
    /// One at a time, because an API server that is starting takes a whole core.
    pub async fn start(db: &Cluster) -> Result<Self> {
        let tenants = [ApiServer::start(db, "tenant-a").await?, ApiServer::start(db, "tenant-b").await?];
        Ok(Self { tenants, patroni: Patroni::start(db).await? })
    }

    pub fn workloads(&self) -> [&Workload; 3] {
        [&self.patroni.workload, &self.tenants[0].workload, &self.tenants[1].workload]
    }

    pub fn loads(&self) -> [&Load; 3] {
        [&self.patroni.load, &self.tenants[0].load, &self.tenants[1].load]
    }

    pub async fn are_writing(&self) -> Result<()> {
        futures::future::try_join_all(self.loads().map(Load::is_writing)).await.map(drop)
    }

    /// Ends a period of the test: prints its figures, and requires that no client has had to start again.
    pub async fn came_through(&self, period: &str) -> Result<()> {
        self.are_writing().await?;
        self.patroni.is_using_etcd().await?;
        self.loads().iter().for_each(|load| load.report(period));
        self.patroni.assert_never_demoted().await?;
        self.patroni.assert_nothing_lost().await?;
        for workload in self.workloads() {
            workload.assert_never_restarted().await?;
        }
        Ok(())
    }

    /// Requires each client's credentials to read its own prefix, and to neither read nor write another's.
    pub async fn assert_isolated(&self) -> Result<()> {
        let prefixes = ["/service/pg/", "/tenant-a/", "/tenant-b/"];
        for (workload, own) in self.workloads().into_iter().zip(prefixes) {
            let read = async |prefix| workload.etcdctl(&["get", "--prefix", "--keys-only", prefix]).await;
            let keys = eventually("a read of its own keys", async || read(own).await).await?;
            ensure!(keys.starts_with(own), "{} has no keys under {own}", workload.name);
            for other in prefixes.into_iter().filter(|prefix| *prefix != own) {
                for outcome in [read(other).await, workload.etcdctl(&["put", other, "intruder"]).await] {
                    let is_denied =
                        outcome.as_ref().is_err_and(|it| it.to_string().contains("permission denied"));
                    ensure!(is_denied, "{} under {other}: {outcome:?}", workload.name);
                }
            }
        }
        Ok(())
    }
}
