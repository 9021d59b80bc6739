//! The calls that go through a whole database.

use quorate_etcd::Client;
use tracing::{info, warn};

use super::member::Connection;
use crate::messages::{Cancellation, Outcome};
use crate::observations::{Job, JobResult, Task};

pub async fn run(connection: &Connection, client: &Client, Job { member, task }: Job) -> JobResult {
    let result = match task {
        Task::Compact(revision) => client.compact(revision).await.map(|()| JobResult::Compacted(revision)),
        Task::Hash => client.hash_kv(None).await.map(JobResult::Hashed),
        Task::Defragment => match connection.is_streaming_snapshot().await {
            // etcd would wait for the stream to end, and hold every lock meanwhile.
            true => Ok(JobResult::Ended(Outcome::Cancelled(Cancellation::StreamingSnapshot))),
            false => client.defragment().await.map(|()| JobResult::Ended(Outcome::Finished)),
        },
    };
    match &result {
        Ok(_) => info!("{task:?} of {member} has ended"),
        Err(error) => warn!("{task:?} of {member} failed: {error}"),
    }
    result.unwrap_or_else(JobResult::Error)
}
