//! Runs the calls that go through a whole database, in the background, so that a cluster's other work goes on.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use quorate_core::{MemberId, budget};
use quorate_etcd::{Client, Error};
use quorate_runtime::lock;
use tokio::{task::AbortHandle, time::sleep};
use tracing::{info, warn};

use crate::{
    monitor::Monitor,
    world::{Attempt, Chores, Job, Outcome, Task},
};

/// A job that fails counts as running for this long, so that the planner does not repeat it at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// The task of one cluster's job. The planner sees the job in [`Chores`].
#[derive(Default)]
pub struct Jobs(Mutex<Option<AbortHandle>>);

impl Jobs {
    pub fn start(&self, monitor: &Arc<Monitor>, via: &str, client: &Client, job: Job) {
        let Some(size) = monitor.database_bytes(via) else { return };
        let mut chores = lock(&monitor.chores);
        if chores.job.is_none() {
            chores.job = Some(job);
            let task = run(monitor.clone(), client.within(budget::job_deadline(size)), via.into(), job);
            *lock(&self.0) = Some(tokio::spawn(task).abort_handle());
        }
    }

    /// Stops waiting for the job. etcd has no way to stop one.
    pub fn cancel(&self, monitor: &Monitor, why: &str) {
        self.abort();
        let mut chores = lock(&monitor.chores);
        if let Some(Job { member, task: Task::Defragment }) = chores.job.take() {
            note(&mut chores, member, Outcome::Cancelled(why.into()));
        }
        info!("cancelled a job: {why}");
    }

    fn abort(&self) {
        if let Some(task) = lock(&self.0).take() {
            task.abort();
        }
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.abort();
    }
}

async fn run(monitor: Arc<Monitor>, client: Client, via: String, Job { member, task }: Job) {
    let answer = match task {
        Task::Compact(revision) => {
            client.compact(revision).await.map(|()| lock(&monitor.chores).compacted = Some(revision))
        }
        Task::Hash => {
            let digest = client.digest(None).await;
            digest.map(|digest| lock(&monitor.chores).digests.extend(digest.map(|digest| (member, digest))))
        }
        Task::Defragment => defragment(&monitor, &client, &via, member).await,
    };
    match answer {
        Ok(()) => info!("{task:?} of {member} has ended"),
        Err(error) => {
            warn!("{task:?} of {member} failed: {error}");
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
    lock(&monitor.chores).job = None;
    monitor.wake();
}

async fn defragment(monitor: &Monitor, client: &Client, via: &str, member: MemberId) -> Result<(), Error> {
    // etcd would wait for the stream to end, holding every lock meanwhile.
    if monitor.is_streaming_snapshot(via).await {
        note(&mut lock(&monitor.chores), member, Outcome::Cancelled("it is streaming a snapshot".into()));
        return Ok(());
    }
    let answer = client.defragment().await;
    // The next pass must not go by the size from before.
    monitor.fresh().await;
    match &answer {
        Ok(()) => note(&mut lock(&monitor.chores), member, Outcome::Finished),
        Err(error) if error.wants_new_token() => {}
        Err(error) => note(&mut lock(&monitor.chores), member, Outcome::Failed(error.to_string())),
    }
    answer
}

fn note(chores: &mut Chores, member: MemberId, outcome: Outcome) {
    chores
        .defragmented
        .insert(member, Attempt { at: Timestamp::now(), compacted: chores.compacted, outcome });
}
