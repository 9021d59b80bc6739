//! A client's writes, which go on in the background.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use quorate_tests::lock;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use crate::prelude::*;

const PAUSE: Duration = Duration::from_millis(250);
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Load {
    name: String,
    log: Arc<Mutex<Log>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Log {
    acknowledged: BTreeSet<u32>,
    /// The write that is under way, or is about to be.
    next: u32,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    acknowledged: u32,
    failed: u32,
    longest_gap: Duration,
}

impl Load {
    /// Calls `write` with 0, 1, 2 and so on, one at a time. A write that fails is not repeated.
    pub fn start<F>(name: &str, write: impl Fn(u32) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send,
    {
        let log = Arc::<Mutex<Log>>::default();
        let (shared, client) = (log.clone(), name.to_owned());
        let task = tokio::spawn(async move {
            let mut last = Instant::now();
            for serial in 0.. {
                match timeout(DEADLINE, write(serial)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(()) => {
                        let log = &mut *lock(&shared);
                        log.acknowledged.insert(serial);
                        log.counts.acknowledged += 1;
                        log.counts.longest_gap = log.counts.longest_gap.max(last.elapsed());
                        last = Instant::now();
                    }
                    Err(error) => {
                        println!("{client}: write {serial} failed: {error}");
                        lock(&shared).counts.failed += 1;
                    }
                }
                lock(&shared).next = serial + 1;
                sleep(PAUSE).await;
            }
        });
        Self { name: name.into(), log, task }
    }

    /// Waits until a write that starts after this call is acknowledged, and returns its number.
    pub async fn is_writing(&self) -> Result<u32> {
        let under_way = lock(&self.log).next;
        eventually(&format!("a write to {}", self.name), async || {
            lock(&self.log).acknowledged.range(under_way + 1..).next().copied().context("none succeeds")
        })
        .await
    }

    pub fn acknowledged(&self) -> BTreeSet<u32> {
        lock(&self.log).acknowledged.clone()
    }

    /// Prints the counts since the last call.
    pub fn report(&self, period: &str) {
        let Counts { acknowledged, failed, longest_gap } = std::mem::take(&mut lock(&self.log).counts);
        println!(
            "{period}, {}: {acknowledged} writes, {failed} failed, longest gap {longest_gap:.1?}",
            self.name
        );
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.abort();
    }
}
