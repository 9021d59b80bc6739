//! A client that opens a new connection to the client Service for each request, and never retries.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Service;
use quorate_core::names;
use quorate_etcd::Client;
use quorate_net::Address;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{Cluster, eventually};

const DEADLINE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(20);

pub struct NoRetryClient {
    counts: watch::Receiver<Counts>,
    task: JoinHandle<Result<()>>,
}

#[derive(Clone, Default)]
struct Counts {
    answered: usize,
    failures: Vec<String>,
}

impl Cluster {
    /// For a cluster without TLS.
    pub async fn no_retry_client(&self) -> Result<NoRetryClient> {
        let service = self.ns.api::<Service>().get(&names::client_service(&self.name)).await?;
        let ip = service.spec.and_then(|spec| spec.cluster_ip).context("the Service has no address")?;
        let address = SocketAddr::new(ip.parse()?, names::CLIENT_PORT);
        eventually("the Service to answer", async || {
            Ok(Client::new(Address::direct(address), DEADLINE)?.read().await?)
        })
        .await?;
        let (sender, counts) = watch::channel(Counts::default());
        Ok(NoRetryClient { counts, task: tokio::spawn(send_requests(address, sender)) })
    }
}

async fn send_requests(address: SocketAddr, counts: watch::Sender<Counts>) -> Result<()> {
    let leader = async || anyhow::Ok(Client::new(Address::direct(address), DEADLINE)?.status().await?.leader);
    loop {
        let request = async {
            let before = leader().await?;
            match Client::new(Address::direct(address), DEADLINE)?.put(b"no-retry", b"").await {
                // Raft drops proposals while leadership moves, whichever member receives them.
                Err(_) if before.is_none() || leader().await? != before => Ok(()),
                // The old leader refuses them from the start of the transfer, while every member still names it.
                Err(error) if error.to_string().contains("raft proposal dropped") => {
                    let changes = async {
                        while leader().await? == before {
                            sleep(INTERVAL).await;
                        }
                        Ok(())
                    };
                    timeout(DEADLINE, changes).await.map_err(|_| error)?
                }
                answer => anyhow::Ok(answer?),
            }
        };
        let answer = request.await;
        counts.send_modify(|counts| match answer {
            Ok(()) => counts.answered += 1,
            Err(error) => counts.failures.push(format!("{}: {error}", k8s_openapi::jiff::Timestamp::now())),
        });
        sleep(INTERVAL).await;
    }
}

impl NoRetryClient {
    /// Requires that no request has failed, and that they still go through.
    pub async fn verify(&self, during: &str) -> Result<()> {
        let before = self.counts.borrow().answered;
        let has_more =
            async || (self.counts.borrow().answered > before).then_some(()).context("none succeeds");
        eventually("a request", has_more).await?;
        let failures = self.counts.borrow().failures.clone();
        ensure!(failures.is_empty(), "requests failed during {during}: {failures:#?}");
        Ok(())
    }
}

impl Drop for NoRetryClient {
    fn drop(&mut self) {
        self.task.abort();
    }
}
