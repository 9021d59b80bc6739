//! Writes records through the `rpk` in the brokers' Pods, and checks that none that was acknowledged is lost.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::{task::JoinSet, time::sleep};

use crate::{Namespace, eventually, lock};

const TOPIC: &str = "orders";
/// Each record starts a process in a container, which is slow.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Producer {
    ns: Arc<Namespace>,
    pods: [String; 3],
    acknowledged: Arc<Mutex<Vec<String>>>,
    task: JoinSet<()>,
}

impl Producer {
    /// Creates a topic of three replicas, and writes to it through each of the cluster's first three brokers in turn.
    pub async fn start(ns: &Arc<Namespace>, cluster: &str) -> Result<Self> {
        let pods = [0, 1, 2].map(|index| format!("{cluster}-{index}"));
        ns.create_topic(&pods[0], TOPIC, 3).await?;
        let mut producer = Self { ns: ns.clone(), pods, acknowledged: Arc::default(), task: JoinSet::new() };
        let (ns, pods, acknowledged) = (ns.clone(), producer.pods.clone(), producer.acknowledged.clone());
        producer.task.spawn(async move {
            for (pod, serial) in pods.iter().cycle().zip(0_u64..) {
                if ns.produce(pod, TOPIC, &serial.to_string()).is_ok() {
                    lock(&acknowledged).push(serial.to_string());
                }
                sleep(PAUSE).await;
            }
        });
        producer.writes_again().await?;
        Ok(producer)
    }

    pub fn count(&self) -> usize {
        lock(&self.acknowledged).len()
    }

    async fn writes_again(&self) -> Result<()> {
        let before = self.count();
        eventually("a record to be acknowledged", async || {
            ensure!(self.count() > before, "none has been");
            Ok(())
        })
        .await
    }

    /// Stops, reads the topic back, and returns how many records were acknowledged.
    pub async fn verify(mut self) -> Result<usize> {
        self.writes_again().await?;
        self.task.shutdown().await;
        // A broker that has just come back may still be catching up.
        eventually("every acknowledged record", async || {
            let held = self.ns.consume(&self.pods[0], TOPIC).await?;
            let lost: Vec<_> =
                lock(&self.acknowledged).iter().filter(|it| !held.contains(it)).cloned().collect();
            ensure!(lost.is_empty(), "these are missing: {lost:?}");
            Ok(self.count())
        })
        .await
    }
}
