#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("etcd did not answer in time")]
    Timeout,
    #[error("cannot talk to etcd: {0}")]
    Transport(String),
    /// etcd answered with an error, and this message.
    #[error("{1}")]
    Refused(Refusal, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NeedsCredentials,
    /// The token has expired, or the member never learnt of it, or users have changed since.
    InvalidToken,
    WrongPassword,
    /// The user was created without a password, and can never get one.
    HasNoPassword,
    /// There is no such user or role.
    NotFound,
    /// This release lacks the call.
    Unimplemented,
    /// Normal just after a member has started. It passes by itself.
    NotYet,
    AlreadyExists,
    Corrupt,
    Compacted,
    FutureRevision,
    Other,
}

/// etcd's gRPC codes differ by version. Its own client tells errors apart by their text too.
const MESSAGES: [(&str, Refusal); 16] = [
    ("user name is empty", Refusal::NeedsCredentials),
    ("permission denied", Refusal::NeedsCredentials),
    ("invalid auth token", Refusal::InvalidToken),
    ("revision of auth store is old", Refusal::InvalidToken),
    ("no password user", Refusal::HasNoPassword),
    ("authentication failed", Refusal::WrongPassword),
    ("user name not found", Refusal::NotFound),
    ("role name not found", Refusal::NotFound),
    ("unknown method", Refusal::Unimplemented),
    ("unhealthy cluster", Refusal::NotYet),
    ("in sync with leader", Refusal::NotYet),
    // The cluster version follows the members' within a few seconds.
    ("invalid downgrade target version", Refusal::NotYet),
    ("already exists", Refusal::AlreadyExists),
    ("corrupt cluster", Refusal::Corrupt),
    ("has been compacted", Refusal::Compacted),
    ("future revision", Refusal::FutureRevision),
];

impl Error {
    /// The error for one of etcd's messages.
    pub fn refused(message: &str) -> Self {
        let known = MESSAGES.iter().find(|(text, _)| message.contains(text));
        Self::Refused(known.map_or(Refusal::Other, |(_, refusal)| *refusal), message.into())
    }

    pub fn is(&self, refusal: Refusal) -> bool {
        matches!(self, Self::Refused(cause, _) if *cause == refusal)
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        // Only a status that was created on this side has a source.
        match std::error::Error::source(&status) {
            Some(_) => Self::Transport(status.message().into()),
            None => Self::refused(status.message()),
        }
    }
}
