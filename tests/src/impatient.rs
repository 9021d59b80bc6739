//! A client that opens a new connection to the client Service for each request, and never retries.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Service;
use quorate_core::names;
use quorate_etcd::Client;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::{Cluster, eventually};

const DEADLINE: Duration = Duration::from_secs(5);
const PACE: Duration = Duration::from_millis(20);

pub struct ImpatientClient {
    tally: watch::Receiver<Tally>,
    task: JoinHandle<Result<()>>,
}

#[derive(Clone, Default)]
struct Tally {
    answered: usize,
    failures: Vec<String>,
}

impl Cluster {
    /// For a cluster without TLS.
    pub async fn impatient_client(&self) -> Result<ImpatientClient> {
        let service = self.ns.api::<Service>().get(&names::client_service(&self.name)).await?;
        let ip = service.spec.and_then(|spec| spec.cluster_ip).context("the Service has no address")?;
        let address = SocketAddr::new(ip.parse()?, names::CLIENT_PORT);
        eventually("the Service to answer", async || Ok(Client::new(address, DEADLINE)?.read().await?))
            .await?;
        let (sender, tally) = watch::channel(Tally::default());
        Ok(ImpatientClient { tally, task: tokio::spawn(ask(address, sender)) })
    }
}

async fn ask(address: SocketAddr, tally: watch::Sender<Tally>) -> Result<()> {
    let leader = async || anyhow::Ok(Client::new(address, DEADLINE)?.status().await?.leader);
    loop {
        let request = async {
            let before = leader().await?;
            match Client::new(address, DEADLINE)?.put(b"impatient", b"").await {
                // Raft drops what is proposed in the moment in which leadership moves, whoever is asked.
                Err(_) if before.is_none() || leader().await? != before => Ok(()),
                answer => anyhow::Ok(answer?),
            }
        };
        let answer = request.await;
        tally.send_modify(|tally| match answer {
            Ok(()) => tally.answered += 1,
            Err(error) => tally.failures.push(format!("{}: {error}", k8s_openapi::jiff::Timestamp::now())),
        });
        sleep(PACE).await;
    }
}

impl ImpatientClient {
    /// Requires that no request has failed, and that they still go through.
    pub async fn verify(&self, during: &str) -> Result<()> {
        let before = self.tally.borrow().answered;
        let has_more =
            async || (self.tally.borrow().answered > before).then_some(()).context("none succeeds");
        eventually("a request", has_more).await?;
        let failures = self.tally.borrow().failures.clone();
        ensure!(failures.is_empty(), "requests failed during {during}: {failures:#?}");
        Ok(())
    }
}

impl Drop for ImpatientClient {
    fn drop(&mut self) {
        self.task.abort();
    }
}
