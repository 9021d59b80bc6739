//! What is known of one cluster's users and roles, when to read them again, and which users to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::user::{EtcdUser, ROLE_PREFIX};
use quorate_core::{ClusterId, EtcdCluster, Reason, metadata::is_terminating};
use quorate_etcd::users::Change;

use super::account::Account;
use super::inputs::{Checked, Outcome, may_change};

/// etcd cannot be watched for changes to users and roles, so its auth revision is polled.
pub const POLL: SignedDuration = SignedDuration::from_secs(15);
/// For a cluster that has no `EtcdUser`, and could not be read.
const RETRY_UNUSED: SignedDuration = SignedDuration::from_mins(1);

/// Which data a cluster has. After a recovery, the same auth revision can mean other users.
#[derive(Clone, Debug, PartialEq)]
pub struct Incarnation(Option<String>, Option<ClusterId>, Option<u32>);

impl Incarnation {
    pub fn of(cluster: &EtcdCluster) -> Self {
        let status = cluster.status.as_ref();
        Self(cluster.uid(), status.and_then(|it| it.cluster_id), status.and_then(|it| it.incarnation))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Known {
    /// The auth revision that etcd has if nobody else has changed anything.
    pub expected: Option<(Incarnation, u64)>,
    /// The users that have one of our roles.
    pub usernames: BTreeSet<String>,
    /// When etcd was last asked.
    pub asked_at: Option<Timestamp>,
    /// Why that failed.
    pub failure: Option<String>,
    /// By username: the last check, for as long as nothing can have changed its outcome.
    checks: BTreeMap<String, Checked>,
    /// By username: the last account that etcd was seen to have, unless we have changed it since.
    granted: BTreeMap<String, Account>,
}

impl Known {
    pub fn is_current(&self, cluster: &EtcdCluster, revision: u64) -> bool {
        self.expected == Some((Incarnation::of(cluster), revision))
    }

    fn is_of(&self, cluster: &EtcdCluster) -> bool {
        self.expected.as_ref().is_some_and(|(read, _)| *read == Incarnation::of(cluster))
    }

    pub fn checked(&self, cluster: &EtcdCluster, username: &str) -> Option<&Checked> {
        self.checks.get(username).filter(|_| self.is_of(cluster))
    }

    pub fn was_granted(&self, account: &Account) -> bool {
        self.granted.get(&account.username) == Some(account)
    }

    pub fn record_check(&mut self, checked: Checked) {
        let username = &checked.account.username;
        if checked.outcome == Outcome::Matches {
            self.granted.insert(username.clone(), checked.account.clone());
        }
        self.checks.insert(username.clone(), checked);
    }

    /// Someone else has changed a user or a role, so every user must be checked again.
    pub fn record_roles(&mut self, cluster: &EtcdCluster, revision: u64, roles: &[String]) {
        self.checks.clear();
        self.expected = Some((Incarnation::of(cluster), revision));
        self.usernames = roles.iter().filter_map(|role| username(role)).collect();
    }

    /// A change that seems to fail may still be made.
    pub fn record_attempt(&mut self, username: &str, change: &Change) {
        self.checks.remove(username);
        self.granted.remove(username);
        if matches!(change, Change::AddRole { .. }) {
            self.usernames.insert(username.into());
        }
    }

    /// Counting our own changes spares the other users a check, each of which costs etcd a password hash.
    pub fn record_change(&mut self, change: &Change) {
        self.expected.iter_mut().for_each(|(_, revision)| *revision += 1);
        if let Change::DeleteRole { role } = change {
            self.usernames.retain(|it| Some(it) != username(role).as_ref());
        }
    }

    /// The users to remove, given those that should stay.
    pub fn unwanted(&self, wanted: &BTreeSet<String>) -> Vec<String> {
        self.usernames.difference(wanted).cloned().collect()
    }

    /// How long until the next audit. `None` if only a change can make one due.
    pub fn next_audit(
        &self,
        cluster: &EtcdCluster,
        wanted: &BTreeSet<String>,
        now: Timestamp,
    ) -> Option<Duration> {
        cluster
            .status
            .as_ref()
            .filter(|status| status.auth_enabled == Some(true) && status.ready_members > 0)?;
        let pause = match (wanted.is_empty(), self.failure.is_some()) {
            _ if may_change(cluster) && !self.unwanted(wanted).is_empty() => SignedDuration::ZERO,
            (true, true) => RETRY_UNUSED,
            (false, true) => SignedDuration::ZERO,
            _ if !self.is_of(cluster) => SignedDuration::ZERO,
            (false, false) => POLL,
            (true, false) => return None,
        };
        let waited = self.asked_at.map_or(pause, |time| now.duration_since(time).abs());
        Some((pause - waited).max(SignedDuration::ZERO).unsigned_abs())
    }
}

/// Why no user can be removed from the cluster for now.
pub fn obstacle(cluster: &EtcdCluster) -> Option<(Reason, &'static str)> {
    if !may_change(cluster) {
        return Some((Reason::Paused, "the cluster is paused, being adopted or being deleted"));
    }
    let is_down = cluster.status.as_ref().is_none_or(|status| status.ready_members == 0);
    is_down.then_some((Reason::Unreachable, "no member serves"))
}

fn username(role: &str) -> Option<String> {
    role.strip_prefix(ROLE_PREFIX).map(Into::into)
}

/// The name that `user` should have in `cluster`, if it should have access at all.
pub fn wanted_username(cluster: &EtcdCluster, user: &EtcdUser) -> Option<String> {
    let is_wanted = user.cluster() == (&*cluster.namespace()?, &*cluster.name_any())
        && cluster.allows_users_of(&user.namespace()?)
        && !is_terminating(&user.metadata);
    is_wanted.then(|| user.username())
}

/// The namespace and name of the `EtcdUser` that a user in etcd is for. `None` if that one may not have access.
pub fn object_of<'a>(cluster: &'a EtcdCluster, username: &'a str) -> Option<(&'a str, &'a str)> {
    let own = cluster.metadata.namespace.as_deref()?;
    let (namespace, name) = username.split_once('/').unwrap_or((own, username));
    // A role's name comes from etcd, and this goes into a URL.
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    (is_name && cluster.allows_users_of(namespace)).then_some((namespace, name))
}
