//! The reasons of conditions and Events.

use derive_more::Display;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

/// Why a condition has its status. `docs/runbook.md` explains each one.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Deserialize)]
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
    Resizing,
    ChangingVersion,
    // Nothing under way.
    Reconciled,
    Paused,
    WaitingForWindow,
    RollQueued,
    DeadlineExceeded,
    BootstrapFailed,
    ExistingDataFound,
    NameConflict,
    PeerCertificateLost,
    VersionRefused,
    VersionMismatch,
    QuotaRefused,
    FlagsRefused,
    PodRefused,
    StorageRefused,
    ExposeRefused,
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
    BackupCurrent,
    BackupStarting,
    BackupLagging,
    // `BackupVerified`'s.
    Verified,
    NotVerifiedYet,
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
    // An `EtcdUser`'s.
    AccessGranted,
    OwnCertificateNeeded,
    AuthDisabled,
    NamespaceNotAllowed,
    LoginUnsupported,
    UserExists,
    AccessRestored,
    AccessRevoked,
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
    PodQuotaExceeded,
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
    /// A reason of your own controller's, in CamelCase.
    #[serde(skip)]
    Custom(&'static str),
}

impl Reason {
    /// `None` for a reason that is not Quorate's.
    pub fn parse(text: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<Error>::new(text)).ok()
    }

    /// As the reason of `Available=False`, it means that no member can serve a read.
    pub fn is_loss_of_quorum(self) -> bool {
        self == Self::QuorumLost || self.is_lack_of_resources()
    }

    /// As the reason of `Progressing=False`, it means that the work starts later by itself.
    pub fn is_planned_wait(self) -> bool {
        matches!(self, Self::WaitingForWindow | Self::RollQueued)
    }

    /// The members have all their data, and start again once they have more disk or memory.
    pub fn is_lack_of_resources(self) -> bool {
        matches!(self, Self::DiskFull | Self::OutOfMemory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_written_and_parsed_by_its_name() {
        assert_eq!(Reason::parse(&Reason::RotatingCA.to_string()), Some(Reason::RotatingCA));
        assert_eq!(Reason::Custom("Rescued").to_string(), "Rescued");
        assert_eq!(["Rescued", "Custom", "quorumLost"].map(Reason::parse), [None; 3]);
    }
}
