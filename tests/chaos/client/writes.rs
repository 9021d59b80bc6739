//! Writes a new key ten times a second, and reads them all back at the end.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use tokio::{
    task::JoinSet,
    time::{MissedTickBehavior, interval},
};

use super::ClusterClient;
use crate::history::Event;

const PERIOD: Duration = Duration::from_millis(100);
/// Keys per read, which keeps a response under gRPC's size limit.
const PAGE: u64 = 10_000;

impl ClusterClient {
    pub async fn write(self: Arc<Self>) {
        let (mut ticks, mut puts) = (interval(PERIOD), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for serial in 0_u64.. {
            ticks.tick().await;
            while puts.try_join_next().is_some() {}
            puts.spawn(self.clone().put(serial));
        }
    }

    async fn put(self: Arc<Self>, serial: u64) {
        if let Ok(Ok(revision)) = self.call(async move |it| it.set(&key(serial), &key(serial)).await).await {
            self.recorder.record(&self.db.name, Event::Wrote { serial, revision });
        }
    }

    /// The serials of the writes that a member has.
    pub async fn read_back(&self, pod: &Pod) -> Result<BTreeSet<u64>> {
        let mut serials = BTreeSet::new();
        for first in (0..=self.recorder.now() as u64 / PERIOD.as_millis() as u64).step_by(PAGE as usize) {
            let (start, end) = (key(first), key(first + PAGE));
            let pairs =
                self.call_on(pod, async |it| it.within(Duration::from_secs(10)).range(&start, &end).await);
            for (_, value) in pairs.await??.into_iter().filter(|(key, value)| key == value) {
                serials.insert(String::from_utf8(value)?.parse()?);
            }
        }
        Ok(serials)
    }
}

fn key(serial: u64) -> Vec<u8> {
    format!("{serial:010}").into_bytes()
}
