//! The health check, on statuses that have been through the real types. `e2e/monitoring` gives it live ones.

use quorate_core::{
    EtcdClusterStatus, EtcdMemberStatus, Reason, broker::BrokerStatus, broker_cluster::BrokerClusterStatus,
    recovery::EtcdRecoveryStatus, snapshot::EtcdSnapshotStatus, user::EtcdUserStatus,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use xtask::argocd::health;

/// Each case is the expected health and reason, and then the status. The status is a list of conditions such as
/// `Ready=True/Running`, where a later one replaces an earlier one. It may also have a phase, and `edited` for a
/// spec that is newer than the conditions.
fn check<Status: Serialize + DeserializeOwned>(kind: &str, usual: &str, cases: &[(&str, &str)]) {
    let new = json!({"kind": kind, "metadata": {"generation": 1}});
    assert!(health(&new).unwrap().starts_with("Progressing (Waiting"), "{kind}");
    for (expected, case) in cases {
        let (mut object, mut status, mut conditions) = (new.clone(), json!({}), Vec::<Value>::new());
        for word in usual.split_whitespace().chain(case.split_whitespace()) {
            match word.split(['=', '/']).collect::<Vec<_>>()[..] {
                ["edited"] => object["metadata"]["generation"] = json!(2),
                [type_, truth, reason] => {
                    assert!(Reason::parse(reason).is_some(), "{word}");
                    conditions.retain(|it| it["type"] != type_);
                    conditions.push(json!({
                        "type": type_, "status": truth, "reason": reason, "message": "It's \"so\"",
                        "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z",
                    }));
                }
                _ => status["phase"] = json!(word),
            }
        }
        status["conditions"] = json!(conditions);
        object["status"] = json!(serde_json::from_value::<Status>(status).unwrap());
        let found = health(&object).unwrap();
        assert!(found.starts_with(&expected.replace(' ', " (")), "{kind} with {case} is {found}");
    }
}

#[test]
fn a_cluster_is_healthy_only_while_it_is_ready() {
    let usual = "Available=True/QuorumHealthy Progressing=False/Reconciled Degraded=False/QuorumHealthy \
                 Ready=True/QuorumHealthy";
    let dead = "Available=False/QuorumLost Degraded=True/QuorumLost Ready=False/QuorumLost";
    let degraded =
        "Available=True/QuorumAvailable Degraded=True/MembersUnhealthy Ready=False/MembersUnhealthy";
    let dormant = "Available=False/Dormant Degraded=False/Dormant Ready=False/Dormant";
    let cases = [
        ("Healthy QuorumHealthy", ""),
        ("Healthy QuorumHealthy", "Secured=False/Plaintext"),
        ("Degraded QuorumLost", dead),
        ("Degraded QuorumLost", &format!("{dead} edited")),
        ("Degraded QuorumLost", &format!("{dead} Progressing=False/Paused")),
        ("Degraded QuorumLost", &format!("{dead} Progressing=True/Rolling")),
        (
            "Unknown Unreachable",
            "Available=Unknown/Unreachable Degraded=Unknown/Unreachable Ready=False/Unreachable",
        ),
        ("Progressing Adopting", "Available=Unknown/Adopting Degraded=Unknown/Adopting Ready=False/Adopting"),
        ("Progressing Waiting", "edited"),
        ("Suspended Paused", "Progressing=False/Paused"),
        ("Degraded MembersUnhealthy", &format!("{degraded} Progressing=False/Paused")),
        ("Degraded MembersUnhealthy", degraded),
        ("Progressing Rolling", &format!("{degraded} Progressing=True/Rolling Ready=False/Rolling")),
        ("Suspended Dormant", dormant),
        ("Suspended WaitingForWindow", "Progressing=False/WaitingForWindow Ready=False/WaitingForWindow"),
        ("Healthy QuorumHealthy", "Progressing=False/WaitingForWindow"),
        ("Progressing RollQueued", "Progressing=False/RollQueued Ready=False/RollQueued"),
        ("Progressing Waiting", &format!("{dormant} edited")),
        (
            "Progressing Bootstrapping",
            "Available=False/Bootstrapping Progressing=True/Bootstrapping Ready=False/Bootstrapping",
        ),
        ("Degraded DeadlineExceeded", "Progressing=False/DeadlineExceeded Ready=False/DeadlineExceeded"),
        (
            "Degraded SecretMissing",
            "Secured=False/SecretMissing Progressing=True/Updating Ready=False/SecretMissing",
        ),
        ("Progressing PodPending", "Ready=False/PodPending"),
    ];
    check::<EtcdClusterStatus>("EtcdCluster", usual, &cases);
    check::<BrokerClusterStatus>("BrokerCluster", usual, &cases);
}

#[test]
fn a_failed_verification_does_not_change_a_clusters_health() {
    let conditions = json!([
        {"type": "BackupVerified", "status": "False", "reason": "SnapshotInvalid", "observedGeneration": 2},
        {"type": "Ready", "status": "True", "reason": "QuorumHealthy", "observedGeneration": 2},
    ]);
    let status = json!({"observedGeneration": 2, "conditions": conditions});
    let found =
        health(&json!({"kind": "EtcdCluster", "metadata": {"generation": 2}, "status": status})).unwrap();
    assert!(found.starts_with("Healthy (QuorumHealthy"), "{found}");
}

#[test]
fn a_members_health_follows_its_pod() {
    let cases = [
        ("Healthy Running", "Provisioned=True/Running"),
        ("Progressing Waiting", "Provisioned=True/Running edited"),
        ("Progressing PodPending", "Provisioned=False/PodPending"),
        ("Suspended Dormant", "Provisioned=False/Dormant"),
        ("Degraded ClaimMissing", "Provisioned=False/ClaimMissing"),
    ];
    check::<EtcdMemberStatus>("EtcdMember", "", &cases);
}

#[test]
fn a_requests_health_follows_its_phase() {
    let snapshots = [
        ("Healthy SnapshotTaken", "Complete Ready=True/SnapshotTaken"),
        ("Progressing Saving", "Started Ready=False/Saving"),
        ("Degraded DestinationFull", "Failed Ready=False/DestinationFull"),
        ("Unknown InvalidObject", "Complete Ready=Unknown/InvalidObject"),
    ];
    check::<EtcdSnapshotStatus>("EtcdSnapshot", "", &snapshots);
    let recoveries = [
        ("Healthy Recovered", "Complete Ready=True/Recovered"),
        ("Progressing Recovering", "Running Ready=False/Recovering"),
        ("Degraded RecoveryRefused", "Refused Ready=False/RecoveryRefused"),
        ("Progressing Waiting", "Refused Ready=False/RecoveryRefused edited"),
    ];
    check::<EtcdRecoveryStatus>("EtcdRecovery", "", &recoveries);
}

#[test]
fn a_broker_is_healthy_only_while_it_is_stable() {
    let usual = "Running Ready=True/Running Quiesced=True/Reconciled Stable=True/Reconciled";
    let cases = [
        ("Healthy Reconciled", ""),
        ("Progressing Waiting", "edited"),
        ("Degraded Unreachable", "Ready=False/Unreachable Stable=False/Unreachable"),
        ("Unknown Unreachable", "Ready=Unknown/Unreachable Stable=False/Unreachable"),
        (
            "Degraded QuorumLost",
            "Ready=False/QuorumLost Quiesced=False/WaitingForGrant Stable=False/WaitingForGrant",
        ),
        ("Degraded PodFailing", "Stuck Ready=False/PodFailing Stable=False/PodFailing"),
        ("Degraded DecommissionBlocked", "Decommissioning Stable=False/DecommissionBlocked"),
        (
            "Progressing Rolling",
            "Provisioning Ready=False/PodPending Quiesced=False/Rolling Stable=False/Rolling",
        ),
        ("Suspended Paused", "Quiesced=False/Paused Stable=False/Paused"),
        (
            "Suspended Decommissioned",
            "Decommissioned Ready=False/Decommissioned Quiesced=True/Decommissioned",
        ),
    ];
    check::<BrokerStatus>("Broker", usual, &cases);
}

#[test]
fn a_user_is_healthy_only_while_it_has_access() {
    let cases = [
        ("Healthy AccessGranted", "Ready=True/AccessGranted"),
        ("Healthy OwnCertificateNeeded", "Ready=True/OwnCertificateNeeded"),
        ("Progressing Waiting", "Ready=True/AccessGranted edited"),
        ("Progressing ClusterMissing", "Ready=False/ClusterMissing"),
        ("Unknown Unreachable", "Ready=Unknown/Unreachable"),
        ("Degraded AuthDisabled", "Ready=False/AuthDisabled"),
        ("Degraded UserExists", "Ready=False/UserExists"),
    ];
    check::<EtcdUserStatus>("EtcdUser", "", &cases);
}
