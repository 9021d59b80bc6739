//! What the users of one cluster share: a connection, and what is known of etcd's users and roles.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use k8s_openapi::jiff::Timestamp;
use quorate_core::EtcdCluster;
use quorate_etcd::{Client, Error, Refusal, users::Change};
use quorate_runtime::{Failure, Kube, Subscribers, Waker, lock};
use tracing::info;

use crate::connection::Connection;
use crate::plan::{Checked, audit::Known};

type Key = (String, String);

#[derive(Clone, Default)]
pub struct Clusters(Arc<Mutex<HashMap<Key, Weak<Cluster>>>>);

impl Clusters {
    /// It lasts for as long as someone holds it, which the cluster's audit does.
    pub fn get(&self, (namespace, name): (&str, &str)) -> Arc<Cluster> {
        let (mut all, key) = (lock(&self.0), (namespace.into(), name.into()));
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, cluster| cluster.strong_count() > 0);
            let cluster = Arc::default();
            all.insert(key, Arc::downgrade(&cluster));
            cluster
        })
    }
}

#[derive(Default)]
pub struct Cluster {
    state: Mutex<State>,
    /// Held for a whole action, so that one cluster's changes never interleave.
    connection: tokio::sync::Mutex<Option<Connection>>,
}

#[derive(Default)]
struct State {
    known: Known,
    users: Subscribers,
    audit: Waker,
}

impl Cluster {
    /// A user's last check, and why the cluster cannot be used. `waker` is woken when either changes.
    pub fn status(
        &self,
        cluster: Option<&EtcdCluster>,
        username: &str,
        waker: &Waker,
    ) -> (Option<Checked>, Option<String>) {
        let mut state = lock(&self.state);
        state.users.add(waker);
        (cluster.and_then(|it| state.known.checked(it, username)).cloned(), state.known.failure.clone())
    }

    /// `waker` is the audit's, and is woken when this changes.
    pub fn known(&self, waker: &Waker) -> Known {
        let mut state = lock(&self.state);
        state.audit = waker.clone();
        state.known.clone()
    }

    /// Waits for other actions on this cluster to end.
    pub async fn lock(&self) -> Session<'_> {
        Session { state: &self.state, connection: self.connection.lock().await }
    }
}

pub struct Session<'a> {
    state: &'a Mutex<State>,
    connection: tokio::sync::MutexGuard<'a, Option<Connection>>,
}

impl Session<'_> {
    pub fn record_check(&self, checked: Checked) {
        lock(self.state).known.record_check(checked);
    }

    pub fn known(&self) -> Known {
        lock(self.state).known.clone()
    }

    /// A client that has just been answered. If someone else has changed a user or role, every user is checked again.
    pub async fn refresh(&mut self, kube: &Kube, cluster: &EtcdCluster) -> Result<Client, Failure> {
        let outcome = self.read(kube, cluster).await;
        let state = &mut *lock(self.state);
        let failure = outcome.as_ref().err().map(ToString::to_string);
        if failure != state.known.failure {
            state.users.wake();
        }
        (state.known.failure, state.known.asked_at) = (failure, Some(Timestamp::now()));
        state.audit.wake();
        outcome
    }

    async fn read(&mut self, kube: &Kube, cluster: &EtcdCluster) -> Result<Client, Failure> {
        let (connection, revision) = match self.connection.take() {
            Some(open) if let Ok(revision) = open.auth_revision().await => (open, revision),
            _ => Connection::open(kube, cluster).await?,
        };
        if !self.known().is_current(cluster, revision) {
            let roles = connection.client.roles().await.map_err(|error| failed("list the roles", &error))?;
            let state = &mut *lock(self.state);
            state.known.record_roles(cluster, revision, &roles);
            state.users.wake();
        }
        Ok(self.connection.insert(connection).client.clone())
    }

    pub async fn change(
        &self,
        kube: &Kube,
        client: &Client,
        username: &str,
        change: Change,
    ) -> Result<(), Failure> {
        kube.check_leading()?;
        {
            let state = &mut *lock(self.state);
            state.known.record_attempt(username, &change);
            state.audit.wake();
            // Its object may have come back a moment ago, and found the check that has just been dropped.
            if matches!(change, Change::DeleteUser { .. }) {
                state.users.wake();
            }
        }
        match (client.change_auth(change.clone()).await, &change) {
            (Ok(()), _) => {
                info!("asked etcd to {change}");
                lock(self.state).known.record_change(&change);
            }
            // An earlier attempt got this far.
            (Err(error), Change::DeleteUser { .. }) if error.is(Refusal::NotFound) => {}
            (Err(error), _) => return Err(failed(&change.to_string(), &error)),
        }
        Ok(())
    }

    pub fn disconnect(&mut self) {
        *self.connection = None;
    }
}

pub fn failed(action: &str, error: &Error) -> Failure {
    Failure::failed(format!("cannot {action}: {error}"))
}
