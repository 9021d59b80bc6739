//! Combines the schedule, the continuous backup and the verification into the cluster's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use quorate_core::ConditionType::{self, BackedUp, BackupVerified};
use quorate_core::snapshot::{BackupStatus, Verification};
use quorate_core::{ConditionExt, EtcdCluster, EtcdClusterStatus, Notice, Reason, Truth, Verdict, reason_of};

use super::continuous;

pub struct Parts {
    pub schedule: Option<Verdict>,
    /// With the backup's folder.
    pub continuous: Option<(continuous::Status, String)>,
    pub verified: Option<Condition>,
    pub verification: Option<Verification>,
    /// A Pod of the continuous backup or of a verification exists.
    pub has_pods: bool,
}

/// Also returns a warning for each condition that has just turned bad.
pub fn combine(cluster: &EtcdCluster, parts: Parts, now: Timestamp) -> (EtcdClusterStatus, Vec<Notice>) {
    let (mut status, mut backup) = (cluster.status.clone().unwrap_or_default(), BackupStatus::default());
    let continuous = parts.continuous.map(|(it, folder)| {
        (backup.folder, backup.ranges, backup.missing_up_to) = (Some(folder), it.ranges, it.missing_up_to);
        it.verdict
    });
    backup.verification = parts.verification;
    // While it is there, the controller goes on looking at the cluster, and so deletes those Pods.
    status.backup = Some(backup).filter(|backup| parts.has_pods || *backup != BackupStatus::default());

    let backed_up = continuous.into_iter().chain(parts.schedule).reduce(|first, second| {
        let (worse, other) = if first.truth == Truth::True && second.truth != Truth::True {
            (second, first)
        } else {
            (first, second)
        };
        Verdict::new(worse.truth, worse.reason, format!("{}. {}", worse.message, other.message))
    });
    let backed_up =
        backed_up.map(|it| it.stamp(BackedUp, &status.conditions, cluster.metadata.generation, now));
    let changes = [(BackedUp, backed_up), (BackupVerified, parts.verified)];
    let notices =
        changes.into_iter().filter_map(|(type_, new)| replace(&mut status.conditions, type_, new)).collect();
    (status, notices)
}

fn replace(conditions: &mut Vec<Condition>, type_: ConditionType, new: Option<Condition>) -> Option<Notice> {
    let before = reason_of(conditions, type_);
    let warning = new.as_ref().filter(|it| it.status == Truth::False.to_string()).and_then(|it| {
        let is_news = |reason: &Reason| {
            before != Some(*reason) && ![Reason::NoSnapshotYet, Reason::BackupStarting].contains(reason)
        };
        Some(Notice { warning: true, reason: it.reason().filter(is_news)?, note: it.message.clone() })
    });
    // In place, so that two controllers do not keep reordering the list.
    let index = conditions.iter().position(|it| it.type_ == type_.to_string());
    conditions.splice(index.map_or(conditions.len()..conditions.len(), |at| at..at + 1), new);
    warning
}
