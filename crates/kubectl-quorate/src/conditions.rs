//! Reads a cluster's conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use quorate_core::{ConditionExt, ConditionType, Reason, find_condition};
use quorate_lifecycle::QuorumCluster;

pub fn condition(cluster: &impl QuorumCluster, type_: ConditionType) -> Option<&Condition> {
    find_condition(cluster.common_status().conditions, type_)
}

/// The message, without any EtcdRecovery manifest on its last line. `recover` writes that itself.
pub fn message(condition: &Condition) -> &str {
    let manifest =
        condition.message.rsplit_once('\n').filter(|(_, last)| last.contains(r#""kind":"EtcdRecovery""#));
    manifest.map_or(&condition.message, |(text, _)| text)
}

/// The reason and the message.
pub fn summary(condition: &Condition) -> String {
    format!("{}: {}", condition.reason, message(condition))
}

/// The [`summary`] of a cluster's `Available` condition, or nothing.
pub fn availability(cluster: &impl QuorumCluster) -> String {
    condition(cluster, ConditionType::Available).map(summary).unwrap_or_default()
}

/// The data is intact, and a larger volume fixes it. A recovery or a replacement could only lose data.
pub fn is_disk_full(conditions: &[Condition]) -> bool {
    conditions.iter().any(|it| it.has_reason(Reason::DiskFull))
}

#[cfg(test)]
mod tests {
    use quorate_core::{Truth, Verdict};

    use super::*;

    #[test]
    fn only_a_manifest_is_left_out_of_a_message() {
        let shown = |text| {
            let verdict = Verdict::new(Truth::False, Reason::RequestFailed, text);
            message(&verdict.stamp(ConditionType::Ready, &[], None, Default::default())).to_owned()
        };
        assert_eq!(shown("denied:\n\nrequire-labels: no team"), "denied:\n\nrequire-labels: no team");
        assert_eq!(shown("Quorum is lost.\n{\"kind\":\"EtcdRecovery\"}"), "Quorum is lost.");
    }
}
