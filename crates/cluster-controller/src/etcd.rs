//! One cluster's members, as the driver reaches them.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use futures::future::join_all;
use quorate_etcd::{Error, Password};
use quorate_pki::{Access, Login, Refresh};
use quorate_runtime::{Clock, lock};

use crate::memory::Memory;
use crate::observations::{Job, JobResult, Probe, Task};
use crate::plan::Call;
use crate::probe::Endpoint;

/// A member is named by the UID of its Pod, or by the address of its host.
///
/// An implementation probes the members in the background as their [`Schedule`](crate::probe::Schedule)s say, and
/// records every probe in the cluster's [`Memory`].
#[expect(async_fn_in_trait, reason = "callers know the implementation, and so whether its futures are Send")]
pub trait Etcd {
    /// Probes these members from now on, and no others.
    fn follow(&self, endpoints: &BTreeMap<String, Endpoint>, access: Option<Access>);

    /// Root's possible passwords, the likeliest first.
    fn set_passwords(&self, passwords: &[Password]);

    fn login(&self) -> Login;

    async fn probe(&self, member: &str, deadline: Duration) -> Probe;

    /// `None` if there is no connection that root's credentials may be sent on.
    async fn call(&self, member: &str, call: &Call) -> Option<Result<(), Error>>;

    /// Runs a job in the background, which ends with [`finish_job`]. Returns false if there is no connection.
    fn start_job(&self, member: &str, job: Job, deadline: Duration) -> bool;

    fn abort_job(&self);

    async fn serves_certificate(&self, refresh: &Refresh) -> bool;
}

/// Probes every member now.
pub async fn probe_all(
    etcd: &impl Etcd,
    memory: &Mutex<Memory>,
    clock: &impl Clock,
) -> BTreeMap<String, Probe> {
    let deadlines = lock(memory).probes.deadlines(clock.instant());
    let probe = async |(member, deadline): (String, Duration)| {
        let probe = etcd.probe(&member, deadline).await;
        let served_lately = lock(memory).probes.has_served_lately(&member, clock.instant());
        (member, Probe { served_lately, ..probe })
    };
    join_all(deadlines.into_iter().map(probe)).await.into_iter().collect()
}

/// Records how a job ended. The caller then clears [`MaintenanceLog::job`](crate::observations::MaintenanceLog::job).
pub async fn finish_job(
    etcd: &impl Etcd,
    memory: &Mutex<Memory>,
    clock: &impl Clock,
    job: Job,
    result: JobResult,
) {
    // The next plan must see the new size of the database.
    if job.task == Task::Defragment {
        probe_all(etcd, memory, clock).await;
    }
    lock(memory).maintenance.record(job, result, clock.now());
}
