//! Why a command refuses to change anything.

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// Scripts and the docs rely on these names.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Certificates,
    CertificateTooNarrow,
    ClaimsWouldBeDeleted,
    CredentialsNeeded,
    Learner,
    LiteralPassword,
    MembershipChanged,
    MembersMismatch,
    MidRollout,
    NameConflict,
    NetworkPolicy,
    NoAccess,
    NoPersistentVolume,
    NotInstalled,
    OperatorNotFound,
    OperatorRunning,
    OtherContainers,
    PodsReplaced,
    PreStopRemovesMember,
    SettingsUnknown,
    SharedService,
    SourceGone,
    SourceReturned,
    Unfinished,
    Unhealthy,
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: Reason,
    pub problem: String,
    /// What the user should do about it.
    pub remedy: String,
}

impl Refusal {
    pub fn new(reason: Reason, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason, problem: problem.into(), remedy: remedy.into() }
    }
}
