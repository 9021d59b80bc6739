//! Reads a cluster's conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use quorate_core::{ConditionExt, ConditionType, Reason, find_condition};
use quorate_lifecycle::QuorumCluster;

pub fn condition(cluster: &impl QuorumCluster, type_: ConditionType) -> Option<&Condition> {
    find_condition(cluster.common_status().conditions, type_)
}

/// Later lines hold details such as an EtcdRecovery manifest, which `recover` writes itself.
pub fn first_line(condition: &Condition) -> &str {
    condition.message.lines().next().unwrap_or_default()
}

/// The reason and the message, on one line.
pub fn summary(condition: &Condition) -> String {
    format!("{}: {}", condition.reason, first_line(condition))
}

/// The [`summary`] of a cluster's `Available` condition, or nothing.
pub fn availability(cluster: &impl QuorumCluster) -> String {
    condition(cluster, ConditionType::Available).map(summary).unwrap_or_default()
}

/// The data is intact, and a larger volume fixes it. A recovery or a replacement could only lose data.
pub fn is_disk_full(conditions: &[Condition]) -> bool {
    conditions.iter().any(|it| it.has_reason(Reason::DiskFull))
}
