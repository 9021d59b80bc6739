//! Conditions: their types, their reasons, and the one place that stamps them.

use std::fmt;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConditionType {
    Available,
    Progressing,
    Degraded,
    Ready,
    /// Of an `EtcdMember`: its objects exist and its container runs. It says nothing of health.
    Provisioned,
    /// Of an `EtcdCluster`: it admits nobody without TLS, and its certificates and credentials can be used.
    Secured,
    /// Of an `EtcdCluster`: its database is well within its quota, and its volumes have room.
    SpaceAvailable,
    /// Of an `EtcdCluster`: it keeps its quorum if any one node or zone is lost.
    FaultTolerant,
    /// Of an `EtcdCluster` with `spec.backup`: its last good snapshot is as recent as the schedule says.
    BackedUp,
    // A `Broker`'s.
    PodScheduled,
    StorageBound,
    BrokerRegistered,
    ConfigSynced,
    Quiesced,
    Stable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// Why a condition is as it is. `docs/runbook.md` explains each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    // Health.
    QuorumHealthy,
    QuorumAvailable,
    QuorumLost,
    AllMembersLost,
    MembersUnhealthy,
    UnknownMember,
    ClaimTerminating,
    AuthRequired,
    NoSpace,
    Corrupt,
    DiskFull,
    OutOfMemory,
    Unreachable,
    Dormant,
    // Steps under way.
    Bootstrapping,
    Adopting,
    Resuming,
    WaitingForCleanup,
    ScalingUp,
    ScalingDown,
    Rolling,
    Replacing,
    RecreatingMember,
    Hibernating,
    Waking,
    Updating,
    Terminating,
    Restoring,
    Recovering,
    Defragmenting,
    ReclaimingSpace,
    AwaitingHosts,
    // Nothing under way.
    Reconciled,
    Paused,
    DeadlineExceeded,
    BootstrapFailed,
    ExistingDataFound,
    NameConflict,
    PeerCertificateLost,
    VersionRefused,
    VersionMismatch,
    QuotaRefused,
    FlagsRefused,
    InvalidObject,
    RequestFailed,
    SnapshotInvalid,
    RestoreFailed,
    ForeignMember,
    // Space.
    WithinQuota,
    QuotaNearlyFull,
    VolumeNearlyFull,
    // Placement.
    Spread,
    NodeHoldsQuorum,
    ZoneHoldsQuorum,
    PlacementUnknown,
    // An `EtcdRecovery`'s.
    Recovered,
    RecoveryRefused,
    RecoveryFailed,
    // An `EtcdSnapshot`'s, and `BackedUp`'s.
    SnapshotTaken,
    TakenWithoutQuorum,
    ClusterMissing,
    Queued,
    Saving,
    Pruning,
    DestinationUnavailable,
    DestinationRefused,
    DestinationFull,
    FileExists,
    ResultMissing,
    NoSnapshotYet,
    SnapshotFailed,
    SnapshotOverdue,
    ScheduleInvalid,
    // Certificates and credentials.
    Valid,
    Plaintext,
    SecretMissing,
    CertificateInvalid,
    CertificateExpired,
    CertificateExpiring,
    CertificatePending,
    CertManagerMissing,
    CredentialsInvalid,
    CredentialsRejected,
    RotatingCA,
    EnablingAuth,
    // A `BrokerCluster`'s.
    ClusterUUIDChanged,
    PartitionsUnavailable,
    PartitionsUnderReplicated,
    ApplyingConfig,
    ConfigRejected,
    // An `EtcdMember`'s.
    Running,
    Reserved,
    PodPending,
    PodFailing,
    PodTerminating,
    ClaimMissing,
    Retired,
    Seeding,
    Seeded,
    // A `Broker`'s.
    IdentityChanged,
    IdentityAmbiguous,
    Registered,
    NotRegistered,
    Scheduled,
    Unschedulable,
    Bound,
    ClaimPending,
    PodCurrent,
    PodOutdated,
    ShadowMode,
    WaitingForGrant,
    Draining,
    InMaintenance,
    NodeGone,
    Decommissioning,
    DecommissionBlocked,
    Recommissioning,
    Decommissioned,
    Released,
}

macro_rules! display_variant {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    )*};
}
display_variant!(ConditionType, Truth, Reason);

/// A condition before it has a type and a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

/// Messages quote other programs, which can say a great deal.
const MESSAGE_LIMIT: usize = 4096;

impl Verdict {
    pub fn new(truth: Truth, reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { truth, reason, message }
    }

    /// The condition to publish. Its transition time moves only when its status flips.
    pub fn stamp(
        self,
        type_: ConditionType,
        previous: &[Condition],
        generation: Option<i64>,
        now: Timestamp,
    ) -> Condition {
        let status = self.truth.to_string();
        let unflipped = find_condition(previous, type_).filter(|previous| previous.status == status);
        Condition {
            type_: type_.to_string(),
            last_transition_time: unflipped.map_or(Time(now), |same| same.last_transition_time.clone()),
            status,
            reason: self.reason.to_string(),
            message: self.message,
            observed_generation: generation,
        }
    }
}

pub fn find_condition(conditions: &[Condition], type_: ConditionType) -> Option<&Condition> {
    let type_ = type_.to_string();
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether this condition is an `Available` that says that no member can serve a read, whatever the cause.
pub fn says_no_quorum(available: &Condition) -> bool {
    let causes = [Reason::QuorumLost, Reason::DiskFull, Reason::OutOfMemory];
    available.status == "False" && causes.iter().any(|cause| available.reason == cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let stamp = |truth, reason, previous: &[Condition], second| {
            Verdict::new(truth, reason, "").stamp(ConditionType::Available, previous, Some(1), at(second))
        };
        let first = [stamp(Truth::True, Reason::QuorumHealthy, &[], 1)];
        assert_eq!(stamp(Truth::True, Reason::QuorumAvailable, &first, 2).last_transition_time.0, at(1));
        assert_eq!(stamp(Truth::False, Reason::QuorumLost, &first, 3).last_transition_time.0, at(3));
    }

    #[test]
    fn long_messages_are_cut_between_characters() {
        let verdict = Verdict::new(Truth::False, Reason::PodFailing, "€".repeat(MESSAGE_LIMIT));
        assert_eq!(verdict.message.len(), MESSAGE_LIMIT - MESSAGE_LIMIT % 3);
    }
}
