//! Watches of every key. Each resumes on another member where it left off, as etcd's own client does.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use prost::Message;
use quorate_etcd::Watched;
use quorate_etcd_storage::KeyValue;
use tokio::time::{sleep, timeout};

use super::{ClusterClient, registers};
use crate::history::Event;

pub const WATCHERS: usize = 2;
/// Writes never pause this long, so the member is cut off or frozen.
const SILENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(200);

impl ClusterClient {
    pub async fn watch(self: Arc<Self>, watcher: usize) {
        // An empty store is at revision 1.
        self.watched.send_modify(|all| all[watcher] = 1);
        loop {
            _ = self.watch_once(watcher).await;
            sleep(RETRY).await;
        }
    }

    async fn watch_once(&self, watcher: usize) -> Result<()> {
        let from = self.watched.borrow()[watcher] + 1;
        let mut stream = self.call(async move |etcd| etcd.watch_all(from).await).await??;
        let record = |revision, event| {
            self.recorder.record(&self.db.name, event);
            self.watched.send_modify(|all| all[watcher] = revision);
        };
        while let Some(message) = timeout(SILENCE, stream.next()).await? {
            match message? {
                // No client changes two keys in one revision.
                Watched::Events { events, .. } => {
                    for quorate_etcd::Event { revision, record: stored, .. } in events {
                        let KeyValue { key, value, .. } = KeyValue::decode(&*stored)?;
                        let (value, micros) = (registers::value_of(&key, &value), self.recorder.micros());
                        record(revision, Event::Watched { watcher, revision, value, micros });
                    }
                }
                Watched::Compacted(revision) => {
                    record(revision, Event::Compacted { watcher, revision });
                    break;
                }
            }
        }
        Ok(())
    }

    /// Waits for every watcher to reach a revision, and returns whether they did.
    pub async fn watched_up_to(&self, revision: i64, patience: Duration) -> bool {
        let mut watched = self.watched.subscribe();
        timeout(patience, watched.wait_for(|all| all.iter().all(|it| *it >= revision))).await.is_ok()
    }
}
