//! [`Etcd`] for real members. It connects to their Pods, so it depends on neither DNS nor kube-proxy.

mod cluster;
mod hashes;
mod jobs;
mod member;
mod poll;
mod probe;
mod session;
mod silence;

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, time::Duration};

use cluster::Cluster;
pub use cluster::Dialer;
use member::Connection;
use quorate_core::EtcdCluster;
use quorate_etcd::{Error, Password, Tls};
use quorate_net::Destination;
use quorate_pki::{Access, Login, Refresh};
use quorate_runtime::{SystemClock, Waker, lock};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use crate::etcd::{Etcd, finish_job};
use crate::memory::Memory;
use crate::observations::{Job, JobResult, Probe};
use crate::plan::Call;
use crate::probe::Endpoint;

const CALL_DEADLINE: Duration = Duration::from_secs(5);
const CERTIFICATE_DEADLINE: Duration = Duration::from_secs(1);
/// A job that fails counts as running for this long, so that the planner does not repeat it at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Connections {
    cluster: Arc<Cluster>,
    /// Dropping this stops every background task. `None` in the handle that a job has.
    tasks: Option<Mutex<Tasks>>,
}

#[derive(Default)]
struct Tasks {
    all: JoinSet<()>,
    polling: BTreeMap<String, AbortHandle>,
    job: Option<AbortHandle>,
    access: Option<Arc<Access>>,
}

impl Tasks {
    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.all.try_join_next().is_some() {}
        self.all.spawn(task)
    }
}

impl Connections {
    pub fn new(object: &EtcdCluster, dialer: Arc<Dialer>, waker: &Waker) -> Self {
        let (cluster, mut tasks) = (Arc::new(Cluster::new(object, dialer, waker)), Tasks::default());
        tasks.spawn(hashes::compare_periodically(cluster.clone()));
        Self { cluster, tasks: Some(tasks.into()) }
    }

    pub fn memory(&self) -> &Mutex<Memory> {
        &self.cluster.memory
    }
}

impl Etcd for Connections {
    fn follow(&self, endpoints: &BTreeMap<String, Endpoint>, access: Option<Access>) {
        let (Some(tasks), cluster) = (&self.tasks, &self.cluster) else { return };
        let (mut tasks, mut members) = (lock(tasks), lock(&cluster.members));
        // Connections outlive certificates, so new ones are opened to see that the new certificates work.
        if access.is_some() && access.as_ref() != tasks.access.as_deref() {
            tasks.access = access.map(Arc::new);
            members.values().for_each(|member| member.set_access(tasks.access.clone()));
            if !members.is_empty() {
                lock(&cluster.memory).probes.reset_backoff(Instant::now());
            }
        }
        members.retain(|name, member| endpoints.get(name).is_some_and(|endpoint| member.update(endpoint)));
        let departed = tasks.polling.extract_if(.., |name, _| !members.contains_key(name));
        departed.for_each(|(_, task)| task.abort());
        for (name, endpoint) in endpoints {
            if !members.contains_key(name) {
                let (access, session) = (tasks.access.clone(), cluster.session.clone());
                let member =
                    Arc::new(Connection::new(&cluster.dialer.network, endpoint.clone(), access, session));
                members.insert(name.clone(), member.clone());
                let task = tasks.spawn(poll::run(cluster.clone(), name.clone(), member));
                tasks.polling.insert(name.clone(), task);
            }
        }
    }

    fn set_passwords(&self, passwords: &[Password]) {
        self.cluster.session.set_passwords(passwords);
    }

    fn login(&self) -> Login {
        self.cluster.session.login()
    }

    async fn probe(&self, member: &str, deadline: Duration) -> Probe {
        self.cluster.probe(member, deadline).await
    }

    async fn call(&self, member: &str, call: &Call) -> Option<Result<(), Error>> {
        let client = self.cluster.member(member)?.as_root(CALL_DEADLINE)?;
        let answer = match call {
            Call::AddLearner { peer_url } => client.add_learner(peer_url).await,
            Call::Promote(id) => client.promote(*id).await,
            Call::Remove(id) => client.remove(*id).await,
            Call::MoveLeader(id) => client.move_leader(*id).await,
            Call::Disarm(alarm) => client.disarm(*alarm).await,
            Call::EnableDowngrade(minor) => client.enable_downgrade(*minor).await,
            Call::CancelDowngrade => client.cancel_downgrade().await,
            Call::EnableAuth(password) => client.enable_auth(password).await,
            Call::SetPassword(password) => client.set_password(password).await,
            Call::DisableAuth => client.disable_auth().await,
        };
        if call.changes_auth() {
            self.cluster.session.reset();
        }
        Some(answer)
    }

    fn start_job(&self, member: &str, job: Job, deadline: Duration) -> bool {
        let (Some(tasks), Some(member)) = (&self.tasks, self.cluster.member(member)) else { return false };
        let Some(client) = member.as_root(deadline) else { return false };
        let handle = Self { cluster: self.cluster.clone(), tasks: None };
        let run = async move {
            let result = jobs::run(&member, &client, job).await;
            let has_failed = matches!(result, JobResult::Error(_));
            finish_job(&handle, handle.memory(), &SystemClock, job, result).await;
            if has_failed {
                sleep(PAUSE_AFTER_FAILURE).await;
            }
            lock(handle.memory()).maintenance.job = None;
            handle.cluster.wake();
        };
        let mut tasks = lock(tasks);
        tasks.job = Some(tasks.spawn(run));
        true
    }

    fn abort_job(&self) {
        self.tasks.as_ref().and_then(|tasks| lock(tasks).job.take()).inspect(AbortHandle::abort);
    }

    async fn serves_certificate(&self, Refresh { pod, port, host, access, certificate }: &Refresh) -> bool {
        let tls = Tls::new(host, &access.servers, access.identity.as_ref()).ok();
        let Some((destination, tls)) = Destination::pod(pod, *port).zip(tls) else { return false };
        let address = self.cluster.dialer.network.address(destination);
        timeout(CERTIFICATE_DEADLINE, tls.is_shown(&address, certificate)).await == Ok(true)
    }
}
