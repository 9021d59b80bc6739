//! PostgreSQL under Patroni, from `deploy/examples/patroni.yaml`.

use std::{collections::BTreeSet, path::PathBuf};

use quorate_tests::address;
use tokio::task::spawn_blocking;

use super::{
    load::Load,
    workload::{Workload, example},
};
use crate::prelude::*;

const PASSWORD: &str = "only-for-this-test";
/// Which server is the primary, since when, and on which timeline. A demotion restarts the server.
const PRIMARY: &str = "SELECT inet_server_addr(), pg_postmaster_start_time(), \
                       left(pg_walfile_name(pg_current_wal_lsn()), 8)";

pub struct Patroni {
    pub workload: Workload,
    pub load: Load,
    sql: Psql,
    primary: String,
}

impl Patroni {
    pub async fn start(db: &Cluster) -> Result<Self> {
        db.ns.lab.load_patroni()?;
        let passwords = json!({"superuser": PASSWORD, "replication": PASSWORD, "restapi": PASSWORD});
        db.ns.put_secret("pg-passwords", passwords)?;
        let workload = Workload::start(db, "pg", &example("patroni.yaml")?, 2).await?;

        let hosts: Result<Vec<_>> = workload.pods.iter().map(|pod| Ok(address(pod)?.to_string())).collect();
        let sql =
            Psql { program: xtask::tools::patroni::prefix()?.join("bin/psql"), hosts: hosts?.join(",") };
        sql.on("primary", "CREATE TABLE written (serial int PRIMARY KEY)").await?;
        let (primary, writer) = (sql.on("primary", PRIMARY).await?, sql.clone());
        let load = Load::start("PostgreSQL", move |serial| {
            let sql = writer.clone();
            async move { sql.on("primary", &format!("INSERT INTO written VALUES ({serial})")).await.map(drop) }
        });
        Ok(Self { workload, load, sql, primary })
    }

    pub async fn assert_never_demoted(&self) -> Result<()> {
        assert_eq!(self.workload.logged("demot")?, NONE);
        assert_eq!(self.sql.on("primary", PRIMARY).await?, self.primary);
        Ok(())
    }

    /// A line for each cycle in which a Pod gave up on etcd. A primary then needs failsafe mode, or is demoted.
    pub fn failed_cycles(&self) -> Result<Vec<String>> {
        self.workload.logged("Error communicating with DCS")
    }

    /// Waits until both Pods have gone through a normal cycle, which they do only if etcd answers.
    pub async fn is_using_etcd(&self) -> Result<()> {
        for words in ["the leader with the lock", "a secondary, and following a leader"] {
            let before = self.workload.logged(words)?.len();
            eventually(&format!("Patroni to log {words:?}"), async || {
                (self.workload.logged(words)?.len() > before).then_some(()).context("it has not")
            })
            .await?;
        }
        Ok(())
    }

    /// Requires both servers to have every row that was acknowledged.
    pub async fn assert_nothing_lost(&self) -> Result<()> {
        let acknowledged = self.load.acknowledged();
        for role in ["primary", "standby"] {
            eventually(&format!("the {role} to have every row"), async || {
                let rows = self.sql.on(role, "SELECT serial FROM written").await?;
                let stored: BTreeSet<u32> = rows.lines().map(str::parse).collect::<Result<_, _>>()?;
                ensure!(stored.is_superset(&acknowledged), "it lacks {:?}", &acknowledged - &stored);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

#[derive(Clone)]
struct Psql {
    program: PathBuf,
    hosts: String,
}

impl Psql {
    /// Runs a statement over a new connection to the `primary` or the `standby`.
    async fn on(&self, role: &str, statement: &str) -> Result<String> {
        let mut psql = std::process::Command::new(&self.program);
        psql.env("PGPASSWORD", PASSWORD).args(["--no-psqlrc", "--no-align", "--tuples-only"]);
        psql.arg(format!("host={} user=postgres connect_timeout=5 target_session_attrs={role}", self.hosts));
        psql.args(["--command", statement]);
        spawn_blocking(move || psql.read()).await?
    }
}
