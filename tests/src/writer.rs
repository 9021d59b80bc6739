//! Client load that records every write that etcd acknowledged.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use quorate_core::{PodTls, metadata::is_terminating, names};
use quorate_etcd::Client;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{Cluster, address, eventually};

/// After this long the writer tries the next member, as a client that knows every endpoint would.
const DEADLINE: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_secs(1);

pub struct Writer {
    cluster: Cluster,
    written: watch::Receiver<Written>,
    task: JoinHandle<()>,
}

#[derive(Clone, Default)]
pub struct Written {
    pub keys: Vec<String>,
    /// The longest time between two acknowledged writes.
    pub longest_gap: Duration,
}

impl Cluster {
    /// Starts a writer, and returns once it has written something.
    pub async fn writer(&self) -> Result<Writer> {
        let (sender, written) = watch::channel(Written::default());
        let writer =
            Writer { cluster: self.clone(), written, task: tokio::spawn(write(self.clone(), sender)) };
        writer.is_writing().await?;
        Ok(writer)
    }
}

async fn write(cluster: Cluster, written: watch::Sender<Written>) {
    let (mut endpoints, mut refreshed, mut last, mut turn) =
        (BTreeMap::new(), None::<Instant>, None::<Instant>, 0);
    let run = k8s_openapi::jiff::Timestamp::now().as_millisecond();
    for serial in 0_u64.. {
        if refreshed.is_none_or(|at| at.elapsed() > REFRESH) {
            _ = refresh(&cluster, &mut endpoints).await;
            refreshed = Some(Instant::now());
        }
        let key = format!("load/{run}/{serial}");
        let endpoint = endpoints.values().nth(turn % endpoints.len().max(1));
        if let Some(client) = endpoint
            && client.put(key.as_bytes(), key.as_bytes()).await.is_ok()
        {
            let gap = last.replace(Instant::now()).map(|last| last.elapsed()).unwrap_or_default();
            written.send_modify(|written| {
                written.keys.push(key);
                written.longest_gap = written.longest_gap.max(gap);
            });
        } else {
            turn += 1;
        }
        sleep(crate::wait::poll_interval().min(Duration::from_millis(100))).await;
    }
}

async fn refresh(cluster: &Cluster, endpoints: &mut BTreeMap<IpAddr, Client>) -> Result<()> {
    let pods = cluster.pods().await?;
    let voters = pods
        .iter()
        .filter(|pod| pod.labels().contains_key(names::VOTER_LABEL) && !is_terminating(&pod.metadata));
    let mut known = std::mem::take(endpoints);
    for pod in voters {
        let Ok(address) = address(pod) else { continue };
        let client = match known.remove(&address) {
            Some(client) if PodTls::read(&pod.metadata).server_secret.is_none() => client,
            // Only a new connection shows that today's certificates work.
            _ => cluster.dial(pod).await?.within(DEADLINE),
        };
        endpoints.insert(address, client);
    }
    Ok(())
}

impl Writer {
    /// Waits for one more acknowledged write.
    pub async fn is_writing(&self) -> Result<()> {
        let before = self.written.borrow().keys.len();
        eventually("a write", async || {
            (self.written.borrow().keys.len() > before).then_some(()).context("none succeeds")
        })
        .await
    }

    /// Stops writing, and requires every serving voter to hold every acknowledged write.
    pub async fn verify(self) -> Result<Written> {
        self.is_writing().await?;
        self.task.abort();
        let written = self.written.borrow().clone();
        let status = self.cluster.until("a member to serve", |status| status.ready_members > 0).await?;
        for member in status.members.iter().filter(|member| member.serving) {
            let read = async || Ok(self.cluster.etcd(&member.name).await?.range(b"load/", b"load0").await?);
            let stored: BTreeSet<_> = eventually("a read", read).await?.into_iter().collect();
            let lost = written
                .keys
                .iter()
                .filter(|key| !stored.contains(&(key.as_bytes().into(), key.as_bytes().into())));
            let lost: Vec<_> = lost.collect();
            ensure!(
                lost.is_empty(),
                "{} lacks {} of {} acknowledged writes",
                member.name,
                lost.len(),
                written.keys.len()
            );
        }
        Ok(written)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
