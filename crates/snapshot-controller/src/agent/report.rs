//! What the agent tells the controller, in its container's termination message.

use quorate_core::{ClusterId, EtcdVersion, Reason, snapshot::RestorePoint};
use serde::{Deserialize, Serialize};

/// The kubelet keeps 4096 bytes of a report, and JSON can double a text's length.
const MESSAGE_LIMIT: usize = 1800;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    Saved(Saved),
    /// This point of the backup was restored, and etcd served it.
    Verified(RestorePoint),
    Done,
    Failed(Fault),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub size: u64,
    pub checksum: String,
    pub member: String,
    pub has_quorum: bool,
    pub revision: i64,
    pub cluster: ClusterId,
    pub version: Option<EtcdVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    /// One line, and the same each time for the same fault.
    pub message: String,
}

impl Fault {
    pub fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        let mut message = message.as_ref().replace(char::is_control, " ");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { cause, message }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// No member sent a complete snapshot.
    Unreachable,
    /// etcd rejected the credentials.
    Denied,
    /// The store is down.
    Unavailable,
    /// The store refused, and a retry would not help.
    Refused,
    /// There is no such file.
    Missing,
    Full,
    Exists,
    /// The file is not a valid snapshot.
    Invalid,
    /// The file is encrypted, and its key was not given.
    NoKey,
    Interrupted,
}

impl Cause {
    pub fn reason(self) -> Reason {
        match self {
            Self::Unreachable => Reason::Unreachable,
            Self::Denied => Reason::CredentialsRejected,
            Self::Unavailable => Reason::DestinationUnavailable,
            Self::Refused | Self::Missing => Reason::DestinationRefused,
            Self::Full => Reason::DestinationFull,
            Self::Exists => Reason::FileExists,
            Self::Invalid => Reason::SnapshotInvalid,
            Self::NoKey => Reason::CredentialsInvalid,
            Self::Interrupted => Reason::PodFailing,
        }
    }

    /// Whether a retry can succeed by itself. `Denied` can, because a password change may be in progress.
    pub fn is_retryable(self) -> bool {
        match self {
            Self::Unreachable | Self::Denied | Self::Unavailable | Self::Interrupted => true,
            Self::Refused | Self::Missing | Self::Full | Self::Exists | Self::Invalid | Self::NoKey => false,
        }
    }
}
