//! A client that records which writes were acknowledged and which failed.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use quorate_core::pods;
use quorate_etcd::Password;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use super::Source;
use crate::{address, eventually};

pub struct Recorder {
    source: Source,
    log: watch::Receiver<Log>,
    task: JoinHandle<()>,
}

#[derive(Clone, Default)]
struct Log {
    keys: Vec<String>,
    failures: Vec<String>,
}

impl Source {
    /// Writes through the client Service, each time on a new connection, so that a gap in its endpoints shows.
    pub async fn record(&self) -> Result<Recorder> {
        let (source, ip, (sender, log)) =
            (self.clone(), self.address().await?, watch::channel(Log::default()));
        // Use one token throughout. It stays valid only if the members keep the same signing key.
        let token = match self.password {
            Some(password) => Some(self.connect(ip)?.sign_in(&Password::new(password)).await?),
            None => None,
        };
        let run = k8s_openapi::jiff::Timestamp::now().as_millisecond();
        let task = tokio::spawn(async move {
            for serial in 0_u64.. {
                let key = format!("load/{run}/{serial}");
                let put = async {
                    anyhow::Ok(source.connect(ip)?.with(token.clone()).put(key.as_bytes(), b"").await?)
                }
                .await;
                sender.send_modify(|log| match put {
                    Ok(()) => log.keys.push(key),
                    Err(error) => log.failures.push(format!("{key}: {error}")),
                });
                sleep(Duration::from_millis(100)).await;
            }
        });
        let recorder = Recorder { source: self.clone(), log, task };
        recorder.is_writing().await?;
        Ok(recorder)
    }
}

impl Recorder {
    pub async fn is_writing(&self) -> Result<()> {
        let before = self.log.borrow().keys.len();
        eventually("a write", async || {
            let log = self.log.borrow();
            (log.keys.len() > before).then_some(()).with_context(|| format!("{:?}", log.failures.last()))
        })
        .await
    }

    /// Requires that no request has failed so far.
    pub async fn flawless(&self) -> Result<()> {
        self.is_writing().await?;
        let failures = &self.log.borrow().failures;
        ensure!(failures.is_empty(), "requests failed: {failures:?}");
        Ok(())
    }

    /// Stops writing, and requires every member to hold every acknowledged write.
    pub async fn verify(self) -> Result<()> {
        self.task.abort();
        let keys = self.log.borrow().keys.clone();
        eventually("every write on every member", async || {
            let mut all = self.source.pods().await?;
            all.retain(|pod| pod.metadata.deletion_timestamp.is_none());
            ensure!(!all.is_empty() && all.iter().all(pods::is_ready), "not every Pod is ready");
            for pod in all {
                let stored = self.source.root(address(&pod)?).await?.range(b"load/", b"load0").await?;
                let stored: BTreeSet<_> = stored.into_iter().map(|(key, _)| key).collect();
                let lost = keys.iter().filter(|key| !stored.contains(key.as_bytes())).count();
                ensure!(lost == 0, "{:?} lacks {lost} of {} writes", pod.metadata.name, keys.len());
            }
            Ok(())
        })
        .await
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.task.abort();
    }
}
