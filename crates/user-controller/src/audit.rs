//! For each cluster: notices changes that others have made to users and roles, and removes the users whose
//! `EtcdUser` is gone or no longer allowed.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeSet, time::Duration};

use kube::ResourceExt;
use quorate_core::{EtcdCluster, EtcdClusterStatus, Notice, Reason, user::EtcdUser};
use quorate_etcd::Client;
use quorate_runtime::{Assessment, Cache, Failure, Kube, Pass, Progress, Reconciler, Waker, Watches, lock};

use crate::clusters::{Cluster, Clusters, Session, failed};
use crate::plan::audit::{object_of, obstacle, wanted_username};
use crate::plan::{account::removal, may_change};

pub struct Audit {
    /// By their cluster's name.
    users: Cache<EtcdUser>,
    clusters: Clusters,
}

pub struct Memory {
    cluster: Arc<Cluster>,
    waker: Waker,
    /// The users whose removal is held up, and has been reported.
    overdue: Mutex<Vec<String>>,
}

impl Audit {
    pub(crate) fn new(watches: &mut Watches, clusters: Clusters) -> Self {
        Self { users: watches.watch_by(|user: &EtcdUser| Some(user.spec.cluster_ref.name.clone())), clusters }
    }

    fn wanted(&self, cluster: &EtcdCluster, waker: &Waker) -> BTreeSet<String> {
        let users = self.users.read_across(&cluster.name_any(), waker);
        users.iter().filter_map(|user| wanted_username(cluster, user)).collect()
    }
}

impl Reconciler for Audit {
    type Object = EtcdCluster;
    type Status = EtcdClusterStatus;
    type Memory = Memory;

    fn is_concerned(&self, cluster: &EtcdCluster) -> bool {
        cluster.status.as_ref().is_some_and(|status| status.auth_enabled == Some(true))
    }

    fn memory(&self, cluster: &EtcdCluster, waker: &Waker) -> Memory {
        let cluster = self.clusters.get((&cluster.namespace().unwrap_or_default(), &cluster.name_any()));
        Memory { cluster, waker: waker.clone(), overdue: Mutex::default() }
    }

    fn assess(&self, pass: Pass<'_, EtcdCluster, Memory>) -> Assessment<EtcdClusterStatus> {
        let wanted = self.wanted(pass.object, pass.waker);
        let known = pass.memory.cluster.known(pass.waker);
        let next = known.next_audit(pass.object, &wanted, pass.now);
        let must_report =
            obstacle(pass.object).is_some() && known.unwanted(&wanted) != *lock(&pass.memory.overdue);
        let mut assessment = Assessment::without_status(next == Some(Duration::ZERO) || must_report);
        (assessment.again_in, assessment.is_settled) = (next.filter(|pause| !pause.is_zero()), true);
        assessment
    }

    async fn act(&self, kube: &Kube, cluster: &EtcdCluster, memory: &Memory) -> Result<Progress, Failure> {
        let mut session = memory.cluster.lock().await;
        let client = session.refresh(kube, cluster).await;
        let wanted = self.wanted(cluster, &memory.waker);
        let mut results = Vec::new();
        match client {
            Ok(_) if !may_change(cluster) => {}
            Ok(client) => {
                for username in session.known().unwanted(&wanted) {
                    results.push(remove(kube, &session, &client, cluster, &username).await);
                }
            }
            Err(failure) => results.push(Err(failure)),
        }
        if wanted.is_empty() {
            session.disconnect();
        }
        let outcome = Progress::of(results);

        // A deleted object has no status, so a revocation that is stuck shows as an Event of the cluster.
        let left = session.known().unwanted(&wanted);
        let failure = obstacle(cluster).or(outcome.as_ref().err().and_then(Failure::reported));
        let overdue = if failure.is_some() { left } else { Vec::new() };
        let before = std::mem::replace(&mut *lock(&memory.overdue), overdue.clone());
        if let Some((reason, why)) = failure.filter(|_| !overdue.is_empty() && overdue != before) {
            let note = format!("The access of {} is not revoked yet: {why}", overdue.join(", "));
            kube.announce(cluster, Notice { warning: true, reason, note });
        }
        outcome
    }
}

/// Caches can be behind, so this first reads the cluster and the user again.
async fn remove(
    kube: &Kube,
    session: &Session<'_>,
    client: &Client,
    cached: &EtcdCluster,
    username: &str,
) -> Result<(), Failure> {
    let cluster =
        kube.get::<EtcdCluster>(&cached.namespace().unwrap_or_default(), &cached.name_any()).await?;
    let cluster =
        &cluster.filter(|it| it.uid() == cached.uid() && may_change(it)).ok_or(Failure::Outdated)?;
    // A failed read must not keep the user. With a Role in each namespace, deleting one also takes away this permission.
    if let Some((namespace, name)) = object_of(cluster, username)
        && let Ok(Some(user)) = kube.get::<EtcdUser>(namespace, name).await
        && wanted_username(cluster, &user).as_deref() == Some(username)
    {
        return Err(Failure::Outdated);
    }
    let roles = client.roles_of(username).await.map_err(|error| failed("read the user", &error))?;
    for change in removal(username, roles.as_deref()) {
        session.change(kube, client, username, change).await?;
    }
    let note = format!(
        "Revoked the access of the user {username}. Its EtcdUser is gone, names another cluster, or is in a namespace that is not allowed"
    );
    kube.announce(cluster, Notice { warning: false, reason: Reason::AccessRevoked, note });
    Ok(())
}
